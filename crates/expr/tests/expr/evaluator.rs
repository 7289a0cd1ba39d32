//! What views need of an evaluator beyond the right values.

use std::sync::Arc;
use std::thread;

use datafusion::arrow::array::{
    Array, ArrayRef, NullArray, StringViewArray, TimestampNanosecondArray,
};
use datafusion::arrow::datatypes::{DataType, Field, Schema, TimeUnit};
use datafusion::common::DFSchema;
use datafusion::prelude::{col, lit};
use sluicedb_expr::{Evaluator, Expr};
use sluicedb_rows::{ChangeBatch, ColumnType, Failures};

use crate::engine::{Engine, NULL, array, texts};

fn numbers(values: &[&str], weights: &[i64]) -> ChangeBatch {
    ChangeBatch::new(vec![array("integer", values)], weights.to_vec())
}

fn engine() -> Engine {
    Engine::with(&[("x", "integer", &["0", "1", "2", NULL])])
}

#[test]
fn a_retraction_cancels_a_failure_whatever_its_batch() {
    let (evaluator, _) = engine().view("6 / x + x * 1000000").unwrap();
    let mut failures = Failures::default();
    let output = evaluator.evaluate(
        &numbers(&["1", "0", "9999", "2"], &[5, 2, 1, -1]),
        &mut failures,
    );
    assert_eq!(texts(&output.columns()[0]), ["1000006", "2000003"]);
    assert_eq!(output.weights()[..], [5, -1]);
    let failed: Vec<_> = failures.iter().collect();
    assert_eq!(
        failed,
        [("division by zero", 2), ("integer out of range", 1)]
    );

    let output = evaluator.evaluate(&numbers(&["9999", "0", "0"], &[-1, -1, -1]), &mut failures);
    assert!(output.is_empty() && failures.is_empty());
}

#[test]
fn any_operand_guards_the_others() {
    let outcomes = |expression| engine().outcomes(expression).unwrap().0;
    let expected = ["false", "false", "true", NULL].map(|value| Ok(value.to_owned()));
    assert_eq!(outcomes("2 / x = 1 AND x <> 0"), expected);
    // Each operand fails for one row, and is false for the row that fails the other.
    assert_eq!(outcomes("2 / x = 1 AND 2 / (x - 1) = 2"), expected);
    let failing = outcomes("CASE WHEN x > 5 THEN 1 / 0 WHEN x = 2 THEN 2147483647 + 1 END");
    assert_eq!(failing.iter().flatten().count(), 3);
    assert_eq!(failing[2], Err("integer out of range".to_owned()));
}

#[test]
fn null_guards_a_filter() {
    let (engine, condition) = (
        engine(),
        "nullif(x, 0) > 0 AND 2 / x > 0 AND 2 / (x - 1) > 0",
    );
    let mut failures = Failures::default();
    let mask = engine
        .view(condition)
        .unwrap()
        .0
        .evaluate_mask(&engine.batch, &mut failures);
    assert_eq!(mask, vec![false, false, true, false].into());
    assert!(mask.nulls().is_none());
    assert_eq!(
        failures.iter().collect::<Vec<_>>(),
        [("division by zero", 1)]
    );
    let rows = engine.query(&format!("SELECT x FROM t WHERE {condition} AND x <> 1"));
    assert_eq!(rows.unwrap(), ["2"]);
}

#[test]
fn there_may_be_no_columns_expressions_or_rows() {
    let mut failures = Failures::default();
    let no_columns = ChangeBatch::new(Vec::new(), vec![3, -1]);
    let output = Evaluator::new(&[], &[])
        .unwrap()
        .evaluate(&no_columns, &mut failures);
    assert_eq!(
        (output.columns().len(), &output.weights()[..]),
        (0, &[3, -1][..])
    );
    let output = engine()
        .view("1 + 1")
        .unwrap()
        .0
        .evaluate(&no_columns, &mut failures);
    assert_eq!(texts(&output.columns()[0]), ["2", "2"]);

    let (failing, _) = engine().view("1 / 0 = 1").unwrap();
    assert!(
        failing
            .evaluate(&no_columns.slice(0, 0), &mut failures)
            .is_empty()
    );
    assert!(
        failing
            .evaluate_mask(&no_columns.slice(0, 0), &mut failures)
            .is_empty()
    );
    assert!(failures.is_empty());
    assert!(failing.evaluate(&no_columns, &mut failures).is_empty());
    assert_eq!(
        failures.iter().collect::<Vec<_>>(),
        [("division by zero", 2)]
    );
}

fn on_stack<T: Send>(bytes: usize, work: impl FnOnce() -> T + Send) -> T {
    let builder = thread::Builder::new().stack_size(bytes);
    thread::scope(|scope| builder.spawn_scoped(scope, work).unwrap().join().unwrap())
}

#[test]
fn only_planning_needs_a_deep_stack() {
    let tests: Vec<_> = (0..300).map(|n| format!("x + 1 = {n}")).collect();
    let items: Vec<_> = (0..2000).map(|n| format!("{n}.5")).collect();
    let batch = numbers(&["1"], &[1]);
    for (expression, expected) in [
        (vec!["x"; 200].join(" + "), "200"),
        (tests.join(" OR "), "true"),
        (format!("x IN ({})", items.join(", ")), "false"),
    ] {
        let (evaluator, _) = on_stack(64 << 20, || engine().view(&expression).unwrap());
        let evaluate = || evaluator.clone().evaluate(&batch, &mut Failures::default());
        assert_eq!(texts(&on_stack(1 << 20, evaluate).columns()[0]), [expected]);
    }
}

#[test]
fn a_view_cannot_hold_the_time_or_a_subquery() {
    for (expression, what) in [
        ("now() > '2020-01-01'", "now()"),
        ("current_date + x", "current_date()"),
        ("x + (SELECT 1)", "a subquery"),
    ] {
        let error = engine().view(expression).unwrap_err().to_string();
        assert_eq!(
            error,
            format!("{what} is not supported in a materialized view")
        );
    }
    let optimized = engine()
        .optimized("SELECT now() AS at")
        .unwrap()
        .to_string();
    assert!(optimized.contains("now()"), "{optimized}");
}

#[test]
fn planned_types_need_not_be_canonical() {
    let schema = Schema::new(vec![
        Field::new("nothing", DataType::Null, true),
        Field::new("name", DataType::Utf8View, true),
        Field::new("at", DataType::Timestamp(TimeUnit::Nanosecond, None), true),
    ]);
    let schema = DFSchema::try_from(schema).unwrap();
    let exprs = [
        col("nothing") + lit(1),
        col("name").eq(lit("a")),
        col("at") - lit("2020-01-01"),
        col("at"),
    ];
    let exprs = exprs.map(|expr| Expr::from_datafusion(&expr, &schema).unwrap().0);
    assert_eq!(exprs[3].as_column(), Some(2));
    let types = [ColumnType::Text, ColumnType::Text, ColumnType::Timestamp];
    let columns = vec![
        array("text", &[NULL]),
        array("text", &["a"]),
        array("timestamp", &["2020-01-03"]),
    ];
    let evaluator = Evaluator::new(&exprs, &types).unwrap();
    let output = evaluator.evaluate(
        &ChangeBatch::new(columns, vec![1]),
        &mut Failures::default(),
    );
    let row: Vec<_> = output.columns().iter().flat_map(texts).collect();
    assert_eq!(row, [NULL, "true", "2 days", "2020-01-03 00:00:00"]);

    assert!(Evaluator::new(&exprs, &[ColumnType::Text; 3]).is_err());
    assert!(Evaluator::new(&[Expr::column(3)], &types).is_err());

    let others: [ArrayRef; 3] = [
        Arc::new(NullArray::new(1)),
        Arc::new(StringViewArray::from(vec!["a"])),
        Arc::new(TimestampNanosecondArray::from(vec![1000])),
    ];
    let row: Vec<_> = others.iter().flat_map(texts).collect();
    assert_eq!(row, [NULL, "a", "1970-01-01 00:00:00.000001"]);
}

#[test]
fn the_stored_form_stays_readable() {
    let stored = r#"[{"column":0},{"constant":["integer",[66]]},
        {"call":[{"arithmetic":"multiply"},{"arguments":["integer","integer"],"result":"integer"}]}]"#;
    let expr: Expr = serde_json::from_str(stored).unwrap();
    let evaluator = Evaluator::new(&[expr], &[ColumnType::Integer]).unwrap();
    let output = evaluator.evaluate(&numbers(&["21"], &[1]), &mut Failures::default());
    assert_eq!(texts(&output.columns()[0]), ["42"]);
}
