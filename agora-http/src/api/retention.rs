//! Trying retention rules out. The gate asks for the operator token.

use agora_core::policy::Retention;
use agora_core::{Code, Forecast};
use axum::body::Body;
use axum::extract::State;
use axum::{Extension, Json};
use utoipa_axum::routes;

use self::described::{ForecastBody, RulesBody};
use super::error::Answer;
use super::visitor::Visitor;
use super::{Routes, Shared};

const MAX_RULES_BYTES: usize = 1 << 20;

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(plan_retention))
}

/// Ask what retention rules would evict
///
/// The body is the configuration's `[retention]` table as JSON, of 1 MiB at most. Nothing is changed.
#[utoipa::path(
    post, path = "/v1/agora/operator/retention/plan", tag = "operator", security(("token" = [])),
    request_body(content = RulesBody, example = json!({ "rules": [{ "topic": "logs/*", "max_age": "30d" }] })),
    responses((status = 200, description = "What a sweep would evict now", body = ForecastBody))
)]
async fn plan_retention(
    State(api): Shared,
    Extension(visitor): Extension<Visitor>,
    body: Body,
) -> Answer<Json<Forecast>> {
    let upload = api.upload(visitor.claimant(), body, MAX_RULES_BYTES).await?;
    let rules: Retention = upload.json()?;
    rules.check().map_err(|problem| Code::InvalidQuery.because(problem))?;
    Ok(Json(api.relay.forecast(&rules).await?))
}

#[expect(dead_code, reason = "only the derived descriptions are used")]
mod described {
    use utoipa::ToSchema;

    #[derive(ToSchema)]
    #[schema(as = RetentionRules)]
    pub(super) struct RulesBody {
        /// For all records together, such as `20 GiB`.
        max_bytes: Option<String>,
        #[schema(nullable = false)]
        rules: Option<Vec<RetentionRule>>,
    }

    /// Bounds for each topic that matches.
    #[derive(ToSchema)]
    pub(super) struct RetentionRule {
        /// A topic key, or a prefix and `*`.
        #[schema(nullable = false)]
        topic: Option<String>,
        kind: Option<String>,
        /// From receipt, such as `30d`.
        #[schema(nullable = false)]
        max_age: Option<String>,
        max_count: Option<u64>,
        max_bytes: Option<String>,
        #[schema(nullable = false)]
        pin_by_kind: Option<Vec<String>>,
    }

    #[derive(ToSchema)]
    #[schema(as = Forecast)]
    pub(super) struct ForecastBody {
        evicted: Amount,
        held: Amount,
        /// The 1,000 that would lose the most bytes, in that order.
        topics: Vec<TopicForecast>,
        /// How many more would lose records.
        unlisted_topics: u64,
    }

    #[derive(ToSchema)]
    pub(super) struct TopicForecast {
        #[schema(rename = "topic/key")]
        topic: String,
        evicted: Amount,
        held: Amount,
        /// Of those that would go.
        #[schema(format = DateTime)]
        newest_received_at: String,
    }

    #[derive(ToSchema)]
    pub(super) struct Amount {
        records: u64,
        /// Of their canonical forms.
        bytes: u64,
    }
}
