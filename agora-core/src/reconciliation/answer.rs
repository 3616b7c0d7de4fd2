//! The protocol's server.

use async_trait::async_trait;

use super::{Claim, Item, Message, Range, Sum};

/// A range that differs is cut into so many parts, unless it is small enough to be listed.
const PARTS: usize = 16;
const MOST_LISTED: usize = 2 * PARTS;
/// A range with more items is cut at landmarks, and its items are not read.
const MOST_READ: usize = 4096;
/// Holds the answer to one fingerprint, and then the fingerprint of all the rest.
const SPARE_BYTES: usize = 2048;

/// One topic's set, as it was at one moment.
#[async_trait]
pub trait Set: Send {
    /// How reading it fails.
    type Error: Send;

    /// The sum of the items below `bound`.
    async fn below(&mut self, bound: Item) -> Result<Sum, Self::Error>;

    /// The first `most` items from `lower` up to `upper`, in order.
    async fn items(
        &mut self,
        lower: Item,
        upper: Item,
        most: usize,
    ) -> Result<Vec<Item>, Self::Error>;

    /// Bounds strictly within a range of `count` items, in order and spread about evenly.
    async fn landmarks(
        &mut self,
        lower: Item,
        upper: Item,
        count: u64,
    ) -> Result<Vec<Item>, Self::Error>;

    /// Whether it has done as much work as one answer may take.
    fn is_spent(&self) -> bool;
}

/// The answer to `asked`. What there is no room or time for is left to the next round, as one
/// fingerprint of all the rest.
pub async fn answer<S: Set>(set: &mut S, asked: &Message) -> Result<Message, S::Error> {
    let (mut reply, mut rest) = (Message::default(), None);
    for Range { lower, upper, claim } in asked.ranges() {
        let room = (Message::MAX_BYTES - SPARE_BYTES).saturating_sub(reply.as_bytes().len()) / 32;
        if room == 0 || set.is_spent() {
            rest = Some(lower);
            break;
        }
        if let Claim::Fingerprint(theirs) = claim {
            let ours = sum(set, lower, upper).await?;
            if ours.fingerprint() != theirs {
                cut(set, &mut reply, lower, upper, ours.count).await?;
            }
            continue;
        }
        let items = set.items(lower, upper, room + 1).await?;
        if let Some(next) = items.get(room) {
            let bound = items[room - 1].bound_before(*next);
            list(&mut reply, lower, bound, &items[..room]);
            rest = Some(bound);
            break;
        }
        list(&mut reply, lower, upper, &items);
    }
    if let Some(lower) = rest {
        let fingerprint = sum(set, lower, Item::END).await?.fingerprint();
        reply.push(lower, Item::END, Claim::Fingerprint(fingerprint));
    }
    Ok(reply)
}

async fn sum<S: Set>(set: &mut S, lower: Item, upper: Item) -> Result<Sum, S::Error> {
    let before = set.below(lower).await?;
    Ok(set.below(upper).await? - before)
}

async fn cut<S: Set>(
    set: &mut S,
    reply: &mut Message,
    mut lower: Item,
    upper: Item,
    count: u64,
) -> Result<(), S::Error> {
    if count > MOST_READ as u64 {
        let landmarks = set.landmarks(lower, upper, count).await?;
        let step = (landmarks.len() + 1).div_ceil(PARTS);
        let bounds: Vec<_> = landmarks.into_iter().skip(step - 1).step_by(step).collect();
        for bound in bounds.into_iter().chain([upper]) {
            let fingerprint = sum(set, lower, bound).await?.fingerprint();
            reply.push(lower, bound, Claim::Fingerprint(fingerprint));
            lower = bound;
        }
        return Ok(());
    }
    let items = set.items(lower, upper, MOST_READ).await?;
    if items.len() < MOST_LISTED {
        list(reply, lower, upper, &items);
        return Ok(());
    }
    let mut parts = items.chunks(items.len().div_ceil(PARTS)).peekable();
    while let Some(part) = parts.next() {
        let bound = parts.peek().map_or(upper, |next| part[part.len() - 1].bound_before(next[0]));
        reply.push(lower, bound, Claim::Fingerprint(part.iter().collect::<Sum>().fingerprint()));
        lower = bound;
    }
    Ok(())
}

fn list(reply: &mut Message, lower: Item, upper: Item, items: &[Item]) {
    let ids: Vec<_> = items.iter().map(|item| item.id.0).collect();
    reply.push(lower, upper, Claim::Ids(&ids));
}
