//! A place in an agent's messages, which outlasts the process that read them.

use std::fmt;
use std::str::FromStr;

use crate::{InvalidValue, PollCursor, RouterInstanceId};

/// Where an [`Inbox`](super::Inbox) can resume. As text, `rti_….plc_…`, perhaps with `~N` after it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Position {
    /// Tells a restart from a gap, which the cursor alone would not.
    pub(super) instance: RouterInstanceId,
    pub(super) cursor: PollCursor,
    /// The Router gives cursors only between batches.
    pub(super) skip: usize,
}

impl Position {
    /// The place after the next `messages` of this agent.
    #[must_use]
    pub fn after(&self, messages: usize) -> Self {
        Self { skip: self.skip.saturating_add(messages), ..self.clone() }
    }
}

impl FromStr for Position {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        let read = || {
            let (place, skip) = text.split_once('~').unwrap_or((text, "0"));
            let (instance, cursor) = place.split_once('.')?;
            let (instance, cursor) = (instance.parse().ok()?, cursor.parse().ok()?);
            Some(Self { instance, cursor, skip: skip.parse().ok()? })
        };
        read().ok_or(InvalidValue("a listener's cursor: rti_….plc_…"))
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.instance, self.cursor)?;
        if self.skip > 0 { write!(f, "~{}", self.skip) } else { Ok(()) }
    }
}
