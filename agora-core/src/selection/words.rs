//! Words, as search sees them. Stores keep terms, so the way they are made is part of the data
//! format: a change to it needs a new [`Term::RECIPE`].

use std::fmt;
use std::str::FromStr;

use serde_json::Value;
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::{decompose_compatible, is_combining_mark};

use crate::{Digest, InvalidText, Topic, json};

const MAX_WORDS: usize = 16;
/// A script without spaces takes a term for each character.
const MAX_TERMS: usize = 64;
const SOFT_HYPHEN: char = '\u{ad}';

/// What an index keeps in place of a word: the start of its digest, so that no text of an erased
/// record can stay behind in it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Term(pub [u8; 6]);

impl Term {
    /// Changes whenever the same text may give other terms.
    pub const RECIPE: (u8, (u8, u8, u8), (u8, u8, u8)) =
        (2, char::UNICODE_VERSION, unicode_normalization::UNICODE_VERSION);
    /// Ends a run of pairs, so that no phrase goes on into the next.
    const BREAK: Self = Self([0; 6]);

    /// The term that every record of `topic` has.
    pub fn of_topic(topic: &Topic) -> Self {
        Self(topic.fingerprint().0.as_chunks().0[0])
    }

    /// The terms of a stored record: its tags', and those of its content's strings.
    pub fn all_in(body: &[u8]) -> Vec<Self> {
        let record = json::parse(body).unwrap_or_default();
        let (mut terms, mut runs) = (Vec::new(), Vec::new());
        let mut values = vec![&record["content"], &record["record/tags"]];
        while let Some(value) = values.pop() {
            match value {
                Value::String(text) => each_word(text, |word| match word {
                    Word::Whole(term) | Word::Edge(term) => terms.push(term),
                    Word::Pairs(pairs) => runs.extend(pairs.into_iter().chain([Self::BREAK])),
                }),
                Value::Array(items) => values.extend(items),
                Value::Object(members) => values.extend(members.values()),
                _ => {}
            }
        }
        terms.sort_unstable_by_key(|term| term.0);
        terms.dedup();
        terms.extend(runs);
        terms
    }

    fn of(word: &str) -> Self {
        Self(Digest::of(word).0.as_chunks().0[0])
    }
}

/// What a search asks for: 1 to 16 words, all of which a record must have. Nothing in the text is
/// syntax.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Words {
    text: String,
    phrases: Vec<Vec<Term>>,
}

impl Words {
    /// Each word, as terms that must follow one another.
    pub fn phrases(&self) -> &[Vec<Term>] {
        &self.phrases
    }
}

impl FromStr for Words {
    type Err = InvalidText;

    fn from_str(text: &str) -> Result<Self, InvalidText> {
        let mut phrases = Vec::new();
        each_word(text, |word| match word {
            Word::Whole(term) => phrases.push(vec![term]),
            Word::Pairs(pairs) => phrases.push(pairs),
            Word::Edge(_) => {}
        });
        let expected = if !(1..=MAX_WORDS).contains(&phrases.len()) {
            "a search, which has 1 to 16 words"
        } else if phrases.iter().map(Vec::len).sum::<usize>() > MAX_TERMS {
            "a search, which has 64 characters at most in scripts without spaces"
        } else {
            return Ok(Self { text: text.to_owned(), phrases });
        };
        Err(InvalidText::new(text, expected))
    }
}

impl fmt::Display for Words {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.text)
    }
}

enum Word {
    Whole(Term),
    /// A run of a script without spaces, as each of its pairs of characters.
    Pairs(Vec<Term>),
    /// The character of such a run that touches a digit or a letter. A search may end with it, as
    /// 3月 does in 3月に, and then has it as a whole word.
    Edge(Term),
}

fn each_word(text: &str, mut found: impl FnMut(Word)) {
    for word in folded(text).split(' ').filter(|word| !word.is_empty()) {
        if word.is_ascii() {
            found(Word::Whole(Term::of(word)));
            continue;
        }
        let characters: Vec<_> = word.nfc().collect();
        let term = |characters: &[char]| Term::of(&String::from_iter(characters));
        for pair in
            characters.windows(2).filter(|pair| lacks_spaces(pair[0]) != lacks_spaces(pair[1]))
        {
            found(Word::Edge(term(&[pair[usize::from(lacks_spaces(pair[1]))]])));
        }
        for run in characters.chunk_by(|one, next| lacks_spaces(*one) == lacks_spaces(*next)) {
            if lacks_spaces(run[0]) && run.len() > 1 {
                found(Word::Pairs(run.windows(2).map(term).collect()));
            } else {
                found(Word::Whole(term(run)));
            }
        }
    }
}

/// In lower case and without diacritics, with a space for all that is no part of a word.
fn folded(text: &str) -> String {
    let mut folded = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_ascii_alphanumeric() {
            folded.push(character.to_ascii_lowercase());
        } else if is_of_a_word(character) {
            decompose_compatible(character, |part| {
                // Through upper case, which joins the likes of ς and σ, or ß and ss.
                let lower = part.to_lowercase().flat_map(char::to_uppercase);
                lower.flat_map(char::to_lowercase).for_each(|one| push_plain(one, &mut folded));
            });
        } else if character != SOFT_HYPHEN {
            folded.push(' ');
        }
    }
    folded
}

fn push_plain(character: char, text: &mut String) {
    match character {
        // Accents, Hebrew and Arabic vowel points, and variation selectors. Other scripts' marks
        // are their vowels.
        '\u{300}'..='\u{36f}'
        | '\u{591}'..='\u{5c7}'
        | '\u{64b}'..='\u{65f}'
        | '\u{670}'
        | '\u{1ab0}'..='\u{1aff}'
        | '\u{1dc0}'..='\u{1dff}'
        | '\u{20d0}'..='\u{20ff}'
        | '\u{fe00}'..='\u{fe2f}'
        | '\u{e0100}'..='\u{e01ef}' => {}
        // Unicode does not take these apart.
        'ł' => text.push('l'),
        'đ' | 'ð' => text.push('d'),
        'ø' => text.push('o'),
        'ħ' => text.push('h'),
        'ŧ' => text.push('t'),
        'æ' => text.push_str("ae"),
        'œ' => text.push_str("oe"),
        _ => text.push(if is_of_a_word(character) { character } else { ' ' }),
    }
}

fn is_of_a_word(character: char) -> bool {
    character.is_alphanumeric() || (!character.is_ascii() && is_combining_mark(character))
}

/// Thai, Lao, Burmese, Khmer, kana and Chinese characters.
fn lacks_spaces(character: char) -> bool {
    matches!(character,
        '\u{e00}'..='\u{eff}'
        | '\u{1000}'..='\u{109f}'
        | '\u{1780}'..='\u{17ff}'
        | '\u{3005}'..='\u{312f}'
        | '\u{31f0}'..='\u{9fff}'
        | '\u{f900}'..='\u{faff}'
        | '\u{20000}'..='\u{3ffff}')
}
