//! The tags on a user.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

/// A user's tags, such as `administrator`. As in RabbitMQ, any word may be one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tags(BTreeSet<String>);

impl Tags {
    /// Whether the user has `tag`.
    pub fn contains(&self, tag: &str) -> bool {
        self.0.contains(tag)
    }

    /// Whether the user may publish with another's `user_id`.
    pub fn may_impersonate(&self) -> bool {
        self.contains("impersonator")
    }

    /// The tags in alphabetical order.
    pub fn iter(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(String::as_str)
    }
}

/// Trims each tag and skips blank ones, so `"a, b".split(',')` can be collected as it is.
impl<T: AsRef<str>> FromIterator<T> for Tags {
    fn from_iter<I: IntoIterator<Item = T>>(tags: I) -> Self {
        let trimmed = tags.into_iter().map(|tag| tag.as_ref().trim().to_owned());
        Self(trimmed.filter(|tag| !tag.is_empty()).collect())
    }
}
