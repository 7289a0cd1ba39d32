use std::collections::BTreeMap;

use sluicedb_graph::*;

use crate::support::*;

/// Fits `new`, with ids from 20, to `old`, with ids from 10.
fn fit(
    old: StreamFragmentGraphProto<String>,
    new: StreamFragmentGraphProto<String>,
) -> (Graph, StateFit) {
    let old = seal(build(10, old, &view(9)));
    let mut new = build(20, new, &view(9));
    let fit = new.fit_internal_table_ids(&old, String::clone).unwrap();
    let tables = new.incomplete_internal_tables();
    assert!(tables.keys().eq(fit.kept.union(&fit.rebuilt)));
    (new, fit)
}

fn original() -> StreamFragmentGraphProto<String> {
    revenue("x > 1", "c", "select a")
}

#[test]
fn a_new_select_list_keeps_everything() {
    let (_, fit) = fit(original(), revenue("x > 1", "c", "select b"));
    assert_eq!(fit.kept, table_ids([14, 15, 16]));
    assert!(fit.rebuilt.is_empty() && fit.dropped.is_empty());
}

#[test]
fn a_changed_filter_or_layout_rebuilds_the_aggregate_and_keeps_the_join() {
    for new in [
        revenue("x > 2", "c", "select a"),
        revenue("x > 1", "d", "select a"),
    ] {
        let (graph, fit) = fit(original(), new);
        assert_eq!(
            fit.explain(&graph),
            "Keep join [state: left 14, right 15]\nRebuild sum [state: groups 26]\nDrop state 16\n"
        );
    }
}

#[test]
fn another_table_column_or_key_is_another_input() {
    let proto = |table, column, key| {
        let scan = op("scan").scan(Scan::new(TableId(table)).with_columns([ColumnId(column)]));
        two_fragments(
            scan,
            Exchange::hash([key]),
            op("sum").state_table("groups", ""),
        )
    };
    let kept = |new| fit(proto(1, 0, 0), new).1.kept.len();
    assert_eq!(
        [
            proto(1, 0, 0),
            proto(2, 0, 0),
            proto(1, 1, 0),
            proto(1, 0, 1)
        ]
        .map(kept),
        [1, 0, 0, 0]
    );
}

fn union_of(tables: &[u32]) -> StreamFragmentGraphProto<String> {
    let mut plan = Plan::new();
    let mut sums = Vec::new();
    for &table in tables {
        let scan = plan.add(scan(table), []);
        let hashed = plan.exchange(scan, Exchange::hash([0]));
        sums.push(plan.add(op("sum").state_table(format!("of{table}"), ""), [hashed]));
    }
    let union = plan.add(op("union").state_table("rows", ""), sums);
    finish(plan, union)
}

#[test]
fn reordered_operators_keep_their_own_state() {
    let (graph, fit) = fit(union_of(&[1, 2]), union_of(&[2, 1]));
    assert_eq!(
        fit.explain(&graph),
        "Keep sum [state: of2 14]\nKeep sum [state: of1 13]\n\
         Rebuild union [state: rows 25]\nDrop state 15\n"
    );
}

#[test]
fn one_old_table_goes_to_only_one_of_two_equal_operators() {
    let (_, fit) = fit(union_of(&[1]), union_of(&[1, 1]));
    assert_eq!(
        (fit.kept, fit.rebuilt),
        (table_ids([12]), table_ids([24, 25]))
    );
}

#[test]
fn a_kept_table_keeps_its_vnode_count() {
    let proto = |upper| {
        two_fragments(
            scan(1).state_table("seen", ""),
            Exchange::no_shuffle(),
            upper,
        )
    };
    let (graph, _) = fit(proto(op("").lookup(TableId(2), count(8))), proto(op("")));
    assert_eq!(vnode_counts(&seal(graph)), [8, 8]);
    let (graph, _) = fit(proto(op("")), proto(op("").singleton()));
    assert!(message(try_seal(graph)).ends_with("keeps state table 12"));
}

#[test]
fn a_matched_snapshot_scan_keeps_its_version() {
    let scan = |table| op("scan").scan(Scan::new(TableId(table)).with_mode(ScanMode::Snapshot));
    let graph = |first_id, upper| {
        build(
            first_id,
            two_fragments(scan(1), Exchange::hash([0]), scan(upper)),
            &view(9),
        )
    };
    let versions = |version| BTreeMap::from([1, 2, 3].map(|table| (TableId(table), version)));
    let mut old = graph(10, 2);
    old.fill_snapshot_versions(&versions(70)).unwrap();
    let mut new = graph(20, 3);
    new.fit_internal_table_ids(&seal(old), String::clone)
        .unwrap();
    new.fill_snapshot_versions(&versions(80)).unwrap();
    let scans = new
        .fragments()
        .iter()
        .flat_map(Fragment::operators)
        .filter_map(Node::scanned);
    assert_eq!(
        Vec::from_iter(scans.map(|scan| scan.snapshot_version)),
        [Some(70), Some(80)]
    );
}

#[test]
fn a_refused_fit_changes_nothing() {
    let old = seal(build(10, original(), &view(9)));
    for (mut new, error) in [
        (
            build(20, original().with_max_parallelism(8), &view(9)),
            Error::MaxParallelismChanged { old: 256, new: 8 },
        ),
        (
            build(10, revenue("x > 2", "c", ""), &view(9)),
            Error::DuplicateTable(TableId(16)),
        ),
    ] {
        let before = new.clone();
        assert_eq!(new.fit_internal_table_ids(&old, String::clone), Err(error));
        assert_eq!(new, before);
    }
}

#[test]
fn kept_state_stays_on_its_workers() {
    let old = seal(build(10, original(), &view(9)));
    let mut schedule = old.schedule(2).unwrap().rescale(5).unwrap();
    let before = schedule.placement(FragmentId(12)).unwrap().clone();
    let new = seal(fit(original(), revenue("x > 2", "c", "")).0);
    assert_ne!(
        new.schedule(5).unwrap().placement(FragmentId(22)),
        Some(&before)
    );
    schedule.add(&new).unwrap();
    assert_eq!(schedule.placement(FragmentId(22)), Some(&before));
}
