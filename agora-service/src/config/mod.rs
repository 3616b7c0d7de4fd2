//! The relay's configuration.

mod layers;
mod peers;
mod policy;
mod settings;
mod witnesses;

pub(crate) use self::layers::Sources;
pub(crate) use self::peers::PeerSettings;
pub(crate) use self::settings::{Backend, DEFAULT_DATA_DIR, Role, Settings};
