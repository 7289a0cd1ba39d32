//! A plan, and the cut that turns it into fragments.

use std::collections::{BTreeSet, HashSet};

use serde::{Deserialize, Serialize};

use crate::{
    Error, Exchange, Fragment, FragmentId, FragmentNode, Node, Step, StreamFragmentEdge, TableId,
    VnodeCount,
};

/// Refers to a node of the [`Plan`] that returned it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct NodeId(usize);

#[derive(Clone, Debug)]
enum PlanNode<O> {
    Operator(Node<O>, Vec<NodeId>),
    Exchange(Exchange, NodeId),
}

impl<O> PlanNode<O> {
    fn inputs(&self) -> &[NodeId] {
        match self {
            Self::Operator(_, inputs) => inputs,
            Self::Exchange(_, input) => std::slice::from_ref(input),
        }
    }
}

/// Operators and exchanges, added from the leaves up. The last one added is the root.
///
/// A node that is used as an input twice is a shared subplan, and is computed once.
#[derive(Clone, Debug)]
pub struct Plan<O> {
    nodes: Vec<PlanNode<O>>,
}

impl<O> Default for Plan<O> {
    fn default() -> Self {
        Self::new()
    }
}

impl<O> Plan<O> {
    /// An empty plan.
    pub fn new() -> Self {
        Self { nodes: Vec::new() }
    }

    /// Adds an operator over `inputs`.
    pub fn add(&mut self, node: Node<O>, inputs: impl IntoIterator<Item = NodeId>) -> NodeId {
        self.push(PlanNode::Operator(node, inputs.into_iter().collect()))
    }

    /// Adds an exchange over `input`.
    pub fn exchange(&mut self, input: NodeId, exchange: Exchange) -> NodeId {
        self.push(PlanNode::Exchange(exchange, input))
    }

    fn push(&mut self, node: PlanNode<O>) -> NodeId {
        self.nodes.push(node);
        NodeId(self.nodes.len() - 1)
    }

    /// Cuts the plan at its exchanges, and numbers fragments and state tables from 0.
    ///
    /// A shared subplan becomes one fragment, which an operator with no exchange below it reads
    /// by no-shuffle. Two fragments get at most one edge: a second goes through a pass-through
    /// fragment, and a second scan of one table gets a fragment of its own, both attached by
    /// no-shuffle. Every node must feed the root.
    pub fn cut(self) -> Result<StreamFragmentGraphProto<O>, Error> {
        let roots = self.fragment_roots()?;
        let mut cutter = Cutter {
            open: self.nodes.iter().map(|_| Vec::new()).collect(),
            connected: HashSet::new(),
            fragments: Vec::new(),
        };
        let mut outputs: Vec<Output> = Vec::with_capacity(self.nodes.len());
        for (index, node) in self.nodes.into_iter().enumerate() {
            let root = roots[index];
            let position = match node {
                PlanNode::Exchange(exchange, input) => {
                    cutter.connect(root, outputs[input.0], exchange)
                }
                PlanNode::Operator(node, inputs) => {
                    let inputs = inputs
                        .iter()
                        .map(|input| cutter.connect(root, outputs[input.0], Exchange::no_shuffle()))
                        .collect();
                    cutter.push(root, Step::Operator(node), inputs)
                }
            };
            outputs.push(if root == index {
                let nodes = std::mem::take(&mut cutter.open[root]);
                Output::Fragment(cutter.close(nodes))
            } else {
                Output::Node(position)
            });
        }

        let mut fragments = cutter.fragments;
        for (table, id) in fragments
            .iter_mut()
            .flat_map(Fragment::state_tables_mut)
            .zip(0..)
        {
            table.id = TableId(id);
            table.kept_vnode_count = None;
        }
        Ok(StreamFragmentGraphProto {
            fragments,
            dependent_table_ids: BTreeSet::new(),
            parallelism: None,
            max_parallelism: VnodeCount::DEFAULT.get(),
        })
    }

    /// For each node, the node at the root of its fragment.
    fn fragment_roots(&self) -> Result<Vec<usize>, Error> {
        let malformed = |node, problem| Err(Error::MalformedPlan { node, problem });
        let mut consumers = vec![Vec::new(); self.nodes.len()];
        for (index, node) in self.nodes.iter().enumerate() {
            if let PlanNode::Exchange(exchange, _) = node
                && let Some(problem) = exchange.problem()
            {
                return malformed(index, problem);
            }
            for input in node.inputs() {
                if input.0 >= index {
                    return malformed(index, "has an input from another plan");
                }
                consumers[input.0].push(index);
            }
        }

        let mut roots: Vec<usize> = (0..self.nodes.len()).collect();
        let mut scanned = HashSet::new();
        for (index, node) in self.nodes.iter().enumerate().rev() {
            match consumers[index][..] {
                [] if index + 1 < self.nodes.len() => {
                    return malformed(index, "does not feed the last node");
                }
                [consumer] if matches!(self.nodes[consumer], PlanNode::Operator(..)) => {
                    roots[index] = roots[consumer];
                }
                _ => {}
            }
            if let PlanNode::Operator(node, _) = node
                && let Some(scan) = node.scanned()
                && !scanned.insert((roots[index], scan.table))
            {
                roots[index] = index;
                scanned.insert((index, scan.table));
            }
        }
        Ok(roots)
    }
}

/// Where the consumers of a plan node find its rows.
#[derive(Clone, Copy)]
enum Output {
    /// At this position in their own fragment.
    Node(usize),
    /// At the root of a finished fragment.
    Fragment(FragmentId),
}

struct Cutter<O> {
    /// The nodes of unfinished fragments, by the plan node at their root.
    open: Vec<Vec<FragmentNode<O>>>,
    connected: HashSet<(FragmentId, usize)>,
    fragments: Vec<Fragment<O>>,
}

impl<O> Cutter<O> {
    fn push(&mut self, root: usize, step: Step<O>, inputs: Vec<usize>) -> usize {
        self.open[root].push(FragmentNode { step, inputs });
        self.open[root].len() - 1
    }

    /// The position in the fragment of `root` at which `input` is available. If that takes an
    /// edge, the edge has `exchange`.
    fn connect(&mut self, root: usize, input: Output, exchange: Exchange) -> usize {
        let mut upstream = match input {
            Output::Node(position) => return position,
            Output::Fragment(id) => id,
        };
        if !self.connected.insert((upstream, root)) {
            let step = receive(upstream, Exchange::no_shuffle());
            upstream = self.close(vec![FragmentNode {
                step,
                inputs: Vec::new(),
            }]);
        }
        self.push(root, receive(upstream, exchange), Vec::new())
    }

    fn close(&mut self, mut nodes: Vec<FragmentNode<O>>) -> FragmentId {
        if let [
            FragmentNode {
                step: Step::Receive(_),
                ..
            },
        ] = nodes[..]
        {
            nodes.push(FragmentNode {
                step: Step::PassThrough,
                inputs: vec![0],
            });
        }
        let id = FragmentId(self.fragments.len() as u32);
        let mut fragment = Fragment { id, nodes };
        for edge in fragment.incoming_edges_mut() {
            edge.downstream = id;
        }
        self.fragments.push(fragment);
        id
    }
}

/// The receiving end of an edge. Its fragment has no id until [`Cutter::close`].
fn receive<O>(upstream: FragmentId, exchange: Exchange) -> Step<O> {
    Step::Receive(StreamFragmentEdge {
        upstream,
        downstream: FragmentId::default(),
        exchange,
    })
}

/// A cut plan with local ids: the input of [`StreamFragmentGraph::new`](crate::StreamFragmentGraph::new),
/// which checks it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StreamFragmentGraphProto<O> {
    pub(crate) fragments: Vec<Fragment<O>>,
    pub(crate) dependent_table_ids: BTreeSet<TableId>,
    pub(crate) parallelism: Option<usize>,
    pub(crate) max_parallelism: usize,
}

impl<O> StreamFragmentGraphProto<O> {
    /// The fragments.
    pub fn fragments(&self) -> &[Fragment<O>] {
        &self.fragments
    }

    /// Runs each fragment on at most this many workers. The default, `None`, uses all of them.
    #[must_use]
    pub fn with_parallelism(mut self, parallelism: Option<usize>) -> Self {
        self.parallelism = parallelism;
        self
    }

    /// Sets the vnode count of fragments that nothing else constrains. The default is 256.
    #[must_use]
    pub fn with_max_parallelism(mut self, max_parallelism: usize) -> Self {
        self.max_parallelism = max_parallelism;
        self
    }

    /// Records a relation that the job depends on, besides those that it scans or looks up.
    #[must_use]
    pub fn with_dependency(mut self, table: TableId) -> Self {
        self.dependent_table_ids.insert(table);
        self
    }
}
