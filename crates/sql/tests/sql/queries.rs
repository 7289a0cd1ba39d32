//! What one-off queries do that PostgreSQL can't judge.

use std::io;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int64Array};
use sluicedb_rows::{ChangeBatch, Column, ColumnType, KeySpan};
use sluicedb_sql::{BoxError, Error, Planner, Relation, Relations};

use crate::fixture::{Listed, PLANNER, Tables, answer, answer_with, start, tables};

#[test]
fn unquoted_names_find_the_only_match_in_another_case() {
    let (names, rows) =
        answer("SELECT id, users.NAME, \"Tag\" FROM shop.users ORDER BY name").unwrap();
    assert_eq!(names, ["id", "name", "Tag"]);
    assert_eq!(rows, [["1", "ann", "p"].map(|text| Some(text.to_owned()))]);
    let (names, rows) = answer("SELECT * FROM shop.users JOIN shop.orders USING (id)").unwrap();
    assert_eq!(
        (names.join(" "), rows.len()),
        ("ID Name Tag TAG customer total note".into(), 1)
    );
}

#[test]
fn faults_are_named_in_the_users_terms() {
    for (sql, message) in [
        ("SELECT tag FROM shop.users", "column \"tag\" is ambiguous"),
        (
            "SELECT \"id\" FROM shop.users",
            "column \"id\" does not exist",
        ),
        (
            "SELECT * FROM shop.\"users\"",
            "does not exist; did you mean shop.\"USERS\"?",
        ),
        (
            "SELECT * FROM orders",
            "\"orders\" does not exist; did you mean shop.orders?",
        ),
        ("SELECT * FROM \"data.csv\"", "does not exist"),
        ("SELECT * FROM 'data.csv'", "expected a name"),
        ("SELECT * FROM information_schema.tables", "does not exist"),
        (
            "SELECT y FROM a GROUP BY x",
            "column \"a.y\" must appear in the GROUP BY clause",
        ),
    ] {
        let error = answer(sql).unwrap_err();
        assert!(matches!(error, Error::Invalid { .. }), "{sql}: {error:?}");
        assert!(error.to_string().contains(message), "{sql}: {error}");
    }
    assert!(
        matches!(answer("SELECT n / d FROM t"), Err(Error::Execution(text)) if text == "division by zero")
    );
}

#[test]
fn what_would_be_wrong_is_refused_by_name() {
    for (sql, feature) in [
        ("SELECT * FROM read_csv('f')", "read_csv()"),
        ("SELECT * FROM a TABLESAMPLE BERNOULLI (50)", "TABLESAMPLE"),
        ("SELECT * FROM a FOR UPDATE", "FOR UPDATE"),
        (
            "SELECT * FROM a ORDER BY x OFFSET 1 FETCH FIRST 1 ROW WITH TIES",
            "WITH TIES",
        ),
        ("SELECT count(a.*) FROM a", "a whole row"),
        (
            "WITH RECURSIVE r AS (SELECT 1 UNION SELECT * FROM r) SELECT * FROM r p, r q",
            "a second use",
        ),
        (
            "WITH RECURSIVE r (n) AS (SELECT 1 UNION SELECT (SELECT y FROM b WHERE x = n LIMIT 1) FROM r)
             SELECT * FROM r",
            "of a recursive query",
        ),
    ] {
        let error = answer(sql).unwrap_err();
        assert!(
            matches!(error, Error::Unsupported { .. }),
            "{sql}: {error:?}"
        );
        assert!(error.to_string().contains(feature), "{sql}: {error}");
    }
}

#[test]
fn columns_have_canonical_types() {
    use ColumnType::{BigInt, Integer, Text, TimestampTz};

    let sql = "SELECT NULL, 'a', 1, now(), count(*) OVER (), upper(z) FROM c";
    let schema = start(&PLANNER, tables(), sql).unwrap().schema();
    let types: Vec<_> = schema
        .fields()
        .iter()
        .map(|field| field.data_type().clone())
        .collect();
    assert_eq!(
        types,
        [Text, Text, Integer, TimestampTz, BigInt, Text].map(ColumnType::to_arrow)
    );
}

/// Table `a` can't be opened; the others fail after their rows.
struct Damaged;

impl Listed for Damaged {
    fn list(&self) -> Vec<Relation> {
        tables().list()
    }
}

impl Relations for Damaged {
    fn scan(
        &self,
        id: u32,
        columns: &[Column],
        spans: Option<&[KeySpan]>,
    ) -> Result<Box<dyn Iterator<Item = Result<ChangeBatch, BoxError>> + Send>, BoxError> {
        let damage = io::Error::new(io::ErrorKind::InvalidData, "bad block").into();
        match id {
            0 => Err(damage),
            _ => Ok(Box::new(
                tables().scan(id, columns, spans)?.chain([Err(damage)]),
            )),
        }
    }
}

#[test]
fn an_error_of_a_scan_comes_back_unchanged() {
    for sql in [
        "SELECT * FROM a",
        "SELECT count(*) FROM b",
        "SELECT z FROM b JOIN c USING (x) GROUP BY z",
    ] {
        let Err(Error::Scan(cause)) = answer_with(&PLANNER, Arc::new(Damaged), sql) else {
            panic!("{sql} gave no error of its scan");
        };
        assert_eq!(
            cause.downcast::<io::Error>().unwrap().kind(),
            io::ErrorKind::InvalidData
        );
    }
}

#[test]
fn a_join_larger_than_memory_spills() {
    const ROWS: i64 = 300_000;
    let columns = vec![Column::new(0, "n", ColumnType::BigInt)];
    let relation = Relation::new(0, "public", "big", columns);
    let numbers: ArrayRef = Arc::new(Int64Array::from_iter_values(0..ROWS));
    let big = Arc::new(Tables(vec![(relation, vec![numbers])]));
    let sql = "SELECT count(*) FROM big p JOIN big q USING (n)";
    let (_, rows) = answer_with(&Planner::new(4 << 20, 1), big.clone(), sql).unwrap();
    assert_eq!(rows, [[Some(ROWS.to_string())]]);
    assert!(matches!(
        answer_with(&Planner::new(1000, 1), big, sql),
        Err(Error::OutOfMemory)
    ));
}

#[test]
fn a_large_side_joins_a_small_one_in_little_memory() {
    const ROWS: i64 = 600_000;
    let table = |id, name, rows| {
        let columns = vec![Column::new(0, "n", ColumnType::BigInt)];
        let numbers: ArrayRef = Arc::new(Int64Array::from_iter_values(0..rows));
        (Relation::new(id, "public", name, columns), vec![numbers])
    };
    let tables = Arc::new(Tables(vec![table(0, "big", ROWS), table(1, "small", 3)]));
    for (from, count) in [
        ("big LEFT JOIN small ON big.n < small.n", ROWS + 1),
        ("big FULL JOIN small ON big.n < small.n", ROWS + 2),
        (
            "(SELECT * FROM big WHERE n % 100 <> 0) big JOIN small ON big.n < small.n",
            1,
        ),
        ("big, small", 3 * ROWS),
    ] {
        let sql = format!("SELECT count(*), min(big.n) >= 0 FROM {from}");
        let (_, rows) = answer_with(&Planner::new(2 << 20, 2), tables.clone(), &sql).unwrap();
        assert_eq!(rows[0][0], Some(count.to_string()), "{from}");
    }
}

#[test]
fn a_join_that_spills_tests_the_columns_that_its_condition_names() {
    const ROWS: i64 = 200_000;
    let columns = (0..)
        .zip(["n", "a", "b"])
        .map(|(id, name)| Column::new(id, name, ColumnType::BigInt));
    let relation = Relation::new(0, "public", "big", columns.collect());
    let numbers = |value: fn(i64) -> i64| {
        Arc::new(Int64Array::from_iter_values((0..ROWS).map(value))) as ArrayRef
    };
    let values = vec![numbers(|n| n), numbers(|n| n % 4), numbers(|_| 1)];
    let big = Arc::new(Tables(vec![(relation, values)]));
    let sql = "SELECT sum(p.b), sum(q.b), sum(p.n - q.n) FROM big p JOIN big q ON p.n = q.n AND p.a + q.a = 6";
    let (_, rows) = answer_with(&Planner::new(4 << 20, 1), big, sql).unwrap();
    assert_eq!(
        rows,
        [[ROWS / 4, ROWS / 4, 0].map(|own| Some(own.to_string()))]
    );
}

#[test]
fn forms_that_would_be_copied_without_end_are_refused() {
    let nest = |inner, _| format!("(SELECT max(value) FROM jsonb_each({inner}))");
    let nested = (0..11).fold("'{}'".to_owned(), nest);
    let chained = format!("'{{}}'{}", " ? 'a'".repeat(8000));
    for (value, message) in [(nested, "more than 250"), (chained, "nested")] {
        let error = answer(&format!("SELECT {value}")).unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
    }
}
