//! The apostrophe that keeps a spreadsheet from running text, or from spoiling its digits.

use std::borrow::Cow;

use jiff::civil::Date;

/// A spreadsheet keeps no more of a number.
const EXACT_DIGITS: usize = 15;

/// `text` as a cell.
pub(super) fn guarded(text: &str) -> Cow<'_, str> {
    if needs_guard(text) { format!("'{text}").into() } else { text.into() }
}

/// The text that [`guarded`] made `cell` of.
pub(super) fn unguarded(cell: &str) -> &str {
    cell.strip_prefix('\'').filter(|text| needs_guard(text)).unwrap_or(cell)
}

/// Apostrophes are passed over, so that text that looks guarded is guarded once more.
fn needs_guard(text: &str) -> bool {
    let text = text.trim_start_matches('\'');
    let bare = text.trim_start();
    let is_formula = bare.starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
    (is_formula || looks_like_a_value(bare) || text.starts_with(['\t', '\r']))
        && !is_plain_number(text)
}

/// A number, a sum of money, a share, or a date in an order that depends on the country.
fn looks_like_a_value(text: &str) -> bool {
    let is_part = |one: char| one.is_ascii_digit() || " .,/-:%()$€£".contains(one);
    let is_iso_date = text.get(..10).is_some_and(|day| day.parse::<Date>().is_ok());
    text.contains(|one: char| one.is_ascii_digit())
        && (text.parse::<f64>().is_ok() || (text.chars().all(is_part) && !is_iso_date))
}

/// One that a spreadsheet shows as it is written.
fn is_plain_number(text: &str) -> bool {
    let unsigned = text.strip_prefix('-').unwrap_or(text);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, "1"));
    [whole, fraction].into_iter().all(is_digits)
        && (whole == "0" || !whole.starts_with('0'))
        && !fraction.ends_with('0')
        && unsigned.bytes().filter(u8::is_ascii_digit).count() <= EXACT_DIGITS
}

pub(super) fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}
