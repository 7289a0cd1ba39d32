//! The 22 queries of TPC-H, through inserts, an update and deletes.

use tpchgen::distribution::Distributions;
use tpchgen::generators::{
    CustomerGenerator, LineItemGenerator, NationGenerator, OrderGenerator, PartGenerator,
    PartSuppGenerator, RegionGenerator, SupplierGenerator,
};
use tpchgen::text::TextPool;

use super::suite::{Suite, inserts};

/// 1,500 orders, with about 6,000 lines.
const SCALE: f64 = 0.001;

const DELETES: &str = "BEGIN;
    DELETE FROM lineitem WHERE l_orderkey % 3 = 0 OR l_linenumber = 2;
    DELETE FROM orders WHERE o_orderkey % 3 = 0 OR o_custkey % 10 = 1;
    DELETE FROM customer WHERE c_custkey % 7 = 0;
    DELETE FROM partsupp WHERE ps_availqty % 4 = 0;
    DELETE FROM part WHERE p_partkey % 11 = 0;
    DELETE FROM supplier WHERE s_suppkey = 8;
    COMMIT";

#[test]
fn all_queries_are_right_after_inserts_and_after_deletes() {
    let Some(mut suite) = Suite::start(include_str!("../../queries/tpch/queries.sql")) else {
        return;
    };
    assert_eq!(suite.queries.len(), 22);
    suite.run_on_both(include_str!("../../queries/tpch/schema.sql"));
    let tables = tables();
    let insert_half = |suite: &mut Suite, half: usize| {
        let of_table = |(name, rows): &(&str, Vec<Vec<String>>)| {
            let rows: Vec<_> = rows.iter().skip(half).step_by(2).cloned().collect();
            inserts(name, &rows)
        };
        let statements: String = tables.iter().map(of_table).collect();
        suite.run_on_both(&format!("BEGIN; {statements} COMMIT"));
    };
    let modes = ["deferred", "transactional"];

    suite.create_views("deferred");
    insert_half(&mut suite, 0);
    suite.create_views("transactional");
    suite.check_views(&modes, "over half of the rows");
    insert_half(&mut suite, 1);
    // At this scale the generator gives no supplier the complaints that q16 looks for.
    suite.run_on_both(
        "UPDATE supplier SET s_comment = 'Customer has Complaints' WHERE s_suppkey = 3",
    );
    suite.check_views(&modes, "after inserts");
    suite.assert_all_results_changed();
    suite.check_one_off_queries();

    suite.run_on_both(DELETES);
    suite.check_views(&modes, "after deletes");
    suite.assert_all_results_changed();
    suite.verify_views("deferred");
}

fn tables() -> [(&'static str, Vec<Vec<String>>); 8] {
    let words = Distributions::static_default();
    // The default pool has 300 MiB.
    let text = &TextPool::new(1 << 18, words);
    macro_rules! scaled {
        ($generator:ident) => {
            rows($generator::new_with_distributions_and_text_pool(SCALE, 1, 1, words, text).iter())
        };
    }
    let mut partsupp = rows(PartSuppGenerator::new_with_text_pool(SCALE, 1, 1, text).iter());
    // With so few suppliers, a part can get the same one twice.
    partsupp.sort();
    partsupp.dedup_by(|one, other| one[..2] == other[..2]);
    [
        (
            "region",
            rows(RegionGenerator::new_with_distributions_and_text_pool(words, text).iter()),
        ),
        (
            "nation",
            rows(NationGenerator::new_with_distributions_and_text_pool(words, text).iter()),
        ),
        ("part", scaled!(PartGenerator)),
        ("supplier", scaled!(SupplierGenerator)),
        ("partsupp", partsupp),
        ("customer", scaled!(CustomerGenerator)),
        ("orders", scaled!(OrderGenerator)),
        ("lineitem", scaled!(LineItemGenerator)),
    ]
}

/// Each item displays as its values, with a `|` after each.
fn rows(items: impl Iterator<Item = impl ToString>) -> Vec<Vec<String>> {
    let values = |line: String| line.split_terminator('|').map(str::to_owned).collect();
    items.map(|item| values(item.to_string())).collect()
}
