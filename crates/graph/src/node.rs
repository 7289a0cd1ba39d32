//! An operator, and what it declares to the planner.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{ColumnId, TableId, VnodeCount};

/// Something that a node is, or that a fragment contains.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Flag {
    /// Reads an external system.
    Source,
    /// Receives a table's DML.
    Dml,
    /// Writes the job's own table.
    Materialize,
    /// Writes to an external system.
    Sink,
    /// Reads another job.
    Scan,
    /// Reads another job, starting from a snapshot.
    SnapshotScan,
    /// Emits the time.
    Clock,
    /// Emits literal rows.
    Values,
    /// Must run in one place.
    Singleton,
}

impl fmt::Display for Flag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Source => "source",
            Self::Dml => "dml",
            Self::Materialize => "materialize",
            Self::Sink => "sink",
            Self::Scan => "scan",
            Self::SnapshotScan => "snapshot scan",
            Self::Clock => "clock",
            Self::Values => "values",
            Self::Singleton => "singleton",
        })
    }
}

/// How a scan gets the rows that its upstream already has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ScanMode {
    /// Next to the upstream, attached by no-shuffle.
    #[default]
    Plain,
    /// From the upstream's stored table as it changes, with a parallelism of its own.
    Arrangement,
    /// From a fixed version and then the upstream's log, with a parallelism of its own.
    Snapshot,
}

/// A read of another job's output.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Scan {
    /// The job that is read.
    pub table: TableId,
    /// The columns that its edge carries once it is attached.
    pub columns: Vec<ColumnId>,
    /// How it backfills.
    pub mode: ScanMode,
    /// The version at which a snapshot scan starts. See
    /// [`fill_snapshot_versions`](crate::StreamFragmentGraph::fill_snapshot_versions).
    pub snapshot_version: Option<u64>,
}

impl Scan {
    /// A plain scan that asks for no columns.
    pub fn new(table: TableId) -> Self {
        Self {
            table,
            columns: Vec::new(),
            mode: ScanMode::Plain,
            snapshot_version: None,
        }
    }

    /// Sets the columns.
    #[must_use]
    pub fn with_columns(mut self, columns: impl IntoIterator<Item = ColumnId>) -> Self {
        self.columns = columns.into_iter().collect();
        self
    }

    /// Sets the mode.
    #[must_use]
    pub fn with_mode(mut self, mode: ScanMode) -> Self {
        self.mode = mode;
        self
    }
}

/// A table in which an operator keeps its state.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct StateTable {
    /// Its id: local after the cut, global in a [`StreamFragmentGraph`](crate::StreamFragmentGraph).
    pub id: TableId,
    /// Its role in the operator, such as `left`.
    pub kind: String,
    /// Any description of its rows. It is only ever compared.
    pub layout: String,
    /// Set once the table is kept from a replaced job, whose rows are already keyed by vnode.
    pub(crate) kept_vnode_count: Option<VnodeCount>,
}

/// An operator with its declarations.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Node<O> {
    operator: O,
    flags: BTreeSet<Flag>,
    pub(crate) scan: Option<Scan>,
    pub(crate) lookups: Vec<(TableId, VnodeCount)>,
    pub(crate) state_tables: Vec<StateTable>,
}

impl<O> Node<O> {
    /// A stateless operator that may run anywhere.
    pub fn new(operator: O) -> Self {
        Self {
            operator,
            flags: BTreeSet::new(),
            scan: None,
            lookups: Vec::new(),
            state_tables: Vec::new(),
        }
    }

    fn flag(mut self, flag: Flag) -> Self {
        self.flags.insert(flag);
        self
    }

    /// Marks the job node of a view or table.
    #[must_use]
    pub fn materialize(self) -> Self {
        self.flag(Flag::Materialize)
    }

    /// Marks the job node of a sink.
    #[must_use]
    pub fn sink(self) -> Self {
        self.flag(Flag::Sink)
    }

    /// Marks a reader of an external system, which in a source job is the job node.
    #[must_use]
    pub fn source(self) -> Self {
        self.flag(Flag::Source)
    }

    /// Marks the receiver of a table's DML.
    #[must_use]
    pub fn dml(self) -> Self {
        self.flag(Flag::Dml)
    }

    /// Marks a clock, which is a singleton.
    #[must_use]
    pub fn clock(self) -> Self {
        self.flag(Flag::Clock).singleton()
    }

    /// Marks literal rows, which are a singleton.
    #[must_use]
    pub fn values(self) -> Self {
        self.flag(Flag::Values).singleton()
    }

    /// Makes the node's fragment run in one place, as for a global top-N or a serial source.
    #[must_use]
    pub fn singleton(self) -> Self {
        self.flag(Flag::Singleton)
    }

    /// Declares that the node scans another job.
    #[must_use]
    pub fn scan(mut self, scan: Scan) -> Self {
        self.scan = Some(scan);
        self
    }

    /// Declares that the node looks rows up in an existing table, and so needs its vnode count.
    #[must_use]
    pub fn lookup(mut self, table: TableId, vnode_count: VnodeCount) -> Self {
        self.lookups.push((table, vnode_count));
        self
    }

    /// Declares the node's next state table. The job's own table is not declared.
    #[must_use]
    pub fn state_table(mut self, kind: impl Into<String>, layout: impl Into<String>) -> Self {
        self.state_tables.push(StateTable {
            id: TableId::default(),
            kind: kind.into(),
            layout: layout.into(),
            kept_vnode_count: None,
        });
        self
    }

    /// The operator.
    pub fn operator(&self) -> &O {
        &self.operator
    }

    /// The state tables, in declared order.
    pub fn state_tables(&self) -> &[StateTable] {
        &self.state_tables
    }

    /// What the node scans, if anything.
    pub fn scanned(&self) -> Option<&Scan> {
        self.scan.as_ref()
    }

    /// Whether the node has `flag`.
    pub fn has(&self, flag: Flag) -> bool {
        self.flags().any(|own| own == flag)
    }

    pub(crate) fn flags(&self) -> impl Iterator<Item = Flag> {
        let scan = self.scanned().map(|_| Flag::Scan);
        let snapshot = self
            .scanned()
            .filter(|scan| scan.mode == ScanMode::Snapshot);
        self.flags
            .iter()
            .copied()
            .chain(scan)
            .chain(snapshot.map(|_| Flag::SnapshotScan))
    }

    /// The existing tables that the node reads.
    pub(crate) fn read_tables(&self) -> impl Iterator<Item = TableId> {
        let scanned = self.scanned().map(|scan| scan.table);
        scanned
            .into_iter()
            .chain(self.lookups.iter().map(|&(table, _)| table))
    }
}
