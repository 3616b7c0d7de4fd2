//! Finding in which records two relays differ, and moving those.

use agora_core::ports::{Direction, Position, TopicSummary};
use agora_core::reconciliation::Search;
use agora_core::{Query, Topic, TopicPattern, quoted};
use agora_http::client::Client;
use futures_util::future::try_join_all;
use tokio::sync::{Mutex, watch};

use crate::interest::Interest;
use crate::listing::{Pair, Pairs};
use crate::side::{Failure, OURS, REQUESTS_AT_ONCE, Remote, Side, THEIRS};
use crate::tally::Tally;
use crate::transfer::{Transfer, Wanted};

/// The differences of small topics wait for so many, and then share their requests and commits.
const WORTH_MOVING: usize = 10_000;
/// The most ids of one topic in memory. Its source's order is kept among so many.
const MOST_FOUND: usize = 100_000;

/// What [`sync`] is to do.
#[derive(Debug, Clone)]
pub struct SyncTerms {
    /// In which topics.
    pub topics: Vec<TopicPattern>,
    /// Which way.
    pub direction: Direction,
    /// Only count what would move.
    pub is_dry: bool,
}

/// Makes two relays hold the same records. `tally` grows as it goes. It is safe to repeat.
pub async fn sync(
    ours: Client,
    theirs: Client,
    SyncTerms { topics, direction, is_dry }: SyncTerms,
    tally: &watch::Sender<Tally>,
) -> Result<(), Failure> {
    let remotes = [ours, theirs].map(Remote::new);
    for remote in &remotes {
        remote.ask(remote.client.meet()).await?;
    }
    let transfer = Transfer { sides: &remotes.map(Side::There), tally, is_dry };
    compare(transfer, &Interest::new(topics), direction).await
}

/// Whether records go from the side `from` to the other.
pub(crate) fn goes(direction: Direction, from: usize) -> bool {
    direction != [Direction::Pull, Direction::Push][from]
}

pub(crate) async fn compare(
    transfer: Transfer<'_>,
    interest: &Interest,
    direction: Direction,
) -> Result<(), Failure> {
    let sides = transfer.sides;
    let comparison = Comparison {
        transfer,
        direction,
        heads: [head(&sides[OURS]).await?, head(&sides[THEIRS]).await?],
        pairs: Mutex::new(Pairs::new(sides, interest)),
        found: Mutex::default(),
    };
    let workers: Vec<_> = (0..REQUESTS_AT_ONCE).map(|_| comparison.work()).collect();
    try_join_all(workers).await?;
    comparison.hand_in(Default::default(), 0).await
}

async fn head(side: &Side) -> Result<Position, Failure> {
    match side.lookup(&[], true).await {
        Err(failure) if failure.lasting_refusal().is_some_and(|one| one.status == 404) => {
            Err(Failure::Unfit(format!("{failure}; it is too old to be compared, so upgrade it")))
        }
        found => Ok(found?.head.unwrap_or(Position::MAX)),
    }
}

struct Comparison<'a> {
    transfer: Transfer<'a>,
    direction: Direction,
    /// Each side's at the start. Of later records a search may see some and miss earlier ones.
    heads: [Position; 2],
    pairs: Mutex<Pairs<'a>>,
    /// What only each side has. It stays locked while they move, so that none overtake them.
    found: Mutex<[Vec<Wanted>; 2]>,
}

impl Comparison<'_> {
    async fn work(&self) -> Result<(), Failure> {
        loop {
            let next = self.pairs.lock().await.next().await?;
            let Some((topic, pair)) = next else { return Ok(()) };
            self.transfer.tally.send_modify(|tally| tally.topics += 1);
            self.mend(&topic, &pair).await?;
        }
    }

    async fn mend(&self, topic: &Topic, pair: &Pair) -> Result<(), Failure> {
        let Self { transfer, direction, .. } = *self;
        match pair {
            [Some(ours), Some(theirs)] => {
                let is_exposed = theirs.protected && !ours.protected && goes(direction, THEIRS);
                if is_exposed && !transfer.is_dry {
                    transfer.protect(topic).await?;
                }
                if ours.fingerprint.is_some() && ours.fingerprint == theirs.fingerprint {
                    return Ok(());
                }
                let horizon = |one: &TopicSummary| Some(one.forgotten_until?.as_millisecond());
                self.search(topic, [ours, theirs].map(horizon), [false; 2]).await
            }
            [Some(ours), None] => self.bring_over(OURS, ours).await,
            [None, Some(theirs)] => self.bring_over(THEIRS, theirs).await,
            [None, None] => Ok(()),
        }
    }

    /// For a topic that only the side `from` lists.
    async fn bring_over(&self, from: usize, listed: &TopicSummary) -> Result<(), Failure> {
        if !goes(self.direction, from) {
            return Ok(());
        }
        if from == OURS && listed.protected && !listed.shared {
            self.transfer.tally.send_modify(|tally| tally.withheld += listed.count);
            return Ok(());
        }
        let is_large = listed.count > Query::MAX_LIMIT as u64 && !self.transfer.is_dry;
        let mut empty = [false; 2];
        empty[1 - from] = !(is_large && self.transfer.copy(from, &listed.topic).await?);
        self.search(&listed.topic, [None; 2], empty).await
    }

    async fn search(
        &self,
        topic: &Topic,
        horizons: [Option<i64>; 2],
        empty: [bool; 2],
    ) -> Result<(), Failure> {
        let (mut search, mut found) = (Search::new(empty), <[Vec<Wanted>; 2]>::default());
        while let Some((side, question)) = search.poll_question() {
            let answer = match self.transfer.sides[side].reconcile(topic, &question).await {
                Ok(answer) => answer,
                Err(failure) => {
                    let Some(refused) = failure.lasting_refusal() else { return Err(failure) };
                    let why = format!("to compare: {refused}");
                    self.transfer.tally.send_modify(|tally| tally.note_refusal(side, topic, &why));
                    break;
                }
            };
            search.handle_answer(&answer).map_err(|error| {
                Failure::Unfit(format!("in {}, {error}", quoted(topic.as_str())))
            })?;
            for (from, ids) in search.only.iter_mut().enumerate() {
                let ids = ids.drain(..).filter(|_| goes(self.direction, from));
                let horizon = horizons[1 - from];
                found[from]
                    .extend(ids.map(|id| Wanted { horizon, ..Wanted::new(id, topic.clone()) }));
            }
            if found[OURS].len() + found[THEIRS].len() >= MOST_FOUND {
                self.hand_in(std::mem::take(&mut found), 0).await?;
            }
        }
        self.hand_in(found, WORTH_MOVING).await
    }

    /// Adds `more` to what is found, and moves it all if that makes `enough`.
    async fn hand_in(&self, more: [Vec<Wanted>; 2], enough: usize) -> Result<(), Failure> {
        let mut found = self.found.lock().await;
        for (from, more) in more.into_iter().enumerate() {
            found[from].extend(more);
        }
        if found[OURS].len() + found[THEIRS].len() >= enough {
            // Pulling first, since a withdrawal that comes may leave less to push.
            for from in [THEIRS, OURS] {
                let wanted = std::mem::take(&mut found[from]);
                self.transfer.carry(from, wanted, self.heads[from]).await?;
            }
        }
        Ok(())
    }
}
