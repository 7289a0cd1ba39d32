//! Cuts a grouped count into fragments, and moves it from three workers to four.

use sluicedb_graph::{
    CompleteStreamFragmentGraph, Error, Exchange, IdAllocator, JobKind, Node, Plan, Scan,
    StreamFragmentGraph, StreamingJob, TableId,
};

fn main() -> Result<(), Error> {
    // Operators can be of any type. Here they are their names.
    let mut plan = Plan::new();
    let orders = plan.add(Node::new("scan").scan(Scan::new(TableId(1))), []);
    let by_country = plan.exchange(orders, Exchange::hash([0]));
    let count = plan.add(
        Node::new("count").state_table("groups", "text"),
        [by_country],
    );
    plan.add(Node::new("store").materialize(), [count]);

    let job = StreamingJob::new(TableId(2), "orders_by_country", JobKind::View);
    let graph = StreamFragmentGraph::new(&mut IdAllocator::starting_at(100), plan.cut()?, &job)?;
    let sealed = CompleteStreamFragmentGraph::new(graph).seal()?;
    println!("{}", sealed.to_dot());

    let three = sealed.schedule(3)?;
    let moves = three.rescale(4)?.moves_since(&three);
    println!("{} vnodes move, all to the new worker", moves.len());
    // A quarter of the 256 vnodes of each of the two fragments.
    assert_eq!(moves.len(), 2 * 64);
    assert!(moves.iter().all(|moved| moved.to == 3));
    Ok(())
}
