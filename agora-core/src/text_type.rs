//! Serde for the types that travel as strings.

/// Serializes a type by its `Display`, and deserializes it by its `FromStr`, so that a value read
/// from anywhere has passed the type's one validator.
macro_rules! text_type {
    ($name:ty) => {
        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
            }
        }
    };
}
pub(crate) use text_type;

/// A string that is not what its place calls for.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{found} is not {expected}")]
pub struct InvalidText {
    found: String,
    expected: &'static str,
}

impl InvalidText {
    pub(crate) fn new(found: &str, expected: &'static str) -> Self {
        Self { found: crate::quoted(found), expected }
    }
}
