//! One of two relays that are compared: in this process, or behind a client.

use std::sync::Arc;

use agora_core::policy::Protection;
use agora_core::ports::{Checkpoint, Edit, StoreError};
use agora_core::reconciliation::Message;
use agora_core::{
    Admitted, Caller, Code, Lookup, Origin, Outcome, RawRecord, RecordId, Refusal, Relay, Rights,
    Topic, TopicList,
};
use agora_http::client::{Client, ClientError, Refused, Submitted};
use tokio::sync::Semaphore;

/// The places of the two sides in a pair.
pub(crate) const OURS: usize = 0;
pub(crate) const THEIRS: usize = 1;

/// It reads protected topics, and nothing under `local/`.
pub(crate) const CALLER: Caller =
    Caller { rights: Rights::Operator, is_local: false, address: None };

/// With five streams at most, that makes eight connections.
pub(crate) const REQUESTS_AT_ONCE: usize = 3;

/// Why two relays cannot be brought into step for now.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    /// A request to the relay at this address failed.
    #[error("{}", with_address(.0, .1))]
    There(String, ClientError),
    /// The relay in this process cannot read or store records.
    #[error("this relay failed: {0}")]
    Here(Refusal),
    /// The other side is no relay to keep in step with.
    #[error("{0}")]
    Unfit(String),
}

fn with_address(address: &str, error: &ClientError) -> String {
    match error {
        ClientError::Unreachable { .. } => error.to_string(),
        _ => format!("at {address}, {error}"),
    }
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        Self::Here(refusal)
    }
}

impl From<StoreError> for Failure {
    fn from(error: StoreError) -> Self {
        Self::Here(error.into())
    }
}

impl Failure {
    /// The refusal, if it is of this one request and will not pass by itself.
    pub(crate) fn lasting_refusal(&self) -> Option<&Refused> {
        match self {
            Self::There(_, ClientError::Refused(refused)) if !refused.is_transient() => {
                Some(refused)
            }
            _ => None,
        }
    }

    pub(crate) fn is_outage(&self) -> bool {
        matches!(self, Self::There(_, error) if error.is_transient())
    }
}

/// Another relay. All its users share a few connections.
pub(crate) struct Remote {
    pub(crate) client: Client,
    turns: Semaphore,
}

impl Remote {
    pub(crate) fn new(client: Client) -> Arc<Self> {
        Arc::new(Self { client, turns: Semaphore::new(REQUESTS_AT_ONCE) })
    }

    /// Makes `request` once a connection is free.
    pub(crate) async fn ask<T>(
        &self,
        request: impl Future<Output = Result<T, ClientError>>,
    ) -> Result<T, Failure> {
        let _turn = self.turns.acquire().await;
        request.await.map_err(|error| self.failure(error))
    }

    pub(crate) fn failure(&self, error: ClientError) -> Failure {
        Failure::There(self.client.origin(), error)
    }

    /// Fails unless it is another relay than `ours`, which would take each of its own records as
    /// a duplicate, and so seem to have passed it on.
    pub(crate) async fn meet(&self, ours: &Relay) -> Result<(), Failure> {
        if self.ask(self.client.meet()).await? == ours.public_key() {
            let cause = "the address leads to this relay itself, or to one with its key";
            return Err(Failure::Unfit(cause.to_owned()));
        }
        Ok(())
    }
}

/// What a receiver made of a record.
pub(crate) enum Fate {
    Stored,
    Held,
    Gone,
    Refused { why: String, may_pass: bool },
}

impl From<Outcome> for Fate {
    fn from(outcome: Outcome) -> Self {
        match outcome {
            Ok(receipt) if receipt.is_new => Self::Stored,
            Ok(_) => Self::Held,
            Err(refusal) if refusal.code() == Code::RecordGone => Self::Gone,
            Err(refusal) => {
                // The source has verified what it holds, so this befell the record on the way.
                let is_altered = matches!(
                    refusal.code(),
                    Code::MalformedJson | Code::RecordIdMismatch | Code::SignatureInvalid
                );
                let may_pass = is_altered || refusal.is_deferred();
                Self::Refused { why: refusal.to_string(), may_pass }
            }
        }
    }
}

impl From<Result<Submitted, Refused>> for Fate {
    fn from(outcome: Result<Submitted, Refused>) -> Self {
        match outcome {
            Ok(submitted) if submitted.is_new() => Self::Stored,
            Ok(_) => Self::Held,
            Err(Refused { status: 410, .. }) => Self::Gone,
            Err(refused) => {
                Self::Refused { why: refused.to_string(), may_pass: refused.is_transient() }
            }
        }
    }
}

/// Records that are ready for their receiver.
#[derive(Default)]
pub(crate) struct Parcel {
    pub(crate) records: Vec<RawRecord>,
    /// One for each record, if the receiver is in this process.
    admitted: Vec<Result<Admitted, Refusal>>,
}

pub(crate) enum Side {
    /// With the origin of the records that it takes.
    Here(Arc<Relay>, Origin),
    There(Arc<Remote>),
}

impl Side {
    pub(crate) async fn topics(
        &self,
        prefix: &str,
        since: Option<&str>,
        limit: usize,
    ) -> Result<TopicList, Failure> {
        match self {
            Self::Here(relay, _) => Ok(relay.topics(prefix, since, limit, CALLER).await?),
            Self::There(there) => there.ask(there.client.topics(prefix, since, limit)).await,
        }
    }

    pub(crate) async fn reconcile(
        &self,
        topic: &Topic,
        asked: &Message,
    ) -> Result<Message, Failure> {
        match self {
            Self::Here(relay, _) => Ok(relay.reconcile(topic, asked, CALLER).await?),
            Self::There(there) => there.ask(there.client.reconcile(topic, asked)).await,
        }
    }

    pub(crate) async fn lookup(&self, ids: &[RecordId], brief: bool) -> Result<Lookup, Failure> {
        match self {
            Self::Here(relay, _) => Ok(relay.lookup(ids, brief, CALLER).await?),
            Self::There(there) if brief => there.ask(there.client.lookup_briefly(ids)).await,
            Self::There(there) => there.ask(there.client.lookup(ids)).await,
        }
    }

    /// Has it protect `topic` as one that is pulled from a relay that does.
    pub(crate) async fn protect(&self, topic: &Topic) -> Result<(), Failure> {
        match self {
            Self::Here(relay, _) => Ok(relay.protect(topic.clone(), Protection::PULLED).await?),
            Self::There(there) => there.ask(there.client.protect_pulled(topic)).await,
        }
    }

    /// The part of taking `records` that can be done while others are being stored.
    pub(crate) async fn pack(&self, records: Vec<RawRecord>) -> Parcel {
        let Self::Here(relay, origin) = self else {
            return Parcel { records, admitted: Vec::new() };
        };
        let texts: Vec<_> = records.iter().map(|record| record.text.clone()).collect();
        Parcel { admitted: relay.admit_all(&texts, origin).await, records }
    }

    /// One fate for each record. A relay in this process commits `edit` with them.
    pub(crate) async fn deliver(
        &self,
        Parcel { records, admitted }: Parcel,
        edit: Option<Edit>,
    ) -> Result<Vec<(Topic, Fate)>, Failure> {
        let fates: Vec<Fate> = match self {
            _ if records.is_empty() && edit.is_none() => Vec::new(),
            Self::Here(relay, _) => {
                let mut ready = Vec::with_capacity(admitted.len());
                let refusals: Vec<_> =
                    admitted.into_iter().map(|one| one.map(|one| ready.push(one)).err()).collect();
                let checkpoint =
                    edit.map(|edit| Box::new(|_: &[Outcome]| vec![edit]) as Checkpoint);
                let mut stored = relay.commit(ready, checkpoint).await?.into_iter();
                let outcome = |early: Option<Refusal>| early.map(Err).or_else(|| stored.next());
                refusals.into_iter().filter_map(outcome).map(Fate::from).collect()
            }
            Self::There(there) => {
                let lines: Vec<_> = records.iter().map(|record| record.text.clone()).collect();
                let outcomes = there.ask(there.client.submit_all(&lines)).await?;
                outcomes.into_iter().map(Fate::from).collect()
            }
        };
        Ok(records.into_iter().map(|record| record.topic).zip(fates).collect())
    }
}
