//! TLS on rustls: whom a client trusts, and the certificate that a listener shows.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arc_swap::ArcSwap;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::crypto::{self, CryptoProvider};
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, OtherError, RootCertStore, ServerConfig,
    SignatureScheme,
};
use tokio_rustls::TlsAcceptor;

/// Several times a bundle of all public roots.
const MAX_PEM_BYTES: u64 = 4 << 20;

/// A certificate or key that cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum TlsError {
    /// The file is missing, or holds no PEM section of the kind wanted.
    #[error("cannot read {what} in PEM form from {}: {cause}", path.display())]
    Unreadable {
        /// What the file should hold.
        what: &'static str,
        /// The file.
        path: PathBuf,
        /// What the reader said.
        cause: pem::Error,
    },
    /// rustls refuses the material, as when a key does not belong to its certificate.
    #[error("unusable certificate or key")]
    Refused(#[from] rustls::Error),
}

/// Client settings that trust the built-in WebPKI roots, and the certificates in `ca_file`: those
/// of CAs, or a server's own.
pub fn trusting(ca_file: Option<&Path>) -> Result<ClientConfig, TlsError> {
    client_config(ca_file.map(read_certificates).transpose()?.unwrap_or_default(), false)
}

/// Client settings that accept any certificate. For diagnosis only.
pub fn trusting_anyone() -> Result<ClientConfig, TlsError> {
    client_config(Vec::new(), true)
}

fn client_config(
    listed: Vec<CertificateDer<'static>>,
    accepts_anyone: bool,
) -> Result<ClientConfig, TlsError> {
    let mut roots = RootCertStore { roots: webpki_roots::TLS_SERVER_ROOTS.to_vec() };
    listed.iter().try_for_each(|certificate| roots.add(certificate.clone()))?;
    let standard = WebPkiServerVerifier::builder_with_provider(roots.into(), provider()).build();
    let standard = standard.expect("there are roots, and no revocation lists");
    Ok(ClientConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(Verifier { standard, listed, accepts_anyone }))
        .with_no_client_auth())
}

/// A listener's certificate chain and key, which can be replaced while it serves.
pub struct ServerCertificate(ArcSwap<ServerConfig>);

impl ServerCertificate {
    /// Reads a PEM chain and its PEM key.
    pub fn load(chain: &Path, key: &Path) -> Result<Self, TlsError> {
        let private = read_pem(key)
            .and_then(|pem| PrivateKeyDer::from_pem_slice(pem.as_bytes()))
            .map_err(|cause| TlsError::Unreadable {
            what: "an unencrypted private key",
            path: key.to_owned(),
            cause,
        })?;
        let config = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(read_certificates(chain)?, private)?;
        Ok(Self(ArcSwap::from_pointee(config)))
    }

    /// Shows `renewed` to new connections. Open ones go on as they are.
    pub fn replace(&self, renewed: Self) {
        self.0.store(renewed.0.into_inner());
    }

    #[cfg_attr(not(feature = "server"), expect(dead_code, reason = "only the listener calls it"))]
    pub(crate) fn acceptor(&self) -> TlsAcceptor {
        self.0.load_full().into()
    }
}

#[expect(deprecated, reason = "ring lacks only post-quantum key exchange, and is simple to build")]
fn provider() -> Arc<CryptoProvider> {
    Arc::new(crypto::ring::default_provider())
}

/// Without its BOM and indentation, behind which the PEM reader would overlook a section.
fn read_pem(path: &Path) -> Result<String, pem::Error> {
    let text = File::open(path).and_then(|file| io::read_to_string(file.take(MAX_PEM_BYTES + 1)));
    let text = text.map_err(pem::Error::Io)?;
    if text.len() as u64 > MAX_PEM_BYTES {
        return Err(pem::Error::Io(io::Error::other("it is larger than 4 MiB")));
    }
    Ok(text.replace('\u{feff}', "").lines().flat_map(|line| [line.trim(), "\n"]).collect())
}

fn read_certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, TlsError> {
    read_pem(path)
        .and_then(|pem| {
            CertificateDer::pem_slice_iter(pem.as_bytes()).collect::<Result<Vec<_>, _>>()
        })
        .and_then(|all| if all.is_empty() { Err(pem::Error::NoItemsFound) } else { Ok(all) })
        .map_err(|cause| TlsError::Unreadable {
            what: "certificates",
            path: path.to_owned(),
            cause,
        })
}

#[derive(Debug)]
struct Verifier {
    standard: Arc<WebPkiServerVerifier>,
    listed: Vec<CertificateDer<'static>>,
    accepts_anyone: bool,
}

#[derive(Debug, thiserror::Error)]
#[error("{0}. If it is self-signed or from a private CA, give it or that CA as the CA file")]
struct Untrusted(rustls::Error);

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        shown: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        use CertificateError::{Other, UnknownIssuer};
        use rustls::Error::InvalidCertificate;
        match self.standard.verify_server_cert(shown, chain, name, ocsp, now) {
            _ if self.accepts_anyone => Ok(ServerCertVerified::assertion()),
            // `openssl req -x509` marks its certificates as CAs, which WebPKI refuses in a server
            // once it has found the dates good. The very certificate that was listed may be one.
            Err(InvalidCertificate(Other(_))) if self.listed.contains(shown) => {
                verify_server_name(&ParsedCertificate::try_from(shown)?, name)?;
                Ok(ServerCertVerified::assertion())
            }
            Err(error @ InvalidCertificate(UnknownIssuer | Other(_))) => {
                Err(OtherError(Arc::new(Untrusted(error))).into())
            }
            other => other,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.standard.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.standard.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.standard.supported_verify_schemes()
    }
}
