//! Message properties, read in place from the encoding of an AMQP 0-9-1 content header.

use warren_routing::TableRef;

/// The properties that the broker looks at, numbered by their place in the encoding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Property {
    Headers = 2,
    DeliveryMode = 3,
    Priority = 4,
    CorrelationId = 5,
    ReplyTo = 6,
    Expiration = 7,
    MessageId = 8,
    Timestamp = 9,
    UserId = 11,
}

#[derive(Clone, Copy)]
pub(super) enum Layout {
    Fixed(u8),
    ShortString,
    Table,
}

pub(super) const LAYOUTS: [Layout; 14] = {
    let mut layouts = [Layout::ShortString; 14];
    layouts[Property::Headers as usize] = Layout::Table;
    layouts[Property::DeliveryMode as usize] = Layout::Fixed(1);
    layouts[Property::Priority as usize] = Layout::Fixed(1);
    layouts[Property::Timestamp as usize] = Layout::Fixed(8);
    layouts
};

impl Layout {
    /// Splits off the value at the start of `bytes`, dropping its length.
    #[inline]
    fn split(self, bytes: &[u8]) -> Option<(&[u8], &[u8])> {
        match self {
            Self::Fixed(length) => bytes.split_at_checked(length.into()),
            Self::ShortString => {
                let (&length, rest) = bytes.split_first()?;
                rest.split_at_checked(length.into())
            }
            Self::Table => {
                let (length, rest) = bytes.split_first_chunk()?;
                rest.split_at_checked(u32::from_be_bytes(*length) as usize)
            }
        }
    }

    pub(super) fn write(self, out: &mut Vec<u8>, value: &[u8]) {
        match self {
            Self::Fixed(_) => {}
            Self::ShortString => out.push(value.len() as u8),
            Self::Table => out.extend_from_slice(&(value.len() as u32).to_be_bytes()),
        }
        out.extend_from_slice(value);
    }
}

pub(super) const fn flag(index: usize) -> u16 {
    0x8000 >> index
}

/// What follows the properties that have `flags`.
#[inline(always)]
fn skip(mut list: &[u8], mut flags: u16) -> Option<&[u8]> {
    while flags != 0 {
        let index = flags.leading_zeros() as usize;
        list = LAYOUTS.get(index)?.split(list)?.1;
        flags &= !flag(index);
    }
    Some(list)
}

/// A list of properties that matches its flags.
pub(crate) struct Properties<'a> {
    list: &'a [u8],
    flags: u16,
}

impl<'a> Properties<'a> {
    /// Returns `None` unless the bytes are exactly the properties that their flags announce. The
    /// inside of the headers is not looked at.
    #[inline(always)]
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        let (flags, list) = bytes.split_first_chunk()?;
        let flags = u16::from_be_bytes(*flags);
        skip(list, flags)?
            .is_empty()
            .then_some(Self { list, flags })
    }

    #[inline]
    pub fn has_any(&self, properties: &[Property]) -> bool {
        let wanted = |flags, &property| flags | flag(property as usize);
        self.flags & properties.iter().fold(0, wanted) != 0
    }

    #[inline]
    pub fn get(&self, property: Property) -> Option<&'a [u8]> {
        self.at(property as usize)
    }

    #[inline]
    pub fn octet(&self, property: Property) -> Option<u8> {
        self.get(property)?.first().copied()
    }

    pub fn headers(&self) -> TableRef<'a> {
        TableRef::new(self.get(Property::Headers).unwrap_or_default())
    }

    /// Appends these properties with some replaced, or removed where the change is `None`.
    pub fn write_changed(&self, out: &mut Vec<u8>, changes: &[(Property, Option<&[u8]>)]) {
        let (flags_at, mut flags) = (out.len(), 0_u16);
        out.extend_from_slice(&[0, 0]);
        for (index, layout) in LAYOUTS.into_iter().enumerate() {
            let change = changes.iter().find(|change| change.0 as usize == index);
            if let Some(value) = change.map_or_else(|| self.at(index), |change| change.1) {
                flags |= flag(index);
                layout.write(out, value);
            }
        }
        out[flags_at..][..2].copy_from_slice(&flags.to_be_bytes());
    }

    #[inline]
    pub(super) fn at(&self, index: usize) -> Option<&'a [u8]> {
        if self.flags & flag(index) == 0 {
            return None;
        }
        let start = skip(self.list, self.flags & !(u16::MAX >> index))?;
        Some(LAYOUTS[index].split(start)?.0)
    }
}
