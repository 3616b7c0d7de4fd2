mod graph;
mod ledger;
mod room;

use jiff::Timestamp;

use super::room::{Change, Room};

const NOW: Timestamp = Timestamp::constant(1_800_000_000, 0);
const LATER: Timestamp = Timestamp::constant(1_800_000_060, 0);

fn seeking() -> Room {
    Room::new(1, "a".parse().unwrap(), "a.test".to_owned(), NOW)
}

fn complete() -> Room {
    let mut room = seeking();
    room.handle(
        Change::Joined { room_id: "!a".to_owned(), read: false, controllers: Vec::new() },
        NOW,
    );
    room
}
