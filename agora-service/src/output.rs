//! What commands print.

use std::borrow::Cow;
use std::fmt::{Display, Write as _};
use std::io::{self, IsTerminal, Write};

use anyhow::Context;
use serde::Serialize;

/// Prints a line to standard output. If nobody reads it any more, as under `head`, the process
/// ends quietly.
pub(crate) fn line(text: impl Display) -> io::Result<()> {
    match writeln!(io::stdout().lock(), "{text}") {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => std::process::exit(0),
        other => other,
    }
}

/// Prints somebody's exact bytes. A terminal gets them as inert text, or not at all.
pub(crate) fn bytes(bytes: &[u8]) -> anyhow::Result<()> {
    let mut stdout = io::stdout().lock();
    if stdout.is_terminal() {
        let text = str::from_utf8(bytes).context("this is not text; send it to a file")?;
        return Ok(line(printable_lines(text.trim_end_matches('\n')))?);
    }
    Ok(stdout.write_all(bytes).and_then(|()| stdout.flush())?)
}

/// Prints one line of JSON. What a terminal would act on is written as an escape, which stands
/// for the same value.
pub(crate) fn json_line(text: &str) -> io::Result<()> {
    line(escaped(text, is_terminal_command))
}

/// Prints `value` as one line of JSON.
pub(crate) fn json(value: &impl Serialize) -> anyhow::Result<()> {
    Ok(json_line(&serde_json::to_string(value)?)?)
}

/// Prints a line to standard error, as text however it was put together.
pub(crate) fn notice(text: impl Display) {
    let _ = writeln!(io::stderr().lock(), "{}", printable_lines(&text.to_string()));
}

/// Somebody's text on one line, unable to move the cursor, change colours or reorder the line.
pub(crate) fn printable(text: &str) -> Cow<'_, str> {
    escaped(text, is_terminal_command)
}

/// As [`printable`], but line feeds and tabs stay.
pub(crate) fn printable_lines(text: &str) -> Cow<'_, str> {
    escaped(text, |character| is_terminal_command(character) && !matches!(character, '\n' | '\t'))
}

fn is_terminal_command(character: char) -> bool {
    character.is_control() || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn escaped(text: &str, must_escape: fn(char) -> bool) -> Cow<'_, str> {
    if !text.contains(must_escape) {
        return text.into();
    }
    let mut safe = String::with_capacity(text.len());
    for character in text.chars() {
        if must_escape(character) {
            let _ = write!(safe, "\\u{:04x}", u32::from(character));
        } else {
            safe.push(character);
        }
    }
    safe.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn terminal_commands_are_shown_and_not_run() {
        assert_eq!(printable("a\u{1b}[2J\n\u{9b}\u{202e}ż"), r"a\u001b[2J\u000a\u009b\u202eż");
        assert_eq!(printable_lines("a\r\n\tb"), "a\\u000d\n\tb");
    }
}
