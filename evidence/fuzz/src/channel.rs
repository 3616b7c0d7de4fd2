//! What a Node's daemon can send on its channel.

use serde_json::json;

use crate::channel_wire::{Accepted, Cancel, FRAME, Frame, Shutdown, read};

/// An answer to the hello, and a frame.
pub fn seeds() -> Vec<Vec<u8>> {
    let limits = json!({
        "frame/max-bytes": 4096, "in-flight/host-to-module": 1, "in-flight/module-to-host": 1,
        "heartbeat/interval-ms": 100, "heartbeat/timeout-ms": 100,
    });
    let accepted = json!({ "session/id": "s", "session/epoch": 1, "contract/version": "v1", "limits/effective": limits });
    let frame = json!({
        "schema": FRAME, "schema/v": 1, "session/id": "s", "session/epoch": 1, "frame/seq": 1,
        "message/kind": "control", "operation": "session.shutdown", "request/id": "r",
        "payload/schema": "p", "payload": { "deadline/at": "2026-01-01T00:00:00Z", "cancel/target": "r" },
    });
    [accepted, frame].map(|message| message.to_string().into_bytes()).into()
}

/// True if it is either. Terms that pass are usable, and a frame is written as it was read.
pub fn check(input: &[u8]) -> bool {
    let Ok(text) = str::from_utf8(input) else { return false };
    if let Ok(Accepted { limits, .. }) = Accepted::parse(text) {
        assert!(!limits.pulse().is_zero() && limits.pulse() < limits.silence());
        return true;
    }
    let Ok(frame) = read::<Frame>(text, "frame") else { return false };
    let _ = (
        read::<Cancel>(frame.payload.get(), "cancel"),
        read::<Shutdown>(frame.payload.get(), "end"),
    );
    let written = serde_json::to_string(&frame).expect("a frame is JSON");
    let again: Frame = read(&written, "frame").expect("a written frame is one");
    assert_eq!((again.payload.get(), again.deadline), (frame.payload.get(), frame.deadline));
    true
}
