//! A selection as a request.

use agora_core::{Clock, KeyProof, ProvenRequest, Query, Scope, SecretKey, SystemClock, Use};
use reqwest::{Method, RequestBuilder};

use super::{Client, ClientError, fits_in_a_path};
use crate::KEY_PROOF_HEADER;

impl Client {
    /// Proves to hold `key` wherever a selection gathers an author's records across topics.
    #[must_use]
    pub fn with_author_key(self, key: SecretKey) -> Self {
        Self { author_key: Some(key), ..self }
    }

    /// What makes the request. Each gets a new proof, since the relay may have spent the last.
    pub(super) async fn selecting(
        &self,
        query: &Query,
        purpose: Use,
    ) -> Result<impl Fn() -> RequestBuilder, ClientError> {
        let prover = match (&self.author_key, query.gathered_authors().first()) {
            (Some(key), Some(author)) => {
                Some((key, author.listing_resource(), self.relay_key().await?))
            }
            _ => None,
        };
        let mut path = match &query.scope {
            Scope::Author(author) => vec!["authors", author.as_str()],
            Scope::Topic(topic) if fits_in_a_path(topic.as_str()) => vec!["topics", topic.as_str()],
            Scope::Subject(about) if fits_in_a_path(about.id()) => {
                vec!["about", about.kind(), about.id()]
            }
            _ => Vec::new(),
        };
        // The parameters begin with the scope's.
        let (parameters, in_path) = (query.parameters(purpose), path.len().saturating_sub(1));
        path.push(match purpose {
            Use::Page => "records",
            Use::Count => "count",
            Use::Stream => "subscribe",
        });
        Ok(move || {
            let request = self.request(Method::GET, &path).query(&parameters.pairs()[in_path..]);
            let Some((key, resource, relay)) = &prover else { return request };
            let asked = ProvenRequest { relay: *relay, method: "GET", resource, body: b"" };
            request
                .header(KEY_PROOF_HEADER, KeyProof::new(key, asked, SystemClock.now()).to_string())
        })
    }
}
