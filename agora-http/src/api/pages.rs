//! Pages of a topic, a subject or an author.

use agora_core::{Author, Code, Filter, Query, Rights, Scope, Subject};
use axum::Extension;
use axum::extract::State;
use axum::http::HeaderMap;
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::error::Answer;
use super::extract::{self, Params, Segments, TopicInPath};
use super::openapi::{KeyParam, PageBody};
use super::visitor::Visitor;
use super::{Api, Routes, Shared, json_text};

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(topic_page))
        .routes(routes!(subject_page))
        .routes(routes!(author_page))
        .routes(routes!(page_by_query))
}

/// An unknown name is refused: a mistyped filter would otherwise give the wrong records.
#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct PageParams {
    /// A cursor from an earlier page of the same topic, subject or author.
    since: Option<String>,
    /// The most records to return: 100 by default.
    #[param(minimum = 1, maximum = 500)]
    limit: Option<usize>,
    /// Only this `record/kind`.
    kind: Option<String>,
    /// With `about_id`: only records about this subject.
    about_kind: Option<String>,
    /// With `about_kind`.
    about_id: Option<String>,
    /// In a topic: only this author's records.
    #[param(value_type = Option<String>)]
    author: Option<Author>,
    /// In a topic: start this many records before `since`, or else before the end.
    #[param(maximum = 500)]
    back: Option<usize>,
    /// Also records that are flagged `clock_skew`, `revoked` or `hidden`.
    include_flagged: Option<bool>,
    #[param(ignore)]
    topic: Option<String>,
}

impl PageParams {
    fn take_subject(&mut self) -> Answer<Option<Subject>> {
        match (self.about_kind.take(), self.about_id.take()) {
            (None, None) => Ok(None),
            (Some(kind), Some(id)) => Ok(Some(Subject::new(&kind, &id)?)),
            _ => Err(Code::InvalidQuery.because("about_kind and about_id go together").into()),
        }
    }

    async fn answer(mut self, api: &Api, scope: Scope, visitor: Visitor) -> Answer {
        if self.topic.is_some() {
            return Err(Code::InvalidQuery.because("topic does not apply to this route").into());
        }
        let about = self.take_subject()?;
        let defaults = Query::new(scope);
        let query = Query {
            filter: Filter { kind: self.kind, about, author: self.author },
            since: self.since,
            back: self.back,
            limit: self.limit.unwrap_or(defaults.limit),
            include_flagged: self.include_flagged.unwrap_or(defaults.include_flagged),
            ..defaults
        };
        let _turn = api.throttle.pages.wait(visitor.claimant()).await?;
        Ok(json_text(api.relay.page(&query, visitor.caller).await?.to_json()))
    }
}

/// Read a page of a topic
///
/// Oldest first, in the order of admission. An unknown topic is an empty page.
#[utoipa::path(
    get, path = "/v1/agora/topics/{key}/records", tag = "pages", params(KeyParam, PageParams),
    responses((status = 200, description = "The page", body = PageBody))
)]
async fn topic_page(
    State(api): Shared,
    Extension(visitor): Extension<Visitor>,
    TopicInPath(topic): TopicInPath,
    Params(params): Params<PageParams>,
) -> Answer {
    params.answer(&api, Scope::Topic(topic), visitor).await
}

/// Read a page about a subject, across topics
#[utoipa::path(
    get, path = "/v1/agora/about/{kind}/{id}/records", tag = "pages",
    params(
        ("kind" = String, Path, description = "The subject's `resource/kind`"),
        ("id" = String, Path, description = "The subject's `resource/id`"),
        PageParams,
    ),
    responses((status = 200, description = "The page", body = PageBody))
)]
async fn subject_page(
    State(api): Shared,
    Extension(visitor): Extension<Visitor>,
    Segments((kind, id)): Segments<(String, String)>,
    Params(params): Params<PageParams>,
) -> Answer {
    params.answer(&api, Scope::Subject(Subject::new(&kind, &id)?), visitor).await
}

/// Read a page, with the topic or the subject in the query string
///
/// For keys such as `..`, which URL libraries rewrite in a path.
#[utoipa::path(
    get, path = "/v1/agora/records", tag = "pages",
    params(("topic" = Option<String>, Query, description = "The topic key"), PageParams),
    responses((status = 200, description = "The page", body = PageBody))
)]
async fn page_by_query(
    State(api): Shared,
    Extension(visitor): Extension<Visitor>,
    Params(mut params): Params<PageParams>,
) -> Answer {
    let scope = match params.topic.take() {
        Some(key) => Scope::Topic(extract::topic(&key)?),
        None => Scope::Subject(params.take_subject()?.ok_or_else(|| {
            Code::InvalidQuery.because("give topic, or about_kind with about_id")
        })?),
    };
    params.answer(&api, scope, visitor).await
}

/// Read a page of one author's records, across topics
///
/// For the author, who shows an `Agora-Key-Proof` for the resource `author:<author id>`, and for
/// the operator. Nobody else can gather what one person wrote.
#[utoipa::path(
    get, path = "/v1/agora/authors/{author}/records", tag = "pages",
    params(
        ("author" = String, Path, description = "The author id"),
        ("Agora-Key-Proof" = Option<String>, Header, description = "Proof of the author's key"),
        PageParams,
    ),
    responses((status = 200, description = "The page", body = PageBody))
)]
async fn author_page(
    State(api): Shared,
    Extension(visitor): Extension<Visitor>,
    Segments(author): Segments<Author>,
    Params(params): Params<PageParams>,
    headers: HeaderMap,
) -> Answer {
    if visitor.caller.rights != Rights::Operator {
        let proof = extract::key_proof(&headers)?.ok_or_else(|| {
            Code::Unauthorized
                .because("an author's listing needs an Agora-Key-Proof by that author")
        })?;
        let resource = author.listing_resource();
        api.relay.spend_proof(&proof, author.key(), "GET", &resource, b"", visitor.claimant())?;
    }
    params.answer(&api, Scope::Author(author), visitor).await
}
