//! Reading and comparing the optional arguments of declarations, with RabbitMQ's reply texts.

use std::fmt::Display;

use warren_routing::{Table, Value};

use super::NAME_BYTES_MAX;
use crate::error::{BrokerError, Resource, refuse};

/// The arguments given for one queue or exchange.
#[derive(Clone, Copy)]
pub(crate) struct Arguments<'a> {
    pub table: &'a Table,
    pub resource: Resource<'a>,
}

impl<'a> Arguments<'a> {
    pub fn invalid(self, name: &str, cause: impl Display) -> BrokerError {
        let resource = self.resource;
        BrokerError::PreconditionFailed(format!("invalid arg '{name}' for {resource}: {cause}"))
    }

    pub fn integer(self, name: &str) -> Result<Option<i64>, BrokerError> {
        self.typed(name, Value::as_int, |kind| {
            self.invalid(name, format_args!("\"expected integer, got {kind}\""))
        })
    }

    /// An integer from 0 to `max`. `excess` is what RabbitMQ calls a larger one.
    pub fn bounded(self, name: &str, max: i64, excess: &str) -> Result<Option<u64>, BrokerError> {
        match self.integer(name)? {
            Some(value @ ..0) => {
                Err(self.invalid(name, format_args!("{{value_negative,{value}}}")))
            }
            Some(value) if value > max => {
                Err(self.invalid(name, format_args!("{{{excess},{value}}}")))
            }
            value => Ok(value.map(i64::cast_unsigned)),
        }
    }

    pub fn count(self, name: &str) -> Result<Option<u64>, BrokerError> {
        self.bounded(name, i64::MAX, "")
    }

    pub fn boolean(self, name: &str) -> Result<Option<bool>, BrokerError> {
        self.typed(name, Value::as_bool, |kind| self.unacceptable(name, kind))
    }

    pub fn text(self, name: &str) -> Result<Option<&'a str>, BrokerError> {
        let text = self.typed(name, Value::as_str, |kind| self.unacceptable(name, kind))?;
        self.short(name, text)
    }

    pub fn exchange_name(self, name: &str) -> Result<Option<&'a str>, BrokerError> {
        let text = self.typed(name, Value::as_str, |kind| {
            let resource = self.resource;
            let text = format!("invalid type '{kind}' for arg '{name}' in {resource}");
            BrokerError::PreconditionFailed(text)
        })?;
        self.short(name, text)
    }

    /// Checks one field of a redeclaration.
    pub fn check_same<T: PartialEq + Display>(
        self,
        name: &str,
        received: T,
        current: T,
    ) -> Result<(), BrokerError> {
        if received == current {
            return Ok(());
        }
        self.inequivalent(name, format!("'{received}'"), format!("'{current}'"))
    }

    /// Checks that a redeclaration agrees with the `current` arguments on `name`.
    pub fn check_agrees(self, name: &str, current: &Table) -> Result<(), BrokerError> {
        if self.table.agrees_on(current, name) {
            return Ok(());
        }
        let describe = |value: Option<&Value>| match value {
            Some(value) => format!("the value '{value}' of type '{}'", value.type_name()),
            None => "none".to_owned(),
        };
        match (self.table.get(name), current.get(name)) {
            (Some(received), Some(current)) => {
                self.inequivalent(name, format!("'{received}'"), format!("'{current}'"))
            }
            (received, current) => self.inequivalent(name, describe(received), describe(current)),
        }
    }

    fn inequivalent(
        self,
        name: &str,
        received: String,
        current: String,
    ) -> Result<(), BrokerError> {
        refuse!(
            Inequivalent,
            "inequivalent arg '{name}' for {}: received {received} but current is {current}",
            self.resource
        )
    }

    fn typed<T>(
        self,
        name: &str,
        read: impl FnOnce(&'a Value) -> Option<T>,
        wrong_type: impl FnOnce(&str) -> BrokerError,
    ) -> Result<Option<T>, BrokerError> {
        let check = |value: &'a Value| read(value).ok_or_else(|| wrong_type(value.type_name()));
        self.table.get(name).map(check).transpose()
    }

    fn short(self, name: &str, text: Option<&'a str>) -> Result<Option<&'a str>, BrokerError> {
        if text.is_some_and(|text| text.len() > NAME_BYTES_MAX) {
            return Err(self.invalid(name, format_args!("longer than {NAME_BYTES_MAX} bytes")));
        }
        Ok(text)
    }

    fn unacceptable(self, name: &str, kind: &str) -> BrokerError {
        self.invalid(name, format_args!("{{unacceptable_type,{kind}}}"))
    }
}
