//! Making a record.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{AUTHOR, AUTHORED_AT, DELEGATION, ID, KEY, Record, SCHEMA, SIGNATURE, Stamps};
use crate::{
    Author, Code, Delegation, Digest, PublicKey, Refusal, Relation, SecretKey, Signature, Topic,
    VerifiedRecord, json, shape, time,
};

/// The members of a record that is not signed yet.
///
/// Signing fills in `schema`, `author/participant-id` and `authored/at` where they are missing,
/// and replaces any id, signature and stamps.
#[derive(Debug, Clone)]
pub struct Draft {
    members: json::Object,
    delegation: Option<Delegation>,
}

impl Draft {
    /// A record of any kind. `content` must be an object.
    pub fn new(topic: &Topic, kind: &str, content_schema: &str, content: Value) -> Self {
        Self { members: json::Object::new(), delegation: None }
            .with("topic/key", topic.as_str())
            .with("record/kind", kind)
            .with("content/schema", content_schema)
            .with("content", content)
    }

    /// A plain comment.
    pub fn comment(topic: &Topic, text: &str) -> Self {
        Self::new(topic, "comment", "plain-comment.v1", json!({ "body": text }))
    }

    /// A revision of `record` with other `content`. It keeps the kind, the schema, the subjects,
    /// the parent and the tags.
    pub fn revision(record: &Record, content: Value) -> Self {
        let draft = Self::new(record.topic(), record.kind(), record.content_schema(), content);
        let kept = ["record/about", "record/parent", "record/policy", "record/tags", "record/lang"];
        let kept = kept.into_iter().filter_map(|name| Some((name, record.members.get(name)?)));
        kept.fold(draft, |draft, (name, value)| draft.with(name, value.clone()))
            .with(Relation::Supersedes.member(), json!(record.id()))
    }

    /// Reads a draft in any spelling.
    pub fn parse(text: &[u8]) -> Result<Self, Refusal> {
        Self::from_value(super::parse_bounded(text)?)
    }

    /// A draft with the members of `value`.
    pub fn from_value(value: Value) -> Result<Self, Refusal> {
        match value {
            Value::Object(members) => Ok(Self { members, delegation: None }),
            _ => Err(Code::InvalidEnvelope.because("a draft must be a JSON object")),
        }
    }

    /// Sets a member of the envelope.
    #[must_use]
    pub fn with(mut self, member: &str, value: impl Into<Value>) -> Self {
        self.members.insert(member.to_owned(), value.into());
        self
    }

    pub(super) fn member(&self, name: &str) -> Option<&Value> {
        self.members.get(name)
    }

    /// The author that it names.
    pub(crate) fn author(&self) -> Result<Author, Refusal> {
        shape::parsed(&self.members.clone().into(), AUTHOR)
            .map_err(|wrong| Code::InvalidEnvelope.because(wrong))
    }

    /// Makes the delegation's principal the author. Its proxy must then sign.
    #[must_use]
    pub fn delegated(self, delegation: Option<Delegation>) -> Self {
        Self { delegation, ..self }
    }

    /// Finishes, signs and verifies the record.
    pub fn sign(self, key: &SecretKey, now: Timestamp) -> Result<VerifiedRecord, Refusal> {
        let record = self.prepare(key.public(), now)?;
        let signature = key.sign(record.signing_text());
        record.with_signature(signature)
    }

    /// Finishes the record but for its signature, for a key that is held elsewhere. The result
    /// has its final size. Have [`Record::signing_text`] signed, then call
    /// [`Record::with_signature`].
    pub fn prepare(self, signer: PublicKey, now: Timestamp) -> Result<Record, Refusal> {
        let Self { mut members, delegation } = self;
        let author = Author::participant(delegation.as_ref().map_or(signer, Delegation::principal));
        members.entry("schema").or_insert(SCHEMA.into());
        members.entry(AUTHOR).or_insert(author.as_str().into());
        members.entry(AUTHORED_AT).or_insert(time::format(now).into());
        Stamps::take(&mut members);
        let id = Digest::of(json::canonical_without(&members, &[ID, SIGNATURE]));
        let mut signature = json!({ "alg": "ed25519", "value": Signature([0; 64]), KEY: signer });
        if let Some(delegation) = delegation {
            signature[DELEGATION] = delegation.to_value();
        }
        members.insert(ID.to_owned(), json!(id));
        members.insert(SIGNATURE.to_owned(), signature);
        // Through text, so that values made by a program meet the same reader as any others.
        Record::parse(Value::Object(members).to_string().as_bytes())
    }
}

impl Record {
    /// Puts `signature` in place, and verifies the result.
    pub fn with_signature(mut self, signature: Signature) -> Result<VerifiedRecord, Refusal> {
        self.members[SIGNATURE]["value"] = json!(signature);
        self.rewrite_signature();
        self.verify()
    }
}
