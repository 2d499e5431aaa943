//! The regular expressions in permissions.

use std::fmt;
use std::sync::Arc;

use fancy_regex::{Regex, RegexBuilder};
use serde::{Deserialize, Serialize};

/// Only look-around and back-references backtrack. A name that needs more steps is refused.
const BACKTRACK_STEPS_MAX: usize = 100_000;

/// A regular expression that does not compile.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("invalid regular expression {pattern:?}: {cause}")]
pub struct PatternError {
    pattern: String,
    cause: String,
}

/// A compiled pattern, cheap to clone. It matches anywhere in a name unless it is anchored.
#[derive(Clone, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Pattern {
    source: Arc<str>,
    matcher: Matcher,
}

#[derive(Clone)]
enum Matcher {
    Everything,
    /// RabbitMQ reads an empty pattern as `^$`.
    OnlyEmpty,
    Regex(Arc<Regex>),
}

impl Pattern {
    /// Compiles `source`.
    pub fn new(source: &str) -> Result<Self, PatternError> {
        let matcher = match source {
            ".*" | "^.*" | "^" => Matcher::Everything,
            "" | "^$" => Matcher::OnlyEmpty,
            _ => RegexBuilder::new(source)
                .backtrack_limit(BACKTRACK_STEPS_MAX)
                .build()
                .map(|regex| Matcher::Regex(Arc::new(regex)))
                .map_err(|cause| PatternError {
                    pattern: source.to_owned(),
                    cause: cause.to_string(),
                })?,
        };
        Ok(Self {
            source: source.into(),
            matcher,
        })
    }

    /// The text that was compiled.
    pub fn as_str(&self) -> &str {
        &self.source
    }

    /// Whether the pattern matches `name`.
    pub fn matches(&self, name: impl AsRef<[u8]>) -> bool {
        match &self.matcher {
            Matcher::Everything => true,
            Matcher::OnlyEmpty => name.as_ref().is_empty(),
            Matcher::Regex(regex) => regex
                .is_match(&String::from_utf8_lossy(name.as_ref()))
                .unwrap_or(false),
        }
    }
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.source == other.source
    }
}

impl Eq for Pattern {}

impl fmt::Debug for Pattern {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.source.fmt(formatter)
    }
}

impl TryFrom<String> for Pattern {
    type Error = PatternError;

    fn try_from(source: String) -> Result<Self, PatternError> {
        Self::new(&source)
    }
}

impl From<Pattern> for String {
    fn from(pattern: Pattern) -> Self {
        pattern.as_str().to_owned()
    }
}
