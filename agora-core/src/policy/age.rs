//! Serde for how long something is kept. A wrong guess at its unit would destroy data.

use std::time::Duration;

use serde::{Deserialize, Deserializer, Serializer, de};

pub(crate) fn serialize<S: Serializer>(
    age: &(impl Copy + Into<Option<Duration>>),
    serializer: S,
) -> Result<S::Ok, S::Error> {
    let Some(age) = (*age).into() else { return serializer.serialize_none() };
    // In days at most, since a month or a year is no whole number of them.
    let (seconds, nanos) = (age.as_secs(), u64::from(age.subsec_nanos()));
    let parts = [
        (seconds / 86_400, "d"),
        (seconds / 3600 % 24, "h"),
        (seconds / 60 % 60, "min"),
        (seconds % 60, "s"),
        (nanos / 1_000_000, "ms"),
        (nanos % 1_000_000, "ns"),
    ];
    let parts = parts.iter().filter(|(count, _)| *count > 0);
    let parts: Vec<_> = parts.map(|(count, unit)| format!("{count}{unit}")).collect();
    serializer.serialize_str(&if parts.is_empty() { "0s".to_owned() } else { parts.join(" ") })
}

pub(crate) fn deserialize<'de, D: Deserializer<'de>, T: From<Duration>>(
    deserializer: D,
) -> Result<T, D::Error> {
    let text = String::deserialize(deserializer)?;
    if text.split(|c: char| !c.is_alphabetic()).any(|unit| unit.eq_ignore_ascii_case("m")) {
        return Err(de::Error::custom("m could be minutes or months: write min or months"));
    }
    humantime_serde::re::humantime::parse_duration(&text).map(T::from).map_err(de::Error::custom)
}

#[cfg(test)]
mod tests {
    use serde_json::{json, value};

    use super::*;

    #[test]
    fn an_age_is_written_as_it_was_given() {
        for text in ["90d", "366d", "1d 2h 3min 4s 5ms", "0s"] {
            let age: Duration = deserialize(json!(text)).unwrap();
            assert_eq!(serialize(&age, value::Serializer).unwrap(), text);
        }
    }
}
