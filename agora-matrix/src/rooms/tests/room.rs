use super::{LATER, NOW, complete, seeking};
use crate::rooms::room::{Absence, Change, Missing, Progress, Reason, Room, Walk};
use crate::wire::RoomAction::{self, AcceptGap, IgnoreRetryAfter, Replay, Rescan, Retry};
use crate::wire::RoomState::{Blocked, Complete, Held, Incomplete, Recovering, Seeking, Stalled};
use crate::wire::{Hold, HoldKind, WalkKind};

#[derive(Clone, Copy, Debug)]
enum Input {
    Join(&'static str),
    Fail,
    Vanish,
    Block,
    Delay(HoldKind),
    Skip,
    Miss,
    /// The first walk reads its last page.
    Finish,
    /// The verdicts, this many revisions late.
    GiveUp(i64),
    Recover(i64),
    Order(RoomAction),
}
use Input::{Block, Delay, Fail, Finish, GiveUp, Join, Miss, Order, Recover, Skip, Vanish};

fn feed(room: &mut Room, input: Input) {
    let trouble = "trouble".to_owned();
    let change = match input {
        Join(id) => Change::Joined { room_id: id.to_owned(), read: true, controllers: Vec::new() },
        Fail => Change::Failed { trouble, retry_at: LATER },
        Vanish => Change::Absent { absence: Absence::Uncreated, trouble, retry_at: LATER },
        Block => Change::Blocked { reason: Reason::new("code", trouble), retry_at: LATER },
        Delay(kind) => Change::Held(Hold { kind, not_before: None, delay_ms: "1".to_owned() }),
        GiveUp(late) => {
            let revision = room.revision - late;
            Change::Fruitless { revision, trouble, retry_at: None, resume: false }
        }
        Recover(late) => Change::Recovered { revision: room.revision - late },
        Skip => return room.advance(Progress::Skipped { from: "t".to_owned(), to: None }, NOW),
        Finish => return room.advance(Progress::Finished(room.walks[0].id.unwrap()), NOW),
        Order(action) => return room.obey(action, NOW),
        Miss => {
            room.missing.insert("$m".to_owned(), Missing { named_at: 5, accepted: false });
            return room.gap_changed(NOW);
        }
    };
    room.handle(change, NOW);
}

fn after(mut room: Room, inputs: &[Input]) -> Room {
    for input in inputs {
        feed(&mut room, *input);
    }
    room
}

#[test]
fn inputs_lead_to_a_state_a_due_time_and_a_walk() {
    use WalkKind::{Span, Whole};
    type Start = fn() -> Room;
    let (now, later) = (Some(NOW), Some(LATER));
    let table: [(Start, &[Input], _); _] = [
        (seeking, &[], (Seeking, now, None)),
        (seeking, &[Fail], (Seeking, later, None)),
        (seeking, &[Fail, Order(Retry)], (Seeking, now, None)),
        (seeking, &[Block], (Blocked, later, None)),
        (seeking, &[Block, Join("!a")], (Recovering, now, Some(Whole))),
        (seeking, &[Join("!a"), Skip], (Recovering, now, Some(Span))),
        (seeking, &[Join("!a"), Finish, Recover(0)], (Complete, None, None)),
        (complete, &[Join("!a")], (Complete, None, None)),
        (complete, &[Order(Retry)], (Complete, None, None)),
        (complete, &[Block, Join("!a")], (Recovering, now, Some(Whole))),
        (complete, &[Skip, Finish, Recover(1)], (Recovering, now, None)),
        (complete, &[Skip, Order(AcceptGap)], (Incomplete, None, None)),
        (complete, &[Skip, Order(AcceptGap), Order(Rescan)], (Recovering, now, Some(Whole))),
        (
            complete,
            &[Skip, Order(AcceptGap), Order(Rescan), Finish, Recover(0)],
            (Complete, None, None),
        ),
        (complete, &[Miss, Fail], (Recovering, later, None)),
        (complete, &[Miss, GiveUp(0)], (Stalled, None, None)),
        (complete, &[Miss, GiveUp(1)], (Recovering, now, None)),
        (complete, &[Miss, GiveUp(0), Skip], (Recovering, now, Some(Span))),
        (complete, &[Miss, GiveUp(0), Order(Retry)], (Recovering, now, None)),
        (complete, &[Miss, Order(AcceptGap)], (Incomplete, None, None)),
        (complete, &[Miss, Block, Order(AcceptGap)], (Blocked, later, None)),
        (complete, &[Miss, Join("!b"), Finish, Recover(0)], (Complete, None, None)),
        (complete, &[Miss, Delay(HoldKind::Waiting)], (Recovering, now, None)),
        (complete, &[Miss, Delay(HoldKind::OverCeiling), Order(AcceptGap)], (Held, None, None)),
        (
            complete,
            &[Miss, Delay(HoldKind::Implausible), Order(IgnoreRetryAfter)],
            (Recovering, now, None),
        ),
    ];
    for (start, inputs, expected) in table {
        let room = after(start(), inputs);
        let walk = room.gap().walk.map(|walk| walk.kind);
        assert_eq!((room.state(), room.due_at, walk), expected, "{inputs:?}");
    }
}

#[test]
fn the_revision_moves_with_what_an_operator_judges() {
    let table: [(&[Input], Input, bool); _] = [
        (&[], Join("!a"), false),
        (&[], Join("!b"), true),
        (&[], Fail, false),
        (&[], Block, true),
        (&[Block], Block, false),
        (&[], Skip, true),
        (&[Skip], Finish, false),
        (&[Miss], GiveUp(0), false),
        (&[Miss], Delay(HoldKind::Waiting), false),
        (&[Miss], Delay(HoldKind::OverCeiling), true),
        (&[], Order(Retry), true),
        (&[], Order(Replay), false),
    ];
    for (inputs, last, moves) in table {
        let before = after(complete(), inputs);
        let room = after(before.clone(), &[last]);
        assert_eq!(room.revision > before.revision, moves, "{inputs:?} {last:?}");
    }
}

#[test]
fn the_eighth_span_grows_to_cover_all_later_ones() {
    let mut room = complete();
    for token in 1..=20 {
        let (from, to) = (token.to_string(), Some((token - 1).to_string()));
        room.advance(Progress::Skipped { from, to }, NOW);
    }
    let [.., Walk { from, to, .. }] = &room.walks[..] else { panic!("no span") };
    assert_eq!((room.walks.len(), from.as_deref(), to.as_deref()), (8, Some("20"), Some("7")));
}

#[test]
fn a_page_in_flight_does_not_revive_a_replaced_walk() {
    let mut room = after(complete(), &[Skip]);
    let in_flight = room.gap().walk.unwrap();
    room.obey(Rescan, NOW);
    let walks = room.walks.clone();
    room.advance(Progress::Walked(Walk { pages: 1, ..in_flight }), NOW);
    assert_eq!(room.walks, walks);
}

#[test]
fn a_room_whose_alias_comes_back_still_counts_as_having_had_its_records() {
    let first = after(seeking(), &[Join("!a")]);
    assert_eq!(after(first.clone(), &[Vanish, Vanish, Join("!a")]).bound_at, first.bound_at);
    assert!(after(first.clone(), &[Vanish, Join("!b")]).bound_at > first.reading);
}
