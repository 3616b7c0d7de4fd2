//! Which page of a room's history to read next, and when to give up. No I/O, and no clock.
//!
//! [`next_step`] looks at what is known of the room. After [`Step::Read`], store the page's events
//! together with the result of [`advance`], and ask again.
//!
//! Nothing that the homeserver says about the end of a walk is believed: pages come in the order
//! of the room's graph and may lack what another server has yet to supply. History is whole when
//! every event that is named as a predecessor has been seen.

use std::time::Duration;

use agora_core::Backoff;

use crate::rooms::{Gap, Progress, Walk};
use crate::wire::WalkKind;

/// After this many walks in vain, about two and a half hours, the gap is left to the operator.
const MAX_FRUITLESS: u32 = 24;

const BETWEEN_WALKS: Backoff =
    Backoff { first: Duration::from_secs(1), longest: Duration::from_mins(10) };

/// How far below the event that names it a missing event is first looked for.
const FIRST_REACH: i64 = 16;

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Step {
    /// Read this walk's next page.
    Read(Walk),
    /// The search has failed for now. With `resume`, the next one goes on from where it stands.
    Rest { resume: bool },
    /// The history is whole.
    Done,
}

/// The homeserver's tokens lead back to a page that was already read.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("the homeserver's history tokens run in a circle")]
pub(super) struct TokenCycle;

/// What to do about `gap`, which `fruitless` searches have left unchanged.
pub(super) fn next_step(gap: Gap, fruitless: u32) -> Step {
    match (gap.walk, gap.named_at) {
        (Some(walk), _) if walk.kind != WalkKind::Search => Step::Read(walk),
        (_, None) => Step::Done,
        (None, Some(_)) => Step::Read(Walk::default()),
        (Some(walk), Some((lowest, highest))) => {
            // A predecessor is usually one step below, but the short side of a fork can be any
            // distance. Widening the reach finds it without reading a long room every time.
            let reach = FIRST_REACH.saturating_mul(4_i64.saturating_pow(fruitless));
            let too_deep = walk.depth.is_some_and(|depth| depth < lowest.saturating_sub(reach));
            if !walk.exhausted && !too_deep {
                return Step::Read(walk);
            }
            // Where history broke off early, what follows can be had without the pages above it.
            // Every fourth search distrusts the token all the same.
            let passed_none = walk.depth.is_some_and(|depth| highest <= depth);
            Step::Rest { resume: passed_none && fruitless % 4 != 3 }
        }
    }
}

/// The pause after a search in vain that followed `fruitless` others. `None`: give up.
pub(super) fn pause(fruitless: u32) -> Option<Duration> {
    (fruitless + 1 < MAX_FRUITLESS).then(|| BETWEEN_WALKS.delay(fruitless))
}

/// Where `walk` stands after a page whose least depth was `depth`, and which led on to `end`.
pub(super) fn advance(
    mut walk: Walk,
    depth: Option<i64>,
    end: Option<String>,
) -> Result<Progress, TokenCycle> {
    // Some homeservers mark the end with an empty page that points to itself.
    let end = end.filter(|end| depth.is_some() || walk.from.as_ref() != Some(end));
    let Some(end) = end.filter(|end| walk.to.as_ref() != Some(end)) else {
        return Ok(match (walk.kind, walk.id) {
            (WalkKind::Span, Some(id)) => Progress::Finished(id),
            _ => Progress::Walked(Walk { kind: WalkKind::Search, exhausted: true, ..walk }),
        });
    };
    if [&walk.from, &walk.landmark].iter().any(|token| token.as_ref() == Some(&end)) {
        return Err(TokenCycle);
    }
    // Brent's method: moving the landmark at each power of two finds a cycle of any length.
    walk.pages = walk.pages.saturating_add(1);
    if walk.pages.is_power_of_two() {
        walk.landmark = Some(end.clone());
    }
    walk.depth = walk.depth.into_iter().chain(depth).min();
    walk.from = Some(end);
    Ok(Progress::Walked(walk))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn walk(kind: WalkKind, depth: i64) -> Walk {
        Walk {
            id: Some(1),
            kind,
            from: Some("t".to_owned()),
            depth: Some(depth),
            ..Walk::default()
        }
    }

    fn gap(walk: Option<Walk>, named_at: Option<(i64, i64)>) -> Gap {
        Gap { named_at, walk, ..Gap::default() }
    }

    #[test]
    fn a_span_and_a_whole_walk_go_on_with_nothing_missing() {
        for kind in [WalkKind::Span, WalkKind::Whole] {
            assert_eq!(next_step(gap(Some(walk(kind, 9)), None), 0), Step::Read(walk(kind, 9)));
        }
    }

    #[test]
    fn a_search_ends_as_soon_as_nothing_is_missing() {
        assert_eq!(next_step(gap(Some(walk(WalkKind::Search, 900)), None), 0), Step::Done);
    }

    #[test]
    fn a_search_starts_at_the_newest_event() {
        assert_eq!(next_step(gap(None, Some((5, 5))), 0), Step::Read(Walk::default()));
    }

    #[test]
    fn each_search_in_vain_reaches_further() {
        let far_below = gap(Some(walk(WalkKind::Search, 900)), Some((1000, 1000)));
        assert_eq!(next_step(far_below.clone(), 1), Step::Rest { resume: false });
        assert!(matches!(next_step(far_below.clone(), 2), Step::Read(_)));
        assert!(matches!(next_step(far_below, u32::MAX), Step::Read(_)));
    }

    #[test]
    fn an_early_end_is_resumed_unless_a_missing_event_lies_above() {
        let Ok(Progress::Walked(ended)) = advance(walk(WalkKind::Whole, 300), None, None) else {
            panic!("a whole walk becomes a search");
        };
        let step = |named_at, n| next_step(gap(Some(ended.clone()), Some(named_at)), n);
        assert_eq!(step((300, 300), 0), Step::Rest { resume: true });
        assert_eq!(step((300, 300), 3), Step::Rest { resume: false });
        assert_eq!(step((300, 450), 0), Step::Rest { resume: false });
    }

    #[test]
    fn an_empty_page_with_a_token_is_not_the_end() {
        let next = advance(walk(WalkKind::Span, 9), None, Some("u".to_owned()));
        assert!(matches!(next, Ok(Progress::Walked(walk)) if !walk.exhausted));
        assert_eq!(advance(walk(WalkKind::Span, 9), None, None), Ok(Progress::Finished(1)));
    }

    #[test]
    fn a_circle_of_any_length_is_noticed() {
        for length in 1..40 {
            let pages = (0..200).try_fold(Walk::default(), |walk, page| {
                match advance(walk, Some(1), Some((page % length).to_string()))? {
                    Progress::Walked(walk) => Ok(walk),
                    other => panic!("{other:?}"),
                }
            });
            assert_eq!(pages, Err(TokenCycle), "{length}");
        }
    }

    #[test]
    fn searching_in_vain_is_bounded() {
        let pauses: Vec<_> = (0..).map_while(pause).collect();
        assert_eq!(pauses.iter().sum::<Duration>().as_secs() / 60, 147);
    }
}
