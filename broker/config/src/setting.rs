//! One `key = value` line, and the kinds of value that it may hold.

use std::fmt::Display;
use std::net::{IpAddr, Ipv6Addr, SocketAddr};
use std::ops::RangeInclusive;
use std::path::Path;
use std::str::FromStr;
use std::time::Duration;

use crate::environment::Environment;
use crate::file::ConfigError;

pub(crate) struct Setting<'a> {
    /// The file, or the variable's name.
    path: &'a Path,
    /// Absent for a variable.
    pub(crate) line: Option<usize>,
    pub(crate) key: String,
    pub(crate) value: String,
    pub(crate) is_double_quoted: bool,
}

impl<'a> Setting<'a> {
    /// Reads one line, which may be blank or a comment.
    pub(crate) fn parse(
        path: &'a Path,
        line: usize,
        text: &str,
        environment: &Environment,
        notices: &mut Vec<String>,
    ) -> Result<Option<Self>, ConfigError> {
        let malformed = |cause| Err(ConfigError::new(path, Some(line), cause));
        let text = text.trim();
        if text.contains(|letter: char| letter.is_control() && letter != '\t') {
            return malformed("control character; save the file as UTF-8 with LF or CRLF endings");
        }
        if text.is_empty() || text.starts_with('#') {
            return Ok(None);
        }
        if text.starts_with(['[', '{', '%']) {
            return malformed("expected key = value; sections and Erlang terms are not read");
        }
        let (key, rest) = match text.split_once('=') {
            Some((key, rest)) if key.split_whitespace().count() == 1 => (key, rest.trim_start()),
            _ => return malformed("expected key = value, or a comment that starts with #"),
        };
        let mut setting = Self {
            path,
            line: Some(line),
            key: key.trim_end().replace("\\.", "."),
            value: String::new(),
            is_double_quoted: rest.starts_with('"'),
        };

        let value = if let Some(quote) = rest.chars().next().filter(|c| ['\'', '"'].contains(c)) {
            match rest[1..].split_once(quote) {
                Some((value, after)) if without_comment(after).trim().is_empty() => value,
                Some(_) => return Err(setting.error("text follows the closing quote")),
                None => return Err(setting.error("the closing quote is missing")),
            }
        } else {
            let value = without_comment(rest);
            if value.trim().is_empty() {
                return Err(setting.error("the value is missing"));
            }
            if value != rest && value == value.trim_end() {
                notices.push(setting.notice("the value ends at #; quote it to keep the rest"));
            }
            value.trim_end()
        };
        setting.value = setting.expand_variables(value, environment)?;
        Ok(Some(setting))
    }

    /// A variable's value is taken as it is, with no quotes, comments or further variables.
    pub(crate) fn from_variable(name: &'a str, key: &str, value: &str) -> Self {
        Self {
            path: name.as_ref(),
            line: None,
            key: key.to_owned(),
            value: value.to_owned(),
            is_double_quoted: false,
        }
    }

    /// Replaces each `$(NAME)` with that environment variable.
    fn expand_variables(
        &self,
        text: &str,
        environment: &Environment,
    ) -> Result<String, ConfigError> {
        let is_name = |name: &str| {
            let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_';
            !name.is_empty() && name.bytes().all(is_allowed)
        };
        let mut pieces = text.split("$(");
        let mut expanded = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            match piece.split_once(')').filter(|(name, _)| is_name(name)) {
                Some((name, after)) => {
                    let unset = || self.error(format!("environment variable {name} is not set"));
                    expanded.extend([environment.get(name).ok_or_else(unset)?, after]);
                }
                None => expanded.extend(["$(", piece]),
            }
        }
        Ok(expanded)
    }

    /// What two settings of one key share. Letter case matters only in a user's name.
    pub(crate) fn identity(&self) -> String {
        let key = self.key.to_ascii_lowercase();
        match key.starts_with("loopback_users.") {
            true => format!("loopback_users.{}", self.member()),
            false => key,
        }
    }

    /// Whether both come from one file.
    pub(crate) fn is_beside(&self, other: &Setting) -> bool {
        self.path == other.path
    }

    /// The name of the variable that this comes from.
    pub(crate) fn variable(&self) -> Option<String> {
        self.line.is_none().then(|| self.path.display().to_string())
    }

    pub(crate) fn error(&self, cause: impl Display) -> ConfigError {
        ConfigError::new(self.path, self.line, format!("{}: {cause}", self.key))
    }

    pub(crate) fn notice(&self, remark: impl Display) -> String {
        self.error(remark).to_string()
    }

    pub(crate) fn expected(&self, wanted: impl Display) -> ConfigError {
        self.error(format!("expected {wanted}, found {:?}", self.value))
    }

    /// What follows the first dot in a key such as `loopback_users.guest`.
    pub(crate) fn member(&self) -> &str {
        self.key.split_once('.').map_or("", |(_, member)| member)
    }

    pub(crate) fn choice<T: Clone>(&self, choices: &[(&str, T)]) -> Result<T, ConfigError> {
        let chosen = choices
            .iter()
            .find(|(name, _)| name.eq_ignore_ascii_case(&self.value));
        chosen.map(|(_, choice)| choice.clone()).ok_or_else(|| {
            let names: Vec<_> = choices.iter().map(|(name, _)| *name).collect();
            self.expected(names.join(" or "))
        })
    }

    pub(crate) fn flag(&self) -> Result<bool, ConfigError> {
        self.choice(&[("true", true), ("false", false)])
            .or_else(|fault| self.choice(&[("on", true), ("off", false)]).or(Err(fault)))
    }

    /// Where a key that ends in a number stands among its fellows, 10 coming after 9.
    pub(crate) fn rank(&self) -> (usize, &str) {
        let last = self.key.rsplit('.').next().unwrap_or_default();
        (last.len(), last)
    }

    pub(crate) fn number<T>(&self, range: RangeInclusive<T>) -> Result<T, ConfigError>
    where
        T: FromStr + PartialOrd + Display,
    {
        let number = self.value.parse().ok().filter(|n| range.contains(n));
        let (least, most) = range.into_inner();
        number.ok_or_else(|| self.expected(format!("a number from {least} to {most}")))
    }

    pub(crate) fn milliseconds(&self) -> Result<Duration, ConfigError> {
        Ok(Duration::from_millis(self.number(1..=u32::MAX)?.into()))
    }

    /// A size in bytes. As in RabbitMQ, `MB` and `M` are powers of 1000, `MiB` and `Mi` of 1024.
    pub(crate) fn size(&self, range: RangeInclusive<u64>) -> Result<u64, ConfigError> {
        let size_bytes = parse_size(&self.value)
            .ok_or_else(|| self.expected("a whole size such as 4096, 500MB or 2GiB"))?;
        if !range.contains(&size_bytes) {
            let (least, most) = range.into_inner();
            return Err(self.expected(format!("a size from {least} to {most} bytes")));
        }
        Ok(size_bytes)
    }

    /// A port on every interface, or an address and a port. IPv6 needs no brackets.
    pub(crate) fn socket_address(&self) -> Result<SocketAddr, ConfigError> {
        let (address, port) = match self.value.rsplit_once(':') {
            Some((address, port)) => (address.trim_matches(['[', ']']).parse().ok(), port),
            None => (Some(IpAddr::from(Ipv6Addr::UNSPECIFIED)), &self.value[..]),
        };
        let parts = address.zip(port.parse::<u16>().ok());
        parts.map(SocketAddr::from).ok_or_else(|| {
            self.expected("a port, or an IP address and a port such as 127.0.0.1:5672")
        })
    }

    /// The name of a user or a vhost.
    pub(crate) fn name(&self) -> Result<String, ConfigError> {
        match self.value.len() {
            1..=255 => Ok(self.value.clone()),
            _ => Err(self.expected("a name of 1 to 255 bytes")),
        }
    }
}

/// A size in bytes, such as `4096`, `500MB` or `2GiB`.
pub fn parse_size(text: &str) -> Option<u64> {
    let digits = text.trim_end_matches(char::is_alphabetic);
    let unit = text[digits.len()..].to_ascii_lowercase();
    let prefix = unit.strip_suffix('b').unwrap_or(&unit);
    let (letter, base) = match prefix.strip_suffix('i') {
        Some(letter) if !letter.is_empty() => (letter, 1024_u64),
        _ => (prefix, 1000),
    };
    let power = ["", "k", "m", "g", "t", "p"]
        .into_iter()
        .position(|known| known == letter);
    power
        .zip(digits.trim_end().parse::<u64>().ok())
        .and_then(|(power, count)| count.checked_mul(base.pow(power as u32)))
}

fn without_comment(text: &str) -> &str {
    text.split_once('#').map_or(text, |(before, _)| before)
}
