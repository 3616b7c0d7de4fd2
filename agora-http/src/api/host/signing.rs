//! Signing for callers who hold no key.

use agora_core::{Code, Delegation, Draft, MAX_RECORD_TEXT_BYTES, Rights, json};
use axum::Extension;
use axum::body::Body;
use axum::extract::State;
use serde_json::{Value, json};
use utoipa::ToSchema;
use utoipa_axum::routes;

use crate::api::bodies::RecordBody;
use crate::api::error::Answer;
use crate::api::visitor::Visitor;
use crate::api::{Routes, Shared, json_text};

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(sign))
}

#[derive(ToSchema)]
#[expect(dead_code, reason = "it describes the body, which `read_request` reads")]
struct SignRequest {
    /// A record. Its id and signature may be missing or placeholders.
    #[schema(value_type = Object)]
    record: Value,
    /// Only `{"kind":"primary-participant"}`, the default, is taken.
    #[schema(value_type = Option<Object>)]
    key_ref: Option<Value>,
    /// A delegation to the relay's `signing_key_file`. Its principal becomes the author.
    #[schema(value_type = Option<Object>)]
    key_delegation: Option<Value>,
    /// Passed on to the daemon, for a key that is locked.
    unlock_token: Option<String>,
}

/// The draft and the unlock token. By hand, because serde would give one member name in the record
/// a meaning of its own.
fn read_request(text: &[u8]) -> Answer<(Draft, Option<String>)> {
    let invalid = |problem| Code::InvalidEnvelope.because(problem);
    let mut request = json::parse(text)?;
    let record = request.get_mut("record").map(Value::take);
    let record = record.ok_or_else(|| invalid(r#"the body must be {"record":…}"#))?;
    let unlock_token = match &request["unlock_token"] {
        Value::Null => None,
        Value::String(token) => Some(token.clone()),
        _ => return Err(invalid("unlock_token must be a string").into()),
    };
    // Passed on, it would let a client sign with every key that the daemon holds.
    let (key_ref, primary) = (&request["key_ref"], json!({ "kind": "primary-participant" }));
    if !key_ref.is_null() && *key_ref != primary {
        let message = format!("this relay signs with one key: key_ref may only be {primary}");
        return Err(Code::SignerRefused.because(message).into());
    }
    let terms = Some(&request["key_delegation"]).filter(|terms| !terms.is_null());
    let delegation = terms.map(|terms| Delegation::parse(terms.to_string().as_bytes()));
    Ok((Draft::from_value(record)?.delegated(delegation.transpose()?), unlock_token))
}

/// Have a record signed
///
/// The Node's daemon signs, or the operator's `signing_key_file`. Nothing is signed that the relay
/// would refuse, and nothing is stored.
#[utoipa::path(
    post, path = "/v1/agora/records.sign", tag = "records", request_body = SignRequest,
    security(("token" = [])),
    responses((status = 200, description = "The finished record", body = RecordBody))
)]
async fn sign(State(api): Shared, Extension(visitor): Extension<Visitor>, body: Body) -> Answer {
    let signer = match api.host.signer.as_deref() {
        _ if visitor.caller.rights == Rights::Anonymous => {
            Err(Code::Unauthorized.because("signing needs the client token or the operator token"))
        }
        Some(signer) => Ok(signer),
        None => Err(Code::NotFound
            .because("this relay signs for nobody: it has no daemon and no signing_key_file")),
    }?;
    api.throttle.records.charge(visitor, 1)?;
    let upload = api.upload(visitor.claimant(), body, MAX_RECORD_TEXT_BYTES).await?;
    let (draft, unlock_token) = read_request(&upload.bytes)?;
    let record = api.relay.sign(draft, signer, unlock_token.as_deref(), visitor.caller).await?;
    Ok(json_text(record.canonical().to_owned()))
}
