//! The tokens that open the relay's routes, and the files that they come from.

use std::env;
use std::path::{Path, PathBuf};

use agora_core::{Relay, TokenTable};
use agora_http::{ClientToken, Token, Tokens};
use anyhow::{Context, ensure};

use crate::{files, secrets};

const CLIENT_FILE: &str = "ORBIPLEX_AGORA_CLIENT_AUTHTOK_FILE";
const CLIENT_HEADER: &str = "ORBIPLEX_AGORA_CLIENT_AUTH_HEADER";
const LIFECYCLE_FILE: &str = "ORBIPLEX_MIDDLEWARE_AUTHTOK_FILE";
pub(super) const DAEMON_FILE: &str = "ORBIPLEX_HOST_CAPABILITY_AUTHTOK_FILE";

/// The tokens whose files are named by variables.
pub(super) struct EnvTokens {
    client: Option<Token>,
    pub(super) lifecycle: Option<Token>,
}

impl EnvTokens {
    pub(super) fn read() -> anyhow::Result<Self> {
        let token = |variable| anyhow::Ok(read_named(variable)?.as_deref().map(Token::new));
        let tokens = Self { client: token(CLIENT_FILE)?, lifecycle: token(LIFECYCLE_FILE)? };
        tokens.client().map(|_| tokens)
    }

    fn client(&self) -> anyhow::Result<Option<ClientToken>> {
        let header = env::var(CLIENT_HEADER).ok();
        let token = self.client.clone().map(|token| ClientToken::new(token, header.as_deref()));
        token.transpose().context(CLIENT_HEADER)
    }
}

/// Every token that a running relay accepts.
pub(super) struct TokenFiles {
    from_env: EnvTokens,
    operator: Token,
    data_dir: PathBuf,
}

impl TokenFiles {
    pub(super) fn open(from_env: EnvTokens, data_dir: &Path) -> anyhow::Result<Self> {
        let operator = Token::new(&secrets::operator_token(data_dir)?);
        Ok(Self { from_env, operator, data_dir: data_dir.to_owned() })
    }

    /// What the routes ask. It also gives `relay` its named tokens.
    pub(super) fn for_routes(&self, relay: &Relay) -> anyhow::Result<Tokens> {
        relay.tokens().replace(secrets::named_tokens(&self.data_dir)?);
        let data_dir = self.data_dir.clone();
        let save = move |table: &TokenTable| {
            secrets::save_named_tokens(&data_dir, table).map_err(|error| format!("{error:#}"))
        };
        let tokens = Tokens::new(self.operator.clone(), self.from_env.client()?);
        Ok(tokens.with_named(relay.tokens().clone(), save))
    }

    /// Each by itself, so that one bad file keeps no other replaced token alive.
    pub(super) fn read_again(&self, relay: &Relay) -> anyhow::Result<()> {
        let renew = |token: &Option<Token>, variable| {
            if let Some((token, secret)) = token.as_ref().zip(read_named(variable)?) {
                token.replace(&secret);
            }
            anyhow::Ok(())
        };
        let operator = secrets::operator_token(&self.data_dir);
        (operator.map(|secret| self.operator.replace(&secret)))
            .and(renew(&self.from_env.client, CLIENT_FILE))
            .and(renew(&self.from_env.lifecycle, LIFECYCLE_FILE))
            .and(self.revoke_unlisted(relay))
    }

    /// None is added, since the file may still list one whose revocation could not be saved.
    fn revoke_unlisted(&self, relay: &Relay) -> anyhow::Result<()> {
        let (known, listed) = (relay.tokens().all(), secrets::named_tokens(&self.data_dir)?);
        for digest in known.keys().filter(|digest| !listed.contains_key(digest)) {
            relay.tokens().revoke(*digest);
        }
        Ok(())
    }
}

/// The token in the file that `variable` names. Whoever holds the token of one channel must not
/// thereby hold another's.
pub(super) fn read_named(variable: &'static str) -> anyhow::Result<Option<String>> {
    let read = |variable| env::var_os(variable).map(|path| files::read_token(Path::new(&path)));
    let Some(token) = read(variable).transpose().context(variable)? else { return Ok(None) };
    for other in [LIFECYCLE_FILE, DAEMON_FILE, CLIENT_FILE] {
        let same = other != variable && read(other).and_then(Result::ok).as_ref() == Some(&token);
        ensure!(!same, "{variable} and {other} hold the same token: give each its own");
    }
    Ok(Some(token))
}
