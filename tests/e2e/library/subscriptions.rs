//! A subscription as an iterator for blocking code, and as a stream.

use std::time::Duration;

use futures::executor::block_on;
use futures::{FutureExt, StreamExt};
use sluicedb::{ErrorKind, from_batch};

use super::{assert_fails, next, with_table};

type Shown = (u64, i64, Option<i32>);

#[test]
fn updates_carry_version_diffs_and_the_end_mark() {
    let (_database, mut connection) = with_table();
    let first = connection
        .execute("INSERT INTO t VALUES (1)")
        .unwrap()
        .version();
    let mut subscription = connection
        .subscribe("SUBSCRIBE TO (SELECT id FROM t)")
        .unwrap();
    let schema = subscription.schema();
    let names: Vec<_> = schema.fields().iter().map(|field| field.name()).collect();
    assert_eq!(names, ["sluice_version", "sluice_diff", "id"]);

    let mut initial = Vec::new();
    loop {
        let update = next(&mut subscription);
        assert!(update.is_initial() && Some(update.version()) == first);
        assert_eq!(update.end_mark().is_some(), update.is_last());
        initial.extend(update.deserialize::<i32>().unwrap());
        if update.is_last() {
            break;
        }
    }
    assert_eq!(initial, [(1, 1)]);
    assert!(
        subscription
            .recv_timeout(Duration::from_millis(10))
            .unwrap()
            .is_none()
    );

    let version = connection
        .execute("UPDATE t SET id = 2")
        .unwrap()
        .version()
        .unwrap();
    let update = next(&mut subscription);
    assert!(update.is_last() && !update.is_initial());
    let shown: Vec<Shown> = from_batch(&update.to_batch()).unwrap();
    assert_eq!(shown, [(version, -1, Some(1)), (version, 1, Some(2))]);
    let mark: Vec<Shown> = from_batch(&update.end_mark().unwrap()).unwrap();
    assert_eq!(mark, [(version, 0, None)]);
}

#[test]
fn abandoned_reads_lose_nothing() {
    let (_database, mut connection) = with_table();
    let mut subscription = connection
        .subscribe("SUBSCRIBE TO (SELECT id FROM t)")
        .unwrap();
    assert!(next(&mut subscription).is_last());
    for id in 0..50 {
        connection
            .execute_with("INSERT INTO t VALUES ($1)", [id])
            .unwrap();
        let update = match subscription.next().now_or_never() {
            Some(update) => update.unwrap().unwrap(),
            None if id % 2 == 0 => next(&mut subscription),
            None => block_on(subscription.next()).unwrap().unwrap(),
        };
        assert_eq!(update.deserialize().unwrap(), [(id, 1)]);
    }
}

#[test]
fn an_error_ends_it_and_other_statements_are_refused() {
    let (_database, mut connection) = with_table();
    assert_fails(
        connection.subscribe("DROP TABLE t"),
        ErrorKind::Invalid,
        "SUBSCRIBE",
    );
    assert_fails(
        connection.execute_script("SUBSCRIBE TO t"),
        ErrorKind::Invalid,
        "script",
    );
    let mut subscription = connection
        .subscribe("SUBSCRIBE TO (SELECT 1 / id FROM t)")
        .unwrap();
    assert!(next(&mut subscription).is_last());
    connection.execute("INSERT INTO t VALUES (0)").unwrap();
    let failure = block_on(subscription.next()).unwrap();
    assert_fails(failure, ErrorKind::Execution, "division by zero");
    assert!(block_on(subscription.next()).is_none());
    assert_fails(
        subscription.recv(),
        ErrorKind::Execution,
        "division by zero",
    );
}
