//! What two relays need to find their difference, and to mend it.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{Flag, Relay, Served};
use crate::ports::{Located, Position};
use crate::reconciliation::Message;
use crate::{Caller, Code, RecordId, Refusal, Removal, Topic};

/// No further record is given once the records take this much.
const MAX_BYTES: usize = 2 << 20;

/// A record's text, with the id and the topic that it claims. Nothing has verified it.
#[derive(Debug, Clone)]
pub struct RawRecord {
    /// Its `record/id`.
    pub id: RecordId,
    /// Its `topic/key`.
    pub topic: Topic,
    /// Its text.
    pub text: Bytes,
}

impl RawRecord {
    /// Reads the two claims, and no more.
    pub fn read(text: Bytes) -> Result<Self, serde_json::Error> {
        #[derive(Deserialize)]
        struct Claims {
            #[serde(rename = "record/id")]
            id: RecordId,
            #[serde(rename = "topic/key")]
            topic: Topic,
        }
        serde_json::from_slice(&text).map(|Claims { id, topic }| Self { id, topic, text })
    }
}

impl From<Served> for RawRecord {
    fn from(Served { id, topic, body, .. }: Served) -> Self {
        Self { id, topic, text: body }
    }
}

/// The answer to a look-up.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Lookup {
    /// Those that are held, flagged or not, in the order of admission.
    #[serde(skip)]
    pub records: Vec<RawRecord>,
    /// The flags of those that have any.
    pub flags: BTreeMap<RecordId, Vec<Flag>>,
    /// Those that were removed, and why.
    pub gone: BTreeMap<RecordId, Removal>,
    /// Those that the relay does not have, or that the caller may not read.
    pub unknown: Vec<RecordId>,
    /// Those that did not fit, and are to be asked for again.
    pub deferred: Vec<RecordId>,
    /// The topics of held records that are for token holders alone.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub protected: BTreeSet<Topic>,
    /// Those of them that the relay sends to others all the same.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub shared: BTreeSet<Topic>,
    /// In a brief answer, in place of the records: where each stands in the order of admission.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub positions: BTreeMap<RecordId, Position>,
    /// In a brief answer: when the record at each of those positions was admitted, in Unix
    /// milliseconds.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub received: BTreeMap<Position, i64>,
    /// In a brief answer: the last position that had been given out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub head: Option<Position>,
}

impl Lookup {
    /// The most ids in one request.
    pub const MAX_IDS: usize = 500;

    /// The answer as JSON, spliced from the stored bytes.
    pub fn to_json(&self) -> Vec<u8> {
        let texts: Vec<_> = self.records.iter().map(|record| &record.text[..]).collect();
        let rest = serde_json::to_vec(self).expect("an answer is plain JSON");
        [b"{\"records\":[", &texts.join(&b',')[..], b"],", &rest[1..]].concat()
    }
}

impl Relay {
    /// One round of Negentropy on the set of `topic`.
    pub async fn reconcile(
        &self,
        topic: &Topic,
        asked: &Message,
        caller: Caller,
    ) -> Result<Message, Refusal> {
        self.check_read(topic, caller)?;
        let answer = self.store.reconcile(topic, asked).await?;
        // It may have become protected, and then have grown, meanwhile.
        self.check_read(topic, caller).map(|()| answer)
    }

    /// Says what became of each of `ids`. A `brief` answer has positions in place of records.
    pub async fn lookup(
        &self,
        ids: &[RecordId],
        brief: bool,
        caller: Caller,
    ) -> Result<Lookup, Refusal> {
        if ids.len() > Lookup::MAX_IDS {
            let message = format!("ids may have {} entries at most", Lookup::MAX_IDS);
            return Err(Code::InvalidQuery.because(message));
        }
        let mut answer = Lookup { head: brief.then(|| self.store.head()), ..Lookup::default() };
        let mut unknown: BTreeSet<_> = ids.iter().copied().collect();
        let (mut held, gone) = self.store.locate(ids).await?;
        held.retain(|one| self.lets_read(&one.row.topic, caller) && unknown.remove(&one.row.id));
        let gone = gone.into_iter().filter(|one| self.lets_read(&one.topic, caller));
        answer.gone =
            gone.filter(|one| unknown.remove(&one.id)).map(|t| (t.id, t.reason)).collect();
        // A topic's log remembers an evicted record for longer than its tombstone does.
        let rest: Vec<_> = unknown.iter().copied().collect();
        let departed =
            if rest.is_empty() { Vec::new() } else { self.store.departed(&rest).await? };
        for (id, topic) in departed {
            if self.lets_read(&topic, caller) && unknown.remove(&id) {
                answer.gone.insert(id, Removal::RetentionExpired);
            }
        }
        answer.unknown = unknown.into_iter().collect();

        let mut room = if brief { 0 } else { MAX_BYTES };
        let fitting = held.iter().map_while(|one| {
            room = room.checked_sub(one.bytes)?;
            Some(one.key)
        });
        let keys: Vec<_> = fitting.collect();
        let mut bodies: HashMap<_, _> = self.store.bodies(&keys).await?.into_iter().collect();
        for Located { key, row, received_at, .. } in held {
            let position = row.position;
            let Served { id, topic, flags, .. } = row.into();
            if self.is_protected(&topic) {
                answer.shared.extend(self.lets_leave(&topic).then(|| topic.clone()));
                answer.protected.insert(topic.clone());
            }
            match bodies.remove(&key) {
                Some(text) => answer.records.push(RawRecord { id, topic, text }),
                None if brief => {
                    answer.positions.insert(id, position);
                    answer.received.insert(position, received_at.as_millisecond());
                }
                // Or it went a moment ago, which the next answer will say.
                None => {
                    answer.deferred.push(id);
                    continue;
                }
            }
            answer.flags.extend((!flags.is_empty()).then_some((id, flags)));
        }
        Ok(answer)
    }
}
