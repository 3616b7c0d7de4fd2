//! Strangers' text, made fit for logs and for the store.

const MAX_CHARS: usize = 300;

/// The beginning of `text`, with no control characters.
pub(crate) fn excerpt(text: &str) -> String {
    let tamed = |c: char| if c.is_control() { char::REPLACEMENT_CHARACTER } else { c };
    text.chars().take(MAX_CHARS).map(tamed).collect()
}
