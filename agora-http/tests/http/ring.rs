//! Five peers in a ring, under faults that a seed chooses. The last keeps little, and refuses one
//! topic. `AGORA_SEEDS` runs more seeds than two.

use std::collections::BTreeSet;
use std::time::Duration;

use agora_core::policy::Policy;
use agora_core::ports::{PeerList, PeerState};
use agora_core::{Digest, Draft, RecordId};
use serde_json::json;
use tempfile::TempDir;

use crate::fixture::{Setup, Stopped, TestRelay, answer, by, comment, eventually, settings, topic};
use crate::link::Link;
use crate::peers::peer;

const RELAYS: usize = 5;
const SMALL: usize = RELAYS - 1;
const TOPICS: [&str; 4] = ["a", "b", "logs", "closed"];

struct Ring {
    /// Each has the next as its peer, by the link of its own number.
    relays: Vec<TestRelay>,
    links: Vec<Link>,
    is_cut: [bool; RELAYS],
    backups: [Option<TempDir>; RELAYS],
    written: Vec<Written>,
}

struct Written {
    id: RecordId,
    topic: &'static str,
    withdraws: Option<RecordId>,
    /// The relay that acknowledged it, unless that may have lost it since.
    kept_by: Option<usize>,
}

impl Ring {
    async fn new() -> Self {
        let (relays, links, is_cut, backups, written) = Default::default();
        let mut ring = Self { relays, links, is_cut, backups, written };
        for number in 0..RELAYS {
            ring.links.push(Link::to(None).await);
            ring.start(number, TempDir::new().unwrap()).await;
        }
        ring.wire();
        ring
    }

    async fn start(&mut self, number: usize, folder: TempDir) {
        let mut policy = Policy::default();
        if number == SMALL {
            policy.retention = settings(json!({ "rules": [{ "topic": "logs", "max_count": 2 }] }));
            policy.acl = settings(json!([{ "topic": "closed", "authors": [] }]));
        }
        let setup = Setup {
            policy,
            peers: vec![peer(self.links[number].address)],
            seed: 50 + u8::try_from(number).unwrap(),
            stopped: Some(Stopped { folder, address: ([127, 0, 0, 1], 0).into() }),
            ..Setup::default()
        };
        self.relays.insert(number, TestRelay::with(setup).await);
    }

    fn wire(&self) {
        for (number, link) in self.links.iter().enumerate() {
            link.lead_to(
                (!self.is_cut[number]).then(|| self.relays[(number + 1) % RELAYS].address),
            );
        }
    }

    /// Its peering is dropped wherever it stands, and keeps nothing on disk.
    async fn crash(&mut self, number: usize, backup: Option<TempDir>) {
        self.links[(number + RELAYS - 1) % RELAYS].lead_to(None);
        let stopped = self.relays.remove(number).stop().await;
        self.start(number, backup.unwrap_or(stopped.folder)).await;
    }

    async fn write(&mut self, number: usize, key: &'static str, draft: Draft) {
        let record = by(1, draft);
        if answer(self.relays[number].submit(&record)).await.0 == 201 {
            let (id, withdraws) = (record.id(), record.withdrawn_ids().pop());
            let kept_by = Some(number).filter(|number| *number != SMALL);
            self.written.push(Written { id, topic: key, withdraws, kept_by });
        }
    }

    async fn step(&mut self, dice: [u8; 32]) {
        let [action, number, choice, ..] = dice.map(usize::from);
        let (number, key) = (number % RELAYS, TOPICS[choice % TOPICS.len()]);
        match action % 16 {
            0 | 1 => self.is_cut[number] ^= true,
            2 => self.crash(number, None).await,
            3 | 4 if self.backups[number].is_some() => {
                let backup = self.backups[number].take();
                self.crash(number, backup).await;
                for one in &mut self.written {
                    one.kept_by.take_if(|keeper| *keeper == number);
                }
            }
            3..=5 => {
                let backup = self.backups[number].insert(TempDir::new().unwrap());
                agora_store::back_up(self.relays[number].folder(), backup.path()).await.unwrap();
            }
            6 | 7 if !self.written.is_empty() => {
                let Written { id, topic: key, .. } = self.written[choice % self.written.len()];
                self.write(number, key, Draft::withdrawal(&topic(key), &[id], None)).await;
            }
            8 => _ = self.relays[SMALL].relay.sweep().await,
            _ => self.write(number, key, comment(key, Digest(dice))).await,
        }
        self.wire();
    }

    /// What each relay holds, and what it has never had.
    async fn survey(&self) -> Vec<(BTreeSet<RecordId>, Vec<RecordId>)> {
        let ids: Vec<_> = self.written.iter().map(|one| one.id).collect();
        let mut all = Vec::new();
        for relay in &self.relays {
            let found = relay.client().lookup_briefly(&ids).await.unwrap();
            all.push((found.positions.into_keys().collect(), found.unknown));
        }
        all
    }

    async fn has_converged(&self) -> bool {
        let all = self.survey().await;
        let (held, (at_small, lacking)) = (&all[0].0, &all[SMALL]);
        let is_closed = |id| self.written.iter().any(|one| one.id == id && one.topic == "closed");
        let is_refused = held.iter().any(|id| is_closed(*id));
        let tells_the_truth = |(number, relay): (usize, &TestRelay)| {
            let state = relay.peers.reports()[0].state;
            // A refusal is told until the next comparison, also if the record is withdrawn since.
            let may_differ = number >= SMALL - 1;
            (state == PeerState::Differs && may_differ)
                || (state == PeerState::InStep && !(may_differ && is_refused))
        };
        all[..SMALL].iter().all(|(other, _)| other == held)
            && at_small.is_subset(held)
            && lacking.iter().all(|id| !held.contains(id) || is_closed(*id))
            && self.relays.iter().enumerate().all(tells_the_truth)
    }

    async fn is_quiet(&self) -> bool {
        let bytes = || self.links.iter().map(Link::bytes).sum::<usize>();
        let before = bytes();
        tokio::time::sleep(Duration::from_millis(500)).await;
        bytes() == before
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn five_peers_converge_and_go_quiet_or_report_the_difference() {
    for seed in 0..std::env::var("AGORA_SEEDS").map_or(2, |count| count.parse().unwrap()) {
        println!("seed {seed}");
        let mut ring = Ring::new().await;
        for step in 0..80 {
            ring.step(Digest::of(format!("{seed} {step}")).0).await;
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        ring.is_cut = [false; RELAYS];
        ring.wire();
        eventually(async || ring.is_quiet().await && ring.has_converged().await).await;

        let (held, written) = (ring.survey().await.remove(0).0, &ring.written);
        for one in written {
            let mut withdrawals = written.iter().filter(|other| other.withdraws == Some(one.id));
            if withdrawals.clone().any(|withdrawal| held.contains(&withdrawal.id)) {
                assert!(!held.contains(&one.id), "{} was withdrawn", one.id);
            } else if one.kept_by.is_some() && withdrawals.next().is_none() {
                assert!(held.contains(&one.id), "{} was lost", one.id);
            }
        }
        assert!(held.len() > 10);
        for relay in ring.relays {
            relay.stop().await;
        }
    }
}
