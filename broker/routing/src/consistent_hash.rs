//! `x-consistent-hash`, by weighted rendezvous hashing.
//!
//! Each destination draws a number from its name and the message's hash, and the best draw wins.
//! The outcome depends on nothing else, so it survives restarts and any order of binding, and a
//! change to one destination moves only the messages that it wins or won. A weight costs no memory.

use std::cell::RefCell;
use std::collections::BTreeMap;

use foldhash::HashMap;

use crate::bindings::RoutingError;
use crate::destinations::{Destination, Destinations};
use crate::headers::spell_value;
use crate::table::Table;
use crate::table_ref::TableRef;

/// A message property that an exchange hashes in place of the routing key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HashProperty {
    /// `correlation_id`
    CorrelationId,
    /// `message_id`
    MessageId,
    /// `timestamp`
    Timestamp,
}

#[derive(Clone, Debug)]
pub(crate) enum HashInput {
    RoutingKey,
    Header(Vec<u8>),
    Property(HashProperty),
}

thread_local! {
    static HEADER: RefCell<Vec<u8>> = RefCell::default();
}

#[derive(Clone, Debug)]
pub(crate) struct ConsistentHash<D> {
    pub(crate) input: HashInput,
    /// Among equal weights the highest draw wins, which saves a logarithm per destination.
    by_weight: BTreeMap<u64, Destinations<(u64, D)>>,
    /// For each destination, the hash of its name and the number of its bindings.
    seeds: HashMap<D, (u64, usize)>,
}

impl<D: Destination> ConsistentHash<D> {
    pub(crate) fn new(arguments: &Table) -> Result<Self, RoutingError> {
        let input = match (arguments.get("hash-header"), arguments.get("hash-property")) {
            (None, None) => HashInput::RoutingKey,
            (Some(_), Some(_)) => return Err(RoutingError::HashInputs),
            (Some(header), None) => match header.as_bytes() {
                Some(name) => HashInput::Header(name.to_vec()),
                None => return Err(RoutingError::HashHeader(header.clone())),
            },
            (None, Some(property)) => HashInput::Property(match property.as_str() {
                Some("correlation_id") => HashProperty::CorrelationId,
                Some("message_id") => HashProperty::MessageId,
                Some("timestamp") => HashProperty::Timestamp,
                _ => return Err(RoutingError::HashProperty(property.clone())),
            }),
        };
        Ok(Self {
            input,
            by_weight: BTreeMap::new(),
            seeds: HashMap::default(),
        })
    }

    pub(crate) fn add(&mut self, weight: u64, destination: D, name: &[u8]) {
        let (seed, binding_count) = self.seeds.entry(destination).or_insert((hash(name), 0));
        *binding_count += 1;
        let peers = self.by_weight.entry(weight).or_default();
        peers.add((*seed, destination));
    }

    pub(crate) fn remove(&mut self, weight: u64, destination: D) {
        let (seed, binding_count) = self.seeds.get_mut(&destination).expect("it was added");
        let peers = self.by_weight.get_mut(&weight).expect("it was added");
        peers.remove((*seed, destination));
        if peers.is_empty() {
            self.by_weight.remove(&weight);
        }
        *binding_count -= 1;
        if *binding_count == 0 {
            self.seeds.remove(&destination);
        }
    }

    pub(crate) fn route(&self, key: &[u8], headers: TableRef<'_>) -> Option<D> {
        let message = match &self.input {
            HashInput::RoutingKey | HashInput::Property(_) => hash(key),
            HashInput::Header(name) => HEADER.with_borrow_mut(|spelling| {
                spelling.clear();
                if let Some(value) = headers.get(name) {
                    spell_value(value, spelling);
                }
                hash(spelling)
            }),
        };
        self.by_weight
            .iter()
            .filter_map(|(&weight, peers)| {
                let draws = peers.iter().map(|(seed, to)| (mix(seed ^ message), to));
                let (draw, destination) = draws.max()?;
                // The least of exponential variables is each one's in proportion to its rate.
                let uniform = draw as f64 / u64::MAX as f64;
                Some((-uniform.ln() / weight as f64, destination))
            })
            .min_by(|left, right| left.0.total_cmp(&right.0))
            .map(|(_, destination)| destination)
    }
}

/// The weight that a binding key stands for.
pub(crate) fn weight(key: &[u8]) -> Result<u64, RoutingError> {
    let text = String::from_utf8_lossy(key);
    match text.parse::<i64>() {
        Ok(weight @ 1..) => Ok(weight.cast_unsigned()),
        Ok(_) => Err(RoutingError::WeightTooLow),
        Err(_) => Err(RoutingError::WeightNotInteger(text.into_owned())),
    }
}

/// FNV-1a, mixed. It is written out because changing it would send keys to other queues.
fn hash(bytes: &[u8]) -> u64 {
    mix(bytes.iter().fold(0xcbf2_9ce4_8422_2325, |state, &byte| {
        (state ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)
    }))
}

/// The finaliser of SplitMix64.
fn mix(mut state: u64) -> u64 {
    state = (state ^ (state >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    state = (state ^ (state >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    state ^ (state >> 31)
}
