//! `agora vault`, which encrypts and decrypts on the client.

mod files;

use std::fs;

use agora_core::SecretKey;
use agora_core::vault::Entry;
use serde_json::Value;

use crate::fixture::Desk;

const TOKEN: &str = "--token-file agora-data/operator.token";
const PLAINTEXT: &[u8] = b"\xef\xbb\xbfkept exactly\r\n\xff\x00";

fn desk_with_keys() -> (Desk, [String; 3]) {
    let desk = Desk::new();
    desk.write("notes", PLAINTEXT);
    let ids = ["a", "b", "c"].map(|name| desk.text(&format!("key new --out {name}.pem")));
    (desk, ids)
}

#[test]
fn only_recipients_read_an_intact_entry() {
    let (desk, [writer, recipient, _]) = desk_with_keys();
    let (_relay, _) = desk.serve(0, "--backend local-sqlite");
    let vault = |arguments: &str| format!("vault {arguments} {TOKEN}");
    desk.text(&vault(&format!("put agora-vault:s notes --key a.pem --id n:1 --to {recipient}")));
    desk.text(&vault("get agora-vault:s n:1 --key a.pem --out own"));
    desk.text(&format!("vault look-up n:1 --key b.pem --from {writer} --out shared"));
    for copy in ["own", "shared"] {
        assert_eq!(fs::read(desk.path(copy)).unwrap(), PLAINTEXT);
    }

    let mut altered: Value = desk.succeed(&vault("get agora-vault:s n:1 --sealed"));
    altered["artifact/kind"] = "other.v1".into();
    desk.write("altered.json", altered.to_string());
    desk.text(&vault("put agora-vault:t altered.json --sealed"));
    desk.fail(&vault("get agora-vault:t n:1 --key a.pem --out leak"), "altered");
    desk.fail(&vault("get agora-vault:s n:1 --key c.pem --out leak"), "other keys");
    assert!(!desk.path("leak").exists());

    assert_eq!(desk.succeed(&vault("list agora-vault:s --json"))["artifact/id"], "n:1");
    desk.text(&vault("delete agora-vault:s n:1"));
    assert_eq!(desk.text(&vault("list agora-vault:s")), "");
}

#[test]
fn only_an_expected_writer_is_read() {
    let (desk, [alice, bob, carol]) = desk_with_keys();
    let (_relay, _) = desk.serve(0, "--backend local-sqlite");
    let vault = |arguments: &str| format!("vault {arguments} {TOKEN}");
    desk.write("hers", "from Alice");
    desk.write("his", "from Bob");
    desk.text(&vault(&format!("put agora-vault:a hers --key a.pem --id n:1 --to {bob},{carol}")));
    desk.text(&vault(&format!("put agora-vault:b his --key b.pem --id n:1 --to {carol}")));

    for read in ["get agora-vault:a n:1", "look-up n:1"] {
        desk.fail(&vault(&format!("{read} --key c.pem --out leak")), "--from");
        assert_eq!(desk.text(&vault(&format!("{read} --key a.pem"))), "from Alice");
        assert_eq!(desk.text(&vault(&format!("{read} --key c.pem --from {alice}"))), "from Alice");
    }
    assert!(!desk.path("leak").exists());
    assert_eq!(desk.text(&vault("get agora-vault:a n:1 --key b.pem --any-writer")), "from Alice");
    assert_eq!(desk.text("vault look-up n:1 --key b.pem"), "from Bob");
    desk.fail(&format!("vault look-up n:1 --key c.pem --from {alice},{bob}"), "different entries");
}

#[test]
fn an_unsigned_entry_opens_only_with_any_writer() {
    let (desk, key) = (Desk::new(), SecretKey::generate());
    let (_relay, _) = desk.serve(0, "--backend local-sqlite");
    let entry = Entry::seal(&"n:1".parse().unwrap(), "note.v1", b"unsigned", &[key.public()]);
    desk.write("entry.json", entry.unwrap().canonical());
    desk.write("key.pem", key.to_pem().as_str());
    desk.text(&format!("vault put agora-vault:s entry.json --sealed {TOKEN}"));

    desk.fail("vault look-up n:1 --key key.pem", "--any-writer");
    assert_eq!(desk.text("vault look-up n:1 --key key.pem --any-writer"), "unsigned");
}

#[test]
fn a_passport_stands_in_for_a_token() {
    let (desk, [issuer, holder, _]) = desk_with_keys();
    desk.write("agora.toml", format!("[vault]\ntrusted_issuers = [\"{issuer}\"]"));
    let (_relay, _) = desk.serve(0, "--backend local-sqlite --config agora.toml");
    let issue = format!("vault passport agora-vault:s --key a.pem --holder {holder} --allow put");
    desk.write("passport", desk.text(&issue));
    desk.text("vault put agora-vault:s notes --key b.pem --passport passport --id n:1");
    desk.fail("vault put agora-vault:s notes --key c.pem --passport passport", "unauthorized");
    desk.fail("vault delete agora-vault:s n:1 --key b.pem --passport passport", "operation delete");
    desk.fail("vault get notes --key b.pem --passport passport", "operation list");
}
