//! What a relay offers when an Orbiplex Node supervises it, and signing with a key that is not
//! the caller's.

mod channel;
mod handlers;
mod lifecycle;
mod signing;

use std::sync::Arc;

use agora_core::ports::Signer;
use agora_core::{Code, Refusal};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

pub use self::channel::{Channel, Launch};
pub use self::lifecycle::Lifecycle;
use super::Routes;
use crate::client::Daemon;

/// The relay's ties to a Node. The default has none.
#[derive(Default)]
pub struct Host {
    /// Offers the routes that the daemon calls.
    pub lifecycle: Option<Lifecycle>,
    /// The channel of a newer daemon, for the status.
    pub channel: Option<Arc<Channel>>,
    /// The daemon, for the state of the relay's passport.
    pub daemon: Option<Arc<Daemon>>,
    /// What `records.sign` signs with.
    pub signer: Option<Arc<dyn Signer>>,
}

impl Host {
    /// The status's `passport`. Only a `trusted` caller learns more than the states.
    pub(super) fn passport(&self, trusted: bool) -> Value {
        let passport = self.daemon.as_ref().map(|daemon| json!(daemon.passport()));
        let mut shown = match passport {
            None => json!({ "state": "standalone" }),
            Some(passport) if trusted => passport,
            Some(passport) => json!({ "state": passport["state"] }),
        };
        if let Some(channel) = &self.channel {
            shown["channel"] = if channel.is_attached() { "attached" } else { "detached" }.into();
        }
        shown
    }
}

pub(super) fn routes() -> Routes {
    Routes::new().merge(lifecycle::routes()).merge(handlers::routes()).merge(signing::routes())
}

/// A JSON body, through the strict reader, since it may hold a record or an entry.
fn read_body<T: DeserializeOwned>(text: &[u8]) -> Result<T, Refusal> {
    serde_path_to_error::deserialize(agora_core::json::parse(text)?).map_err(|error| {
        Code::InvalidQuery.because(format!("the body: {:.300}", error.to_string()))
    })
}
