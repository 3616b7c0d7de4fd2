//! The shared secret that lets an agent register.

use std::fmt;
use std::str::FromStr;

use agora_crypto::sha256;
use http::HeaderValue;
use subtle::ConstantTimeEq;
use zeroize::Zeroizing;

use super::{InvalidValue, random_bytes};
use crate::base64url;

/// A Registry's admission credential: 8 to 512 token68 characters.
#[derive(Clone)]
pub struct AdmissionToken(Zeroizing<String>);

impl AdmissionToken {
    /// A new token of 256 random bits.
    pub fn generate() -> Self {
        Self(Zeroizing::new(base64url::encode(random_bytes::<32>())))
    }

    /// The secret itself.
    pub fn reveal(&self) -> &str {
        &self.0
    }

    /// The `Authorization` field that presents this token.
    pub(crate) fn field(&self) -> HeaderValue {
        let mut field = HeaderValue::try_from(format!("Sharness-Admission {}", self.reveal()))
            .expect("token68 characters are valid in a field");
        field.set_sensitive(true);
        field
    }

    pub(crate) fn admits(&self, field: &HeaderValue) -> bool {
        // Hashed, so that the time taken does not tell the token's length.
        sha256([self.field()]).ct_eq(&sha256([field])).into()
    }
}

impl FromStr for AdmissionToken {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        let unpadded = text.trim_end_matches('=');
        let is_token68 = !unpadded.is_empty()
            && unpadded.chars().all(|c| c.is_ascii_alphanumeric() || "-._~+/".contains(c));
        if is_token68 && (8..=512).contains(&text.len()) {
            Ok(Self(Zeroizing::new(text.to_owned())))
        } else {
            Err(InvalidValue("8 to 512 characters: letters, digits and -._~+/, then any ="))
        }
    }
}

impl fmt::Debug for AdmissionToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AdmissionToken").finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_is_token68_of_a_bounded_length() {
        for text in ["a-._~+/=", &"a".repeat(512)] {
            assert_eq!(text.parse::<AdmissionToken>().unwrap().reveal(), text);
        }
        for text in ["7-chars", "========", "in=the-middle", "two words", &"a".repeat(513)] {
            assert!(text.parse::<AdmissionToken>().is_err(), "{text}");
        }
    }
}
