//! Serde for how long something is kept. A wrong guess at its unit would destroy data.

use std::time::Duration;

use serde::{Deserialize, Deserializer, Serializer, de};

pub(crate) fn serialize<S: Serializer>(
    age: &(impl Copy + Into<Option<Duration>>),
    serializer: S,
) -> Result<S::Ok, S::Error> {
    let Some(age) = (*age).into() else { return serializer.serialize_none() };
    let text = humantime_serde::re::humantime::format_duration(age).to_string();
    let parts = text.split(' ').map(|part| part.strip_suffix('m').map_or(part.into(), in_minutes));
    serializer.serialize_str(&parts.collect::<Vec<_>>().join(" "))
}

fn in_minutes(number: &str) -> String {
    format!("{number}min")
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
