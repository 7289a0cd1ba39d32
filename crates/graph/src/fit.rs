//! Keeping state when a job is replaced.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::convert::Infallible;
use std::hash::Hash;

use serde::{Deserialize, Serialize};

use crate::{
    ColumnId, Error, Exchange, Flag, Node, ScanMode, SealedGraph, Step, StreamFragmentGraph,
    TableId, VnodeCount,
};

/// What becomes of internal tables in a replace.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct StateFit {
    /// Tables of the old graph that the new one goes on with.
    pub kept: BTreeSet<TableId>,
    /// Tables of the new graph that start empty and need a backfill.
    pub rebuilt: BTreeSet<TableId>,
    /// Tables of the old graph that can be freed after the switch.
    pub dropped: BTreeSet<TableId>,
}

impl<O> StreamFragmentGraph<O> {
    /// Gives internal tables the ids of those in `old` whose contents are still valid.
    ///
    /// An operator keeps its tables, all or none, when an old one has the same meaning, declares
    /// the same kinds and layouts, and is fed by operators and exchanges that are the same all the
    /// way down to the scans. What lies above it, and which subplans are shared, does not matter.
    /// A kept table also keeps its vnode count, and a matched snapshot scan its version.
    ///
    /// `meaning` must give equal values only for operators that turn equal inputs into equal
    /// output and state. The operator's clone or its serialised form will do.
    pub fn fit_internal_table_ids<K: Eq + Hash>(
        &mut self,
        old: &SealedGraph<O>,
        meaning: impl Fn(&O) -> K,
    ) -> Result<StateFit, Error> {
        let (old_max, new_max) = (old.graph().max_parallelism(), self.max_parallelism());
        if old_max != new_max {
            return Err(Error::MaxParallelismChanged {
                old: old_max,
                new: new_max,
            });
        }
        let matches = self.match_operators(old, meaning);

        let mut fit = StateFit::default();
        for (node, matched) in self.operators().zip(&matches) {
            match matched {
                Some((old_node, _)) => fit.kept.extend(table_ids(old_node)),
                None => fit.rebuilt.extend(table_ids(node)),
            }
        }
        let old_ids = old.graph().operators().flat_map(table_ids);
        fit.dropped = old_ids.filter(|id| !fit.kept.contains(id)).collect();
        // A rebuilt table under an old id would start with the old rows.
        self.check_internal_table_ids(
            fit.kept
                .iter()
                .chain(&fit.dropped)
                .chain(&fit.rebuilt)
                .copied(),
        )?;

        for (node, matched) in self.operators_mut().zip(matches) {
            let Some((old_node, vnode_count)) = matched else {
                continue;
            };
            for (table, id) in node.state_tables.iter_mut().zip(table_ids(old_node)) {
                (table.id, table.kept_vnode_count) = (id, Some(vnode_count));
            }
            if let (Some(scan), Some(old_scan)) = (&mut node.scan, old_node.scanned()) {
                scan.snapshot_version = old_scan.snapshot_version;
            }
        }
        Ok(fit)
    }

    /// For each operator, the old one whose state it can take, with that state's vnode count.
    fn match_operators<'old, K: Eq + Hash>(
        &self,
        old: &'old SealedGraph<O>,
        meaning: impl Fn(&O) -> K,
    ) -> Vec<Option<(&'old Node<O>, VnodeCount)>> {
        let mut streams = Streams {
            numbers: HashMap::new(),
        };
        let old_streams = streams.of_operators(old.graph(), &meaning);
        let old_nodes = old
            .distributed_fragments()
            .flat_map(|(fragment, distribution)| {
                fragment
                    .operators()
                    .map(move |node| (node, distribution.vnode_count()))
            });
        // Equal subplans may occur more than once, and each table can go to only one of them.
        let mut unclaimed: HashMap<StateKey, VecDeque<_>> = HashMap::new();
        for ((node, vnode_count), stream) in old_nodes.zip(old_streams) {
            unclaimed
                .entry(StateKey::new(node, stream))
                .or_default()
                .push_back((node, vnode_count));
        }
        self.operators()
            .zip(streams.of_operators(self, &meaning))
            .map(|(node, stream)| unclaimed.get_mut(&StateKey::new(node, stream))?.pop_front())
            .collect()
    }
}

fn table_ids<O>(node: &Node<O>) -> impl Iterator<Item = TableId> {
    node.state_tables().iter().map(|table| table.id)
}

/// Equal for operators whose state is interchangeable.
#[derive(PartialEq, Eq, Hash)]
struct StateKey<'a> {
    stream: StreamNumber,
    scan_mode: Option<ScanMode>,
    kinds_and_layouts: Vec<(&'a str, &'a str)>,
}

impl<'a> StateKey<'a> {
    fn new<O>(node: &'a Node<O>, stream: StreamNumber) -> Self {
        let tables = node.state_tables().iter();
        Self {
            stream,
            scan_mode: node.scanned().map(|scan| scan.mode),
            kinds_and_layouts: tables.map(|table| (&*table.kind, &*table.layout)).collect(),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct StreamNumber(usize);

/// How a stream of rows is made from others.
#[derive(PartialEq, Eq, Hash)]
enum Recipe<K> {
    Operator {
        meaning: K,
        flags: Vec<Flag>,
        scan: Option<(TableId, Vec<ColumnId>)>,
        lookups: Vec<(TableId, VnodeCount)>,
        inputs: Vec<StreamNumber>,
    },
    Exchange(Exchange, StreamNumber),
}

/// Numbers streams so that two get the same number only if they are made the same way from the
/// leaves up. Recipes are compared in full, so no hash collision can pass for a match.
struct Streams<K> {
    numbers: HashMap<Recipe<K>, StreamNumber>,
}

impl<K: Eq + Hash> Streams<K> {
    fn number(&mut self, recipe: Recipe<K>) -> StreamNumber {
        let unused = StreamNumber(self.numbers.len());
        *self.numbers.entry(recipe).or_insert(unused)
    }

    /// The output stream of each operator of `graph`, in order.
    fn of_operators<O>(
        &mut self,
        graph: &StreamFragmentGraph<O>,
        meaning: impl Fn(&O) -> K,
    ) -> Vec<StreamNumber> {
        let mut of_operators = Vec::new();
        let mut of_fragments = HashMap::new();
        for fragment in graph.fragments() {
            let Ok(output) = fragment.fold(|step, inputs: Vec<StreamNumber>| {
                Ok::<_, Infallible>(match step {
                    Step::PassThrough => inputs[0],
                    Step::Receive(edge) if edge.exchange == Exchange::no_shuffle() => {
                        of_fragments[&edge.upstream]
                    }
                    Step::Receive(edge) => self.number(Recipe::Exchange(
                        edge.exchange.clone(),
                        of_fragments[&edge.upstream],
                    )),
                    Step::Operator(node) => {
                        let stream = self.number(Recipe::Operator {
                            meaning: meaning(node.operator()),
                            // How a scan backfills does not change the rows that it yields.
                            flags: node
                                .flags()
                                .filter(|&flag| flag != Flag::SnapshotScan)
                                .collect(),
                            scan: node
                                .scanned()
                                .map(|scan| (scan.table, scan.columns.clone())),
                            lookups: node.lookups.clone(),
                            inputs,
                        });
                        of_operators.push(stream);
                        stream
                    }
                })
            });
            of_fragments.insert(fragment.id, output);
        }
        of_operators
    }
}
