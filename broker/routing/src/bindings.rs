//! One exchange's bindings, and the index that routes through them.

use foldhash::HashSet;

use crate::consistent_hash::{self, ConsistentHash, HashInput, HashProperty};
use crate::destinations::Destination;
use crate::hops::HopLimit;
use crate::kind::ExchangeKind;
use crate::table::{Table, Value};
use crate::table_ref::TableRef;
use crate::trie::{NodeId, ROOT, Trie};
use crate::{headers, topic};

/// An argument or binding key that the exchange's type cannot use. Clients get these texts after
/// `PRECONDITION_FAILED - `.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RoutingError {
    /// `x-match` names no mode.
    #[error(
        "Invalid x-match field value <<\"{0}\">>; expected all, any, all-with-x, or any-with-x"
    )]
    MatchValue(Value),
    /// `x-match` is not a string.
    #[error("Invalid x-match field type {kind} (value {0}); expected longstr", kind = .0.type_name())]
    MatchType(Value),
    /// A consistent-hash weight is not a number.
    #[error("The binding key must be an integer: <<\"{0}\">>")]
    WeightNotInteger(String),
    /// A consistent-hash weight is zero or negative.
    #[error("The binding key must be greater than 0")]
    WeightTooLow,
    /// Both ways to replace the routing key were given.
    #[error("hash-header and hash-property are mutually exclusive")]
    HashInputs,
    /// `hash-header` is not a string.
    #[error("Unsupported header name: {0}")]
    HashHeader(Value),
    /// `hash-property` names no property that can be hashed.
    #[error("Unsupported property: {0}")]
    HashProperty(Value),
    /// A delayed exchange does not say how it routes.
    #[error("Invalid argument, 'x-delayed-type' must be an existing exchange type")]
    DelayedType,
    /// A delayed exchange names its own kind as the way that it routes.
    #[error("Invalid argument, 'x-delayed-message' can't be used for 'x-delayed-type'")]
    DelayedTwice,
    /// A federation link's exchange has no limit on hops.
    #[error("Argument x-max-hops must be an integer")]
    HopLimit,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Binding<D> {
    destination: D,
    key: Box<[u8]>,
    arguments: Table,
}

impl<D> Binding<D> {
    fn new(destination: D, key: &[u8], arguments: &Table) -> Self {
        Self {
            destination,
            key: key.into(),
            arguments: arguments.clone().sorted(),
        }
    }
}

#[derive(Clone, Debug)]
enum Index<D> {
    Trie(Trie<D>),
    Hash(ConsistentHash<D>),
}

/// The routing table of one exchange.
///
/// A binding is its destination, key and arguments together, whatever the order of the arguments.
/// Binding and unbinding take time that follows the size of the binding, not of the table.
#[derive(Clone, Debug)]
pub struct Bindings<D> {
    kind: ExchangeKind,
    bindings: HashSet<Binding<D>>,
    index: Index<D>,
    hop_limit: Option<Box<HopLimit>>,
    argument_names: headers::Names,
}

impl<D: Destination> Bindings<D> {
    /// An empty table for an exchange declared with this kind and these arguments.
    pub fn new(kind: ExchangeKind, exchange_arguments: &Table) -> Result<Self, RoutingError> {
        let index = match kind {
            ExchangeKind::DelayedMessage => {
                let name = exchange_arguments.get("x-delayed-type");
                return match name
                    .and_then(Value::as_bytes)
                    .and_then(ExchangeKind::from_name)
                {
                    None => Err(RoutingError::DelayedType),
                    Some(ExchangeKind::DelayedMessage) => Err(RoutingError::DelayedTwice),
                    Some(kind) => Self::new(kind, exchange_arguments),
                };
            }
            ExchangeKind::ConsistentHash => Index::Hash(ConsistentHash::new(exchange_arguments)?),
            _ => Index::Trie(Trie::new()),
        };
        let hop_limit = (kind == ExchangeKind::FederationUpstream)
            .then(|| HopLimit::from_arguments(exchange_arguments).map(Box::new));
        Ok(Self {
            kind,
            hop_limit: hop_limit.transpose()?,
            bindings: HashSet::default(),
            index,
            argument_names: headers::Names::default(),
        })
    }

    /// The kind that the exchange routes as.
    pub fn kind(&self) -> ExchangeKind {
        self.kind
    }

    /// Whether [`Self::bind`] would accept this key and these arguments.
    pub fn validate(&self, key: &[u8], arguments: &Table) -> Result<(), RoutingError> {
        match self.index {
            Index::Trie(_) => trie_paths(self.kind, key, arguments).map(drop),
            Index::Hash(_) => consistent_hash::weight(key).map(drop),
        }
    }

    /// Adds a binding, and says whether it is new.
    ///
    /// Consistent hashing places a destination by `destination_name`, because its handle may be
    /// another after a restart. The other kinds do not look at the name.
    pub fn bind(
        &mut self,
        destination: D,
        destination_name: &[u8],
        key: &[u8],
        arguments: &Table,
    ) -> Result<bool, RoutingError> {
        let binding = Binding::new(destination, key, arguments);
        if self.bindings.contains(&binding) {
            return Ok(false);
        }
        match &mut self.index {
            Index::Trie(trie) => {
                for path in trie_paths(self.kind, key, arguments)? {
                    trie.add(&path, destination);
                }
            }
            Index::Hash(hash) => {
                hash.add(consistent_hash::weight(key)?, destination, destination_name);
            }
        }
        self.argument_names.add(arguments);
        Ok(self.bindings.insert(binding))
    }

    /// Removes a binding, and says whether it was there.
    pub fn unbind(&mut self, destination: D, key: &[u8], arguments: &Table) -> bool {
        const ACCEPTED: &str = "the binding was accepted when it was added";
        let binding = Binding::new(destination, key, arguments);
        if !self.bindings.remove(&binding) {
            return false;
        }
        self.argument_names.remove(arguments);
        match &mut self.index {
            Index::Trie(trie) => {
                for path in trie_paths(self.kind, key, arguments).expect(ACCEPTED) {
                    trie.remove(&path, destination);
                }
            }
            Index::Hash(hash) => {
                hash.remove(consistent_hash::weight(key).expect(ACCEPTED), destination);
            }
        }
        true
    }

    /// Whether this binding exists.
    pub fn contains(&self, destination: D, key: &[u8], arguments: &Table) -> bool {
        self.bindings
            .contains(&Binding::new(destination, key, arguments))
    }

    /// The destination, key and arguments of every binding, in no particular order.
    pub fn iter(&self) -> impl Iterator<Item = (D, &[u8], &Table)> {
        self.bindings
            .iter()
            .map(|binding| (binding.destination, &*binding.key, &binding.arguments))
    }

    /// The number of bindings.
    pub fn len(&self) -> usize {
        self.bindings.len()
    }

    /// Whether there are no bindings.
    pub fn is_empty(&self) -> bool {
        self.bindings.is_empty()
    }

    /// Whether [`Self::route`] looks at headers. If not, the caller need not find them.
    pub fn reads_headers(&self) -> bool {
        match &self.index {
            Index::Trie(_) => self.kind == ExchangeKind::Headers || self.hop_limit.is_some(),
            Index::Hash(hash) => matches!(hash.input, HashInput::Header(_)),
        }
    }

    /// The property whose bytes the caller must give to [`Self::route`] in place of the routing
    /// key. For a message without that property it gives an empty key.
    pub fn hashed_property(&self) -> Option<HashProperty> {
        match self.index {
            Index::Hash(ConsistentHash {
                input: HashInput::Property(property),
                ..
            }) => Some(property),
            _ => None,
        }
    }

    /// Appends each matching destination to `out`, once. Once its buffers have grown, this
    /// allocates nothing.
    pub fn route(&self, key: &[u8], headers: TableRef<'_>, out: &mut Vec<D>) {
        let trie = match &self.index {
            Index::Trie(trie) => trie,
            Index::Hash(hash) => return out.extend(hash.route(key, headers)),
        };
        let start = out.len();
        if self.kind == ExchangeKind::Headers {
            headers::route(trie, &self.argument_names, headers, out);
        } else if self.hop_limit.as_ref().is_none_or(|it| it.admits(headers)) {
            self.match_key(trie, key, |node| {
                out.extend(trie.node(node).destinations.iter())
            });
        }
        if matches!(self.kind, ExchangeKind::Topic | ExchangeKind::Headers) {
            remove_repeats(out, start);
        }
    }

    /// Like [`Self::route`], for a message that has several keys. A binding costs the same however
    /// many of them match it. Consistent hashing looks only at the first, or it would spread one
    /// message over the ring.
    pub fn route_by_any<'a>(
        &self,
        keys: impl IntoIterator<Item = &'a [u8]>,
        headers: TableRef<'_>,
        out: &mut Vec<D>,
    ) {
        let mut keys = keys.into_iter();
        let (Index::Trie(trie), ExchangeKind::Direct | ExchangeKind::Topic) =
            (&self.index, self.kind)
        else {
            return self.route(keys.next().unwrap_or_default(), headers, out);
        };
        let (start, mut matched) = (out.len(), HashSet::default());
        for key in keys {
            self.match_key(trie, key, |node| {
                if matched.insert(node) {
                    out.extend(trie.node(node).destinations.iter());
                }
            });
        }
        remove_repeats(out, start);
    }

    fn match_key(&self, trie: &Trie<D>, key: &[u8], mut visit: impl FnMut(NodeId)) {
        match self.kind {
            ExchangeKind::Direct => trie.child(ROOT, key).into_iter().for_each(visit),
            ExchangeKind::Topic => topic::route(trie, key, visit),
            _ => visit(ROOT),
        }
    }
}

/// The paths at whose ends a binding's destination goes.
fn trie_paths(
    kind: ExchangeKind,
    key: &[u8],
    arguments: &Table,
) -> Result<Vec<Vec<Vec<u8>>>, RoutingError> {
    match kind {
        ExchangeKind::Direct => Ok(vec![vec![key.to_vec()]]),
        ExchangeKind::Topic => Ok(vec![topic::path(key)]),
        ExchangeKind::Headers => headers::paths(arguments),
        _ => Ok(vec![vec![]]),
    }
}

/// Leaves one of each destination from `start` on, and the ones before it untouched.
fn remove_repeats<D: Destination>(destinations: &mut Vec<D>, start: usize) {
    destinations[start..].sort_unstable();
    let mut previous = None;
    destinations
        .extract_if(start.., |next| previous.replace(*next) == Some(*next))
        .for_each(drop);
}
