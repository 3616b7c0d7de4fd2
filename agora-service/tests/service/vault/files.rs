//! Keeping and recovering one's files, by name, with the manual's commands.

use std::io::Write;
use std::process::Stdio;
use std::thread;
use std::time::{Duration, Instant};

use agora_core::vault::{MAX_PLAINTEXT_BYTES, PART_BYTES};
use rustix::process::Signal;

use super::*;
use crate::chores::{example, follow};
use crate::fixture::{PATIENCE, Process};

const MANUAL: &str = include_str!("../../../../docs/vault.md");

impl Desk {
    /// A vault command of the holder of `a.pem`.
    #[track_caller]
    fn mine(&self, arguments: &str) -> String {
        self.text(&format!("vault {arguments} --key a.pem {TOKEN}"))
    }

    #[track_caller]
    fn refuses_me(&self, arguments: &str, cause: &str) {
        self.fail(&format!("vault {arguments} --key a.pem {TOKEN}"), cause);
    }

    fn listed(&self, options: &str) -> Value {
        self.mine(&format!("list --json {options}")).parse().unwrap()
    }

    fn wait_for_entries(&self, count: u64) {
        let started = Instant::now();
        while self.succeed(&format!("admin status --json {TOKEN}"))["vault"]["entries"] != count {
            assert!(started.elapsed() < PATIENCE, "the vault does not come to {count} entries");
            thread::sleep(Duration::from_millis(100));
        }
    }
}

#[test]
fn the_manual_holds_through_a_kill_and_the_log_names_the_token_but_never_a_file() {
    let desk = Desk::new();
    let (relay, _) = desk.serve(0, "--backend local-sqlite");
    desk.write("notes.txt", "private");
    let keeping = example(MANUAL, "Keeping files", "sh");
    follow(&desk, keeping);
    assert_eq!(fs::read(desk.path("copy.txt")).unwrap(), b"private");
    drop(relay);

    let (relay, _) = desk.serve(0, "--backend local-sqlite");
    let settings = keeping.lines().find(|line| line.starts_with("export")).unwrap();
    let run = |script: &str| follow(&desk, &format!("{settings}\n{script}"));
    let listed: Value = run("agora vault list --json").parse().unwrap();
    assert!(run(example(MANUAL, "Sharing", "sh")).starts_with("private"));
    assert!(run(example(MANUAL, "Deleting and recovering", "sh")).contains("you  notes.txt"));
    assert_eq!(run("agora vault list; agora vault list --deleted"), "");

    let (subject, id) = (run("agora vault subject"), listed["artifact/id"].as_str().unwrap());
    let vault = format!("/v1/agora/vaults/{}", subject.trim());
    let replace = format!("PUT {vault}/artifacts/{id}?replaces=");
    let delete = format!("DELETE {vault}/artifacts/{id}");
    let undelete = format!("PUT {vault}/artifacts/{id}/undelete");
    let erase = format!("DELETE {vault}/deleted/{id}");
    for request in [&replace, &replace, &delete, &undelete, &delete, &erase] {
        let logged: Value = relay.stderr.wait_for(r#""target":"audit""#).parse().unwrap();
        assert!(logged["request"].as_str().unwrap().starts_with(request), "{logged}");
        assert_eq!(logged["by"], "laptop");
    }
}

#[test]
fn a_key_alone_finds_its_files_and_their_earlier_versions() {
    let (desk, [me, ..]) = desk_with_keys();
    let (_relay, _) = desk.serve(0, "--backend local-sqlite");
    desk.write("Cafe\u{301} plan.txt", "first");
    let (name, id) = ("'Caf\u{e9} plan.txt'", desk.mine("put 'Cafe\u{301} plan.txt'"));
    let first = desk.listed("");
    assert_eq!([&first["name"], &first["writer"]], ["Caf\u{e9} plan.txt", &me]);
    assert!(desk.mine("list").ends_with(&format!(" 5  {id}  private  you  Caf\u{e9} plan.txt")));
    let keyless =
        desk.text(&format!("vault list {} {TOKEN}", desk.text("vault subject --key a.pem")));
    assert!(keyless.ends_with(&format!("{id}  file.v1")), "{keyless}");

    desk.write("draft", "second");
    let (replace, version) =
        (format!("put draft --replace --name {name}"), &first["ciphertext/sha256"]);
    assert_eq!(desk.mine(&format!("{replace} --if-version {version}")), id);
    desk.refuses_me(&format!("{replace} --if-version {version}"), "another writer");
    assert_eq!(desk.mine(&format!("get {name}")), "second");
    assert_eq!(desk.listed("--deleted")["size"], 5);

    desk.mine(&format!("delete {name}"));
    desk.refuses_me(&format!("get {name}"), "no file");
    desk.mine(&format!("undelete {name}"));
    assert_eq!(desk.mine(&format!("get {id}")), "second");
    desk.mine(&format!("delete {name}"));
    desk.mine(&format!("undelete {name} --version {version}"));
    assert_eq!(desk.mine(&format!("get {name}")), "first");

    let twin = desk.mine(&format!("put draft --name {name}"));
    desk.refuses_me(&format!("delete {name} --forever"), "2 files are named");
    desk.mine(&format!("delete {twin}"));
    desk.mine(&format!("delete {name} --forever"));
    assert_eq!(desk.listed("--deleted")["artifact/id"], twin);
    desk.mine(&format!("delete {name} --forever"));
    desk.refuses_me(&format!("undelete {name}"), "no deleted file");
    assert_eq!([desk.mine("list"), desk.mine("list --deleted")], ["", ""]);
}

#[test]
fn wiping_a_name_takes_no_other_file_that_has_had_it() {
    let (desk, _) = desk_with_keys();
    let (_relay, _) = desk.serve(0, "--backend local-sqlite");
    let renamed = desk.mine("put notes");
    desk.mine(&format!("put notes --replace --id {renamed} --name final"));
    desk.refuses_me("delete notes --forever", "no file");
    for _ in 0..2 {
        desk.mine("put notes");
        desk.mine("delete notes");
    }
    desk.refuses_me("delete notes --forever", "2 files are named");
    assert_eq!(desk.mine("list --deleted").lines().count(), 3);
}

#[test]
fn a_file_that_would_be_torn_or_misnamed_is_not_stored() {
    let (desk, _) = desk_with_keys();
    let (relay, _) = desk.serve(0, "--backend local-sqlite");
    let latin = r#""$(printf 'caf\351')""#;
    assert!(desk.shell(&format!("echo x >{latin}")).status().unwrap().success());
    desk.refuses_me(&format!("put {latin}"), "give a --name");

    desk.write("growing", vec![0; MAX_PLAINTEXT_BYTES + 4 * PART_BYTES]);
    let put = Process::start(desk.agora(&format!("vault put growing --key a.pem {TOKEN}")));
    let started = Instant::now();
    while !desk
        .path("agora-data/agora-vault.v1.sqlite-wal")
        .metadata()
        .is_ok_and(|log| log.len() > 1 << 20)
    {
        assert!(started.elapsed() < PATIENCE, "no part arrives");
        thread::sleep(Duration::from_millis(1));
    }
    relay.signal(Signal::STOP);
    desk.write("growing", "short");
    relay.signal(Signal::CONT);
    put.stderr.wait_for("changed while it was read");
    assert_eq!(desk.mine("list"), "");
}

#[test]
fn readers_stay_through_a_replacement_until_they_are_removed() {
    let (desk, [alice, bob, carol]) = desk_with_keys();
    let (_relay, _) = desk.serve(0, "--backend local-sqlite");
    desk.write("plan", "first");
    let id = desk.mine("put plan");
    let look_up = |key: &str| format!("vault look-up {id} --key {key}.pem --from {alice}");
    desk.mine(&format!("share plan --with {bob},{carol}"));
    desk.write("plan", "second");
    desk.mine("put plan --replace");
    assert_eq!(desk.text(&look_up("b")), "second");

    let mut unshare = desk.agora(&format!("vault unshare plan --with {bob} --key a.pem {TOKEN}"));
    let said = String::from_utf8(unshare.output().unwrap().stderr).unwrap();
    assert!(said.contains("cannot take back"), "{said}");
    desk.fail(&look_up("b"), "other keys");
    assert_eq!(desk.text(&look_up("c")), "second");
    desk.refuses_me(&format!("unshare plan --with {bob}"), "not shared with");
    desk.refuses_me(&format!("unshare plan --with {alice}"), "delete it instead");

    let shared = desk.mine("list --deleted --json");
    let versions = shared.lines().map(|line| line.parse::<Value>().unwrap());
    let version = versions.max_by_key(|version| version["readers"].as_array().unwrap().len());
    desk.mine("delete plan");
    let undelete =
        format!("vault undelete plan --version {}", version.unwrap()["ciphertext/sha256"]);
    let undeleted = desk.agora(&format!("{undelete} --key a.pem {TOKEN}")).output().unwrap();
    assert!(String::from_utf8(undeleted.stderr).unwrap().contains(&format!("shared with {bob}")));
}

#[test]
fn a_strangers_file_neither_answers_to_my_name_nor_hands_down_its_readers() {
    let (desk, [alice, ..]) = desk_with_keys();
    let (_relay, _) = desk.serve(0, "--backend local-sqlite");
    let subject = desk.text("vault subject --key a.pem");
    desk.text(&format!("vault put {subject} --key b.pem notes --id bait --to {alice} {TOKEN}"));

    desk.refuses_me("get notes", "--from");
    desk.refuses_me("put notes --replace --id bait", "--from");
    desk.refuses_me("put notes --replace", "another writer");
    desk.mine("put notes");
    let id = desk.mine("put notes --replace");
    desk.fail(&format!("vault look-up {id} --key b.pem --any-writer"), "other keys");
}

#[test]
fn a_passport_names_the_subject_and_replacing_takes_the_right_to_delete() {
    let (desk, [issuer, holder, _]) = desk_with_keys();
    desk.write("agora.toml", format!("[vault]\ntrusted_issuers = [\"{issuer}\"]"));
    let (relay, _) = desk.serve(0, "--backend local-sqlite --config agora.toml");
    for (file, allow) in [("some", "put,list,get"), ("all", "put,list,get,delete")] {
        let issue = format!("vault passport agora-vault:s --key a.pem --holder {holder}");
        desk.write(file, desk.text(&format!("{issue} --allow {allow}")));
    }
    desk.text("vault put notes --key b.pem --passport some");
    for command in
        ["put notes --replace", "delete notes", "undelete notes", "delete notes --forever"]
    {
        desk.fail(&format!("vault {command} --key b.pem --passport some"), "operation delete");
        desk.text(&format!("vault {command} --key b.pem --passport all"));
    }
    assert!(relay.stderr.wait_for("DELETE").contains(&format!(r#""by":"{holder}""#)));
    assert_eq!(desk.text(&format!("vault list agora-vault:s --deleted {TOKEN}")), "");
}

#[test]
fn a_large_file_replaces_the_old_one_only_once_it_is_whole() {
    let (desk, _) = desk_with_keys();
    desk.write("agora.toml", "[vault]\nmax_subject_bytes = \"20 MiB\"");
    let (relay, _) = desk.serve(0, "--backend local-sqlite --config agora.toml");
    let large: Vec<u8> = (0..=250).cycle().take(MAX_PLAINTEXT_BYTES + 1).collect();
    desk.write("old", "old");
    let id = desk.mine("put old --name data");

    let mut put = desk.agora(&format!("vault put - --name data --replace --key a.pem {TOKEN}"));
    put.stdin(Stdio::piped());
    let mut put = Process::start(put);
    put.child.stdin.as_mut().unwrap().write_all(&vec![0; 3 * PART_BYTES]).unwrap();
    desk.wait_for_entries(4);
    drop((put, relay));
    let (_relay, _) = desk.serve(0, "--backend local-sqlite --config agora.toml");
    assert_eq!(desk.mine("get data"), "old");

    desk.write("data", &large);
    desk.mine("put data --replace");
    assert_eq!(desk.listed("")["size"], large.len());
    desk.refuses_me("put data", "vault.max_subject_bytes");
    desk.mine("get data --sealed --out sealed");
    desk.mine("put agora-vault:copy sealed --sealed");
    desk.mine("delete data --forever");
    desk.text(&format!("vault look-up {id} --key a.pem --out copy"));
    assert!(fs::read(desk.path("copy")).unwrap() == large);
}
