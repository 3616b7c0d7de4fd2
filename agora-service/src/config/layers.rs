//! Where settings come from: flags beat `AGORA_*` variables, which beat the file.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow};
use figment::Figment;
use figment::providers::{Env, Serialized};
use serde::Serialize;
use serde_json::Value;
use serde_path_to_error::Segment;

use super::{Backend, Settings};
use crate::files;

/// Variables that the command reads itself.
const NOT_SETTINGS: [&str; 6] = ["config", "key", "log", "log_format", "relay", "token_file"];

#[derive(Debug, Clone, clap::Args, Serialize)]
pub(crate) struct Sources {
    /// A TOML file of settings
    #[arg(long, env = "AGORA_CONFIG", value_name = "FILE")]
    #[serde(skip)]
    config: Option<PathBuf>,
    /// [default: matrix]
    #[arg(long)]
    #[serde(skip_serializing_if = "Option::is_none")]
    backend: Option<Backend>,
    /// Where the databases and secrets are kept [default: agora-data]
    #[arg(long, value_name = "DIR")]
    #[serde(skip_serializing_if = "Option::is_none")]
    data_dir: Option<PathBuf>,
    /// The address to serve on [default: 127.0.0.1:47991]
    #[arg(long, value_name = "ADDR")]
    #[serde(skip_serializing_if = "Option::is_none")]
    listen: Option<SocketAddr>,
}

impl Sources {
    pub(crate) fn load(&self) -> anyhow::Result<Settings> {
        let file = self.config.as_deref().map(read_file).transpose()?.unwrap_or_default();
        let merged: Value = Figment::from(Serialized::defaults(file))
            .merge(variables()?)
            .merge(Serialized::defaults(self))
            .extract()?;
        let settings: Settings = serde_path_to_error::deserialize(&merged)
            .map_err(|error| self.explain(&merged, &error))?;
        settings.check()?;
        Ok(settings)
    }

    /// Names the key, the value and where it was set. Serde's own words give the fix.
    fn explain(
        &self,
        merged: &Value,
        error: &serde_path_to_error::Error<serde_json::Error>,
    ) -> anyhow::Error {
        let (key, problem) = (error.path().to_string(), error.inner().to_string());
        let value = error.path().iter().fold(merged, |value, segment| match segment {
            Segment::Seq { index } => &value[index],
            Segment::Map { key } => &value[key],
            _ => value,
        });
        // The value of an unknown key could be a secret that was put in the wrong place.
        let hidden =
            problem.starts_with("unknown field") || value.is_object() || key.ends_with("_url");
        let value = if hidden { String::new() } else { format!(" = {:.100}", value.to_string()) };
        let name = key.split('[').next().unwrap_or_default();
        let variable = format!("AGORA_{}", name.to_uppercase().replace('.', "__"));
        let source = match &self.config {
            Some(file) if std::env::var_os(&variable).is_none() => file.display().to_string(),
            _ => variable,
        };
        anyhow!("{source}: {key}{value}: {}", problem.replace("unknown field", "unknown key"))
    }
}

fn read_file(path: &Path) -> anyhow::Result<toml::Table> {
    let text = files::read_text(path)?;
    let mut table: toml::Table = toml::from_str(&text).map_err(|error| {
        // The line itself is not shown, in case it holds a secret.
        let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
        let line = before.matches('\n').count() + 1;
        anyhow!(
            "{}, line {line}, is not TOML: {}",
            path.display(),
            error.message().replace('\n', ": ")
        )
    })?;
    anchor_paths(&mut table, path.parent().context("the configuration is not a file")?);
    Ok(table)
}

fn anchor_paths(table: &mut toml::Table, folder: &Path) {
    for (key, value) in table {
        match value {
            toml::Value::String(path) if key.ends_with("_file") || key.ends_with("_dir") => {
                *path = folder.join(&*path).display().to_string();
            }
            toml::Value::Table(inner) => anchor_paths(inner, folder),
            _ => {}
        }
    }
}

/// `AGORA_LIMITS__MAX_STREAMS` sets `limits.max_streams`. An unknown variable only gets a warning,
/// since others use the prefix too: Kubernetes sets `AGORA_PORT` for a service of that name.
fn variables() -> anyhow::Result<Env> {
    let known = serde_json::to_value(Settings::default())?;
    let is_known = move |key: &str| {
        known.get(key.split('.').next().unwrap_or_default().to_lowercase()).is_some()
    };
    let all = Env::prefixed("AGORA_").split("__");
    for (key, _) in all.iter() {
        if !is_known(key.as_str()) && !NOT_SETTINGS.contains(&key.as_str()) {
            let variable = format!("AGORA_{}", key.as_str().to_uppercase().replace('.', "__"));
            tracing::warn!(variable, "this variable is no setting, and is ignored");
        }
    }
    Ok(all.filter(move |key| is_known(key.as_str())))
}
