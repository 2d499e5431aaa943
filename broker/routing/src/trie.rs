//! A tree whose edges are byte strings, shared by direct, topic and headers exchanges.
//!
//! Nodes live in one arena, so that neither walking nor dropping a long path recurses.

use foldhash::HashMap;
use slab::Slab;

use crate::destinations::{Destination, Destinations};

pub(crate) type NodeId = usize;

pub(crate) const ROOT: NodeId = 0;

#[derive(Clone, Debug)]
pub(crate) struct Node<D> {
    pub(crate) children: HashMap<Box<[u8]>, NodeId>,
    pub(crate) destinations: Destinations<D>,
}

impl<D> Node<D> {
    fn new() -> Self {
        Self {
            children: HashMap::default(),
            destinations: Destinations::default(),
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Trie<D> {
    nodes: Slab<Node<D>>,
}

impl<D: Destination> Trie<D> {
    pub(crate) fn new() -> Self {
        Self {
            nodes: Slab::from_iter([(ROOT, Node::new())]),
        }
    }

    pub(crate) fn node(&self, node: NodeId) -> &Node<D> {
        &self.nodes[node]
    }

    pub(crate) fn child(&self, node: NodeId, label: &[u8]) -> Option<NodeId> {
        self.nodes[node].children.get(label).copied()
    }

    pub(crate) fn add(&mut self, path: &[Vec<u8>], destination: D) {
        let mut node = ROOT;
        for label in path {
            node = self.child(node, label).unwrap_or_else(|| {
                let child = self.nodes.insert(Node::new());
                self.nodes[node].children.insert(label[..].into(), child);
                child
            });
        }
        self.nodes[node].destinations.add(destination);
    }

    /// Undoes one `add`, and frees the nodes that then lead nowhere.
    pub(crate) fn remove(&mut self, path: &[Vec<u8>], destination: D) {
        let mut parents = Vec::with_capacity(path.len());
        let mut node = ROOT;
        for label in path {
            parents.push((node, label));
            node = self.child(node, label).expect("the path was added");
        }
        self.nodes[node].destinations.remove(destination);

        for (parent, label) in parents.into_iter().rev() {
            if !self.nodes[node].children.is_empty() || !self.nodes[node].destinations.is_empty() {
                break;
            }
            self.nodes.remove(node);
            self.nodes[parent].children.remove(&label[..]);
            node = parent;
        }
    }
}
