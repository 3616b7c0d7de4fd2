//! Replacing, undeleting and erasing, of entries alone and of files in parts.

use std::sync::LazyLock;

use agora_core::vault::{FileSealer, PART_BYTES};
use agora_store::{Forget, restore};

use super::*;

/// Two parts and their head, under the artifact id `large`.
static LARGE: LazyLock<[Entry; 3]> = LazyLock::new(|| {
    let mut sealer = sealer("large");
    let parts = [sealer.part(&vec![1; PART_BYTES]), sealer.part(b"end")].map(Result::unwrap);
    let [first, second] = parts;
    [first, second, sealer.finish(&writer()).unwrap()]
});

fn writer() -> SecretKey {
    SecretKey::from_seed(&[1; 32])
}

fn sealer(name: &str) -> FileSealer {
    FileSealer::new(&id(name), "file.v1", Some(name), vec![writer().public()]).unwrap()
}

impl Fixture {
    async fn put_large(&self) {
        for entry in &*LARGE {
            self.put("ann", entry).await.unwrap();
        }
    }

    async fn replace(&self, old: &Entry, new: &Entry) -> Result<bool, Code> {
        let replaced =
            self.vault.replace(&subject("ann"), new.clone(), old.ciphertext_digest()).await;
        self.clock.step(SignedDuration::from_secs(1));
        replaced.map(|deposit| deposit.is_new).map_err(|refusal| refusal.code())
    }

    async fn undelete(&self, name: &str, version: Option<&Entry>) -> Result<bool, Code> {
        let version = version.map(Entry::ciphertext_digest);
        let undeleted = self.vault.undelete(&subject("ann"), &id(name), version).await;
        undeleted.map(|deposit| deposit.is_new).map_err(|refusal| refusal.code())
    }

    async fn holds(&self, entry: &Entry) -> bool {
        let stored = self.vault.get(&subject("ann"), entry.artifact()).await;
        stored.is_ok_and(|stored| stored == entry.canonical().as_bytes())
    }

    /// A copy of it, into which `backup` is restored.
    async fn restored_from(&self, backup: &TempDir) -> Self {
        let copy = TempDir::new().unwrap();
        back_up(self.folder.path(), copy.path()).await.unwrap();
        let (directory, now) =
            (DataDir::lock(copy.path()).unwrap(), "2026-01-02T00:00:00Z".parse());
        restore(backup.path(), &directory, Forget::Nothing, now.unwrap()).await.unwrap();
        drop(directory);
        Self::open(copy, VaultPolicy::default()).await
    }

    async fn present(&self) -> u64 {
        self.vault.holdings().await.unwrap().entries
    }
}

#[tokio::test]
async fn of_two_writers_one_replaces_and_any_version_can_come_back() {
    let fixture = Fixture::new(VaultPolicy::default()).await;
    let [first, second, rival] = [1, 2, 3].map(|length| entry("a", length));
    assert_eq!(fixture.replace(&first, &second).await, Err(Code::VaultConflict));
    fixture.put("ann", &first).await.unwrap();
    assert_eq!(fixture.replace(&first, &second).await, Ok(true));
    assert_eq!(fixture.replace(&first, &second).await, Ok(false));
    assert_eq!(fixture.replace(&first, &rival).await, Err(Code::VaultConflict));
    assert_eq!(fixture.undelete("a", Some(&first)).await, Err(Code::VaultConflict));

    fixture.delete("ann", "a").await;
    let ann = subject("ann");
    let page = fixture.vault.list_deleted(&ann, None, 1).await.unwrap();
    let last = fixture.vault.list_deleted(&ann, page.next_cursor.as_deref(), 1).await.unwrap();
    assert_ne!(page.artifacts[0].ciphertext_digest, last.artifacts[0].ciphertext_digest);
    assert_eq!(last.next_cursor, None);
    assert_eq!(fixture.undelete("a", Some(&rival)).await, Err(Code::NotFound));
    assert_eq!(fixture.undelete("a", None).await, Ok(true));
    assert!(fixture.holds(&second).await);
    fixture.delete("ann", "a").await;
    assert_eq!(fixture.undelete("a", Some(&first)).await, Ok(true));
    assert_eq!(fixture.undelete("a", Some(&first)).await, Ok(false));
    assert!(fixture.holds(&first).await);
    assert_eq!(fixture.kept().await, ["a", "a"]);
}

#[tokio::test]
async fn a_replacement_has_the_old_ones_room_and_leaves_it_whole_if_refused() {
    let [old, same_size, larger] = [100, 100, 200].map(|length| entry("a", length));
    let rules = VaultPolicy { max_subject_bytes: Size(size(&old)), ..Default::default() };
    let fixture = Fixture::new(rules).await;
    fixture.put("ann", &old).await.unwrap();
    assert_eq!(fixture.replace(&old, &larger).await, Err(Code::StorageFull));
    assert!(fixture.holds(&old).await);
    assert_eq!(fixture.replace(&old, &same_size).await, Ok(true));
    assert_eq!(fixture.kept().await, ["a"]);
}

#[tokio::test]
async fn parts_come_and_go_with_their_head() {
    let (fixture, ann) = (Fixture::new(VaultPolicy::default()).await, subject("ann"));
    let [first, second, head] = &*LARGE;
    fixture.put("ann", second).await.unwrap();
    assert_eq!(fixture.put("ann", head).await.unwrap_err().code(), Code::VaultConflict);
    fixture.put_large().await;
    let listed = fixture.vault.list(&ann, None, 9).await.unwrap().artifacts;
    let [item] = &listed[..] else { panic!("{listed:?}") };
    let (label, _) = item.outline.as_ref().unwrap().label(&item.id, &writer()).unwrap();
    assert_eq!(label.size, PART_BYTES as u64 + 3);
    let refusal = fixture.vault.delete(&ann, first.artifact()).await.unwrap_err();
    assert_eq!(refusal.code(), Code::VaultConflict);

    assert_eq!(fixture.replace(head, &entry("large", 1)).await, Ok(true));
    assert_eq!(fixture.present().await, 1);
    fixture.delete("ann", "large").await;
    assert_eq!(fixture.undelete(first.artifact().as_str(), None).await, Err(Code::NotFound));
    assert_eq!(fixture.undelete("large", Some(head)).await, Ok(true));
    fixture.clock.step(SignedDuration::from_hours(31 * 24));
    fixture.vault.purge().await.unwrap();
    assert_eq!((fixture.present().await, fixture.kept().await.len()), (3, 3));
}

#[tokio::test]
async fn an_upload_without_a_head_goes_when_it_is_idle_or_given_up() {
    let (fixture, part) = (Fixture::new(VaultPolicy::default()).await, &LARGE[1]);
    fixture.put("ann", part).await.unwrap();
    for (minutes, left) in [(14, 1), (1, 0)] {
        fixture.clock.step(SignedDuration::from_mins(minutes));
        fixture.vault.purge().await.unwrap();
        assert_eq!(fixture.kept().await.len(), left);
    }
    fixture.put("ann", part).await.unwrap();
    fixture.delete("ann", part.artifact().as_str()).await;
    assert_eq!(fixture.present().await, 0);
}

#[tokio::test]
async fn a_file_that_has_lost_anything_to_the_quota_does_not_come_back() {
    let fixture = Fixture::new(VaultPolicy { max_subject_entries: 3, ..Default::default() }).await;
    fixture.put_large().await;
    fixture.delete("ann", "large").await;
    fixture.put("ann", &entry("new", 1)).await.unwrap();
    assert_eq!(fixture.undelete("large", None).await, Err(Code::NotFound));
}

#[tokio::test]
async fn an_upload_displaces_deleted_files_only_once_it_is_whole() {
    let fixture = Fixture::new(VaultPolicy { max_subject_entries: 4, ..Default::default() }).await;
    for name in ["a", "b", "c"] {
        fixture.put("ann", &entry(name, 1)).await.unwrap();
        fixture.delete("ann", name).await;
    }
    let [first, second, head] = &*LARGE;
    for entry in [first, second, &entry("meanwhile", 1)] {
        fixture.put("ann", entry).await.unwrap();
    }
    assert_eq!(fixture.kept().await.len(), 6);
    fixture.put("ann", head).await.unwrap();
    assert_eq!(fixture.undelete("c", None).await, Err(Code::NotFound));
    fixture.vault.purge().await.unwrap();
    assert_eq!(fixture.kept().await.len(), 4);
}

#[tokio::test]
async fn erasing_leaves_no_piece_of_any_version_in_any_file() {
    let fixture = Fixture::new(VaultPolicy::default()).await;
    // So many neighbours that SQLite rearranges its pages.
    let small: Vec<_> =
        (0..60).map(|n| sealer(&format!("n{n}")).whole(&writer(), b"secret").unwrap()).collect();
    for entry in &small {
        fixture.put("ann", entry).await.unwrap();
    }
    fixture.put_large().await;
    let newer = entry("large", 1);
    fixture.replace(&LARGE[2], &newer).await.unwrap();
    for entry in small[1..].iter().chain([&newer]) {
        fixture.delete("ann", entry.artifact().as_str()).await;
        fixture.vault.erase(&subject("ann"), entry.artifact()).await.unwrap();
    }

    let files = fs::read_dir(fixture.folder.path()).unwrap().map(|file| file.unwrap().path());
    let vaults = files.filter(|path| path.to_string_lossy().contains("agora-vault"));
    // In another process, since closing a file here would release SQLite's locks on it.
    let bytes = std::process::Command::new("cat").args(vaults).output().unwrap().stdout;
    let text = String::from_utf8_lossy(&bytes);
    let is_there = |entry: &Entry| {
        let members: Value = serde_json::from_str(entry.canonical()).unwrap();
        [&members["ciphertext"], &members["encryption"]["key-envelopes"][0]["wrapped-key"]]
            .iter()
            .any(|secret| text.contains(&secret.as_str().unwrap()[..20]))
    };
    assert!(is_there(&small[0]));
    assert!(!small[1..].iter().chain(&*LARGE).chain([&newer]).any(is_there));
    assert_eq!(fixture.undelete("large", None).await, Err(Code::NotFound));
    assert_eq!(fixture.kept().await, ["n0"]);
}

#[tokio::test]
async fn a_restore_keeps_what_was_undeleted_and_cannot_undo_an_erasure() {
    let (fixture, backup) = (Fixture::new(VaultPolicy::default()).await, TempDir::new().unwrap());
    for name in ["deleted", "erased", "undeleted"] {
        fixture.put("ann", &entry(name, 1)).await.unwrap();
    }
    back_up(fixture.folder.path(), backup.path()).await.unwrap();
    for name in ["deleted", "erased", "undeleted"] {
        fixture.delete("ann", name).await;
    }
    fixture.vault.erase(&subject("ann"), &id("erased")).await.unwrap();
    fixture.undelete("undeleted", None).await.unwrap();
    let restored = fixture.restored_from(&backup).await;
    assert_eq!(restored.kept().await, ["deleted", "undeleted"]);
    assert_eq!(restored.present().await, 1);
}

#[tokio::test]
async fn a_restore_loses_no_file_that_was_replaced_since_the_backup() {
    let (fixture, backup) = (Fixture::new(VaultPolicy::default()).await, TempDir::new().unwrap());
    let [[small, newer], [back, dropped], [sound, damaged]] =
        ["small", "back", "damaged"].map(|name| [entry(name, 1), entry(name, 2)]);
    let (before, [first, second, head]) = (entry("large", 1), &*LARGE);
    for entry in [&small, &back, &sound, &before, first] {
        fixture.put("ann", entry).await.unwrap();
    }
    fixture.replace(&back, &dropped).await.unwrap();
    back_up(fixture.folder.path(), backup.path()).await.unwrap();

    fixture.replace(&small, &newer).await.unwrap();
    fixture.put("ann", second).await.unwrap();
    fixture.replace(&before, head).await.unwrap();
    fixture.delete("ann", "back").await;
    fixture.undelete("back", Some(&back)).await.unwrap();
    fixture.replace(&sound, &damaged).await.unwrap();
    let damage = "UPDATE bodies SET body = x'00' WHERE handle IN (
                      SELECT handle FROM entries WHERE artifact = 'damaged' AND deleted_at IS NULL)";
    sqlx::query(damage).execute(&mut fixture.connect().await).await.unwrap();

    let restored = fixture.restored_from(&backup).await;
    restored.clock.step(SignedDuration::from_hours(1));
    restored.vault.purge().await.unwrap();
    for entry in [&newer, &back, first, second, head] {
        assert!(restored.holds(entry).await, "{}", entry.artifact());
    }
    assert_eq!((restored.present().await, restored.kept().await.len()), (5, 9));
    assert_eq!(restored.undelete("damaged", Some(&sound)).await, Ok(true));
}

#[tokio::test]
async fn a_restore_keeps_a_file_that_was_undeleted_and_then_replaced() {
    let (fixture, backup) = (Fixture::new(VaultPolicy::default()).await, TempDir::new().unwrap());
    let (old, new) = (entry("a", 1), entry("a", 2));
    fixture.put("ann", &old).await.unwrap();
    fixture.delete("ann", "a").await;
    back_up(fixture.folder.path(), backup.path()).await.unwrap();
    fixture.undelete("a", None).await.unwrap();
    fixture.replace(&old, &new).await.unwrap();
    assert!(fixture.restored_from(&backup).await.holds(&new).await);
}

#[tokio::test]
async fn a_check_notices_a_deleted_file_without_a_part_and_a_part_without_a_file() {
    for (damage, problem) in [
        ("UPDATE entries SET deleted_at = 1; DELETE FROM entries WHERE part = 1", "lacks some"),
        ("UPDATE entries SET deleted_at = -1 WHERE part IS NULL", "neither a file nor an upload"),
    ] {
        let fixture = Fixture::new(VaultPolicy::default()).await;
        fixture.put_large().await;
        sqlx::query(damage).execute(&mut fixture.connect().await).await.unwrap();
        let problems = audit(fixture.folder.path()).await.unwrap().problems;
        assert!(matches!(&problems[..], [only] if only.contains(problem)), "{problems:?}");
    }
}
