//! `agora router dev`: a Registry and a Router that need no setting up.

use std::fs;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};

use agora_router::{RegistryClient, RouterLimits};
use anyhow::Context;

use super::options::{ADMISSION_TOKEN_FILE, ROUTER_ORIGIN};
use super::serve::{start_registry, start_router};
use super::settings::{DEFAULT_LOOKUP_TIMEOUT, REGISTRY_KEY, REGISTRY_ORIGIN};
use crate::lifecycle::shutdown_on_signal;
use crate::{files, output};

#[derive(Debug, clap::Args)]
pub(crate) struct Dev {
    /// Where the Registry and its secrets are kept between runs
    #[arg(long, value_name = "DIR", default_value = "router-dev")]
    data_dir: PathBuf,
    /// The Router's port; 0 picks a free one
    #[arg(long, default_value_t = 7410)]
    port: u16,
    /// The Registry's port; 0 picks a free one
    #[arg(long, value_name = "PORT", default_value_t = 7411)]
    registry_port: u16,
}

impl Dev {
    pub(super) async fn run(self) -> anyhow::Result<()> {
        let (shutdown, directory) = (shutdown_on_signal()?, &self.data_dir);
        fs::create_dir_all(directory)
            .with_context(|| format!("cannot create {}", directory.display()))?;
        let token_file = std::path::absolute(directory.join("admission-token"))?;
        files::ensure_secret(&token_file, files::new_token)?;

        let address = (Ipv4Addr::LOCALHOST, self.registry_port).into();
        let (registry, key) =
            start_registry(address, None, directory, &token_file, shutdown.clone()).await?;
        let registry_origin = format!("http://{}", registry.address);
        let cards =
            RegistryClient::new(registry_origin.parse()?, key.clone(), DEFAULT_LOOKUP_TIMEOUT);
        let address = (Ipv4Addr::LOCALHOST, self.port).into();
        let router = start_router(address, None, RouterLimits::default(), cards, shutdown)
            .with_context(|| {
                format!("the Router cannot listen on {address}; try another --port")
            })?;
        let router_origin = format!("http://{}", router.address);

        let exports = [
            (ROUTER_ORIGIN, router_origin.as_str()),
            (REGISTRY_ORIGIN, &registry_origin),
            (REGISTRY_KEY, &key.to_string()),
            (ADMISSION_TOKEN_FILE, &token_file.to_string_lossy()),
        ]
        .map(|(name, value)| format!("export {name}={}\n", shell_word(value)));
        let env_file = std::path::absolute(directory.join("env"))?;
        fs::write(&env_file, exports.concat())
            .with_context(|| format!("cannot write {}", env_file.display()))?;
        output::line(next_steps(&router_origin, &registry_origin, &env_file))?;

        router.task.await?;
        Ok(registry.task.await?)
    }
}

fn next_steps(router: &str, registry: &str, env_file: &Path) -> String {
    let env_file = shell_word(&env_file.to_string_lossy());
    format!(
        "The Router is at {router} and its Registry at {registry}.

In a second terminal:
  . {env_file}
  agora registry register alice && agora registry register bob
  agora router listen --as bob

In a third:
  . {env_file}
  agora router send --as alice --to bob 'Hello, Bob'"
    )
}

/// Quotes `text` for a POSIX shell.
fn shell_word(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}
