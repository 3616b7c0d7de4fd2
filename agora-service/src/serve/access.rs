//! The files that guard the listener: its certificate, and the client token.

use std::env;
use std::path::Path;

use agora_http::ClientToken;
use agora_http::tls::ServerCertificate;
use anyhow::Context;

use crate::config::Settings;
use crate::files;

pub(super) const TOKEN_FILE: &str = "ORBIPLEX_AGORA_CLIENT_AUTHTOK_FILE";
const TOKEN_HEADER: &str = "ORBIPLEX_AGORA_CLIENT_AUTH_HEADER";

pub(super) fn certificate(settings: &Settings) -> anyhow::Result<Option<ServerCertificate>> {
    let files = settings.tls_certificate_file.as_ref().zip(settings.tls_key_file.as_ref());
    let loaded = files.map(|(chain, key)| ServerCertificate::load(chain, key)).transpose();
    loaded.context("cannot use tls_certificate_file and tls_key_file")
}

pub(super) fn client_token() -> anyhow::Result<Option<ClientToken>> {
    let Some(path) = env::var_os(TOKEN_FILE) else { return Ok(None) };
    let token = files::read_token(Path::new(&path)).context(TOKEN_FILE)?;
    let token = ClientToken::new(&token, env::var(TOKEN_HEADER).ok().as_deref());
    Ok(Some(token.context(TOKEN_HEADER)?))
}
