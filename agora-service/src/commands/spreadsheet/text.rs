//! The apostrophe that keeps a spreadsheet from running text, or from spoiling its digits.

use std::borrow::Cow;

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
    let is_numeric = bare.contains(|one: char| one.is_ascii_digit()) && bare.parse::<f64>().is_ok();
    (is_formula || is_numeric || text.starts_with(['\t', '\r'])) && !is_plain_number(text)
}

/// One that keeps its value and its leading digits in a spreadsheet.
fn is_plain_number(text: &str) -> bool {
    let unsigned = text.strip_prefix('-').unwrap_or(text);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, "0"));
    [whole, fraction].into_iter().all(is_digits)
        && (whole == "0" || !whole.starts_with('0'))
        && unsigned.bytes().filter(u8::is_ascii_digit).count() <= EXACT_DIGITS
}

pub(super) fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}
