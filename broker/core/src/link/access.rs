//! A link may do no more than the users who set it up.

use super::federates;
use crate::broker::Broker;
use crate::definitions::Parameter;
use crate::error::{BrokerError, refuse};
use crate::operator::ADMINISTRATOR;
use crate::policy::Policy;
use crate::session::Login;

impl Broker {
    /// Checks that a link which `author` had a hand in may reach a vhost of this broker.
    pub fn admit_link(&self, author: &str, vhost: &str) -> Result<(), BrokerError> {
        match self.is_administrator(author)? {
            true => Ok(()),
            false => self.check_link_permissions(author, vhost),
        }
    }

    /// Checks that a link would be let into a vhost with `login`.
    pub fn admit_link_login(&self, login: &Login, vhost: &str) -> Result<(), BrokerError> {
        self.check_link_permissions(&login.user, vhost)
    }

    /// Checks that `author` may have a link give the password of `user` to this broker. A link
    /// comes from this machine, wherever its author is.
    pub fn admit_link_user(&self, author: &str, user: &str) -> Result<(), BrokerError> {
        let is_confined = self.limits.loopback_users.iter().any(|it| it == user);
        if is_confined && user != author && !self.is_administrator(author)? {
            refuse!(
                PreconditionFailed,
                "only an administrator may have a link log in as \"{user}\", \
                 who can only connect from loopback"
            );
        }
        Ok(())
    }

    /// The author of a policy that federates, unless that is an administrator.
    pub fn policy_bound<'a>(&self, policy: &'a Policy) -> Option<&'a str> {
        self.bound(&policy.author).filter(|_| federates(policy))
    }

    /// The author of a link's parameter, unless that is an administrator.
    pub fn parameter_bound(&self, parameter: &Parameter) -> Option<&str> {
        self.bound(&self.link_parameter(&parameter.link_name()?)?.0.author)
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

    fn bound<'a>(&self, author: &'a Option<String>) -> Option<&'a str> {
        (author.as_deref()).filter(|name| self.is_administrator(name) != Ok(true))
    }

    fn check_link_permissions(&self, user: &str, vhost: &str) -> Result<(), BrokerError> {
        if !(self.definitions.vhost(vhost)).is_ok_and(|it| it.permissions.contains_key(user)) {
            refuse!(
                PreconditionFailed,
                "user \"{user}\" may not connect to vhost \"{vhost}\""
            );
        }
        Ok(())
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
