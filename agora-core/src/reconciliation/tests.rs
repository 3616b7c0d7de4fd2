use std::collections::BTreeSet;
use std::convert::Infallible;

use async_trait::async_trait;
use futures_util::FutureExt;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;
use crate::Digest;

/// A set that is spent after so many `reads`.
struct Sorted<'a> {
    items: &'a [Item],
    reads: usize,
}

impl Sorted<'_> {
    fn within(&mut self, lower: Item, upper: Item) -> &[Item] {
        self.reads = self.reads.saturating_sub(1);
        let place = |bound| self.items.partition_point(|item| *item < bound);
        &self.items[place(lower)..place(upper)]
    }
}

#[async_trait]
impl Set for Sorted<'_> {
    type Error = Infallible;

    async fn below(&mut self, bound: Item) -> Result<Sum, Infallible> {
        Ok(self.within(Item::START, bound).iter().collect())
    }

    async fn items(&mut self, from: Item, to: Item, most: usize) -> Result<Vec<Item>, Infallible> {
        Ok(self.within(from, to).iter().take(most).copied().collect())
    }

    async fn landmarks(&mut self, from: Item, to: Item, _: u64) -> Result<Vec<Item>, Infallible> {
        Ok(self.within(from, to).iter().skip(100).step_by(100).copied().collect())
    }

    fn is_spent(&self) -> bool {
        self.reads == 0
    }
}

fn item(number: u64, to_a_second: u64) -> Item {
    Item { second: number / to_a_second, id: Digest::of(number.to_be_bytes()) }
}

/// Checks what a search finds, and returns the bytes of all answers.
fn compare(mut sets: [Vec<Item>; 2], reads: usize) -> usize {
    for set in &mut sets {
        set.sort_unstable();
    }
    let (mut search, mut bytes) = (Search::new([0, 1].map(|side| sets[side].is_empty())), 0);
    while let Some((side, question)) = search.poll_question() {
        let question = Message::parse(question.as_bytes()).unwrap();
        let mut set = Sorted { items: &sets[side], reads };
        let Ok(reply) = answer(&mut set, &question).now_or_never().unwrap();
        bytes += reply.as_bytes().len();
        search.handle_answer(&Message::parse(reply.as_bytes()).unwrap()).unwrap();
    }
    let ids = sets.map(|set| set.iter().map(|item| item.id).collect::<BTreeSet<_>>());
    for (side, found) in search.only.iter_mut().enumerate() {
        found.sort_unstable();
        assert!(found.iter().eq(ids[side].difference(&ids[1 - side])));
    }
    bytes
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), cases: 40, ..Config::default() })]

    #[test]
    fn each_difference_is_found_once_however_early_servers_stop(
        count in 0..700_u64,
        gaps in [1..60_u64, 1..60_u64],
        to_a_second in prop::sample::select(vec![1, 40, u64::MAX]),
        reads in prop::sample::select(vec![1, 7, usize::MAX]),
    ) {
        let set = |gap: u64| (0..count).filter(|n| n % gap != 0).map(|n| item(n, to_a_second)).collect();
        compare(gaps.map(set), reads);
    }
}

#[test]
fn a_small_difference_is_cheap_and_a_long_list_comes_in_parts() {
    let all: Vec<_> = (0..40_000).map(|number| item(number, u64::MAX)).collect();
    assert!(compare([all[1..].to_vec(), all[..39_999].to_vec()], usize::MAX) < 10_000);
    assert!(compare([all[..3].to_vec(), all], usize::MAX) > Message::MAX_BYTES);
}

#[test]
fn sums_carry_and_wrap_as_little_endian_numbers() {
    let (mut one, ones) = ([0; 32], Sum::of(Digest([0xff; 32])));
    one[0] = 1;
    let both = ones + Sum::of(Digest(one));
    let expected = Digest::of([&[0; 32][..], &[2]].concat());
    assert_eq!(both.fingerprint(), expected.0[..16]);
    assert_eq!(both + -ones, Sum::of(Digest(one)));
    assert_eq!([-1500, 999, 1999].map(|at| Item::new(at, expected).second), [0, 0, 1]);
}

#[test]
fn a_message_has_the_bytes_of_the_specification() {
    let mut bound = Item { second: 300, ..Item::START };
    bound.id.0[1] = 7;
    let mut message = Message::default();
    message.push(bound, Item::END, Claim::Ids(&[]));
    assert_eq!(message.as_bytes(), b"\x61\x82\x2d\x02\0\x07\0\0\0\x02\0");
}

#[test]
fn a_malformed_message_is_refused_for_its_fault() {
    for (bytes, fault) in [
        (&b""[..], "begin with its version"),
        (b"\x62\0", "another version"),
        (b"\x61\0\0\x01short", "cut short"),
        (b"\x61\0\0\x02\xff\xff\xff\xff\xff\xff\xff\xff\x7f", "cut short"),
        (b"\x61\0\0\x03", "mode"),
        (b"\x61\x01\x01\xff\0\x01\x01\x01\0", "ends before"),
        (b"\x61\0\0\0\x02\0\0", "64 bits"),
    ] {
        let told = Message::parse(bytes).unwrap_err().to_string();
        assert!(told.contains(fault), "{}: {told}", bytes.escape_ascii());
    }
}

#[test]
fn a_server_that_never_gets_anywhere_is_given_up() {
    let mut stalling = Message::default();
    stalling.push(Item::START, Item::END, Claim::Fingerprint([1; 16]));
    for empty in [[false, false], [true, false]] {
        let mut search = Search::new(empty);
        let mut round = || search.poll_question().map(|_| search.handle_answer(&stalling));
        assert!((0..1000).any(|_| round().unwrap().is_err()));
    }
}
