//! Where errors point.

use crate::fixture::{answer, view};

/// `^` stands before the place.
fn unmarked(marked: &str) -> (String, Option<(usize, usize)>) {
    (
        marked.replace('^', ""),
        marked.find('^').map(|at| (1, at + 1)),
    )
}

#[test]
fn an_error_points_at_its_cause() {
    for marked in [
        "SELECT 1 FROM a, ^a",
        "SELECT 1 FROM a JOIN ^b",
        "SELECT x FROM a WHERE y IN (SELECT x FROM b WHERE x > 1) GROUP BY x HAVING ^x + 1",
        "SELECT x FROM a WHERE y IN (SELECT x FROM b WHERE ^y)",
        "SELECT 1 FROM a JOIN b ON ^a.x",
        "SELECT 1 FROM a JOIN b ON ^sum(a.x) > 1",
        "SELECT x FROM a UNION ^SELECT x, y FROM a",
        "SELECT y, ^x FROM a UNION SELECT x, z FROM c",
        "SELECT count(*), ^sum(sum(x)) FROM a",
        "SELECT x FROM a GROUP BY ^sum(x)",
        "SELECT y, ^x + 1 FROM a GROUP BY x + 2, y",
        "SELECT x, sum(x) OVER ^w FROM a",
        "SELECT count(*) FROM a HAVING ^rank() OVER () > 1",
        "SELECT 1 FROM a WHERE EXISTS (SELECT 1 FROM b WHERE b.x = ^max(a.x))",
        "SELECT x FROM a GROUP BY ROLLUP (^x, x)",
        "SELECT * FROM a JOIN (SELECT z AS x FROM c) s USING (^x)",
        "SELECT * FROM tumble(a, ^x, '1 second')",
        "SELECT * FROM session((SELECT x + 1 AS t FROM a), ^t, '1 second')",
        "SELECT * FROM (VALUES (0, ^1), (0, true)) v",
    ] {
        let (sql, place) = unmarked(marked);
        for error in [answer(&sql).unwrap_err(), view(&sql).unwrap_err()] {
            assert_eq!(error.position(), place, "{marked}: {error}");
        }
    }
}

#[test]
fn so_does_one_that_only_a_view_has() {
    for marked in [
        "SELECT lag(x, 1) OVER () AS p, ^lag(x, y) OVER () FROM a",
        "SELECT ntile(1) OVER () AS p, ntile(^0) OVER () FROM a",
        "SELECT x FROM a LIMIT -^1",
    ] {
        let (sql, place) = unmarked(marked);
        let error = view(&sql).unwrap_err();
        assert_eq!(error.position(), place, "{marked}: {error}");
    }
}
