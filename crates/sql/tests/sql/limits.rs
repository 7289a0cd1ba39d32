//! These run on a test thread's small stack, where an overflow would end the whole run.

use sluicedb_operators::Plan;
use sluicedb_sql::limits::{
    COLUMNS_MAX, EXPRESSION_DEPTH_MAX, JOINED_TABLES_MAX, NESTING_MAX, QUERY_PARTS_MAX,
    STATEMENT_BYTES_MAX,
};
use sluicedb_sql::{Error, parse};

use crate::fixture::{answer, view};

fn chain(first: &str, link: &str, links: usize) -> String {
    let links = (1..=links).map(|i| {
        link.replace("{i}", &i.to_string())
            .replace("{h}", &(i - 1).to_string())
    });
    first.to_owned() + &links.collect::<String>()
}

fn nested(before: &str, core: &str, after: &str, levels: usize) -> String {
    format!("{}{core}{}", before.repeat(levels), after.repeat(levels))
}

#[test]
fn what_is_too_large_is_refused() {
    let mut statements = vec![
        format!("SELECT '{}'", "x".repeat(STATEMENT_BYTES_MAX)),
        chain("SELECT 1", ", 1", COLUMNS_MAX),
        chain("SELECT 1 FROM a", ", a a{i}", JOINED_TABLES_MAX),
        chain(
            "WITH w0 AS (SELECT 1 x)",
            ", w{i} AS (SELECT p.x FROM w{h} p, w{h} q)",
            60,
        ) + " SELECT * FROM w60",
        "SELECT ".to_owned() + &nested("1 NOT IN (SELECT 1 WHERE ", "true", ")", 40),
    ];
    for size in [300, 12_000, 60_000] {
        statements.extend([
            chain("SELECT 1", "+1", size),
            chain("SELECT 1", "::int", size),
            chain("SELECT 1", " IS NULL", size),
            chain("SELECT 1::int", "[]", size),
            chain("SELECT 1,1", " UNION SELECT 1,1", size),
            chain("SELECT 1 FROM a", " JOIN a", size),
            format!("SELECT {}", nested("(", "1", ")", size)),
            format!("SELECT {}", nested("NOT ", "true", "", size)),
            format!("SELECT {}", nested("- ", "1", "", size)),
            format!("SELECT {}", nested("INTERVAL ", "'1'", "", size)),
            format!("SELECT 1::{}", nested("ARRAY<", "int", ">", size)),
            format!("SELECT {}", nested("CASE 1 WHEN ", "1", "", size)),
            nested("SELECT * FROM (", "SELECT 1", ") s", size),
        ]);
    }
    for sql in statements {
        let outcome = answer(&sql);
        assert!(
            matches!(outcome, Err(Error::TooLarge(_))),
            "{}: {outcome:?}",
            &sql[..60]
        );
    }
}

#[test]
fn a_fault_deep_inside_takes_no_exponential_time() {
    for (start, opening) in [
        ("SELECT ", "CAST("),
        ("SELECT ", "position("),
        ("SELECT ", "NOT ("),
        ("SELECT ", "f(a => "),
        ("SELECT ", "(SELECT "),
        ("SELECT ", "a.b.c("),
        ("SELECT 1 FROM ", "("),
        ("SELECT 1 FROM ", "((SELECT 1 FROM "),
        ("SELECT 1 FROM ", "(a JOIN "),
    ] {
        assert!(parse(&format!("{start}{}", nested(opening, "1 +", ")", 45))).is_err());
    }
}

#[test]
fn what_is_within_the_limits_runs() {
    let depth = EXPRESSION_DEPTH_MAX - 1;
    for (sql, value) in [
        (
            chain("SELECT x", " + x", depth) + " FROM b WHERE x = 1",
            depth + 1,
        ),
        (
            format!(
                "SELECT {} FROM b WHERE x = 1",
                nested("abs(", "x", ")", NESTING_MAX)
            ),
            1,
        ),
        (
            nested(
                "SELECT x + 1 AS x FROM (",
                "SELECT x FROM b WHERE x = 1",
                ") s",
                NESTING_MAX,
            ),
            NESTING_MAX + 1,
        ),
        (
            chain("SELECT 5", " UNION ALL SELECT 5", QUERY_PARTS_MAX - 1),
            5,
        ),
        (
            chain(
                "SELECT count(*) FROM b b0",
                " JOIN b b{i} ON b{i}.y = b{h}.y",
                JOINED_TABLES_MAX - 1,
            ),
            2,
        ),
        (
            chain("SELECT count(*) FROM t WHERE k = 1", " OR n = -{i}", 1000),
            3,
        ),
        (
            chain("SELECT count(*) FROM t WHERE k IN (0", ", {i}", 10_000) + ")",
            7,
        ),
    ] {
        let (_, rows) = answer(&sql).unwrap_or_else(|error| panic!("{}: {error}", &sql[..60]));
        assert_eq!(rows[0], [Some(value.to_string())], "{}", &sql[..60]);
    }
}

#[test]
fn an_accepted_view_can_be_read_back() {
    let long_sum = |terms| chain("SELECT n", " + d", terms) + " FROM t";
    let joins = |tables| {
        chain(
            "SELECT b0.x FROM b b0",
            " JOIN b b{i} ON b{i}.y = b{h}.y",
            tables,
        )
    };
    for sql in [
        long_sum(25),
        joins(20),
        chain("SELECT k FROM t WHERE k = 0", " OR n = {i}", 2000),
        chain(
            "SELECT k FROM t WHERE k = 0",
            " AND n <> {i} AND n / d <> {i}",
            500,
        ),
        nested("SELECT x + x AS x FROM (", "SELECT x FROM a", ") s", 60),
    ] {
        let plan = view(&sql)
            .unwrap_or_else(|error| panic!("{}: {error}", &sql[..60]))
            .plan;
        let stored = serde_json::to_string(&plan).unwrap();
        assert_eq!(serde_json::from_str::<Plan>(&stored).unwrap(), plan);
    }
    assert!(matches!(
        view(&joins(JOINED_TABLES_MAX - 1)),
        Err(Error::TooLarge(_))
    ));
}
