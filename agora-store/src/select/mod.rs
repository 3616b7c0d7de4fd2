//! Answering selections.
//!
//! A [plan](plan::Plan) turns each filter into a condition, and offers an index for it. One index
//! is [chosen](choice), a window of its entries is read, and the other conditions sift those.

mod choice;
mod count;
mod plan;
mod pruned;
mod reach;
mod scan;
mod thread;
mod values;

pub(crate) use self::count::{count, replies};
pub(crate) use self::scan::scan;

/// What follows `FROM` to give the records `r` of the entries `looked` that meet `conditions`.
fn matches(conditions: &[String]) -> String {
    let conditions =
        if conditions.is_empty() { "true".to_owned() } else { conditions.join(" AND ") };
    format!(
        "looked CROSS JOIN records AS r NOT INDEXED ON r.record = looked.record WHERE {conditions}"
    )
}
