//! Gathers settings from files and the environment, each overriding what came before it.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use crate::config::Config;
use crate::environment::Environment;
use crate::file::{self, ConfigError};
use crate::keys::Draft;
use crate::setting::Setting;

/// Enough to mend a file in one go, and few enough to read when it is the wrong file.
const FAULTS_MAX: usize = 20;

impl Config {
    /// Reads `paths` in order and then `environment`. A directory stands for its `*.conf` files.
    pub fn load(paths: &[PathBuf], environment: &Environment) -> Result<Self, ConfigError> {
        let mut files = Vec::new();
        for path in paths {
            for path in file::expand(path, "conf")? {
                files.push((file::read(&path)?, path));
            }
        }
        let files: Vec<_> = files
            .iter()
            .map(|(text, path)| (&**text, &**path))
            .collect();
        Self::combine(&files, environment)
    }

    /// Reads `text` alone. Errors and notices say that it came from `path`.
    pub fn parse(text: &str, path: &Path) -> Result<Self, ConfigError> {
        Self::combine(&[(text, path)], &Environment::default())
    }

    /// Reads each file's text in order, and then `environment`.
    pub fn combine(
        files: &[(&str, &Path)],
        environment: &Environment,
    ) -> Result<Self, ConfigError> {
        let mut notices = Vec::new();
        let mut read = Vec::new();
        for &(text, path) in files {
            for (line, text) in (1..).zip(file::without_bom(text).lines()) {
                let parsed = Setting::parse(path, line, text, environment, &mut notices);
                read.extend(parsed.transpose());
            }
        }
        read.extend(environment.settings(&mut notices));
        drop_replaced(&mut read, &mut notices);

        let mut draft = Draft::new(notices);
        let mut faults = read.iter().filter_map(|setting| match setting {
            Ok(setting) => draft.apply(setting).err(),
            Err(fault) => Some(fault.clone()),
        });
        if let Some(mut first) = faults.next() {
            first.others = faults.take(FAULTS_MAX - 1).collect();
            return Err(first);
        }
        let mut config = draft.finish()?;
        let names = files.iter().map(|(_, path)| path.display().to_string());
        let variables = read.iter().flatten().filter_map(Setting::variable);
        config.sources = names.chain(variables).collect();
        config.sources.dedup();
        Ok(config)
    }
}

/// Keeps the last setting of each key. Within one file that is more likely a slip than a wish.
fn drop_replaced(read: &mut Vec<Result<Setting, ConfigError>>, notices: &mut Vec<String>) {
    let mut latest: HashMap<String, &Setting> = HashMap::new();
    let mut is_kept = Vec::new();
    let mut remarks = Vec::new();
    for setting in read.iter().rev() {
        let replaced = setting.as_ref().ok().and_then(|setting| {
            let later = latest.insert(setting.identity(), setting)?;
            Some((setting, later))
        });
        is_kept.push(replaced.is_none());
        if let Some((earlier, later)) = replaced
            && let Some(line) = later.line.filter(|_| later.is_beside(earlier))
        {
            remarks.push(earlier.notice(format_args!("replaced by line {line}")));
        }
    }
    notices.extend(remarks.into_iter().rev());
    read.retain(|_| is_kept.pop() == Some(true));
}
