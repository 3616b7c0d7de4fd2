//! Moving records from one side to the other: only those that may go, in their source's order.

use std::collections::{HashMap, HashSet, VecDeque};

use agora_core::ports::{Edit, Position};
use agora_core::{Flag, Lookup, Query, RawRecord, RecordId, Scope, Topic, quoted};
use agora_http::client::Paging;
use tokio::sync::watch;

use crate::side::{Failure, Fate, OURS, Parcel, Remote, Side, THEIRS};
use crate::tally::Tally;

/// What is fetched for one commit. Smaller ones write most of the same index pages again.
const LOAD_RECORDS: usize = 1000;
const LOAD_BYTES: usize = 1 << 20;

/// A record that one side has, and the other may lack.
pub(crate) struct Wanted {
    pub(crate) id: RecordId,
    pub(crate) topic: Topic,
    /// The receiver has evicted and forgotten what the topic got by this time, in Unix milliseconds.
    pub(crate) horizon: Option<i64>,
    pub(crate) position: Position,
}

impl Wanted {
    pub(crate) fn new(id: RecordId, topic: Topic) -> Self {
        Self { id, topic, horizon: None, position: 0 }
    }
}

enum Source<'a> {
    Ids(VecDeque<Wanted>),
    Pages(&'a Remote, &'a Topic, Paging),
}

#[derive(Clone, Copy)]
pub(crate) struct Transfer<'a> {
    pub(crate) sides: &'a [Side; 2],
    pub(crate) tally: &'a watch::Sender<Tally>,
    /// Only count what would move.
    pub(crate) is_dry: bool,
}

impl Transfer<'_> {
    /// Moves those of `wanted` that the side `from` had admitted by its position `through`.
    pub(crate) async fn carry(
        self,
        from: usize,
        wanted: Vec<Wanted>,
        through: Position,
    ) -> Result<(), Failure> {
        let (mut rest, mut chosen) = (VecDeque::from(wanted), Vec::new());
        while !rest.is_empty() {
            let mut some = take_a_lookup(&mut rest);
            // Ours first: the peer need not hear of what stays here.
            for side in [OURS, THEIRS] {
                if some.is_empty() {
                    break;
                }
                let found = self.sides[side].lookup(&ids(&some), true).await?;
                if side == from {
                    some.retain_mut(|one| {
                        let Some(position) = found.positions.get(&one.id) else { return false };
                        one.position = *position;
                        *position <= through
                            && self.may_go(from, &found, one.id, &one.topic)
                            && !self.is_forgotten(&found, one)
                    });
                } else {
                    let lacking = self.lacking(found);
                    some.retain(|one| lacking.contains(&one.id));
                }
            }
            chosen.extend(some);
        }
        if self.is_dry {
            self.tally.send_modify(|tally| *tally.moved_from(from) += chosen.len() as u64);
            return Ok(());
        }
        chosen.sort_unstable_by_key(|one| one.position);
        self.pour(from, Source::Ids(chosen.into())).await.map(drop)
    }

    /// A head start on a topic that the receiver has nothing of: copies it page by page, for as
    /// long as every record is stored. Says whether any was.
    pub(crate) async fn copy(self, from: usize, topic: &Topic) -> Result<bool, Failure> {
        let Side::There(remote) = &self.sides[from] else { return Ok(false) };
        // The receiver may have had them all, and evicted them.
        let first = Query { limit: 1, ..Query::new(Scope::Topic(topic.clone())) };
        let page = remote.ask(remote.client.raw_page(&first)).await?;
        let first = page.records.into_iter().filter_map(|text| RawRecord::read(text).ok());
        let first: Vec<_> = first.map(|record| record.id).collect();
        if self.sides[1 - from].lookup(&first, true).await?.unknown.is_empty() {
            return Ok(false);
        }
        self.pour(from, Source::Pages(remote, topic, Paging::default())).await
    }

    /// Stores what came on a stream from the peer, and `edit` with it.
    pub(crate) async fn take_in(
        self,
        mut records: Vec<RawRecord>,
        edit: Option<Edit>,
    ) -> Result<(), Failure> {
        // Most of what was pushed comes back, and is not worth a verification.
        let ids: Vec<_> = records.iter().map(|record| record.id).collect();
        let lacking = self.lacking(self.sides[OURS].lookup(&ids, true).await?);
        records.retain(|record| lacking.contains(&record.id));
        let parcel = self.sides[OURS].pack(records).await;
        self.count(THEIRS, &self.sides[OURS].deliver(parcel, edit).await?, true);
        Ok(())
    }

    /// Has our side protect what the peer does. False if it will not, and so must not be given it.
    pub(crate) async fn protect(self, topic: &Topic) -> Result<bool, Failure> {
        let Err(failure) = self.sides[OURS].protect(topic).await else { return Ok(true) };
        let Some(refused) = failure.lasting_refusal() else { return Err(failure) };
        let why = format!("to protect the topic as the peer does: {refused}");
        self.tally.send_modify(|tally| tally.note_refusal(OURS, topic, &why));
        Ok(false)
    }

    /// One load is fetched while the one before it is verified, and the one before that stored.
    async fn pour(self, from: usize, mut source: Source<'_>) -> Result<bool, Failure> {
        let (to, is_head_start) = (&self.sides[1 - from], matches!(source, Source::Pages(..)));
        let (mut loaded, mut packed) = (self.load(from, &mut source).await?, Parcel::default());
        let (mut ending, mut has_stored) = (Ok(()), false);
        while !(loaded.is_empty() && packed.records.is_empty()) {
            if let Side::Here(relay, _) = &self.sides[from] {
                // The last look before they leave: a topic may have been protected a moment ago.
                packed.records.retain(|record| relay.lets_leave(&record.topic));
            }
            let (next, parcel, fates) = tokio::join!(
                self.load(from, &mut source),
                to.pack(loaded),
                to.deliver(packed, None)
            );
            let fates = fates?;
            let stored = self.count(from, &fates, !is_head_start);
            has_stored |= stored > 0;
            if is_head_start && stored < fates.len() {
                break;
            }
            // What has come is stored before a failure is told, so a poor link still gets on.
            (loaded, packed) = (Vec::new(), parcel);
            match next {
                Ok(next) => loaded = next,
                Err(failure) => (ending, source) = (Err(failure), Source::Ids(VecDeque::new())),
            }
        }
        ending.map(|()| has_stored)
    }

    /// Empty once the source is.
    async fn load(self, from: usize, source: &mut Source<'_>) -> Result<Vec<RawRecord>, Failure> {
        let (mut records, mut bytes) = (Vec::new(), 0);
        while records.len() < LOAD_RECORDS && bytes < LOAD_BYTES {
            let more = match source {
                Source::Ids(wanted) if !wanted.is_empty() => self.fetch(from, wanted).await?,
                Source::Pages(remote, topic, paging) if paging.has_more() => {
                    self.read_page(from, remote, topic, paging).await?
                }
                _ => break,
            };
            bytes += more.iter().map(|record| record.text.len()).sum::<usize>();
            records.extend(more);
        }
        Ok(records)
    }

    async fn fetch(
        self,
        from: usize,
        wanted: &mut VecDeque<Wanted>,
    ) -> Result<Vec<RawRecord>, Failure> {
        let asked = take_a_lookup(wanted);
        let mut found = self.sides[from].lookup(&ids(&asked), false).await?;
        let mut records = std::mem::take(&mut found.records);
        let topics: HashMap<_, _> = asked.iter().map(|one| (one.id, &one.topic)).collect();
        records.iter().try_for_each(|record| check(record, topics[&record.id]))?;
        records.retain(|record| self.may_go(from, &found, record.id, &record.topic));
        for topic in &found.protected {
            let is_pulled = from == THEIRS && records.iter().any(|record| record.topic == *topic);
            if is_pulled && !self.protect(topic).await? {
                records.retain(|record| record.topic != *topic);
            }
        }
        let deferred: HashSet<_> = found.deferred.into_iter().collect();
        for one in asked.into_iter().rev().filter(|one| deferred.contains(&one.id)) {
            wanted.push_front(one);
        }
        Ok(records)
    }

    async fn read_page(
        self,
        from: usize,
        remote: &Remote,
        topic: &Topic,
        paging: &mut Paging,
    ) -> Result<Vec<RawRecord>, Failure> {
        let query = Query {
            since: paging.since().map(str::to_owned),
            limit: Query::MAX_LIMIT,
            ..Query::new(Scope::Topic(topic.clone()))
        };
        let page = remote.ask(remote.client.raw_page(&query)).await?;
        // A page does not say whether its topic may leave all the same. A look-up does.
        let stays = page.rest.protected && (from == OURS || !self.protect(topic).await?);
        let next = page.rest.next_cursor.filter(|_| !stays);
        paging.advance(page.records.len(), next).map_err(|error| remote.failure(error))?;
        let read = |text| {
            let record = RawRecord::read(text).map_err(|_| stray(topic))?;
            check(&record, topic).map(|()| record)
        };
        page.records.into_iter().filter(|_| !stays).map(read).collect()
    }

    /// Counts the record as withheld if not.
    fn may_go(self, from: usize, found: &Lookup, id: RecordId, topic: &Topic) -> bool {
        let mut flags = found.flags.get(&id).into_iter().flatten();
        let stays =
            from == OURS && found.protected.contains(topic) && !found.shared.contains(topic);
        let is_withheld = stays || flags.any(|flag| *flag != Flag::Dangling);
        if is_withheld {
            self.tally.send_modify(|tally| tally.withheld += 1);
        }
        !is_withheld
    }

    /// Taken again, it would push newer records out, and be forgotten once more. It counts as gone.
    fn is_forgotten(self, found: &Lookup, one: &Wanted) -> bool {
        let times = found.received.get(&one.position).zip(one.horizon);
        let is_forgotten = times.is_some_and(|(received, horizon)| *received <= horizon);
        if is_forgotten {
            self.tally.send_modify(|tally| tally.gone += 1);
        }
        is_forgotten
    }

    /// What a receiver has never had. What it has removed is counted.
    fn lacking(self, found: Lookup) -> HashSet<RecordId> {
        self.tally.send_modify(|tally| tally.gone += found.gone.len() as u64);
        found.unknown.into_iter().collect()
    }

    /// Returns how many were stored. The others count only if this `is_final` for them.
    fn count(self, from: usize, fates: &[(Topic, Fate)], is_final: bool) -> usize {
        let stored = fates.iter().filter(|(_, fate)| matches!(fate, Fate::Stored)).count();
        self.tally.send_modify(|tally| {
            *tally.moved_from(from) += stored as u64;
            for (topic, fate) in fates.iter().filter(|_| is_final) {
                match fate {
                    Fate::Stored | Fate::Held => {}
                    Fate::Gone => tally.gone += 1,
                    Fate::Refused { why, may_pass } => {
                        tally.note_refusal(1 - from, topic, why);
                        tally.may_pass |= may_pass;
                    }
                }
            }
        });
        stored
    }
}

fn take_a_lookup(wanted: &mut VecDeque<Wanted>) -> Vec<Wanted> {
    wanted.drain(..wanted.len().min(Lookup::MAX_IDS)).collect()
}

fn ids(wanted: &[Wanted]) -> Vec<RecordId> {
    wanted.iter().map(|one| one.id).collect()
}

/// A batch has a record on each line, so a text of several could bring in those of any topic.
fn check(record: &RawRecord, topic: &Topic) -> Result<(), Failure> {
    if record.topic == *topic && !record.text.contains(&b'\n') { Ok(()) } else { Err(stray(topic)) }
}

fn stray(topic: &Topic) -> Failure {
    let topic = quoted(topic.as_str());
    Failure::Unfit(format!("what was given as a record of {topic} is none"))
}
