use sluicedb_graph::*;

use crate::support::*;

fn text(proto: StreamFragmentGraphProto<String>) -> String {
    build(10, proto, &view(9)).to_string()
}

#[test]
fn fragments_and_tables_are_numbered_from_zero() {
    let proto = revenue("filter", "c", "select");
    let fragments: Vec<u32> = proto.fragments().iter().map(|f| f.id().0).collect();
    assert_eq!(fragments, [0, 1, 2, 3]);
    let operators = proto.fragments().iter().flat_map(Fragment::operators);
    let tables: Vec<_> = operators
        .flat_map(Node::state_tables)
        .map(|t| (t.id.0, &*t.kind))
        .collect();
    assert_eq!(tables, [(0, "left"), (1, "right"), (2, "groups")]);
}

#[test]
fn stateful_operators_share_a_fragment_unless_an_exchange_parts_them() {
    let mut plan = Plan::new();
    let first = plan.add(op("first").state_table("a", ""), []);
    let second = plan.add(op("second").state_table("b", ""), [first]);
    assert_eq!(finish(plan, second).fragments().len(), 1);
}

#[test]
fn a_self_join_goes_through_a_pass_through_fragment() {
    let mut plan = Plan::new();
    let shared = plan.add(scan(1), []);
    let left = plan.exchange(shared, Exchange::hash([0]));
    let right = plan.exchange(shared, Exchange::hash([1]));
    let join = plan.add(op("join"), [left, right]);
    let expected = "\
Fragment 12 (materialize)
  materialize
    join
      From fragment 10: hash [0]
      From fragment 11: hash [1]
Fragment 11
  Pass through
    From fragment 10: no-shuffle
Fragment 10 (scan)
  scan
";
    assert_eq!(text(finish(plan, join)), expected);
}

#[test]
fn a_shared_subplan_is_one_fragment_with_several_edges() {
    let mut plan = Plan::new();
    let shared = plan.add(scan(1), []);
    let filter = plan.add(op("filter"), [shared]);
    let left = plan.exchange(filter, Exchange::hash([0]));
    let right = plan.exchange(shared, Exchange::broadcast());
    let join = plan.add(op("join"), [left, right]);
    let graph = build(10, finish(plan, join), &view(9));
    let edges = graph.get_downstreams(FragmentId(10)).iter();
    let edges: Vec<_> = edges
        .map(|(id, edge)| (id.0, edge.exchange.dispatcher))
        .collect();
    assert_eq!(
        edges,
        [(11, Dispatcher::NoShuffle), (12, Dispatcher::Broadcast)]
    );
    assert_eq!(graph.fragments().len(), 3);
}

#[test]
fn a_fragment_between_two_exchanges_passes_through() {
    let mut plan = Plan::new();
    let leaf = plan.add(scan(1), []);
    let hashed = plan.exchange(leaf, Exchange::hash([0]));
    let gathered = plan.exchange(hashed, Exchange::single());
    let text = text(finish(plan, gathered));
    assert!(
        text.contains("Fragment 11\n  Pass through\n    From fragment 10: hash [0]\n"),
        "{text}"
    );
}

#[test]
fn a_second_scan_of_one_table_gets_its_own_fragment() {
    let mut plan = Plan::new();
    let inputs = [
        plan.add(scan(1), []),
        plan.add(scan(2), []),
        plan.add(scan(1), []),
    ];
    let union = plan.add(op("union"), inputs);
    let expected = "\
Fragment 11 (materialize, scan)
  materialize
    union
      From fragment 10: no-shuffle
      scan
      scan
Fragment 10 (scan)
  scan
";
    assert_eq!(text(finish(plan, union)), expected);
}

#[test]
fn a_fragment_has_the_flags_of_its_operators() {
    let flags = |leaf| Vec::from_iter(over(leaf).fragments()[0].flags());
    let snapshot = Scan::new(TableId(1)).with_mode(ScanMode::Snapshot);
    assert_eq!(
        flags(op("").source().dml()),
        [Flag::Source, Flag::Dml, Flag::Materialize]
    );
    assert_eq!(
        flags(op("").clock()),
        [Flag::Materialize, Flag::Clock, Flag::Singleton]
    );
    assert_eq!(
        flags(op("").values()),
        [Flag::Materialize, Flag::Values, Flag::Singleton]
    );
    assert_eq!(
        flags(op("").scan(snapshot)),
        [Flag::Materialize, Flag::Scan, Flag::SnapshotScan]
    );
}

#[test]
fn malformed_plans_are_refused() {
    let mut unused = Plan::new();
    unused.add(scan(1), []);
    let foreign = unused.add(op("materialize").materialize(), []);
    assert_eq!(
        message(unused.cut()),
        "node 0 of the plan does not feed the last node"
    );

    let mut other = Plan::new();
    other.add(op("filter"), [foreign]);
    assert_eq!(
        message(other.cut()),
        "node 0 of the plan has an input from another plan"
    );

    let mut keyless = Plan::new();
    let leaf = keyless.add(scan(1), []);
    keyless.exchange(leaf, Exchange::hash([]));
    assert_eq!(
        message(keyless.cut()),
        "node 1 of the plan has a hash exchange without key columns"
    );
}

#[test]
fn a_very_deep_plan_needs_little_stack() {
    const DEPTH: usize = 5_000;
    let whole_path = || {
        let mut plan = Plan::new();
        let mut top = plan.add(scan(1), []);
        for level in 0..2 * DEPTH {
            if level < DEPTH {
                top = plan.exchange(top, Exchange::no_shuffle());
            }
            top = plan.add(op("step").state_table("s", ""), [top]);
        }
        let proto = finish(plan, top).with_max_parallelism(4);
        let stored = serde_json::to_string(&seal(build(10, proto.clone(), &view(9)))).unwrap();
        let old: Sealed = serde_json::from_str(&stored).unwrap();
        assert_eq!(old.schedule(3).unwrap().placements().count(), DEPTH + 1);
        assert_eq!(old.to_string().matches("step").count(), 2 * DEPTH);
        let mut new = build(1_000_000, proto, &view(9));
        assert_eq!(
            new.fit_internal_table_ids(&old, String::clone)
                .unwrap()
                .kept
                .len(),
            2 * DEPTH
        );
    };
    let thread = std::thread::Builder::new().stack_size(128 * 1024);
    thread.spawn(whole_path).unwrap().join().unwrap();
}
