//! The content schemas that every relay checks.

mod public;
mod whisper;

use crate::record::WITHDRAWAL;
use crate::shape::Shape;

pub(super) const BUILT_IN: [(&str, &Shape); 7] = [
    ("comment-thread-policy.v1", &public::THREAD_POLICY),
    ("plain-comment.v1", &public::COMMENT),
    ("public-gossip.v1", &public::GOSSIP),
    WITHDRAWAL,
    ("resource-opinion.v1", &public::OPINION),
    ("whisper-signal.v1", &whisper::SIGNAL),
    ("whisper-trace.v1", &whisper::TRACE),
];
