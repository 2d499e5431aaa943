//! Headers matching.
//!
//! A condition, "this header exists" or "this header has this value", is spelt as a byte string.
//! An `all` binding is one trie path of its sorted conditions, and an `any` binding is a path of
//! one edge for each. A message follows only the edges that it satisfies, so bindings that fail
//! cost nothing past the first condition that fails. A header that no binding names costs one
//! look-up.

use std::cell::RefCell;
use std::ops::Range;

use foldhash::HashMap;

use crate::bindings::RoutingError;
use crate::destinations::Destination;
use crate::table::{Table, Value};
use crate::table_ref::{TableRef, ValueRef};
use crate::trie::{NodeId, ROOT, Trie};

const MODE_ARGUMENT: &[u8] = b"x-match";

#[derive(Default)]
struct Scratch {
    spelling: Vec<u8>,
    /// The conditions that the message satisfies, as ranges of `spelling`, sorted.
    satisfied: Vec<Range<usize>>,
    pending: Vec<NodeId>,
}

thread_local! {
    static SCRATCH: RefCell<Scratch> = RefCell::default();
}

/// The names in the arguments of an exchange's bindings, with how often each occurs.
#[derive(Clone, Debug, Default)]
pub(crate) struct Names(HashMap<Box<[u8]>, usize>);

impl Names {
    pub(crate) fn add(&mut self, arguments: &Table) {
        for (name, _) in arguments.iter() {
            *self.0.entry(name.into()).or_default() += 1;
        }
    }

    /// Undoes one `add`.
    pub(crate) fn remove(&mut self, arguments: &Table) {
        for (name, _) in arguments.iter() {
            match self.0.get_mut(name) {
                Some(count) if *count > 1 => *count -= 1,
                _ => drop(self.0.remove(name)),
            }
        }
    }
}

/// The trie paths of a binding with these arguments.
pub(crate) fn paths(arguments: &Table) -> Result<Vec<Vec<Vec<u8>>>, RoutingError> {
    let (needs_all, with_x) = match arguments.get(MODE_ARGUMENT) {
        None => (true, false),
        Some(mode @ Value::String(name)) => match &name[..] {
            b"all" => (true, false),
            b"any" => (false, false),
            b"all-with-x" => (true, true),
            b"any-with-x" => (false, true),
            _ => return Err(RoutingError::MatchValue(mode.clone())),
        },
        Some(mode) => return Err(RoutingError::MatchType(mode.clone())),
    };

    let mut fields = Vec::new();
    arguments.encode_fields(&mut fields);
    let mut conditions: Vec<_> = TableRef::new(&fields)
        .iter()
        .filter(|&(name, _)| name != MODE_ARGUMENT && (with_x || !name.starts_with(b"x-")))
        .map(|(name, value)| {
            let mut condition = Vec::new();
            spell_name(name, &mut condition);
            spell_value(value, &mut condition);
            condition
        })
        .collect();
    conditions.sort_unstable();
    conditions.dedup();

    Ok(if needs_all {
        vec![conditions]
    } else {
        conditions.into_iter().map(|one| vec![one]).collect()
    })
}

pub(crate) fn route<D: Destination>(
    trie: &Trie<D>,
    names: &Names,
    headers: TableRef<'_>,
    out: &mut Vec<D>,
) {
    SCRATCH.with_borrow_mut(|scratch| {
        let Scratch {
            spelling,
            satisfied,
            pending,
        } = scratch;
        spelling.clear();
        satisfied.clear();
        for (name, value) in headers
            .iter()
            .filter(|(name, _)| names.0.contains_key(*name))
        {
            let start = spelling.len();
            spell_name(name, spelling);
            satisfied.push(start..spelling.len());
            spell_value(value, spelling);
            satisfied.push(start..spelling.len());
        }
        let spelt = |condition: &Range<usize>| &spelling[condition.clone()];
        satisfied.sort_unstable_by_key(spelt);
        satisfied.dedup_by_key(|condition| spelt(condition));

        pending.push(ROOT);
        while let Some(id) = pending.pop() {
            let node = trie.node(id);
            out.extend(node.destinations.iter());
            // Either side may be huge, so go through the smaller.
            if node.children.len() < satisfied.len() {
                pending.extend(node.children.iter().filter_map(|(condition, &child)| {
                    let found = satisfied.binary_search_by_key(&&condition[..], spelt);
                    found.is_ok().then_some(child)
                }));
            } else {
                pending.extend(satisfied.iter().filter_map(|c| trie.child(id, spelt(c))));
            }
        }
    });
}

fn spell_name(name: &[u8], out: &mut Vec<u8>) {
    out.push(name.len() as u8);
    out.extend_from_slice(name);
}

/// Spells equal values alike whatever their width. A void adds nothing to the name, which makes
/// it the condition that the header exists.
pub(crate) fn spell_value(value: ValueRef<'_>, out: &mut Vec<u8>) {
    match value.scalar() {
        Some(Value::Void) => {}
        Some(scalar) => {
            let integer = scalar.as_int().map(Value::from);
            let float = scalar.as_float().map(Value::from);
            integer.or(float).unwrap_or(scalar).encode(out);
        }
        None => {
            out.push(if value.tag == b'x' { b'S' } else { value.tag });
            out.extend_from_slice(value.payload);
        }
    }
}
