//! Ed25519 keys, their spellings, and the one place where a signature is checked.

use std::fmt;
use std::str::FromStr;
use std::sync::LazyLock;

use agora_crypto::{Verifier, sha256};
use ed25519_dalek::pkcs8::spki::der::pem::LineEnding;
use ed25519_dalek::pkcs8::{DecodePrivateKey, EncodePrivateKey, KeypairBytes};
use ed25519_dalek::{Signer, SigningKey, VerifyingKey};
use hkdf::Hkdf;
use sha2::Sha256;
use zeroize::Zeroizing;

use super::{InvalidValue, random_bytes};
use crate::base64url;

const JWK_HEAD: &str = r#"{"crv":"Ed25519","kty":"OKP","x":""#;
const JWK_TAIL: &str = r#""}"#;
const ID_PREFIX: &str = "urn:ietf:params:oauth:jwk-thumbprint:sha-256:";

static VERIFIER: LazyLock<Verifier> = LazyLock::new(Verifier::default);

/// A public key that is canonically encoded and not of small order. Its text is the compact JWK.
#[derive(Clone, PartialEq, Eq)]
pub struct PublicKey {
    point: VerifyingKey,
    id: String,
}

impl PublicKey {
    pub(super) const ID_LEN: usize = ID_PREFIX.len() + base64url::encoded_len(32);

    fn new(point: VerifyingKey) -> Self {
        // The compact JWK is also the input of the RFC 7638 thumbprint.
        let thumbprint = base64url::encode(sha256([jwk(&point)]));
        Self { point, id: format!("{ID_PREFIX}{thumbprint}") }
    }

    /// The thumbprint URI by which signatures name this key.
    pub(crate) fn id(&self) -> &str {
        &self.id
    }

    /// Its image in X25519, under the map of RFC 7748.
    pub(crate) fn for_exchange(&self) -> x25519_dalek::PublicKey {
        self.point.to_montgomery().to_bytes().into()
    }

    pub(crate) fn verifies(&self, message: &[u8], signature: &[u8; 64]) -> bool {
        VERIFIER.verifies(self.point.as_bytes(), message, signature)
    }
}

fn jwk(point: &VerifyingKey) -> String {
    format!("{JWK_HEAD}{}{JWK_TAIL}", base64url::encode(point))
}

impl FromStr for PublicKey {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        text.strip_prefix(JWK_HEAD)
            .and_then(|rest| base64url::decode_array(rest.strip_suffix(JWK_TAIL)?))
            .and_then(|bytes| VerifyingKey::from_bytes(&bytes).ok())
            .filter(|point| !point.is_weak() && VerifyingKey::from(point.to_edwards()) == *point)
            .map(Self::new)
            .ok_or(InvalidValue(
                r#"an Ed25519 public key, spelled exactly {"crv":"Ed25519","kty":"OKP","x":"..."}"#,
            ))
    }
}

impl fmt::Display for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&jwk(&self.point))
    }
}

impl fmt::Debug for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// The authority to sign as an agent or a Registry. It is wiped when dropped.
#[derive(Clone)]
pub struct PrivateKey {
    secret: SigningKey,
    public: PublicKey,
}

impl PrivateKey {
    /// A new key, from the operating system's random source.
    pub fn generate() -> Self {
        Self::from_seed(&Zeroizing::new(random_bytes()))
    }

    /// The key with this RFC 8032 seed.
    pub fn from_seed(seed: &[u8; 32]) -> Self {
        let secret = SigningKey::from_bytes(seed);
        Self { public: PublicKey::new(secret.verifying_key()), secret }
    }

    /// Reads an unencrypted PKCS#8 PEM. Indentation and blank lines are ignored.
    pub fn from_pem(pem: &str) -> Result<Self, InvalidValue> {
        let lines: Vec<_> = pem.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
        SigningKey::from_pkcs8_pem(&Zeroizing::new(lines.join("\n")))
            .map(|secret| Self::from_seed(secret.as_bytes()))
            .map_err(|_| InvalidValue("an Ed25519 private key as unencrypted PKCS#8 PEM"))
    }

    /// Writes an unencrypted PKCS#8 PEM.
    pub fn to_pem(&self) -> Zeroizing<String> {
        // OpenSSL 3.0 cannot read the later form, which includes the public key.
        KeypairBytes { secret_key: self.secret.to_bytes(), public_key: None }
            .to_pkcs8_pem(LineEnding::LF)
            .expect("every seed has a PKCS#8 encoding")
    }

    /// The key that checks this one's signatures.
    pub fn public_key(&self) -> &PublicKey {
        &self.public
    }

    pub(crate) fn for_exchange(&self) -> x25519_dalek::StaticSecret {
        self.secret.to_scalar_bytes().into()
    }

    /// A secret that this key and the joined parts of `info` determine.
    pub(crate) fn derive(&self, info: &[&[u8]]) -> Zeroizing<[u8; 32]> {
        let mut secret = Zeroizing::new([0; 32]);
        Hkdf::<Sha256>::new(None, self.secret.as_bytes())
            .expand_multi_info(info, &mut *secret)
            .expect("HKDF gives far more than 32 bytes");
        secret
    }

    pub(crate) fn sign(&self, message: &[u8]) -> [u8; 64] {
        self.secret.sign(message).to_bytes()
    }
}

impl fmt::Debug for PrivateKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PrivateKey").field("public", &self.public).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(point: [u8; 32]) -> Result<PublicKey, InvalidValue> {
        format!("{JWK_HEAD}{}{JWK_TAIL}", base64url::encode(point)).parse()
    }

    #[test]
    fn the_key_of_rfc_8037_has_its_published_thumbprint() {
        let seed = base64url::decode_array("nWGxne_9WmC6hEr0kuwsxERJxWl7MmkZcDusAxyuf2A").unwrap();
        let key = PrivateKey::from_seed(&seed);
        let jwk =
            r#"{"crv":"Ed25519","kty":"OKP","x":"11qYAYKxCrfVS_7TyWQHOg7hcvPapiMlrwIaaPcHURo"}"#;
        assert_eq!(jwk.parse().as_ref(), Ok(key.public_key()));
        assert_eq!(
            key.public_key().id().strip_prefix(ID_PREFIX),
            Some("kPrK_qmxVWaYVA9wwBF6Iuo3vVzz7TxHCTwXBygrS4k")
        );
    }

    #[test]
    fn small_order_and_non_canonical_points_are_no_keys() {
        let with_y = |y| std::array::from_fn(|index| if index == 0 { y } else { 0 });
        let mut three_plus_p = [0xff; 32];
        (three_plus_p[0], three_plus_p[31]) = (0xed + 3, 0x7f);

        assert!(parse(with_y(3)).is_ok());
        assert!(parse(three_plus_p).is_err());
        assert!(parse(with_y(1)).is_err(), "the identity");
        assert!(parse(with_y(0)).is_err(), "a point of order four");
    }

    #[test]
    fn a_private_key_survives_its_pem_and_stays_out_of_debug_output() {
        let key = PrivateKey::from_seed(&[7; 32]);
        for pem in [key.to_pem().to_string(), key.to_pem().replace('\n', " \r\n\r\n  ")] {
            assert_eq!(PrivateKey::from_pem(&pem).unwrap().public_key(), key.public_key());
        }
        assert_eq!(format!("{key:?}"), format!("PrivateKey {{ public: {}, .. }}", key.public));
    }
}
