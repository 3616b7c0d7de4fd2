//! `agora audit`, `proof` and `verify --proof`.

use std::fs;

use rustix::process::Signal;
use serde_json::Value;

use crate::fixture::{Desk, Process};

const LOCAL: &str = "--backend local-sqlite";
const TOKEN: &str = "--token-file agora-data/operator.token";

fn desk_with_a_key() -> Desk {
    let desk = Desk::new();
    desk.text("key new --out me.pem");
    desk
}

fn publish(desk: &Desk, topic: &str, text: &str) -> Value {
    desk.succeed(&format!("publish {topic} --key me.pem --text {text} --json"))
}

#[test]
fn a_proof_verifies_without_the_relay_however_it_was_saved() {
    let desk = desk_with_a_key();
    let (relay, _) = desk.serve(0, LOCAL);
    let [id, other] = ["one", "two"].map(|text| publish(&desk, "t", text)["record/id"].clone());
    let status = desk.succeed(&format!("admin status --json {TOKEN}"));
    desk.write("record", desk.text(&format!("get {id} --json")));
    desk.write("other", desk.text(&format!("get {other} --json")));
    let proof = desk.text(&format!("proof {id}"));
    desk.fail(&format!("proof {id} --witnessed"), "no witnessed checkpoint");
    relay.stop();

    let options = format!("--proof proof --relay-key {}", status["relay_key"]);
    for saved in [format!("\u{feff}\n  {}", proof.replace('\n', " \r\n\r\n  ")), proof] {
        desk.write("proof", saved);
        assert_eq!(desk.succeed(&format!("verify record --json {options}"))["log"]["size"], 2);
    }
    desk.fail(&format!("verify other {options}"), "the proof is of another record");
    desk.fail(
        &format!("verify record {options} --witness {}", status["witness_vkey"]),
        "has not cosigned",
    );
    desk.write("proof", "{}");
    desk.fail(&format!("verify record {options}"), "proof is not a proof");
}

#[test]
fn an_audit_remembers_each_topic_and_keeps_the_evidence_of_a_fork() {
    let desk = desk_with_a_key();
    let (relay, _) = desk.serve(0, LOCAL);
    publish(&desk, "news/a", "one");
    relay.stop();
    fs::create_dir(desk.path("copy")).unwrap();
    for file in desk.path("agora-data").read_dir().unwrap().map(Result::unwrap) {
        fs::copy(file.path(), desk.path("copy").join(file.file_name())).unwrap();
    }
    let (relay, _) = desk.serve(0, LOCAL);
    for topic in ["news/a", "news/b"] {
        publish(&desk, topic, "two");
    }
    assert_eq!(desk.text("audit 'news/*' --state seen").matches("ok  news/").count(), 2);
    desk.fail("audit 'nwes/*' --state seen", "no topic matches");
    desk.fail("audit news/a --state me.pem", "is not an audit's state");
    desk.write("emptied", "");
    desk.fail("audit news/a --state emptied", "emptied is empty");
    let seen = fs::read_to_string(desk.path("seen")).unwrap();
    desk.write("edited", seen.replace(r"\n2\n", r"\n3\n"));
    desk.fail("audit news/a --state edited", "what it keeps of news/a is damaged");
    relay.stop();

    let (_relay, _) = desk.serve(0, &format!("{LOCAL} --data-dir copy"));
    let before = fs::read(desk.path("seen")).unwrap();
    let output = desk.agora("audit 'news/*' --state seen --json").output().unwrap();
    let lines = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>();
    let verdicts: Vec<_> = lines.map(|line| line.unwrap()["verdict"].clone()).collect();
    assert_eq!((output.status.code(), verdicts), (Some(1), vec!["forked".into(), "reset".into()]));
    assert_eq!(fs::read(desk.path("seen")).unwrap(), before);
    let names = desk.0.path().read_dir().unwrap().map(|file| file.unwrap().file_name());
    assert_eq!(names.filter(|name| name.to_string_lossy().starts_with("seen.forked-")).count(), 2);

    desk.text("admin reset-log news/a --token-file copy/operator.token");
    desk.text("audit 'news/*' --state seen --accept-reset");
    assert_eq!(desk.succeed("audit 'news/*' --state seen --json")["size"], 1);
}

#[test]
fn kills_under_writes_and_sweeps_raise_no_alarm() {
    let desk = desk_with_a_key();
    desk.write("agora.toml", "[retention]\nsweep_interval = '100ms'\nrules = [{ max_count = 3 }]");
    let mut size = 0;
    for round in 0..4 {
        let (relay, _) = desk.serve(0, &format!("{LOCAL} --config agora.toml"));
        let script = format!(
            ". ./env; while :; do n=$((n+1)); agora publish t --key me.pem --text {round}.$n --json; done"
        );
        let writer = Process::start(desk.shell(&script));
        for _ in 0..3 {
            writer.stdout.next();
        }
        let audited = desk.succeed("audit t --state seen --json")["size"].as_u64().unwrap();
        assert!(std::mem::replace(&mut size, audited) + 3 <= audited);
        relay.signal(Signal::KILL);
    }
}

#[test]
fn a_mistake_in_a_witness_is_named() {
    let desk = Desk::new();
    let vkey = agora_core::tlog::NoteKey::of_witness(agora_core::SecretKey::generate().public());
    let witness = |url: &str| format!("[[witnesses]]\nurl = '{url}'\nvkey = '{vkey}'\n");
    for (text, cause) in [
        (witness("https://w.example").repeat(2), "is there twice"),
        (witness("ftp://w.example"), "witnesses: url"),
        (witness("https://me:secret@w.example"), "holds credentials"),
        (witness("https://w.example").replace("/witness+", "/other+"), "a witness's vkey"),
    ] {
        desk.write("agora.toml", text);
        desk.fail(&format!("config check --config agora.toml {LOCAL}"), cause);
    }
}
