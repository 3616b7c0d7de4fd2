//! `agora sync` and `[[peers]]`, as an operator uses them.

use std::thread;
use std::time::{Duration, Instant};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::fixture::{Desk, PATIENCE, Process};

const TOKEN: &str = "--token-file agora-data/operator.token";

fn relay_with_a_record(desk: &Desk, settings: &str) -> (Process, url::Url) {
    desk.write("agora.toml", format!("backend = 'local-sqlite'\n{settings}"));
    let started = desk.serve(0, "--config agora.toml");
    desk.text("key new --out key.pem");
    desk.text("publish t --key key.pem --text hello");
    started
}

fn until(desk: &Desk, holds: impl Fn(&Value) -> bool) {
    let deadline = Instant::now() + PATIENCE;
    loop {
        let told = desk.agora(&format!("admin status --json {TOKEN}")).output().unwrap();
        let status: Value = serde_json::from_slice(&told.stdout).unwrap();
        if holds(&status) {
            return;
        }
        assert!(Instant::now() < deadline, "{status}");
        thread::sleep(Duration::from_millis(50));
    }
}

#[test]
fn sync_says_what_would_move_and_what_did() {
    let (here, there) = (Desk::new(), Desk::new());
    let (_ours, (_theirs, url)) = (relay_with_a_record(&here, ""), relay_with_a_record(&there, ""));
    here.fail(&format!("sync {url} --dry-run"), "the relays differ");
    assert_eq!(
        here.succeed(&format!("sync {url} --json --direction pull {TOKEN}")),
        json!({ "topics": 1, "pulled": 1, "pushed": 0, "withheld": 0, "gone": 0, "refused": 0 })
    );
    let told = here.text(&format!("sync {url}"));
    assert_eq!(told, "1 topic: 0 pulled, 1 pushed, 0 withheld, 0 gone, 0 refused");
    let warned = there.agora(&format!("sync {url}")).output().unwrap().stderr;
    assert!(String::from_utf8_lossy(&warned).contains("compared with itself"));
}

#[test]
fn sighup_brings_in_a_peer_and_a_mistaken_entry_is_named() {
    let (here, there) = (Desk::new(), Desk::new());
    let ((ours, _), (_theirs, url)) =
        (relay_with_a_record(&here, ""), relay_with_a_record(&there, ""));
    let configure = |rest: &str| {
        here.write(
            "agora.toml",
            format!("backend = 'local-sqlite'\n[[peers]]\nurl = '{url}'\n{rest}"),
        );
    };
    for (rest, told) in [
        ("topic = ['t']", "unknown key `topic`"),
        ("topics = ['local/*']", "never travels"),
        ("compare_interval = '0s'", "from 1s to 7d"),
        ("token_file = 'absent'", "peers[0]: the peer's token file"),
    ] {
        configure(rest);
        here.fail("config check --config agora.toml", told);
    }
    configure("");
    ours.signal(Signal::HUP);
    until(&here, |status| status["peers"][0]["state"] == "in-step");
    assert!(here.text(&format!("admin status {TOKEN}")).contains("in-step, 1 pulled, 1 pushed"));
}

#[test]
fn sighup_gives_a_mirror_its_upstreams_new_token() {
    let (here, there) = (Desk::new(), Desk::new());
    let (_upstream, url) = relay_with_a_record(&there, "");
    here.write("token", "outdated");
    let settings = format!(
        "role = 'cache'\nupstream_url = '{url}'\nupstream_token_file = 'token'\ncanonical_topics = ['*']"
    );
    let (mirror, _) = relay_with_a_record(&here, &settings);
    until(&here, |status| status["peers"][0]["state"] == "unreachable");
    here.write("token", std::fs::read(there.path("agora-data/operator.token")).unwrap());
    mirror.signal(Signal::HUP);
    until(&here, |status| status["peers"][0]["state"] == "in-step");

    let closed = "backend = 'local-sqlite'\nacl = [{ topic = '*', authors = [] }]";
    here.write("agora.toml", format!("{closed}\n{settings}"));
    here.write("token", "");
    mirror.signal(Signal::HUP);
    until(&here, |status| status["causes"] == json!(["reload_failed"]));
    here.text("publish t --key key.pem 'under the old settings'");
}

#[test]
fn what_an_upstream_refused_can_be_listed_and_dismissed() {
    let (here, there) = (Desk::new(), Desk::new());
    there.write("agora.toml", "backend = 'local-sqlite'\n[[acl]]\ntopic = 't'\nauthors = []");
    let (_upstream, url) = there.serve(0, "--config agora.toml");
    let _mirror = relay_with_a_record(&here, &format!("role = 'cache'\nupstream_url = '{url}'"));
    until(&here, |status| status["outbox"]["blocked"] == 1);
    let listed = here.succeed(&format!("admin publications list --json {TOKEN}"));
    assert_eq!([&listed["topic/key"], &listed["reason"]], ["t", "topic_acl_denied"]);
    let dismiss = |topic| here.text(&format!("admin publications dismiss --topic {topic} {TOKEN}"));
    assert_eq!(dismiss("other"), "0 pending, 1 blocked, 0 refused");
    assert_eq!(dismiss("t"), "0 pending, 0 blocked, 0 refused");
}
