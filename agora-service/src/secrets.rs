//! The secrets that a relay keeps in its data directory.

use std::path::Path;

use agora_core::SecretKey;

use crate::files;

pub(crate) const RELAY_KEY: &str = "relay.key";
pub(crate) const OPERATOR_TOKEN: &str = "operator.token";

/// The key that signs attestations, made at the first start.
pub(crate) fn relay_key(data_dir: &Path) -> anyhow::Result<SecretKey> {
    let path = data_dir.join(RELAY_KEY);
    files::ensure_secret(&path, || SecretKey::generate().to_pem())?;
    files::read_key(&path)
}

/// The operator's token, made at the first start.
pub(crate) fn operator_token(data_dir: &Path) -> anyhow::Result<String> {
    let path = data_dir.join(OPERATOR_TOKEN);
    files::ensure_secret(&path, || files::new_token() + "\n")?;
    files::read_token(&path)
}
