//! A record's content, from the command line or from a pipe.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use agora_core::{MAX_RECORD_TEXT_BYTES, json};
use anyhow::{Context, ensure};
use serde_json::{Value, json};

use crate::files;

#[derive(Debug, clap::Args)]
#[group(id = "body", multiple = false)]
pub(super) struct Content {
    /// The text. Without it, or as `-`, it is read from a pipe. To send a hyphen: echo - | agora …
    #[arg(value_name = "TEXT")]
    argument: Option<String>,
    /// The same, for a text that may begin with a hyphen
    #[arg(long, allow_hyphen_values = true)]
    text: Option<String>,
    /// Any other content: a JSON object
    #[arg(long = "content", value_name = "JSON")]
    object: Option<String>,
    /// As --content, from a file. `-` is standard input
    #[arg(long = "content-file", value_name = "FILE")]
    file: Option<PathBuf>,
}

impl Content {
    pub(super) fn is_text(&self) -> bool {
        self.object.is_none() && self.file.is_none()
    }

    pub(super) fn read(self) -> anyhow::Result<Value> {
        let from_file = self.file.as_deref().map(files::read_text).transpose()?;
        if let Some(text) = self.object.or(from_file) {
            return json::parse_within(text.as_bytes(), MAX_RECORD_TEXT_BYTES)
                .context("cannot use the content");
        }
        let text = match self.argument.or(self.text) {
            Some(text) if text != "-" => text,
            hyphen => {
                let missing = "give the text as an argument, or through a pipe";
                ensure!(hyphen.is_some() || !io::stdin().is_terminal(), missing);
                let piped = files::read_text(Path::new("-"))?.replace("\r\n", "\n");
                ensure!(!piped.trim().is_empty(), "standard input has no text: {missing}");
                piped.trim_matches('\n').to_owned()
            }
        };
        Ok(json!({ "body": text }))
    }
}
