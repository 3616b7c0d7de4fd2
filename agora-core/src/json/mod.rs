//! JSON as Agora reads and writes it.
//!
//! [`parse`] refuses whatever two readers could disagree on. [`canonical`] is
//! [RFC 8785](https://www.rfc-editor.org/rfc/rfc8785) after NFC on every string and member name.

mod canonical;
mod parse;
#[cfg(test)]
mod tests;

use std::borrow::Cow;

use unicode_normalization::{IsNormalized, UnicodeNormalization, is_nfc_quick};

pub use canonical::{canonical, canonical_without};
pub(crate) use canonical::{write_object, write_string};
pub use parse::{MAX_DEPTH, parse, parse_within};

/// The members of a JSON object.
pub type Object = serde_json::Map<String, serde_json::Value>;

/// Every integer of this magnitude or less is a double.
const EXACT_INTEGERS: u64 = 1 << 53;

/// `text` in Unicode Normalization Form C.
pub fn nfc(text: &str) -> Cow<'_, str> {
    if text.is_ascii() || is_nfc_quick(text.chars()) == IsNormalized::Yes {
        Cow::Borrowed(text)
    } else {
        Cow::Owned(text.nfc().collect())
    }
}

/// How many leading bytes stand for themselves inside a JSON string.
fn literal_run(bytes: &[u8]) -> usize {
    let special = |byte: u8| byte < 0x20 || byte == b'"' || byte == b'\\';
    // Whole blocks are tested without a branch, which the compiler turns into vector code.
    let (blocks, _) = bytes.as_chunks::<16>();
    let clean = |block: &&[u8; 16]| !block.iter().fold(false, |any, &byte| any | special(byte));
    let skipped = 16 * blocks.iter().take_while(clean).count();
    skipped + bytes[skipped..].iter().take_while(|&&byte| !special(byte)).count()
}
