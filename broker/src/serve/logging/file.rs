//! A log file, and its rotation.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use warren_config::LogRotation;

use super::outlet::Sink;

/// The log names users and their addresses, so it is not for everyone.
const FILE_MODE: u32 = 0o640;

pub struct LogFile {
    path: PathBuf,
    rotation: LogRotation,
    /// Absent while it cannot be opened. Each line then tries again.
    file: Option<File>,
}

impl LogFile {
    pub fn open(path: &Path, rotation: LogRotation) -> io::Result<Self> {
        let mut log = Self {
            path: path.to_owned(),
            rotation,
            file: None,
        };
        log.file()?;
        Ok(log)
    }

    fn file(&mut self) -> io::Result<&File> {
        if let Some(file) = self.file.take() {
            return Ok(self.file.insert(file));
        }
        self.path.parent().map(fs::create_dir_all).transpose()?;
        let mut options = File::options();
        let file = options
            .append(true)
            .create(true)
            .mode(FILE_MODE)
            .open(&self.path)?;
        Ok(self.file.insert(file))
    }

    /// Asks the file itself, which is right after a restart and after someone truncates it.
    fn is_due(&mut self, line_bytes: u64) -> io::Result<bool> {
        let (rotation, metadata) = (self.rotation, self.file()?.metadata()?);
        let seconds = |time: SystemTime| {
            let since_epoch = time.duration_since(SystemTime::UNIX_EPOCH);
            since_epoch.unwrap_or_default().as_secs()
        };
        let (written, now) = (seconds(metadata.modified()?), seconds(SystemTime::now()));
        let is_old =
            (rotation.schedule).is_some_and(|it| it.period_of(written) < it.period_of(now));
        let is_full = (rotation.bytes_max).is_some_and(|max| metadata.len() + line_bytes > max);
        Ok(metadata.is_file() && metadata.len() > 0 && (is_old || is_full))
    }

    /// The newest archive is `NAME.0`.
    fn rotate(&mut self) -> io::Result<()> {
        self.file = None;
        if self.rotation.archives == 0 {
            return fs::remove_file(&self.path);
        }
        let archive = |number: u16| self.path.with_added_extension(number.to_string());
        for number in (1..self.rotation.archives).rev() {
            if archive(number - 1).exists() {
                fs::rename(archive(number - 1), archive(number))?;
            }
        }
        fs::rename(&self.path, archive(0))
    }
}

impl Write for LogFile {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        if self.is_due(line.len() as u64)? {
            // A file that cannot be set aside is still better written to than not.
            let _ = self.rotate();
        }
        self.file()?.write(line)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Sink for LogFile {
    fn reopen(&mut self) {
        self.file = None;
        // The next line tries again, and counts as lost if that fails too.
        let _ = self.file();
    }
}
