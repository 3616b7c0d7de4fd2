//! `agora tail`.

use agora_core::Topic;
use agora_http::client::StreamEvent;

use super::connection::Connection;
use super::display::Format;
use crate::output;

/// Print new records as they arrive, verifying each. It reconnects, and misses nothing meanwhile
#[derive(Debug, clap::Args)]
pub(crate) struct Tail {
    /// One topic key, or up to 32
    #[arg(required = true)]
    topics: Vec<Topic>,
    /// First print what came after this cursor
    #[arg(long, value_name = "CURSOR", allow_hyphen_values = true)]
    since: Option<String>,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    connection: Connection,
}

impl Tail {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        let mut follower = self.connection.client()?.follow(self.topics, self.since);
        let mut is_interrupted = false;
        loop {
            match follower.next().await? {
                StreamEvent::Record(record) => self.format.record(&record, &[])?,
                StreamEvent::Pruned => {
                    output::notice("retention removed records before they were read");
                }
                StreamEvent::Connected if is_interrupted => {
                    is_interrupted = false;
                    output::notice("connected");
                }
                StreamEvent::Interrupted(error) if !is_interrupted => {
                    is_interrupted = true;
                    output::notice(format_args!("{error}; trying again"));
                }
                StreamEvent::Connected | StreamEvent::Interrupted(_) => {}
            }
        }
    }
}
