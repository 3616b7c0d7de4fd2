//! The prefixes of topic keys that carry a rule of their own.

use super::AclRule;
use crate::{Code, Record, Refusal};

pub(super) fn check(
    record: &Record,
    rule: Option<&AclRule>,
    enforced: bool,
) -> Result<(), Refusal> {
    let key = record.topic().as_str();
    if record.topic().is_private() {
        return Err(Code::PrivateNamespace.because("a topic/key under private/ is never relayed"));
    }
    let owner = key.split_once('/').map_or(key, |(owner, _)| owner);
    let problem = if owner.starts_with("participant:did:key:") && owner != record.author().as_str()
    {
        "only the participant that the topic/key names may write here"
    } else if owner.starts_with("node:") && rule.is_none_or(|rule| rule.authors.is_none()) {
        "a topic/key under node: takes only the authors that an ACL rule names, and none does"
    } else {
        return Ok(());
    };
    if enforced { Err(Code::OwnerMismatch.because(problem)) } else { Ok(()) }
}
