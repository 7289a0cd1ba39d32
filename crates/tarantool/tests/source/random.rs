//! A seeded workload over every request type and update operation.

use std::collections::BTreeSet;

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use sluicedb_connector::Progress;
use sluicedb_harness::{Tarantool, seed};
use sluicedb_xlog::msgpack::Cursor;
use sluicedb_xlog::{Follower, Request, VClock};

use crate::engine::Engine;
use crate::judge::{server, tuples};

const WORKLOAD: &str = include_str!("workload.lua");

#[test]
fn tables_equal_their_spaces_through_restarts_on_both_sides() {
    let builder = Tarantool::builder()
        .cfg("wal_max_size", 100_000)
        .cfg("checkpoint_count", 100);
    let mut server = server!(builder.cfg("log_level", 1));
    let mut random = StdRng::seed_from_u64(seed(7));
    let spaces = server.eval(WORKLOAD);
    let mut engine = Engine::over(server.dir());
    for round in 0..60 {
        server.eval(&format!(
            "math.randomseed({}) run(250)",
            random.random::<u32>()
        ));
        match round % 20 {
            5 => drop(server.eval("box.snapshot()")),
            10 | 15 => {
                if round % 20 == 10 {
                    server.kill();
                }
                server.restart();
                server.eval(WORKLOAD);
            }
            _ => {}
        }
        engine.tables.capacity = Some(random.random_range(20..200));
        engine.mark().unwrap();
        while engine.read().unwrap() == Progress::Behind {
            if random.random_ratio(1, 6) {
                engine.restart();
            }
        }
        for space in spaces.as_array().unwrap() {
            let space = space.as_str().unwrap();
            let (ours, theirs) = (engine.tuples(space), tuples(&server, space));
            let only = |of: &[String], other: &[String]| -> Vec<String> {
                of.iter()
                    .filter(|tuple| !other.contains(tuple))
                    .cloned()
                    .collect()
            };
            assert!(
                ours == theirs,
                "round {round}, {space}: ours {:#?}, theirs {:#?}",
                only(&ours, &theirs),
                only(&theirs, &ours)
            );
        }
    }
    assert_eq!(logged_kinds(&server).len(), 5 + 2 * 9 + 2);
}

/// The request types, the operations of UPDATE and of UPSERT, and requests by a secondary key.
fn logged_kinds(server: &Tarantool) -> BTreeSet<String> {
    let mut kinds = BTreeSet::new();
    let mut log = Follower::open(server.dir(), VClock::new()).unwrap();
    while let Some(transaction) = log.poll().unwrap() {
        for row in transaction.rows().filter(|row| row.row_type.is_dml()) {
            let dml = row.dml().unwrap();
            kinds.insert(format!("{} by index {}", row.row_type, dml.index_id));
            if let Request::Update { ops, .. } | Request::Upsert { ops, .. } = dml.request {
                let mut operations = Cursor::new(ops);
                for _ in 0..operations.read_array_len().unwrap() {
                    let code = operations.read_raw().unwrap()[2];
                    kinds.insert(format!("{} {}", row.row_type, char::from(code)));
                }
            }
        }
    }
    kinds
}
