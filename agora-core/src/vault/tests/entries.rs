use serde_json::{Value, json};

use crate::documented::{changed, key, vector, vector_blocks};
use crate::vault::sealing::{CIPHER_INFO, Secrets, derive, encrypt};
use crate::vault::writer::Contents;
use crate::vault::{
    ArtifactId, Entry, FileSealer, MAX_ENTRY_BYTES, MAX_PLAINTEXT_BYTES, Undecryptable,
    VaultSubject,
};
use crate::{Code, Digest, PublicKey, b64, json};

const PAGE: &str = include_str!("../../../../docs/vault-encryption.md");
const TEXT: &[u8] = b"Hello, vault";

fn documented() -> Value {
    vector(PAGE)
}

fn note() -> ArtifactId {
    "note:1".parse().unwrap()
}

/// The documented entry's choices, with a content key of `byte` repeated.
fn secrets(byte: u8) -> impl FnOnce(usize) -> Secrets {
    let wrap = ([4; 32].into(), [5; 24]);
    move |count| Secrets {
        content_key: [byte; 32].into(),
        nonce: [3; 24],
        wraps: vec![wrap; count],
    }
}

fn metadata(entry: Value) -> String {
    let outer = changed(entry, "ciphertext", Value::Null);
    json::canonical(&changed(outer, "encryption.ciphertext/sha256", Value::Null))
}

/// `entry` with other contents, as anyone can make it who knows that its key is `byte` repeated.
fn encrypted_again(mut entry: Value, byte: u8, contents: &[u8]) -> Entry {
    let cipher_key = derive(&[byte; 32].into(), CIPHER_INFO);
    let ciphertext = encrypt(&cipher_key, &[3; 24], contents, &metadata(entry.clone()));
    entry["encryption"]["ciphertext/sha256"] = json!(Digest::of(&ciphertext));
    entry["ciphertext"] = json!(b64::encode(ciphertext));
    Entry::from_value(entry).unwrap()
}

/// An unsigned entry for `recipient`, whose content key is `byte` repeated.
fn entry_for(recipient: u8, byte: u8) -> Value {
    let recipients = [key(recipient).public()];
    let entry = Entry::seal_with(secrets(byte), None, &note(), "note.v1", TEXT, &recipients);
    entry.unwrap().canonical().parse().unwrap()
}

#[test]
fn the_documented_entry_is_written_and_opened() {
    let written =
        Entry::seal_with(secrets(2), Some(&key(6)), &note(), "note.v1", TEXT, &[key(1).public()]);
    assert_eq!(written.unwrap().canonical(), json::canonical(&documented()));
    let entry = Entry::from_value(documented()).unwrap();
    assert_eq!(*entry.open_from(&key(1), &[key(7).public(), key(6).public()]).unwrap(), TEXT);
    assert_eq!(*entry.open(&key(1)).unwrap(), TEXT);
    assert_eq!(
        entry.open_from(&key(1), &[key(1).public()]),
        Err(Undecryptable::UnexpectedWriter(key(6).public()))
    );
}

#[test]
fn an_entry_of_the_older_form_opens_as_unsigned() {
    let entry = Entry::parse(vector_blocks(PAGE)[1].as_bytes()).unwrap();
    assert_eq!(*entry.open(&key(1)).unwrap(), TEXT);
    assert_eq!(entry.open_from(&key(1), &[key(1).public()]), Err(Undecryptable::Unsigned));
}

#[test]
fn a_recipient_cannot_move_a_proof_to_another_entry_or_text() {
    let signed = Contents::write(Some(&key(6)), &metadata(documented()), TEXT);
    assert_eq!(*encrypted_again(documented(), 2, &signed).open(&key(1)).unwrap(), TEXT);

    let longer = [&signed[..], b"!"].concat();
    for (entry, recipient, contents) in [
        (changed(documented(), "artifact/id", json!("note:2")), 1, &signed[..]),
        (changed(documented(), "artifact/kind", json!("will.v1")), 1, &signed),
        (entry_for(8, 2), 8, &signed),
        (documented(), 1, &longer),
        (documented(), 1, &signed[..96]),
        (documented(), 1, b"\x02another form"),
        (documented(), 1, b""),
    ] {
        let forged = encrypted_again(entry, 2, contents);
        assert_eq!(forged.open(&key(recipient)), Err(Undecryptable::Altered));
    }
}

#[test]
fn a_plaintext_that_looks_like_a_proof_is_only_a_plaintext() {
    let signed = Contents::write(Some(&key(6)), &metadata(documented()), TEXT);
    let entry = Entry::seal_with(secrets(2), None, &note(), "note.v1", &signed, &[key(1).public()]);
    let entry = entry.unwrap();
    assert_eq!(entry.open(&key(1)), Ok(signed));
    assert_eq!(entry.open_from(&key(1), &[key(6).public()]), Err(Undecryptable::Unsigned));
}

#[test]
fn only_the_committed_key_opens_it_even_if_another_fits_the_ciphertext() {
    let open = |entry| encrypted_again(entry, 9, b"\0other").open(&key(1));
    assert_eq!(*open(entry_for(1, 9)).unwrap(), b"other");
    let committed_to_another =
        changed(entry_for(1, 9), "vault-entry/id", documented()["vault-entry/id"].take());
    assert_eq!(open(committed_to_another), Err(Undecryptable::Altered));
}

#[test]
fn each_recipient_opens_it_and_nobody_else() {
    for plaintext in [&b""[..], b"\0\xff\r\n"] {
        let recipients = [key(1).public(), key(2).public()];
        let entry = Entry::seal(&note(), "note.v1", plaintext, &recipients).unwrap();
        assert_eq!(*entry.open(&key(1)).unwrap(), plaintext);
        assert_eq!(*entry.open(&key(2)).unwrap(), plaintext);
        assert_eq!(entry.open(&key(3)), Err(Undecryptable::NotARecipient(key(3).public())));
    }
}

#[test]
fn no_random_choice_is_repeated() {
    let seal = || Entry::seal(&note(), "note.v1", b"same", &[key(1).public()]).unwrap().outer;
    let (one, other) = (seal(), seal());
    for path in [
        "/vault-entry~1id",
        "/encryption/nonce",
        "/encryption/ciphertext~1sha256",
        "/encryption/key-envelopes/0/ephemeral~1public",
    ] {
        assert_ne!(one.pointer(path), other.pointer(path), "{path}");
    }
}

#[test]
fn any_change_keeps_it_shut() {
    let stranger = Undecryptable::NotARecipient(key(1).public());
    for (path, value, expected) in [
        ("artifact/id", json!("note:2"), Undecryptable::Altered),
        ("artifact/kind", json!("other.v1"), Undecryptable::Altered),
        ("vault-entry/id", json!("agora-vault-entry:7"), Undecryptable::Altered),
        ("encryption.nonce", json!(b64::encode([9; 24])), Undecryptable::Altered),
        ("encryption.nonce", json!("c2hvcnQ"), Undecryptable::Altered),
        ("encryption.aad/profile", Value::Null, Undecryptable::Altered),
        ("encryption.key-envelopes.0.recipient/hint", json!("x"), Undecryptable::Altered),
        ("encryption.key-envelopes.0.wrapped-key", json!(b64::encode([9; 72])), stranger.clone()),
        (
            "encryption.key-envelopes.0.ephemeral/public",
            json!(b64::encode([0; 32])),
            stranger.clone(),
        ),
        ("encryption.key-envelopes.0.ephemeral/public", Value::Null, stranger),
        ("encryption.key-wrap", json!("dev-key-commitment"), Undecryptable::KeyDiscarded),
    ] {
        let entry = Entry::from_value(changed(documented(), path, value)).unwrap();
        assert_eq!(entry.open(&key(1)), Err(expected), "{path}");
    }
}

#[test]
fn other_ciphertext_with_a_fitting_digest_keeps_it_shut() {
    let forged = changed(documented(), "ciphertext", json!(b64::encode([7; 28])));
    let forged = changed(forged, "encryption.ciphertext/sha256", json!(Digest::of([7; 28])));
    assert_eq!(Entry::from_value(forged).unwrap().open(&key(1)), Err(Undecryptable::Altered));
}

#[test]
fn an_invalid_entry_is_refused_with_the_member_named() {
    for (path, value, named) in [
        ("ciphertext", Value::Null, "ciphertext is missing"),
        ("ciphertext", json!("plain text!"), "ciphertext is invalid"),
        ("ciphertext", json!("AAAA"), "encryption.ciphertext/sha256 is not the digest"),
        ("plaintext", json!("secret"), "may not have a member \"plaintext\""),
        ("schema/v", json!(2), "schema/v must be 1"),
        ("artifact/id", json!("Note"), "artifact/id is invalid"),
        ("artifact/kind", json!("note"), "artifact/kind must be"),
        ("vault-entry/id", json!("entry:1"), "vault-entry/id must be"),
        ("encryption.aead", json!("none"), "encryption.aead must be"),
        ("encryption.owner", json!("Alice"), "encryption may not have"),
        ("encryption.key-envelopes", json!([]), "encryption.key-envelopes must be"),
        ("encryption.key-envelopes.0.wrapped-key", Value::Null, "0.wrapped-key is missing"),
    ] {
        let refusal = Entry::from_value(changed(documented(), path, value)).unwrap_err();
        assert_eq!(refusal.code(), Code::VaultEntryInvalid, "{path}");
        assert!(refusal.message().contains(named), "{refusal}");
    }
}

#[test]
fn a_text_of_countless_values_is_refused_unread() {
    let refusal = Entry::parse(format!("[{}", "0,".repeat(200_000)).as_bytes()).unwrap_err();
    assert!(refusal.message().contains("more members than any entry"), "{refusal}");
}

#[test]
fn spelling_does_not_make_another_entry() {
    let saved = format!("\u{feff}{:#}\n", documented()).replace('\n', "\r\n");
    let plain = Entry::from_value(documented()).unwrap();
    assert_eq!(Entry::parse(saved.as_bytes()).unwrap().digest(), plain.digest());
}

#[test]
fn the_most_plaintext_fits_beside_the_most_recipients() {
    let crowded =
        FileSealer::new(&note(), "note.v1", Some(&"\0".repeat(1024)), vec![key(1).public(); 1024]);
    let crowded = crowded.unwrap().whole(&key(1), b"").unwrap();
    let longest_names = 256 + 128;
    assert!(
        crowded.canonical().len() + longest_names + MAX_PLAINTEXT_BYTES / 3 * 4 < MAX_ENTRY_BYTES
    );
    let excess = vec![0; MAX_PLAINTEXT_BYTES + 1];
    let refusal = Entry::seal(&note(), "note.v1", &excess, &[key(1).public()]).unwrap_err();
    assert_eq!(refusal.code(), Code::PayloadTooLarge);
}

#[test]
fn nothing_is_sealed_for_nobody_or_for_a_key_of_small_order() {
    let mut neutral = [0; 32];
    neutral[0] = 1;
    for recipients in [&[][..], &[PublicKey(neutral)], &[key(1).public(), PublicKey([0; 32])]] {
        let refusal = Entry::seal(&note(), "note.v1", b"secret", recipients).unwrap_err();
        assert_eq!(refusal.code(), Code::VaultEntryInvalid);
    }
}

#[test]
fn names_are_checked() {
    assert!("agora-vault:a-1:b".parse::<VaultSubject>().is_ok());
    let long = format!("agora-vault:{}", "a".repeat(245));
    for subject in
        ["agora-vault:", "agora-vault:-a", "agora-vault:A", "agora-vault:a/b", "a", &long]
    {
        assert!(subject.parse::<VaultSubject>().is_err(), "{subject}");
    }
    assert!(ArtifactId::random().as_str().parse::<ArtifactId>().is_ok());
    for artifact in ["", "..", "a/b", "ż", &"a".repeat(257)] {
        assert!(artifact.parse::<ArtifactId>().is_err(), "{artifact}");
    }
}
