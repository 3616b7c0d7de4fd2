//! Numbers as people write them.

use anyhow::{Context, ensure};

use super::text::is_digits;

/// From here on, a double no longer tells whole numbers apart.
const INEXACT: f64 = 9_007_199_254_740_992.0;
const GROUP_SPACES: [char; 5] = [' ', '\u{a0}', '\u{202f}', '\'', '’'];

/// What stands before a number's fraction.
#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(super) enum DecimalMark {
    /// 1,234.5
    #[value(alias = ".")]
    Point,
    /// 1.234,5
    #[value(alias = ",")]
    Comma,
}

/// Reads `cell` by `mark`. Without one, it takes only what leaves no doubt in a file with this
/// `delimiter`: where commas are decimal, spreadsheets separate cells by something else.
pub(super) fn read(cell: &str, mark: Option<DecimalMark>, delimiter: u8) -> anyhow::Result<f64> {
    let [point, comma] = [('.', ','), (',', '.')].map(|marks| parse(cell, marks));
    let number = match mark {
        Some(DecimalMark::Point) => point,
        Some(DecimalMark::Comma) => comma,
        None => {
            let has_two_readings =
                point.zip(comma).is_some_and(|(a, b)| a.to_bits() != b.to_bits());
            let is_in_doubt = cell.contains(',') || (has_two_readings && delimiter != b',');
            ensure!(
                !is_in_doubt || point.or(comma).is_none(),
                "needs --decimal-mark: point for 1,234.5 or comma for 1.234,5"
            );
            point
        }
    };
    let number = number.context("is no number")?;
    ensure!(number.abs() < INEXACT, "is too large to keep its digits; load the column as text");
    Ok(number)
}

fn parse(cell: &str, (decimal, grouping): (char, char)) -> Option<f64> {
    let cell = cell.replace('−', "-");
    let (sign, unsigned) = cell.split_at(usize::from(cell.starts_with(['+', '-'])));
    let (whole, rest) =
        unsigned.split_at(unsigned.find([decimal, 'e', 'E']).unwrap_or(unsigned.len()));
    let groups: Vec<_> =
        whole.split(|one| one == grouping || GROUP_SPACES.contains(&one)).collect();
    let is_sound = match groups[..] {
        [only] => only.is_empty() || is_digits(only),
        [first, ..] => {
            let are_triples = groups[1..].iter().all(|group| group.len() == 3);
            let leads = first.len() <= 3 && !first.starts_with('0');
            leads && are_triples && groups.iter().copied().all(is_digits)
        }
        [] => false,
    };
    let plain = format!("{sign}{}{}", groups.concat(), rest.replace(decimal, "."));
    plain.parse().ok().filter(|_| is_sound)
}
