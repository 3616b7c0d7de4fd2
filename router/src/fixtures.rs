//! What the unit tests share.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use jiff::Timestamp;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Map, Value};

use crate::{Agent, AgentCard, AgentId, Clock, PrivateKey, Registration, WireVersion, base64url};

pub(crate) fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Config::default() }
}

pub(crate) fn registry_key() -> PrivateKey {
    PrivateKey::from_seed(&[0xff; 32])
}

/// The same agent for the same number, with a card from [`registry_key`].
pub(crate) fn agent(number: u8) -> Agent {
    agent_in(WireVersion::default(), number)
}

pub(crate) fn agent_in(version: WireVersion, number: u8) -> Agent {
    let key = PrivateKey::from_seed(&[number; 32]);
    let name = format!("agent-{number}").parse().unwrap();
    let registration = Registration::new(name, key.public_key().clone());
    let id = [number; 16].into();
    let card =
        AgentCard::issue_in(version, &registry_key(), id, &registration, Timestamp::UNIX_EPOCH);
    Agent::new(card.unwrap(), key).unwrap()
}

/// The ids of the agents numbered below `count`, which are in ascending order.
pub(crate) fn ids(count: usize) -> Vec<AgentId> {
    (0..=u8::MAX).take(count).map(|number| [number; 16].into()).collect()
}

/// The payload of `jws`, with the members of `change` put in.
pub(crate) fn payload_with(jws: &str, change: &Value) -> String {
    let jws: Value = serde_json::from_str(jws).unwrap();
    let payload = base64url::decode(jws["payload"].as_str().unwrap()).unwrap();
    let mut payload: Map<_, _> = serde_json::from_slice(&payload).unwrap();
    payload.extend(change.as_object().unwrap().clone());
    serde_jcs::to_string(&payload).unwrap()
}

/// Starts at Unix second 0, and moves only when set.
#[derive(Clone, Default)]
pub(crate) struct TestClock(Arc<AtomicI64>);

impl TestClock {
    pub(crate) fn set(&self, second: i64) {
        self.0.store(second, Ordering::Relaxed);
    }
}

impl Clock for TestClock {
    fn now(&self) -> Timestamp {
        Timestamp::from_second(self.0.load(Ordering::Relaxed)).unwrap()
    }
}
