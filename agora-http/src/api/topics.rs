//! What there is to know about topics besides their records.

use agora_core::policy::TopicRetention;
use agora_core::{Parameters, Query, TopicList};
use axum::extract::State;
use axum::http::request::Parts;
use axum::{Extension, Json};
use serde_json::{Value, json};
use utoipa_axum::routes;

use super::bodies::{RetentionBody, SchemasBody, TopicListBody};
use super::error::Answer;
use super::extract::{self, Params, TopicInPath};
use super::openapi::{KeyParam, TopicListParams, TopicParam};
use super::visitor::Visitor;
use super::{Routes, Shared};

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_topics))
        .routes(routes!(retention))
        .routes(routes!(retention_by_query))
        .routes(routes!(list_schemas))
}

/// List topics
#[utoipa::path(
    get, path = "/v1/agora/topics", tag = "topics", params(TopicListParams),
    responses((status = 200, description = "A page of them", body = TopicListBody))
)]
async fn list_topics(
    State(api): Shared,
    Extension(visitor): Extension<Visitor>,
    request: Parts,
) -> Answer<Json<TopicList>> {
    let mut asked = Parameters::new(extract::pairs(&request));
    let prefix: String = asked.take("prefix")?.unwrap_or_default();
    let (since, limit) =
        (asked.take::<String>("since")?, asked.take("limit")?.unwrap_or(Query::DEFAULT_LIMIT));
    asked.check_names(|_| false)?;
    Ok(Json(api.relay.topics(&prefix, since.as_deref(), limit, visitor.caller).await?))
}

/// Read a topic's retention rules
#[utoipa::path(
    get, path = "/v1/agora/topics/{key}/retention", tag = "topics", params(KeyParam),
    responses((status = 200, description = "The tightest bounds; null where there is none", body = RetentionBody))
)]
async fn retention(
    State(api): Shared,
    Extension(visitor): Extension<Visitor>,
    TopicInPath(topic): TopicInPath,
) -> Answer<Json<TopicRetention>> {
    Ok(Json(api.relay.retention(&topic, visitor.caller)?))
}

/// Read a topic's retention rules, with the topic in the query string
#[utoipa::path(
    get, path = "/v1/agora/retention", tag = "topics", params(TopicParam),
    responses((status = 200, description = "The tightest bounds; null where there is none", body = RetentionBody))
)]
async fn retention_by_query(
    api: Shared,
    visitor: Extension<Visitor>,
    Params(TopicParam { topic }): Params<TopicParam>,
) -> Answer<Json<TopicRetention>> {
    retention(api, visitor, TopicInPath(extract::topic(&topic)?)).await
}

/// List the content schemas that this relay checks
#[utoipa::path(
    get, path = "/v1/agora/schemas", tag = "topics",
    responses((status = 200, description = "The schemas", body = SchemasBody))
)]
async fn list_schemas(State(api): Shared) -> Json<Value> {
    let describe = |(name, schema): (&str, Option<&Value>)| match schema {
        Some(schema) => json!({ "content/schema": name, "source": "operator", "schema": schema }),
        None => json!({ "content/schema": name, "source": "built-in" }),
    };
    Json(
        json!({ "schemas": api.relay.policy().contracts.names().map(describe).collect::<Value>() }),
    )
}
