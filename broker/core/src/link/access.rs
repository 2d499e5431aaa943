//! A link may do no more than the users who set it up.

use crate::broker::Broker;
use crate::error::{BrokerError, refuse};
use crate::operator::ADMINISTRATOR;
use crate::session::Login;

impl Broker {
    /// Checks that a link which `author` had a hand in may reach a vhost of this broker.
    pub fn admit_link(&self, author: &str, vhost: &str) -> Result<(), BrokerError> {
        let is_admitted = self.is_administrator(author)?
            || (self.definitions.vhost(vhost)).is_ok_and(|it| it.permissions.contains_key(author));
        if !is_admitted {
            refuse!(
                PreconditionFailed,
                "user \"{author}\" may not connect to vhost \"{vhost}\""
            );
        }
        Ok(())
    }

    /// Logs a link in without a password, as its `author` or as the `user` that its URI names.
    /// One with neither has every permission, as the data directory's owner does.
    pub fn log_in_link(
        &self,
        author: Option<&str>,
        user: Option<&str>,
    ) -> Result<Login, BrokerError> {
        // An administrator can take any user's place, so these two grant nothing new.
        let is_trusted = author.map_or(Ok(true), |author| self.is_administrator(author))?;
        if !is_trusted && user.is_some() && user != author {
            refuse!(
                PreconditionFailed,
                "only an administrator may have a link act as another user without a password"
            );
        }
        let name = user.or(author);
        Ok(Login {
            user: name.unwrap_or_default().into(),
            is_unrestricted: name.is_none(),
            may_impersonate: is_trusted,
        })
    }

    fn is_administrator(&self, name: &str) -> Result<bool, BrokerError> {
        match self.definitions.users.get(name) {
            Some(user) => Ok(user.tags.contains(ADMINISTRATOR)),
            None => refuse!(
                NotFound,
                "user \"{name}\", who set the link up, no longer exists"
            ),
        }
    }
}
