//! Times as records write them.

use std::time::Duration;

use jiff::civil::DateTime;
use jiff::tz::Offset;
use jiff::{SignedDuration, Timestamp};

/// Reads an RFC 3339 `date-time`, and none of the other forms of ISO 8601 that jiff would take.
pub(crate) fn parse(text: &str) -> Option<Timestamp> {
    let (civil, rest) = text.split_at_checked(19)?;
    let (fraction, zone) = rest.split_at(rest.find(['Z', 'z', '+', '-'])?);
    let nanoseconds = match fraction.strip_prefix('.') {
        None if fraction.is_empty() => 0,
        Some(digits) if !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit()) => {
            format!("{digits:0<9.9}").parse().ok()?
        }
        _ => return None,
    };
    let civil: DateTime =
        Some(civil).filter(|_| fits(civil, "0000-00-00T00:00:00"))?.parse().ok()?;
    // The last day of the year 9999, a common way to write "never", is past jiff's range.
    let whole = offset(zone)?.to_timestamp(civil).unwrap_or(Timestamp::MAX);
    whole.saturating_add(SignedDuration::from_nanos(nanoseconds)).ok()
}

/// Writes UTC to the millisecond.
pub(crate) fn format(time: Timestamp) -> String {
    format!("{time:.3}")
}

/// Unix milliseconds, rounded down also before 1970.
pub(crate) fn millisecond(time: Timestamp) -> i64 {
    time.as_second() * 1000 + i64::from(time.subsec_nanosecond().div_euclid(1_000_000))
}

/// `span` after `time`, or the end of time.
pub(crate) fn after(time: Timestamp, span: Duration) -> Timestamp {
    time.checked_add(span).unwrap_or(Timestamp::MAX)
}

/// `span` before `time`, or the beginning of time.
pub(crate) fn before(time: Timestamp, span: Duration) -> Timestamp {
    time.checked_sub(span).unwrap_or(Timestamp::MIN)
}

fn offset(zone: &str) -> Option<Offset> {
    let sign = match zone.as_bytes() {
        b"Z" | b"z" => return Some(Offset::UTC),
        _ if fits(zone, "+00:00") => 1,
        _ if fits(zone, "-00:00") => -1,
        _ => return None,
    };
    let hours = zone[1..3].parse().ok().filter(|hours: &i32| *hours < 24)?;
    let minutes = zone[4..].parse().ok().filter(|minutes: &i32| *minutes < 60)?;
    Offset::from_seconds(sign * (hours * 3600 + minutes * 60)).ok()
}

/// In `template`, `0` stands for any digit.
fn fits(text: &str, template: &str) -> bool {
    text.len() == template.len()
        && text.bytes().zip(template.bytes()).all(|(byte, wanted)| match wanted {
            b'0' => byte.is_ascii_digit(),
            _ => byte.eq_ignore_ascii_case(&wanted),
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_each_form_of_rfc_3339() {
        for (text, utc) in [
            ("2024-02-29T12:00:00.120+05:30", "2024-02-29T06:30:00.12Z"),
            ("2024-01-01t00:00:00z", "2024-01-01T00:00:00Z"),
            ("2024-01-01T00:00:00.1234567891234-01:00", "2024-01-01T01:00:00.123456789Z"),
            ("2016-12-31T23:59:60Z", "2016-12-31T23:59:59Z"),
        ] {
            assert_eq!(parse(text).unwrap().to_string(), utc);
        }
        assert_eq!(parse("9999-12-31T23:59:59.9Z"), Some(Timestamp::MAX));
    }

    #[test]
    fn refuses_the_rest_of_iso_8601() {
        for text in [
            "2024-04-11",
            "2024-04-11T09:00:00",
            "2024-04-11 09:00:00Z",
            "2024-04-11T09:00Z",
            "20240411T090000.000Z",
            "2024-04-11T09:00:00,5Z",
            "2024-04-11T09:00:00.Z",
            "2024-04-11T09:00:00+0100",
            "2024-04-11T09:00:00+24:00",
            "2024-04-11T09:00:00Z[UTC]",
            "2023-02-29T09:00:00Z",
            "2024-04-11T09:00:0żZ",
        ] {
            assert_eq!(parse(text), None, "{text}");
        }
    }
}
