//! SIGHUP: a new policy and a new certificate, without a restart.

use std::sync::Arc;

use agora_core::Relay;
use agora_http::tls::ServerCertificate;
use serde_json::Value;
use tokio::signal::unix::{Signal, SignalKind, signal};

use super::access;
use crate::config::{Settings, Sources};

const TLS_KEYS: [&str; 2] = ["tls_certificate_file", "tls_key_file"];

pub(super) struct Reloader {
    hangup: Signal,
    sources: Sources,
    at_start: Value,
    certificate: Option<Arc<ServerCertificate>>,
}

impl Reloader {
    /// From here on, SIGHUP no longer ends the process.
    pub(super) fn new(
        sources: Sources,
        settings: &Settings,
        certificate: Option<Arc<ServerCertificate>>,
    ) -> anyhow::Result<Self> {
        let at_start = serde_json::to_value(settings)?;
        Ok(Self { hangup: signal(SignalKind::hangup())?, sources, at_start, certificate })
    }

    pub(super) async fn run(&mut self, relay: &Relay) {
        while self.hangup.recv().await.is_some() {
            match self.reload(relay).await {
                Ok(()) => tracing::info!("the settings were reloaded"),
                Err(error) => {
                    tracing::error!(cause = format!("{error:#}"), "the old settings stay in force");
                }
            }
        }
    }

    /// Everything is read before anything is changed.
    async fn reload(&self, relay: &Relay) -> anyhow::Result<()> {
        let settings = self.sources.load()?;
        let (policy, renewed) = (settings.policy()?, access::certificate(&settings)?);
        let now = serde_json::to_value(&settings)?;
        relay.set_policy(policy).await?;
        let mut reloaded = Settings::POLICY_KEYS.to_vec();
        if let Some((certificate, renewed)) = self.certificate.as_ref().zip(renewed) {
            certificate.replace(renewed);
            reloaded.extend(TLS_KEYS);
        }
        for (key, value) in now.as_object().into_iter().flatten() {
            if self.at_start[key] != *value && !reloaded.contains(&key.as_str()) {
                tracing::warn!(key, "this setting changes only with a restart");
            }
        }
        Ok(())
    }
}
