//! The one error type.

use crate::{ColumnId, Distribution, FragmentId, JobKind, TableId};

/// Why a graph was refused. A failed operation leaves what it was called on as it was.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A node of the plan, counted from 0 in the order of adding, is wrongly connected.
    #[error("node {node} of the plan {problem}")]
    MalformedPlan {
        /// The node's position.
        node: usize,
        /// What is wrong with it.
        problem: &'static str,
    },
    /// A fragment's nodes or edges are inconsistent.
    #[error("fragment {fragment} {problem}")]
    MalformedFragment {
        /// The fragment.
        fragment: FragmentId,
        /// What is wrong with it.
        problem: &'static str,
    },
    /// The job's description contradicts itself or its graph.
    #[error("job {job:?} {problem}")]
    MalformedJob {
        /// The job's name.
        job: String,
        /// What is wrong with it.
        problem: &'static str,
    },
    /// No node produces the job's result.
    #[error("the graph has no job node for a {0}")]
    NoJobNode(JobKind),
    /// Two nodes claim to produce the job's result.
    #[error("the graph has two job nodes, in fragments {0} and {1}")]
    TwoJobNodes(FragmentId, FragmentId),
    /// Two fragments receive DML.
    #[error("fragments {0} and {1} both receive DML")]
    TwoDmlFragments(FragmentId, FragmentId),
    /// Two fragments have the same id.
    #[error("fragment id {0} is used twice")]
    DuplicateFragment(FragmentId),
    /// Two edges join the same upstream and downstream fragment.
    #[error("there are two edges from fragment {0} to fragment {1}")]
    DuplicateEdge(FragmentId, FragmentId),
    /// Two tables or jobs have the same id.
    #[error("table id {0} is used twice")]
    DuplicateTable(TableId),
    /// The fragment lies on a cycle.
    #[error("fragment {0} feeds itself")]
    Cycle(FragmentId),
    /// The job would read its own output.
    #[error("job {0:?} would read itself, directly or through other jobs")]
    JobCycle(String),
    /// The refill map lacks an internal table.
    #[error("internal table {0} is missing from the id map")]
    MissingTableId(TableId),
    /// The id counter reached its end.
    #[error("no 32-bit ids are left")]
    IdsExhausted,
    /// A vnode count or maximum parallelism is out of range.
    #[error("a vnode count or maximum parallelism must be from 1 to 32768, not {0}")]
    InvalidVnodeCount(usize),
    /// A parallelism is zero or above the job's maximum.
    #[error("parallelism must be from 1 to the maximum of {max}, not {parallelism}")]
    InvalidParallelism {
        /// The parallelism asked for.
        parallelism: usize,
        /// The job's maximum parallelism.
        max: usize,
    },
    /// A number of workers is out of range.
    #[error("the number of workers must be from 1 to 32768, not {0}")]
    InvalidWorkerCount(usize),
    /// A replacement asks for another maximum parallelism.
    #[error("a job's maximum parallelism is fixed: it is {old} and cannot become {new}")]
    MaxParallelismChanged {
        /// That of the running job.
        old: usize,
        /// That of its replacement.
        new: usize,
    },
    /// A fragment, or its no-shuffle neighbours, must be distributed in two ways at once.
    #[error(
        "fragment {fragment} must be {required} because {reason}, but also {other} because {other_reason}"
    )]
    ConflictingDistribution {
        /// The fragment.
        fragment: FragmentId,
        /// One requirement.
        required: Distribution,
        /// Where it comes from.
        reason: String,
        /// The other requirement.
        other: Distribution,
        /// Where that comes from.
        other_reason: String,
    },
    /// Two fragments must share a placement, and cannot.
    #[error(
        "fragments {0} and {1} are joined by no-shuffle edges, but their vnodes are placed differently"
    )]
    ConflictingPlacement(FragmentId, FragmentId),
    /// A job that the fragment reads was not supplied, or would be removed.
    #[error("fragment {fragment} reads job {job}, which would be missing")]
    MissingUpstream {
        /// The reading fragment.
        fragment: FragmentId,
        /// The job that it reads.
        job: TableId,
    },
    /// A scan cannot attach to the job that it names.
    #[error("fragment {fragment} cannot read job {job:?}: {problem}")]
    UnreadableUpstream {
        /// The reading fragment.
        fragment: FragmentId,
        /// The name of the job that it reads.
        job: String,
        /// Why not.
        problem: &'static str,
    },
    /// A scan asks for a column that its upstream lacks.
    #[error("fragment {fragment} reads column id {column}, which job {job:?} does not have")]
    MissingColumn {
        /// The reading fragment.
        fragment: FragmentId,
        /// The name of the job that it reads.
        job: String,
        /// The column.
        column: ColumnId,
    },
    /// A replacement drops a column that another job uses.
    #[error("column {column:?} cannot be dropped, because job {reader:?} uses it")]
    ColumnInUse {
        /// The column's name.
        column: String,
        /// The name of the job that uses it.
        reader: String,
    },
    /// Some scans use snapshot backfill and others do not.
    #[error(
        "the scan of table {snapshot_table} in fragment {snapshot_fragment} uses snapshot backfill, \
         but the scan of table {other_table} in fragment {other_fragment} does not"
    )]
    MixedBackfill {
        /// The fragment of a snapshot scan.
        snapshot_fragment: FragmentId,
        /// The table of that scan.
        snapshot_table: TableId,
        /// The fragment of a scan of another mode.
        other_fragment: FragmentId,
        /// The table of that scan.
        other_table: TableId,
    },
    /// A snapshot scan was given no version.
    #[error("the snapshot scan of table {table} in fragment {fragment} has no version")]
    MissingSnapshotVersion {
        /// The scan's fragment.
        fragment: FragmentId,
        /// The scan's table.
        table: TableId,
    },
    /// A stored graph or schedule has a format that this version cannot read.
    #[error("stored in format {0}, which this version cannot read")]
    UnknownFormat(u32),
}

/// The format of stored graphs and schedules.
pub(crate) const FORMAT: u32 = 1;

pub(crate) fn check_format(format: u32) -> Result<(), Error> {
    match format {
        FORMAT => Ok(()),
        unknown => Err(Error::UnknownFormat(unknown)),
    }
}
