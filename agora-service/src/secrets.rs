//! The secrets that a relay keeps in its data directory.

use std::path::Path;

use agora_core::{SecretKey, TokenTable};
use agora_store::DataDir;
use anyhow::Context;

use crate::files;

/// The key that signs attestations, made at the first start.
pub(crate) fn relay_key(data_dir: &DataDir) -> anyhow::Result<SecretKey> {
    if data_dir.is_new() {
        files::ensure_secret(&data_dir.path().join(DataDir::KEY), || {
            SecretKey::generate().to_pem()
        })?;
    }
    read_relay_key(data_dir.path())
}

/// With another key, the relay would be a stranger to all who have pinned this one.
pub(crate) fn read_relay_key(data_dir: &Path) -> anyhow::Result<SecretKey> {
    let remedy = "the relay's key is lost; put it back, use `agora restore` with a backup, or go on \
                  as another relay with a key from `agora key new --out`";
    files::read_key(&data_dir.join(DataDir::KEY)).context(remedy)
}

/// The operator's token, made at the first start.
pub(crate) fn operator_token(data_dir: &Path) -> anyhow::Result<String> {
    let path = data_dir.join(DataDir::TOKEN);
    files::ensure_secret(&path, || files::new_token() + "\n")?;
    files::read_token(&path)
}

/// The hashes and limits of the named tokens. There is no file until one is made.
pub(crate) fn named_tokens(data_dir: &Path) -> anyhow::Result<TokenTable> {
    let path = data_dir.join(DataDir::NAMED_TOKENS);
    let read = || anyhow::Ok(serde_json::from_str(&files::read_text(&path)?)?);
    let remedy = "put it back, or delete it and make the tokens anew";
    (if path.exists() { read() } else { Ok(TokenTable::new()) })
        .with_context(|| format!("{} cannot be used; {remedy}", path.display()))
}

pub(crate) fn save_named_tokens(data_dir: &Path, table: &TokenTable) -> anyhow::Result<()> {
    files::replace_secret(&data_dir.join(DataDir::NAMED_TOKENS), serde_json::to_vec(table)?)
}
