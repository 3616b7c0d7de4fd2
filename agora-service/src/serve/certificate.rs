//! The certificate that the listener shows.

use agora_http::tls::ServerCertificate;
use anyhow::Context;

use crate::config::Settings;

pub(super) fn read(settings: &Settings) -> anyhow::Result<Option<ServerCertificate>> {
    let files = settings.tls_certificate_file.as_ref().zip(settings.tls_key_file.as_ref());
    let loaded = files.map(|(chain, key)| ServerCertificate::load(chain, key)).transpose();
    loaded.context("cannot use tls_certificate_file and tls_key_file")
}
