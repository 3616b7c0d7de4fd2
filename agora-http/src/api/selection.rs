//! What pages, counts and streams share: a selection, named by a path and by parameters.

use std::collections::HashMap;
use std::sync::Arc;

use agora_core::{Code, Parameters, Query, Rights, Scope, Subject, Use};
use axum::extract::{FromRequestParts, Path};
use axum::http::request::Parts;
use utoipa::IntoParams;
use utoipa::openapi::path::{Parameter, ParameterIn};
use utoipa_axum::router::UtoipaMethodRouter;

use super::error::{Answer, ApiError};
use super::openapi::{AuthorParam, KeyParam, ScopeParams, SubjectParams};
use super::visitor::Visitor;
use super::{Api, PREFIX, Routes, extract};

/// The route as it is declared, with its scope in parameters, and again under each scope's path.
pub(super) fn in_every_scope(declared: &UtoipaMethodRouter<Arc<Api>>) -> Routes {
    let scopes: [(&str, &str, Vec<Parameter>); 4] = [
        ("", "", ScopeParams::into_params(|| Some(ParameterIn::Query))),
        ("topics/{key}/", "topic_", KeyParam::into_params(|| None)),
        ("about/{kind}/{id}/", "subject_", SubjectParams::into_params(|| None)),
        ("authors/{author}/", "author_", AuthorParam::into_params(|| None)),
    ];
    scopes.into_iter().fold(Routes::new(), |routes, (folder, name, own)| {
        let (schemas, mut paths, handlers) = declared.clone();
        for (path, mut item) in std::mem::take(&mut paths.paths) {
            for operation in [&mut item.get, &mut item.post].into_iter().flatten() {
                operation.operation_id.get_or_insert_default().insert_str(0, name);
                let parameters = operation.parameters.get_or_insert_default();
                parameters.splice(..0, own.iter().cloned().map(Into::into));
            }
            paths.paths.insert(path.replace(PREFIX, &format!("{PREFIX}{folder}")), item);
        }
        routes.routes((schemas, paths, handlers))
    })
}

/// A request for a selection.
pub(super) struct Asked {
    pub(super) parameters: Parameters,
    pub(super) visitor: Visitor,
    /// Read only if it is needed.
    key_proof: Answer<Option<agora_core::KeyProof>>,
}

impl<S: Send + Sync> FromRequestParts<S> for Asked {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Answer<Self> {
        let in_topic =
            parts.uri.path().strip_prefix(PREFIX).is_some_and(|rest| rest.starts_with("topics/"));
        let code = if in_topic { Code::InvalidTopicKey } else { Code::InvalidQuery };
        let path = Path::<HashMap<String, String>>::from_request_parts(parts, state).await;
        let Path(path) = path.map_err(|_| code.because("the path is not UTF-8"))?;
        let scope = match ["key", "kind", "id", "author"].map(|name| path.get(name)) {
            [Some(key), ..] => Some(Scope::Topic(extract::topic(key)?)),
            [_, Some(kind), Some(id), _] => Some(Scope::Subject(Subject::new(kind, id)?)),
            [.., Some(author)] => {
                Some(Scope::Author(author.parse().map_err(|error| code.because(error))?))
            }
            _ => None,
        };
        let mut parameters = Parameters::new(extract::pairs(parts));
        if let Some(scope) = scope {
            parameters = parameters.within(&scope)?;
        }
        let visitor = *parts.extensions.get().expect("the gate adds it");
        Ok(Self { parameters, visitor, key_proof: extract::key_proof(&parts.headers) })
    }
}

impl Asked {
    /// The selection, if the visitor has the right to it.
    pub(super) fn open(self, api: &Api, purpose: Use) -> Answer<(Query, Parameters)> {
        let Self { parameters, visitor, key_proof } = self;
        let query = parameters.to_query(purpose)?;
        if let [author, others @ ..] = query.gathered_authors()
            && visitor.caller.rights != Rights::Operator
        {
            let proof = key_proof?.filter(|_| others.iter().all(|other| other == author));
            let proof = proof.ok_or_else(|| {
                Code::Unauthorized.because(
                    "an author's records across topics need an Agora-Key-Proof by that author, \
                     or the operator token",
                )
            })?;
            let resource = author.listing_resource();
            api.relay.spend_proof(
                &proof,
                author.key(),
                "GET",
                &resource,
                b"",
                visitor.claimant(),
            )?;
        }
        Ok((query, parameters))
    }
}
