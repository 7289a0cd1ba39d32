//! Parameters, prepared statements, reports and appends.

use std::sync::Arc;

use sluicedb::arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use sluicedb::{ColumnType, Database, ErrorKind, Value, params};

use super::{TABLE, assert_fails, ids, with_table};

#[test]
fn parameters_come_in_many_forms_and_stay_data() {
    let (_database, mut connection) = with_table();
    let insert = connection.prepare("INSERT INTO t VALUES ($1, $2)").unwrap();
    let types = [ColumnType::Integer, ColumnType::Text];
    assert_eq!(insert.parameter_types(), types);
    assert_eq!(insert.schema(), None);

    let quoted = String::from("it's $1; -- ü");
    let values = vec![Value::from(4_u64), Value::from("d")];
    connection.execute_with(&insert, (1, &quoted)).unwrap();
    connection
        .execute_with(&insert, params![2_i64, None::<&str>])
        .unwrap();
    connection.execute_with(&insert, ["3", "c"]).unwrap();
    connection.execute_with(&insert, &values).unwrap();
    let rows: Vec<(i32, Option<String>)> = connection
        .query_as("SELECT * FROM t ORDER BY id", ())
        .unwrap();
    let names = [Some(quoted), None, Some("c".into()), Some("d".into())];
    assert_eq!(rows, Vec::from_iter((1..).zip(names)));

    let too_few = connection.execute_with(&insert, [5]);
    assert_fails(too_few, ErrorKind::Invalid, "2 parameters, but was given 1");
    let too_many = connection.execute_with("DROP TABLE t", [5]);
    assert_fails(too_many, ErrorKind::Invalid, "0 parameters");
    assert!(connection.execute_with(&insert, (1_i64 << 40, "")).is_err());
    assert!(connection.execute_with(&insert, ("five", "")).is_err());
    assert_eq!(ids(&mut connection), [1, 2, 3, 4]);
}

#[test]
fn a_prepared_statement_follows_the_definitions() {
    let (database, mut connection) = with_table();
    connection.execute("INSERT INTO t VALUES (1, 'a')").unwrap();
    let lookup = connection.prepare("SELECT * FROM t WHERE id = $1").unwrap();
    let mut other = database.connect();
    let mut found = || other.query_as::<Vec<String>>(&lookup, [1]);
    assert_eq!(found().unwrap(), [["1", "a"]]);

    let mut transaction = connection.transaction().unwrap();
    transaction
        .execute("ALTER TABLE t ADD n INTEGER DEFAULT 7")
        .unwrap();
    let inside: Vec<String> = transaction.query_one(&lookup, [1]).unwrap();
    assert_eq!(inside, ["1", "a", "7"]);
    assert_eq!(found().unwrap(), [["1", "a"]]);
    transaction.commit().unwrap();
    assert_eq!(found().unwrap(), [["1", "a", "7"]]);

    connection.execute("DROP TABLE t").unwrap();
    assert_fails(found(), ErrorKind::Invalid, "does not exist");
    connection.execute(TABLE).unwrap();
    assert!(found().unwrap().is_empty());

    let (_elsewhere, mut elsewhere) = with_table();
    elsewhere.execute("INSERT INTO t VALUES (1, 'b')").unwrap();
    let row: (i32, String) = elsewhere.query_one(&lookup, [1]).unwrap();
    assert_eq!(row, (1, "b".to_owned()));
}

#[test]
fn a_write_reports_its_rows_and_its_commit() {
    let dir = tempfile::tempdir().unwrap();
    let database = Database::open(dir.path()).unwrap();
    let mut connection = database.connect();
    connection.execute(TABLE).unwrap();
    let before = database.statistics();

    let inserted = connection.execute("INSERT INTO t VALUES (1), (2)").unwrap();
    assert_eq!(inserted.done().unwrap().to_string(), "INSERT 2");
    let deleted = connection
        .query("DELETE FROM t WHERE id = 2 RETURNING name")
        .unwrap();
    let done = deleted.done().unwrap().clone();
    assert_eq!((done.tag(), done.row_count()), ("DELETE", 1));
    assert_eq!(deleted.deserialize::<String>().unwrap(), ["none"]);
    assert!(Some(before.version) < inserted.version() && inserted.version() < done.version());

    let nothing = connection
        .execute("UPDATE t SET name = '' WHERE id = 9")
        .unwrap();
    assert_eq!((nothing.row_count(), nothing.version()), (0, None));
    assert_fails(
        connection.query("DELETE FROM t"),
        ErrorKind::Invalid,
        "RETURNING",
    );
    assert_eq!(ids(&mut connection), [1]);

    let after = database.statistics();
    assert_eq!(Some(after.version), done.version());
    assert_eq!(
        (after.commits - before.commits, after.syncs - before.syncs),
        (2, 2)
    );
}

#[test]
fn lone_statements_never_meet_a_conflict() {
    let (database, mut connection) = with_table();
    let counter = "CREATE TABLE c (id INTEGER PRIMARY KEY, n INTEGER); INSERT INTO c VALUES (1, 0)";
    connection.execute_script(counter).unwrap();
    let add = connection
        .prepare("UPDATE c SET n = n + 1 WHERE id = 1")
        .unwrap();
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                let mut connection = database.connect();
                for _ in 0..100 {
                    assert_eq!(connection.execute(&add).unwrap().row_count(), 1);
                }
            });
        }
    });
    assert_eq!(
        connection.query_one::<i32>("SELECT n FROM c", ()).unwrap(),
        400
    );
}

fn batch(ids: impl IntoIterator<Item = i64>) -> RecordBatch {
    let ids: ArrayRef = Arc::new(Int64Array::from_iter_values(ids));
    RecordBatch::try_from_iter([("id", ids)]).unwrap()
}

#[test]
fn an_append_matches_columns_by_name_and_is_all_or_nothing() {
    let (_database, mut connection) = with_table();
    let named = RecordBatch::try_from_iter([
        (
            "name",
            Arc::new(StringArray::from(vec!["zero"])) as ArrayRef,
        ),
        ("id", Arc::new(Int64Array::from(vec![0]))),
    ]);
    let batches = [
        batch(1..5000),
        batch([]),
        named.unwrap(),
        batch(5000..10_000),
    ];
    let done = connection.append("Public.\"t\"", batches).unwrap();
    assert_eq!(done.row_count(), 10_000);
    assert!(done.version().is_some());

    let repeated = connection.append("t", [batch([-1]), batch([7])]);
    assert_fails(repeated, ErrorKind::Constraint, "duplicate key");
    assert!(connection.append("t", [batch([-1, 1 << 40])]).is_err());
    let unknown = connection.append("missing", [batch([-1])]);
    assert_fails(unknown, ErrorKind::Invalid, "missing");
    let mut transaction = connection.transaction().unwrap();
    transaction.append("t", [batch([-1])]).unwrap();
    drop(transaction);

    let query = "SELECT name, count(*), min(id) FROM t GROUP BY name ORDER BY name";
    let groups: Vec<(String, u32, i32)> = connection.query_as(query, ()).unwrap();
    assert_eq!(groups, [("none".into(), 9999, 1), ("zero".into(), 1, 0)]);
}
