//! A tree of operators with no exchange inside it.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::{Error, Flag, FragmentId, Node, Scan, StateTable, StreamFragmentEdge};

/// What happens at one node of a fragment.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Step<O> {
    /// One of the plan's operators.
    Operator(Node<O>),
    /// The receiving end of an edge. It has no inputs.
    Receive(StreamFragmentEdge),
    /// Hands on its one input unchanged, in a fragment that would otherwise have no operator.
    PassThrough,
}

/// A step and its inputs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FragmentNode<O> {
    /// What happens here.
    pub step: Step<O>,
    /// The positions of its inputs in [`Fragment::nodes`], in declared order.
    pub inputs: Vec<usize>,
}

/// A tree of operators that run together on each of the fragment's workers.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Unchecked<O>")]
pub struct Fragment<O> {
    pub(crate) id: FragmentId,
    pub(crate) nodes: Vec<FragmentNode<O>>,
}

#[derive(Deserialize)]
struct Unchecked<O> {
    id: FragmentId,
    nodes: Vec<FragmentNode<O>>,
}

impl<O> TryFrom<Unchecked<O>> for Fragment<O> {
    type Error = Error;

    fn try_from(Unchecked { id, nodes }: Unchecked<O>) -> Result<Self, Error> {
        let fragment = Self { id, nodes };
        match fragment.problem() {
            Some(problem) => Err(Error::MalformedFragment {
                fragment: id,
                problem,
            }),
            None => Ok(fragment),
        }
    }
}

impl<O> Fragment<O> {
    /// The fragment's id.
    pub fn id(&self) -> FragmentId {
        self.id
    }

    /// The nodes. Each comes after its inputs and feeds exactly one other, except the last,
    /// whose output is the fragment's.
    pub fn nodes(&self) -> &[FragmentNode<O>] {
        &self.nodes
    }

    /// The flags of all its operators.
    pub fn flags(&self) -> BTreeSet<Flag> {
        self.operators().flat_map(Node::flags).collect()
    }

    /// Its operators, in the order of [`nodes`](Self::nodes).
    pub fn operators(&self) -> impl Iterator<Item = &Node<O>> {
        self.nodes.iter().filter_map(|node| match &node.step {
            Step::Operator(operator) => Some(operator),
            _ => None,
        })
    }

    /// Evaluates the tree from its leaves up, and returns the value of its root.
    ///
    /// `visit` gets each step once, with the values of that step's inputs in declared order.
    pub fn fold<'a, T, E>(
        &'a self,
        mut visit: impl FnMut(&'a Step<O>, Vec<T>) -> Result<T, E>,
    ) -> Result<T, E> {
        let mut values: Vec<Option<T>> = Vec::with_capacity(self.nodes.len());
        for node in &self.nodes {
            let take = |&input: &usize| values[input].take().expect("a node feeds only one other");
            let inputs = node.inputs.iter().map(take).collect();
            values.push(Some(visit(&node.step, inputs)?));
        }
        Ok(values.pop().flatten().expect("a fragment has a root"))
    }

    pub(crate) fn operators_mut(&mut self) -> impl Iterator<Item = &mut Node<O>> {
        self.nodes
            .iter_mut()
            .filter_map(|node| match &mut node.step {
                Step::Operator(operator) => Some(operator),
                _ => None,
            })
    }

    pub(crate) fn incoming_edges(&self) -> impl Iterator<Item = &StreamFragmentEdge> {
        self.nodes.iter().filter_map(|node| match &node.step {
            Step::Receive(edge) => Some(edge),
            _ => None,
        })
    }

    pub(crate) fn incoming_edges_mut(&mut self) -> impl Iterator<Item = &mut StreamFragmentEdge> {
        self.nodes
            .iter_mut()
            .filter_map(|node| match &mut node.step {
                Step::Receive(edge) => Some(edge),
                _ => None,
            })
    }

    pub(crate) fn scans(&self) -> impl Iterator<Item = &Scan> {
        self.operators().filter_map(Node::scanned)
    }

    pub(crate) fn state_tables(&self) -> impl Iterator<Item = &StateTable> {
        self.operators().flat_map(Node::state_tables)
    }

    pub(crate) fn state_tables_mut(&mut self) -> impl Iterator<Item = &mut StateTable> {
        self.operators_mut().flat_map(|node| &mut node.state_tables)
    }

    fn problem(&self) -> Option<&'static str> {
        let mut used = vec![false; self.nodes.len()];
        for (position, node) in self.nodes.iter().enumerate() {
            for &input in &node.inputs {
                if input >= position || std::mem::replace(&mut used[input], true) {
                    return Some("is not a tree with each node after its inputs");
                }
            }
            match (&node.step, node.inputs.len()) {
                (Step::Operator(_), _) | (Step::Receive(_), 0) | (Step::PassThrough, 1) => {}
                _ => return Some("has a node with the wrong number of inputs"),
            }
        }
        if used.iter().filter(|&&used| !used).count() != 1 {
            return Some("does not have exactly one root");
        }
        let mut scanned = BTreeSet::new();
        if !self.scans().all(|scan| scanned.insert(scan.table)) {
            return Some("scans one table twice");
        }
        self.incoming_edges().find_map(|edge| {
            let misdirected = edge.downstream != self.id;
            misdirected
                .then_some("receives an edge meant for another")
                .or(edge.exchange.problem())
        })
    }
}
