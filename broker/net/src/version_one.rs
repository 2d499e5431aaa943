//! Client certificates of X.509 version 1.
//!
//! `openssl x509 -req` makes them unless it is given extensions, and RabbitMQ accepts them, but
//! rustls does not parse them. They have no extensions to interpret, so the check is short: one is
//! valid now, and signed by a configured authority itself. All others are left to rustls.

use std::sync::Arc;

use rustls::client::danger::HandshakeSignatureValid;
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls13_signature_with_raw_key};
use rustls::pki_types::{CertificateDer, SignatureVerificationAlgorithm, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::{CertificateError, DigitallySignedStruct, DistinguishedName, Error, SignatureScheme};
use x509_cert::der::{AnyRef, Decode, Encode};
use x509_cert::ext::pkix::{BasicConstraints, NameConstraints};
use x509_cert::spki::AlgorithmIdentifierOwned;
use x509_cert::{Certificate, Version};

#[derive(Debug)]
pub(crate) struct Verifier {
    standard: Arc<dyn ClientCertVerifier>,
    authorities: Vec<Certificate>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Verifier {
    pub(crate) fn new(
        standard: Arc<dyn ClientCertVerifier>,
        authorities: &[CertificateDer<'_>],
        algorithms: WebPkiSupportedAlgorithms,
    ) -> Self {
        let parsed = authorities.iter().flat_map(|it| Certificate::from_der(it));
        Self {
            standard,
            authorities: parsed.filter(may_vouch_for_any_name).collect(),
            algorithms,
        }
    }

    fn is_signed_by(&self, certificate: &Certificate, authority: &Certificate) -> bool {
        let fields = certificate.tbs_certificate();
        let (Ok(signed), Some(signature)) = (fields.to_der(), certificate.signature().as_bytes())
        else {
            return false;
        };
        let mut algorithms = self.algorithms.all.iter();
        fields.issuer() == authority.tbs_certificate().subject()
            && algorithms.any(|&algorithm| {
                is_named(fields.signature(), &algorithm.signature_alg_id())
                    && has_signed(authority, algorithm, &signed, signature)
            })
    }
}

impl ClientCertVerifier for Verifier {
    fn client_auth_mandatory(&self) -> bool {
        self.standard.client_auth_mandatory()
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        self.standard.root_hint_subjects()
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.standard.supported_verify_schemes()
    }

    fn verify_client_cert(
        &self,
        encoded: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        let Some(certificate) = parse(encoded) else {
            return self
                .standard
                .verify_client_cert(encoded, intermediates, now);
        };
        let validity = certificate.tbs_certificate().validity();
        let fault = if now.as_secs() < validity.not_before.to_unix_duration().as_secs() {
            CertificateError::NotValidYet
        } else if now.as_secs() > validity.not_after.to_unix_duration().as_secs() {
            CertificateError::Expired
        } else if self
            .authorities
            .iter()
            .any(|it| self.is_signed_by(&certificate, it))
        {
            return Ok(ClientCertVerified::assertion());
        } else {
            CertificateError::UnknownIssuer
        };
        Err(fault.into())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        encoded: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let Some(certificate) = parse(encoded) else {
            return self
                .standard
                .verify_tls12_signature(message, encoded, signed);
        };
        // In TLS 1.2 a scheme leaves the curve open, so it stands for several algorithms.
        let is_valid = (self.algorithms.mapping.iter())
            .filter(|(scheme, _)| *scheme == signed.scheme)
            .flat_map(|(_, algorithms)| *algorithms)
            .any(|&algorithm| has_signed(&certificate, algorithm, message, signed.signature()));
        let proof = is_valid.then(HandshakeSignatureValid::assertion);
        proof.ok_or(CertificateError::BadSignature.into())
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        encoded: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let Some(certificate) = parse(encoded) else {
            return self
                .standard
                .verify_tls13_signature(message, encoded, signed);
        };
        let key = certificate
            .tbs_certificate()
            .subject_public_key_info()
            .to_der();
        let key = key.map_err(|_| CertificateError::BadEncoding)?;
        verify_tls13_signature_with_raw_key(message, &key.into(), signed, &self.algorithms)
    }
}

/// The certificate, if it is of version 1.
fn parse(encoded: &CertificateDer<'_>) -> Option<Certificate> {
    Certificate::from_der(encoded).ok().filter(|certificate| {
        let fields = certificate.tbs_certificate();
        fields.version() == Version::V1 && fields.extensions().is_none()
    })
}

/// Name constraints are not checked here, so an authority that has any vouches for nobody.
fn may_vouch_for_any_name(authority: &Certificate) -> bool {
    let fields = authority.tbs_certificate();
    matches!(fields.get_extension::<NameConstraints>(), Ok(None))
        && (fields.get_extension::<BasicConstraints>())
            .is_ok_and(|found| found.is_none_or(|(_, constraints)| constraints.ca))
}

fn has_signed(
    signer: &Certificate,
    algorithm: &dyn SignatureVerificationAlgorithm,
    message: &[u8],
    signature: &[u8],
) -> bool {
    let key = signer.tbs_certificate().subject_public_key_info();
    is_named(&key.algorithm, &algorithm.public_key_alg_id())
        && (key.subject_public_key.as_bytes())
            .is_some_and(|key| algorithm.verify_signature(key, message, signature).is_ok())
}

/// rustls names an algorithm by its encoded identifier, without the sequence around it.
fn is_named(identifier: &AlgorithmIdentifierOwned, name: &[u8]) -> bool {
    let encoded = identifier.to_der().unwrap_or_default();
    AnyRef::from_der(&encoded).is_ok_and(|sequence| sequence.value() == name)
}
