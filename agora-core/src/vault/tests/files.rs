use serde_json::Value;

use crate::documented::key;
use crate::vault::{
    ArtifactId, Entry, FileContents, FileSealer, Label, Outline, PART_BYTES, Role, Undecryptable,
    VaultSubject,
};
use crate::{Code, json};

fn id() -> ArtifactId {
    "file:1".parse().unwrap()
}

fn sealer(name: &str) -> FileSealer {
    FileSealer::new(&id(), "file.v1", Some(name), vec![key(1).public(), key(2).public()]).unwrap()
}

fn outline(entry: &Entry) -> Outline {
    serde_json::from_str(&entry.outline().unwrap()).unwrap()
}

#[test]
fn a_label_is_for_the_readers_and_needs_no_ciphertext() {
    let entry = sealer("cafe\u{301}.txt").whole(&key(1), b"menu").unwrap();
    let readers = vec![key(1).public(), key(2).public()];
    let label = Label { name: Some("caf\u{e9}.txt".into()), size: 4, readers };
    assert_eq!(outline(&entry).label(&id(), &key(2)), Ok((label, key(1).public())));
    assert_eq!(*entry.open_from(&key(2), &[key(1).public()]).unwrap(), b"menu");
    assert_eq!(entry.role(), Role::Alone);

    let stranger = Undecryptable::NotARecipient(key(3).public());
    assert_eq!(outline(&entry).label(&id(), &key(3)), Err(stranger));
    let elsewhere = outline(&entry).label(&ArtifactId::random(), &key(1));
    assert_eq!(elsewhere, Err(Undecryptable::Altered));
    let length = |name| sealer(name).whole(&key(1), b"menu").unwrap().canonical().len();
    assert_eq!(length("a.txt"), length("ab.txt"));
}

#[test]
fn a_label_cannot_be_dropped_swapped_or_given_other_parts() {
    let members = |name| {
        let entry = sealer(name).whole(&key(1), b"menu").unwrap();
        serde_json::from_str::<Value>(entry.canonical()).unwrap()
    };
    let (honest, other) = (members("a"), members("b"));
    let label = &honest["encryption"]["key-envelopes"][2];
    let mut with_parts = label.clone();
    with_parts["recipient/hint"] = "parts-1".into();
    for last in [None, Some(other["encryption"]["key-envelopes"][2].clone()), Some(with_parts)] {
        let mut altered = honest.clone();
        let envelopes = altered["encryption"]["key-envelopes"].as_array_mut().unwrap();
        envelopes.pop();
        envelopes.extend(last);
        let entry = Entry::parse(json::canonical(&altered).as_bytes()).unwrap();
        assert_eq!(entry.open_file(&key(1)), Err(Undecryptable::Altered));
        assert!(entry.outline().is_none_or(|_| outline(&entry).label(&id(), &key(1)).is_err()));
    }
}

#[test]
fn each_part_opens_only_in_its_own_place() {
    let (mut large, first) = (sealer("large"), vec![7; PART_BYTES]);
    let entries = [large.part(&first).unwrap(), large.part(b"end").unwrap()];
    assert_eq!(large.part(b"more").unwrap_err().code(), Code::VaultEntryInvalid);
    let (bundle, head) = (large.bundle().clone(), large.finish(&key(1)).unwrap());
    assert_eq!(head.role(), Role::Head(bundle.clone(), 2));
    assert_eq!(entries[1].role(), Role::Part(bundle, 1));
    assert_eq!(head.open(&key(2)), Err(Undecryptable::InParts));

    let file = head.open_file(&key(2)).unwrap();
    assert_eq!(file.size(), PART_BYTES as u64 + 3);
    let FileContents::InParts(parts) = file.contents else { panic!("it has parts") };
    assert_eq!(*parts[0].open(&entries[0]).unwrap(), first);
    assert_eq!(*parts[1].open(&entries[1]).unwrap(), b"end");
    for impostor in [&entries[0], &sealer("other").part(b"end").unwrap()] {
        assert_eq!(parts[1].open(impostor), Err(Undecryptable::Altered));
    }
}

#[test]
fn a_bad_kind_or_name_is_refused_before_any_part() {
    for (kind, name) in [("File", "a"), ("agora-file-part.v1", "a"), ("file.v1", "")] {
        let sealer = FileSealer::new(&id(), kind, Some(name), vec![key(1).public()]);
        assert_eq!(sealer.err().map(|refusal| refusal.code()), Some(Code::VaultEntryInvalid));
    }
}

#[test]
fn a_keys_subject_is_the_documented_one() {
    let page = include_str!("../../../../docs/vault-encryption.md");
    assert!(page.contains(&format!("`{}`", VaultSubject::of_key(&key(1)))));
    assert!(!page.contains(VaultSubject::of_key(&key(2)).as_str()));
}
