//! The client commands.

use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use agora_core::{Clock, SystemClock};
use serde_json::{Value, json};

use crate::fixture::{Desk, Process};

const LOCAL: &str = "--backend local-sqlite";

fn bodies(lines: &str) -> Vec<String> {
    let body = |line| serde_json::from_str::<Value>(line).unwrap()["content"]["body"].to_string();
    lines.lines().map(body).map(|quoted| quoted.trim_matches('"').to_owned()).collect()
}

fn draft(text: &str) -> Value {
    json!({
        "topic/key": "café", "record/kind": "comment", "content/schema": "plain-comment.v1",
        "content": { "body": text }, "authored/at": "2026-01-01T00:00:00Z",
    })
}

#[test]
fn a_key_is_private_and_never_overwritten() {
    let desk = Desk::new();
    let participant = desk.text("key new --out a.pem");
    assert_eq!(fs::metadata(desk.path("a.pem")).unwrap().permissions().mode() & 0o777, 0o600);
    desk.fail("key new --out a.pem", "exists already");
    let pem = fs::read_to_string(desk.path("a.pem")).unwrap();
    desk.write("b.pem", format!("\u{feff}\r\n  {}", pem.replace('\n', "\r\n  ")));
    assert_eq!(desk.text("key show b.pem"), participant);
}

#[test]
fn a_key_from_another_tool_is_read_or_explained() {
    let desk = Desk::new();
    let participant = desk.text("key new --out a.pem");
    let pem = fs::read_to_string(desk.path("a.pem")).unwrap();
    let labelled = |label| pem.replace("PRIVATE KEY", label);
    desk.write("b.pem", format!("my key\n{pem}ED25519 Private-Key:\n{}", labelled("PUBLIC KEY")));
    assert_eq!(desk.text("key show b.pem"), participant);
    for (text, told) in [
        (labelled("OPENSSH PRIVATE KEY"), "ssh-keygen"),
        (labelled("ENCRYPTED PRIVATE KEY"), "it is encrypted"),
        (labelled("PUBLIC KEY"), "a public key"),
        (pem.repeat(2), "more than one key"),
        (pem[..50].to_owned(), "cut short"),
    ] {
        desk.write("b.pem", text);
        desk.fail("key show b.pem", told);
    }
}

#[test]
fn an_id_is_read_whole() {
    let desk = Desk::new();
    let id = desk.text("key new --out a.pem");
    let delegate = "key delegate --key a.pem --all-topics --proxy";
    let (did, key) = (id.replace("participant:", ""), id.replace("participant:did:key:", ""));
    for name in [&id, &did, &key] {
        assert_eq!(desk.succeed(&format!("{delegate} {name}"))["proxy_key"], did);
    }
    for name in [format!("{id},{id}"), format!("{key},{did}"), format!("did:web:{key}")] {
        desk.fail(&format!("{delegate} {name}"), "is not an Ed25519");
    }
}

#[test]
fn endless_and_outsize_files_are_refused() {
    let desk = Desk::new();
    desk.text("key new --out a.pem");
    desk.write("content.json", "[".repeat(1 << 20));
    desk.fail(
        "publish t --key a.pem --kind k --schema k.v1 --content-file content.json",
        "too large",
    );
    desk.fail("topics --tls-ca-file /dev/zero", "larger than 4 MiB");
    desk.fail("import -", "it is empty");
}

#[test]
fn a_certificate_as_openssl_signs_it_is_trusted_once_it_is_listed() {
    let desk = Desk::new();
    let serve = |name: &str, last_year| {
        let mut terms = rcgen::CertificateParams::new([name.to_owned()]).unwrap();
        terms.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
        terms.not_after = rcgen::date_time_ymd(last_year, 1, 1);
        let key = rcgen::KeyPair::generate().unwrap();
        desk.write("key.pem", key.serialize_pem());
        desk.write("own.pem", terms.self_signed(&key).unwrap().pem());
        desk.write("agora.toml", "tls_certificate_file = 'own.pem'\ntls_key_file = 'key.pem'");
        desk.serve(0, &format!("{LOCAL} --config agora.toml")).0
    };
    let relay = serve("127.0.0.1", 4000);
    desk.text("topics --tls-ca-file own.pem");
    desk.fail("topics", "self-signed");
    relay.stop();
    for (name, last_year, told) in
        [("a.example", 4000, "not valid for"), ("127.0.0.1", 2000, "expired")]
    {
        let relay = serve(name, last_year);
        desk.fail("topics --tls-ca-file own.pem", told);
        relay.stop();
    }
}

#[test]
fn every_spelling_of_a_draft_gives_the_same_record() {
    let desk = Desk::new();
    desk.text("key new --out a.pem");
    desk.write("clean.json", draft("żółw").to_string());
    let record = desk.text("sign --key a.pem clean.json");
    let indented = format!("{:#}", draft("z\u{307}o\u{301}łw")).replace('\n', "\r\n");
    desk.write("saved.json", format!("\u{feff}\r\n{indented}\r\n"));
    assert_eq!(desk.text("sign --key a.pem saved.json"), record);

    desk.write("records.jsonl", format!("{record}\n\n{}\n", record.replace("żółw", "edited")));
    desk.fail("verify records.jsonl", "line 3: record/id does not match");
    desk.write("utf16.json", [&[0xff, 0xfe][..], &[b'{', 0, b'}', 0]].concat());
    desk.fail("verify utf16.json", "not UTF-8");
}

#[test]
fn a_proxy_publishes_within_its_delegation() {
    let desk = Desk::new();
    let (_relay, _) = desk.serve(0, LOCAL);
    let [author, proxy] = ["a", "b"].map(|name| desk.text(&format!("key new --out {name}.pem")));
    desk.write(
        "d.json",
        desk.text(&format!("key delegate --key a.pem --proxy {proxy} --topic news")),
    );
    desk.text("publish news --key b.pem --delegation d.json --text hello");
    assert_eq!(desk.succeed("query news --json")["author/participant-id"], author);
    desk.fail("publish other --key b.pem --delegation d.json --text hello", "delegation_invalid");
}

#[test]
fn a_nyms_scoped_claim_is_taken_only_where_it_is_switched_on() {
    let desk = Desk::new();
    let [council, nym] = ["a", "b"].map(|name| desk.text(&format!("key new --out {name}.pem")));
    desk.write("nym.json", desk.text(&format!("key certify --key a.pem --nym {nym}")));
    let council = council.replace("participant:", "council:");
    let serve = |claims: &str| {
        let nyms = format!("trusted_councils = ['{council}']\nkinds = ['comment']");
        desk.write("agora.toml", format!("[nym]\n{nyms}\n[scoped_claims]\n{claims}"));
        desk.serve(0, &format!("{LOCAL} --config agora.toml")).0
    };
    let plain = "publish t --text hello --key b.pem --certificate nym.json";
    let claiming = format!("{plain} --claim-for 1h");

    let relay = serve("");
    desk.text(plain);
    desk.fail(&claiming, "nym_proof_invalid");
    relay.stop();
    let _relay = serve(&format!("enabled = true\nrevocations_as_of = {:.0}", SystemClock.now()));
    desk.text(&claiming);
    assert_eq!(bodies(&desk.text("query t --json")), ["hello", "hello"]);
}

#[test]
fn queries_filter_and_work_for_keys_that_urls_rewrite() {
    let desk = Desk::new();
    let (_relay, _) = desk.serve(0, LOCAL);
    let [_, other] = ["a", "b"].map(|name| desk.text(&format!("key new --out {name}.pem")));
    desk.text("publish .. --key a.pem --text one --about thing ..");
    desk.text("publish .. --key b.pem --text two");
    desk.text("publish 'a/../b?c' --key a.pem --text three --about thing ..");
    let query = |arguments: &str| bodies(&desk.text(&format!("query {arguments} --json")));
    assert_eq!(query(".."), ["one", "two"]);
    assert_eq!(query(".. --last 1"), ["two"]);
    assert_eq!(query(".. --limit 1"), ["one"]);
    assert_eq!(query(&format!(".. --author {other}")), ["two"]);
    assert_eq!(query("--about thing .."), ["one", "three"]);
    assert_eq!(query("--mine a.pem"), ["one", "three"]);
    desk.fail(&format!("query --author {other}"), "Agora-Key-Proof");
    assert_eq!(
        desk.text("topics").split_whitespace().collect::<Vec<_>>(),
        ["2", "..", "1", "a/../b?c"]
    );
    assert_eq!(desk.succeed("retention .. --json")["max_count"], Value::Null);
}

#[test]
fn a_records_text_cannot_command_the_terminal() {
    let desk = Desk::new();
    let (_relay, _) = desk.serve(0, LOCAL);
    desk.text("key new --out a.pem");
    let id = desk.text("publish t --key a.pem --text 'a\u{1b}[2Jb\u{9b}c'");
    assert!(desk.text(&format!("get {id}")).ends_with(r"    a\u001b[2Jb\u009bc"));
    assert!(desk.text(&format!("get {id} --json")).contains(r"a\u001b[2Jb\u009bc"));
}

#[test]
fn import_names_bad_lines_and_export_gives_the_rest_back() {
    let desk = Desk::new();
    let (_relay, _) = desk.serve(0, LOCAL);
    desk.text("key new --out a.pem");
    desk.write("drafts.json", json!(["1", "2", "3"].map(draft)).to_string());
    let signed = desk.text("sign --key a.pem drafts.json");
    let [first, second, third] = [0, 1, 2].map(|index| signed.lines().nth(index).unwrap());
    desk.write("in.jsonl", format!("\u{feff}{first}\r\n\r\n{}\r\n{third}", &second[..200]));
    desk.fail("import in.jsonl", "line 3: bad JSON");
    assert_eq!(bodies(&desk.text("export")), ["1", "3"]);
    desk.write("all.json", format!("[\n{}\n]", signed.replace('\n', ",\n")));
    assert_eq!(
        desk.succeed("import all.json --json"),
        json!({ "new": 1, "duplicate": 2, "refused": 0 })
    );
}

#[test]
fn records_from_a_pipe_arrive_while_it_is_open() {
    let desk = Desk::new();
    let (_relay, _) = desk.serve(0, LOCAL);
    desk.text("key new --out a.pem");
    desk.write("draft.json", draft("early").to_string());
    let cursor = desk.text("query café --print-cursor 2>&1");
    let tail = Process::start(desk.agora(&format!("tail café --json --since {cursor}")));
    let mut command = desk.agora("import -");
    command.stdin(Stdio::piped());
    let mut import = Process::start(command);
    let record = desk.text("sign --key a.pem draft.json");
    writeln!(import.child.stdin.as_ref().unwrap(), "{record}").unwrap();
    assert_eq!(bodies(&tail.stdout.next()), ["early"]);
    assert!(import.child.wait().unwrap().success());
}

#[test]
fn an_export_leaves_out_what_is_hidden_or_revoked_and_keeps_what_is_early() {
    let desk = Desk::new();
    let [_, spammer] = ["a", "b"].map(|name| desk.text(&format!("key new --out {name}.pem")));
    desk.write("agora.toml", format!("revoked = ['{spammer}']"));
    let (_relay, _) = desk.serve(0, &format!("{LOCAL} --config agora.toml"));
    let mut early = draft("early");
    early["authored/at"] = json!("2999-01-01T00:00:00Z");
    desk.write("draft.json", early.to_string());
    desk.write("early.json", desk.text("sign --key a.pem draft.json"));
    desk.text("import early.json");
    let hidden = desk.text("publish café --key a.pem --text hidden");
    desk.text(&format!("admin hide {hidden} --token-file agora-data/operator.token"));
    desk.text("publish café --key b.pem --text revoked");
    desk.text("publish café --key a.pem --text shown");

    assert_eq!(bodies(&desk.text("export 2>notes")), ["early", "shown"]);
    assert!(fs::read_to_string(desk.path("notes")).unwrap().contains("left out: 2"));
    assert_eq!(bodies(&desk.text("export --include-flagged")).len(), 4);
}

#[test]
fn a_record_of_a_protected_topic_is_not_imported_without_the_operator_token() {
    let desk = Desk::new();
    let (_relay, _) = desk.serve(0, LOCAL);
    desk.text("key new --out a.pem");
    desk.write("drafts.json", json!(["secret", "public"].map(draft)).to_string());
    let signed = desk.text("sign --key a.pem drafts.json");
    desk.write("in.jsonl", signed.replacen(r#""alg""#, r#""relay/protected":true,"alg""#, 1));
    desk.text("verify in.jsonl");
    desk.fail("import in.jsonl", "line 1: \"café\" is a protected topic");
    assert_eq!(bodies(&desk.text("export")), ["public"]);
}

#[test]
fn reading_fails_on_an_unknown_token_or_another_relay_key() {
    let desk = Desk::new();
    let (_relay, url) = desk.serve(0, LOCAL);
    desk.write("old.token", "replaced-since");
    for command in ["export", "query t", "topics", "tail t"] {
        desk.fail(&format!("{command} --token-file old.token"), "does not know this token");
    }
    let (own, other) =
        (desk.text("key show agora-data/relay.key"), desk.text("key new --out a.pem"));
    desk.text("publish t --key a.pem --text hello");
    for command in ["export t", "query t"] {
        desk.text(&format!("{command} --relay-key {own} --relay {}", url.authority()));
        desk.fail(&format!("{command} --relay-key {other}"), "is attested by");
    }
}

#[test]
fn a_closed_pipe_ends_a_command_quietly() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let desk = Desk::new();
    let output = desk.agora("completions bash").stdout(writer).output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
}

#[test]
fn tail_misses_nothing_while_it_is_away() {
    let desk = Desk::new();
    let (relay, url) = desk.serve(0, LOCAL);
    desk.text("key new --out a.pem");
    let cursor = desk.text("query t --print-cursor 2>&1");
    let tail = Process::start(desk.agora(&format!("tail t --json --since {cursor}")));
    desk.text("publish t --key a.pem --text before");
    assert_eq!(bodies(&tail.stdout.next()), ["before"]);
    relay.stop();
    tail.stderr.wait_for("trying again");

    let (elsewhere, _) = desk.serve(0, LOCAL);
    desk.text("publish t --key a.pem --text meanwhile");
    elsewhere.stop();
    let (_relay, _) = desk.serve(url.port().unwrap(), LOCAL);
    desk.text("publish t --key a.pem --text after");
    assert_eq!(
        bodies(&[tail.stdout.next(), tail.stdout.next()].join("\n")),
        ["meanwhile", "after"]
    );
}

#[test]
fn the_operator_and_a_moderator_hide_and_erase() {
    let desk = Desk::new();
    let moderator = desk.text("key new --out a.pem");
    desk.write("agora.toml", format!("trusted_moderators = ['{moderator}']"));
    let (_relay, _) = desk.serve(0, &format!("{LOCAL} --config agora.toml"));
    let id = desk.text("publish t --key a.pem --text spam");
    let is_shown = || desk.text("query t --kind comment").contains(&id);
    let admin =
        |action: &str| desk.text(&format!("admin {action} --token-file agora-data/operator.token"));

    desk.text(&format!("moderate hide {id} --key a.pem"));
    assert!(!is_shown());
    admin(&format!("unhide {id}"));
    assert!(is_shown());
    desk.fail(&format!("admin hide {id}"), "--token-file");
    admin(&format!("erase {id} --yes"));
    desk.fail(&format!("get {id}"), "record_gone");
    assert!(admin("status").contains("1 records, 1 topics"));
}
