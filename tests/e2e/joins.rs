//! Every kind of join over a few crowded keys, where rows gain and lose matches all the time.

use postgres::{Client, NoTls};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use sluicedb_harness::Postgres;

use crate::support::fixture::Fixture;

const KINDS: [&str; 4] = ["INNER", "LEFT", "RIGHT", "FULL"];
const CONDITIONS: [&str; 3] = [
    "x.k = y.k",
    "x.k = y.k AND x.n < y.n",
    "x.k = y.k AND x.n = y.n",
];

/// Queries without the tables' keys, so that rows repeat.
fn queries() -> Vec<String> {
    let join = |(kind, right, on)| {
        format!(
            "SELECT x.k AS xk, x.n AS xn, y.k AS yk, y.n AS yn FROM shop.a x {kind} JOIN shop.{right} y ON {on}"
        )
    };
    let mut queries: Vec<_> = KINDS
        .iter()
        .flat_map(|kind| CONDITIONS.map(|on| (kind, "b", on)))
        .map(join)
        .collect();
    queries.push(join((&"FULL", "a", "x.k = y.k")));
    queries.push(join((&"LEFT", "b", "x.n > y.k")));
    queries.push(join((&"INNER", "b", "x.k IS NOT DISTINCT FROM y.k")));
    queries.push(
        "SELECT y.k, count(*) AS n FROM shop.a x LEFT JOIN shop.b y ON x.k = y.k GROUP BY y.k"
            .into(),
    );
    queries.push(
        "SELECT y.k, count(*) AS n FROM shop.a x RIGHT JOIN shop.b y ON x.k = y.k GROUP BY y.k"
            .into(),
    );
    queries
        .push("SELECT x.k, m.n FROM shop.a x CROSS JOIN (SELECT max(n) AS n FROM shop.b) m".into());
    queries.push("SELECT count(*) AS n FROM shop.a, shop.b".into());
    queries.push("SELECT DISTINCT x.n FROM shop.a x JOIN shop.b y USING (k)".into());
    queries
}

/// One change, in Lua and in SQL.
fn random_change(random: &mut StdRng) -> (String, String) {
    let (table, id) = (
        ["a", "b"][random.random_range(0..2)],
        random.random_range(0..7),
    );
    let delete = format!("DELETE FROM shop.{table} WHERE id = {id};");
    if random.random_ratio(1, 3) {
        return (format!("box.space.{table}:delete({id}) "), delete);
    }
    let mut value = || ["0", "1", "2", "NULL"][random.random_range(0..4)];
    let row = format!("{id}, {}, {}", value(), value());
    (
        format!(
            "box.space.{table}:replace{{{}}} ",
            row.replace("NULL", "box.NULL")
        ),
        format!("{delete} INSERT INTO shop.{table} VALUES ({row});"),
    )
}

#[test]
fn joins_equal_postgresql_after_every_transaction() {
    let spaces = "space('a', 'id unsigned, k integer, n integer') space('b', 'id unsigned, k unsigned, n integer')";
    let Some(mut db) = Postgres::available()
        .then(|| Fixture::start(spaces))
        .flatten()
    else {
        return;
    };
    let server = Postgres::start();
    let mut judge = Client::connect(&server.url(), NoTls).unwrap();
    judge.batch_execute("CREATE SCHEMA shop; CREATE TABLE shop.a (id int, k int, n int); CREATE TABLE shop.b (LIKE shop.a)").unwrap();
    let queries = queries();
    for (number, query) in queries.iter().enumerate() {
        db.view(&format!("v{number}"), query);
    }
    let random = &mut StdRng::seed_from_u64(1);
    for round in 0..30 {
        let (lua, sql): (String, String) = (0..random.random_range(1..7))
            .map(|_| random_change(random))
            .unzip();
        db.write(&format!("box.atomic(function() {lua} end)"));
        judge.batch_execute(&sql).unwrap();
        if round % 10 == 9 {
            db.reopen(round / 10 + 3);
        }
        for (number, query) in queries.iter().enumerate() {
            let as_lines = format!("SELECT string_agg(coalesce(value, 'NULL'), '|' ORDER BY place)
                 FROM (SELECT row_number() OVER () AS line, row_to_json(q) AS whole FROM ({query}) q) lines,
                      json_each_text(whole) WITH ORDINALITY AS fields(key, value, place) GROUP BY line");
            let mut expected: Vec<String> = judge
                .query(&as_lines, &[])
                .unwrap()
                .iter()
                .map(|row| row.get(0))
                .collect();
            expected.sort();
            assert_eq!(
                db.rows(&format!("SELECT * FROM v{number}")),
                expected,
                "round {round}: {query}"
            );
        }
    }
}
