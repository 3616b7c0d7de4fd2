//! Moderation markers: signed recommendations to hide a record, or to show it again.

use jiff::Timestamp;

use crate::Record;
use crate::entry::{IndexEntry, Verdict};
use crate::shape::{self, Shape, object, required};

const SCHEMA: &str = "moderation-marker.v1";

/// What a marker needs in order to have an effect. Any other is stored like any record.
const EFFECTIVE: Shape = object(&[
    required("schema", Shape::OneOf(&[SCHEMA])),
    required("marker/action", Shape::OneOf(&["recommendation/hide", "recommendation/unhide"])),
    required("target", object(&[required("kind", Shape::OneOf(&["agora-record"]))])),
]);

impl Record {
    /// Whether it has a moderation marker's schema.
    pub fn is_marker(&self) -> bool {
        self.content_schema() == SCHEMA
    }
}

/// What `record` recommends, whoever wrote it. The envelope's author is the one who counts,
/// since only that name is proven.
pub(crate) fn verdict_of(record: &Record, entry: &IndexEntry) -> Option<Verdict> {
    if !record.is_marker() {
        return None;
    }
    let marker = record.content();
    EFFECTIVE.check(marker).ok()?;
    Some(Verdict {
        target: shape::parsed(&marker["target"], "id").ok()?,
        hide: marker["marker/action"] == "recommendation/hide",
        moderator: Some(entry.author),
        marker: Some(entry.id),
        delegation: entry.delegation,
        at: Timestamp::from_millisecond(record.authored_at().as_millisecond()).ok()?,
    })
}
