//! The files that an operator gives to the broker: its configuration, in the syntax of
//! `rabbitmq.conf`, and definitions exported from RabbitMQ.
//!
//! ```
//! use warren_config::Config;
//!
//! let config = Config::parse("heartbeat = 30", "warren.conf".as_ref())?;
//! assert_eq!(config.heartbeat_seconds, 30);
//!
//! let error = Config::parse("hartbeat = 30", "warren.conf".as_ref()).unwrap_err();
//! assert_eq!(
//!     error.to_string(),
//!     "warren.conf:1: hartbeat: unknown setting; did you mean heartbeat?"
//! );
//! # Ok::<(), warren_config::ConfigError>(())
//! ```

mod config;
pub mod definitions;
mod entry;
mod environment;
mod file;
mod foreign;
mod http;
mod keys;
mod logging;
mod sections;
mod setting;
mod sources;
mod tls;

pub use config::{
    AlternativeName, Config, DefaultAccount, Listener, LoginFrom, Mechanism, SocketOptions,
    StorageIo, TlsOptions, TlsVersion, Watermark,
};
pub use definitions::Definitions;
pub use entry::{Entry, short as short_name};
pub use environment::Environment;
pub use file::ConfigError;
pub use http::HttpOptions;
pub use logging::{
    LogCategory, LogFormat, LogOutput, LogRotation, LogSchedule, LogTarget, Logging,
    parse_log_level,
};
pub use setting::parse_size;
