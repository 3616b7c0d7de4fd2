//! A way to exchange records with other relays.

use std::sync::Arc;

use async_trait::async_trait;
use serde::Serialize;

use super::Destination;
use crate::{Record, Refusal, Topic, Trouble};

/// What the relay tells its transport. The transport runs by itself: it gives a courier to
/// [`Relay::forward`](crate::Relay::forward), and offers what it receives to [`Relay::admit`](crate::Relay::admit).
/// No method but `report` may wait.
#[async_trait]
pub trait Transport: Send + Sync {
    /// The name of its queue in the [`Outbox`](super::Outbox).
    fn destination(&self) -> Destination;

    /// Refuses a submission that this transport could never carry.
    fn check(&self, record: &Record) -> Result<(), Refusal>;

    /// Whatever of its settings shapes a publication. Each outbox row keeps the intent of its
    /// time, so that every attempt sends the same.
    fn intent(&self) -> Arc<str> {
        Arc::default()
    }

    /// A client used `topic`, whose name may leave the relay. Called for each request.
    fn notice(&self, topic: &Topic, usage: TopicUse);

    /// How it is doing.
    async fn report(&self) -> TransportReport;
}

/// How a client used a topic.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TopicUse {
    /// It asked for a page or subscribed.
    Read,
    /// It stored a record.
    Written,
}

/// How a transport is doing.
#[derive(Debug, Clone, Default, Serialize)]
pub struct TransportReport {
    /// `matrix` or `mirror`.
    pub name: &'static str,
    /// Whether its last exchange with the other side succeeded.
    pub connected: bool,
    /// What needs the operator.
    pub troubles: Vec<Trouble>,
    /// Figures for `/metrics`.
    #[serde(skip)]
    pub gauges: Vec<Gauge>,
    /// Whatever else it has to say. Only callers with a token see this.
    pub details: serde_json::Value,
}

/// One figure for `/metrics`.
#[derive(Debug, Clone)]
pub struct Gauge {
    /// Its name, after `agora_`.
    pub name: &'static str,
    /// What it measures.
    pub help: &'static str,
    /// Its present value.
    pub value: f64,
}
