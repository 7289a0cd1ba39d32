//! Aggregates where retraction or extreme values trip other engines.

use sluicedb::ErrorKind;

use crate::support::fixture::Fixture;

#[test]
fn results_go_back_when_rows_are_deleted() {
    let Some(mut db) = Fixture::start("space('t', 'id unsigned, team string, n integer')") else {
        return;
    };
    db.view("teams", "SELECT team, count(*) AS c, sum(n) AS s, min(n) AS lo, max(n) AS hi FROM shop.t GROUP BY team");
    db.view(
        "all_rows",
        "SELECT count(*) AS c, sum(n) AS s, avg(n) AS a, max(team) AS t FROM shop.t",
    );
    assert_eq!(db.rows("SELECT * FROM all_rows"), ["0|NULL|NULL|NULL"]);

    db.write("for id, n in ipairs{5, 5, 7, -1} do box.space.t:insert{id, 'a', n} end box.space.t:insert{9, 'a'}");
    assert_eq!(db.rows("SELECT * FROM teams"), ["a|5|16|-1|7"]);
    db.write("box.space.t:delete(3) box.space.t:delete(4)");
    assert_eq!(db.rows("SELECT * FROM teams"), ["a|3|10|5|5"]);
    db.reopen(3);
    db.write("box.space.t:delete(1)");
    assert_eq!(db.rows("SELECT * FROM teams"), ["a|2|5|5|5"]);
    db.write("box.space.t:delete(2)");
    assert_eq!(db.rows("SELECT * FROM teams"), ["a|1|NULL|NULL|NULL"]);
    db.write("box.space.t:delete(9)");
    assert!(db.rows("SELECT * FROM teams").is_empty());
    assert_eq!(db.rows("SELECT * FROM all_rows"), ["0|NULL|NULL|NULL"]);

    db.write(
        "box.atomic(function() box.space.t:insert{1, 'a', 100} box.space.t:replace{1, 'a', 3} end)",
    );
    assert_eq!(db.rows("SELECT * FROM teams"), ["a|1|3|3|3"]);
    assert_eq!(db.rows("SELECT * FROM all_rows"), ["1|3|3|a"]);
}

#[test]
fn sums_and_averages_are_exact() {
    let Some(mut db) = Fixture::start("space('t', 'id unsigned, n integer, x double, d decimal')")
    else {
        return;
    };
    let query = "SELECT sum(n) AS n, avg(n) AS a, sum(x) AS x, sum(d) AS d FROM shop.t";
    db.view("v", query);
    let mut check = |lua: &str, expected: &str| {
        db.write(lua);
        assert_eq!(db.rows("SELECT * FROM v"), [expected]);
        assert_eq!(db.rows(query), [expected]);
    };
    check(
        "box.space.t:insert{1, 1, 1e-39, decimal.new('0.1')}
         box.space.t:insert{2, 9223372036854775807LL, double(1e38), decimal.new('0.2')}",
        "9223372036854775808|4611686018427387904|1e+38|0.3",
    );
    check("box.space.t:delete(2)", "1|1|1e-39|0.1");
    check(
        "for id = 1, 2 do box.space.t:replace{id, 9007199254740993LL} end",
        "18014398509481986|9007199254740993|NULL|NULL",
    );
}

#[test]
fn equal_floats_and_long_texts_are_one_group() {
    let Some(mut db) = Fixture::start("space('t', 'id unsigned, x double, s string')") else {
        return;
    };
    db.view("by_x", "SELECT x, count(*) AS n FROM shop.t GROUP BY x");
    db.view("by_s", "SELECT s, count(*) AS n FROM shop.t GROUP BY s");
    db.write(
        "local long = string.rep('a', 200000)
         for id, x in ipairs{0, -1 / math.huge, 0 / 0, -(0 / 0)} do
             box.space.t:insert{id, double(x), long .. (id == 1 and 'b' or '')}
         end",
    );
    assert_eq!(db.rows("SELECT * FROM by_x"), ["0|2", "NaN|2"]);
    assert_eq!(
        db.rows("SELECT length(s), n FROM by_s"),
        ["200000|3", "200001|1"]
    );
}

#[test]
fn a_sum_that_does_not_fit_fails_until_it_does() {
    let Some(mut db) = Fixture::start("space('t', 'id unsigned, d decimal')") else {
        return;
    };
    db.view("v", "SELECT sum(d) AS total FROM shop.t");
    db.write("for id = 1, 2 do box.space.t:insert{id, decimal.new('9e27')} end");
    assert_eq!(
        db.fails("SELECT * FROM v", &["view \"v\" has a failing row"])
            .kind(),
        ErrorKind::Execution
    );
    db.write("box.space.t:delete(1)");
    assert_eq!(db.rows("SELECT * FROM v"), [format!("9{}", "0".repeat(27))]);
}
