//! The parts of a filter, which code can nest to any depth.

use std::collections::VecDeque;
use std::fmt;

use super::Node;

/// The nodes within a node. Copying, printing and dropping them recurses, on a stack that grows.
pub(super) struct Nested(pub(super) VecDeque<Node>);

impl Nested {
    pub(super) fn one(node: Node) -> Self {
        Self([node].into())
    }

    /// These and then `others`. Only the fewer move, so a chain is cheap from either end.
    pub(super) fn followed_by(mut self, mut others: Self) -> Self {
        if self.0.len() >= others.0.len() {
            self.0.append(&mut others.0);
            return self;
        }
        self.0.drain(..).rev().for_each(|node| others.0.push_front(node));
        others
    }
}

fn with_room<T>(work: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(64 << 10, 1 << 20, work)
}

impl Clone for Nested {
    fn clone(&self) -> Self {
        with_room(|| Self(self.0.clone()))
    }
}

impl fmt::Debug for Nested {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        with_room(|| self.0.fmt(f))
    }
}

impl Drop for Nested {
    fn drop(&mut self) {
        with_room(|| self.0.clear());
    }
}
