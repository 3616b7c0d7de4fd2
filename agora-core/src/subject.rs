//! What a record is about.

use serde::Serialize;
use serde_json::json;

use crate::shape::{KIND, Shape, TRIMMED_LINE, object, required, text_like};
use crate::{Code, Fingerprint, Refusal, json};

pub(crate) const SHAPE: Shape = object(&[
    required("resource/kind", KIND),
    required("resource/id", text_like(1, 2048, &TRIMMED_LINE)),
]);

/// A thing outside Agora, such as a URL or a product code. Records name it in `record/about`.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize)]
pub struct Subject {
    #[serde(rename = "resource/kind")]
    kind: String,
    #[serde(rename = "resource/id")]
    id: String,
}

impl Subject {
    /// A subject to look records up by.
    pub fn new(kind: &str, id: &str) -> Result<Self, Refusal> {
        let subject = Self { kind: kind.to_owned(), id: json::nfc(id).into_owned() };
        SHAPE.check(&json!(subject)).map_err(|violation| Code::InvalidQuery.because(violation))?;
        Ok(subject)
    }

    /// From a value that has passed [`SHAPE`].
    pub(crate) fn from_checked(value: &serde_json::Value) -> Self {
        let text = |name: &str| value[name].as_str().unwrap_or_default().to_owned();
        Self { kind: text("resource/kind"), id: text("resource/id") }
    }

    /// Its `resource/kind`.
    pub fn kind(&self) -> &str {
        &self.kind
    }

    /// Its `resource/id`.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// What indexes know this subject by.
    pub fn fingerprint(&self) -> Fingerprint {
        Fingerprint::of("subject", [self.kind(), self.id()])
    }
}
