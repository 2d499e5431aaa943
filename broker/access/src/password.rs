//! RabbitMQ's salted password hashes, so that users carry over with their passwords.

use std::fmt;

use base64::prelude::{BASE64_STANDARD, Engine};
use md5::Md5;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256, Sha512};
use subtle::ConstantTimeEq;

const SALT_BYTES: usize = 4;

/// The digest in a password hash. Stored by position, so new algorithms go last.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum HashAlgorithm {
    /// SHA-256
    #[default]
    Sha256,
    /// SHA-512
    Sha512,
    /// MD5, for users exported from old brokers.
    Md5,
}

impl HashAlgorithm {
    /// The algorithm that a definitions file calls `name`, in full or by its last word.
    pub fn from_name(name: &str) -> Option<Self> {
        [Self::Sha256, Self::Sha512, Self::Md5]
            .into_iter()
            .find(|algorithm| {
                let full = algorithm.name();
                let short = full.trim_start_matches("rabbit_password_hashing_");
                name.eq_ignore_ascii_case(full) || name.eq_ignore_ascii_case(short)
            })
    }

    /// The name in a definitions file.
    pub fn name(self) -> &'static str {
        match self {
            Self::Sha256 => "rabbit_password_hashing_sha256",
            Self::Sha512 => "rabbit_password_hashing_sha512",
            Self::Md5 => "rabbit_password_hashing_md5",
        }
    }

    /// The salt, then the digest of salt and password.
    fn salted_digest(self, salt: &[u8], password: &[u8]) -> Vec<u8> {
        let input = [salt, password].concat();
        match self {
            Self::Sha256 => [salt, &Sha256::digest(input)].concat(),
            Self::Sha512 => [salt, &Sha512::digest(input)].concat(),
            Self::Md5 => [salt, &Md5::digest(input)].concat(),
        }
    }
}

/// Why text is not a password hash. It never quotes the text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum HashError {
    /// The text is not Base64.
    #[error("the password hash is not Base64")]
    NotBase64,
    /// The hash was made by another algorithm, or cut short.
    #[error("the password hash has {found_bytes} bytes, but {} gives {expected_bytes}", algorithm.name())]
    Length {
        /// The algorithm that was named.
        algorithm: HashAlgorithm,
        /// The length of its hashes.
        expected_bytes: usize,
        /// The length of this one.
        found_bytes: usize,
    },
}

/// A salted hash of a password. The default is no password, which nothing matches.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PasswordHash {
    algorithm: HashAlgorithm,
    salted_digest: Vec<u8>,
}

impl PasswordHash {
    /// Hashes `password` with SHA-256 and a fresh salt.
    pub fn new(password: impl AsRef<[u8]>) -> Self {
        let mut salt = [0; SALT_BYTES];
        getrandom::fill(&mut salt).expect("the kernel supplies random bytes");
        let algorithm = HashAlgorithm::default();
        Self {
            algorithm,
            salted_digest: algorithm.salted_digest(&salt, password.as_ref()),
        }
    }

    /// Reads the `password_hash` of a definitions file. An empty one means no password.
    pub fn from_base64(algorithm: HashAlgorithm, text: &str) -> Result<Self, HashError> {
        let salted_digest = BASE64_STANDARD
            .decode(text.trim())
            .map_err(|_| HashError::NotBase64)?;
        let expected_bytes = algorithm.salted_digest(&[0; SALT_BYTES], b"").len();
        if !salted_digest.is_empty() && salted_digest.len() != expected_bytes {
            return Err(HashError::Length {
                algorithm,
                expected_bytes,
                found_bytes: salted_digest.len(),
            });
        }
        Ok(Self {
            algorithm,
            salted_digest,
        })
    }

    /// The `password_hash` of a definitions file.
    pub fn to_base64(&self) -> String {
        BASE64_STANDARD.encode(&self.salted_digest)
    }

    /// The digest in the hash.
    pub fn algorithm(&self) -> HashAlgorithm {
        self.algorithm
    }

    /// Whether `password` is the one that was hashed, in time that does not tell how near it was.
    /// As in RabbitMQ, a blank password never logs in.
    pub fn verify(&self, password: impl AsRef<[u8]>) -> bool {
        let password = password.as_ref();
        let salt = self.salted_digest.first_chunk().unwrap_or(&[0; SALT_BYTES]);
        let attempt = self.algorithm.salted_digest(salt, password);
        bool::from(attempt.ct_eq(&self.salted_digest)) && !password.is_empty()
    }
}

impl fmt::Debug for PasswordHash {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("PasswordHash")
            .field("algorithm", &self.algorithm)
            .finish_non_exhaustive()
    }
}
