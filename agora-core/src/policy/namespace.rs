//! The prefixes of topic keys that carry a rule of their own.

use super::AclRule;
use crate::{Author, Code, Refusal, Topic};

/// Without an `author`, it refuses only what it would refuse to any.
pub(super) fn check(
    topic: &Topic,
    author: Option<&Author>,
    rule: Option<&AclRule>,
    enforced: bool,
) -> Result<(), Refusal> {
    if topic.is_private() {
        return Err(Code::PrivateNamespace.because("a topic/key under private/ is never relayed"));
    }
    let key = topic.as_str();
    let owner = key.split_once('/').map_or(key, |(owner, _)| owner);
    let is_another = author.is_some_and(|author| owner != author.as_str());
    let problem = if owner.starts_with("participant:did:key:") && is_another {
        "only the participant that the topic/key names may write here"
    } else if owner.starts_with("node:") && rule.is_none_or(|rule| rule.authors.is_none()) {
        "a topic/key under node: takes only the authors that an ACL rule names, and none does"
    } else {
        return Ok(());
    };
    if enforced { Err(Code::OwnerMismatch.because(problem)) } else { Ok(()) }
}
