use sluicedb_graph::*;

use crate::support::*;

#[test]
fn text_shows_fragments_exchanges_and_state() {
    let expected = "\
Fragment 13: singleton (materialize)
  materialize
    select
      sum [state: groups 16]
        From fragment 12: simple
Fragment 12: hashed over 256 vnodes
  filter
    join [state: left 14, right 15]
      From fragment 10: hash [1], columns [1, 2]
      From fragment 11: hash [0]
Fragment 11: hashed over 256 vnodes (scan)
  scan
Fragment 10: hashed over 256 vnodes (scan)
  scan
";
    assert_eq!(
        seal(build(10, revenue("filter", "c", "select"), &view(9))).to_string(),
        expected
    );
}

#[test]
fn graphviz_shows_other_jobs_and_keeps_text_inside_its_label() {
    let upstream = seal(build(
        10,
        over(op("").singleton()),
        &with_columns(view(1), &[5]),
    ));
    let scan = op("scan").scan(Scan::new(TableId(1)).with_columns([ColumnId(5)]));
    let proto = two_fragments(scan, Exchange::single(), op("a = \"];\\N\"\0&lt;"));
    let sealed = attach(build(20, proto, &view(2)), &[&upstream]).unwrap();
    let expected = r#"digraph {
  rankdir=BT;
  node [shape=box, fontname=monospace];
  f20 [label="Fragment 20: singleton (scan)\l  scan\l"];
  f21 [label="Fragment 21: singleton (materialize)\l  materialize\l    a = \"];\\N\" &amp;lt;\l      From fragment 20: simple\l"];
  f10 [label="Fragment 10 of job 1", style=dashed];
  f20 -> f21 [label="simple"];
  f10 -> f20 [label="no-shuffle, columns [0]"];
}
"#;
    assert_eq!(sealed.to_dot(), expected);
    assert!(
        sealed
            .to_string()
            .ends_with("From job 1 to fragment 20: no-shuffle, columns [0]\n")
    );
}
