//! A server that is backed up, and one whose disk fills.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::thread;

use postgres::{Client, NoTls};
use sluicedb_harness::{free_addresses, wait_until};

use super::Server;
use crate::home::Home;

#[test]
fn a_backup_under_writes_restores_whole_commits_and_right_views() {
    let (server, home) = (Server::with(&["--memory-limit=8MiB"]), Home::new());
    let connect = || Client::connect(&server.url("root"), NoTls).unwrap();
    let schema = "CREATE TABLE entries (id BIGSERIAL PRIMARY KEY, account INTEGER, amount INTEGER, pad TEXT);
        CREATE MATERIALIZED VIEW now WITH (mode = 'transactional') AS SELECT account, sum(amount) AS total FROM entries GROUP BY 1;
        CREATE MATERIALIZED VIEW later AS SELECT id, total FROM entries JOIN now USING (account) WHERE id % 50 = 0;
        CREATE ARCHIVE history (amount INTEGER);
        CREATE SINK recorder FROM (SELECT to_timestamp(id) AS ts, 'e' AS entity, amount FROM entries) WITH (connector = 'archive', archive = 'history')";
    connect().batch_execute(schema).unwrap();
    let (is_done, transfers) = (AtomicBool::new(false), AtomicU64::new(0));
    let backups = thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| {
                let mut client = connect();
                while !is_done.load(Ordering::SeqCst) {
                    let transfer = "INSERT INTO entries (account, amount, pad) VALUES (1, -1, repeat('x', 3000)), (2, 1, '')";
                    client.batch_execute(transfer).unwrap();
                    transfers.fetch_add(1, Ordering::SeqCst);
                }
            });
        }
        let backups = scope.spawn(|| {
            [30, 60, 90].map(|count| {
                wait_until("some transfers", || {
                    transfers.load(Ordering::SeqCst) >= count
                });
                (
                    transfers.load(Ordering::SeqCst),
                    home.run(&["backup", &server.url("root"), "kept"]).clean(),
                )
            })
        });
        let backups = backups.join();
        is_done.store(true, Ordering::SeqCst);
        backups.unwrap()
    });
    for (at, (acknowledged, line)) in backups.into_iter().enumerate() {
        let version: u64 = line.split([' ', ';']).nth(3).unwrap().parse().unwrap();
        // The second is a few commits before its point.
        let (until, least) = if at == 1 {
            (version - 4, acknowledged - 2)
        } else {
            (version, acknowledged)
        };
        let data = format!("back-{at}");
        home.run(&["restore", "kept", &data, "--until", &until.to_string()])
            .clean();
        let script = format!(
            "FLUSH; VERIFY now; VERIFY later;
             SELECT sum(amount) AS balance, count(*) >= 2 * {least} AS kept, count(*) <= (SELECT count(*) FROM history) AS recorded FROM entries"
        );
        assert_eq!(
            home.sql(&data, &script),
            "balance,kept,recorded 0,true,true"
        );
    }
    home.fails(
        &["backup", server.path("data").to_str().unwrap(), "other"],
        "through its server's URL",
    );
    home.fails(&["check", server.path("data").to_str().unwrap()], "is open");
    server.user("ada");
    home.fails(
        &["backup", &server.url("ada:pw"), "other"],
        "only a superuser may take a backup",
    );
}

#[test]
#[cfg(target_os = "linux")]
fn on_a_full_disk_it_answers_reads_and_goes_on_by_itself_once_there_is_room() {
    let home = Home::new();
    let Some(disk) = crate::faults::SmallDisk::mount(&home.path("disk")) else {
        return;
    };
    // It closes these and listens on them again, and no other test may take them in between.
    let [listen, http] = free_addresses().map(|own| own.to_string());
    let data = format!("{}/data", disk.path);
    let mut server = Server::with(&["--data", &data, "--listen", &listen, "--http", &http]);
    let url = server.url("root");
    let mut client = Client::connect(&url, NoTls).unwrap();
    let count = |client: &mut Client| {
        client
            .query_one("SELECT count(*) FROM t", &[])
            .map(|row| row.get::<_, i64>(0))
    };
    client
        .batch_execute("CREATE TABLE t (body TEXT); CREATE MATERIALIZED VIEW v AS SELECT * FROM t")
        .unwrap();
    disk.fill(1 << 20);
    let insert = "INSERT INTO t VALUES (repeat('x', 50000))";
    let acknowledged = (0..)
        .take_while(|_| client.batch_execute(insert).is_ok())
        .count() as i64;
    assert_eq!(server.request("/healthz", &[], None).0, 503);
    assert_eq!(count(&mut client).unwrap(), acknowledged);
    disk.free();
    wait_until("the server to listen again", || {
        server.log().matches("\"listening\"").count() == 2
    });
    assert_eq!(server.request("/healthz", &[], None).0, 200);
    let mut client = Client::connect(&url, NoTls).unwrap();
    client
        .batch_execute(&format!("{insert}; VERIFY v"))
        .unwrap();
    assert!((acknowledged + 1..=acknowledged + 2).contains(&count(&mut client).unwrap()));
    assert!(server.stop().success());
}
