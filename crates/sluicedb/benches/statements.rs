//! Prepared lookups and one-row updates under a view of each mode, in memory.

#![allow(missing_docs, reason = "criterion's macros make public functions")]

use criterion::{Criterion, criterion_group, criterion_main};
use sluicedb::Database;

fn statements(criterion: &mut Criterion) {
    for mode in ["transactional", "deferred"] {
        let mut connection = Database::in_memory().unwrap().connect();
        let script = format!(
            "CREATE TABLE orders (id BIGINT PRIMARY KEY, shop BIGINT, amount INTEGER);
             INSERT INTO orders SELECT n, n % 100, 1 FROM generate_series(1, 10000) AS g (n);
             CREATE MATERIALIZED VIEW revenue WITH (mode = '{mode}') AS
                 SELECT shop, sum(amount) AS total FROM orders GROUP BY shop"
        );
        connection.execute_script(&script).unwrap();
        let lookup = connection
            .prepare("SELECT total FROM revenue WHERE shop = $1")
            .unwrap();
        let update = connection
            .prepare("UPDATE orders SET amount = amount + 1 WHERE id = $1")
            .unwrap();

        let (mut group, mut total) = (criterion.benchmark_group(mode), 100);
        for (name, writes) in [("look up", false), ("update, then look up", true)] {
            group.bench_function(name, |b| {
                b.iter(|| {
                    if writes {
                        connection.execute_with(&update, [7]).unwrap();
                        total += 1;
                    }
                    assert_eq!(connection.query_one::<i64>(&lookup, [7]).unwrap(), total);
                })
            });
        }
        group.finish();
    }
}

criterion_group!(benches, statements);
criterion_main!(benches);
