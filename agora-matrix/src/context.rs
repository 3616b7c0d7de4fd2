//! What the transport's tasks share.

use std::sync::Arc;

use agora_core::ports::{Clock, Outbox};
use tokio::sync::Notify;

use crate::client::Homeserver;
use crate::config::Config;
use crate::contact::Contact;
use crate::rooms::Ledger;

pub(crate) struct Context {
    pub(crate) config: Config,
    pub(crate) homeserver: Homeserver,
    pub(crate) rooms: Ledger,
    pub(crate) outbox: Arc<dyn Outbox>,
    pub(crate) clock: Arc<dyn Clock>,
    pub(crate) contact: Contact,
    pub(crate) wake: Wakes,
}

#[derive(Default)]
pub(crate) struct Wakes {
    pub(crate) seeker: Notify,
    pub(crate) history: Notify,
}
