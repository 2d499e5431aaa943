//! When the certificates of a listener expire.

use std::path::PathBuf;
use std::time::SystemTime;

use warren_config::TlsOptions;
use x509_cert::Certificate;
use x509_cert::der::Decode;

use crate::tls::certificates;

/// A file of certificates, as it was when it was read.
#[derive(Clone, Debug)]
pub struct CertificateFile {
    /// The last part of the setting that names it.
    pub key: &'static str,
    /// Where it is.
    pub path: PathBuf,
    /// When each certificate in it stops being valid.
    pub expiries: Vec<SystemTime>,
}

impl CertificateFile {
    /// Reads the files that `options` name. It is binding a port that reports a fault in one.
    pub fn all_of(options: &TlsOptions) -> Vec<Self> {
        let own = ("certfile", &options.certificate_file);
        let authorities = options.authority_file.iter().map(|it| ("cacertfile", it));
        let read = |(key, path): (_, &PathBuf)| {
            let encoded = certificates(key, path).unwrap_or_default();
            let decoded = encoded.iter().flat_map(|it| Certificate::from_der(it));
            let expiry =
                |it: Certificate| it.tbs_certificate().validity().not_after.to_system_time();
            Self {
                key,
                path: path.clone(),
                expiries: decoded.map(expiry).collect(),
            }
        };
        std::iter::once(own).chain(authorities).map(read).collect()
    }
}
