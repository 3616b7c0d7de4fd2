//! The Router's settings, which come from the environment and nowhere else.
//!
//! An error names its key and never its value: a private key may have been pasted there.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fmt::{Display, Write};
use std::net::SocketAddr;
use std::num::NonZeroUsize;
use std::str::FromStr;
use std::time::Duration;

use agora_router::{LimitsError, Origin, PublicKey, RouterLimits};
use anyhow::{Context, anyhow, bail};

use crate::output::printable;

pub(super) const HOST: &str = "SHARNESS_ROUTER_HOST";
pub(super) const PORT: &str = "SHARNESS_ROUTER_PORT";
pub(super) const REGISTRY_ORIGIN: &str = "SHARNESS_ROUTER_REGISTRY_ORIGIN";
pub(super) const REGISTRY_KEY: &str = "SHARNESS_ROUTER_REGISTRY_SIGNER_PUBLIC_KEY";
const METRICS_LISTEN: &str = "SHARNESS_ROUTER_METRICS_LISTEN";
const LOOKUP_TIMEOUT: &str = "SHARNESS_ROUTER_REGISTRY_LOOKUP_TIMEOUT_MS";
const RETAINED_BYTES: &str = "SHARNESS_ROUTER_RETAINED_MESSAGE_BYTE_CAPACITY";
const BATCH_BYTES: &str = "SHARNESS_ROUTER_POLL_RESPONSE_BYTE_LIMIT";
const REQUESTS: &str = "SHARNESS_ROUTER_REQUEST_CONCURRENCY_LIMIT";
const HELD_POLLS: &str = "SHARNESS_ROUTER_HELD_POLL_CAPACITY";

const LEGACY_PREFIXES: [&str; 2] = ["MOLTZAP_", "MOLTZAPD_"];
const DEFAULT_HOST: &str = "127.0.0.1";
pub(super) const DEFAULT_LOOKUP_TIMEOUT: Duration = Duration::from_secs(5);
const GREATEST_NUMBER: usize = (1 << 31) - 1;

fn limit_keys(limits: &mut RouterLimits) -> [(&'static str, &mut NonZeroUsize); 9] {
    [
        ("SHARNESS_ROUTER_RETAINED_MESSAGE_CAPACITY", &mut limits.retained_messages),
        (RETAINED_BYTES, &mut limits.retained_bytes),
        ("SHARNESS_ROUTER_POLL_MESSAGE_LIMIT", &mut limits.batch_messages),
        (BATCH_BYTES, &mut limits.batch_bytes),
        (REQUESTS, &mut limits.requests),
        (HELD_POLLS, &mut limits.held_polls),
        ("SHARNESS_ROUTER_LIVE_NONCE_CAPACITY", &mut limits.live_nonces),
        ("SHARNESS_ROUTER_AGENT_CARD_CACHE_CAPACITY", &mut limits.cached_cards),
        ("SHARNESS_ROUTER_REGISTRY_LOOKUP_CONCURRENCY_LIMIT", &mut limits.lookups),
    ]
}

/// Every key with its default, for `--help`.
pub(super) fn help() -> String {
    let mut help = format!(
        "Required:\n  {PORT}\n  {REGISTRY_ORIGIN}\n  {REGISTRY_KEY}\n\n\
         To serve /metrics, to anyone who can reach it:\n  {METRICS_LISTEN}=127.0.0.1:7412\n\n\
         Optional, with their defaults:\n  {HOST}={DEFAULT_HOST}\n  {LOOKUP_TIMEOUT}={}",
        DEFAULT_LOOKUP_TIMEOUT.as_millis(),
    );
    for (key, default) in limit_keys(&mut RouterLimits::default()) {
        let _ = write!(help, "\n  {key}={default}");
    }
    help
}

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Settings {
    pub(super) host: String,
    pub(super) port: u16,
    pub(super) registry_origin: Origin,
    pub(super) registry_key: PublicKey,
    pub(super) lookup_timeout: Duration,
    pub(super) limits: RouterLimits,
    pub(super) metrics: Option<SocketAddr>,
}

impl Settings {
    pub(super) fn read(
        variables: impl IntoIterator<Item = (OsString, OsString)>,
    ) -> anyhow::Result<Self> {
        let lossy = |text: OsString| text.to_string_lossy().into_owned();
        let environment = Environment(
            variables.into_iter().map(|(key, value)| (lossy(key), lossy(value))).collect(),
        );
        environment.refuse_legacy_keys()?;

        let host = environment.0.get(HOST).map_or(DEFAULT_HOST, String::as_str).to_owned();
        if host.is_empty() {
            bail!("{HOST} is empty: give an address or a host name, or unset it");
        }
        let port = environment.number(PORT, u16::MAX.into())?.with_context(|| not_set(PORT))?;
        let lookup_timeout = match environment.number(LOOKUP_TIMEOUT, GREATEST_NUMBER)? {
            Some(milliseconds) => Duration::from_millis(milliseconds.get().try_into()?),
            None => DEFAULT_LOOKUP_TIMEOUT,
        };
        let has_metrics = environment.0.contains_key(METRICS_LISTEN);
        Ok(Self {
            host,
            port: port.get().try_into()?,
            registry_origin: environment.required(REGISTRY_ORIGIN)?,
            registry_key: environment.required(REGISTRY_KEY)?,
            lookup_timeout,
            limits: environment.limits()?,
            metrics: has_metrics.then(|| environment.required(METRICS_LISTEN)).transpose()?,
        })
    }
}

struct Environment(BTreeMap<String, String>);

impl Environment {
    fn refuse_legacy_keys(&self) -> anyhow::Result<()> {
        let is_legacy = |key: &&String| LEGACY_PREFIXES.iter().any(|old| key.starts_with(old));
        let legacy: Vec<_> = self.0.keys().filter(is_legacy).map(|key| printable(key)).collect();
        if !legacy.is_empty() {
            bail!("legacy-key: unset {}; the Router reads SHARNESS_ROUTER_*", legacy.join(", "));
        }
        Ok(())
    }

    fn required<T: FromStr<Err: Display>>(&self, key: &str) -> anyhow::Result<T> {
        let text = self.0.get(key).with_context(|| not_set(key))?;
        text.parse().map_err(|rule| anyhow!("{key}: {rule}"))
    }

    fn number(&self, key: &str, greatest: usize) -> anyhow::Result<Option<NonZeroUsize>> {
        let Some(text) = self.0.get(key) else { return Ok(None) };
        match text.parse::<NonZeroUsize>() {
            Ok(number) if number.get() <= greatest && number.to_string() == *text => {
                Ok(Some(number))
            }
            _ => bail!("{key}: expected 1 to {greatest}, in digits alone with no leading zero"),
        }
    }

    fn limits(&self) -> anyhow::Result<RouterLimits> {
        let mut limits = RouterLimits::default();
        for (key, limit) in limit_keys(&mut limits) {
            *limit = self.number(key, GREATEST_NUMBER)?.unwrap_or(*limit);
        }
        limits.check().map_err(|law| match law {
            LimitsError::RingTooSmall => anyhow!("{RETAINED_BYTES}: {law}"),
            LimitsError::BatchTooSmall => anyhow!("{BATCH_BYTES}: {law}"),
            LimitsError::TooManyHeldPolls => anyhow!("{HELD_POLLS} and {REQUESTS}: {law}"),
        })?;
        Ok(limits)
    }
}

fn not_set(key: &str) -> String {
    format!("{key} is not set (`agora router dev` runs a Router that needs no settings)")
}

#[cfg(test)]
mod tests {
    use super::*;

    const KEY: &str =
        r#"{"crv":"Ed25519","kty":"OKP","x":"11qYAYKxCrfVS_7TyWQHOg7hcvPapiMlrwIaaPcHURo"}"#;
    const REQUIRED: [(&str, &str); 3] =
        [(PORT, "7000"), (REGISTRY_ORIGIN, "https://registry.example"), (REGISTRY_KEY, KEY)];

    fn read_only(variables: &[(&str, &str)]) -> Result<Settings, String> {
        Settings::read(variables.iter().map(|(key, value)| (key.into(), value.into())))
            .map_err(|error| format!("{error:#}"))
    }

    fn read(changes: &[(&str, &str)]) -> Result<Settings, String> {
        read_only(&[&REQUIRED, changes].concat())
    }

    #[test]
    fn the_defaults_are_the_published_ones_and_other_keys_are_ignored() {
        let spelled_out = read(&[
            ("SHARNESS_ROUTER_HOST", "127.0.0.1"),
            ("SHARNESS_ROUTER_RETAINED_MESSAGE_CAPACITY", "4096"),
            ("SHARNESS_ROUTER_RETAINED_MESSAGE_BYTE_CAPACITY", "67108864"),
            ("SHARNESS_ROUTER_POLL_MESSAGE_LIMIT", "128"),
            ("SHARNESS_ROUTER_POLL_RESPONSE_BYTE_LIMIT", "1048576"),
            ("SHARNESS_ROUTER_REQUEST_CONCURRENCY_LIMIT", "512"),
            ("SHARNESS_ROUTER_HELD_POLL_CAPACITY", "256"),
            ("SHARNESS_ROUTER_LIVE_NONCE_CAPACITY", "100000"),
            ("SHARNESS_ROUTER_AGENT_CARD_CACHE_CAPACITY", "10000"),
            ("SHARNESS_ROUTER_REGISTRY_LOOKUP_CONCURRENCY_LIMIT", "32"),
            ("SHARNESS_ROUTER_REGISTRY_LOOKUP_TIMEOUT_MS", "5000"),
        ]);
        let unrelated = read(&[("SHARNESS_ROUTER_TLS", "x"), ("MOLTZAPPER", "x")]);
        assert_eq!(spelled_out.unwrap(), unrelated.unwrap());
    }

    #[test]
    fn every_number_is_read_and_must_be_canonical_and_in_range() {
        let keys = limit_keys(&mut RouterLimits::default()).map(|(key, _)| key);
        for key in keys.into_iter().chain([LOOKUP_TIMEOUT]) {
            let valid = if key == HELD_POLLS { "511" } else { "2147483647" };
            assert_ne!(read(&[(key, valid)]).unwrap(), read(&[]).unwrap(), "{key}");
            for text in ["", "0", "2147483648", "+300", "0300", " 300", "3e2", "300.0"] {
                assert!(read(&[(key, text)]).unwrap_err().starts_with(&format!("{key}: expected")));
            }
        }
    }

    #[test]
    fn a_bad_or_missing_key_is_named_and_its_value_is_not() {
        for (key, value) in [
            (PORT, "65536"),
            (REGISTRY_ORIGIN, "https://user:secret@registry.example"),
            (REGISTRY_KEY, &KEY.replace('}', r#","d":"secret"}"#)),
        ] {
            let error = read(&[(key, value)]).unwrap_err();
            assert!(error.starts_with(key), "{error}");
            assert!(!error.contains(value) && !error.contains("secret"), "{error}");

            let others: Vec<_> = REQUIRED.into_iter().filter(|(other, _)| *other != key).collect();
            assert!(read_only(&others).unwrap_err().starts_with(&format!("{key} is not set")));
        }
        assert!(read(&[(HOST, "")]).unwrap_err().starts_with(HOST));
    }

    #[test]
    fn the_limits_must_fit_each_other_and_the_largest_message() {
        for (key, fits, does_not) in [
            (RETAINED_BYTES, "471676", "471675"),
            (BATCH_BYTES, "472125", "472124"),
            (HELD_POLLS, "511", "512"),
            (REQUESTS, "257", "256"),
        ] {
            assert!(read(&[(key, fits)]).is_ok(), "{key}");
            assert!(read(&[(key, does_not)]).unwrap_err().contains(key));
        }
    }

    #[test]
    fn legacy_keys_are_refused_first() {
        let error = read_only(&[("MOLTZAP_PORT", "secret"), ("MOLTZAPD_X", "secret")]).unwrap_err();
        assert!(error.starts_with("legacy-key: unset MOLTZAPD_X, MOLTZAP_PORT;"), "{error}");
        assert!(!error.contains("secret"));
    }
}
