//! Who a user is and what they may touch, with RabbitMQ's hashes and patterns.
//!
//! ```
//! use warren_access::{Access, PasswordHash, Permissions};
//!
//! assert!(PasswordHash::new("secret").verify("secret"));
//!
//! let permissions = Permissions::new("^app-", ".*", "")?;
//! assert!(permissions.allows(Access::Configure, "app-jobs"));
//! assert!(!permissions.allows(Access::Read, "app-jobs"));
//! # Ok::<(), warren_access::PatternError>(())
//! ```

mod password;
mod pattern;
mod permissions;
mod tags;

pub use password::{HashAlgorithm, HashError, PasswordHash};
pub use pattern::{Pattern, PatternError};
pub use permissions::{Access, Permissions, TopicPermissions};
pub use tags::Tags;
