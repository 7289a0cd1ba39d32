//! Small jobs whose operators are just their names.

use sluicedb_graph::*;

pub(crate) type Graph = StreamFragmentGraph<String>;
pub(crate) type Sealed = SealedGraph<String>;

pub(crate) fn op(name: &str) -> Node<String> {
    Node::new(name.to_owned())
}

pub(crate) fn scan(table: u32) -> Node<String> {
    op("scan").scan(Scan::new(TableId(table)))
}

pub(crate) fn view(id: u32) -> StreamingJob {
    StreamingJob::new(TableId(id), format!("v{id}"), JobKind::View)
}

/// Adds columns named `c<id>`.
pub(crate) fn with_columns(job: StreamingJob, ids: &[u32]) -> StreamingJob {
    ids.iter().fold(job, |job, &id| {
        job.with_column(ColumnId(id), format!("c{id}"))
    })
}

pub(crate) fn count(vnodes: usize) -> VnodeCount {
    VnodeCount::new(vnodes).unwrap()
}

pub(crate) fn table_ids<const N: usize>(ids: [u32; N]) -> std::collections::BTreeSet<TableId> {
    ids.map(TableId).into()
}

/// Puts a materialize on top of `input`, and cuts.
pub(crate) fn finish(mut plan: Plan<String>, input: NodeId) -> StreamFragmentGraphProto<String> {
    plan.add(op("materialize").materialize(), [input]);
    plan.cut().unwrap()
}

/// One fragment: a materialize over `leaf`.
pub(crate) fn over(leaf: Node<String>) -> StreamFragmentGraphProto<String> {
    let mut plan = Plan::new();
    let leaf = plan.add(leaf, []);
    finish(plan, leaf)
}

/// Two fragments: `lower`, then `exchange`, then `upper` and a materialize.
pub(crate) fn two_fragments(
    lower: Node<String>,
    exchange: Exchange,
    upper: Node<String>,
) -> StreamFragmentGraphProto<String> {
    let mut plan = Plan::new();
    let lower = plan.add(lower, []);
    let exchange = plan.exchange(lower, exchange);
    let upper = plan.add(upper, [exchange]);
    finish(plan, upper)
}

/// An aggregate over a filtered join of tables 1 and 2: four fragments and three state tables.
pub(crate) fn revenue(
    filter: &str,
    layout: &str,
    select: &str,
) -> StreamFragmentGraphProto<String> {
    let mut plan = Plan::new();
    let orders = plan.add(scan(1), []);
    let users = plan.add(scan(2), []);
    let left = plan.exchange(orders, Exchange::hash([1]).with_output_columns([1, 2]));
    let right = plan.exchange(users, Exchange::hash([0]));
    let join = op("join")
        .state_table("left", "a")
        .state_table("right", "b");
    let join = plan.add(join, [left, right]);
    let filter = plan.add(op(filter), [join]);
    let gathered = plan.exchange(filter, Exchange::single());
    let sum = plan.add(op("sum").state_table("groups", layout), [gathered]);
    let select = plan.add(op(select), [sum]);
    finish(plan, select)
}

pub(crate) fn try_build(
    first_id: u32,
    proto: StreamFragmentGraphProto<String>,
    job: &StreamingJob,
) -> Result<Graph, Error> {
    Graph::new(&mut IdAllocator::starting_at(first_id), proto, job)
}

pub(crate) fn build(
    first_id: u32,
    proto: StreamFragmentGraphProto<String>,
    job: &StreamingJob,
) -> Graph {
    try_build(first_id, proto, job).unwrap()
}

pub(crate) fn try_seal(graph: Graph) -> Result<Sealed, Error> {
    CompleteStreamFragmentGraph::new(graph).seal()
}

pub(crate) fn seal(graph: Graph) -> Sealed {
    try_seal(graph).unwrap()
}

pub(crate) fn attach(graph: Graph, upstreams: &[&Sealed]) -> Result<Sealed, Error> {
    CompleteStreamFragmentGraph::new(graph)
        .with_upstreams(upstreams.iter().copied())?
        .seal()
}

pub(crate) fn vnode_counts(sealed: &Sealed) -> Vec<usize> {
    let distributions = sealed
        .fragments()
        .iter()
        .map(|f| sealed.distribution(f.id()).unwrap());
    distributions
        .map(|distribution| distribution.vnode_count().get())
        .collect()
}

#[track_caller]
pub(crate) fn message<T: std::fmt::Debug>(result: Result<T, impl ToString>) -> String {
    result.unwrap_err().to_string()
}
