//! Right answers while members are killed and links are cut.

use std::collections::BTreeMap;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{fs, thread};

use rand::rngs::StdRng;
use rand::seq::index::sample;
use rand::{Rng, SeedableRng};
use sluicedb::serving::{Membership, Roster};
use sluicedb::{Builder, Database};
use sluicedb_harness::{Postgres, seed, wait_until};
use sluicedb_tests::fuzz::{Campaign, Venue};

use super::network::{MEMBERS, Network};
use super::testbed::{SECRET, Testbed, connect, text, try_text};

const UNAVAILABLE: &str = "57P03 the cluster is not whole: ";

/// Kills a member from `first` on, or cuts a link, and then mends it. A long cut outlasts the heartbeats.
fn disturb(testbed: &Mutex<Testbed>, first: usize, random: &mut StdRng) {
    thread::sleep(Duration::from_millis(random.random_range(300..1500)));
    let mut testbed = testbed.lock().unwrap();
    if random.random_ratio(1, 4) {
        let pair = sample(random, MEMBERS, 2).into_vec().try_into().unwrap();
        testbed.set_cut(pair, true);
        thread::sleep(Duration::from_millis(if random.random() {
            4000
        } else {
            300
        }));
        testbed.set_cut(pair, false);
    } else {
        let member = random.random_range(first..MEMBERS);
        testbed.kill(member);
        testbed.start(member);
    }
}

/// Process 0 is the fuzzer itself.
struct Members {
    testbed: Mutex<Testbed>,
    case_started: Mutex<Instant>,
}

impl Members {
    /// On a busy machine a step may need more time than there is between two faults, and never end.
    /// So they come ever more rarely once a case is slow. One that hangs still meets its deadline.
    fn respite(&self) -> Duration {
        let spent = self.case_started.lock().unwrap().elapsed();
        spent.saturating_sub(Duration::from_secs(30)) / 8
    }
}

impl Venue for Members {
    fn open(&self, builder: Builder, is_new: bool) -> sluicedb::Result<Database> {
        let mut testbed = self.testbed.lock().unwrap();
        *self.case_started.lock().unwrap() = Instant::now();
        for member in (1..MEMBERS).filter(|_| is_new) {
            testbed.kill(member);
            _ = fs::remove_dir_all(testbed.path(member, "data"));
            testbed.start(member);
        }
        let roster = Roster::new(
            &testbed.network.addresses,
            0,
            Some(SECRET),
            env!("CARGO_PKG_VERSION"),
        );
        builder
            .cluster(Membership {
                roster: Arc::new(roster.unwrap()),
                staying: MEMBERS,
            })
            .open()
    }
}

#[test]
fn random_views_equal_postgresqls_answers() {
    if !Postgres::available() {
        return;
    }
    let start = || {
        // Its port is in another namespace, but a file is in all.
        let folder = tempfile::tempdir().unwrap();
        fs::set_permissions(&folder, fs::Permissions::from_mode(0o777)).unwrap();
        let server = Postgres::start_with(&[&format!(
            "unix_socket_directories={}",
            folder.path().display()
        )]);
        let url = server.url().replace(
            "127.0.0.1",
            &folder.path().to_str().unwrap().replace('/', "%2F"),
        );
        ((server, folder), url)
    };
    Network::isolate(start, |network, url| {
        let (mut testbed, seed) = (Testbed::new(network), seed(1300));
        (1..MEMBERS).for_each(|own| testbed.start(own));
        let members = Arc::new(Members {
            testbed: Mutex::new(testbed),
            case_started: Mutex::new(Instant::now()),
        });
        let campaign = Campaign {
            seed,
            queries: std::env::var("SLUICEDB_QUERIES").map_or(100, |own| own.parse().unwrap()),
            findings: 1,
            jobs: 1,
            shrinks_refusals: false,
            skips_repeats: true,
            tamper: None,
            venue: Some(members.clone()),
        };
        let (mut random, mut faults) = (StdRng::seed_from_u64(seed), 0);
        let report = thread::scope(|scope| {
            let fuzzer = scope.spawn(|| campaign.run(url, |_| {}));
            while !fuzzer.is_finished() {
                thread::sleep(members.respite());
                disturb(&members.testbed, 1, &mut random);
                faults += 1;
            }
            fuzzer.join().unwrap()
        });
        // A case that hangs keeps the testbed, whose members would keep this test from ending.
        (1..MEMBERS).for_each(|own| members.testbed.lock().unwrap().kill(own));
        println!("{faults} faults\n{report}");
        assert!(report.findings.is_empty(), "{}", report.findings.concat());
        assert!(report.queries >= campaign.queries && faults > 0);
    });
}

const BANK: &str = "
    CREATE TABLE accounts (id INTEGER PRIMARY KEY, balance BIGINT);
    INSERT INTO accounts SELECT n, 100 FROM generate_series(0, 99) AS g (n);
    CREATE TABLE transfers (id BIGINT PRIMARY KEY, payer INTEGER, payee INTEGER, amount BIGINT);
    CREATE SOURCE numbers (n BIGINT) WITH (connector = 'file', path = 'numbers.csv', header = false);
    CREATE MATERIALIZED VIEW banks AS SELECT id % 10 AS bank, sum(balance) AS total FROM accounts GROUP BY 1;
    CREATE MATERIALIZED VIEW flows AS SELECT a.id % 10 AS bank, sum(CASE WHEN a.id = t.payee THEN amount ELSE -amount END) AS net
        FROM accounts a JOIN (SELECT *, payer AS party FROM transfers UNION ALL SELECT *, payee FROM transfers) t ON t.party = a.id GROUP BY 1;
    CREATE MATERIALIZED VIEW everything AS SELECT sum(total) AS total FROM banks;
    CREATE MATERIALIZED VIEW seen AS SELECT n, count(*) AS times FROM numbers GROUP BY n;
    CREATE SINK receipts FROM (SELECT id, count(*) AS times FROM transfers GROUP BY id) WITH (connector = 'file', path = 'receipts')";

/// The money, and the banks whose total is not what the transfers make it, as one epoch has them on all members.
const AUDIT: &str = "SELECT (SELECT total FROM everything), sum(total), count(*) FILTER (WHERE total <> 1000 + coalesce(net, 0)),
    (SELECT count(*) FROM seen WHERE times <> 1) FROM banks LEFT JOIN flows USING (bank)";

#[test]
fn transfers_are_never_seen_in_part_and_count_once() {
    Network::isolate(Default::default as fn() -> ((), String), |network, _| {
        let (mut testbed, seed) = (Testbed::new(network), seed(13));
        let mut numbers = fs::File::create(testbed.path(0, "numbers.csv")).unwrap();
        numbers.write_all(b"0\n").unwrap();
        text(&mut testbed.start_all(MEMBERS), BANK);
        let (url, testbed) = (testbed.url.clone(), Mutex::new(testbed));
        let (is_over, audits) = (AtomicBool::new(false), AtomicUsize::new(0));
        let write = || {
            let (mut client, mut random, mut id) = (connect(&url), StdRng::seed_from_u64(seed), 1);
            while !is_over.load(Ordering::Acquire) {
                let (payer, amount) = (random.random_range(0..100), random.random_range(1..50));
                let payee = (payer + random.random_range(1..100)) % 100;
                let script = format!(
                    "BEGIN; INSERT INTO transfers VALUES ({id}, {payer}, {payee}, {amount});
                     UPDATE accounts SET balance = balance - {amount} WHERE id = {payer};
                     UPDATE accounts SET balance = balance + {amount} WHERE id = {payee}; COMMIT"
                );
                // One whose answer was lost may have been committed. No other member is needed.
                while let Err(cause) = try_text(&mut client, &script) {
                    client = connect(&url);
                    if cause.starts_with("23505") {
                        break;
                    }
                    assert!(cause.starts_with("lost"), "{cause}");
                }
                numbers.write_all(format!("{id}\n").as_bytes()).unwrap();
                id += 1;
            }
            id - 1
        };
        let audit = || {
            let mut client = connect(&url);
            while !is_over.load(Ordering::Acquire) {
                match try_text(&mut client, AUDIT) {
                    Ok(found) => {
                        assert_eq!(found, "10000,10000,0,0");
                        audits.fetch_add(1, Ordering::Release);
                    }
                    Err(cause) if cause.starts_with("lost") => client = connect(&url),
                    Err(cause) => assert!(
                        cause.starts_with(UNAVAILABLE) && cause.contains("member"),
                        "{cause}"
                    ),
                }
                thread::sleep(Duration::from_millis(20));
            }
        };
        let transfers = thread::scope(|scope| {
            let (writer, auditor) = (scope.spawn(write), scope.spawn(audit));
            let harm = || {
                let mut random = StdRng::seed_from_u64(seed);
                for _ in 0..std::env::var("SLUICEDB_FAULTS").map_or(12, |own| own.parse().unwrap())
                {
                    disturb(&testbed, 0, &mut random);
                    let before = audits.load(Ordering::Acquire);
                    if random.random() {
                        wait_until("an audit", || {
                            audits.load(Ordering::Acquire) > before || auditor.is_finished()
                        });
                    }
                }
            };
            let harmed = std::panic::catch_unwind(std::panic::AssertUnwindSafe(harm));
            is_over.store(true, Ordering::Release);
            harmed.unwrap();
            writer.join().unwrap()
        });
        let testbed = testbed.into_inner().unwrap();
        let mut client = testbed.connect();
        wait_until("a FLUSH", || {
            try_text(&mut client, "FLUSH")
                .inspect_err(|own| assert!(own.starts_with(UNAVAILABLE), "{own}"))
                .is_ok()
        });
        println!("{transfers} transfers, {audits:?} audits");
        assert_eq!(text(&mut client, AUDIT), "10000,10000,0,0");
        let counts = "VERIFY banks; VERIFY flows; VERIFY seen; SELECT count(*) FROM transfers; SELECT max(n), count(*) - 1 FROM seen";
        assert_eq!(
            text(&mut client, counts),
            format!("{transfers} {transfers},{transfers}")
        );
        let mut receipts = BTreeMap::new();
        for file in fs::read_dir(testbed.path(0, "receipts"))
            .unwrap()
            .map(|own| own.unwrap().path())
        {
            for line in fs::read_to_string(&file)
                .unwrap()
                .lines()
                .filter(|_| file.extension().is_some_and(|own| own == "ndjson"))
            {
                let row: serde_json::Value = serde_json::from_str(line).unwrap();
                *receipts.entry(row["id"].as_i64().unwrap()).or_insert(0) += 1;
            }
        }
        assert!(receipts.into_iter().eq((1..=transfers).map(|id| (id, 1))));
    });
}

/// Its state is several times the cache, and each statement makes many steps.
#[test]
fn a_kill_in_a_fill_a_replace_a_large_transaction_or_a_move_loses_nothing() {
    let (mut testbed, mut random) = (
        Testbed::new(Network::loopback()),
        StdRng::seed_from_u64(seed(7)),
    );
    testbed.memory_limit = "2MiB";
    let mut client = testbed.start_all(2);
    let wide = |factor: u8| {
        format!(
            "CREATE OR REPLACE MATERIALIZED VIEW wide AS SELECT a.id, a.n * {factor} AS n, b.body FROM t a JOIN t b ON a.id = 10001 - b.id"
        )
    };
    text(
        &mut client,
        "CREATE TABLE t (id BIGINT PRIMARY KEY, n BIGINT, body TEXT);
        INSERT INTO t SELECT n, 1, repeat(md5(n::text), 5) FROM generate_series(1, 10000) AS g (n)",
    );
    let above = "CREATE MATERIALIZED VIEW above AS SELECT id % 100 AS part, sum(n) AS n, max(body) FROM wide GROUP BY 1";
    let check = |client: &mut postgres::Client, view: &str, total: u32| {
        wait_until("a FLUSH", || {
            try_text(client, "FLUSH")
                .inspect_err(|own| assert!(own.starts_with(UNAVAILABLE), "{own}"))
                .is_ok()
        });
        assert_eq!(
            text(client, &format!("SELECT sum(n) FROM {view}")),
            total.to_string()
        );
    };
    for (statement, view, total) in [
        (&*wide(1), "wide", 10_000),
        (above, "above", 10_000),
        (&wide(2), "above", 20_000),
        ("UPDATE t SET n = 3", "above", 60_000),
    ] {
        thread::scope(|scope| {
            scope.spawn(|| text(&mut client, statement));
            for _ in 0..3 {
                thread::sleep(Duration::from_millis(random.random_range(100..700)));
                testbed.kill(1);
                testbed.start(1);
            }
        });
        check(&mut client, view, total);
    }
    testbed.stop_all();
    testbed.listed = 3;
    (0..3).for_each(|own| testbed.start(own));
    let member = random.random_range(0..3);
    wait_until("the move", || testbed.log(0).contains("from=2 to=3"));
    thread::sleep(Duration::from_millis(random.random_range(0..30)));
    testbed.kill(member);
    testbed.start(member);
    let mut client = testbed.whole();
    text(&mut client, "UPDATE t SET n = 4 WHERE id % 2 = 0");
    check(&mut client, "above", 70_000);
}
