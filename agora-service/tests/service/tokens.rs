//! Token files and named tokens, while a relay runs.

use std::fs;
use std::io::{self, Read, Write};
use std::net::TcpStream;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::fixture::{Desk, PATIENCE, Process};

const OPERATOR: &str = "--token-file agora-data/operator.token";

/// A relay that protects `team/*`, and a key in `me.pem`.
fn relay(desk: &Desk) -> (Process, u16) {
    desk.write("agora.toml", "backend = 'local-sqlite'\n[[acl]]\ntopic = 'team/*'\nread = 'token'");
    if !desk.path("me.pem").exists() {
        desk.text("key new --out me.pem");
    }
    let (relay, url) = desk.serve(0, "--config agora.toml");
    (relay, url.port().unwrap())
}

/// Makes a token, in the file of its name.
fn create(desk: &Desk, name: &str, limits: &str) {
    desk.text(&format!("admin token create {name} {limits} --out {name} {OPERATOR}"));
}

fn send(desk: &Desk, port: u16, token: &str, request: &str) -> TcpStream {
    let token = fs::read_to_string(desk.path(token)).unwrap();
    let mut stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    let head = format!("host: localhost\r\nauthorization: Bearer {}", token.trim());
    write!(stream, "{request} HTTP/1.1\r\n{head}\r\nconnection: close\r\n\r\n").unwrap();
    stream
}

/// The status and the body of the answer.
fn ask(desk: &Desk, port: u16, token: &str, request: &str) -> (u16, String) {
    let answer = io::read_to_string(send(desk, port, token, request)).unwrap();
    (answer[9..12].parse().unwrap(), answer.split_once("\r\n\r\n").unwrap().1.to_owned())
}

#[test]
fn sighup_replaces_each_token_whatever_else_is_wrong() {
    let desk = Desk::new();
    for name in ["old", "client", "new", "chief"] {
        desk.write(name, if name == "client" { "old" } else { name });
    }
    desk.write("env", "export ORBIPLEX_AGORA_CLIENT_AUTHTOK_FILE=client");
    desk.write("agora.toml", "");
    let (relay, _) = desk.serve(0, "--backend local-sqlite --config agora.toml");
    desk.text("schemas --token-file old");

    desk.write("client", "new\r\n");
    desk.write("agora.toml", "mistyped = 1");
    relay.signal(Signal::HUP);
    relay.stderr.wait_for("The old settings stay");
    let status = desk.agora("admin status --json --token-file new").output().unwrap();
    let status: serde_json::Value = serde_json::from_slice(&status.stdout).unwrap();
    assert_eq!(status["causes"], serde_json::json!(["reload_failed"]));
    desk.fail("schemas --token-file old", "token");
    desk.text("schemas --token-file new");

    desk.write("client", "");
    desk.write("agora-data/operator.token", "chief");
    relay.signal(Signal::HUP);
    relay.stderr.wait_for("An old token stays");
    desk.text("schemas --token-file chief");
    desk.text("schemas --token-file new");
}

#[test]
fn sighup_ends_the_named_tokens_that_have_left_their_file() {
    let desk = Desk::new();
    let (relay, port) = relay(&desk);
    create(&desk, "reader", "--allow read");
    assert_eq!(ask(&desk, port, "reader", "GET /v1/agora/topics").0, 200);
    fs::remove_file(desk.path("agora-data/tokens.json")).unwrap();
    relay.signal(Signal::HUP);
    relay.stderr.wait_for("the settings were reloaded");
    assert_eq!(ask(&desk, port, "reader", "GET /v1/agora/topics").0, 401);
}

#[test]
fn a_named_token_reads_and_writes_its_own_topics_and_no_others() {
    let desk = Desk::new();
    let (_relay, port) = relay(&desk);
    create(&desk, "red", "--allow read,write --topic 'team/red*'");
    create(&desk, "sensor", "--allow write");
    let publish = |topic: &str, token: &str| {
        format!("publish {topic} --key me.pem --text {topic} --about url u --token-file {token}")
    };
    let own = desk.text(&publish("team/red/1", "red"));
    assert!(desk.text("query team/red/1 --token-file red").contains(&own));
    desk.fail("topics --token-file sensor", "the token sensor is not allowed to read");

    for topic in ["team/blue", "open/blue"] {
        desk.fail(&publish(topic, "red"), &format!("not allowed to write in \"{topic}\""));
        let id = desk.text(&publish(topic, "sensor"));
        for (route, expected) in [
            (format!("topics/{topic}/records"), 403),
            (format!("topics/{topic}/retention"), 403),
            (format!("subscribe?topic=team/red/1&topic={topic}"), 403),
            (format!("records/{id}"), 404),
            (format!("records/{id}/flags"), 404),
            ("operator/tokens".to_owned(), 401),
        ] {
            let (status, _) = ask(&desk, port, "red", &format!("GET /v1/agora/{route}"));
            assert_eq!(status, expected, "{route}");
        }
    }
    assert_eq!(desk.text("count --about url u --token-file red"), "1");
    for route in ["topics", "about/url/u/records", "records?prefix=", "records?prefix=&q=team"] {
        let (_, body) = ask(&desk, port, "red", &format!("GET /v1/agora/{route}"));
        assert!(body.contains("team/red/1") && !body.contains("/blue"), "{route}: {body}");
    }
}

#[test]
fn only_a_token_that_may_monitor_sees_the_totals() {
    let desk = Desk::new();
    let (_relay, port) = relay(&desk);
    create(&desk, "grafana", "--allow monitor");
    create(&desk, "reader", "--allow read");
    let status = desk.succeed("admin status --json --token-file grafana");
    assert_eq!(status["caller"], json!({ "rights": "named", "name": "grafana" }));
    assert_eq!(status["operator_visibility"]["redacted"], false);
    assert_eq!(ask(&desk, port, "grafana", "GET /metrics").0, 200);

    assert_eq!(ask(&desk, port, "reader", "GET /metrics").0, 403);
    assert!(!ask(&desk, port, "reader", "GET /v1/agora/status").1.contains("team/"));
    desk.fail("admin status --token-file reader", "not allowed to monitor");
}

#[test]
fn a_token_keeps_to_its_vault_subjects_and_its_deletions_are_logged() {
    let desk = Desk::new();
    let (relay, port) = relay(&desk);
    create(&desk, "laptop", "--allow vault-read,vault-delete --subject agora-vault:mine");
    create(&desk, "camera", "--allow vault-write");
    let vault = |token, method, rest| {
        ask(&desk, port, token, &format!("{method} /v1/agora/vaults/agora-vault:{rest}")).0
    };
    assert_eq!(vault("laptop", "GET", "mine/artifacts"), 200);
    assert_eq!(vault("laptop", "GET", "yours/artifacts"), 403);
    assert_eq!(vault("laptop", "POST", "mine/artifacts"), 403);
    assert_eq!(vault("camera", "PUT", "mine/artifacts/artifact:a?replaces=x"), 403);
    assert_eq!(vault("laptop", "PUT", "mine/artifacts/artifact:a/undelete"), 403);
    assert_eq!(vault("camera", "GET", "mine/artifacts"), 403);
    assert_eq!(vault("camera", "GET", "mine/deleted"), 403);
    assert_eq!(vault("laptop", "GET", "yours/deleted"), 403);
    for (token, entry, status) in [
        ("laptop", "yours/artifacts/artifact:a", 403),
        ("camera", "mine/artifacts/artifact:b", 403),
        ("laptop", "mine/artifacts/artifact:c", 404),
        ("laptop", "yours/deleted/artifact:a", 403),
        ("camera", "mine/deleted/artifact:b", 403),
        ("laptop", "mine/deleted/artifact:c", 204),
    ] {
        assert_eq!(vault(token, "DELETE", entry), status);
        let logged: Value = serde_json::from_str(&relay.stderr.wait_for(entry)).unwrap();
        assert_eq!((&logged["by"], &logged["status"]), (&json!(token), &json!(status)));
    }
}

#[test]
fn a_revoked_token_loses_its_stream_and_stays_revoked_through_a_kill_and_a_restore() {
    let desk = Desk::new();
    let (running, port) = relay(&desk);
    create(&desk, "kept", "--allow read");
    create(&desk, "leaked", "--allow read");
    let secret = fs::read_to_string(desk.path("leaked")).unwrap();
    let stored = fs::read_to_string(desk.path("agora-data/tokens.json")).unwrap();
    assert!(stored.contains("leaked") && !stored.contains(secret.trim()));
    desk.text("backup --out copy");

    let mut stream = send(&desk, port, "leaked", "GET /v1/agora/subscribe?topic=team/a");
    let mut head = [0; 12];
    stream.read_exact(&mut head).unwrap();
    assert_eq!(&head, b"HTTP/1.1 200");
    desk.text(&format!("admin token revoke leaked {OPERATOR}"));
    assert!(running.stderr.wait_for("tokens/leaked").contains(r#""by":"operator""#));
    assert!(stream.take(4096).read_to_end(&mut Vec::new()).unwrap() < 4096);
    desk.fail(&format!("admin token revoke leaked {OPERATOR}"), "no token named leaked");

    drop(running);
    desk.text("restore copy");
    let (running, _) = relay(&desk);
    desk.text("topics --token-file kept");
    desk.fail("topics --token-file leaked", "does not know");

    drop(running);
    fs::remove_dir_all(desk.path("agora-data")).unwrap();
    desk.text("restore copy");
    let _running = relay(&desk);
    desk.text("topics --token-file kept");
}

#[test]
fn a_mistake_makes_no_token() {
    let desk = Desk::new();
    let (running, _) = relay(&desk);
    create(&desk, "one", "--allow read");
    for (arguments, cause) in [
        ("one --allow read", "there is a token named one"),
        ("operator --allow read", "the log uses it"),
        ("two --allow erase", "vault-delete"),
        ("two --allow vault-read --topic a", "topics limit only read"),
        ("two --allow read --out one", "exists already"),
        ("two --allow read --out nowhere/two", "cannot write"),
    ] {
        desk.fail(&format!("admin token create {arguments} {OPERATOR}"), cause);
    }
    assert_eq!(desk.succeed(&format!("admin token list --json {OPERATOR}"))["name"], "one");

    drop(running);
    desk.write("agora-data/tokens.json", "{");
    desk.fail("check", "the store is sound, but");
    desk.fail("serve --config agora.toml --listen 127.0.0.1:0", "make the tokens anew");
}
