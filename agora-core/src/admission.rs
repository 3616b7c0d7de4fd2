//! The one gate between any source of records and the store. It does no I/O and reads no clock.

use std::net::IpAddr;
use std::sync::Arc;

use bytes::Bytes;
use jiff::Timestamp;

use crate::entry::{Destination, IndexEntry, Verdict};
use crate::policy::{self, ClaimNonce, Policy};
use crate::record::Stamps;
use crate::{
    Author, Code, Identity, Record, RecordId, Refusal, Relation, Removal, Topic, VerifiedRecord,
    quoted,
};

/// Which token a caller showed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rights {
    /// None that is valid.
    Anonymous,
    /// The [named token](crate::NamedTokens) with this digest. It may be allowed less than a
    /// stranger is.
    Named(crate::Digest),
    /// The client token.
    Client,
    /// The operator token.
    Operator,
}

impl Rights {
    /// The name in the status and the log.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Anonymous => "anonymous",
            Self::Named(_) => "named",
            Self::Client => "client",
            Self::Operator => "operator",
        }
    }
}

/// Who makes a request.
#[derive(Debug, Clone, Copy)]
pub struct Caller {
    /// Which token they showed.
    pub rights: Rights,
    /// Whether they are on this machine, with no proxy in between. `local/` topics need that.
    pub is_local: bool,
    /// Their address, for their shares and for the operator's list of rejections.
    pub address: Option<IpAddr>,
}

/// Who offered a record.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Source {
    /// A client, at this address if that is known.
    Client(Option<IpAddr>),
    /// The transport of this name.
    Transport(&'static str),
}

/// Where a record comes from.
#[derive(Debug, Clone)]
pub enum Origin {
    /// From a client. It is passed on through the relay's transports.
    Submitted {
        /// The topic that the request named, if it named one.
        topic: Option<Topic>,
        /// The client.
        caller: Caller,
    },
    /// From another relay. It is history, and is not passed on.
    Replica {
        /// The topic that the transport carried it in.
        topic: Topic,
        /// Its `relay/hops` here. `None` is one more than the stamp that it came with.
        hops: Option<u32>,
        /// The transport's name.
        via: &'static str,
    },
    /// From a relay that this one keeps in step with, in any topic. It is history.
    Pulled {
        /// The transport's name.
        via: &'static str,
        /// Whether it is news to the relay's transports, and so is passed on through them.
        is_news: bool,
    },
}

impl Origin {
    pub(crate) fn source(&self) -> Source {
        match self {
            Self::Submitted { caller, .. } => Source::Client(caller.address),
            Self::Replica { via, .. } | Self::Pulled { via, .. } => Source::Transport(via),
        }
    }

    /// History is judged as of `authored/at` alone, so that all relays agree on it.
    fn is_history(&self) -> bool {
        !matches!(self, Self::Submitted { caller, .. } if caller.rights != Rights::Operator)
    }
}

/// A verified record that policy lets in. Only admission makes one, and a store takes nothing else.
#[derive(Debug)]
pub struct Admitted {
    pub(crate) entry: IndexEntry,
    /// The bytes to store and serve: the canonical form with this relay's stamps.
    pub(crate) body: Bytes,
    /// The time in its stamp.
    pub(crate) received_at: Timestamp,
    pub(crate) authored_at: Timestamp,
    pub(crate) author: Author,
    pub(crate) source: Source,
    pub(crate) references: Vec<Reference>,
    /// The nonce that it spends, if it has a scoped claim.
    pub(crate) claim: Option<ClaimNonce>,
    /// What it recommends, if it is a moderation marker.
    pub(crate) verdict: Option<Verdict>,
    /// Where it is to go if it may, each with the [intent](crate::ports::Transport::intent) to keep.
    pub(crate) routes: Vec<(Destination, Arc<str>)>,
    /// Whether it is stored even if retention has evicted it before.
    pub(crate) revives: bool,
}

/// A pointer to another record in the same topic. One that was evicted counts as there.
#[derive(Debug)]
pub(crate) struct Reference {
    pub(crate) target: RecordId,
    /// The outcome if the target is missing. With `None`, the record is stored as dangling.
    pub(crate) if_missing: Option<Refusal>,
}

/// What became of a record that was offered.
pub type Outcome = Result<Receipt, Refusal>;

/// The record is on disk.
#[derive(Debug, Clone)]
pub struct Receipt {
    /// Its id.
    pub id: RecordId,
    /// The stored copy, with the stamps of its first arrival.
    pub body: Bytes,
    /// False for a duplicate.
    pub is_new: bool,
}

impl Admitted {
    /// What it is indexed by.
    pub fn entry(&self) -> &IndexEntry {
        &self.entry
    }

    /// The outcome once this copy is stored.
    pub(crate) fn stored(&self) -> Receipt {
        Receipt { id: self.entry.id, body: self.body.clone(), is_new: true }
    }

    /// The outcome when `body` was stored under its id before.
    pub(crate) fn duplicate_of(&self, body: Bytes) -> Receipt {
        Receipt { id: self.entry.id, body, is_new: false }
    }

    /// The outcome when its id has a tombstone.
    pub(crate) fn gone(&self, reason: Removal) -> Refusal {
        Refusal::gone(self.entry.id, reason)
    }
}

/// The gate as it stands at one moment.
pub(crate) struct Gate<'a> {
    pub(crate) identity: &'a Identity,
    pub(crate) policy: &'a Policy,
    pub(crate) now: Timestamp,
}

impl Gate<'_> {
    /// Everything that policy asks of a record. It needs no signature yet.
    pub(crate) fn check(&self, record: &Record, origin: &Origin) -> Result<(), Refusal> {
        let (expected, local_caller) = match origin {
            Origin::Submitted { topic, caller } => (topic.as_ref(), caller.is_local),
            Origin::Replica { topic, .. } => (Some(topic), false),
            Origin::Pulled { .. } => (None, false),
        };
        if let Some(expected) = expected.filter(|expected| *expected != record.topic()) {
            return Err(Code::TopicMismatch.because(format!(
                "topic/key is {}, but the record was sent to {}",
                quoted(record.topic().as_str()),
                quoted(expected.as_str())
            )));
        }
        self.identity.check_locality(record.topic(), local_caller)?;
        self.policy.check(record)?;
        if !origin.is_history() {
            record.delegation().map_or(Ok(()), |proof| proof.check_unexpired(self.now))?;
            record.nym_proof().map_or(Ok(()), |proof| proof.check_unexpired(self.now))?;
        }
        Ok(())
    }

    pub(crate) fn admit(
        &self,
        record: &VerifiedRecord,
        origin: &Origin,
        routes: Vec<(Destination, Arc<str>)>,
    ) -> Result<Admitted, Refusal> {
        self.check(record, origin)?;
        let Self { identity, policy, now } = *self;
        let hops = match origin {
            Origin::Submitted { .. } => 0,
            Origin::Replica { hops: Some(hops), .. } => *hops,
            _ => record.hops().saturating_add(1),
        };
        let strict = policy.strict_parent_refs && !origin.is_history();
        let reference = |(relation, target): (Relation, RecordId)| Reference {
            target,
            if_missing: strict.then(|| dangling(relation, target)).flatten(),
        };
        let entry = IndexEntry::of(record);
        Ok(Admitted {
            body: Stamps::new(now, &identity.relay_id, hops).append_to(record.canonical()).into(),
            received_at: now,
            authored_at: record.authored_at(),
            author: record.author().clone(),
            source: origin.source(),
            references: record.references().map(reference).collect(),
            claim: self.judge_claim(record, origin)?,
            verdict: policy::verdict_of(record, &entry),
            routes,
            revives: false,
            entry,
        })
    }

    /// It comes after every other rule, so that no record is deferred that they would refuse.
    fn judge_claim(&self, record: &Record, origin: &Origin) -> Result<Option<ClaimNonce>, Refusal> {
        let Some(proof) = record.nym_proof() else { return Ok(None) };
        let Some(claim) = &proof.scoped_claim else { return Ok(None) };
        let is_import = origin.is_history() && matches!(origin, Origin::Submitted { .. });
        claim.judge(record, proof.expires_at, self.policy, self.now, is_import).map(Some)
    }
}

fn dangling(relation: Relation, target: RecordId) -> Option<Refusal> {
    let code = match relation {
        Relation::Parent => Code::DanglingParent,
        Relation::Supersedes => Code::DanglingSupersedes,
        Relation::Policy => return None,
    };
    Some(code.because(format!("{} names {target}, which is not in this topic", relation.member())))
}
