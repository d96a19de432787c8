//! The operands of AND and OR, which a filter built in code can nest to any depth.

use std::collections::VecDeque;
use std::fmt;

use super::Node;

/// The children of a node in a filter's tree. Cloning, printing and dropping them are recursive, so
/// each of those operations grows the stack when needed, to avoid an overflow.
pub(super) struct Children {
    pub(super) nodes: VecDeque<Node>,
}

impl Children {
    pub(super) fn one(node: Node) -> Self {
        Self { nodes: [node].into() }
    }

    /// Concatenates two lists. Only the nodes of the shorter list are moved, so a long chain of
    /// ANDs or ORs is cheap to extend at either end.
    pub(super) fn followed_by(mut self, mut others: Self) -> Self {
        if self.nodes.len() >= others.nodes.len() {
            self.nodes.append(&mut others.nodes);
            return self;
        }
        self.nodes.drain(..).rev().for_each(|node| others.nodes.push_front(node));
        others
    }
}

fn with_enough_stack<T>(work: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(64 << 10, 1 << 20, work)
}

impl Clone for Children {
    fn clone(&self) -> Self {
        with_enough_stack(|| Self { nodes: self.nodes.clone() })
    }
}

impl fmt::Debug for Children {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        with_enough_stack(|| self.nodes.fmt(f))
    }
}

impl Drop for Children {
    fn drop(&mut self) {
        with_enough_stack(|| self.nodes.clear());
    }
}
