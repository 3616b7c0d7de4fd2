//! SIGHUP: new tokens, a new policy and a new certificate, without a restart.

use std::sync::Arc;

use agora_core::{Cause, Relay};
use agora_http::tls::ServerCertificate;
use agora_matrix::Matrix;
use agora_peer::Peers;
use serde_json::Value;
use tokio::signal::unix::Signal;
use tokio::task::block_in_place;

use super::certificate;
use super::replication::Replication;
use super::tokens::TokenFiles;
use crate::config::{Settings, Sources};

const TLS_KEYS: [&str; 2] = ["tls_certificate_file", "tls_key_file"];

pub(super) struct Reloader {
    pub(super) hangup: Signal,
    pub(super) sources: Sources,
    /// The settings that the relay started with.
    pub(super) at_start: Value,
    pub(super) certificate: Option<Arc<ServerCertificate>>,
    pub(super) tokens: TokenFiles,
    pub(super) peers: Arc<Peers>,
    pub(super) replication: Replication<Arc<Matrix>>,
}

impl Reloader {
    /// It blocks on files and on compiling schemas, so it needs a task of its own.
    pub(super) async fn run(mut self, relay: Arc<Relay>) {
        while self.hangup.recv().await.is_some() {
            // First and apart: a mistake in the settings must not keep a leaked token alive.
            let tokens = block_in_place(|| self.tokens.read_again(&relay));
            let work = "An old token stays in force, since reading the token files";
            relay.health().report(Cause::ReloadFailed, work, &tokens);
            let settings = self.reload(&relay).await;
            let work = "The old settings stay in force, since reloading them";
            relay.health().report(Cause::ReloadFailed, work, &settings);
            if settings.is_ok() {
                tracing::info!("the settings were reloaded");
            }
        }
    }

    /// Everything is read before anything is changed.
    async fn reload(&self, relay: &Relay) -> anyhow::Result<()> {
        let (policy, renewed, now, settings) = block_in_place(|| {
            let settings = self.sources.load()?;
            let (policy, renewed) = (settings.policy()?, certificate::read(&settings)?);
            anyhow::Ok((policy, renewed, serde_json::to_value(&settings)?, settings))
        })?;
        let peers = block_in_place(|| settings.peers())?;
        let replication = block_in_place(|| self.replication.reread(&settings))?;
        relay.set_policy(policy).await?;
        let mut reloaded = Settings::POLICY_KEYS.to_vec();
        reloaded.extend(replication.await?);
        if let Some((certificate, renewed)) = self.certificate.as_ref().zip(renewed) {
            certificate.replace(renewed);
            reloaded.extend(TLS_KEYS);
        }
        self.peers.replace(peers);
        reloaded.push("peers");
        for (key, value) in now.as_object().into_iter().flatten() {
            if self.at_start[key] != *value && !reloaded.contains(&key.as_str()) {
                tracing::warn!(key, "this setting changes only with a restart");
            }
        }
        Ok(())
    }
}
