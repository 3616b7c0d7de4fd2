//! Running the user's own command.

use std::io::Write;
use std::process::{Child, Command, Output, Stdio};

use anyhow::Context;

/// Runs `command` to its end. See [`start`].
pub(crate) async fn run(command: &str, input: Vec<u8>, stdout: Stdio) -> anyhow::Result<Output> {
    let child = start(command, input, |shell| shell.stdout(stdout))?;
    Ok(tokio::task::spawn_blocking(|| child.wait_with_output()).await??)
}

/// Starts `command` by `sh`. Other people's text goes only to its standard input, and is never
/// among the shell's words.
pub(crate) fn start(
    command: &str,
    input: Vec<u8>,
    configure: impl FnOnce(&mut Command) -> &mut Command,
) -> anyhow::Result<Child> {
    let mut shell = Command::new("sh");
    configure(shell.args(["-c", command]).stdin(Stdio::piped()));
    let mut child = shell.spawn().context("cannot start sh")?;
    let mut stdin = child.stdin.take().expect("it is piped");
    // A command need not read its input, and may write before it does.
    tokio::task::spawn_blocking(move || drop(stdin.write_all(&input)));
    Ok(child)
}
