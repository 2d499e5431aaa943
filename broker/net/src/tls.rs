//! TLS for the server side, and the user that a client's certificate names.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::ClientCertVerifier;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{RootCertStore, ServerConfig, SupportedCipherSuite, version};
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;
use warren_config::{AlternativeName, LoginFrom, TlsOptions, TlsVersion};
use x509_cert::Certificate;
use x509_cert::der::{Decode, Encode};
use x509_cert::ext::pkix::SubjectAltName;
use x509_cert::ext::pkix::name::GeneralName;

use crate::error::NetError;
use crate::stream::Stream;
use crate::version_one;

#[derive(Clone)]
pub(crate) struct Tls {
    acceptor: TlsAcceptor,
    login_from: LoginFrom,
    pub(crate) handshake_timeout: Duration,
}

impl Tls {
    pub(crate) fn load(options: &TlsOptions) -> Result<Self, NetError> {
        let mut chain = certificates("certfile", &options.certificate_file)?;
        let bad_key = |cause: &str| file_error("keyfile", &options.key_file, cause);
        let key = PrivateKeyDer::from_pem_file(&options.key_file)
            .map_err(|cause| bad_key(&describe(cause, "private key without a passphrase")))?;

        let key = provider().key_provider.load_private_key(key);
        let key = key.map_err(|cause| bad_key(&cause.to_string()))?;
        // rustls would compare the keys too, but it cannot read a certificate of X.509 version 1.
        let certified = Certificate::from_der(&chain[0])
            .and_then(|own| own.tbs_certificate().subject_public_key_info().to_der())
            .map_err(|cause| file_error("certfile", &options.certificate_file, cause))?;
        if key
            .public_key()
            .is_some_and(|public| *public != certified[..])
        {
            return Err(bad_key(
                "it is not the key of the first certificate in the certfile",
            ));
        }

        let mut verifier = WebPkiClientVerifier::no_client_auth();
        if let Some(path) = &options.authority_file {
            let authorities = certificates("cacertfile", path)?;
            complete_chain(&mut chain, &authorities);
            if options.verify_peer {
                verifier = client_verifier(authorities, options.require_peer_certificate)
                    .map_err(|cause| file_error("cacertfile", path, cause))?;
            }
        }

        let versions = options.versions.iter().map(|version| match version {
            TlsVersion::V1_2 => &version::TLS12,
            TlsVersion::V1_3 => &version::TLS13,
        });
        let mut allowed = CryptoProvider::clone(&provider());
        if !options.cipher_suites.is_empty() {
            let rank = |suite: &SupportedCipherSuite| {
                let number = u16::from(suite.suite());
                options.cipher_suites.iter().position(|&it| it == number)
            };
            allowed.cipher_suites.retain(|suite| rank(suite).is_some());
            allowed.cipher_suites.sort_by_key(rank);
        }
        let mut server = ServerConfig::builder_with_provider(allowed.into())
            .with_protocol_versions(&versions.collect::<Vec<_>>())
            .expect("the configuration has a cipher suite for one of its versions")
            .with_client_cert_verifier(verifier)
            .with_cert_resolver(Arc::new(SingleCertAndKey::from(CertifiedKey::new(
                chain, key,
            ))));
        server.ignore_client_order = options.prefers_own_ciphers;
        Ok(Self {
            acceptor: Arc::new(server).into(),
            login_from: options.login_from,
            handshake_timeout: options.handshake_timeout,
        })
    }

    /// Shakes hands, and returns the stream with the user that the client's certificate names.
    pub(crate) async fn accept(&self, socket: TcpStream) -> io::Result<(Stream, Option<String>)> {
        let stream = self.acceptor.accept(socket).await?;
        let chain = stream.get_ref().1.peer_certificates();
        let user = chain.and_then(|chain| user_name(chain.first()?, self.login_from));
        Ok((Stream::Tls(Box::new(stream)), user))
    }
}

/// The cryptography behind all of Warren's TLS.
///
/// ring builds with a C compiler alone. rustls marks it for lacking post-quantum key exchange.
#[allow(deprecated)]
pub fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

pub(crate) fn certificates(
    key: &'static str,
    path: &Path,
) -> Result<Vec<CertificateDer<'static>>, NetError> {
    CertificateDer::pem_file_iter(path)
        .and_then(Iterator::collect::<Result<Vec<_>, _>>)
        .and_then(|all| {
            Some(all)
                .filter(|all| !all.is_empty())
                .ok_or(pem::Error::NoItemsFound)
        })
        .map_err(|cause| file_error(key, path, describe(cause, "certificate")))
}

/// Adds the intermediates that `cacertfile` holds, which is where RabbitMQ's users keep them.
fn complete_chain(chain: &mut Vec<CertificateDer<'static>>, pool: &[CertificateDer<'static>]) {
    let names = |encoded: &CertificateDer| {
        let certificate = Certificate::from_der(encoded).ok()?;
        let fields = certificate.tbs_certificate();
        Some((fields.subject().clone(), fields.issuer().clone()))
    };
    while let Some((_, wanted)) = chain.last().and_then(names)
        && let Some(next) = pool.iter().find(|candidate| {
            names(candidate).is_some_and(|(subject, issuer)| subject == wanted && issuer != wanted)
                && !chain.contains(candidate)
        })
    {
        chain.push(next.clone());
    }
}

fn client_verifier(
    authorities: Vec<CertificateDer<'static>>,
    is_required: bool,
) -> Result<Arc<dyn ClientCertVerifier>, Box<dyn std::error::Error>> {
    let mut roots = RootCertStore::empty();
    for authority in &authorities {
        roots.add(authority.clone())?;
    }
    let mut builder = WebPkiClientVerifier::builder_with_provider(roots.into(), provider());
    if !is_required {
        builder = builder.allow_unauthenticated();
    }
    let algorithms = provider().signature_verification_algorithms;
    Ok(Arc::new(version_one::Verifier::new(
        builder.build()?,
        &authorities,
        algorithms,
    )))
}

fn user_name(encoded: &CertificateDer, login_from: LoginFrom) -> Option<String> {
    let certificate = Certificate::from_der(encoded).ok()?;
    let fields = certificate.tbs_certificate();
    match login_from {
        LoginFrom::DistinguishedName => {
            let mut parts: Vec<_> = fields
                .subject()
                .iter_rdn()
                .map(|rdn| rdn.to_string())
                .collect();
            parts.reverse();
            for part in parts.iter_mut().filter(|part| part.starts_with("EMAIL=")) {
                // Users brought over from RabbitMQ are named with its spelling.
                part.replace_range(.."EMAIL".len(), "EMAILADDRESS");
            }
            Some(parts.join(","))
        }
        LoginFrom::CommonName => Some(fields.subject().common_name().ok()??.value().into_owned()),
        LoginFrom::AlternativeName(kind, index) => {
            let (_, SubjectAltName(names)) = fields.get_extension().ok()??;
            let mut of_kind = names.iter().filter_map(|name| match (kind, name) {
                (AlternativeName::Dns, GeneralName::DnsName(text))
                | (AlternativeName::Email, GeneralName::Rfc822Name(text))
                | (AlternativeName::Uri, GeneralName::UniformResourceIdentifier(text)) => {
                    Some(text)
                }
                _ => None,
            });
            of_kind.nth(index).map(ToString::to_string)
        }
    }
}

/// The parser's own messages may quote the file, which for a key is a secret.
fn describe(cause: pem::Error, wanted: &str) -> String {
    match cause {
        pem::Error::Io(cause) => cause.to_string(),
        _ => format!("expected a PEM {wanted}"),
    }
}

fn file_error(key: &'static str, path: &Path, cause: impl ToString) -> NetError {
    NetError::TlsFile {
        section: "ssl_options",
        key,
        path: path.to_owned(),
        cause: cause.to_string(),
    }
}
