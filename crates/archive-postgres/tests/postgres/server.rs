use std::time::Duration;

use chrono::{DateTime, Utc};
use sluicedb_archive::{
    AggregateQuery, Aggregation, Archives, Buckets, Column, ColumnType, ComputedColumn, Definition,
    Function, Health, Point, Repository, Rollup, RowQuery, Scope, State,
};
use sluicedb_archive_postgres::PostgresArchives;
use sluicedb_harness::{DEADLINE, Postgres};
use tokio_postgres::{Client, NoTls};

fn tenant(url: &str) -> Archives {
    PostgresArchives::new(url).unwrap().tenant("t").unwrap()
}

fn meters() -> Definition {
    Definition::raw("m").column(Column::new("v", ColumnType::Integer))
}

async fn start() -> Option<(Postgres, Client, Archives)> {
    let server = Postgres::available().then(Postgres::start)?;
    let (client, connection) = tokio_postgres::connect(&server.url(), NoTls).await.unwrap();
    tokio::spawn(connection);
    let archives = tenant(&server.url());
    archives.ensure_database_created().await.unwrap();
    Some((server, client, archives))
}

async fn until(client: &Client, condition: &str) {
    let wait = async {
        while !client
            .query_one(condition, &[])
            .await
            .unwrap()
            .get::<_, bool>(0)
        {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(DEADLINE, wait).await.expect(condition);
}

#[tokio::test]
async fn two_programs_share_an_archive_and_its_rollup() {
    let Some((server, _, first)) = start().await else {
        return;
    };
    let second = tenant(&server.url());
    let sum = || Aggregation::new(Function::Sum, "v");
    let rollup = Rollup::new(Buckets::fixed(Duration::from_secs(10)))
        .source("m")
        .aggregate(sum());
    first.ensure_archive_created(&meters()).await.unwrap();
    second
        .ensure_archive_created(&Definition::rollup("r", rollup))
        .await
        .unwrap();
    let work = async |archives: &Archives, entity: &str| {
        for second in 0..40 {
            let time = DateTime::from_timestamp(second, 0).unwrap();
            archives
                .insert("m", &Point::new(entity, time).with("v", 1))
                .await
                .unwrap();
            archives.settle("r").await.unwrap();
            let own = AggregateQuery::new(Scope::all().entities([entity])).aggregate(sum());
            let found = archives.aggregate("r", &own).await.unwrap();
            assert_eq!(found.column("v_sum").unwrap(), [(second + 1).into()]);
        }
    };
    tokio::join!(work(&first, "a"), work(&second, "b"));
}

#[tokio::test]
async fn states_and_health_follow_the_server() {
    let Some((_server, client, archives)) = start().await else {
        return;
    };
    client
        .batch_execute("CREATE TABLE sluice_t.a_m ()")
        .await
        .unwrap();
    assert!(archives.ensure_archive_created(&meters()).await.is_err());
    assert_eq!(archives.status("m").await.unwrap().state, State::Failed);
    client
        .batch_execute("DROP TABLE sluice_t.a_m")
        .await
        .unwrap();
    archives.retry("m").await.unwrap();
    archives
        .insert("m", &Point::new("a", Utc::now()).with("v", 7))
        .await
        .unwrap();
    let stored = client
        .query_one("SELECT v FROM sluice_t.a_m", &[])
        .await
        .unwrap();
    assert_eq!(stored.get::<_, i32>(0), 7);

    let ours = "FROM pg_stat_activity WHERE application_name = 'sluicedb'";
    client
        .batch_execute(&format!("SELECT pg_terminate_backend(pid) {ours}"))
        .await
        .unwrap();
    until(&client, &format!("SELECT count(*) = 0 {ours}")).await;
    client
        .batch_execute("DROP TABLE sluice_t.a_m")
        .await
        .unwrap();
    assert_eq!(
        archives.stats(&["m"]).await.unwrap()["m"].health,
        Health::Critical
    );
    archives.delete_archive("m").await.unwrap();
}

#[tokio::test]
async fn a_dropped_call_stops_in_the_server() {
    let Some((_server, client, archives)) = start().await else {
        return;
    };
    archives.ensure_archive_created(&meters()).await.unwrap();
    client
        .batch_execute("BEGIN; LOCK sluice_t.a_m")
        .await
        .unwrap();
    let point = Point::new("a", Utc::now());
    tokio::select! {
        outcome = archives.insert("m", &point) => panic!("{outcome:?}"),
        () = until(&client, "SELECT count(*) = 1 FROM pg_locks WHERE NOT granted") => {}
    }
    until(
        &client,
        "SELECT count(*) = 0 FROM pg_locks WHERE NOT granted",
    )
    .await;
    client.batch_execute("COMMIT").await.unwrap();
    assert_eq!(
        archives
            .query("m", &RowQuery::new(Scope::all()))
            .await
            .unwrap()
            .total,
        0
    );
}

#[tokio::test]
async fn logins_are_encrypted_as_asked_and_no_error_shows_the_password() {
    let Some((server, client, _)) = start().await else {
        return;
    };
    let url = |password: &str, mode: &str| {
        let url = server
            .url()
            .replace("postgres@", &format!("ann:{password}@"));
        format!("{url}?sslmode={mode}")
    };
    let refusal = async |url: String| {
        let error = match PostgresArchives::new(&url) {
            Ok(all) => all.tenant("t").unwrap().list().await.unwrap_err(),
            Err(error) => error,
        };
        assert!(!format!("{error} {error:?}").contains("s3cret"), "{error}");
        error.to_string()
    };
    assert!(
        refusal(url("s3cret", "require"))
            .await
            .contains("does not support TLS")
    );
    for statement in [
        "CREATE ROLE ann SUPERUSER LOGIN PASSWORD 's3cret'",
        "COPY (SELECT) TO PROGRAM 'cat >/dev/null; umask 077; echo hostssl all all all scram-sha-256 >pg_hba.conf;
         openssl req -x509 -nodes -subj /CN=localhost -keyout server.key -out server.crt'",
        "ALTER SYSTEM SET ssl = on",
        "SELECT pg_reload_conf()",
    ] {
        client.batch_execute(statement).await.unwrap();
    }
    until(&client, "SELECT current_setting('ssl') = 'on'").await;
    for mode in ["prefer", "require"] {
        tenant(&url("s3cret", mode)).list().await.unwrap();
    }
    assert!(
        refusal(url("s3cret", "verify-full"))
            .await
            .contains("certificate")
    );
    assert!(
        refusal(url("s3cret2", "require"))
            .await
            .contains("password authentication failed")
    );
    assert!(
        refusal(url("x", "require&s3cret=1"))
            .await
            .contains("can't be read")
    );
}

#[tokio::test]
async fn a_change_of_formula_waits_for_a_reader_and_lets_inserts_pass() {
    let Some((_server, client, archives)) = start().await else {
        return;
    };
    archives.ensure_archive_created(&meters()).await.unwrap();
    archives
        .add_computed_column("m", &ComputedColumn::new("x", ColumnType::Integer, "v"))
        .await
        .unwrap();
    archives
        .add_pending_computed_column_storage("m", "x", "-v")
        .await
        .unwrap();
    client
        .batch_execute("BEGIN; SELECT FROM sluice_t.a_m")
        .await
        .unwrap();
    let meanwhile = async {
        until(
            &client,
            "SELECT count(*) = 1 FROM pg_locks WHERE NOT granted",
        )
        .await;
        archives
            .insert("m", &Point::new("a", Utc::now()).with("v", 7))
            .await
            .unwrap();
        assert!(archives.tick().await.unwrap().is_empty());
        client.batch_execute("COMMIT").await.unwrap();
    };
    tokio::join!(archives.backfill_computed_column("m", "x"), meanwhile)
        .0
        .unwrap();
    let rows = archives
        .query("m", &RowQuery::new(Scope::all()))
        .await
        .unwrap();
    assert_eq!(rows.column("x").unwrap(), [(-7).into()]);
}
