//! Topic matching: `*` stands for one word and `#` for any number of them.
//!
//! The trie is run as an automaton. All partial matches advance together, one word at a time, and
//! each node is held once, so `#.a.#.a.#` costs at most its length per word.

use std::cell::RefCell;
use std::mem;

use crate::destinations::Destination;
use crate::trie::{NodeId, ROOT, Trie};

const ONE_WORD: &[u8] = b"*";
const ANY_WORDS: &[u8] = b"#";

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct State {
    node: NodeId,
    /// The node was reached over `#`, so it may swallow the next word too.
    repeats: bool,
}

thread_local! {
    static STATES: RefCell<(Vec<State>, Vec<State>)> = RefCell::default();
}

/// An empty key has no words, whereas `a.` has two.
fn words(key: &[u8]) -> impl Iterator<Item = &[u8]> {
    key.split(|&byte| byte == b'.')
        .skip(usize::from(key.is_empty()))
}

/// The trie path of a pattern. `#.#` means `#`, and folding it lets `enter` look only one ahead.
pub(crate) fn path(pattern: &[u8]) -> Vec<Vec<u8>> {
    let mut path: Vec<_> = words(pattern).map(<[u8]>::to_vec).collect();
    path.dedup_by(|word, previous| word == ANY_WORDS && previous == ANY_WORDS);
    path
}

/// Visits each node whose pattern matches `key`.
pub(crate) fn route<D: Destination>(trie: &Trie<D>, key: &[u8], mut visit: impl FnMut(NodeId)) {
    STATES.with_borrow_mut(|(current, next)| {
        current.clear();
        enter(trie, ROOT, current);
        for word in words(key) {
            let is_literal = word != ONE_WORD && word != ANY_WORDS;
            next.clear();
            for &state in current.iter() {
                if state.repeats {
                    next.push(state);
                }
                if is_literal && let Some(child) = trie.child(state.node, word) {
                    enter(trie, child, next);
                }
                if let Some(child) = trie.child(state.node, ONE_WORD) {
                    enter(trie, child, next);
                }
            }
            if next.is_empty() {
                return;
            }
            next.sort_unstable();
            next.dedup();
            mem::swap(current, next);
        }
        current.iter().for_each(|state| visit(state.node));
    });
}

/// Adds `node`, and the `#` after it, which needs no word to match.
fn enter<D: Destination>(trie: &Trie<D>, node: NodeId, states: &mut Vec<State>) {
    states.push(State {
        node,
        repeats: false,
    });
    states.extend(trie.child(node, ANY_WORDS).map(|node| State {
        node,
        repeats: true,
    }));
}
