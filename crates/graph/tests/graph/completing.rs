use std::collections::BTreeMap;

use sluicedb_graph::*;

use crate::support::*;

fn counts(proto: StreamFragmentGraphProto<String>) -> Vec<usize> {
    vnode_counts(&seal(build(10, proto.with_max_parallelism(16), &view(9))))
}

#[test]
fn requirements_spread_along_no_shuffle_edges_only() {
    let lookup = |vnodes| op("").lookup(TableId(1), count(vnodes));
    assert_eq!(
        counts(two_fragments(op(""), Exchange::hash([0]), op(""))),
        [16, 16]
    );
    assert_eq!(
        counts(two_fragments(op(""), Exchange::single(), op(""))),
        [16, 1]
    );
    assert_eq!(
        counts(two_fragments(op("").clock(), Exchange::broadcast(), op(""))),
        [1, 16]
    );
    assert_eq!(
        counts(two_fragments(
            op("").values(),
            Exchange::no_shuffle(),
            op("")
        )),
        [1, 1]
    );
    assert_eq!(
        counts(two_fragments(op(""), Exchange::no_shuffle(), lookup(8))),
        [8, 8]
    );
    let sealed = seal(build(10, over(lookup(1)), &view(9)));
    assert_eq!(
        sealed.distribution(FragmentId(10)),
        Some(Distribution::Singleton)
    );
}

#[test]
fn a_conflict_names_the_fragment_and_both_causes() {
    let lookup = op("").lookup(TableId(1), count(8));
    let proto = two_fragments(op("").singleton(), Exchange::no_shuffle(), lookup);
    assert_eq!(
        message(try_seal(build(10, proto, &view(9)))),
        "fragment 11 must be hashed over 8 vnodes because it reads table 1, but also singleton \
         because fragment 10, joined to it by no-shuffle, has a singleton operator"
    );
}

/// Job 1, with one fragment of 8 vnodes and columns with ids 5, 6 and 7.
fn upstream(kind: JobKind, key: &[usize]) -> Sealed {
    let mut plan = Plan::new();
    let node = match kind {
        JobKind::Source => op("").source(),
        JobKind::Sink => op("").sink(),
        _ => op("").materialize(),
    };
    plan.add(node, []);
    let job = with_columns(StreamingJob::new(TableId(1), "up", kind), &[5, 6, 7]);
    let proto = plan.cut().unwrap().with_max_parallelism(8);
    seal(build(
        10,
        proto,
        &job.with_distribution_key(key.iter().copied()),
    ))
}

/// Job 2, with the one fragment 20.
fn reader(mode: ScanMode, columns: &[u32]) -> Graph {
    let scan = Scan::new(TableId(1))
        .with_mode(mode)
        .with_columns(columns.iter().map(|&id| ColumnId(id)));
    let mut graph = build(20, over(op("scan").scan(scan)), &view(2));
    graph
        .fill_snapshot_versions(&BTreeMap::from([(TableId(1), 1)]))
        .unwrap();
    graph
}

#[test]
fn a_scan_attaches_by_its_mode_and_its_upstream() {
    for (kind, key, mode, exchange, vnodes) in [
        (
            JobKind::View,
            &[1][..],
            ScanMode::Plain,
            Exchange::no_shuffle(),
            8,
        ),
        (
            JobKind::Source,
            &[1],
            ScanMode::Arrangement,
            Exchange::no_shuffle(),
            8,
        ),
        (
            JobKind::Table,
            &[1],
            ScanMode::Arrangement,
            Exchange::hash([1]),
            8,
        ),
        (
            JobKind::View,
            &[2, 1],
            ScanMode::Snapshot,
            Exchange::hash([2, 1]),
            8,
        ),
        (
            JobKind::View,
            &[],
            ScanMode::Snapshot,
            Exchange::single(),
            1,
        ),
    ] {
        let sealed = attach(reader(mode, &[7, 5]), &[&upstream(kind, key)]).unwrap();
        let [ExternalEdge { job, edge, .. }] = sealed.upstream_edges() else {
            panic!("one edge expected")
        };
        assert_eq!((job.0, edge.upstream.0, edge.downstream.0), (1, 10, 20));
        assert_eq!(edge.exchange, exchange.with_output_columns([2, 0]));
        assert_eq!(vnode_counts(&sealed), [vnodes]);
    }
}

#[test]
fn a_scan_that_cannot_attach_says_why() {
    let refusal =
        |mode, column, kind| message(attach(reader(mode, &[column]), &[&upstream(kind, &[0])]));
    assert_eq!(
        message(attach(reader(ScanMode::Plain, &[5]), &[])),
        "fragment 20 reads job 1, which would be missing"
    );
    assert_eq!(
        refusal(ScanMode::Plain, 8, JobKind::View),
        "fragment 20 reads column id 8, which job \"up\" does not have"
    );
    assert!(refusal(ScanMode::Plain, 5, JobKind::Sink).ends_with("it is a sink"));
    assert!(refusal(ScanMode::Snapshot, 5, JobKind::Source).contains("shared source"));
}

fn replace(
    old: &Sealed,
    leaf: Node<String>,
    columns: &[u32],
    key: usize,
    jobs: &[&Sealed],
) -> Result<Sealed, Error> {
    let job = with_columns(view(1), columns).with_distribution_key([key]);
    let complete = CompleteStreamFragmentGraph::new(build(30, over(leaf), &job));
    complete.with_downstreams(old, jobs.iter().copied())?.seal()
}

#[test]
fn readers_move_to_the_replacement_with_remapped_columns() {
    let old = upstream(JobKind::View, &[1]);
    for (mode, exchange, vnodes) in [
        (ScanMode::Plain, Exchange::no_shuffle(), 8),
        (ScanMode::Snapshot, Exchange::hash([3]), 256),
    ] {
        let mut reader = attach(reader(mode, &[7, 5]), &[&old]).unwrap();
        let new = replace(&old, op(""), &[9, 7, 5, 6], 3, &[&old, &reader]).unwrap();
        assert_eq!(vnode_counts(&new), [vnodes]);

        let mut schedule = Schedule::new(2, [&old, &reader])
            .unwrap()
            .rescale(3)
            .unwrap();
        let before = schedule.placement(FragmentId(20)).unwrap().clone();
        schedule.add(&new).unwrap();
        assert_eq!(schedule.placement(FragmentId(10)), None);
        assert_eq!(schedule.placement(FragmentId(20)), Some(&before));
        assert_eq!(
            schedule.placement(FragmentId(30)) == Some(&before),
            mode == ScanMode::Plain
        );

        let stale = replace(&new, op(""), &[7, 5, 6], 2, &[&reader]);
        assert!(message(stale).ends_with("it is attached to another version"));
        assert!(message(reader.reattach(&old)).ends_with("completed without this reader"));
        reader.reattach(&new).unwrap();
        let edge = &reader.upstream_edges()[0].edge;
        assert_eq!((edge.upstream.0, edge.downstream.0), (30, 20));
        assert_eq!(edge.exchange, exchange.with_output_columns([1, 2]));
    }
}

#[test]
fn a_column_in_use_cannot_be_dropped() {
    let old = upstream(JobKind::View, &[1]);
    let attached = attach(reader(ScanMode::Snapshot, &[7]), &[&old]).unwrap();
    let unattached = seal(reader(ScanMode::Plain, &[7]));
    let in_use = |column: &str| {
        Err(Error::ColumnInUse {
            column: column.into(),
            reader: "v2".into(),
        })
    };
    assert_eq!(
        replace(&old, op(""), &[5, 6], 1, &[&attached]),
        in_use("c7")
    );
    assert_eq!(
        replace(&old, op(""), &[5, 6], 1, &[&unattached]),
        in_use("c7")
    );
    assert_eq!(
        replace(&old, op(""), &[5, 7], 0, &[&attached]),
        in_use("c6"),
        "the edge's key"
    );
    assert_eq!(
        replace(&old, op(""), &[6, 7], 0, &[&attached])
            .unwrap()
            .downstream_edges()
            .len(),
        1
    );
}

#[test]
fn a_no_shuffle_reader_pins_the_distribution_and_its_key() {
    let old = upstream(JobKind::View, &[1]);
    let reader = attach(reader(ScanMode::Plain, &[7]), &[&old]).unwrap();
    let rekeyed = replace(&old, op(""), &[5, 6, 7], 0, &[&reader]);
    assert!(message(rekeyed).ends_with("it relies on the old distribution key"));
    let gathered = replace(&old, op("").singleton(), &[5, 6, 7], 1, &[&reader]);
    assert!(message(gathered).contains("because it feeds job 2 by no-shuffle"));
}

#[test]
fn a_replacement_cannot_read_its_own_readers() {
    let old = upstream(JobKind::View, &[1]);
    let second = seal(reader(ScanMode::Plain, &[]));
    let third = seal(build(25, over(scan(2)), &view(3)));
    assert_eq!(
        replace(&old, scan(3), &[6], 0, &[&second, &third]),
        Err(Error::JobCycle("v1".into()))
    );
    assert!(message(replace(&third, op(""), &[6], 0, &[])).contains("the id and kind"));
}
