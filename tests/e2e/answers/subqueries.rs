//! Subqueries in places where the generator seldom or never puts them.

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use super::suite::Suite;

const MODES: [&str; 2] = ["deferred", "transactional"];

#[test]
fn a_subquery_can_stand_anywhere() {
    let Some(mut suite) = Suite::start(include_str!("../../queries/subqueries.sql")) else {
        return;
    };
    for table in ["a", "b", "c"] {
        suite.run_on_both(&format!(
            "CREATE TABLE {table} (id INTEGER PRIMARY KEY, k INTEGER, v INTEGER)"
        ));
    }
    MODES.iter().for_each(|mode| suite.create_views(mode));
    suite.check_views(&MODES, "over empty tables");
    let mut random = StdRng::seed_from_u64(8);
    for round in 0..4 {
        for table in ["a", "b", "c"] {
            let mut value = || ["NULL", "0", "1", "1", "2", "3", "4"][random.random_range(0..7)];
            let row = |id| format!("({}, {}, {})", 10 * round + id, value(), value());
            let rows: Vec<String> = (0..10).map(row).collect();
            suite.run_on_both(&format!(
                "DELETE FROM {table} WHERE id % 4 <> {round}; INSERT INTO {table} VALUES {}",
                rows.join(", ")
            ));
        }
        suite.check_views(&MODES, &format!("in round {round}"));
        suite.check_one_off_queries();
    }
    suite.assert_all_results_changed();
    suite.verify_views("deferred");
}
