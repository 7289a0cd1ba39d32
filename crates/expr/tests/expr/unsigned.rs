//! `BIGINT UNSIGNED` beyond the values that PostgreSQL's `BIGINT` can judge.

use crate::engine::Engine;

const MAX: &str = "18446744073709551615";

fn engine() -> Engine {
    Engine::with(&[("u", "bigint unsigned", &[MAX]), ("i", "bigint", &["-1"])])
}

#[test]
fn the_greatest_value_computes_like_a_bigint() {
    let engine = engine();
    for (expression, expected) in [
        ("u % 16", Ok("15")),
        ("u / 2", Ok("9223372036854775807")),
        ("u - u", Ok("0")),
        ("u & 6", Ok("6")),
        ("u + 0", Err("bigint out of range")),
        ("u * u", Err("bigint out of range")),
        ("-u", Err("bigint out of range")),
        ("u::bigint", Err("bigint out of range")),
        ("i::bigint unsigned", Err("bigint unsigned out of range")),
        ("u + 0.5", Ok("18446744073709551615.5")),
        ("u = i", Ok("false")),
        ("u > i", Ok("true")),
        ("u IN (-1, 18446744073709551615)", Ok("true")),
        ("coalesce(u, 0)", Ok(MAX)),
        ("u || ''", Ok(MAX)),
        ("left('abc', u % 7)", Ok("a")),
    ] {
        let (outcomes, _) = engine.outcomes(expression).unwrap();
        let outcome = outcomes[0].as_deref().map_err(String::as_str);
        assert_eq!(outcome, expected, "{expression}");
    }
    assert_eq!(
        engine.query("SELECT sum(u), avg(u) FROM t").unwrap(),
        [format!("{MAX}|{MAX}")]
    );
}

#[test]
fn equality_stays_plain() {
    let plan = |sql| engine().optimized(sql).unwrap().to_string();
    let filter = plan("SELECT u FROM t WHERE u = 5");
    assert!(filter.contains("Filter: t.u = UInt64(5)"), "{filter}");
    let join = plan("SELECT a.u FROM t AS a, t AS b WHERE a.u = b.i");
    assert!(
        join.contains("Inner Join: comparable(a.u) = comparable(b.i)\n"),
        "{join}"
    );
}
