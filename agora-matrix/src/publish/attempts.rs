//! What the outcome of one attempt means for a publication. No I/O, and no clock.
//!
//! Call [`Attempt::next`] with the stored count, make the request, and store what
//! [`Attempt::judge`] says. If the attempt [is the last](Attempt::is_last), store [`LIMIT`] as the
//! count before sending: a crash then leaves a trace, and the publication is not tried forever.

use std::time::Duration;

use agora_core::Backoff;
use http::StatusCode;

use crate::client::Failure;
use crate::rooms::Reason;

/// How many times a publication may be refused before it is blocked.
pub(super) const LIMIT: u32 = 3;

const AFTER_REFUSAL: Backoff =
    Backoff { first: Duration::from_secs(2), longest: Duration::from_secs(4) };

/// One try at publishing a record.
#[derive(Clone, Copy, Debug)]
pub(super) struct Attempt {
    refusals: u32,
}

/// The request that failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stage {
    /// One of those that lead into the room.
    Join,
    /// The event itself.
    Send,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Verdict {
    /// Try again with this count, after `rest` or the back-off. The room's later records wait.
    Wait { refusals: u32, rest: Option<Duration>, cause: String },
    /// Leave it to the operator. The room's later records go ahead.
    Block(Reason),
    /// No retry can succeed. The room's later records go ahead.
    Reject(Reason),
}

impl Attempt {
    /// The attempt after `count` others, or why there is none.
    pub(super) fn next(count: u32) -> Result<Self, Reason> {
        if count < LIMIT { Ok(Self { refusals: count }) } else { Err(outcome_unknown()) }
    }

    pub(super) fn is_last(self) -> bool {
        self.refusals + 1 == LIMIT
    }

    pub(super) fn judge(self, stage: Stage, failure: &Failure) -> Verdict {
        let reason = |code: &str| Reason::new(code, failure);
        if stage == Stage::Send {
            if failure.is("M_TOO_LARGE") || failure.has_status(StatusCode::PAYLOAD_TOO_LARGE) {
                return Verdict::Reject(reason("matrix-event-too-large"));
            }
            if ["M_BAD_JSON", "M_NOT_JSON", "M_INVALID_PARAM"].iter().any(|code| failure.is(code)) {
                return Verdict::Reject(reason("matrix-content-refused"));
            }
            if self.is_last() && matches!(failure, Failure::Lost(_) | Failure::Oversized) {
                return Verdict::Block(outcome_unknown());
            }
        }
        let cause = failure.to_string();
        let code = if failure.is_forbidden() {
            "matrix-forbidden"
        } else if failure.has_status(StatusCode::BAD_REQUEST) {
            "matrix-refused"
        } else {
            return Verdict::Wait { refusals: self.refusals, rest: failure.demand(), cause };
        };
        if self.is_last() {
            return Verdict::Block(reason(code));
        }
        let rest = Some(failure.pause(AFTER_REFUSAL, self.refusals));
        Verdict::Wait { refusals: self.refusals + 1, rest, cause }
    }
}

fn outcome_unknown() -> Reason {
    let message = "the homeserver refused twice, and its answer to the third attempt was lost";
    Reason::new("publication-outcome-unknown", message)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn judge(count: u32, failure: &Failure) -> Verdict {
        Attempt::next(count).unwrap().judge(Stage::Send, failure)
    }

    /// The count and the milliseconds of a verdict to wait.
    fn wait(verdict: Verdict) -> (u32, Option<u128>) {
        match verdict {
            Verdict::Wait { refusals, rest, .. } => (refusals, rest.map(|rest| rest.as_millis())),
            other => panic!("{other:?}"),
        }
    }

    #[test]
    fn forbidden_gets_three_attempts() {
        let forbidden = Failure::refused(403, "M_FORBIDDEN");
        assert_eq!(wait(judge(0, &forbidden)), (1, Some(2000)));
        assert_eq!(wait(judge(1, &forbidden)), (2, Some(4000)));
        assert!(matches!(judge(2, &forbidden), Verdict::Block(r) if r.code == "matrix-forbidden"));
    }

    #[test]
    fn trouble_with_the_homeserver_uses_up_no_attempt() {
        for failure in [
            Failure::Unreachable(String::new()),
            Failure::Unauthorized(String::new()),
            Failure::Throttled(None),
            Failure::refused(500, "M_UNKNOWN"),
            Failure::refused(502, ""),
            Failure::refused(404, ""),
            Failure::refused(403, ""),
            Failure::refused(403, "M_RESOURCE_LIMIT_EXCEEDED"),
        ] {
            for count in 0..LIMIT {
                assert_eq!(wait(judge(count, &failure)), (count, None), "{failure}");
            }
        }
        assert_eq!(wait(judge(0, &Failure::Throttled(Some(4086)))), (0, Some(4086)));
    }

    #[test]
    fn only_the_last_attempt_is_blocked_by_a_lost_answer() {
        let lost = Failure::Lost(String::new());
        assert_eq!(wait(judge(1, &lost)), (1, None));
        assert_eq!(judge(2, &lost), Verdict::Block(outcome_unknown()));
        assert_eq!(wait(Attempt::next(2).unwrap().judge(Stage::Join, &lost)), (2, None));
        assert_eq!(Attempt::next(LIMIT).unwrap_err(), outcome_unknown());
    }

    #[test]
    fn size_and_content_are_refused_for_good() {
        for (status, code) in [(413, "M_TOO_LARGE"), (413, ""), (400, "M_BAD_JSON")] {
            assert!(matches!(judge(0, &Failure::refused(status, code)), Verdict::Reject(_)));
        }
    }
}
