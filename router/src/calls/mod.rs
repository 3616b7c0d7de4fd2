//! Requests that get their answers, although the Router may lose any message. The caller repeats,
//! and the answerer remembers. `docs/router-calls.md` defines the bytes.

mod answerer;
mod caller;
mod memory;
mod text;

pub use answerer::{Answerer, Call, Incoming};
pub use caller::CallError;

/// The most bytes in the body of a request, or of an answer.
pub const MAX_CALL_BODY_LEN: usize = 196_000;

/// An answer's body, or why there is none.
type Outcome = Result<Vec<u8>, String>;
