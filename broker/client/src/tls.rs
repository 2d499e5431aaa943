//! TLS for the client side.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use tokio_rustls::TlsConnector;
use warren_net::provider;

/// A system's whole bundle of authorities takes a few hundred KiB.
const FILE_BYTES_MAX: u64 = 4 << 20;

/// Whose certificate a broker may show.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Trust {
    /// One from the system's authorities, or those in `$SSL_CERT_FILE`.
    #[default]
    System,
    /// One from the authorities in a PEM file.
    Authorities(PathBuf),
    /// Any, under any name.
    Anyone,
}

/// How to secure a connection.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TlsOptions {
    /// Whose certificate the broker may show.
    pub trust: Trust,
    /// The PEM files of the client's own certificate and key.
    pub certificate_and_key: Option<(PathBuf, PathBuf)>,
    /// The name that the broker's certificate must have, if that is not the host's.
    pub server_name: Option<String>,
    /// Whether to keep the name out of the handshake. It is checked all the same.
    pub hides_name: bool,
}

/// Why [`TlsOptions`] cannot be used. None quotes a file, which may be a secret.
#[derive(Debug, thiserror::Error)]
pub enum TlsError {
    /// A file cannot be read, or holds the wrong thing.
    #[error("{0:?}: {1}")]
    File(PathBuf, String),
    /// No certificate could have this name.
    #[error("{0:?} is neither a DNS name nor an IP address")]
    Name(String),
}

/// [`TlsOptions`] with their files read.
pub struct Tls {
    pub(crate) connector: TlsConnector,
    pub(crate) name: ServerName<'static>,
}

impl Tls {
    /// Prepares connections to `host`.
    pub fn load(options: &TlsOptions, host: &str) -> Result<Self, TlsError> {
        let name = options.server_name.as_deref().unwrap_or(host).to_owned();
        let name = ServerName::try_from(name.clone()).map_err(|_| TlsError::Name(name))?;
        let builder = ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .expect("the provider has cipher suites");
        let mut roots = RootCertStore::empty();
        let builder = match &options.trust {
            Trust::System => {
                roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
                builder.with_root_certificates(roots)
            }
            Trust::Authorities(path) => {
                for authority in read_pem(path, "certificate")? {
                    roots.add(authority).map_err(|cause| bad(path, cause))?;
                }
                builder.with_root_certificates(roots)
            }
            Trust::Anyone => {
                let verifier = Credulous(provider().signature_verification_algorithms);
                builder
                    .dangerous()
                    .with_custom_certificate_verifier(Arc::new(verifier))
            }
        };
        let mut config = match &options.certificate_and_key {
            Some((certificate, key)) => builder.with_client_cert_resolver(own(certificate, key)?),
            None => builder.with_no_client_auth(),
        };
        config.enable_sni = !options.hides_name;
        Ok(Self {
            connector: Arc::new(config).into(),
            name,
        })
    }
}

fn own(certificate_file: &Path, key_file: &Path) -> Result<Arc<SingleCertAndKey>, TlsError> {
    let chain = read_pem(certificate_file, "certificate")?;
    let key: PrivateKeyDer = read_pem(key_file, "private key without a passphrase")?.remove(0);
    let key = provider().key_provider.load_private_key(key);
    let key = key.map_err(|cause| bad(key_file, cause))?;
    Ok(Arc::new(CertifiedKey::new(chain, key).into()))
}

/// Gives at least one item.
fn read_pem<T: PemObject>(path: &Path, wanted: &str) -> Result<Vec<T>, TlsError> {
    // A pipe or a device could be read for ever, and so could a file of `/proc`, whose size is 0.
    let metadata = fs::metadata(path).map_err(|cause| bad(path, cause))?;
    let mut items = Vec::new();
    if metadata.is_file() && (1..=FILE_BYTES_MAX).contains(&metadata.len()) {
        let text = fs::read(path).map_err(|cause| bad(path, cause))?;
        items.extend(T::pem_slice_iter(&text).map_while(Result::ok));
    }
    if items.is_empty() {
        return Err(bad(path, format!("it holds no PEM {wanted}")));
    }
    Ok(items)
}

fn bad(path: &Path, cause: impl ToString) -> TlsError {
    TlsError::File(path.to_owned(), cause.to_string())
}

/// Checks only that the broker holds the key of the certificate that it shows.
#[derive(Debug)]
struct Credulous(WebPkiSupportedAlgorithms);

impl ServerCertVerifier for Credulous {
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
        verify_tls12_signature(message, certificate, signature, &self.0)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.0)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}
