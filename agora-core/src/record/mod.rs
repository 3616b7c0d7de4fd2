//! The envelope: reading a record, and proving who wrote it.

mod certificate;
mod delegation;
mod draft;
mod nym;
mod protection;
mod stamps;
#[cfg(test)]
mod tests;
mod verify;
mod withdrawal;

use std::ops::Range;

use jiff::Timestamp;
use serde_json::Value;

pub use self::certificate::NymCertificate;
pub use self::delegation::Delegation;
pub use self::draft::Draft;
pub(crate) use self::nym::NymProof;
pub(crate) use self::stamps::Stamps;
pub use self::verify::VerifiedRecord;
pub(crate) use self::withdrawal::WITHDRAWAL;
use crate::shape::{
    self, ANY_OBJECT, KIND, LANGUAGE, RECORD_REFERENCE, SCHEMA_NAME, SOME_TEXT, Shape,
    TRIMMED_LINE, UNBOUNDED, Violation, object, optional, required, set, text_like,
};
use crate::{Author, Code, Digest, PublicKey, RecordId, Refusal, Subject, Topic, json, subject};

/// The most that a record's canonical form may take, without stamps.
pub const MAX_RECORD_BYTES: usize = 48 * 1024;
/// The most that one record's text may take as it is submitted, indentation and all.
pub const MAX_RECORD_TEXT_BYTES: usize = 256 * 1024;

const SCHEMA: &str = "agora-record.v1";
const ID: &str = "record/id";
const AUTHOR: &str = "author/participant-id";
const AUTHORED_AT: &str = "authored/at";
const SIGNATURE: &str = "signature";
const KEY: &str = "key/public";
const DELEGATION: &str = "key/delegation";

/// Topic, author and time have validators of their own.
const ENVELOPE: Shape = object(&[
    required("schema", Shape::OneOf(&[SCHEMA])),
    required(ID, RECORD_REFERENCE),
    required("record/kind", KIND),
    required("content/schema", SCHEMA_NAME),
    required("content", ANY_OBJECT),
    optional("record/about", set(0, UNBOUNDED, &subject::SHAPE)),
    optional("record/parent", RECORD_REFERENCE),
    optional("record/supersedes", RECORD_REFERENCE),
    optional("record/policy", RECORD_REFERENCE),
    optional("record/tags", set(0, 32, &text_like(1, 64, &TRIMMED_LINE))),
    optional("record/lang", LANGUAGE),
    required(
        SIGNATURE,
        object(&[required("alg", Shape::OneOf(&["ed25519"])), required("value", SOME_TEXT)]),
    ),
]);

/// A well-formed record that nobody has vouched for yet: see [`Record::verify`].
#[derive(Debug, Clone)]
pub struct Record {
    /// An object, without stamps.
    members: Value,
    canonical: String,
    /// Where the `signature` member lies in `canonical`, with the comma after it.
    signature_span: Range<usize>,
    pub(crate) is_marked_protected: bool,
    stamps: Stamps,
    id: RecordId,
    topic: Topic,
    author: Author,
    authored_at: Timestamp,
    signer: PublicKey,
    delegation: Option<Delegation>,
    nym_proof: Option<NymProof>,
}

/// How one record points to another in its topic.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Relation {
    /// `record/parent`.
    Parent,
    /// `record/supersedes`.
    Supersedes,
    /// `record/policy`.
    Policy,
}

impl Relation {
    /// The member that holds the pointer.
    pub fn member(self) -> &'static str {
        match self {
            Self::Parent => "record/parent",
            Self::Supersedes => "record/supersedes",
            Self::Policy => "record/policy",
        }
    }
}

impl Record {
    /// Reads a record in any spelling, with or without a relay's stamps.
    pub fn parse(text: &[u8]) -> Result<Self, Refusal> {
        let Value::Object(members) = parse_bounded(text)? else {
            return Err(Code::InvalidEnvelope.because("a record must be a JSON object"));
        };
        Self::from_members(members, text.len())
    }

    fn from_members(mut members: json::Object, size_hint: usize) -> Result<Self, Refusal> {
        let stamps = Stamps::take(&mut members);
        let is_marked_protected = members.get(SIGNATURE).is_some_and(protection::is_marked);
        if let Some(Value::Object(signature)) = members.get_mut(SIGNATURE) {
            drop_unsigned_members(signature);
        }
        let mut canonical = String::with_capacity(size_hint);
        let (mut id_span, mut signature_span) = (0..0, 0..0);
        // Both sort before `topic/key`, so in a valid record a comma follows each.
        json::write_object(&mut canonical, &members, &mut |name, span| match name {
            ID => id_span = span.start..span.end + 1,
            SIGNATURE => signature_span = span.start..span.end + 1,
            _ => {}
        });
        if canonical.len() > MAX_RECORD_BYTES {
            return Err(Code::RecordTooLarge.because(format!(
                "the record's canonical form takes {} bytes; the limit is {MAX_RECORD_BYTES}",
                canonical.len()
            )));
        }

        let members = Value::Object(members);
        let invalid = |violation: Violation| Code::InvalidEnvelope.because(violation);
        ENVELOPE.check(&members).map_err(invalid)?;
        let topic = shape::parsed(&members, "topic/key").map_err(invalid)?;
        let author: Author = shape::parsed(&members, AUTHOR).map_err(invalid)?;
        let authored_at = shape::parsed_time(&members, AUTHORED_AT).map_err(invalid)?;
        let signature = &members[SIGNATURE];
        let signer = match signature.get(KEY) {
            Some(key) if key.as_str() != author.as_str().rsplit(':').next() => {
                shape::parsed(signature, KEY).map_err(|wrong| invalid(wrong.under(SIGNATURE)))?
            }
            _ => author.key(),
        };
        let text = canonical.as_bytes();
        Ok(Self {
            id: Digest::of_parts([
                &text[..id_span.start],
                &text[id_span.end..signature_span.start],
                &text[signature_span.end..],
            ]),
            delegation: signature.get(DELEGATION).map(Delegation::from_value).transpose()?,
            nym_proof: NymProof::read(&members, &author)?,
            members,
            canonical,
            signature_span,
            is_marked_protected,
            stamps,
            topic,
            author,
            authored_at,
            signer,
        })
    }

    /// The id that the record's content gives it, whatever it claims.
    pub fn id(&self) -> RecordId {
        self.id
    }

    /// Its `topic/key`.
    pub fn topic(&self) -> &Topic {
        &self.topic
    }

    /// Its `author/participant-id`.
    pub fn author(&self) -> &Author {
        &self.author
    }

    /// Its `authored/at`.
    pub fn authored_at(&self) -> Timestamp {
        self.authored_at
    }

    /// Its `record/kind`.
    pub fn kind(&self) -> &str {
        self.members["record/kind"].as_str().unwrap_or_default()
    }

    /// Its `content/schema`.
    pub fn content_schema(&self) -> &str {
        self.members["content/schema"].as_str().unwrap_or_default()
    }

    /// Its `content`, an object.
    pub fn content(&self) -> &Value {
        &self.members["content"]
    }

    /// The whole record without stamps, an object.
    pub fn members(&self) -> &Value {
        &self.members
    }

    /// Its `record/about`.
    pub fn subjects(&self) -> impl Iterator<Item = Subject> {
        self.members["record/about"].as_array().into_iter().flatten().map(Subject::from_checked)
    }

    /// The records that it points to.
    pub fn references(&self) -> impl Iterator<Item = (Relation, RecordId)> {
        let relations = [Relation::Parent, Relation::Supersedes, Relation::Policy];
        relations.into_iter().filter_map(|relation| Some((relation, self.reference(relation)?)))
    }

    /// The record that it points to in this way.
    pub fn reference(&self, relation: Relation) -> Option<RecordId> {
        let target = self.members[relation.member()].as_str()?;
        // The envelope admits pointers that are no digest. Such a target never arrives.
        Some(target.parse().unwrap_or_else(|_| Digest::of(target)))
    }

    /// Its `record/tags`.
    pub fn tags(&self) -> impl Iterator<Item = &str> {
        self.members["record/tags"].as_array().into_iter().flatten().filter_map(Value::as_str)
    }

    /// The delegation under which a proxy signed it.
    pub fn delegation(&self) -> Option<&Delegation> {
        self.delegation.as_ref()
    }

    pub(crate) fn nym_proof(&self) -> Option<&NymProof> {
        self.nym_proof.as_ref()
    }

    /// The canonical form without stamps: the author's bytes.
    pub fn canonical(&self) -> &str {
        &self.canonical
    }

    /// The canonical form with the stamps that it came with, on one line.
    pub fn to_line(&self) -> String {
        self.stamps.append_to(&self.canonical)
    }

    /// The `relay/hops` that it came with. Nothing signs this.
    pub fn hops(&self) -> u32 {
        self.stamps.hops()
    }

    /// Writes `canonical` anew after a change to the `signature` member.
    fn rewrite_signature(&mut self) {
        let member = format!("\"{SIGNATURE}\":{},", json::canonical(&self.members[SIGNATURE]));
        self.canonical.replace_range(self.signature_span.clone(), &member);
        self.signature_span.end = self.signature_span.start + member.len();
    }

    /// What the signature covers: the canonical form without `signature`.
    pub fn signing_text(&self) -> String {
        let Range { start, end } = self.signature_span;
        [&self.canonical[..start], &self.canonical[end..]].concat()
    }
}

fn parse_bounded(text: &[u8]) -> Result<Value, Refusal> {
    json::parse_within(text, MAX_RECORD_TEXT_BYTES)
}

/// Nothing signs the signature object, so anyone could have added these.
fn drop_unsigned_members(signature: &mut json::Object) {
    signature.retain(|name, _| ["alg", "value", KEY, DELEGATION].contains(&name.as_str()));
    if let Some(Value::Object(terms)) = signature.get_mut(DELEGATION) {
        terms.retain(|name, _| delegation::MEMBERS.contains(&name.as_str()));
    }
}
