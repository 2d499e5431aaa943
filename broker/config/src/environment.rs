//! Settings from environment variables: Warren's spelling of every key, and RabbitMQ's own few.

use std::collections::BTreeMap;
use std::env;

use crate::file::{self, ConfigError};
use crate::setting::Setting;
use crate::{foreign, keys};

const PREFIX: &str = "WARREN_";

/// Variables that stand for options of the command line.
const OPTIONS: &[&str] = &[
    "WARREN_CONFIG",
    "WARREN_DATA_DIR",
    "WARREN_PASSWORD",
    "WARREN_URL",
    "WARREN_USER",
];

/// RabbitMQ's variables that stand for one key each.
const RABBITMQ_KEYS: &[(&str, &str)] = &[
    ("RABBITMQ_DEFAULT_USER", "default_user"),
    ("RABBITMQ_DEFAULT_PASS", "default_pass"),
    ("RABBITMQ_DEFAULT_VHOST", "default_vhost"),
    ("RABBITMQ_LOG_BASE", "log.dir"),
];

/// The variables that a configuration may draw on.
#[derive(Default)]
pub struct Environment(BTreeMap<String, String>);

impl<Text: Into<String>> FromIterator<(Text, Text)> for Environment {
    fn from_iter<Pairs: IntoIterator<Item = (Text, Text)>>(pairs: Pairs) -> Self {
        let owned = |(name, value): (Text, Text)| (name.into(), value.into());
        Self(pairs.into_iter().map(owned).collect())
    }
}

impl Environment {
    /// This process's variables.
    pub fn of_process() -> Self {
        let text = |raw: std::ffi::OsString| raw.to_string_lossy().into_owned();
        let pairs = env::vars_os().map(|(name, value)| (text(name), text(value)));
        pairs.collect()
    }

    pub(crate) fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    /// Compose files and charts leave an unused variable empty, so that counts as unset.
    fn filled(&self) -> impl Iterator<Item = (&str, &str)> {
        let pairs = self.0.iter().map(|(name, value)| (&name[..], &value[..]));
        pairs.filter(|(_, value)| !value.is_empty())
    }

    /// The settings that the variables make, those that must win last.
    pub(crate) fn settings(
        &self,
        notices: &mut Vec<String>,
    ) -> Vec<Result<Setting<'_>, ConfigError>> {
        let mut settings: Vec<_> = self.rabbitmq_settings().into_iter().map(Ok).collect();
        let mut strangers = Vec::new();
        for (name, value) in self.filled().filter(|(name, _)| !OPTIONS.contains(name)) {
            let Some(spelling) = name.strip_prefix(PREFIX) else {
                continue;
            };
            if let Some(key) = key_spelt(spelling) {
                settings.push(Ok(Setting::from_variable(name, &key, value)));
            } else if let Some(meant) = suggest(spelling) {
                let cause = format!("unknown setting; did you mean {PREFIX}{meant}?");
                settings.push(Err(ConfigError::new(name.as_ref(), None, cause)));
            } else {
                // No error, because Kubernetes makes WARREN_PORT and more for a service so named.
                strangers.push(name.escape_debug().to_string());
            }
        }
        if !strangers.is_empty() {
            let names = strangers.join(", ");
            notices.push(format!("these variables name no setting: {names}"));
        }
        settings
    }

    fn rabbitmq_settings(&self) -> Vec<Setting<'_>> {
        let find = |wanted| self.filled().find(|&(name, _)| name == wanted);
        let mut settings = Vec::new();
        let mut set = |name, key, value: &str| {
            settings.push(Setting::from_variable(name, key, value));
        };
        for &(name, key) in RABBITMQ_KEYS {
            if let Some((name, value)) = find(name) {
                set(name, key, value);
            }
        }
        let listener = "listeners.tcp.default";
        match (find("RABBITMQ_NODE_IP_ADDRESS"), find("RABBITMQ_NODE_PORT")) {
            (Some((name, address)), port) => {
                let port = port.map_or("5672", |(_, port)| port);
                set(name, listener, &format!("{address}:{port}"));
            }
            (None, Some((name, port))) => set(name, listener, port),
            (None, None) => {}
        }
        match find("RABBITMQ_LOGS") {
            Some((name, "-")) => {
                set(name, "log.file", "false");
                set(name, "log.console", "true");
            }
            Some((name, path)) => set(name, "log.file", path),
            None => {}
        }
        settings
    }
}

fn spell(key: &str) -> String {
    key.to_ascii_uppercase().replace('.', "_")
}

/// The key that a variable's name stands for, after its prefix.
fn key_spelt(spelling: &str) -> Option<String> {
    let name = keys::names().find(|name| foreign::matches(&spell(name), spelling))?;
    let Some(prefix) = name.strip_suffix('*') else {
        return Some(name.to_owned());
    };
    // A user's name with capitals in it can only be given as it is.
    Some(match &spelling[prefix.len()..] {
        member if member.contains(char::is_lowercase) => format!("{prefix}{member}"),
        member => format!("{prefix}{}", member.to_ascii_lowercase()),
    })
}

fn suggest(spelling: &str) -> Option<String> {
    let member = spelling.rsplit('_').next().unwrap_or(spelling);
    let names = keys::names().map(|name| spell(&name.replace('*', member)).to_ascii_lowercase());
    file::suggest(spelling, names).map(|name| spell(&name))
}
