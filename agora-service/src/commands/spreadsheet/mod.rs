//! CSV as spreadsheets save it: rows into records, and records into rows.

mod loading;
mod number;
mod quoting;
mod sheet;
mod table;
#[cfg(test)]
mod tests;
mod text;
mod time;

pub(super) use self::loading::Loading;
pub(super) use self::sheet::Sheet;
