//! Identifiers, digests and names. Each is its own type, and none needs escaping in JSON.

use std::fmt;
use std::str::FromStr;

use super::{InvalidValue, random_bytes};
use crate::base64url;

macro_rules! prefixed_bytes {
    ($(#[$doc:meta])* $visibility:vis $name:ident, $prefix:literal, $bytes:literal) => {
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        $visibility struct $name([u8; $bytes]);

        impl $name {
            /// The length of its text.
            #[allow(dead_code, reason = "no size depends on some of the private ones")]
            $visibility const LEN: usize = $prefix.len() + base64url::encoded_len($bytes);
        }

        impl From<[u8; $bytes]> for $name {
            fn from(bytes: [u8; $bytes]) -> Self {
                Self(bytes)
            }
        }

        impl FromStr for $name {
            type Err = InvalidValue;

            fn from_str(text: &str) -> Result<Self, InvalidValue> {
                let rule = concat!($prefix, " followed by ", $bytes, " bytes in base64url");
                let bytes = text.strip_prefix($prefix).and_then(base64url::decode_array);
                bytes.map(Self).ok_or(InvalidValue(rule))
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str($prefix)?;
                f.write_str(&base64url::encode(self.0))
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(self, f)
            }
        }
    };
}

macro_rules! identifier {
    ($(#[$doc:meta])* $name:ident, $prefix:literal) => {
        prefixed_bytes!($(#[$doc])* pub $name, $prefix, 16);

        impl $name {
            /// A new one, from the operating system's random source.
            pub fn random() -> Self {
                Self(random_bytes())
            }
        }
    };
}

identifier! {
    /// An agent, as the Registry numbered it. Ids sort by their bytes, not by their text.
    AgentId, "agt_"
}
identifier! {
    /// The person or organisation for whom an agent says it acts.
    PrincipalId, "prn_"
}
identifier! {
    /// Makes a registration safe to repeat.
    OperationId, "opn_"
}
identifier! {
    /// Tells one sender's messages apart.
    MessageId, "msg_"
}
identifier! {
    /// One run of a Router. It changes at every restart.
    RouterInstanceId, "rti_"
}
prefixed_bytes! {
    /// A [`MessageId`] as [`WireVersion::V1030`](crate::WireVersion::V1030) spells it.
    pub(crate) EnvelopeId, "env_", 16
}
prefixed_bytes! {
    /// Tells one caller's calls apart.
    pub(crate) CallId, "", 16
}
prefixed_bytes! {
    /// The SHA-256 of an AgentCard's text.
    pub(crate) AgentCardDigest, "acd_", 32
}
prefixed_bytes! {
    /// The SHA-256 of a SignedMessage's text.
    pub SignedMessageDigest, "smd_", 32
}

impl From<EnvelopeId> for MessageId {
    fn from(id: EnvelopeId) -> Self {
        Self(id.0)
    }
}

impl From<MessageId> for EnvelopeId {
    fn from(id: MessageId) -> Self {
        Self(id.0)
    }
}

impl CallId {
    pub(crate) fn random() -> Self {
        Self(random_bytes())
    }
}

/// An agent's unique name: 3 to 32 characters, in groups of `a-z0-9` joined by single hyphens.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct AgentName(String);

impl FromStr for AgentName {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        let is_group = |group: &str| {
            !group.is_empty() && group.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9'))
        };
        if (3..=32).contains(&text.len()) && text.split('-').all(is_group) {
            Ok(Self(text.to_owned()))
        } else {
            Err(InvalidValue("3 to 32 characters: a-z and 0-9, with single hyphens between them"))
        }
    }
}

impl fmt::Display for AgentName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_has_one_spelling() {
        assert_eq!("agt_AAAAAAAAAAAAAAAAAAAAAA".parse(), Ok(AgentId::from([0; 16])));
        for text in [
            "prn_AAAAAAAAAAAAAAAAAAAAAA",
            "agt_AAAAAAAAAAAAAAAAAAAAAB",
            "agt_AAAAAAAAAAAAAAAAAAAA",
            "agt_AAAAAAAAAAAAAAAAAAAAAAA",
            "agt_AAAAAAAAAAAAAAAAAAAAAA==",
        ] {
            assert!(text.parse::<AgentId>().is_err(), "{text}");
        }
    }

    #[test]
    fn ids_sort_by_their_bytes() {
        let (low, high) = (AgentId::from([0; 16]), AgentId::from([0xf8; 16]));
        assert!(low < high);
        assert!(low.to_string() > high.to_string());
    }

    #[test]
    fn names_follow_the_rule() {
        for name in ["bob", "a-1", &"x".repeat(32)] {
            assert_eq!(name.parse::<AgentName>().unwrap().to_string(), name);
        }
        for name in ["al", "Bob", "-bob", "bob-", "b--b", "bob\n", "b\u{f6}b", &"x".repeat(33)] {
            assert!(name.parse::<AgentName>().is_err(), "{name}");
        }
    }
}
