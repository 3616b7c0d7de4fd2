//! `agora matrix`: setting up a relay's account.

use std::path::{Path, PathBuf};

use agora_matrix::{Failure, Finding, Severity};
use anyhow::{Context, bail, ensure};

use super::account::{self, Account};
use super::renewal::SessionFiles;
use crate::config::{Settings, Sources};
use crate::{files, output};

/// The same at every login, so that the homeserver still recognises a repeated send.
const DEVICE: &str = "AGORA";

/// Set up the relay's Matrix account
#[derive(Debug, clap::Subcommand)]
pub(crate) enum MatrixCommand {
    /// Log in by password, and store the token in the file that the settings name
    ///
    /// A running relay takes up the new token once the old one is refused.
    Login {
        /// The account, as `relay` or `@relay:example.org`
        #[arg(long)]
        user: String,
        /// Read the password from this file, or `-` for standard input, and do not ask for it
        #[arg(long, value_name = "FILE")]
        password_file: Option<PathBuf>,
        #[command(flatten)]
        sources: Sources,
    },
    /// Try the token, the domains and the rate limit, and say how to mend what is wrong
    ///
    /// It sends a few empty events to a private room of its own, and then leaves that room.
    Check {
        #[command(flatten)]
        sources: Sources,
    },
}

impl MatrixCommand {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Login { user, password_file, sources } => {
                log_in(&sources.load()?, &user, password_file.as_deref()).await
            }
            Self::Check { sources } => check(&sources.load()?).await,
        }
    }
}

async fn log_in(
    settings: &Settings,
    user: &str,
    password_file: Option<&Path>,
) -> anyhow::Result<()> {
    let (homeserver, token_file) = (account::homeserver(settings)?, account::token_file(settings)?);
    let password = match password_file {
        Some(path) => read_password(path)?,
        None => rpassword::prompt_password(format!("Password of {user}: "))
            .context("cannot ask for the password; give --password-file")?,
    };
    let login = match homeserver.log_in(user, &password, DEVICE).await {
        Err(Failure::Refused { code, .. }) if code == "M_FORBIDDEN" => {
            bail!("the homeserver knows no {user} with this password")
        }
        Err(failure @ Failure::Refused { status, .. }) if matches!(status.as_u16(), 400 | 404) => {
            bail!(
                "cannot log in: {failure}. If it logs in by OAuth, have its admin issue a token, as \
             with `mas-cli manage issue-compatibility-token`, and put that into {}",
                token_file.display()
            )
        }
        other => other.context("cannot log in")?,
    };
    let session = SessionFiles::beside(token_file);
    session.begin(&login.token, login.refresh_token.as_deref())?;
    if login.refresh_token.is_some() {
        output::notice(format_args!(
            "the token expires, and is renewed with {}; the relay must be able to write to that folder",
            session.refresh.display()
        ));
    } else if let Some(life) = login.expires_in {
        output::notice(format_args!(
            "warning: the homeserver ends this token in {}; publications then wait for a new login",
            humantime::format_duration(life)
        ));
    }
    let done = format!("logged in as {}; the token is in {}", login.user_id, token_file.display());
    Ok(output::line(output::printable(&done))?)
}

fn read_password(path: &Path) -> anyhow::Result<String> {
    let password = files::read_text(path)?.trim().to_owned();
    ensure!(
        !password.is_empty() && !password.contains(char::is_control),
        "{} should hold the password, on one line",
        path.display()
    );
    Ok(password)
}

async fn check(settings: &Settings) -> anyhow::Result<()> {
    let Account { homeserver, config, .. } = Account::new(settings)?;
    let findings = agora_matrix::check(&homeserver, &config).await;
    for Finding { severity, observed, fix } in &findings {
        let label = match severity {
            Severity::Fine => "ok",
            Severity::Doubtful => "note",
            Severity::Wrong => "WRONG",
        };
        output::line(format_args!("{label:<7}{}", output::printable(observed)))?;
        if let Some(fix) = fix {
            output::line(format_args!("  fix: {}", output::printable(fix)))?;
        }
    }
    let wrong = findings.iter().filter(|finding| finding.severity == Severity::Wrong).count();
    ensure!(wrong == 0, "{wrong} of the checks failed");
    Ok(())
}
