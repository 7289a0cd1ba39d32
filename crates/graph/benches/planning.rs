//! Planning and rescaling chains of aggregates. The time for each fragment should not grow with their number.

#![allow(missing_docs, reason = "criterion's macros make public functions")]

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use sluicedb_graph::{
    CompleteStreamFragmentGraph, Exchange, IdAllocator, JobKind, Node, Plan, Scan, SealedGraph,
    StreamFragmentGraph, StreamingJob, TableId,
};

fn chain(fragments: usize) -> SealedGraph<&'static str> {
    let mut plan = Plan::new();
    let mut last = plan.add(Node::new("scan").scan(Scan::new(TableId(1))), []);
    for _ in 1..fragments {
        let grouped = plan.exchange(last, Exchange::hash([0]));
        last = plan.add(Node::new("count").state_table("groups", "int"), [grouped]);
    }
    plan.add(Node::new("store").materialize(), [last]);
    let job = StreamingJob::new(TableId(2), "chain", JobKind::View);
    let graph = StreamFragmentGraph::new(
        &mut IdAllocator::starting_at(100),
        plan.cut().unwrap(),
        &job,
    );
    CompleteStreamFragmentGraph::new(graph.unwrap())
        .seal()
        .unwrap()
}

fn chains(criterion: &mut Criterion) {
    for fragments in [10, 1000] {
        let mut group = criterion.benchmark_group(format!("{fragments} fragments"));
        group.throughput(Throughput::Elements(fragments as u64));
        group.bench_function("plan", |b| {
            b.iter(|| assert_eq!(chain(fragments).fragments().len(), fragments))
        });
        let four = chain(fragments).schedule(4).unwrap();
        group.bench_function("rescale from 4 workers to 8", |b| {
            b.iter(|| {
                assert_eq!(
                    four.rescale(8).unwrap().moves_since(&four).len(),
                    128 * fragments
                )
            })
        });
        group.finish();
    }
}

criterion_group!(benches, chains);
criterion_main!(benches);
