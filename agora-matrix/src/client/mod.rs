//! The Client-Server API, as far as a relay needs it. Nothing here retries, but with a renewed token.

mod failure;
mod homeserver;
mod rooms;
mod timeline;

pub use self::failure::Failure;
pub use self::homeserver::{Homeserver, Login, Renewal};
pub(crate) use self::rooms::{ROOM_VERSION, alias};
pub(crate) use self::timeline::{Detail, Event, Page, SyncReply};
