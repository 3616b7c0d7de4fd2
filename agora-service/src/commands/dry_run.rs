//! What a dry run must remember, since the relay forgets each of its batches.

use std::collections::HashMap;

use agora_core::{Code, Fingerprint, Record, RecordId};
use agora_http::client::{Client, ClientError, Refused};
use reqwest::Method;

#[derive(Default)]
pub(super) struct DryRun {
    /// The records that would have been stored so far, each with its topic.
    stored: HashMap<RecordId, Fingerprint>,
}

impl DryRun {
    /// Whether `text` would be new after the records before it, given the relay's own `answer`.
    pub(super) fn correct(
        &mut self,
        text: &[u8],
        answer: Result<bool, Refused>,
    ) -> Result<bool, Refused> {
        let Ok(record) = Record::parse(text) else { return answer };
        let topic = record.topic().fingerprint();
        let lacks_only_an_earlier_one = |refused: &Refused| {
            let codes = [Code::DanglingParent, Code::DanglingSupersedes].map(Code::as_str);
            let mut named =
                record.references().filter(|(_, id)| refused.message.contains(&id.to_string()));
            codes.contains(&refused.code.as_str())
                && named.any(|(_, id)| self.stored.get(&id) == Some(&topic))
        };
        match answer {
            Ok(false) => Ok(false),
            Err(refused) if !lacks_only_an_earlier_one(&refused) => Err(refused),
            _ => Ok(self.stored.insert(record.id(), topic).is_none()),
        }
    }

    /// Fails as protecting a topic would, by a read that needs the same token.
    pub(super) async fn try_protecting(client: &Client) -> Result<(), ClientError> {
        client.call(|| client.request(Method::GET, &["operator", "tokens"])).await.map(drop)
    }

    /// The relay would refuse the mark of a topic that this run has left unprotected.
    pub(super) fn unmarked(text: Vec<u8>) -> Vec<u8> {
        Record::parse(&text).map_or(text, |record| record.to_line().into_bytes())
    }
}
