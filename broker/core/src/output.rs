//! The bytes waiting to go to one connection.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::io::IoSlice;
use std::mem;
use std::ops::Range;

use bytes::{Buf, Bytes};
use warren_storage::Ticket;

use crate::message::Payload;

/// Consumers get nothing more while this much waits for their connection.
const DELIVERY_BYTES_MAX: usize = 256 << 10;
/// A connection's requests are not read while this many bytes of replies wait for it.
const REPLY_BYTES_MAX: usize = 4 << 20;
/// From this size, pointing a vectored write at a body is cheaper than copying it.
const SPLICE_BYTES_MIN: usize = 4 << 10;

const SPARE_BUFFERS_MAX: usize = 8;
const SPARE_BUFFER_BYTES_MAX: usize = 2 * DELIVERY_BYTES_MAX;
const NEW_BUFFER_BYTES: usize = 2 << 10;

thread_local! {
    /// A connection holds a buffer only while it has something to send.
    static SPARE_BUFFERS: RefCell<Vec<Vec<u8>>> = const { RefCell::new(Vec::new()) };
}

/// Bytes for a socket: a buffer, with large bodies spliced in by reference.
#[derive(Debug, Default)]
pub struct Outgoing {
    buffer: Vec<u8>,
    sent_bytes: usize,
    /// Each body goes before the byte of `buffer` at its offset.
    splices: VecDeque<(usize, Bytes)>,
    spliced_bytes: usize,
    delivery_bytes: usize,
}

impl Outgoing {
    /// The buffer to append to.
    #[inline]
    pub fn buffer(&mut self) -> &mut Vec<u8> {
        if self.buffer.capacity() == 0 {
            self.buffer = SPARE_BUFFERS
                .with_borrow_mut(Vec::pop)
                .unwrap_or_else(|| Vec::with_capacity(NEW_BUFFER_BYTES));
        }
        &mut self.buffer
    }

    fn chunks(&self) -> impl Iterator<Item = &[u8]> {
        let end = (self.buffer.len(), &[][..]);
        let splices = self.splices.iter().map(|(at, body)| (*at, &body[..]));
        let mut start = self.sent_bytes;
        splices
            .chain([end])
            .flat_map(move |(at, body)| [&self.buffer[mem::replace(&mut start, at)..at], body])
            .filter(|chunk| !chunk.is_empty())
    }
}

impl Buf for Outgoing {
    #[inline]
    fn remaining(&self) -> usize {
        self.buffer.len() - self.sent_bytes + self.spliced_bytes
    }

    fn chunk(&self) -> &[u8] {
        self.chunks().next().unwrap_or_default()
    }

    fn chunks_vectored<'a>(&'a self, slices: &mut [IoSlice<'a>]) -> usize {
        let pairs = slices.iter_mut().zip(self.chunks());
        pairs.fold(0, |filled, (slice, chunk)| {
            *slice = IoSlice::new(chunk);
            filled + 1
        })
    }

    fn advance(&mut self, mut count: usize) {
        assert!(count <= self.remaining(), "advanced past the end");
        while let Some((at, body)) = self.splices.front_mut()
            && count > *at - self.sent_bytes
        {
            count -= *at - mem::replace(&mut self.sent_bytes, *at);
            let of_body = count.min(body.len());
            body.advance(of_body);
            self.spliced_bytes -= of_body;
            count -= of_body;
            if body.is_empty() {
                self.splices.pop_front();
            }
        }
        self.sent_bytes += count;
        if !self.has_remaining() {
            *self = Self::default();
        }
    }
}

impl Drop for Outgoing {
    fn drop(&mut self) {
        if (1..=SPARE_BUFFER_BYTES_MAX).contains(&self.buffer.capacity()) {
            self.buffer.clear();
            SPARE_BUFFERS.with_borrow_mut(|spares| {
                if spares.len() < SPARE_BUFFERS_MAX {
                    spares.push(mem::take(&mut self.buffer));
                }
            });
        }
    }
}

/// Everything written for one connection and not yet handed to its socket.
///
/// A reply that promises durability is written at once, and the output from that point on is held
/// back until the store has synced. Requests need not wait, and replies keep their order.
#[derive(Debug)]
pub struct Output {
    /// Earlier parts, each with the ticket that it waits for.
    sealed: VecDeque<(Ticket, Outgoing)>,
    sealed_bytes: usize,
    ticket: Ticket,
    open: Outgoing,
}

impl Output {
    pub(crate) fn new() -> Self {
        Self {
            sealed: VecDeque::new(),
            sealed_bytes: 0,
            ticket: Ticket::NONE,
            open: Outgoing::default(),
        }
    }

    /// The buffer to append to.
    #[inline]
    pub fn buffer(&mut self) -> &mut Vec<u8> {
        self.open.buffer()
    }

    /// Appends part of a message's body, without a copy if it is large.
    #[inline]
    pub fn put_body(&mut self, payload: Payload<'_>, range: Range<usize>) {
        let part = &payload.body()[range];
        match payload.allocation() {
            Some(allocation) if part.len() >= SPLICE_BYTES_MIN => {
                let at = self.open.buffer.len();
                self.open
                    .splices
                    .push_back((at, allocation.slice_ref(part)));
                self.open.spliced_bytes += part.len();
            }
            _ => self.buffer().extend_from_slice(part),
        }
    }

    /// Whether so many replies are waiting that the connection's requests must wait too.
    ///
    /// Deliveries do not count: a client may be unable to read them until its acks are taken.
    pub fn is_congested(&self) -> bool {
        let parts = self.sealed.iter().map(|(_, part)| part).chain([&self.open]);
        let delivery_bytes: usize = parts.map(|part| part.delivery_bytes).sum();
        self.waiting_bytes() - delivery_bytes > REPLY_BYTES_MAX
    }

    #[inline]
    pub(crate) fn waiting_bytes(&self) -> usize {
        self.sealed_bytes + self.open.remaining()
    }

    #[inline]
    pub(crate) fn has_room_for_delivery(&self) -> bool {
        self.waiting_bytes() < DELIVERY_BYTES_MAX
    }

    /// Counts what `write` appends as a delivery.
    #[inline]
    pub(crate) fn write_delivery(&mut self, write: impl FnOnce(&mut Self)) {
        let before = self.open.remaining();
        write(self);
        self.open.delivery_bytes += self.open.remaining() - before;
    }

    /// Holds back what is written from now on. Returns whether `ticket` is a new one to wait for.
    pub(crate) fn hold_until(&mut self, ticket: Ticket) -> bool {
        if ticket <= self.ticket {
            return false;
        }
        if self.open.has_remaining() {
            self.sealed_bytes += self.open.remaining();
            let part = mem::take(&mut self.open);
            self.sealed.push_back((self.ticket, part));
        }
        self.ticket = ticket;
        true
    }

    pub(crate) fn is_ready(&self, durable: Ticket) -> bool {
        match self.sealed.front() {
            Some((ticket, _)) => *ticket <= durable,
            None => self.ticket <= durable && self.open.has_remaining(),
        }
    }

    /// Takes the next part, unless it is held back.
    pub(crate) fn take(&mut self, durable: Ticket) -> Option<Outgoing> {
        if !self.is_ready(durable) {
            return None;
        }
        Some(match self.sealed.pop_front() {
            Some((_, part)) => {
                self.sealed_bytes -= part.remaining();
                part
            }
            None => mem::take(&mut self.open),
        })
    }

    /// Drops what waits for a sync that will never come.
    pub(crate) fn discard_held(&mut self, durable: Ticket) {
        self.sealed.retain(|(ticket, _)| *ticket <= durable);
        self.sealed_bytes = self.sealed.iter().map(|(_, part)| part.remaining()).sum();
        if self.ticket > durable {
            self.open = Outgoing::default();
            self.ticket = Ticket::NONE;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spliced_bodies_come_out_in_place_however_writes_are_split() {
        let allocation = Bytes::from_iter((0..3 * SPLICE_BYTES_MIN).map(|i| i as u8));
        let payload = Payload::shared(&allocation, allocation.len() - 1);
        for step in [1, 7, SPLICE_BYTES_MIN, usize::MAX] {
            let (mut output, mut expected) = (Output::new(), Vec::new());
            for range in [0..SPLICE_BYTES_MIN, 3..9, 5..9000, 1..5000] {
                expected.extend_from_slice(&payload.body()[range.clone()]);
                output.put_body(payload, range);
            }
            let mut outgoing = output.take(Ticket::NONE).expect("nothing is held");
            let mut sent = Vec::<u8>::new();
            while outgoing.has_remaining() {
                let count = step.min(outgoing.remaining());
                sent.extend(outgoing.chunks().flatten().take(count));
                outgoing.advance(count);
            }
            assert_eq!(sent, expected);
        }
    }
}
