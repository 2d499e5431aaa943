//! The `log.*` settings: where the log goes, and how much of it.

use std::path::PathBuf;

use tracing::level_filters::LevelFilter;

use crate::file::ConfigError;
use crate::setting::Setting;

/// The name of the log file where only its directory is given.
const FILE_NAME: &str = "warren.log";
const ARCHIVES_USUAL: u16 = 5;
const HOUR_SECONDS: u64 = 3600;
const DAY_SECONDS: u64 = 24 * HOUR_SECONDS;

pub(crate) const LEVELS: &[(&str, LevelFilter)] = &[
    ("debug", LevelFilter::DEBUG),
    ("info", LevelFilter::INFO),
    ("notice", LevelFilter::INFO),
    ("warning", LevelFilter::WARN),
    ("error", LevelFilter::ERROR),
    ("critical", LevelFilter::ERROR),
    ("alert", LevelFilter::ERROR),
    ("emergency", LevelFilter::ERROR),
    ("none", LevelFilter::OFF),
];

/// Reads the name of a level.
pub fn parse_log_level(name: &str) -> Result<LevelFilter, String> {
    let level = LEVELS.iter().find(|it| it.0.eq_ignore_ascii_case(name));
    level.map(|it| it.1).ok_or_else(|| {
        let names = Vec::from_iter(LEVELS.iter().map(|it| it.0)).join(", ");
        format!("level {name:?} is not supported. Try one of {names}")
    })
}

pub(crate) const FORMATS: &[(&str, LogFormat)] =
    &[("plaintext", LogFormat::Text), ("json", LogFormat::Json)];

pub(crate) const STREAMS: &[(&str, LogTarget)] = &[
    ("stderr", LogTarget::StandardError),
    ("stdout", LogTarget::StandardOutput),
];

/// Everything about the log.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Logging {
    /// The console, a file, both or neither.
    pub outputs: Vec<LogOutput>,
    /// Subjects that are logged less than an output's level would have them.
    pub categories: Vec<(LogCategory, LevelFilter)>,
}

/// One place that gets the log.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LogOutput {
    /// Where.
    pub target: LogTarget,
    /// The least severe level that it gets.
    pub level: LevelFilter,
    /// How its lines look.
    pub format: LogFormat,
}

/// Where an output writes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LogTarget {
    /// Descriptor 2.
    StandardError,
    /// Descriptor 1.
    StandardOutput,
    /// The end of this file.
    File(PathBuf, LogRotation),
}

/// How a line of the log looks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum LogFormat {
    /// The time, the level and the message.
    #[default]
    Text,
    /// The same as one JSON object.
    Json,
}

/// A subject with a level of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LogCategory {
    /// Connections that open, close and are refused.
    Connection,
    /// Channels that are closed for an error.
    Channel,
    /// Queues.
    Queue,
}

/// When a log file is set aside for a new one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LogRotation {
    /// Before it would pass this size.
    pub bytes_max: Option<u64>,
    /// At these times.
    pub schedule: Option<LogSchedule>,
    /// How many earlier files are kept.
    pub archives: u16,
}

impl Default for LogRotation {
    fn default() -> Self {
        Self {
            bytes_max: None,
            schedule: None,
            archives: ARCHIVES_USUAL,
        }
    }
}

/// A time of day or of the week, in UTC.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LogSchedule {
    period_seconds: u64,
    offset_seconds: u64,
}

impl LogSchedule {
    /// Reads `$D23` as daily at 23:00, and `$W0D23` as that on Sundays.
    pub(crate) fn parse(setting: &Setting) -> Result<Option<Self>, ConfigError> {
        let below = |text: &str, bound| text.parse::<u64>().ok().filter(|&it| it < bound);
        let schedule = || {
            let spec = setting
                .value
                .strip_prefix('$')
                .filter(|it| !it.is_empty())?;
            let (week, hour) = spec.split_once('D').unwrap_or((spec, "0"));
            let (days, day) = match week {
                "" => (1, 0),
                // The epoch was a Thursday, three days before a Sunday.
                _ => (7, (below(week.strip_prefix('W')?, 7)? + 3) % 7),
            };
            Some(Self {
                period_seconds: days * DAY_SECONDS,
                offset_seconds: day * DAY_SECONDS + below(hour, 24)? * HOUR_SECONDS,
            })
        };
        if setting.value.is_empty() {
            return Ok(None);
        }
        let wanted = "$D and an hour, or $W with a weekday before it, as in $D0 or $W0D23";
        schedule().map(Some).ok_or_else(|| setting.expected(wanted))
    }

    /// Numbers the stretch between two rotations that holds this Unix time.
    pub fn period_of(self, unix_seconds: u64) -> u64 {
        unix_seconds.saturating_sub(self.offset_seconds) / self.period_seconds
    }
}

impl Default for Logging {
    fn default() -> Self {
        LogDraft::default().finish(&mut Vec::new())
    }
}

#[derive(Default)]
pub(crate) struct OutputDraft {
    pub(crate) is_on: Option<bool>,
    pub(crate) level: Option<LevelFilter>,
    pub(crate) format: LogFormat,
}

#[derive(Default)]
pub(crate) struct LogDraft<'a> {
    pub(crate) console: OutputDraft,
    pub(crate) stream: Option<LogTarget>,
    pub(crate) file: OutputDraft,
    pub(crate) directory: Option<PathBuf>,
    file_name: Option<PathBuf>,
    pub(crate) rotation: LogRotation,
    pub(crate) level: Option<LevelFilter>,
    categories: Vec<(LogCategory, LevelFilter)>,
    /// A line that says how the file is to be written.
    pub(crate) file_detail: Option<&'a Setting<'a>>,
}

impl LogDraft<'_> {
    pub(crate) fn set_file(&mut self, setting: &Setting) {
        let flag = setting.flag().ok();
        self.file.is_on = flag.or(Some(true));
        self.file_name = flag.is_none().then(|| PathBuf::from(&setting.value));
    }

    pub(crate) fn limit(
        &mut self,
        category: LogCategory,
        setting: &Setting,
    ) -> Result<(), ConfigError> {
        self.categories.push((category, setting.choice(LEVELS)?));
        Ok(())
    }

    pub(crate) fn finish(self, notices: &mut Vec<String>) -> Logging {
        let output = |draft: &OutputDraft, target| LogOutput {
            target,
            level: draft.level.or(self.level).unwrap_or(LevelFilter::INFO),
            format: draft.format,
        };
        let mut outputs = Vec::new();
        if self.console.is_on.unwrap_or(true) {
            let stream = self.stream.unwrap_or(LogTarget::StandardError);
            outputs.push(output(&self.console, stream));
        }
        if self.file.is_on.unwrap_or(self.directory.is_some()) {
            let name = self.file_name.unwrap_or(FILE_NAME.into());
            let path = self.directory.unwrap_or_default().join(name);
            outputs.push(output(&self.file, LogTarget::File(path, self.rotation)));
        } else if self.file.is_on.is_none() {
            let remark = "no effect, because neither log.file nor log.dir asks for a file";
            notices.extend(self.file_detail.map(|setting| setting.notice(remark)));
        }
        Logging {
            outputs,
            categories: self.categories,
        }
    }
}
