//! What both readers share: getting a file's text, and saying what is wrong with it.

use std::path::{Path, PathBuf};
use std::{fmt, fs};

/// A fault in a file or a variable, shown on one line as `file:line: cause`.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct ConfigError {
    /// The file, or the variable's name.
    pub path: PathBuf,
    /// The line, counted from 1, where one line is at fault.
    pub line: Option<usize>,
    /// What is wrong. It never quotes a password.
    pub cause: String,
    /// Further faults found in the same reading, each shown on a line of its own.
    pub others: Vec<ConfigError>,
}

impl ConfigError {
    pub(crate) fn new(path: &Path, line: Option<usize>, cause: impl ToString) -> Self {
        Self {
            path: path.to_owned(),
            line,
            cause: cause.to_string(),
            others: Vec::new(),
        }
    }
}

impl fmt::Display for ConfigError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}", self.path.display())?;
        if let Some(line) = self.line {
            write!(formatter, ":{line}")?;
        }
        write!(formatter, ": {}", self.cause)?;
        let mut others = self.others.iter();
        others.try_for_each(|other| write!(formatter, "\n{other}"))
    }
}

pub(crate) fn read(path: &Path) -> Result<String, ConfigError> {
    fs::read_to_string(path).map_err(|cause| ConfigError::new(path, None, cause))
}

/// A directory stands for its files with this extension, by name.
pub(crate) fn expand(path: &Path, extension: &str) -> Result<Vec<PathBuf>, ConfigError> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let mut paths: Vec<_> = fs::read_dir(path)
        .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect())
        .map_err(|cause| ConfigError::new(path, None, cause))?;
    paths.retain(|path| path.extension().is_some_and(|it| it == extension));
    paths.sort();
    Ok(paths)
}

pub(crate) fn without_bom(text: &str) -> &str {
    text.trim_start_matches('\u{feff}')
}

/// The known name that `unknown` is probably a slip for.
pub(crate) fn suggest<S: AsRef<str>>(unknown: &str, known: impl Iterator<Item = S>) -> Option<S> {
    const EDITS_MAX: usize = 3;
    let unknown = unknown.to_ascii_lowercase();
    known
        .filter(|name| name.as_ref().len().abs_diff(unknown.len()) <= EDITS_MAX)
        .map(|name| (strsim::osa_distance(&unknown, name.as_ref()), name))
        .filter(|(edits, name)| *edits <= EDITS_MAX.min(name.as_ref().len() / 4))
        .min_by_key(|(edits, _)| *edits)
        .map(|(_, name)| name)
}
