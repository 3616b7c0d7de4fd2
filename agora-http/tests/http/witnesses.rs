//! A relay as a witness, and a relay that has witnesses.

use std::sync::Arc;

use agora_core::policy::Policy;
use agora_core::ports::{Advance, NotCosigned, Step, Witness};
use agora_core::tlog::{
    AddCheckpoint, Checkpoint, NoteKey, Origin, Tiles, TreeHead, consistency_path, leaf_hash,
};
use agora_core::{Cause, WitnessState};
use agora_http::client::{RemoteWitness, Verdict};
use agora_http::tls;
use async_trait::async_trait;
use futures_util::future::join_all;
use serde_json::json;
use tokio::sync::Semaphore;
use tokio_util::task::AbortOnDropHandle;

use crate::audit::Auditor;
use crate::fixture::{
    OPERATOR, Setup, Stopped, TestRelay, answer, comment, eventually, key, refusal, settings, topic,
};
use crate::logs::{fill, log_of, with_copy};

/// It needs a token for all else.
async fn start_witness(stopped: Option<Stopped>) -> TestRelay {
    let policy =
        Policy { witness_for: vec![key(0).public(), key(9).public()], ..Policy::default() };
    TestRelay::with(Setup {
        policy,
        stopped,
        client_token: Some("for clients"),
        ..Setup::default()
    })
    .await
}

fn remote(witness: &TestRelay) -> Arc<RemoteWitness> {
    let url = format!("http://{}/v1/agora/witness", witness.address).parse().unwrap();
    Arc::new(
        RemoteWitness::new(url, tls::trusting(None).unwrap(), witness.relay.witness_key()).unwrap(),
    )
}

fn ask(relay: &TestRelay, witnesses: Vec<Arc<dyn Witness>>) -> AbortOnDropHandle<()> {
    let relay = relay.relay.clone();
    AbortOnDropHandle::new(tokio::spawn(
        async move { match relay.keep_witnessed(witnesses).await {} },
    ))
}

async fn until_witnessed(relay: &TestRelay, size: u64) {
    eventually(async || log_of(relay).await.witnessed.is_some_and(|last| last.head().size == size))
        .await;
}

/// From `old` to `size`, in a history whose entries past the fifth depend on `fork`.
fn request(old: u64, size: u64, fork: u64) -> AddCheckpoint {
    let entry =
        |index: u64| leaf_hash((if index < 5 { index } else { index + 100 * fork }).to_be_bytes());
    let tiles = Tiles::over((0..size).map(entry).collect());
    let head = TreeHead { size, root: tiles.hash(&(0..size)).unwrap() };
    let hashes = consistency_path(old, size).iter().map(|span| tiles.hash(span).unwrap()).collect();
    let origin = Origin::new(key(0).public(), &topic("t"), [7; 16]);
    AddCheckpoint { old, hashes, checkpoint: Checkpoint::sign(&origin, head, &key(0)) }
}

#[tokio::test]
async fn a_witness_cosigns_one_of_racing_histories_and_holds_to_it_after_a_restore() {
    let witness = start_witness(None).await;
    let remote = remote(&witness);
    assert_eq!(remote.add_checkpoint(&request(3, 5, 0)).await, Err(NotCosigned::Holds(0)));
    let line = remote.add_checkpoint(&request(0, 5, 0)).await.unwrap();
    let cosigned: Checkpoint = format!("{}{line}", request(0, 5, 0).checkpoint).parse().unwrap();
    assert!(cosigned.is_signed_by(remote.key()));
    let backup = tempfile::TempDir::new().unwrap();
    agora_store::back_up(witness.folder(), backup.path()).await.unwrap();

    let racing: Vec<_> = (0..8).map(|fork| request(5, 6, fork)).collect();
    let answers = join_all(racing.iter().map(|one| remote.add_checkpoint(one))).await;
    assert_eq!(answers.iter().filter(|one| **one == Err(NotCosigned::Holds(6))).count(), 7);
    let winner = answers.iter().position(Result::is_ok).unwrap() as u64;

    let stopped = witness.stop().await;
    let directory = agora_store::DataDir::lock(stopped.folder.path()).unwrap();
    let (forget, now) = (agora_store::Forget::Nothing, crate::fixture::start_time());
    agora_store::restore(backup.path(), &directory, forget, now).await.unwrap();
    drop(directory);
    let witness =
        start_witness(Some(Stopped { address: ([127, 0, 0, 1], 0).into(), ..stopped })).await;
    let remote = self::remote(&witness);
    assert_eq!(remote.add_checkpoint(&request(5, 6, winner + 1)).await, Err(NotCosigned::Holds(6)));
    for size in [6, 9] {
        assert_eq!(
            remote.add_checkpoint(&request(6, size, winner + 1)).await,
            Err(NotCosigned::Inconsistent)
        );
    }
    remote.add_checkpoint(&request(6, 9, winner)).await.unwrap();
    witness.stop().await;
}

#[tokio::test]
async fn a_witness_takes_only_what_a_listed_key_has_signed() {
    let (witness, sound) = (start_witness(None).await, request(0, 5, 0).to_string());
    for (body, status) in [
        (sound.replace("\n5\n", "\n6\n"), 403),
        (sound.replace(&key(0).public().to_string(), &key(1).public().to_string()), 404),
        (sound.replace("old 0", "old 6"), 400),
        ("old 0\n".to_owned(), 400),
        ("x".repeat(70_000), 413),
        (sound, 200),
    ] {
        assert_eq!(answer(witness.post("witness/add-checkpoint").body(body)).await.0, status);
    }
}

#[tokio::test]
async fn a_witness_that_has_its_fill_of_a_relays_logs_goes_on_with_those_alone() {
    let witness = start_witness(None).await;
    for (origin, from, expected) in [
        ("a", 0, Advance::Done),
        ("b", 0, Advance::TooManyLogs),
        ("a", 1, Advance::Done),
        ("a", 1, Advance::Overtaken(2)),
    ] {
        let to = TreeHead { size: from + 1, root: [0; 32] };
        let step = Step { relay: key(0).public(), origin: origin.into(), from, to, most_logs: 1 };
        assert_eq!(witness.relay.store().advance_cosigned(step).await.unwrap(), expected);
    }
    witness.stop().await;
}

#[tokio::test]
async fn public_logs_are_cosigned_as_they_grow_though_another_witness_is_silent() {
    let acl = settings(json!([{ "topic": "staff", "read": "token" }]));
    let (relay, witness) = (
        TestRelay::with_policy(Policy { acl, ..Policy::default() }).await,
        start_witness(None).await,
    );
    relay.publish_all([comment("staff", 0), comment("local/a", 0)]).await;
    let first = fill(&relay, 0..3).await[0];
    assert_eq!(
        refusal(relay.get(&format!("records/{first}/proof?witnessed=true"))).await,
        "404 not_found"
    );

    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", silent.local_addr().unwrap()).parse().unwrap();
    let silent_key = NoteKey::of_witness(key(5).public());
    let silent_one =
        RemoteWitness::new(url, tls::trusting(None).unwrap(), silent_key.clone()).unwrap();
    let _asking = ask(&relay, vec![Arc::new(silent_one), remote(&witness)]);
    until_witnessed(&relay, 3).await;
    fill(&relay, 3..300).await;
    until_witnessed(&relay, 300).await;

    let vkey = witness.relay.witness_key();
    assert!(relay.client().proof(first, true).await.unwrap().checkpoint.is_signed_by(&vkey));
    let report = Auditor::witnessing(vkey).expect(&relay.client(), Verdict::Ok).await;
    assert_eq!(report.cosigned, Some(300));
    Auditor::witnessing(silent_key).expect(&relay.client(), Verdict::Untrusted).await;
    assert_eq!(relay.relay.witnesses()[0].state, WitnessState::Failing);
    for key in ["staff", "local/a"] {
        let log = answer(relay.get(&format!("log?topic={key}")).bearer_auth(OPERATOR)).await.1;
        assert_eq!(
            witness.relay.store().cosigned(log["origin"].as_str().unwrap()).await.unwrap(),
            None
        );
    }
}

#[tokio::test]
async fn a_witness_shows_a_rollback_until_the_log_is_reset() {
    let (relay, witness) = (TestRelay::start().await, start_witness(None).await);
    fill(&relay, 0..3).await;
    let (relay, rolled_back) = with_copy(relay).await;
    fill(&relay, 3..7).await;
    let _asking = ask(&relay, vec![remote(&witness)]);
    until_witnessed(&relay, 7).await;

    let _asking = ask(&rolled_back, vec![remote(&witness)]);
    let status = async || answer(rolled_back.get("status").bearer_auth(OPERATOR)).await.1;
    for (more, holds) in [(10..11, "a larger tree"), (11..20, "a different tree")] {
        fill(&rolled_back, more).await;
        eventually(async || status().await["attention"].to_string().contains(holds)).await;
    }
    let told = status().await;
    assert_eq!(
        (&told["causes"], &told["witnesses"][0]["conflicts"]),
        (&json!([Cause::WitnessConflict]), &json!(["t"]))
    );
    assert_eq!(
        rolled_back.read("status").await["witnesses"],
        json!({ "count": 1, "redacted": true })
    );
    rolled_back.relay.reset_log(&topic("t")).await.unwrap();
    until_witnessed(&rolled_back, 13).await;
    eventually(async || status().await["status"] == "ok").await;
}

#[tokio::test]
async fn a_rollback_to_a_cosigned_checkpoint_is_found_without_a_write() {
    let (relay, witness) = (TestRelay::start().await, start_witness(None).await);
    fill(&relay, 0..3).await;
    let asking = ask(&relay, vec![remote(&witness)]);
    until_witnessed(&relay, 3).await;
    drop(asking);
    let (relay, rolled_back) = with_copy(relay).await;
    let witnessed = log_of(&relay).await.witnessed.unwrap().to_string();
    let _asking = ask(&relay, vec![remote(&witness)]);
    let is = |relay: &TestRelay, state| relay.relay.witnesses().iter().any(|w| w.state == state);
    eventually(async || is(&relay, WitnessState::InStep)).await;
    assert_eq!(log_of(&relay).await.witnessed.unwrap().to_string(), witnessed);
    fill(&relay, 3..7).await;
    until_witnessed(&relay, 7).await;

    let _asking = ask(&rolled_back, vec![remote(&witness)]);
    eventually(async || is(&rolled_back, WitnessState::Conflict)).await;
}

#[tokio::test]
async fn a_log_is_cosigned_anew_under_a_new_key() {
    let (relay, witness) = (TestRelay::start().await, start_witness(None).await);
    fill(&relay, 0..3).await;
    let asking = ask(&relay, vec![remote(&witness)]);
    until_witnessed(&relay, 3).await;
    drop(asking);

    let stopped = Some(relay.stop().await);
    let relay = TestRelay::with(Setup { seed: 9, stopped, ..Setup::default() }).await;
    assert!(log_of(&relay).await.witnessed.is_none());
    let _asking = ask(&relay, vec![remote(&witness)]);
    until_witnessed(&relay, 3).await;
    let log = log_of(&relay).await;
    assert_eq!(log.witnessed.unwrap().origin(), log.origin);
}

/// A witness whose requests each wait on the way until they are let through.
struct Delayed {
    witness: Arc<RemoteWitness>,
    waiting: Semaphore,
    let_through: Semaphore,
}

#[async_trait]
impl Witness for Delayed {
    fn url(&self) -> &str {
        self.witness.url()
    }

    fn key(&self) -> &NoteKey {
        self.witness.key()
    }

    async fn add_checkpoint(&self, request: &AddCheckpoint) -> Result<String, NotCosigned> {
        self.waiting.add_permits(1);
        self.let_through.acquire().await.unwrap().forget();
        self.witness.add_checkpoint(request).await
    }
}

#[tokio::test]
async fn a_later_checkpoint_that_a_reader_brings_the_witness_first_is_no_rollback() {
    let (relay, witness) = (TestRelay::start().await, start_witness(None).await);
    fill(&relay, 0..3).await;
    let [waiting, let_through] = [0; 2].map(Semaphore::new);
    let delayed = Arc::new(Delayed { witness: remote(&witness), waiting, let_through });
    let _asking = ask(&relay, vec![delayed.clone()]);
    delayed.waiting.acquire().await.unwrap().forget();
    fill(&relay, 3..5).await;
    let checkpoint = log_of(&relay).await.checkpoint;
    let brought = AddCheckpoint { old: 0, hashes: Vec::new(), checkpoint };
    delayed.witness.add_checkpoint(&brought).await.unwrap();

    delayed.let_through.add_permits(1);
    delayed.waiting.acquire().await.unwrap().forget();
    assert_eq!(relay.relay.witnesses()[0].conflicts, []);
    delayed.let_through.add_permits(100);
    until_witnessed(&relay, 5).await;
}
