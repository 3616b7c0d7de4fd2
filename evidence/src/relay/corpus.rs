//! The records that runs submit.

use agora_core::{Author, Digest, RecordId, SecretKey};
use jiff::Timestamp;

pub(super) const AUTHORS: u8 = 64;
pub(super) const TOPICS: usize = 100;
/// Makes a record of about 700 bytes.
const TEXT_LEN: usize = 180;
const VOCABULARY_BITS: u32 = 14;
/// The start of 2025.
pub(super) const FIRST_SECOND: i64 = 1_735_689_600;
/// So many notes bear each second, as at about the rate of the loads.
const IN_A_SECOND: i64 = 5000;

/// What a record says, in terms that Nostr has too. No field needs escaping in JSON.
#[derive(Debug, Clone)]
pub(super) struct Note {
    pub(super) author: usize,
    pub(super) topic: String,
    pub(super) kind: &'static str,
    pub(super) subject: Option<String>,
    pub(super) tag: Option<String>,
    /// Nostr's events leave it out.
    pub(super) parent: Option<RecordId>,
    pub(super) text: String,
    pub(super) second: i64,
}

pub(super) struct Signed {
    pub(super) id: RecordId,
    pub(super) text: String,
}

/// A seeded source of distinct notes, and the keys that sign them.
pub(super) struct Corpus {
    random: fastrand::Rng,
    authors: Vec<(SecretKey, Author, String)>,
    made: i64,
}

pub(super) fn topic(number: usize) -> String {
    format!("load/{}", number % TOPICS)
}

/// The lower its rank, the more often a word is used.
pub(super) fn word(rank: u32) -> String {
    format!("w{:x}", rank.wrapping_mul(2_654_435_761) >> 12)
}

impl Corpus {
    pub(super) fn new() -> Self {
        Self::with_authors(AUTHORS.into())
    }

    pub(super) fn with_authors(count: usize) -> Self {
        let author = |number: usize| {
            let key = SecretKey::from_seed(&Digest::of(number.to_string()).0);
            let public = key.public();
            (key, Author::participant(public), public.to_string())
        };
        Self {
            random: fastrand::Rng::with_seed(1),
            authors: (0..count).map(author).collect(),
            made: 0,
        }
    }

    pub(super) fn authors(&self) -> impl Iterator<Item = &str> {
        self.authors.iter().map(|(_, author, _)| author.as_str())
    }

    /// A comment. One in four is about a subject of its own.
    pub(super) fn note(&mut self, topic: String) -> Note {
        let subject = (self.random.u8(..4) == 0).then(|| self.letters(12));
        let author = self.random.usize(..self.authors.len());
        let (text, second) = (self.text(), FIRST_SECOND + self.made / IN_A_SECOND);
        self.made += 1;
        Note { author, topic, kind: "comment", subject, tag: None, parent: None, text, second }
    }

    /// Comments that go round the topics.
    pub(super) fn notes(&mut self, count: usize) -> Vec<Note> {
        (0..count).map(|number| self.note(topic(number))).collect()
    }

    pub(super) fn notes_in(&mut self, topic: &str, count: usize) -> Vec<Note> {
        (0..count).map(|_| self.note(topic.to_owned())).collect()
    }

    pub(super) fn letters(&mut self, count: usize) -> String {
        (0..count).map(|_| self.random.alphanumeric()).collect()
    }

    /// Words that are as unevenly common as in real text.
    fn text(&mut self) -> String {
        let mut text = String::new();
        while text.len() < TEXT_LEN {
            let least = 1 << self.random.u32(..VOCABULARY_BITS);
            text.extend([word(self.random.u32(least..2 * least)), " ".to_owned()]);
        }
        text.truncate(TEXT_LEN);
        text
    }

    /// Writes the canonical form directly. `Draft::sign` also parses and verifies its result,
    /// which would take minutes for a million records.
    pub(super) fn sign(&self, note: &Note) -> Signed {
        let Note { topic, kind, text, .. } = note;
        let (key, author, public) = &self.authors[note.author];
        let about = note.subject.as_ref().map_or_else(String::new, |subject| {
            format!(
                r#""record/about":[{{"resource/id":"https://example.org/{subject}","resource/kind":"url"}}],"#
            )
        });
        let at = Timestamp::from_second(note.second).expect("it is in this century");
        let start = format!(
            r#"{{"author/participant-id":"{}","authored/at":"{at}","content":{{"body":"{text}"}},"content/schema":"plain-comment.v1",{about}"#,
            author.as_str()
        );
        let parent =
            note.parent.map(|id| format!(r#""record/parent":"{id}","#)).unwrap_or_default();
        let tags =
            note.tag.as_ref().map(|tag| format!(r#""record/tags":["{tag}"],"#)).unwrap_or_default();
        let middle = format!(r#""record/kind":"{kind}",{parent}{tags}"schema":"agora-record.v1","#);
        let end = format!(r#""topic/key":"{topic}"}}"#);
        let id = Digest::of(format!("{start}{middle}{end}"));
        let start = format!(r#"{start}"record/id":"{id}",{middle}"#);
        let value = key.sign(format!("{start}{end}"));
        let text = format!(
            r#"{start}"signature":{{"alg":"ed25519","key/public":"{public}","value":"{value}"}},{end}"#
        );
        Signed { id, text }
    }
}

#[cfg(test)]
mod tests {
    use agora_core::VerifiedRecord;

    use super::*;

    #[test]
    fn records_are_sound_canonical_and_about_700_bytes() {
        let mut corpus = Corpus::new();
        let mut bytes = 0;
        for note in corpus.notes(40) {
            let Signed { id, text } = corpus.sign(&note);
            let record = VerifiedRecord::parse(text.as_bytes()).unwrap();
            assert_eq!((record.id(), record.canonical()), (id, &*text));
            bytes += text.len();
        }
        assert!((670..730).contains(&(bytes / 40)), "{bytes} bytes");
    }
}
