//! The secrets that a relay keeps in its data directory.

use std::path::Path;

use agora_core::SecretKey;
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
    let remedy = "the relay's key is lost; put it back, or use `agora restore` with a backup";
    files::read_key(&data_dir.join(DataDir::KEY)).context(remedy)
}

/// The operator's token, made at the first start.
pub(crate) fn operator_token(data_dir: &Path) -> anyhow::Result<String> {
    let path = data_dir.join(DataDir::TOKEN);
    files::ensure_secret(&path, || files::new_token() + "\n")?;
    files::read_token(&path)
}
