//! Computed columns.

use std::time::Duration;

use super::subject::{Subject, at, double, hourly, refused};
use crate::ColumnType::{BigInt, Boolean, Double, Integer, Text, TimestampTz};
use crate::Function::{Average, Sum};
use crate::{
    Aggregation, Column, ComputedColumn, ComputedState, Definition, Error, Point, Repository,
    Result,
};

fn doubled(name: &str, formula: &str) -> ComputedColumn {
    ComputedColumn::new(name, Double, formula)
}

pub async fn formulas_are_checked_and_normalised(s: &mut Subject) -> Result<()> {
    let definition = Definition::raw("m")
        .column(double("Amount.Value"))
        .column(double("abs"));
    s.ensure_archive_created(&definition.column(double("Net Sum")))
        .await?;
    let formula = " abs(Amount.Value) + ABS * \"NET SUM\" + Other.Name + length('Amount.Value')";
    assert_eq!(
        s.normalize_computed_formula("m", formula).await?,
        "abs(amountvalue) + abs * \"net sum\" + Other.Name + length('Amount.Value')"
    );
    s.validate_computed_columns("m", &[doubled("x", "y + 1"), doubled("y", "Amount.Value")])
        .await?;
    for (columns, words) in [
        (vec![doubled("x", "abs +")], "syntax error"),
        (vec![doubled("x", "1; DROP TABLE m")], "syntax error"),
        (
            vec![doubled("x", "nothing + 1")],
            "column \"nothing\" does not exist",
        ),
        (vec![doubled("x", "x + 1")], "uses itself"),
        (vec![doubled("x", "y"), doubled("y", "x")], "uses itself"),
        (vec![doubled("x", "entity")], "it gives text"),
        (vec![doubled("x", "sum(abs)")], "an aggregate"),
        (vec![doubled("x", "(SELECT 1)")], "a subquery"),
        (
            vec![doubled(
                "x",
                &format!("{}1{}", "(".repeat(999), ")".repeat(999)),
            )],
            "too deeply",
        ),
        (vec![doubled("x", &"1+".repeat(9999))], "longer than"),
        (vec![doubled("abs", "1")], "is taken"),
        (
            vec![ComputedColumn::new("x", Text, "entity")],
            "its result must be",
        ),
    ] {
        refused(s.validate_computed_columns("m", &columns).await, words);
        refused(
            s.add_computed_column("m", &columns[0]).await,
            if columns.len() == 1 { words } else { "\"y\"" },
        );
    }
    assert!(s.status("m").await?.computed.is_empty());
    Ok(())
}

pub async fn formulas_never_fail_an_insert(s: &mut Subject) -> Result<()> {
    s.ensure_archive_created(
        &Definition::raw("m")
            .column(double("v"))
            .column(Column::new("n", BigInt)),
    )
    .await?;
    s.insert(
        "m",
        &Point::new("a", at(0))
            .with("v", -2.5)
            .with("n", (1_i64 << 53) + 1),
    )
    .await?;
    s.set_time(9);
    for (name, result, formula) in [
        ("ratio", Double, "5 / v"),
        ("whole", Integer, "ratio * 1.9"),
        ("exact", BigInt, "n + 2"),
        ("narrow", Integer, "n % 4294967296 + n"),
        ("root", Double, "sqrt(v)"),
        ("flag", Boolean, "v"),
        ("step", Integer, "v > 0"),
        (
            "later",
            TimestampTz,
            "now() + (ts - TIMESTAMPTZ '2026-03-01') * 2",
        ),
    ] {
        s.add_computed_column("m", &ComputedColumn::new(name, result, formula))
            .await?;
    }
    let points = [(1, 0.0, i64::MAX), (2, 4.0, 7), (3, f64::INFINITY, 0)];
    let points = points.map(|(minute, v, n)| {
        Point::new("a", at(minute))
            .with("v", v)
            .with("n", n)
            .with("ratio", 1)
    });
    s.insert_many("m", &points).await?;
    s.insert("m", &Point::new("a", at(4))).await?;
    assert_eq!(
        s.shown("m", "ratio whole exact narrow root flag step later")
            .await?,
        "-2 -3 9007199254740995 - - true 0 @9, - - - - 0 false 0 @11, 1.25 2 9 14 2 true 1 @13, \
         0 0 2 0 - - 1 @15, - - - - - - - @17"
    );
    Ok(())
}

pub async fn a_formula_changes_in_one_step(s: &mut Subject) -> Result<()> {
    s.raw("m", &[("a", 0, 1.0)]).await?;
    s.flush("m").await?;
    for _ in 0..2 {
        s.add_computed_column_storage("m", &doubled("X", "V * 2"))
            .await?;
    }
    s.put("m", &[("a", 1, 2.0)]).await?;
    assert!(matches!(
        s.shown("m", "x").await,
        Err(Error::UnknownColumn(_))
    ));
    assert_eq!(
        s.status("m").await?.computed[0].state,
        ComputedState::Pending
    );
    s.backfill_computed_column("m", "x").await?;
    s.rollup(
        "r",
        hourly(&[Average])
            .aggregate(Aggregation::new(Sum, "x"))
            .source("m"),
    )
    .await?;
    s.add_computed_column("r", &doubled("gap", "x_sum - v_avg"))
        .await?;
    assert_eq!(s.settled("r", "x_sum gap").await?, "6 4.5");

    s.change_formula("m", "x", " v * 2").await?;
    assert_eq!(s.status("m").await?.computed[0].version, 0);
    refused(s.change_formula("m", "x", "v *").await, "syntax error");
    refused(s.change_formula("m", "v", "1").await, "is not computed");
    s.add_pending_computed_column_storage("m", "x", "v * 10")
        .await?;
    s.set_time(500);
    s.put("m", &[("a", 2, 3.0)]).await?;
    s.reopen()?;
    assert_eq!(s.shown("m", "x").await?, "2, 4, 6");
    s.backfill_computed_column("m", "x").await?;
    assert_eq!(
        s.shown("m", "x row_changed").await?,
        "10 @0, 20 @0, 30 @500"
    );
    assert_eq!(s.status("m").await?.computed[0].version, 1);
    assert_eq!(s.settled("r", "x_sum gap").await?, "60 58");

    s.add_computed_column("m", &doubled("y", "x + 1")).await?;
    refused(
        s.change_formula("m", "x", "v").await,
        "\"x\" is used by \"y\"",
    );
    refused(
        s.remove_computed_column("m", "x").await,
        "\"x\" is used by \"y\"",
    );
    s.compact("m").await?;
    for _ in 0..2 {
        s.remove_computed_column("m", "y").await?;
    }
    refused(
        s.remove_computed_column("m", "x").await,
        "\"x\" is used by \"r\"",
    );
    s.add_computed_column("m", &ComputedColumn::new("y", Boolean, "x > 15"))
        .await?;
    assert_eq!(s.shown("m", "y").await?, "false, true, true");
    Ok(())
}

pub async fn backfills_go_on_after_being_dropped(s: &mut Subject) -> Result<()> {
    // More than one page, which ends among the rows of one time.
    let entities: Vec<String> = (0..7).map(|own| own.to_string()).collect();
    let points: Vec<_> = (0..70_000)
        .map(|n| (entities[n % 7].as_str(), n as i64 / 7, 1.0))
        .collect();
    s.raw("m", &points).await?;
    let column = doubled("x", "v + 1");
    let mut patience = Duration::from_millis(1);
    while s.status("m").await?.computed.is_empty() {
        tokio::time::timeout(patience, s.add_computed_column("m", &column))
            .await
            .unwrap_or(Ok(()))?;
        patience *= 2;
    }
    let (tick, insert) = futures::join!(s.ticked(), s.put("m", &[("0", 0, 5.0), ("6", 9999, 5.0)]));
    tick.and(insert)?;
    let sum = crate::AggregateQuery::new(crate::Scope::all()).aggregate(Aggregation::new(Sum, "x"));
    assert_eq!(
        s.aggregate("m", &sum).await?.column("x_sum"),
        Some(vec![140_008.0.into()])
    );
    Ok(())
}
