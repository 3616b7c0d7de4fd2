//! The vault on a real database, with a clock that the tests move.

mod files;

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use agora_core::policy::{Policy, Size};
use agora_core::ports::{ManualClock, VaultStore};
use agora_core::vault::{ArtifactId, Entry, Holdings, Vault, VaultPolicy, VaultSubject};
use agora_core::{Code, Identity, Refusal, Relay, RelayParts, SecretKey};
use agora_store::{DataDir, SqliteStore, SqliteVault, audit, back_up};
use jiff::SignedDuration;
use serde_json::Value;
use sqlx::{Connection, SqliteConnection};
use tempfile::TempDir;

struct Fixture {
    vault: Arc<Vault>,
    store: Arc<SqliteVault>,
    clock: Arc<ManualClock>,
    folder: TempDir,
}

impl Fixture {
    async fn new(rules: VaultPolicy) -> Self {
        Self::open(TempDir::new().unwrap(), rules).await
    }

    async fn open(folder: TempDir, rules: VaultPolicy) -> Self {
        let directory = DataDir::lock(folder.path()).unwrap();
        let clock = Arc::new(ManualClock::new("2026-01-01T00:00:00Z".parse().unwrap()));
        let key = SecretKey::generate();
        fs::write(folder.path().join(DataDir::KEY), key.to_pem()).unwrap();
        let parts = RelayParts {
            identity: Identity { relay_id: "test".into(), key, keeps_local_topics: false },
            policy: Policy { vault: rules, ..Policy::default() },
            store: Arc::new(SqliteStore::open(&directory).await.unwrap()),
            clock: clock.clone(),
            transports: Vec::new(),
        };
        let store = Arc::new(SqliteVault::open(&directory).await.unwrap());
        let vault = Arc::new(Vault::new(Relay::start(parts).await.unwrap(), store.clone()));
        Self { vault, store, clock, folder }
    }

    async fn put(&self, owner: &str, entry: &Entry) -> Result<bool, Refusal> {
        Ok(self.vault.put(&subject(owner), entry.clone()).await?.is_new)
    }

    async fn delete(&self, owner: &str, name: &str) {
        self.vault.delete(&subject(owner), &id(name)).await.unwrap();
        self.clock.step(SignedDuration::from_secs(1));
    }

    async fn look_up(&self, name: &str, since: Option<&str>, limit: usize) -> Value {
        serde_json::from_slice(&self.vault.look_up(&id(name), since, limit).await.unwrap()).unwrap()
    }

    fn file(&self) -> PathBuf {
        self.folder.path().join("agora-vault.v1.sqlite")
    }

    async fn connect(&self) -> SqliteConnection {
        SqliteConnection::connect(self.file().to_str().unwrap()).await.unwrap()
    }

    /// The artifact ids in the file, deleted ones included, once an audit has found nothing.
    async fn kept(&self) -> Vec<String> {
        assert_eq!(audit(self.folder.path()).await.unwrap().problems, [""; 0]);
        let query = sqlx::query_scalar("SELECT artifact FROM entries ORDER BY artifact");
        query.fetch_all(&mut self.connect().await).await.unwrap()
    }
}

fn subject(name: &str) -> VaultSubject {
    format!("agora-vault:{name}").parse().unwrap()
}

fn id(name: &str) -> ArtifactId {
    name.parse().unwrap()
}

fn entry(name: &str, plaintext_bytes: usize) -> Entry {
    let recipient = SecretKey::from_seed(&[1; 32]).public();
    Entry::seal(&id(name), "note.v1", &vec![0; plaintext_bytes], &[recipient]).unwrap()
}

fn size(entry: &Entry) -> u64 {
    entry.canonical().len() as u64
}

#[tokio::test]
async fn an_artifact_id_takes_one_entry_in_each_subject() {
    let fixture = Fixture::new(VaultPolicy::default()).await;
    let (first, rival) = (entry("a", 1), entry("a", 1));
    assert_eq!(fixture.put("ann", &first).await, Ok(true));
    assert_eq!(fixture.put("ann", &first).await, Ok(false));
    assert_eq!(fixture.put("ann", &rival).await.unwrap_err().code(), Code::VaultConflict);
    assert_eq!(fixture.put("bob", &rival).await, Ok(true));
    let stored = fixture.vault.get(&subject("ann"), &id("a")).await.unwrap();
    assert_eq!(stored, first.canonical().as_bytes());
    assert_eq!(fixture.kept().await, ["a", "a"]);
}

#[tokio::test]
async fn of_concurrent_puts_no_more_win_than_the_quota_holds() {
    let fixture = Fixture::new(VaultPolicy { max_subject_entries: 3, ..Default::default() }).await;
    let puts: tokio::task::JoinSet<_> = (0..12)
        .map(|number| {
            let (vault, entry) = (fixture.vault.clone(), entry(&number.to_string(), 1));
            async move { vault.put(&subject("ann"), entry).await }
        })
        .collect();
    let refused = puts.join_all().await.into_iter().filter_map(Result::err);
    assert_eq!(refused.map(|refusal| refusal.code()).collect::<Vec<_>>(), [Code::StorageFull; 9]);
    assert_eq!(fixture.kept().await.len(), 3);
}

#[tokio::test]
async fn a_full_subject_refuses_only_what_is_new_and_its_own() {
    let full = entry("a", 100);
    let rules = VaultPolicy { max_subject_bytes: Size(size(&full)), ..Default::default() };
    let fixture = Fixture::new(rules).await;
    assert_eq!(fixture.put("ann", &full).await, Ok(true));
    let refusal = fixture.put("ann", &entry("b", 0)).await.unwrap_err();
    assert!(refusal.message().contains(&format!("{0} of {0} bytes", size(&full))), "{refusal}");
    assert_eq!(fixture.put("ann", &full).await, Ok(false));
    assert_eq!(fixture.put("bob", &full).await, Ok(true));
}

#[tokio::test]
async fn a_deleted_entry_leaves_every_read_and_frees_its_id() {
    let fixture = Fixture::new(VaultPolicy::default()).await;
    let (vault, ann, a) = (&fixture.vault, subject("ann"), id("a"));
    fixture.put("ann", &entry("a", 1)).await.unwrap();
    fixture.delete("ann", "a").await;
    assert_eq!(vault.get(&ann, &a).await.unwrap_err().code(), Code::NotFound);
    assert_eq!(vault.look_up(&a, None, 1).await.unwrap_err().code(), Code::NotFound);
    assert_eq!(vault.delete(&ann, &a).await.unwrap_err().code(), Code::NotFound);
    let list = vault.list(&ann, None, 1).await.unwrap();
    assert_eq!((list.artifacts, list.used), (vec![], Holdings::default()));
    assert_eq!(fixture.put("ann", &entry("a", 1)).await, Ok(true));
    assert_eq!(fixture.kept().await, ["a", "a"]);
}

#[tokio::test]
async fn the_oldest_deleted_entries_make_way_within_the_quota() {
    let quota = Size(4 * size(&entry("a", 1000)));
    let fixture =
        Fixture::new(VaultPolicy { max_subject_bytes: quota, ..Default::default() }).await;
    for (owner, name) in [("bob", "z"), ("ann", "a"), ("ann", "b"), ("ann", "c"), ("ann", "d")] {
        fixture.put(owner, &entry(name, 1000)).await.unwrap();
    }
    for (owner, name) in [("bob", "z"), ("ann", "c"), ("ann", "a"), ("ann", "b")] {
        fixture.delete(owner, name).await;
    }
    fixture.put("ann", &entry("e", 1100)).await.unwrap();
    assert_eq!(fixture.kept().await, ["b", "d", "e", "z"]);
}

#[tokio::test]
async fn purging_waits_its_time_and_gives_the_space_back() {
    let fixture = Fixture::new(VaultPolicy::default()).await;
    fixture.put("ann", &entry("large", 300_000)).await.unwrap();
    fixture.put("ann", &entry("small", 1)).await.unwrap();
    fixture.delete("ann", "large").await;
    fixture.clock.step(SignedDuration::from_hours(30 * 24 - 1));
    fixture.vault.purge().await.unwrap();
    assert_eq!(fixture.kept().await, ["large", "small"]);
    fixture.clock.step(SignedDuration::from_hours(1));
    fixture.vault.purge().await.unwrap();
    assert_eq!(fixture.kept().await, ["small"]);
    fixture.store.close().await;
    assert!(fixture.file().metadata().unwrap().len() < 100_000);
}

#[tokio::test]
async fn a_list_goes_on_after_an_entry_that_was_deleted_meanwhile() {
    let fixture = Fixture::new(VaultPolicy::default()).await;
    for name in ["d", "b", "a", "c"] {
        fixture.put("ann", &entry(name, 1)).await.unwrap();
    }
    let ann = subject("ann");
    let first = fixture.vault.list(&ann, None, 2).await.unwrap();
    fixture.delete("ann", "b").await;
    let last = fixture.vault.list(&ann, first.next_cursor.as_deref(), 2).await.unwrap();
    let listed = first.artifacts.iter().chain(&last.artifacts).map(|item| item.id.as_str());
    assert_eq!(listed.collect::<Vec<_>>(), ["a", "b", "c", "d"]);
    assert_eq!((last.next_cursor, last.used.entries), (None, 3));
    let code =
        async |since, limit| fixture.vault.list(&ann, since, limit).await.unwrap_err().code();
    assert_eq!(code(Some("?"), 1).await, Code::InvalidCursor);
    assert_eq!(code(None, 501).await, Code::InvalidQuery);
}

#[tokio::test]
async fn the_look_up_pages_by_count_and_by_size() {
    let fixture = Fixture::new(VaultPolicy::default()).await;
    let entries = [entry("a", 1), entry("a", 1), entry("a", 1)];
    for (owner, entry) in ["ann", "bob", "cyd"].into_iter().zip(&entries) {
        fixture.put(owner, entry).await.unwrap();
    }
    let first = fixture.look_up("a", None, 2).await;
    let last = fixture.look_up("a", first["next_cursor"].as_str(), 2).await;
    assert_eq!(last.get("next_cursor"), None);
    let pages = [&first, &last].map(|page| page["entries"].as_array().unwrap().clone());
    let found: Vec<_> = pages.concat().iter().map(agora_core::json::canonical).collect();
    assert_eq!(found.len(), 3);
    assert!(entries.iter().all(|entry| found.iter().any(|text| text == entry.canonical())));

    let each = entries[0].canonical().len();
    for (max_bytes, count, more) in [(1, 1, true), (2 * each, 2, true), (3 * each, 3, false)] {
        let page = fixture.store.look_up(&id("a"), None, 9, max_bytes).await.unwrap();
        assert_eq!((page.entries.len(), page.more_after.is_some()), (count, more));
    }
}

#[tokio::test]
async fn a_backup_holds_the_entries_and_the_deletions() {
    let fixture = Fixture::new(VaultPolicy::default()).await;
    let kept = entry("kept", 1);
    fixture.put("ann", &kept).await.unwrap();
    fixture.put("ann", &entry("deleted", 1)).await.unwrap();
    fixture.delete("ann", "deleted").await;
    let copy = TempDir::new().unwrap();
    back_up(fixture.folder.path(), copy.path()).await.unwrap();
    let restored = Fixture::open(copy, VaultPolicy::default()).await;
    assert_eq!(
        restored.vault.holdings().await.unwrap(),
        Holdings { entries: 1, bytes: size(&kept) }
    );
    assert_eq!(restored.put("ann", &kept).await, Ok(false));
    assert_eq!(restored.kept().await, ["deleted", "kept"]);
}

#[tokio::test]
async fn damage_is_found_by_an_audit_and_never_served() {
    for (damage, finding, is_served) in [
        (
            "UPDATE bodies SET body = CAST(replace(body, 'recipient-0', 'recipient-1') AS BLOB)",
            "the vault entry a of agora-vault:ann: entries.digest",
            false,
        ),
        ("DELETE FROM bodies", "its body is missing", false),
        ("UPDATE entries SET kind = 'other.v1'", "entries.kind", true),
        ("UPDATE bodies SET outline = '{}'", "entries.outline", true),
        ("UPDATE subjects SET bytes = 0", "counts of vault subjects", true),
        ("UPDATE totals SET entries = 2", "the vault's totals", true),
        ("INSERT INTO bodies (handle, body) VALUES (1, x'00')", "a body without an entry", true),
    ] {
        let fixture = Fixture::new(VaultPolicy::default()).await;
        fixture.put("ann", &entry("a", 1)).await.unwrap();
        sqlx::query(damage).execute(&mut fixture.connect().await).await.unwrap();
        let problems = audit(fixture.folder.path()).await.unwrap().problems;
        assert!(matches!(&problems[..], [only] if only.contains(finding)), "{problems:?}");
        let fetched = fixture.vault.get(&subject("ann"), &id("a")).await;
        assert_eq!(fetched.err().map(|error| error.code()), (!is_served).then_some(Code::Internal));
    }
}
