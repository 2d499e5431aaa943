//! Lists of message ids that take under a byte for each message when the ids are evenly spaced,
//! as those of one consumer's deliveries nearly always are.

use std::collections::VecDeque;

use warren_storage::{LaneId, MessageId};

/// Up to 64 messages of one lane, in evenly spaced places.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Span {
    /// Bit `n` is set if the message in place `n` belongs.
    places: u64,
    first_sequence: u64,
    /// The difference in sequence between places, or 0 until a second place is filled.
    stride: u16,
    lane: LaneId,
}

impl Span {
    pub const PLACES: u64 = u64::BITS as u64;

    #[inline]
    pub fn of(message: MessageId) -> Self {
        Self {
            places: 1,
            first_sequence: message.sequence,
            stride: 0,
            lane: message.lane,
        }
    }

    /// Puts `message` in a place after all that are filled, if it fits there.
    #[inline]
    pub fn add(&mut self, place: u64, message: MessageId) -> bool {
        if message.lane != self.lane || !(1..Self::PLACES).contains(&place) {
            return false;
        }
        let distance = message.sequence.wrapping_sub(self.first_sequence);
        let stride = match self.stride {
            0 => (distance / place) as u16,
            stride => stride,
        };
        let fits = stride != 0 && distance == place * u64::from(stride);
        if fits {
            (self.stride, self.places) = (stride, self.places | 1 << place);
        }
        fits
    }

    /// Splits off the messages in the places whose bits are set in `mask`.
    #[inline]
    pub fn take(&mut self, mask: u64) -> Self {
        let places = self.places & mask;
        self.places &= !mask;
        Self { places, ..*self }
    }

    /// Puts back a part that was split off.
    pub fn rejoin(&mut self, part: Self) {
        self.places |= part.places;
        self.stride = self.stride.max(part.stride);
    }

    #[inline]
    pub fn has_place(self, place: u64) -> bool {
        place < Self::PLACES && self.places >> place & 1 == 1
    }

    #[inline]
    pub fn first_place(self) -> u64 {
        self.places.trailing_zeros().into()
    }

    #[inline]
    pub fn first(self) -> Option<MessageId> {
        (!self.is_empty()).then(|| MessageId {
            lane: self.lane,
            sequence: self.first_sequence + self.first_place() * u64::from(self.stride),
        })
    }

    #[inline]
    pub fn pop(&mut self) -> Option<MessageId> {
        let first = self.first()?;
        self.places &= self.places - 1;
        Some(first)
    }

    #[inline]
    pub fn len(self) -> u64 {
        self.places.count_ones().into()
    }

    #[inline]
    pub fn is_empty(self) -> bool {
        self.places == 0
    }
}

/// Messages that wait their turn for something, each with a note. It holds no memory while empty.
pub(crate) struct SpanQueue<T> {
    spans: VecDeque<(Span, T)>,
    length: u64,
}

impl<T> Default for SpanQueue<T> {
    fn default() -> Self {
        Self {
            spans: VecDeque::new(),
            length: 0,
        }
    }
}

impl<T: Copy + PartialEq> SpanQueue<T> {
    pub fn push(&mut self, messages: Span, note: T) {
        self.length += messages.len();
        if let (Some((last, last_note)), Some(only)) = (self.spans.back_mut(), messages.first())
            && messages.len() == 1
            && *last_note == note
            && last.add(Span::PLACES - u64::from(last.places.leading_zeros()), only)
        {
            return;
        }
        self.spans.push_back((messages, note));
    }

    pub fn into_spans(self) -> impl Iterator<Item = Span> {
        self.spans.into_iter().map(|(span, _)| span)
    }

    #[inline]
    pub fn front(&self) -> Option<(MessageId, T)> {
        let (span, note) = self.spans.front()?;
        Some((span.first()?, *note))
    }

    #[inline]
    pub fn pop(&mut self) -> Option<(MessageId, T)> {
        let (span, note) = self.spans.front_mut()?;
        let first = (span.pop()?, *note);
        self.spans.pop_front_if(|(span, _)| span.is_empty());
        self.length -= 1;
        if self.length == 0 {
            self.spans = VecDeque::new();
        }
        Some(first)
    }

    #[inline]
    pub fn len(&self) -> u64 {
        self.length
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.length == 0
    }
}
