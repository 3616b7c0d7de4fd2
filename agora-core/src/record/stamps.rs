//! The three members that a relay adds to a record, and that nothing signs.

use jiff::Timestamp;
use serde_json::Value;

use crate::{json, time};

const NAMES: [&str; 3] = ["relay/received-at", "relay/id", "relay/hops"];

/// Values for [`NAMES`], in that order.
#[derive(Debug, Clone)]
pub(crate) struct Stamps([Option<Value>; 3]);

impl Stamps {
    pub(crate) fn new(received_at: Timestamp, relay_id: &str, hops: u32) -> Self {
        Self([time::format(received_at).into(), relay_id.into(), hops.into()].map(Some))
    }

    pub(super) fn take(members: &mut json::Object) -> Self {
        Self(NAMES.map(|name| members.remove(name)))
    }

    pub(super) fn hops(&self) -> u32 {
        let [.., hops] = &self.0;
        let hops = hops.as_ref().and_then(Value::as_u64).unwrap_or_default();
        hops.try_into().unwrap_or(u32::MAX)
    }

    /// `canonical` with the stamps at its end, so that the author's bytes stay in one piece.
    pub(crate) fn append_to(&self, canonical: &str) -> String {
        let mut line = String::with_capacity(canonical.len() + 128);
        line.push_str(canonical.strip_suffix('}').unwrap_or(canonical));
        for (name, value) in NAMES.iter().zip(&self.0) {
            if let Some(value) = value {
                line.push(',');
                json::write_string(&mut line, name);
                line.push(':');
                line.push_str(&json::canonical(value));
            }
        }
        line.push('}');
        line
    }
}
