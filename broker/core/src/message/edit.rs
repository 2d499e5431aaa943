//! Changing some properties of a message on its way between brokers, and no byte of the others.

use warren_routing::{Table, TableRef};

use super::properties::{LAYOUTS, flag};
use super::{Envelope, Properties, Property};
use crate::error::BrokerError;

/// What to do to the properties of each message.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PropertyEdit {
    /// Encoded as a message's would be.
    overrides: Option<Vec<u8>>,
    /// Whether to remove `user_id`.
    pub drops_user_id: bool,
}

impl PropertyEdit {
    /// Sets properties that are given as [`Envelope::compose`] takes them.
    pub fn setting(properties: &Table) -> Result<Self, BrokerError> {
        let composed = Envelope::compose("", "", properties)?;
        let envelope = Envelope::parse(&composed).expect("it was just composed");
        Ok(Self {
            overrides: (!properties.is_empty()).then(|| envelope.properties().to_vec()),
            drops_user_id: false,
        })
    }

    /// Whether it changes nothing.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.overrides.is_none() && !self.drops_user_id
    }

    /// The headers among encoded properties, or `None` if those do not match their flags.
    pub fn headers_of(properties: &[u8]) -> Option<TableRef<'_>> {
        Some(Properties::parse(properties)?.headers())
    }

    /// Appends the edited properties, with other `headers` if there are any. Gives `None` if
    /// the properties do not match their flags.
    pub fn apply(
        &self,
        properties: &[u8],
        headers: Option<&[u8]>,
        out: &mut Vec<u8>,
    ) -> Option<()> {
        let (own, overrides) = (
            Properties::parse(properties)?,
            self.overrides.as_deref().and_then(Properties::parse),
        );
        let (flags_at, mut flags) = (out.len(), 0_u16);
        out.extend_from_slice(&[0, 0]);
        for (index, layout) in LAYOUTS.into_iter().enumerate() {
            let value = match headers {
                Some(_) if index == Property::Headers as usize => headers,
                _ if self.drops_user_id && index == Property::UserId as usize => None,
                _ => (overrides.as_ref().and_then(|it| it.at(index))).or_else(|| own.at(index)),
            };
            if let Some(value) = value {
                flags |= flag(index);
                layout.write(out, value);
            }
        }
        out[flags_at..][..2].copy_from_slice(&flags.to_be_bytes());
        Some(())
    }
}
