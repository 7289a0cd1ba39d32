//! The time that it takes to plan a graph, from its cut to its schedule.

use std::time::{Duration, Instant};

use sluicedb_graph::{
    CompleteStreamFragmentGraph, Exchange, IdAllocator, JobKind, Node, Plan, Scan, SealedGraph,
    StreamFragmentGraph, StreamingJob, TableId,
};

use crate::Result;
use crate::measure::{median, millis};

const SIZES: [usize; 2] = [100, 1000];
const RUNS: usize = 51;
const WORKERS: usize = 8;
const TARGET: f64 = 15.0;

pub(super) fn run() -> Result {
    let old = [plan(SIZES[0], None)?, plan(SIZES[1], None)?];
    let mut times: [Vec<Duration>; 2] = Default::default();
    for _ in 0..RUNS {
        for ((size, old), times) in SIZES.into_iter().zip(&old).zip(&mut times) {
            let started = Instant::now();
            let planned = plan(size, Some(old))?;
            times.push(started.elapsed());
            if planned.fragments().len() != size
                || !planned
                    .internal_tables()
                    .keys()
                    .eq(old.internal_tables().keys())
            {
                return Err(format!("the plan of {size} fragments is wrong").into());
            }
        }
    }
    let [small, large] = times.map(median);
    let ratio = large.div_duration_f64(small);
    let verdict = if ratio <= TARGET { "met" } else { "MISSED" };
    println!("\nPlanning a replace of a chain of joins; medians of {RUNS} runs; answers checked");
    println!(
        "{} fragments: {}; {}: {}; ratio {ratio:.1}, target {TARGET} {verdict}",
        SIZES[0],
        millis(small),
        SIZES[1],
        millis(large)
    );
    Ok(())
}

/// A scan, then a join with a further scan for each two fragments, and an aggregate.
fn plan(fragments: usize, old: Option<&SealedGraph<usize>>) -> Result<SealedGraph<usize>> {
    let mut plan = Plan::new();
    let scan = |plan: &mut Plan<usize>, table: usize| {
        plan.add(Node::new(0).scan(Scan::new(TableId(table as u32))), [])
    };
    let mut top = scan(&mut plan, 1);
    for number in 1..fragments / 2 {
        let right = scan(&mut plan, number + 1);
        let inputs = [top, right].map(|input| plan.exchange(input, Exchange::hash([0])));
        top = plan.add(
            Node::new(number)
                .state_table("left", "int")
                .state_table("right", "int"),
            inputs,
        );
    }
    let gathered = plan.exchange(top, Exchange::single());
    plan.add(
        Node::new(0).state_table("groups", "int").materialize(),
        [gathered],
    );

    let mut ids = IdAllocator::starting_at(if old.is_some() { 100_000 } else { 10_000 });
    let job = StreamingJob::new(TableId(9999), "chain", JobKind::View);
    let mut graph = StreamFragmentGraph::new(&mut ids, plan.cut()?, &job)?;
    if let Some(old) = old {
        graph.fit_internal_table_ids(old, |operator| *operator)?;
    }
    let sealed = CompleteStreamFragmentGraph::new(graph).seal()?;
    sealed.schedule(WORKERS)?;
    Ok(sealed)
}
