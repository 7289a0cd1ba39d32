//! An ordered map whose clones share all that they have not changed.

use std::sync::Arc;

use bytes::Bytes;

use crate::{Batch, Direction, Entries, KeyRange, Operation, Result, View};

const NODE_ENTRIES_MAX: usize = 32;

/// A copy-on-write B+ tree. Nodes are never merged, only dropped once they are empty.
#[derive(Clone)]
pub(crate) struct Tree {
    root: Arc<Node>,
}

#[derive(Clone)]
enum Node {
    Leaf(Vec<(Bytes, Bytes)>),
    /// Each child with the lowest key it may hold. The first child also holds all lower keys.
    Branch(Vec<(Bytes, Arc<Node>)>),
}

impl Default for Tree {
    fn default() -> Self {
        let root = Arc::new(Node::Leaf(Vec::new()));
        Self { root }
    }
}

impl Tree {
    pub(crate) fn apply(&mut self, batch: &Batch) {
        for operation in batch.operations() {
            match operation {
                Operation::Put(key, value) => self.insert(key.clone(), value.clone()),
                Operation::Remove(key) => self.remove(key),
                Operation::RemoveRange(range) => {
                    for (key, _) in self.entries(KeyRange::clone(range), Direction::Forward) {
                        self.remove(&key);
                    }
                }
            }
        }
    }

    fn insert(&mut self, key: Bytes, value: Bytes) {
        if let Some(right) = Arc::make_mut(&mut self.root).insert(key, value) {
            let left = (Bytes::new(), Arc::clone(&self.root));
            self.root = Arc::new(Node::Branch(vec![left, right]));
        }
    }

    fn remove(&mut self, key: &[u8]) {
        Arc::make_mut(&mut self.root).remove(key);
        while let Node::Branch(children) = &*self.root {
            match &children[..] {
                [] => *self = Self::default(),
                [(_, only)] => self.root = Arc::clone(only),
                _ => break,
            }
        }
    }

    /// Walks the tree as it is now, one leaf at a time.
    fn entries(
        &self,
        mut range: KeyRange,
        direction: Direction,
    ) -> impl Iterator<Item = (Bytes, Bytes)> + use<> {
        let root = Arc::clone(&self.root);
        let leaves = std::iter::from_fn(move || {
            let mut entries = root.first_run(&range, direction)?.to_vec();
            if direction == Direction::Reverse {
                entries.reverse();
            }
            range = range.beyond(entries.last()?.0.clone(), direction);
            Some(entries)
        });
        leaves.flatten()
    }
}

impl View for Tree {
    fn get(&self, key: &[u8]) -> Result<Option<Bytes>> {
        let mut node = &*self.root;
        loop {
            match node {
                Node::Branch(children) => node = &children[child_for(children, key)].1,
                Node::Leaf(entries) => {
                    return Ok(position(entries, key).ok().map(|at| entries[at].1.clone()));
                }
            }
        }
    }

    fn scan(self: Arc<Self>, range: KeyRange, direction: Direction) -> Entries {
        Box::new(self.entries(range, direction).map(Ok))
    }
}

impl Node {
    /// Returns the upper half if the node had to split.
    fn insert(&mut self, key: Bytes, value: Bytes) -> Option<(Bytes, Arc<Node>)> {
        match self {
            Node::Leaf(entries) => {
                match position(entries, &key) {
                    Ok(at) => entries[at] = (key, value),
                    Err(at) => entries.insert(at, (key, value)),
                }
                split(entries, Node::Leaf)
            }
            Node::Branch(children) => {
                let at = child_for(children, &key);
                let right = Arc::make_mut(&mut children[at].1).insert(key, value)?;
                children.insert(at + 1, right);
                split(children, Node::Branch)
            }
        }
    }

    /// Returns whether the node is now empty.
    fn remove(&mut self, key: &[u8]) -> bool {
        match self {
            Node::Leaf(entries) => {
                if let Ok(at) = position(entries, key) {
                    entries.remove(at);
                }
                entries.is_empty()
            }
            Node::Branch(children) => {
                let at = child_for(children, key);
                if Arc::make_mut(&mut children[at].1).remove(key) {
                    children.remove(at);
                }
                children.is_empty()
            }
        }
    }

    /// The entries of `range` in the first leaf that has any, going in `direction`.
    fn first_run(&self, range: &KeyRange, direction: Direction) -> Option<&[(Bytes, Bytes)]> {
        match self {
            Node::Leaf(entries) => {
                let (from, to) = span(entries, range);
                (from < to).then(|| &entries[from..to])
            }
            Node::Branch(children) => {
                let (from, to) = span(&children[1..], range);
                let mut candidates = children.get(from..=to)?.iter().map(|(_, child)| child);
                match direction {
                    Direction::Forward => candidates.find_map(|n| n.first_run(range, direction)),
                    Direction::Reverse => {
                        candidates.rev().find_map(|n| n.first_run(range, direction))
                    }
                }
            }
        }
    }
}

fn position(entries: &[(Bytes, Bytes)], key: &[u8]) -> std::result::Result<usize, usize> {
    entries.binary_search_by(|(other, _)| other[..].cmp(key))
}

fn child_for(children: &[(Bytes, Arc<Node>)], key: &[u8]) -> usize {
    children[1..].partition_point(|(lowest, _)| &lowest[..] <= key)
}

fn span<T>(entries: &[(Bytes, T)], range: &KeyRange) -> (usize, usize) {
    let from = entries.partition_point(|(key, _)| range.starts_after(key));
    let to = entries.partition_point(|(key, _)| !range.ends_before(key));
    (from, to)
}

fn split<T>(
    entries: &mut Vec<(Bytes, T)>,
    node: fn(Vec<(Bytes, T)>) -> Node,
) -> Option<(Bytes, Arc<Node>)> {
    (entries.len() > NODE_ENTRIES_MAX).then(|| {
        let upper = entries.split_off(entries.len() / 2);
        entries.shrink_to_fit();
        (upper[0].0.clone(), Arc::new(node(upper)))
    })
}
