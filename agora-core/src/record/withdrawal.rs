//! The record by which an author takes others back.

use serde_json::json;

use super::{Draft, Record};
use crate::shape::{Pattern, Shape, UNBOUNDED, list, object, optional, required, text, text_like};
use crate::{RecordId, Topic};

const KIND: &str = "withdrawal";
const ID: Pattern =
    Pattern { description: "a record id", matches: |text| text.parse::<RecordId>().is_ok() };
const CONTENT: Shape = object(&[
    required("records", list(1, Draft::MAX_WITHDRAWN, &text_like(1, UNBOUNDED, &ID))),
    optional("reason", text(0, UNBOUNDED)),
]);

/// Its `content/schema`, and what that asks.
pub(crate) const WITHDRAWAL: (&str, &Shape) = ("record-withdrawal.v1", &CONTENT);

impl Draft {
    /// The most records that one withdrawal names.
    pub const MAX_WITHDRAWN: usize = 256;

    /// A withdrawal of the signer's own `records` in `topic`.
    pub fn withdrawal(topic: &Topic, records: &[RecordId], reason: Option<&str>) -> Self {
        let mut content = json!({ "records": records });
        if let Some(reason) = reason {
            content["reason"] = reason.into();
        }
        Self::new(topic, KIND, WITHDRAWAL.0, content)
    }
}

impl Record {
    /// Whether it has both a withdrawal's kind and its schema.
    pub fn is_withdrawal(&self) -> bool {
        self.kind() == KIND && self.content_schema() == WITHDRAWAL.0
    }

    /// The records that it names, if it is a withdrawal in due form.
    pub fn withdrawn_ids(&self) -> Vec<RecordId> {
        if !self.is_withdrawal() || CONTENT.check(self.content()).is_err() {
            return Vec::new();
        }
        serde_json::from_value(self.content()["records"].clone()).unwrap_or_default()
    }
}
