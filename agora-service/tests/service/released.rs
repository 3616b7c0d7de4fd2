//! What the first release stored opens whole. `released/make` shows how the data came about.

use std::fs;
use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::fixture::{Desk, PATIENCE, Process, http};

const ARCHIVE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/service/released/data.tar.gz");
const TOKEN: &str = "--token-file relay/operator.token";

fn unpacked() -> Desk {
    let desk = Desk::new();
    let tar = Command::new("tar").args(["-xzof", ARCHIVE]).current_dir(&desk.0).status();
    assert!(tar.unwrap().success());
    desk
}

/// What the first release answered.
fn served(desk: &Desk, file: &str) -> String {
    fs::read_to_string(desk.path("served").join(file)).unwrap().trim_end().to_owned()
}

fn record(desk: &Desk, name: &str) -> Value {
    serde_json::from_str(&served(desk, &format!("{name}.json"))).unwrap()
}

fn records(desk: &Desk, names: &[&str]) -> Value {
    names.iter().map(|name| record(desk, name)).collect()
}

#[track_caller]
fn assert_sound(desk: &Desk, directory: &str, records: u64) {
    let audit = desk.succeed(&format!("check --json --data-dir {directory}"));
    assert_eq!((&audit["records"], &audit["problems"]), (&json!(records), &json!([])));
}

/// Today's relay on one of the old directories.
struct Upgraded<'a> {
    desk: &'a Desk,
    process: Process,
    port: u16,
}

impl<'a> Upgraded<'a> {
    fn start(desk: &'a Desk, name: &str) -> Self {
        let (process, url) = desk.serve(0, &format!("--config {name}.toml"));
        Self { desk, process, port: url.port().unwrap() }
    }

    fn mirror(desk: &'a Desk, upstream_port: u16) -> Self {
        desk.write("env", format!("export AGORA_UPSTREAM_URL=http://127.0.0.1:{upstream_port}"));
        Self::start(desk, "mirror")
    }

    fn route(&self, name: &str, rest: &str) -> String {
        format!("records/{}{rest}", record(self.desk, name)["record/id"].as_str().unwrap())
    }

    fn answer(&self, route: &str) -> String {
        http(self.port, &format!("GET /v1/agora/{route}")).unwrap()
    }

    fn get(&self, route: &str) -> Value {
        serde_json::from_str(&self.answer(route)[4..]).unwrap()
    }

    fn wait_for(&self, route: &str, member: &str, expected: &Value) {
        let deadline = Instant::now() + PATIENCE;
        while self.get(route)[member] != *expected && Instant::now() < deadline {
            thread::sleep(Duration::from_millis(20));
        }
        assert_eq!(self.get(route)[member], *expected, "{route}");
    }

    /// Byte for byte, stamps included.
    #[track_caller]
    fn assert_holds(&self, name: &str) {
        let expected = format!("200 {}", served(self.desk, &format!("{name}.json")));
        assert_eq!(self.answer(&self.route(name, "")), expected);
    }
}

#[test]
fn records_keep_their_bytes_order_flags_and_cursors() {
    let desk = unpacked();
    assert_sound(&desk, "relay", 17);
    // The second start finds the files upgraded.
    for _ in 0..2 {
        let relay = Upgraded::start(&desk, "relay");
        let since = |topic: &str, cursor: &str| {
            format!("topics/{topic}/records?since={}", served(&desk, &format!("{cursor}.cursor")))
        };
        relay.wait_for(&since("notes", "end"), "records", &records(&desk, &["due"]));

        let first = record(&desk, "first")["record/id"].as_str().unwrap().to_owned();
        let shown = ["first", "reply", "long", "dangling", "pardoned", "delayed", "due"];
        for (route, names) in [
            ("topics/notes/records", &shown[..]),
            (&since("notes", "first"), &shown[1..]),
            ("topics/notes/records?kind=list", &["long"]),
            ("about/url/https%3A%2F%2Fexample.org/records", &["first"]),
            ("topics/markers/records", &["marker", "overruled"]),
            ("topics/news/records", &["news"]),
            (&format!("records?prefix=&parent={first}"), &["reply"]),
            (&format!("records?topic=notes&thread={first}&by=authored"), &["first", "reply"]),
            ("records?prefix=&q=pardoned", &["pardoned"]),
            (&since("logs", "logs"), &["logged"]),
        ] {
            assert_eq!(relay.get(route)["records"], records(&desk, names), "{route}");
            for name in names {
                relay.assert_holds(name);
            }
        }
        assert!(relay.get(&since("logs", "logs")).get("cursor_pruned").is_some());

        for (name, flag) in [
            ("dangling", "dangling"),
            ("hidden", "hidden"),
            ("marked", "hidden"),
            ("premature", "clock_skew"),
            ("revoked", "revoked"),
        ] {
            relay.assert_holds(name);
            assert_eq!(relay.get(&relay.route(name, "/flags"))["flags"], json!([flag]), "{name}");
        }
        for (name, reason) in [("erased", "removed_by_policy"), ("evicted", "retention_expired")] {
            desk.fail(&format!("import served/{name}.json"), "record_gone");
            assert_eq!(relay.get(&relay.route(name, ""))["reason"], reason);
        }

        assert_eq!(relay.get("topics/staff/records")["error"], "unauthorized");
        assert_eq!(desk.succeed(&format!("query staff --json {TOKEN}")), record(&desk, "secret"));
        assert_eq!(relay.get("status")["relay_key"], served(&desk, "relay.key"));
        relay.process.stop();
        assert_sound(&desk, "relay", 17);
    }
}

#[test]
fn a_vault_entry_opens_and_a_deleted_one_stays_deleted() {
    let desk = unpacked();
    let _relay = Upgraded::start(&desk, "relay");
    let get = |rest: &str| format!("vault get agora-vault:old {rest} {TOKEN}");
    assert_eq!(desk.text(&get("kept --sealed")), served(&desk, "kept.sealed"));
    assert_eq!(desk.text(&get("kept --key author.pem --any-writer")), "Kept in the vault");
    desk.fail(&get("kept --key author.pem"), "--any-writer");
    desk.fail(&get("deleted --sealed"), "not_found");
    let listed = desk.succeed(&format!("vault list agora-vault:old --json {TOKEN}"));
    assert_eq!(listed["artifact/id"], "kept");
}

#[test]
fn a_killed_mirror_sends_what_was_pending() {
    let desk = unpacked();
    assert_sound(&desk, "mirror", 5);
    let upstream = Upgraded::start(&desk, "relay");
    let mirror = Upgraded::mirror(&desk, upstream.port);
    mirror.assert_holds("copied");
    for (name, state) in [
        ("forwarded", "forwarded"),
        ("pending", "forwarded"),
        ("pending-too", "forwarded"),
        ("blocked", "blocked"),
    ] {
        mirror.assert_holds(name);
        mirror.wait_for(&mirror.route(name, "/publication"), "state", &json!(state));
    }

    let ids = |records: &Value| -> Vec<_> {
        records.as_array().unwrap().iter().map(|record| record["record/id"].clone()).collect()
    };
    let sent = records(&desk, &["forwarded", "pending", "pending-too"]);
    assert_eq!(ids(&upstream.get("topics/sent/records")["records"]), ids(&sent));
    mirror.process.stop();
    assert_sound(&desk, "mirror", 5);
}

#[test]
fn a_registry_keeps_its_key_and_its_agents() {
    let desk = unpacked();
    let key = desk.text("registry public-key --data-dir router-dev");
    assert_eq!(key, served(&desk, "registry.key"));
    let servers = Process::start(desk.agora("router dev --port 0 --registry-port 0"));
    servers.stdout.wait_for("In a second terminal");
    assert_eq!(desk.text("registry lookup alice --signed"), served(&desk, "alice.card"));

    let bob = Process::start(desk.agora("router listen --as bob"));
    bob.stderr.wait_for("listening");
    desk.text("router send --as alice --to bob Hi");
    assert_eq!(bob.stdout.next(), "alice: Hi");
}
