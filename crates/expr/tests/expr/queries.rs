//! Whole one-off queries against PostgreSQL: keys, set operations and aggregates.

use postgres::SimpleQueryMessage;

use crate::engine::{Engine, NULL};
use crate::judge::Judge;
use crate::scalars::expand;

/// One template a line. Rows are compared in order if the query ends in an `ORDER BY`.
pub(crate) fn check(templates: &str) {
    let Some(mut judge) = Judge::start() else {
        return;
    };
    for sql in templates.lines().map(str::trim).flat_map(expand) {
        let (engine, _) = judge.tables(&sql, 3);
        let mut theirs = Vec::new();
        for message in judge.client.simple_query(&sql).expect(&sql) {
            if let SimpleQueryMessage::Row(row) = message {
                let value = |place| match row.get(place) {
                    Some("t") => "true",
                    Some("f") => "false",
                    other => other.unwrap_or(NULL),
                };
                theirs.push((0..row.len()).map(value).collect::<Vec<_>>().join("|"));
            }
        }
        let mut ours = engine.query(&sql);
        if !sql.rsplit(')').next().unwrap().contains("ORDER BY") {
            theirs.sort();
            ours.iter_mut().for_each(|rows| rows.sort());
        }
        if ours.as_ref() != Ok(&theirs) {
            judge.differ(format!("{sql}: {ours:?}, not {theirs:?}"));
        }
    }
    judge.finish();
}

#[test]
fn keys_compare_as_values_do() {
    check(
        "SELECT place FROM t ORDER BY {f4|f8|iv|s|n|id} {ASC|DESC}, 1
        SELECT {f8|iv} AS x, place FROM t ORDER BY 1 DESC, (2) LIMIT 2 + 3 OFFSET 1
        SELECT count(*), min(place) FROM t GROUP BY {f4|f8|iv|id}
        SELECT iv, count(*) FROM t WHERE iv > '1 mon' GROUP BY 1 HAVING iv <> '1 day'
        SELECT f8, count(*) FROM t GROUP BY f8 HAVING f8 > 1
        SELECT count(*) FROM (SELECT DISTINCT {f8|iv|f8, iv} FROM t) AS x
        SELECT count(DISTINCT {f8|iv|n}), count(*) FROM t
        SELECT count(DISTINCT {f8|iv|n}), max(f4), min(place) FROM t
        SELECT place, rank() OVER (ORDER BY {f8|f4}) FROM t
        SELECT place, count(*) OVER (PARTITION BY {f8|iv}) FROM t
        SELECT DISTINCT ON (1) b, k FROM t ORDER BY 1, 2 DESC
        SELECT x.place, y.place FROM t AS x {JOIN|LEFT JOIN} t AS y ON {x.f8 = y.f8|x.iv = y.iv}
        SELECT count(*) FROM t AS x JOIN t AS y ON {x.u = y.i8|x.big = y.fine|x.f4 = y.n|x.d = y.ts}
        SELECT count(*) FROM t AS x JOIN t AS y USING ({f8|iv|k})
        SELECT x.k, y.k FROM t AS x LEFT JOIN t AS y ON y.k <> 0 AND x.k / y.k = 2 WHERE coalesce(y.k, 1) + 1 > 0
        SELECT count(*) FROM t WHERE {f8 IN (SELECT f4 FROM t)|big IN (SELECT fine FROM t)|iv IN (SELECT iv * 30 FROM t)}
        SELECT count(*) FROM t WHERE {big > ANY (SELECT fine FROM t)|k > (SELECT avg(k) FROM t)}
        SELECT k, (SELECT count(*) + 1 FROM t AS y WHERE y.k = t.k + 1) FROM t
        SELECT k FROM t WHERE {NOT EXISTS|EXISTS} (SELECT 1 FROM t AS y WHERE y.k = t.k + 1)
        SELECT count(*) FROM (SELECT {f8|iv|u} FROM t {UNION|INTERSECT|EXCEPT} SELECT NULL) AS x
        SELECT count(*) FROM (SELECT {f8|n|u} FROM t {UNION|INTERSECT|EXCEPT} SELECT k FROM t) AS x
        SELECT x / 2 FROM (SELECT u AS x FROM t UNION ALL SELECT k FROM t UNION ALL SELECT 1) AS y
        SELECT x * 2, y FROM (VALUES (1.5, 1), (2.5, 3000000000), (NULL, NULL)) AS v (x, y)
        SELECT round(x * 2, 3) FROM (VALUES (1), (2.55), (9223372036854775807)) AS v (x)
        (SELECT 1 AS a FROM (SELECT 1 FROM t LIMIT 0) AS x) UNION ALL (SELECT 1 AS a FROM t GROUP BY ROLLUP (k) ORDER BY a)
        SELECT k % 2 AS k, count(*) FROM t GROUP BY k % 2
        SELECT k, k::text AS x, count(*) FROM t GROUP BY ROLLUP (k)
        SELECT * FROM (SELECT k FROM t WHERE k - 1 <> 0) AS x WHERE 12 / (k - 1) > 1
        SELECT * FROM (SELECT k FROM t WHERE k - 1 <> 0) AS x WHERE 12 / (k - 1) BETWEEN 1 AND 6
        SELECT * FROM t WHERE 12 / k > 1 AND 12 / k < 7 AND k <> 0
        SELECT x.k FROM (VALUES (2), (3)) AS x (k) {JOIN|LEFT JOIN} t ON x.k = t.k {AND|WHERE} 12 / x.k > 4
        SELECT now() = now() AS x, current_date = now()::date AS y, localtimestamp > '2020-01-01' AS z",
    );
}

#[test]
fn aggregates() {
    check(
        "SELECT sum({i2|i4|i8|u|n|iv}), count(*) FROM t
        SELECT {min|max}({i8|u|n|f4|f8|s|d|tz|iv|tm}) FROM t
        SELECT b, {sum|avg|min|max}(f8) FROM t WHERE f8 NOT BETWEEN -1e30 AND 1e30 GROUP BY b
        SELECT k, sum(i8), round(avg(n), 8), sum(n) FILTER (WHERE i8 > k) FROM t GROUP BY k
        SELECT place, sum(i8), sum(i8) FILTER (WHERE i8 > 0) FROM t GROUP BY place
        SELECT b, sum(DISTINCT k), round(avg(DISTINCT k), 9), sum(k), count(DISTINCT k) FROM t GROUP BY b
        SELECT sum(DISTINCT n), sum(DISTINCT k) FILTER (WHERE k > 0) FROM t
        SELECT sum(DISTINCT k) FROM t, (VALUES (1), (2)) AS v
        SELECT sum(k), avg(k), count(k), min(f8) FROM t WHERE {false|k > 100}
        SELECT avg(iv), bool_and(b), bool_or(b), sum(CASE WHEN b THEN 1 ELSE 0 END) FROM t
        SELECT sum(k::bigint) AS x, sum(k::smallint) AS y, sum(k + 1) AS z FROM t HAVING sum(k) > 0.5
        SELECT sum({i8|n|iv}) OVER (ORDER BY place ROWS BETWEEN 2 PRECEDING AND 1 PRECEDING) FROM t
        SELECT sum(k) OVER (PARTITION BY b ORDER BY k), round(avg(k) OVER (), 5) FROM t",
    );
}

#[test]
fn variances_bits_and_collections() {
    check(
        "SELECT b, round({var_samp|var_pop|variance|stddev|stddev_samp|stddev_pop}({k|i2|n / 1000}), 3) FROM t GROUP BY b
        SELECT place, round(var_samp(k), 3), round(var_pop(k), 3), stddev_pop(f8), stddev_samp(f8) FROM t GROUP BY place
        SELECT {variance|stddev_pop}(k::{real|float8} / 4)::numeric(20,9), round(variance(DISTINCT abs(k)), 9) FROM t
        SELECT var_pop(f4), stddev(k) FILTER (WHERE k > 99) FROM t WHERE f4 >= 'Infinity'
        SELECT k, {bit_and|bit_or|bit_xor}({i2|i4|i8}) FILTER (WHERE place % 4 <> 0), every(k > 0) FROM t GROUP BY k
        SELECT b, string_agg(s, {','|NULL|k::text} ORDER BY k DESC, s NULLS FIRST) FROM t GROUP BY b
        SELECT string_agg(DISTINCT s, '-'), string_agg(DISTINCT s, '' ORDER BY s DESC), count(b) FROM t
        SELECT string_agg(s, ',' ORDER BY s) FILTER (WHERE b), array_agg(s) FILTER (WHERE false) FROM t
        SELECT b, array_agg({k|s|f8|iv|n|id|tz|bin|b} ORDER BY place DESC) FROM t GROUP BY b
        SELECT b_, array_agg(DISTINCT {k|s|k % 2}), count(b) FROM t GROUP BY b_
        SELECT b, {sum(9 / k)|min(9 / k)|count(DISTINCT 9 / k)|array_agg(9 / k ORDER BY 9 / k)} FILTER (WHERE k <> 0) FROM t GROUP BY b
        SELECT {sum(9 / k)|string_agg(k::text, (9 / k)::text ORDER BY k)} FILTER (WHERE k <> 0) FROM t
        SELECT place, {sum|max|array_agg}(9 / k) FILTER (WHERE k <> 0) OVER (ORDER BY place {|ROWS 2 PRECEDING}) FROM t
        SELECT cardinality(array_agg(DISTINCT {iv|f8})) FROM t
        SELECT array_agg(place ORDER BY {f8|iv|ia} {ASC NULLS FIRST|DESC NULLS LAST}, place), array_agg(place ORDER BY -place) FROM t
        SELECT b, k, grouping(b, k) + 1, grouping(k)::text, count(*) FROM t GROUP BY CUBE (b, k)
        SELECT k % 2, grouping(k % 2) FROM t GROUP BY {ROLLUP (k % 2)|k % 2}
        SELECT grouping({f8|iv}), count(*) FROM t GROUP BY f8, iv
        SELECT iv IS NULL, iv > '1 day', b, count(*), min(place) FROM t GROUP BY {ROLLUP (iv, b)|CUBE (b, iv)|b, ROLLUP (iv)}
        SELECT grouping(iv, b), grouping(iv), min(place) FROM t GROUP BY GROUPING SETS ((iv), (b), (b, iv))
        SELECT ARRAY[f8] IS NULL, grouping(ARRAY[f8]), count(*), min(place) FROM t GROUP BY ROLLUP (ARRAY[f8])",
    );
}

#[test]
fn ties_in_a_collection_go_by_value() {
    let engine = Engine::with(&[("s", "text", &["c", "NULL", "a", "b", "a"])]);
    let sql = "SELECT string_agg(s, '-'), array_agg(s), array_agg(s ORDER BY s = 'a') FROM t";
    assert_eq!(
        engine.query(sql).unwrap(),
        ["a-a-b-c|{a,a,b,c,NULL}|{b,c,a,a,NULL}"]
    );
    let sql = "SELECT DISTINCT string_agg(s, '') OVER () FROM t";
    assert_eq!(engine.query(sql).unwrap(), ["aabc"]);
}

#[test]
fn sums_and_averages_are_exact() {
    let query = |type_name, values, sql| Engine::with(&[("x", type_name, values)]).query(sql);
    let (sum, avg) = ("SELECT sum(x) FROM t", "SELECT avg(x) FROM t");
    let odd = "9007199254740993";
    assert_eq!(
        query("bigint", &["9223372036854775807", "1"], sum).unwrap(),
        ["9223372036854775808"]
    );
    assert_eq!(
        query("bigint", &["9007199254740993"; 2], avg).unwrap(),
        [odd]
    );
    assert_eq!(
        query("integer", &["-1", "-1", "0"], avg).unwrap(),
        ["-0.6666666666666667"]
    );
    assert_eq!(
        query("float8", &["1e-39", "1e38", "-1e38"], sum).unwrap(),
        ["1e-39"]
    );
    let error = query("numeric(38,0)", &["9e37", "9e37"], sum).unwrap_err();
    assert_eq!(
        error.to_string(),
        "numeric field overflow: the value does not fit NUMERIC(38,0)"
    );
    let error = query("text", &["a"], sum).unwrap_err();
    assert_eq!(error.to_string(), "function sum(text) does not exist");
}
