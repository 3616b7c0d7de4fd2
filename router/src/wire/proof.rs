//! Request signatures: the one profile of RFC 9421 that the protocol allows.
//!
//! Every field of the profile has a single spelling. So a verifier picks out the three values that
//! vary, writes the fields as a signer would, and compares.

use std::io::Write;
use std::ops::RangeInclusive;

use agora_crypto::sha256;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::header::{AUTHORIZATION, CONTENT_TYPE, HOST};
use http::{HeaderMap, HeaderName, HeaderValue};

use super::{Route, VERSION_FIELD};
use crate::version::WireVersion;
use crate::{PrivateKey, PublicKey, base64url};

const CONTENT_DIGEST: HeaderName = HeaderName::from_static("content-digest");
const SIGNATURE_INPUT: HeaderName = HeaderName::from_static("signature-input");
const SIGNATURE: HeaderName = HeaderName::from_static("signature");
const LABEL: &str = "sharness=";
const COMPONENTS: &str =
    r#""@method" "@authority" "@path" "@query" "content-digest" "content-type" "sharness-version""#;

const MAX_LIFETIME_SECONDS: i64 = 300;
/// How far a signer's clock may run ahead.
const MAX_LEAD_SECONDS: i64 = 5;

pub(crate) type Nonce = [u8; 16];

/// A request could not be signed: no random nonce was to be had, or a covered field is missing.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("cannot sign the request")]
pub struct SigningError;

/// A true and timely signature. It authenticates only once its nonce has been claimed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Proof {
    pub(crate) nonce: Nonce,
    /// The last Unix second in which it holds.
    pub(crate) expires: i64,
}

/// The fields that every request has, signed or not.
pub(crate) fn plain_fields(host: HeaderValue, version: WireVersion) -> HeaderMap {
    HeaderMap::from_iter([
        (HOST, host),
        (CONTENT_TYPE, HeaderValue::from_static("application/json")),
        (VERSION_FIELD, HeaderValue::from_static(version.as_str())),
    ])
}

/// Whether any field that belongs to a signed request is present.
pub(crate) fn is_attempted(fields: &HeaderMap) -> bool {
    [CONTENT_DIGEST, SIGNATURE_INPUT, SIGNATURE, AUTHORIZATION]
        .iter()
        .any(|name| fields.contains_key(name))
}

/// Adds a digest and a signature, under a fresh nonce, to `fields`.
pub(crate) fn sign(
    route: Route,
    mut fields: HeaderMap,
    body: &[u8],
    key: &PrivateKey,
    window: &RangeInclusive<i64>,
) -> Result<HeaderMap, SigningError> {
    let field = |text: String| HeaderValue::try_from(text).map_err(|_| SigningError);
    let mut nonce = Nonce::default();
    getrandom::fill(&mut nonce).map_err(|_| SigningError)?;
    let parameters = parameters(route, key.public_key(), window, &nonce);
    fields.insert(CONTENT_DIGEST, field(content_digest(body))?);
    let signature = key.sign(&signature_base(route, &fields, &parameters).ok_or(SigningError)?);
    fields.insert(SIGNATURE_INPUT, field(format!("{LABEL}{parameters}"))?);
    fields.insert(SIGNATURE, field(format!("{LABEL}:{}:", STANDARD.encode(signature)))?);
    Ok(fields)
}

/// Checks that `key` signed this very request, for a window that includes the Unix second `now`.
pub(crate) fn verify(
    route: Route,
    fields: &HeaderMap,
    body: &[u8],
    key: &PublicKey,
    now: i64,
) -> Option<Proof> {
    let labelled = |name| str::from_utf8(only(fields, &name)?).ok()?.strip_prefix(LABEL);
    let input = labelled(SIGNATURE_INPUT)?;
    let mut parts = input.split(';');
    let created = parts.nth(1)?.strip_prefix("created=")?.parse().ok()?;
    let expires = parts.next()?.strip_prefix("expires=")?.parse().ok()?;
    let nonce = base64url::decode_array(parts.nth(1)?.strip_prefix("nonce=")?.trim_matches('"'))?;
    let signature = labelled(SIGNATURE)?.strip_prefix(':')?.strip_suffix(':')?;
    let signature = STANDARD.decode(signature).ok()?.try_into().ok()?;

    let holds = is_timely(created, expires, now)
        && input == parameters(route, key, &(created..=expires), &nonce)
        && only(fields, &CONTENT_DIGEST)? == content_digest(body).as_bytes()
        && key.verifies(&signature_base(route, fields, input)?, &signature);
    holds.then_some(Proof { nonce, expires })
}

fn is_timely(created: i64, expires: i64, now: i64) -> bool {
    (created..=created.saturating_add(MAX_LIFETIME_SECONDS)).contains(&expires)
        && (created.saturating_sub(MAX_LEAD_SECONDS)..=expires).contains(&now)
}

/// A field's value, unless it is missing or repeated.
fn only<'a>(fields: &'a HeaderMap, name: &HeaderName) -> Option<&'a [u8]> {
    let mut values = fields.get_all(name).iter();
    values.next().filter(|_| values.next().is_none()).map(HeaderValue::as_bytes)
}

fn content_digest(body: &[u8]) -> String {
    ["sha-256=:", &STANDARD.encode(sha256([body])), ":"].concat()
}

fn parameters(
    route: Route,
    key: &PublicKey,
    window: &RangeInclusive<i64>,
    nonce: &Nonce,
) -> String {
    let (admission, tag) = match route {
        Route::Register => (r#" "authorization""#, "sharness-registration-v1"),
        _ => ("", "sharness-request-v1"),
    };
    format!(
        r#"({COMPONENTS}{admission});created={};expires={};keyid="{}";nonce="{}";alg="ed25519";tag="{tag}""#,
        window.start(),
        window.end(),
        key.id(),
        base64url::encode(nonce),
    )
}

fn signature_base(route: Route, fields: &HeaderMap, parameters: &str) -> Option<Vec<u8>> {
    let mut base = Vec::with_capacity(768);
    let mut line = |name: &str, value: &[u8]| {
        for part in [b"\"", name.as_bytes(), b"\": ", value, b"\n"] {
            base.extend_from_slice(part);
        }
    };
    line("@method", b"POST");
    line("@authority", &authority(only(fields, &HOST)?));
    line("@path", route.path().as_bytes());
    line("@query", b"?");
    let admission = (route == Route::Register).then_some(AUTHORIZATION);
    for name in [CONTENT_DIGEST, CONTENT_TYPE, VERSION_FIELD].into_iter().chain(admission) {
        line(name.as_str(), only(fields, &name)?);
    }
    write!(base, r#""@signature-params": {parameters}"#).ok()?;
    Some(base)
}

/// The `Host` field in lower case and without HTTP's default port.
fn authority(host: &[u8]) -> Vec<u8> {
    host.strip_suffix(b":80").or(host.strip_suffix(b":")).unwrap_or(host).to_ascii_lowercase()
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: i64 = 1_800_000_000;

    fn key() -> PrivateKey {
        PrivateKey::from_seed(&[1; 32])
    }

    fn signed(window: RangeInclusive<i64>) -> HeaderMap {
        let fields = plain_fields(HeaderValue::from_static("router.example"), WireVersion::V1026);
        sign(Route::Poll, fields, b"{}", &key(), &window).unwrap()
    }

    fn holds(fields: &HeaderMap) -> bool {
        verify(Route::Poll, fields, b"{}", key().public_key(), NOW).is_some()
    }

    #[test]
    fn the_signature_base_is_as_rfc_9421_lays_it_out() {
        let base = signature_base(Route::Poll, &signed(NOW..=NOW), "(...)").unwrap();
        let expected = r#""@method": POST
"@authority": router.example
"@path": /v1/messages:poll
"@query": ?
"content-digest": sha-256=:RBNvo1WzZ4oRRq0W9+hknpT7T8If536DEMBg9hyq/4o=:
"content-type": application/json
"sharness-version": 2026.1026.5
"@signature-params": (...)"#;
        assert_eq!(str::from_utf8(&base), Ok(expected));
    }

    #[test]
    fn the_window_is_exact_at_each_edge() {
        for (created, expires, expected) in [
            (0, 300, true),
            (0, 301, false),
            (5, 5, true),
            (6, 6, false),
            (-300, 0, true),
            (-300, -1, false),
            (2, 1, false),
        ] {
            let fields = signed(NOW + created..=NOW + expires);
            assert_eq!(holds(&fields), expected, "{created} to {expires}");
        }
        assert!(!holds(&signed(i64::MIN..=i64::MAX)));
    }

    #[test]
    fn a_proof_binds_route_body_key_and_host() {
        let mut fields = signed(NOW..=NOW);
        let stranger = PrivateKey::generate();
        assert_eq!(verify(Route::Send, &fields, b"{}", key().public_key(), NOW), None);
        assert_eq!(verify(Route::Poll, &fields, b"[]", key().public_key(), NOW), None);
        assert_eq!(verify(Route::Poll, &fields, b"{}", stranger.public_key(), NOW), None);
        for (host, expected) in
            [("Router.EXAMPLE:80", true), ("router.example:8080", false), ("other.example", false)]
        {
            fields.insert(HOST, HeaderValue::from_static(host));
            assert_eq!(holds(&fields), expected, "{host}");
        }
    }

    #[test]
    fn every_field_is_needed_exactly_once() {
        let fields = signed(NOW..=NOW);
        assert!(holds(&fields));
        for (name, value) in &fields {
            let (mut without, mut twice) = (fields.clone(), fields.clone());
            without.remove(name);
            twice.append(name, value.clone());
            assert!(!holds(&without) && !holds(&twice), "{name}");
        }
    }

    #[test]
    fn a_true_signature_outside_the_profile_is_refused() {
        let holds_with = |from, to| {
            let mut fields = signed(NOW..=NOW);
            let input = fields[SIGNATURE_INPUT].to_str().unwrap().replace(from, to);
            let base = signature_base(Route::Poll, &fields, &input[LABEL.len()..]).unwrap();
            let signature = format!("{LABEL}:{}:", STANDARD.encode(key().sign(&base)));
            fields.insert(SIGNATURE, signature.try_into().unwrap());
            fields.insert(SIGNATURE_INPUT, input.try_into().unwrap());
            holds(&fields)
        };
        assert!(holds_with("", ""));
        for (from, to) in [
            ("created=", "created=0"),
            ("(", "( "),
            ("request-v1", "registration-v1"),
            (r#";alg="ed25519""#, ""),
            (r#"v1""#, r#"v1";extra"#),
        ] {
            assert!(!holds_with(from, to), "{from} as {to}");
        }
    }
}
