//! Times as people write them. None is guessed.

use std::fs;
use std::path::Path;

use anyhow::{Context, anyhow, ensure};
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::fmt::strtime::BrokenDownTime;
use jiff::tz::TimeZone;

/// How a column's times are written.
#[derive(Debug, Default, clap::Args)]
pub(super) struct TimeStyle {
    /// The form of its times, as for strftime, such as '%d/%m/%Y %H:%M', or %s for Unix time
    /// [default: ISO 8601]
    #[arg(long, value_name = "FORMAT", requires = "time_column")]
    pub(super) time_format: Option<String>,
    /// The zone of times that have no offset, such as UTC or Europe/Oslo
    #[arg(long, value_name = "ZONE", requires = "time_column", value_parser = zone)]
    pub(super) time_zone: Option<TimeZone>,
}

/// From the system's database, so that a change of a zone's rules needs no new build.
fn zone(name: &str) -> anyhow::Result<TimeZone> {
    if name.eq_ignore_ascii_case("UTC") {
        return Ok(TimeZone::UTC);
    }
    let path = Path::new("/usr/share/zoneinfo").join(name.trim_start_matches('/'));
    let rules = fs::read(&path).with_context(|| format!("there is no {}", path.display()))?;
    Ok(TimeZone::tzif(name, &rules)?)
}

impl TimeStyle {
    pub(super) fn read(&self, cell: &str) -> anyhow::Result<Timestamp> {
        ensure!(!cell.is_empty(), "is empty, and a row needs its time");
        let local = if let Some(format) = &self.time_format {
            let misfit = |error| anyhow!("does not fit --time-format: {error}");
            let parts = BrokenDownTime::parse(format, cell).map_err(misfit)?;
            // `%Y` takes "26" for a year of antiquity.
            ensure!(parts.year().is_none_or(|year| year >= 1000), "has a short year; that is %y");
            if let Ok(exact) = parts.to_timestamp() {
                return Ok(exact);
            }
            parts.to_datetime().map_err(misfit)?
        } else if let Ok(exact) = cell.replace(" UTC", "Z").parse() {
            return Ok(exact);
        } else {
            ensure!(!cell.contains('['), "names a zone, but has no offset; add that");
            (cell.parse::<DateTime>().ok())
                .context("is no ISO 8601 time; give its --time-format, such as '%d/%m/%Y %H:%M'")?
        };
        let zone = (self.time_zone.as_ref())
            .context("has no offset; give its --time-zone, such as UTC or Europe/Oslo")?;
        (zone.to_ambiguous_timestamp(local).unambiguous().ok())
            .context("comes twice or never in that zone, as its clocks change; add its offset")
    }
}
