//! Random concurrent transactions leave the three modes of a query equal to PostgreSQL's answer.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use sluicedb::{Connection, Database, ErrorKind, Outcome, Subscription};
use sluicedb_harness::{DEADLINE, seed};

use super::{Reference, sorted};
use crate::support::{Row, Session};

const TABLES: &str = "
    CREATE TABLE items (id INTEGER PRIMARY KEY, team INTEGER, amount BIGINT);
    CREATE TABLE teams (id INTEGER PRIMARY KEY, name TEXT);
    CREATE TABLE visits (team INTEGER, note TEXT)";

const QUERIES: [&str; 22] = [
    "SELECT team, amount * 2 AS twice FROM items WHERE amount % 3 <> 0",
    "SELECT team, count(*) AS n, sum(amount) AS total, min(amount) AS low FROM items GROUP BY team",
    "SELECT count(*) AS n, max(amount) AS high FROM items",
    "SELECT i.id, t.name FROM items i JOIN teams t ON i.team = t.id",
    "SELECT t.name, count(v.team) AS n FROM teams t LEFT JOIN visits v ON v.team = t.id GROUP BY t.name",
    "SELECT a.id AS one, b.id AS other FROM items a JOIN items b ON a.team = b.team AND a.amount < b.amount",
    // Over an earlier view, whose mode is always transactional.
    "SELECT t.name, sum(v.n) AS n FROM now_1 v JOIN teams t ON v.team = t.id GROUP BY t.name",
    "SELECT team FROM items UNION ALL SELECT team FROM visits UNION ALL SELECT count(*)::int FROM teams",
    "SELECT amount % 11 AS rest FROM items EXCEPT SELECT id FROM teams INTERSECT SELECT team FROM visits",
    "SELECT id FROM items i WHERE amount > (SELECT min(amount) FROM items WHERE team = i.team) OR team NOT IN (SELECT team FROM visits)",
    "SELECT id, (SELECT count(*) FROM items WHERE team = t.id) AS n, EXISTS (SELECT 1 FROM visits WHERE team = t.id)::int AS seen FROM teams t",
    "SELECT team, id % 2 AS odd, sum(amount) AS total, bool_or(amount > 50)::int AS high FROM items GROUP BY ROLLUP (team, id % 2)",
    "SELECT count(*) AS n FROM (SELECT id FROM items UNION ALL SELECT id FROM teams) s",
    "SELECT id, amount FROM items ORDER BY amount DESC, id LIMIT 4 OFFSET 1",
    "SELECT team FROM visits ORDER BY team NULLS FIRST OFFSET 3",
    "SELECT DISTINCT ON (team) team, id FROM items ORDER BY team, amount DESC, id",
    "SELECT id, n FROM (SELECT id, rank() OVER (PARTITION BY team ORDER BY amount / 20) AS n FROM items) s WHERE n <= 2",
    "SELECT id, (SELECT amount FROM items WHERE team = t.id ORDER BY id DESC LIMIT 1) AS last FROM teams t",
    "SELECT id, sum(amount) OVER w AS total, lag(id) OVER w AS before FROM items WINDOW w AS (PARTITION BY team ORDER BY amount, id)",
    "SELECT t.id, s.amount FROM teams t LEFT JOIN LATERAL (SELECT amount FROM items WHERE team = t.id ORDER BY amount LIMIT 2) s ON true",
    "SELECT team, string_agg(id::text, ' ' ORDER BY amount, id) AS ids, bit_xor(amount) AS bits FROM items GROUP BY team",
    "SELECT team FROM visits EXCEPT ALL SELECT g FROM teams, generate_series(id, id + 1) g UNION ALL VALUES (-1)",
];

/// A commit's version, and statements that repeat it when commits run one after another.
type Commit = (u64, Vec<String>);

#[test]
fn concurrent_transactions_with_rollbacks_and_restarts_agree_with_postgresql() {
    let Some(mut reference) = Reference::start() else {
        return;
    };
    let (seed, dir) = (seed(5), tempfile::tempdir().unwrap());
    reference.run(TABLES).unwrap();
    let (mut conflicts, mut results) = (0, vec![Vec::new(); QUERIES.len()]);
    for round in 0..5 {
        let builder = Database::builder()
            .data_dir(dir.path())
            .workers(1 + round % 3);
        let database = builder.memory_limit(4 << 20).open().unwrap();
        let db = &mut database.connect();
        if round == 0 {
            db.execute_script(TABLES).unwrap();
        }
        let mut followers = Vec::new();
        let (commits, lost) = with_writers(&database, seed + 100 * round as u64, |is_over| {
            // Views are created and subscribed to while writers run. Some come only after a restart.
            for (number, query) in QUERIES.iter().enumerate().take(4 + 6 * round) {
                for (name, mode) in [("now", "transactional"), ("later", "deferred")] {
                    db.run(&format!(
                        "CREATE MATERIALIZED VIEW IF NOT EXISTS {name}_{number} WITH (mode = '{mode}') AS {query}"
                    ));
                }
                let targets = [
                    format!("({query})"),
                    format!("now_{number}"),
                    format!("later_{number}"),
                ];
                followers.push(targets.map(|target| Follower::new(db, &target)));
            }
            for number in (0..followers.len())
                .cycle()
                .take_while(|_| !is_over.load(Ordering::Relaxed))
            {
                db.run("BEGIN");
                let now = sorted(db.select(&format!("SELECT * FROM now_{number}")));
                assert_eq!(now, sorted(db.select(QUERIES[number])), "view {number}");
                assert_eq!(
                    now,
                    sorted(db.select(&format!("SELECT * FROM later_{number}"))),
                    "view {number}"
                );
                db.run("COMMIT");
            }
        });
        conflicts += lost;
        for statement in commits.iter().flat_map(|(_, statements)| statements) {
            reference.run(statement).unwrap();
        }
        for table in ["items", "teams", "visits"].map(|table| format!("SELECT * FROM {table}")) {
            assert_eq!(
                sorted(db.select(&table)),
                reference.run(&table).unwrap().0,
                "{table}"
            );
        }
        for (number, followers) in followers.iter_mut().enumerate() {
            reference
                .run(&format!(
                    "CREATE OR REPLACE VIEW now_{number} AS {}",
                    QUERIES[number]
                ))
                .unwrap();
            let expected = reference.run(QUERIES[number]).unwrap().0;
            for view in ["now", "later"].map(|name| format!("SELECT * FROM {name}_{number}")) {
                assert_eq!(
                    sorted(db.select(&view)),
                    expected,
                    "{view} in round {round}"
                );
            }
            followers
                .iter_mut()
                .for_each(|follower| follower.assert_reaches(&expected));
            results[number].push(expected);
        }
    }
    assert!(conflicts > 0, "no transactions met");
    for mut results in results {
        results.dedup();
        assert!(results.len() > 1, "a query's result never changed");
    }
}

/// Returns the commits in order, and the number of conflicts. `meanwhile` is told when they are over.
fn with_writers(
    database: &Database,
    seed: u64,
    meanwhile: impl FnOnce(&AtomicBool),
) -> (Vec<Commit>, usize) {
    let is_over = AtomicBool::new(false);
    let outcomes = thread::scope(|scope| {
        let all = scope.spawn(|| {
            let writer = |number| {
                let (mut db, mut random) =
                    (database.connect(), StdRng::seed_from_u64(seed + number));
                thread::spawn(move || {
                    (0..30)
                        .map(|_| transact(&mut db, &mut random))
                        .collect::<Vec<_>>()
                })
            };
            let ended: Vec<_> = [0, 1, 2, 3]
                .map(writer)
                .into_iter()
                .map(|own| own.join())
                .collect();
            is_over.store(true, Ordering::Relaxed);
            ended
        });
        meanwhile(&is_over);
        all.join().unwrap()
    });
    let outcomes: Vec<_> = outcomes.into_iter().flat_map(Result::unwrap).collect();
    let conflicts = outcomes.iter().filter(|outcome| outcome.is_err()).count();
    let mut commits: Vec<Commit> = outcomes.into_iter().flatten().flatten().collect();
    commits.sort();
    (commits, conflicts)
}

/// Fails only by a conflict.
fn transact(db: &mut Connection, random: &mut StdRng) -> sluicedb::Result<Option<Commit>> {
    if random.random_bool(0.2) {
        let (version, replay) = write(db, random).unwrap_or_default();
        return Ok(version.map(|version| (version, Vec::from_iter(replay))));
    }
    db.run("BEGIN");
    let mut statements = Vec::new();
    for _ in 0..random.random_range(1..5) {
        db.run("SAVEPOINT s");
        match write(db, random).filter(|_| random.random_bool(0.85)) {
            Some((_, replay)) => statements.extend(replay),
            None => db.run("ROLLBACK TO s"),
        }
    }
    if random.random_bool(0.3) {
        let is_there = "SELECT 1 FROM system.views WHERE name = 'now_3' AND name NOT IN (SELECT name FROM system.builds)";
        if !db.select(is_there).is_empty() {
            assert_eq!(
                sorted(db.select("SELECT * FROM now_3")),
                sorted(db.select(QUERIES[3]))
            );
        }
    }
    if random.random_bool(0.15) {
        db.run("ROLLBACK");
        return Ok(None);
    }
    let committed = db
        .execute("COMMIT")
        .inspect_err(|error| assert!(error.is_retryable(), "{error}"))?;
    Ok(committed.version().map(|version| (version, statements)))
}

/// Runs a random write. Gives its version, and a statement that has the same effect even if other
/// rows have come since the snapshot. None if a key was taken.
fn write(db: &mut Connection, random: &mut StdRng) -> Option<(Option<u64>, Option<String>)> {
    let (id, team, amount) = (
        random.random_range(0..30),
        random.random_range(0..7),
        random.random_range(-9..50),
    );
    let nullable = if team == 6 {
        "NULL".to_owned()
    } else {
        team.to_string()
    };
    let (action, condition) = match random.random_range(0..12) {
        0 | 1 => (
            format!("INSERT INTO items VALUES ({id}, {nullable}, {amount})"),
            None,
        ),
        2 | 3 => (
            format!(
                "INSERT INTO items VALUES ({id}, {nullable}, {amount}) ON CONFLICT (id) DO UPDATE SET amount = items.amount + excluded.amount"
            ),
            None,
        ),
        4 => (
            format!(
                "INSERT INTO teams VALUES ({team}, 'n{}') ON CONFLICT DO NOTHING",
                id % 4
            ),
            None,
        ),
        5 => (
            format!("INSERT INTO visits VALUES ({nullable}, 'a'), ({nullable}, 'a')"),
            None,
        ),
        6 => (
            format!("UPDATE items SET team = {nullable}"),
            Some(format!("id = {id}")),
        ),
        7 => (
            "UPDATE items SET amount = amount + 1".to_owned(),
            Some(format!("team = {team}")),
        ),
        8 => (
            format!("UPDATE items SET id = {}", amount.max(0) % 30),
            Some(format!("id = {id}")),
        ),
        9 => (
            format!("UPDATE teams SET name = 'n{}'", id % 4),
            Some(format!("id = {team}")),
        ),
        10 => (
            "DELETE FROM items".to_owned(),
            Some(format!("id BETWEEN {id} AND {id} + 1")),
        ),
        _ => ("DELETE FROM teams".to_owned(), Some(format!("id = {team}"))),
    };
    let sql = condition.as_ref().map_or(action.clone(), |own| {
        format!("{action} WHERE {own} RETURNING id")
    });
    let outcome = match db.execute(&sql) {
        Err(error) if error.kind() == ErrorKind::Constraint => return None,
        outcome => outcome.unwrap_or_else(|error| panic!("{sql}: {error}")),
    };
    let (version, has_written) = (outcome.version(), outcome.row_count() > 0);
    let replay = match outcome {
        Outcome::Rows(rows) if !action.contains("SET id") => {
            let ids: Vec<String> = rows.deserialize().unwrap();
            format!("{action} WHERE id IN ({})", ids.join(", "))
        }
        _ => sql,
    };
    Some((version, has_written.then_some(replay)))
}

/// Adds up a subscription's changes.
struct Follower {
    subscription: Subscription,
    copies: BTreeMap<Row, i64>,
    version: Option<u64>,
    target: String,
}

impl Follower {
    fn new(db: &mut Connection, target: &str) -> Self {
        Self {
            subscription: db
                .subscribe(format!("SUBSCRIBE TO {target}").as_str())
                .unwrap(),
            copies: BTreeMap::new(),
            version: None,
            target: target.to_owned(),
        }
    }

    fn assert_reaches(&mut self, expected: &[Row]) {
        loop {
            let copies = self.copies.iter();
            let rows: Vec<Row> = copies
                .flat_map(|(row, &count)| vec![row.clone(); count as usize])
                .collect();
            let patience = if rows == expected {
                Duration::from_millis(5)
            } else {
                DEADLINE
            };
            if !self.take_version(patience) {
                return assert_eq!(rows, expected, "{}", self.target);
            }
        }
    }

    fn take_version(&mut self, mut patience: Duration) -> bool {
        while let Some(update) = self.subscription.recv_timeout(patience).unwrap() {
            assert!(
                Some(update.version()) > self.version,
                "a version came twice"
            );
            for (row, diff) in update.deserialize::<Row>().unwrap() {
                *self.copies.entry(row).or_default() += diff;
            }
            if update.is_last() {
                assert!(
                    self.copies.values().all(|&count| count >= 0),
                    "{}",
                    self.target
                );
                self.version = Some(update.version());
                return true;
            }
            patience = DEADLINE;
        }
        false
    }
}
