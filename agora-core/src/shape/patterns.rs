//! The kinds of string that several shapes share.

use super::{Shape, text_like};
use crate::Digest;

/// A rule for strings, with the words that explain it in a refusal.
pub(crate) struct Pattern {
    pub(crate) description: &'static str,
    pub(crate) matches: fn(&str) -> bool,
}

pub(crate) const KIND: Shape = text_like(1, 64, &SLUG);
pub(crate) const SCHEMA_NAME: Shape = text_like(3, 128, &VERSIONED_SLUG);
pub(crate) const RECORD_REFERENCE: Shape = text_like(16, 128, &DIGEST_LIKE);
pub(crate) const LANGUAGE: Shape = text_like(2, 35, &LANGUAGE_TAG);

pub(crate) const SLUG: Pattern = Pattern {
    description: "lower-case letters, digits and hyphens, starting with a letter",
    matches: is_slug,
};

const VERSIONED_SLUG: Pattern = Pattern {
    description: "a lower-case name and a version, such as plain-comment.v1",
    matches: |text| {
        text.split_once(".v").is_some_and(|(name, version)| {
            is_slug(name) && consists_of(version, char::is_ascii_digit, "")
        })
    },
};

pub(crate) const DIGEST_LIKE: Pattern = Pattern {
    description: "sha256: and base64url",
    matches: |text| is_prefixed_token(text, Digest::PREFIX, "-_"),
};

pub(crate) const TRIMMED_LINE: Pattern =
    Pattern { description: "one line with no white space at either end", matches: is_trimmed_line };

pub(crate) const ONE_WORD: Pattern =
    Pattern { description: "without white space", matches: |text| !text.contains(is_space) };

const LANGUAGE_TAG: Pattern = Pattern {
    description: "a language tag such as en or pt-BR",
    matches: |text| is_language_tag(text, 1),
};

/// Whether `text` is not empty, and has only characters of `class` and those in `others`.
pub(crate) fn consists_of(text: &str, class: fn(&char) -> bool, others: &str) -> bool {
    !text.is_empty() && text.chars().all(|found| class(&found) || others.contains(found))
}

/// Whether `text` is `prefix`, followed by ASCII letters, digits and `punctuation`.
pub(crate) fn is_prefixed_token(text: &str, prefix: &str, punctuation: &str) -> bool {
    text.strip_prefix(prefix)
        .is_some_and(|rest| consists_of(rest, char::is_ascii_alphanumeric, punctuation))
}

/// Whether `text` is lower-case ASCII letters and digits, with `punctuation` after the first.
pub(crate) fn is_lower_token(text: &str, punctuation: &str) -> bool {
    let class = |found: &char| found.is_ascii_lowercase() || found.is_ascii_digit();
    text.starts_with(|first| class(&first)) && consists_of(text, class, punctuation)
}

pub(crate) fn is_language_tag(text: &str, shortest_subtag: usize) -> bool {
    let mut parts = text.split('-');
    parts.next().is_some_and(|language| {
        (2..=3).contains(&language.len()) && consists_of(language, char::is_ascii_alphabetic, "")
    }) && parts.all(|subtag| {
        (shortest_subtag..=8).contains(&subtag.len())
            && consists_of(subtag, char::is_ascii_alphanumeric, "")
    })
}

pub(crate) fn is_trimmed_line(text: &str) -> bool {
    !text.starts_with(is_space)
        && !text.ends_with(is_space)
        && !text.contains(['\n', '\r', '\u{2028}', '\u{2029}'])
}

fn is_slug(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_lowercase()) && is_lower_token(text, "-")
}

/// White space as ECMAScript counts it, since other relays check these rules with its patterns.
fn is_space(character: char) -> bool {
    (character.is_whitespace() && character != '\u{85}') || character == '\u{feff}'
}
