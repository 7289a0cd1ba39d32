//! The shape of stream plans. Their meaning is checked in `answers`.

use sluicedb_operators::{Operator, Plan};
use sluicedb_rows::{Column, ColumnType};
use sluicedb_sql::Error;

use crate::fixture::{TABLES, view};

/// A plan in one line. A projection shows its width, and a join `?` for a further condition.
fn shape(plan: &Plan) -> String {
    let inputs = plan.inputs.iter().map(shape).collect::<Vec<_>>().join(", ");
    match &plan.operator {
        Operator::Scan { relation, columns } => {
            let names: Vec<_> = columns.iter().map(|column| &*column.name).collect();
            let (_, table) = TABLES[*relation as usize].0.split_once('.').unwrap();
            format!("{table}[{}]", names.join(" "))
        }
        Operator::Union => format!("union({inputs})"),
        Operator::Top(top) => format!("top{:?}{:?}({inputs})", top.limit, top.group_by),
        Operator::Filter(_) => format!("filter({inputs})"),
        Operator::Project(values) => format!("project{}({inputs})", values.len()),
        Operator::Join(join) => {
            let condition = if join.condition.is_some() { "?" } else { "" };
            format!("{:?}{:?}{condition}({inputs})", join.kind, join.keys)
        }
        Operator::Aggregate(aggregate) => {
            let calls = aggregate
                .calls
                .iter()
                .map(|call| format!(" {}", call.function));
            format!(
                "group{:?}{}({inputs})",
                aggregate.group_by,
                calls.collect::<String>()
            )
        }
        other => {
            let name = format!("{other:?}").to_lowercase();
            format!("{}({inputs})", name.split('(').next().unwrap())
        }
    }
}

#[track_caller]
fn assert_shape(sql: &str, expected: &str) {
    assert_eq!(shape(&view(sql).unwrap().plan), expected);
}

#[test]
fn only_needed_columns_are_read_and_stored() {
    assert_shape("SELECT * FROM a ORDER BY x + y", "a[x y]");
    assert_shape("SELECT count(*) FROM t", "group[] count(t[])");
    assert_shape(
        "SELECT k FROM (SELECT k, sum(n), n / d FROM t GROUP BY 1, 3) s",
        "project1(group[0, 1](project2(t[k n d])))",
    );
    assert_shape("SELECT k FROM (SELECT k, n / d FROM t) s", "t[k]");
    assert_shape(
        "SELECT s FROM t JOIN a ON k = x WHERE d > 0 AND y = 1",
        "project1(Inner[(1, 0)](project2(filter(t[k d s])), project1(filter(a[x y]))))",
    );
}

#[test]
fn keys_are_columns_of_one_type() {
    assert_shape(
        "SELECT z FROM a JOIN c ON c.x = a.x",
        "project1(Inner[(0, 1)](project1(a[x]), c[z x]))",
    );
    assert_shape(
        "SELECT 1 FROM a FULL JOIN b ON a.x = b.x AND a.y < b.y",
        "project1(Full[(1, 1)]?(project2(a[x y]), project2(b[x y])))",
    );
    assert_shape(
        "SELECT 1 FROM a JOIN b ON a.x IS NOT DISTINCT FROM b.x",
        "project1(Inner[(0, 0)](a[x], b[x]))",
    );
    for on in [
        "a.x = m.x",
        "a.x = m.w",
        "a.x::text = m.x::text",
        "a.x + 1 = m.x * 2",
    ] {
        let plan = view(&format!("SELECT 1 FROM a JOIN m ON {on}"))
            .unwrap()
            .plan;
        assert!(
            shape(&plan).starts_with("project1(Inner[(0, 0)]("),
            "{on}: {}",
            shape(&plan)
        );
    }
}

#[test]
fn tables_are_joined_in_an_order_that_has_keys() {
    assert_shape(
        "SELECT 1 FROM a, b, t WHERE a.x = k AND b.x = n",
        "project1(Inner[(0, 0)](project1(Inner[(0, 1)](a[x], project2(t[k n]))), b[x]))",
    );
}

#[test]
fn conditions_go_down_only_where_they_keep_their_meaning() {
    assert_shape(
        "SELECT 1 FROM a LEFT JOIN b ON b.y > 1 WHERE a.x > 1 AND b.x IS NULL",
        "project1(filter(Left[](project0(filter(a[x])), project1(filter(b[x y])))))",
    );
    assert_shape(
        "SELECT k FROM t GROUP BY k HAVING k > 1",
        "group[0](filter(t[k]))",
    );
    assert_shape(
        "SELECT count(*) FROM t HAVING false",
        "filter(group[] count(t[]))",
    );
    assert_shape(
        "SELECT count(*) FROM t WHERE false",
        "group[] count(filter(t[]))",
    );
    assert_shape(
        "SELECT 1 FROM t, a WHERE n / d > 1",
        "project1(Inner[]?(t[n d], a[]))",
    );
}

#[test]
fn a_correlated_equality_is_a_key() {
    let plan = view("SELECT y FROM a WHERE EXISTS (SELECT 1 FROM b WHERE b.x = a.x)")
        .unwrap()
        .plan;
    let shape = shape(&plan);
    assert!(
        !shape.contains('?') && !shape.contains("Inner[]") && !shape.contains("Left[]"),
        "{shape}"
    );
}

#[test]
fn a_plan_that_would_be_vast_is_refused() {
    let keys: Vec<_> = (1..=12).map(|own| format!("x + {own}")).collect();
    let cube = format!("SELECT count(*) FROM a GROUP BY CUBE ({})", keys.join(", "));
    let nested = (1..30).rev().fold("true".to_owned(), |inner, level| {
        format!(
            "(SELECT count(*) FROM a a{level} WHERE a{level}.x = a{}.y AND {inner}) > 0",
            level - 1
        )
    });
    for sql in [cube, format!("SELECT x FROM a a0 WHERE {nested}")] {
        assert!(matches!(view(&sql), Err(Error::TooLarge(_))), "{sql}");
    }
}

#[test]
fn columns_are_named_and_typed() {
    let sql = "CREATE MATERIALIZED VIEW v (key) AS SELECT k, count(*), max(s), k + 1, NULL AS nothing FROM t GROUP BY k";
    let columns = [
        Column::new(0, "key", ColumnType::Integer),
        Column::new(1, "count", ColumnType::BigInt),
        Column::new(2, "max", ColumnType::Text),
        Column::new(3, "?column?", ColumnType::Integer),
        Column::new(4, "nothing", ColumnType::Text),
    ];
    assert_eq!(view(sql).unwrap().columns, columns);
    for (sql, message) in [
        ("SELECT * FROM a, b", "more than one column named \"x\""),
        (
            "CREATE MATERIALIZED VIEW v (y) AS SELECT * FROM a",
            "more than one column named \"y\"",
        ),
        (
            "CREATE MATERIALIZED VIEW v (p, q) AS SELECT x FROM a",
            "2 column names",
        ),
    ] {
        assert!(
            view(sql).unwrap_err().to_string().contains(message),
            "{sql}"
        );
    }
}

#[test]
fn the_rest_is_refused_by_name() {
    for (sql, feature) in [
        (
            "WITH RECURSIVE r AS (SELECT x FROM a) SELECT x FROM r",
            "WITH RECURSIVE",
        ),
        (
            "SELECT lag(x, y) OVER (ORDER BY y) FROM a",
            "not a constant",
        ),
        ("SELECT now() FROM a", "now()"),
        (
            "SELECT x FROM a WHERE DATE '2000-01-01' + x < current_date OR y = 1",
            "current_date",
        ),
        (
            "SELECT x FROM a WHERE current_date - x > DATE '2000-01-01'",
            "current_date",
        ),
    ] {
        let error = view(sql).unwrap_err();
        assert!(
            matches!(error, Error::Unsupported { .. }),
            "{sql}: {error:?}"
        );
        assert!(error.to_string().contains(feature), "{sql}: {error}");
    }
}
