//! Transaction guards, and the state of a block.

use sluicedb::{ErrorKind, TransactionStatus};

use super::{FILL, assert_fails, ids, with_table};

#[test]
fn a_guard_rolls_back_unless_it_is_committed_and_nests() {
    let (database, mut connection) = with_table();
    let insert = connection.prepare("INSERT INTO t VALUES ($1)").unwrap();
    connection
        .transaction()
        .unwrap()
        .execute_with(&insert, [1])
        .unwrap();
    assert_eq!(connection.transaction_status(), TransactionStatus::Idle);

    let mut outer = connection.transaction().unwrap();
    outer
        .transaction()
        .unwrap()
        .execute_with(&insert, [2])
        .unwrap();
    assert_eq!(outer.execute_with(&insert, [3]).unwrap().version(), None);
    let mut failed = outer.transaction().unwrap();
    failed.execute_with(&insert, [4]).unwrap();
    assert_fails(failed.execute_with(&insert, [3]), ErrorKind::Constraint, "");
    assert_fails(failed.commit(), ErrorKind::RolledBack, "rolled back");
    let mut kept = outer.transaction().unwrap();
    kept.execute_with(&insert, [5]).unwrap();
    kept.commit().unwrap();
    assert_eq!(ids(&mut database.connect()), [0; 0]);
    assert!(outer.commit().unwrap().version().is_some());
    assert_eq!(ids(&mut connection), [3, 5]);

    let mut ended = connection.transaction().unwrap();
    ended
        .execute_script("ROLLBACK; BEGIN; DELETE FROM t")
        .unwrap();
    assert_fails(ended.commit(), ErrorKind::Invalid, "already been ended");
    drop(connection);
    assert_eq!(ids(&mut database.connect()), [3, 5]);
}

#[test]
fn the_first_statement_takes_the_snapshot_and_the_loser_may_retry() {
    let (database, mut connection) = with_table();
    let mut other = database.connect();
    let mut transaction = connection.transaction().unwrap();
    transaction.execute("SAVEPOINT early").unwrap();
    other.execute("INSERT INTO t VALUES (1)").unwrap();
    assert_eq!(ids(&mut transaction), [1]);
    other.execute("INSERT INTO t VALUES (2)").unwrap();
    transaction.execute("ROLLBACK TO early").unwrap();
    assert_eq!(ids(&mut transaction), [1]);

    transaction.execute("DELETE FROM t").unwrap();
    other.execute("UPDATE t SET name = 'changed'").unwrap();
    let error = transaction.commit().unwrap_err();
    assert!(error.is_retryable() && error.kind() == ErrorKind::Conflict);
    assert_eq!(connection.transaction_status(), TransactionStatus::Idle);
    assert_eq!(ids(&mut connection), [1, 2]);
}

#[test]
fn any_error_aborts_a_block() {
    let (_database, mut connection) = with_table();
    connection.execute(FILL).unwrap();
    for statement in [
        "SELEC 1",
        "SELECT * FROM missing",
        "SELECT 1 / (id - 59999) FROM t",
        "RELEASE missing",
        "SUBSCRIBE TO t",
        "CREATE SOURCE s WITH (connector = 'tarantool', dir = 'x')",
    ] {
        connection
            .execute_script("BEGIN; INSERT INTO t VALUES (0); SAVEPOINT s")
            .unwrap();
        let fail = |connection: &mut sluicedb::Connection| match connection.execute(statement) {
            Ok(sluicedb::Outcome::Rows(mut rows)) => assert!(rows.any(|batch| batch.is_err())),
            other => assert!(!other.expect_err(statement).is_retryable()),
        };
        fail(&mut connection);
        assert_eq!(connection.transaction_status(), TransactionStatus::Aborted);
        for refused in [
            "SELECT 1",
            "BEGIN",
            "SAVEPOINT u",
            "RELEASE s",
            "DELETE FROM t",
        ] {
            assert_fails(connection.execute(refused), ErrorKind::Aborted, "ROLLBACK");
        }
        connection.execute("ROLLBACK TO s").unwrap();
        assert_eq!(connection.transaction_status(), TransactionStatus::Active);
        fail(&mut connection);
        assert_fails(connection.execute("COMMIT"), ErrorKind::RolledBack, "");
        let zero = connection.query_optional::<i32>("SELECT id FROM t WHERE id = 0", ());
        assert_eq!(zero.unwrap(), None);
    }
}

#[test]
fn read_only_refuses_writes_and_stray_statements_warn() {
    let (_database, mut connection) = with_table();
    for write in [
        "DELETE FROM t",
        "DROP TABLE t",
        "CREATE MATERIALIZED VIEW v AS SELECT id FROM t",
    ] {
        connection
            .execute_script("BEGIN READ ONLY; SELECT * FROM t")
            .unwrap();
        assert_fails(connection.execute(write), ErrorKind::ReadOnly, "read-only");
        connection.execute("ROLLBACK").unwrap();
    }
    assert_fails(
        connection.execute("SAVEPOINT s"),
        ErrorKind::Invalid,
        "transaction blocks",
    );
    let mut warnings = |sql| {
        connection
            .execute(sql)
            .unwrap()
            .done()
            .unwrap()
            .warnings()
            .join("")
    };
    assert_eq!(warnings("COMMIT"), "there is no transaction in progress");
    assert_eq!(warnings("ROLLBACK"), "there is no transaction in progress");
    assert_eq!(warnings("BEGIN"), "");
    assert_eq!(
        warnings("BEGIN"),
        "there is already a transaction in progress"
    );
    assert_eq!(warnings("COMMIT"), "");
}
