//! Making, listing and revoking named tokens. The gate asks for the operator's.

use std::sync::Arc;

use agora_core::ports::StoreError;
use agora_core::{
    Cause, Code, Digest, NamedToken, NamedTokens, Refusal, TokenName, TokenTable, b64, random_bytes,
};
use axum::body::Body;
use axum::extract::State;
use axum::http::StatusCode;
use axum::{Extension, Json};
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::error::Answer;
use super::extract::Segments;
use super::tokens::SaveTokens;
use super::visitor::Visitor;
use super::{Api, Routes, Shared};

const MAX_TOKENS: usize = 1000;
const MAX_REQUEST_BYTES: usize = 8 << 10;
/// Lets a scanner for secrets know one.
const SECRET_PREFIX: &str = "agora_";

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(list_tokens, create_token)).routes(routes!(revoke_token))
}

/// A named token, without its secret.
#[derive(ToSchema)]
#[schema(as = NamedToken)]
#[expect(dead_code, reason = "only the derived description is used")]
struct TokenBody {
    #[schema(pattern = "^[a-z0-9][a-z0-9._-]*$", max_length = 64)]
    name: String,
    /// Any of `read`, `write`, `sign`, `monitor`, `vault-read`, `vault-write` and `vault-delete`.
    allow: Vec<String>,
    /// The patterns of the topics that it may read, write or sign in. Without any, all.
    topics: Option<Vec<String>>,
    /// Its subjects in the vault. Without any, all.
    subjects: Option<Vec<String>>,
    #[schema(format = DateTime, read_only)]
    created_at: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct TokenList {
    #[schema(value_type = Vec<TokenBody>)]
    tokens: Vec<NamedToken>,
}

#[derive(Serialize, ToSchema)]
struct NewToken {
    #[serde(flatten)]
    #[schema(value_type = TokenBody)]
    limits: NamedToken,
    /// The secret, which the relay does not keep.
    token: String,
}

/// List the named tokens
#[utoipa::path(
    get, path = "/v1/agora/operator/tokens", tag = "operator", security(("token" = [])),
    responses((status = 200, description = "The tokens, by name", body = TokenList))
)]
async fn list_tokens(State(api): Shared) -> Json<TokenList> {
    let mut tokens: Vec<_> = api.relay.tokens().all().into_values().collect();
    tokens.sort_by(|one, other| one.name.cmp(&other.name));
    Json(TokenList { tokens })
}

/// Make a named token
///
/// A name that is taken gives 409.
#[utoipa::path(
    post, path = "/v1/agora/operator/tokens", tag = "operator", security(("token" = [])),
    request_body(content = TokenBody, example = json!({ "name": "sensor", "allow": ["write"], "topics": ["weather/*"] })),
    responses((status = 201, description = "The token", body = NewToken))
)]
async fn create_token(
    State(api): Shared,
    Extension(visitor): Extension<Visitor>,
    body: Body,
) -> Answer<(StatusCode, Json<NewToken>)> {
    let upload = api.upload(visitor.claimant(), body, MAX_REQUEST_BYTES).await?;
    let asked: NamedToken = upload.json()?;
    asked.check().map_err(|problem| Code::InvalidQuery.because(problem))?;
    let token = NamedToken { created_at: Some(api.relay.now()), ..asked };
    let secret = format!("{SECRET_PREFIX}{}", b64::encode(random_bytes::<32>()));
    let digest = Digest::of(&secret);
    let answer = NewToken { limits: token.clone(), token: secret };
    change(api, move |api, tokens, save| {
        let (mut table, name) = (tokens.all(), token.name.clone());
        if table.values().any(|other| other.name == name) {
            let message = format!("there is a token named {name}; revoke it, or take another name");
            return Err(Code::Conflict.because(message));
        }
        if table.len() >= MAX_TOKENS {
            return Err(Code::Conflict.because(format!("a relay has {MAX_TOKENS} tokens at most")));
        }
        table.insert(digest, token);
        save(&table).map_err(|error| unsaved("no token was made", &error))?;
        tokens.replace(table);
        api.report_saving(&Ok(()));
        tracing::info!(%name, "a token was made");
        Ok(())
    })
    .await?;
    Ok((StatusCode::CREATED, Json(answer)))
}

/// Revoke a named token
///
/// It stops counting at once, and the streams that it opened end.
#[utoipa::path(
    delete, path = "/v1/agora/operator/tokens/{name}", tag = "operator", security(("token" = [])),
    params(("name" = String, Path, example = "sensor")),
    responses((status = 204, description = "It is revoked"))
)]
async fn revoke_token(
    State(api): Shared,
    Segments(name): Segments<TokenName>,
) -> Answer<StatusCode> {
    change(api, move |api, tokens, save| {
        let (revoked, kept): (TokenTable, TokenTable) =
            tokens.all().into_iter().partition(|(_, token)| token.name == name);
        // First in memory, so that a full disk keeps no leaked token alive. The file is written
        // even for an unknown name, so that repeating the request mends it.
        tokens.replace(kept.clone());
        let saved = save(&kept);
        api.report_saving(&saved);
        let outcome = "the token is revoked only until a restart, so repeat this";
        saved.map_err(|error| unsaved(outcome, &error))?;
        if revoked.is_empty() {
            return Err(Code::NotFound.because(format!("there is no token named {name}")));
        }
        Ok(())
    })
    .await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Runs one change at a time, and to its end even if the caller goes away.
async fn change(
    api: Arc<Api>,
    edit: impl FnOnce(&Api, &NamedTokens, &SaveTokens) -> Result<(), Refusal> + Send + 'static,
) -> Answer<()> {
    let task = tokio::task::spawn_blocking(move || match &*api.tokens.save.lock() {
        Some(save) => edit(&api, api.relay.tokens(), save),
        None => Err(Code::NotFound.because("this relay keeps no named tokens")),
    });
    Ok(task.await.map_err(|_| StoreError::Closed)??)
}

impl Api {
    fn report_saving(&self, saved: &Result<(), String>) {
        let work = "A revoked token would count again after a restart, since saving the tokens";
        self.relay.health().report(Cause::ReloadFailed, work, saved);
    }
}

fn unsaved(outcome: &str, error: &str) -> Refusal {
    Code::Internal.because(format!("{outcome}: {error}"))
}
