//! Where settings come from: flags beat `AGORA_*` variables, which beat the file.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, ensure};
use figment::Figment;
use figment::providers::{Env, Serialized};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use serde_path_to_error::Segment;

use super::{Backend, DEFAULT_DATA_DIR, Settings};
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
    #[arg(long, value_name = "ADDR", value_parser = address)]
    #[serde(skip_serializing_if = "Option::is_none")]
    listen: Option<SocketAddr>,
}

impl Sources {
    /// A file and the variables, without flags.
    pub(crate) fn file(config: PathBuf) -> Self {
        Self { config: Some(config), backend: None, data_dir: None, listen: None }
    }

    pub(crate) fn load(&self) -> anyhow::Result<Settings> {
        Self::refuse_empty_variables()?;
        let file = self.config.as_deref().map(read_file).transpose()?.unwrap_or_default();
        let mut merged: Value = Figment::from(Serialized::defaults(file))
            .merge(variables()?)
            .merge(Serialized::defaults(self))
            .extract()?;
        if let Some(text) = merged["listen"].as_str() {
            let source = self.source_of("listen");
            merged["listen"] =
                json!(address(text).with_context(|| format!("{source}: listen = {text:?}"))?);
        }
        if merged["data_dir"].is_null() {
            self.refuse_stray_default()?;
        }
        let settings: Settings = serde_path_to_error::deserialize(&merged)
            .map_err(|error| self.explain(&merged, &error))?;
        settings.check()?;
        Ok(settings)
    }

    /// Compose and shells write an empty variable for one that they lack. Taking the default in
    /// its place could start an empty relay elsewhere.
    pub(crate) fn refuse_empty_variables() -> anyhow::Result<()> {
        let defaults = serde_json::to_value(Settings::default())?;
        for (key, text) in prefixed_variables() {
            let is_ours = is_setting(&defaults, &key) || NOT_SETTINGS.contains(&key.as_str());
            ensure!(
                !is_ours || !text.trim().is_empty(),
                "{} is empty: give it a value, or unset it",
                variable_for(&key)
            );
        }
        Ok(())
    }

    /// The default is in the current folder. Run from another, as under cron, a command would miss
    /// the relay's directory beside the file, and start or restore an empty one.
    fn refuse_stray_default(&self) -> anyhow::Result<()> {
        let Some(file) = &self.config else { return Ok(()) };
        let beside = file.with_file_name(DEFAULT_DATA_DIR);
        ensure!(
            Path::new(DEFAULT_DATA_DIR).exists() || !beside.exists(),
            "{} sets no data_dir, and there is no {DEFAULT_DATA_DIR} in the current folder; \
             to use {}, add data_dir = \"{DEFAULT_DATA_DIR}\" to it",
            file.display(),
            beside.display()
        );
        Ok(())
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
            problem.starts_with("unknown field") || value.is_object() || key.ends_with("url");
        let value = if hidden { String::new() } else { format!(" = {:.100}", value.to_string()) };
        let source = self.source_of(key.split('[').next().unwrap_or_default());
        anyhow!("{source}: {key}{value}: {}", problem.replace("unknown field", "unknown key"))
    }

    fn source_of(&self, key: &str) -> String {
        let variable = variable_for(key);
        match &self.config {
            Some(file) if std::env::var_os(&variable).is_none() => file.display().to_string(),
            _ => variable,
        }
    }
}

/// No other name is looked up, since what a relay listens on decides who may reach it.
fn address(text: &str) -> anyhow::Result<SocketAddr> {
    let numeric = text.strip_prefix("localhost:").map(|port| format!("127.0.0.1:{port}"));
    let address = numeric.as_deref().unwrap_or(text).parse().ok();
    address.context("give localhost or an IP address, and a port, such as 127.0.0.1:47991")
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
    anchor_paths(&mut table, path.parent().context("the configuration is not a file")?)
        .with_context(|| path.display().to_string())?;
    Ok(table)
}

fn anchor_paths(table: &mut toml::Table, folder: &Path) -> anyhow::Result<()> {
    for (key, value) in table {
        match value {
            toml::Value::String(path) if key.ends_with("_file") || key.ends_with("_dir") => {
                ensure!(!path.trim().is_empty(), "{key} is empty: give a path, or leave it out");
                *path = folder.join(&*path).display().to_string();
            }
            toml::Value::Table(inner) => anchor_paths(inner, folder)?,
            toml::Value::Array(items) => {
                for inner in items.iter_mut().filter_map(toml::Value::as_table_mut) {
                    anchor_paths(inner, folder)?;
                }
            }
            _ => {}
        }
    }
    Ok(())
}

/// `AGORA_LIMITS__MAX_STREAMS` sets `limits.max_streams`. An unknown variable only gets a warning,
/// since others use the prefix too: Kubernetes sets `AGORA_PORT` for a service of that name.
fn variables() -> anyhow::Result<Figment> {
    let defaults = serde_json::to_value(Settings::default())?;
    let mut layer = Figment::new();
    for (key, text) in prefixed_variables() {
        if is_setting(&defaults, &key) {
            layer = layer.merge(Serialized::default(&key, reading(&defaults, &key, &text)?));
        } else if !NOT_SETTINGS.contains(&key.as_str()) {
            let variable = variable_for(&key);
            tracing::warn!(variable, "this variable is no setting, and is ignored");
        }
    }
    Ok(layer)
}

/// A variable has no type of its own, so the setting's decides what `2024` or `news` is.
fn reading(defaults: &Value, key: &str, text: &str) -> anyhow::Result<Value> {
    let Ok(literal) = text.parse::<figment::value::Value>();
    let literal = serde_json::to_value(literal)?;
    let fits = |value: &Value| {
        let alone = key.rsplit('.').fold(value.clone(), |inner, name| json!({ name: inner }));
        Settings::deserialize(&alone).is_ok()
    };
    let plain = if literal.is_string() { literal.clone() } else { json!(text.trim()) };
    let is_list = key.split('.').fold(defaults, |table, name| &table[name]).is_array();
    if fits(&literal) || text.trim_start().starts_with(['[', '{']) && !fits(&plain) {
        Ok(literal)
    } else if fits(&plain) {
        Ok(plain)
    } else if is_list || fits(&json!([plain])) {
        ensure!(
            !text.contains(',') || text.starts_with('"'),
            "{} has a comma: write a list as [\"a\", \"b\"]",
            variable_for(key)
        );
        Ok(json!([plain]))
    } else {
        Ok(literal)
    }
}

/// Each `AGORA_*` variable's key, such as `limits.max_streams`, and its text.
fn prefixed_variables() -> Vec<(String, String)> {
    let all = Env::prefixed("AGORA_").split("__");
    all.iter().map(|(key, text)| (key.as_str().to_lowercase(), text)).collect()
}

fn is_setting(defaults: &Value, key: &str) -> bool {
    defaults.get(key.split('.').next().unwrap_or_default()).is_some()
}

fn variable_for(key: &str) -> String {
    format!("AGORA_{}", key.to_uppercase().replace('.', "__"))
}
