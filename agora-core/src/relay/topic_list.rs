//! The list of topics.

use serde::{Deserialize, Serialize};

use super::Relay;
use crate::ports::{TopicSummary, Which};
use crate::{Caller, Query, Refusal, Rights, Scope, Topic, TopicPattern, b64, cursor};

/// Bounds the work for one page, however many topics the caller may not see.
const MAX_READS: usize = 20;
const LEAST_READ: usize = 128;
const PURPOSE: &str = "topics";

/// One page of the list of topics.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct TopicList {
    /// In the order of their keys' bytes.
    pub topics: Vec<TopicSummary>,
    /// There if more may follow.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_cursor: Option<String>,
}

impl Relay {
    /// Topics whose keys begin with `prefix`, that hold records and that the caller may read.
    pub async fn topics(
        &self,
        prefix: &str,
        since: Option<&str>,
        limit: usize,
        caller: Caller,
    ) -> Result<TopicList, Refusal> {
        Query::check_limit(limit)?;
        // A stranger learns nothing of what is flagged, not even that it is there.
        let which = if caller.rights == Rights::Anonymous { Which::Shown } else { Which::All };
        let (pattern, key) =
            (TopicPattern::beginning(&Scope::check_prefix(prefix)?), &self.identity.key);
        let mut after: Option<Topic> =
            since.map(|since| cursor::unseal(since, PURPOSE, key)).transpose()?;
        let mut topics = Vec::new();
        let wanted = LEAST_READ.max(limit + 1);
        'reading: for _ in 0..MAX_READS {
            let found = self.store.topics(&pattern, which, after.as_ref(), wanted).await?;
            let is_last = found.len() < wanted;
            for summary in found {
                let readable = self.lets_read(&summary.topic, caller);
                if readable && topics.len() == limit {
                    break 'reading;
                }
                after = Some(summary.topic.clone());
                let protected = self.is_protected(&summary.topic);
                let shared = protected && self.lets_leave(&summary.topic);
                topics.extend(readable.then_some(TopicSummary { protected, shared, ..summary }));
            }
            if is_last {
                after = None;
                break;
            }
        }
        let keys: Vec<_> = topics.iter().map(|summary| summary.topic.clone()).collect();
        for (summary, sum) in topics.iter_mut().zip(self.store.sums(&keys).await?) {
            summary.fingerprint = Some(b64::encode(sum.fingerprint()));
        }
        Ok(TopicList { topics, next_cursor: after.map(|topic| cursor::seal(&topic, PURPOSE, key)) })
    }
}
