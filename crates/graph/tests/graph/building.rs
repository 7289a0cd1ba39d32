use std::collections::BTreeMap;
use std::num::NonZeroUsize;

use sluicedb_graph::*;

use crate::support::*;

fn sample() -> StreamFragmentGraphProto<String> {
    revenue("filter", "c", "select")
}

#[test]
fn a_built_graph_answers_for_itself() {
    let mut ids = IdAllocator::starting_at(10);
    let proto = sample()
        .with_parallelism(Some(3))
        .with_max_parallelism(16)
        .with_dependency(TableId(5));
    let graph = Graph::new(&mut ids, proto, &view(9)).unwrap();
    assert_eq!(ids.next_id(), 17);
    assert_eq!(graph.table_fragment_id(), Some(FragmentId(13)));
    assert_eq!(graph.dml_fragment_id(), None);
    assert_eq!(*graph.dependent_table_ids(), table_ids([1, 2, 5]));
    assert_eq!(graph.specified_parallelism(), NonZeroUsize::new(3));
    assert_eq!(graph.max_parallelism(), 16);
    assert!(
        graph
            .get_upstreams(FragmentId(12))
            .keys()
            .eq(&[FragmentId(10), FragmentId(11)])
    );
    assert!(
        graph
            .get_downstreams(FragmentId(12))
            .keys()
            .eq(&[FragmentId(13)])
    );
    assert!(graph.get_upstreams(FragmentId(99)).is_empty());
}

#[test]
fn the_default_graph_is_empty_and_cannot_be_sealed() {
    let graph = Graph::default();
    assert_eq!(graph.table_fragment_id(), None);
    assert!(graph.incomplete_internal_tables().is_empty());
    assert_eq!(graph.collect_snapshot_backfill_info(), Ok(None));
    assert_eq!(try_seal(graph), Err(Error::NoJobNode(JobKind::View)));
}

#[test]
fn internal_tables_are_completed_by_sealing() {
    let graph = build(
        10,
        sample(),
        &view(9).with_namespace("shop").with_owner("root"),
    );
    let table = &graph.incomplete_internal_tables()[&TableId(15)];
    assert_eq!(table.name, "__internal_v9_12_right_15");
    assert_eq!(
        (&*table.namespace, &*table.owner, &*table.layout),
        ("shop", "root", "b")
    );
    assert_eq!(table.vnode_count, None);

    let sealed = seal(graph);
    let counts: Vec<_> = sealed
        .internal_tables()
        .values()
        .map(|t| t.vnode_count.unwrap().get())
        .collect();
    assert_eq!(counts, [256, 256, 1]);
    assert_eq!(sealed.state_table_ids(FragmentId(12)), table_ids([14, 15]));
    assert_eq!(sealed.state_table_ids(FragmentId(13)), table_ids([9, 16]));
}

#[test]
fn a_refill_is_whole_or_not_at_all() {
    let map = |pairs: &[(u32, u32)]| {
        pairs
            .iter()
            .map(|&(a, b)| (TableId(a), TableId(b)))
            .collect()
    };
    let before = build(10, sample(), &view(9));
    let mut graph = before.clone();
    for (pairs, error) in [
        (
            &[(14, 20), (15, 21)][..],
            Error::MissingTableId(TableId(16)),
        ),
        (
            &[(14, 20), (15, 21), (16, 20)],
            Error::DuplicateTable(TableId(20)),
        ),
        (
            &[(14, 20), (15, 21), (16, 9)],
            Error::DuplicateTable(TableId(9)),
        ),
    ] {
        assert_eq!(graph.refill_internal_table_ids(&map(pairs)), Err(error));
        assert_eq!(graph, before);
    }
    graph
        .refill_internal_table_ids(&map(&[(14, 15), (15, 14), (16, 30)]))
        .unwrap();
    let names: Vec<_> = graph
        .incomplete_internal_tables()
        .into_values()
        .map(|t| t.name)
        .collect();
    assert_eq!(
        names,
        [
            "__internal_v9_12_right_14",
            "__internal_v9_12_left_15",
            "__internal_v9_13_groups_30"
        ]
    );
}

#[test]
fn there_is_exactly_one_job_node_of_the_right_kind() {
    let job = |kind| StreamingJob::new(TableId(9), "j", kind);
    let alone = |node, kind| {
        let mut plan = Plan::new();
        plan.add(node, []);
        try_build(10, plan.cut().unwrap(), &job(kind)).map(|graph| graph.table_fragment_id())
    };
    assert_eq!(
        alone(op("").source(), JobKind::Source),
        Ok(Some(FragmentId(10)))
    );
    assert_eq!(
        alone(op("").sink(), JobKind::Sink),
        Ok(Some(FragmentId(10)))
    );
    assert_eq!(
        alone(op("").source(), JobKind::View),
        Err(Error::NoJobNode(JobKind::View))
    );
    assert_eq!(
        alone(op("").sink(), JobKind::Table),
        Err(Error::NoJobNode(JobKind::Table))
    );
    assert_eq!(
        try_build(10, Plan::new().cut().unwrap(), &view(9)),
        Err(Error::NoJobNode(JobKind::View))
    );

    let two = two_fragments(op("").sink(), Exchange::single(), op(""));
    assert_eq!(
        try_build(10, two, &view(9)),
        Err(Error::TwoJobNodes(FragmentId(10), FragmentId(11)))
    );

    let mut buried = Plan::new();
    let materialize = buried.add(op("").materialize(), []);
    buried.exchange(materialize, Exchange::single());
    assert_eq!(
        message(try_build(10, buried.cut().unwrap(), &view(9))),
        "fragment 11 does not feed the job node"
    );
}

#[test]
fn at_most_one_fragment_receives_dml() {
    let table = StreamingJob::new(TableId(9), "t", JobKind::Table);
    let proto = |upper| two_fragments(op("").dml(), Exchange::hash([0]), upper);
    assert_eq!(
        build(10, proto(op("").source()), &table).dml_fragment_id(),
        Some(FragmentId(10))
    );
    assert_eq!(
        try_build(10, proto(op("").dml()), &table),
        Err(Error::TwoDmlFragments(FragmentId(10), FragmentId(11)))
    );
}

#[test]
fn a_refused_graph_takes_no_ids() {
    let table = StreamingJob::new(TableId(9), "t", JobKind::Table);
    let parallelism = |parallelism| sample().with_parallelism(Some(parallelism));
    for (first_id, proto, job, expected) in [
        (
            10,
            parallelism(0),
            view(9),
            "from 1 to the maximum of 256, not 0",
        ),
        (
            10,
            parallelism(257),
            view(9),
            "from 1 to the maximum of 256, not 257",
        ),
        (
            10,
            sample().with_max_parallelism(0),
            view(9),
            "from 1 to 32768, not 0",
        ),
        (
            10,
            sample().with_max_parallelism(32_769),
            view(9),
            "from 1 to 32768, not 32769",
        ),
        (10, sample(), view(1), "would read itself"),
        (10, sample(), view(15), "table id 15 is used twice"),
        (10, sample(), table, "cannot scan another job"),
        (
            10,
            sample(),
            with_columns(view(9), &[1, 1]),
            "two columns with the same id",
        ),
        (
            10,
            sample(),
            view(9).with_distribution_key([0]),
            "distribution key beyond",
        ),
        (u32::MAX - 6, sample(), view(9), "no 32-bit ids are left"),
    ] {
        let mut ids = IdAllocator::starting_at(first_id);
        let message = message(Graph::new(&mut ids, proto, &job));
        assert!(message.contains(expected), "{message}");
        assert_eq!(ids.next_id(), first_id);
    }
}

fn two_scans(first: ScanMode, second: ScanMode) -> Graph {
    let scan = |table, mode| op("scan").scan(Scan::new(TableId(table)).with_mode(mode));
    build(
        10,
        two_fragments(scan(1, first), Exchange::hash([0]), scan(2, second)),
        &view(9),
    )
}

#[test]
fn every_scan_uses_a_snapshot_or_none_does() {
    use ScanMode::*;
    let info = two_scans(Snapshot, Snapshot).collect_snapshot_backfill_info();
    assert_eq!(info.unwrap().unwrap().upstream_table_ids, table_ids([1, 2]));
    assert_eq!(
        two_scans(Plain, Arrangement).collect_snapshot_backfill_info(),
        Ok(None)
    );

    let mixed = two_scans(Plain, Snapshot);
    let expected = "the scan of table 2 in fragment 11 uses snapshot backfill, \
                    but the scan of table 1 in fragment 10 does not";
    assert_eq!(message(mixed.collect_snapshot_backfill_info()), expected);
    assert_eq!(message(try_seal(mixed)), expected);
}

#[test]
fn every_snapshot_scan_needs_a_version() {
    let mut graph = two_scans(ScanMode::Snapshot, ScanMode::Snapshot);
    let missing = |fragment, table| Error::MissingSnapshotVersion {
        fragment: FragmentId(fragment),
        table: TableId(table),
    };
    let mut versions = BTreeMap::from([(TableId(1), 70)]);
    assert_eq!(graph.fill_snapshot_versions(&versions), Err(missing(11, 2)));
    assert_eq!(try_seal(graph.clone()), Err(missing(10, 1)));

    versions.insert(TableId(2), 80);
    graph.fill_snapshot_versions(&versions).unwrap();
    let sealed = seal(graph);
    let scans = sealed
        .fragments()
        .iter()
        .flat_map(Fragment::operators)
        .filter_map(Node::scanned);
    assert_eq!(
        Vec::from_iter(scans.map(|scan| scan.snapshot_version)),
        [Some(70), Some(80)]
    );
}
