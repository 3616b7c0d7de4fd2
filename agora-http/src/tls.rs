//! TLS on rustls: whom a client trusts, and the certificate that a listener shows.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use arc_swap::ArcSwap;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{self, CryptoProvider};
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, ServerConfig, SignatureScheme};
use tokio_rustls::TlsAcceptor;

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

/// Client settings that trust the built-in WebPKI roots, and the CAs in `ca_file`.
pub fn trusting(ca_file: Option<&Path>) -> Result<ClientConfig, TlsError> {
    let mut roots = RootCertStore { roots: webpki_roots::TLS_SERVER_ROOTS.to_vec() };
    for certificate in ca_file.map(read_certificates).transpose()?.unwrap_or_default() {
        roots.add(certificate)?;
    }
    Ok(ClientConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots)
        .with_no_client_auth())
}

/// Client settings that accept any certificate. For diagnosis only.
pub fn trusting_anyone() -> Result<ClientConfig, TlsError> {
    let mut config = trusting(None)?;
    config.dangerous().set_certificate_verifier(Arc::new(AnyCertificate(provider())));
    Ok(config)
}

/// A listener's certificate chain and key, which can be replaced while it serves.
pub struct ServerCertificate(ArcSwap<ServerConfig>);

impl ServerCertificate {
    /// Reads a PEM chain and its PEM key.
    pub fn load(chain: &Path, key: &Path) -> Result<Self, TlsError> {
        let private =
            read_pem(key).and_then(|pem| PrivateKeyDer::from_pem_slice(pem.as_bytes())).map_err(
                |cause| TlsError::Unreadable { what: "a private key", path: key.to_owned(), cause },
            )?;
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
    let text = std::fs::read_to_string(path).map_err(pem::Error::Io)?;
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
struct AnyCertificate(Arc<CryptoProvider>);

impl ServerCertVerifier for AnyCertificate {
    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let algorithms = &self.0.signature_verification_algorithms;
        crypto::verify_tls12_signature(message, certificate, signature, algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let algorithms = &self.0.signature_verification_algorithms;
        crypto::verify_tls13_signature(message, certificate, signature, algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.signature_verification_algorithms.supported_schemes()
    }
}
