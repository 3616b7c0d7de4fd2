//! Any bytes as a Negentropy message: asked of a set, and given to a search as its answer.

use std::convert::Infallible;
use std::sync::LazyLock;

use agora_core::Digest;
use agora_core::reconciliation::{Claim, Item, Message, Range, Search, Set, Sum, answer};
use async_trait::async_trait;

use crate::RUNTIME;

static ITEMS: LazyLock<Vec<Item>> = LazyLock::new(|| {
    let item = |number: u64| Item { second: number / 10, id: Digest::of(number.to_be_bytes()) };
    let mut items: Vec<_> = (0..300).map(item).collect();
    items.sort_unstable();
    items
});

fn within(lower: Item, upper: Item) -> &'static [Item] {
    let place = |bound| ITEMS.partition_point(|item| *item < bound);
    &ITEMS[place(lower)..place(upper)]
}

struct Fixed;

#[async_trait]
impl Set for Fixed {
    type Error = Infallible;

    async fn below(&mut self, bound: Item) -> Result<Sum, Infallible> {
        Ok(within(Item::START, bound).iter().collect())
    }

    async fn items(&mut self, from: Item, to: Item, most: usize) -> Result<Vec<Item>, Infallible> {
        Ok(within(from, to).iter().take(most).copied().collect())
    }

    async fn landmarks(&mut self, from: Item, to: Item, _: u64) -> Result<Vec<Item>, Infallible> {
        Ok(within(from, to).iter().skip(1).copied().collect())
    }

    fn is_spent(&self) -> bool {
        false
    }
}

/// A message with each kind of range, and one with none.
pub fn seeds() -> Vec<Vec<u8>> {
    let mut message = Message::default();
    message.push(ITEMS[5], ITEMS[200], Claim::Fingerprint([7; 16]));
    message.push(ITEMS[200], Item::END, Claim::Ids(&[ITEMS[250].id.0]));
    vec![message.as_bytes().to_vec(), Message::default().as_bytes().to_vec()]
}

/// True for a message that is well formed.
pub fn check(input: &[u8]) -> bool {
    let Ok(asked) = Message::parse(input) else { return false };
    let mut again = Message::default();
    for Range { lower, upper, claim } in asked.ranges() {
        again.push(lower, upper, claim);
    }
    assert!(again.ranges().eq(asked.ranges()), "writing it again changes it");

    let Ok(reply) = RUNTIME.block_on(answer(&mut Fixed, &asked));
    let reply = Message::parse(reply.as_bytes()).expect("an answer is well formed, and fits");
    for Range { lower, upper, claim } in reply.ranges() {
        let held = within(lower, upper);
        match claim {
            Claim::Fingerprint(told) => {
                assert_eq!(told, held.iter().collect::<Sum>().fingerprint());
            }
            Claim::Ids(told) => assert!(told.iter().eq(held.iter().map(|item| &item.id.0))),
        }
    }

    let mut search = Search::new([false; 2]);
    for _ in 0..4 {
        let Some((_, question)) = search.poll_question() else { break };
        Message::parse(question.as_bytes()).expect("a question is well formed");
        if search.handle_answer(&asked).is_err() {
            break;
        }
    }
    true
}
