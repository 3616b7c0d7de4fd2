//! What survives a crash, and what a backup brings back.

use std::collections::HashSet;
use std::fs;

use agora_core::{Clock, Draft, SecretKey, SystemClock};
use rustix::process::{Pid, Resource, Rlimit, prlimit};
use serde_json::Value;
use tokio::sync::mpsc;

use crate::fixture::Desk;

const LOCAL: &str = "--backend local-sqlite";

#[tokio::test(flavor = "multi_thread")]
async fn kill_9_under_64_writers_loses_nothing_acknowledged() {
    let (desk, mut acknowledged) = (Desk::new(), HashSet::new());
    for round in 1..=3 {
        let (relay, url) = desk.serve(0, LOCAL);
        let trust = agora_http::tls::trusting(None).unwrap();
        let http =
            reqwest::Client::builder().tls_backend_preconfigured(trust).no_proxy().build().unwrap();
        let (sender, mut answers) = mpsc::unbounded_channel();
        for _ in 0..64 {
            let (http, sender, key) = (http.clone(), sender.clone(), SecretKey::generate());
            let url = url.join("v1/agora/topics/t/records").unwrap();
            tokio::spawn(async move {
                for number in 0_u32.. {
                    let draft = Draft::comment(&"t".parse().unwrap(), &number.to_string());
                    let record = draft.sign(&key, SystemClock.now()).unwrap();
                    let request = http.post(url.clone()).body(record.canonical().to_owned());
                    let Ok(answer) = request.send().await else { return };
                    sender.send((answer.status(), record.id().to_string())).unwrap();
                }
            });
        }
        drop(sender);
        let mut relay = Some(relay);
        while let Some((status, id)) = answers.recv().await {
            assert_eq!(status, 201);
            acknowledged.insert(id);
            if acknowledged.len() >= round * 200 {
                drop(relay.take());
            }
        }
        assert!(relay.is_none(), "the writers stopped before the kill");
    }
    let (_relay, _) = desk.serve(0, LOCAL);
    let id = |line| {
        serde_json::from_str::<Value>(line).unwrap()["record/id"].as_str().unwrap().to_owned()
    };
    let kept: HashSet<_> = desk.text("export").lines().map(id).collect();
    assert_eq!(acknowledged.difference(&kept).count(), 0);
    assert_eq!(desk.succeed("check --json")["records"], kept.len());
}

#[test]
fn a_limit_on_the_size_of_files_is_a_full_disk_and_ends_nothing() {
    let desk = Desk::new();
    let (relay, _) = desk.serve(0, LOCAL);
    desk.text("key new");
    desk.text("publish t kept");
    let bytes = desk.path("agora-data/agora.sqlite-wal").metadata().unwrap().len();
    let limit = Rlimit { current: Some(bytes), maximum: None };
    prlimit(Some(Pid::from_child(&relay.child)), Resource::Fsize, limit).unwrap();
    desk.fail("publish t refused", "storage_full");
    assert_eq!(desk.text("count t"), "1");
}

#[test]
fn a_check_names_a_token_file_whose_link_leads_nowhere() {
    let desk = Desk::new();
    desk.serve(0, LOCAL).0.stop();
    let token = desk.path("agora-data/operator.token");
    fs::remove_file(&token).and_then(|()| std::os::unix::fs::symlink("gone", &token)).unwrap();
    desk.fail("check", "a relay cannot start on it");
}

#[test]
fn a_second_relay_on_the_same_directory_is_refused() {
    let desk = Desk::new();
    let (_relay, _) = desk.serve(0, LOCAL);
    desk.fail(&format!("serve {LOCAL} --listen 127.0.0.1:0"), "another process is using");
}

#[test]
fn a_backup_restores_records_and_identity_but_not_cursors() {
    let desk = Desk::new();
    let (relay, _) = desk.serve(0, LOCAL);
    desk.text("key new --out a.pem");
    desk.text("publish t --key a.pem --text kept");
    let (records, cursor) =
        (desk.text("export"), desk.text("query t --print-cursor 2>&1 >/dev/null"));
    let status = "admin status --json --token-file token";
    fs::copy(desk.path("agora-data/operator.token"), desk.path("token")).unwrap();
    let key = desk.succeed(status)["relay_key"].clone();
    desk.text("backup --out backups/first");
    desk.fail("backup --out backups/first", "not an empty directory");
    desk.fail("backup --data-dir typo --out backups/second", "typo/agora.sqlite is missing");
    assert_eq!(fs::read_dir(desk.path("backups")).unwrap().count(), 1);
    relay.stop();

    fs::remove_dir_all(desk.path("agora-data")).unwrap();
    assert!(desk.text("check --data-dir backups/first").contains("0 problems"));
    fs::rename(desk.path("backups/first"), desk.path("agora-data")).unwrap();
    let (_relay, _) = desk.serve(0, LOCAL);
    assert_eq!(desk.text("export"), records);
    assert_eq!(desk.succeed(status)["relay_key"], key);
    desk.fail(&format!("query t --since {cursor}"), "invalid_cursor");
}

const TOKEN: &str = "--token-file agora-data/operator.token";

#[test]
fn a_restore_brings_back_nothing_that_was_removed_unless_it_is_told_to() {
    let desk = Desk::new();
    let (relay, _) = desk.serve(0, LOCAL);
    desk.text("key new --out a.pem");
    for topic in ["kept", "hidden", "erased"] {
        desk.text(&format!("publish {topic} --key a.pem --text hello"));
    }
    fs::create_dir(desk.path("volume")).unwrap();
    std::os::unix::fs::symlink("volume", desk.path("backup")).unwrap();
    desk.text("backup --out backup");
    desk.text(&format!("admin hide --topic hidden {TOKEN}"));
    desk.text(&format!("admin erase --yes --topic erased {TOKEN}"));
    desk.fail("restore backup", "another process is using");
    relay.stop();

    desk.write("agora-data/operator.token", "replaced");
    let shown_after = |restore| {
        desk.text(restore);
        let (relay, _) = desk.serve(0, LOCAL);
        let shown = desk.text("export").lines().count();
        relay.stop();
        shown
    };
    assert_eq!(shown_after("restore backup"), 1);
    assert_eq!(fs::read(desk.path("agora-data/operator.token")).unwrap(), b"replaced");
    desk.write("agora-data/agora-vault.v1.sqlite", "");
    assert_eq!(shown_after("restore backup --forget-unreadable"), 1);
    desk.write("agora-data/agora.sqlite", "");
    desk.fail("restore backup", "--forget-decisions");
    assert_eq!(shown_after("restore backup --forget-decisions"), 3);
}

#[test]
fn a_directory_that_has_lost_a_file_is_refused_by_every_command() {
    let desk = Desk::new();
    desk.serve(0, LOCAL).0.stop();
    for name in ["relay.key", "agora.sqlite", "agora-vault.v1.sqlite"] {
        let path = desk.path("agora-data").join(name);
        let whole = fs::read(&path).unwrap();
        for lose in [|path| fs::remove_file(path), |path| fs::write(path, "")] {
            lose(path.clone()).unwrap();
            desk.fail(&format!("serve {LOCAL} --listen 127.0.0.1:0"), "agora restore");
            // A restore would lose the newer records of a store that only lacks its key.
            desk.fail("check", if name == "relay.key" { "is sound" } else { "agora restore" });
            desk.fail("restore agora-data --data-dir other", "fails `agora check`");
        }
        fs::write(path, whole).unwrap();
    }
    desk.text("backup --out copy");
    assert!(desk.shell("rm agora-data/relay.key agora-data/*.sqlite*").status().unwrap().success());
    desk.fail(&format!("serve {LOCAL} --listen 127.0.0.1:0"), "agora restore");
    desk.fail("restore copy", "--forget-decisions");
}

#[test]
fn a_record_that_was_evicted_and_then_withdrawn_is_not_restored() {
    let desk = Desk::new();
    desk.write("agora.toml", "[retention]\nsweep_interval = '100ms'\nrules = [{ max_count = 2 }]");
    let (relay, _) = desk.serve(0, &format!("{LOCAL} --config agora.toml"));
    let first = desk.text("publish t secret");
    desk.text("backup --out copy");
    let second = desk.text(&format!("edit {first} milder"));
    let third = desk.text(&format!("edit {second} mildest"));
    while desk.agora(&format!("get {first}")).output().unwrap().status.success() {}
    desk.text(&format!("withdraw {third}"));
    relay.stop();

    desk.text("restore copy");
    let _relay = desk.serve(0, LOCAL);
    desk.fail(&format!("get {first}"), "record_gone");
}

#[test]
fn protection_moves_with_an_export() {
    let (old, new) = (Desk::new(), Desk::new());
    old.write("agora.toml", "[[acl]]\ntopic = 'hr'\nread = 'token'");
    let _relays = [old.serve(0, &format!("{LOCAL} --config agora.toml")), new.serve(0, LOCAL)];
    old.text("key new --out a.pem");
    old.text("publish hr --key a.pem --text salaries");
    new.write("all.jsonl", old.text(&format!("export {TOKEN}")));
    new.fail("import all.jsonl", "operator token");
    new.text(&format!("import all.jsonl {TOKEN}"));
    new.fail("query hr", "unauthorized");
    assert!(new.text(&format!("query hr {TOKEN}")).contains("salaries"));
}

#[test]
fn a_repeated_restore_keeps_the_hide_of_a_moderator_whom_the_backup_did_not_trust() {
    let desk = Desk::new();
    let (relay, _) = desk.serve(0, LOCAL);
    let moderator = desk.text("key new --out a.pem");
    let id = desk.text("publish t --key a.pem --text spam");
    // SQLite would take this name for a URI.
    desk.text("backup --out file:backup");
    relay.stop();
    desk.write("agora.toml", format!("trusted_moderators = ['{moderator}']"));
    let trusting = format!("{LOCAL} --config agora.toml");
    let (relay, _) = desk.serve(0, &trusting);
    desk.text(&format!("moderate hide {id} --key a.pem --reason content/spam"));
    relay.stop();
    desk.text("restore file:backup");
    desk.text("restore file:backup");
    let (_relay, _) = desk.serve(0, &trusting);
    assert_eq!(desk.text("query t"), "");
}
