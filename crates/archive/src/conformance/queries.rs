//! Queries.

use super::subject::{DAY, Subject, asking, at, minutes, over, refused, span, text};
use crate::Function::{Average, Count, First, Last, Max, Min, Sum, TimeWeightedAverage};
use crate::{
    AggregateQuery, Aggregation, Bins, Buckets, Column, ColumnType, Condition, Definition, Error,
    Period, Point, Repository, Result, RowQuery, Scope, Value,
};

pub async fn filters_follow_sql(s: &mut Subject) -> Result<()> {
    use Condition::*;
    s.raw(
        "m",
        &[
            ("a_1", 0, -0.0),
            ("ab1", 1, 2.0),
            ("B\n", 2, -f64::NAN),
            ("b%", 3, -1.0),
        ],
    )
    .await?;
    s.insert("m", &Point::new("c", at(4))).await?;
    s.windows(
        "w",
        &[
            ("a", 0..10, 1.0),
            ("a", 10..20, 2.0),
            ("a", 5..30, 3.0),
            ("a", 20..30, 4.0),
        ],
    )
    .await?;
    let on = |name: &str, condition| Scope::all().filter(name, condition);
    for _ in 0..2 {
        for (scope, minutes) in [
            (on("V", Equal(0.into())), "@0"),
            (on("v", Equal(f64::NAN.into())), "@2"),
            (on("v", NotEqual(2.into())), "@0, @2, @3"),
            (on("v", Less(0.into())), "@3"),
            (on("v", LessOrEqual(0.into())), "@0, @3"),
            (on("v", Greater(0.into())), "@1, @2"),
            (
                on("v", GreaterOrEqual(2.into())).filter("entity", Less("a".into())),
                "@2",
            ),
            (on("v", Between((-1).into(), 0.into())), "@0, @3"),
            (on("v", In(vec![0.into(), 2.into()])), "@0, @1"),
            (on("v", In(vec![])), ""),
            (on("v", NotIn(vec![0.into(), 2.into()])), "@2, @3"),
            (on("v", NotIn(vec![])), "@0, @1, @2, @3"),
            (on("v", IsNull), "@4"),
            (on("v", IsNotNull).from(at(3)), "@3"),
            (on("entity", Like("a_1".into())), "@0, @1"),
            (on("entity", Like("a\\_%".into())), "@0"),
            (on("entity", Like("B_".into())), "@2"),
            (on("entity", Like("%\\%".into())), "@3"),
            (Scope::between(span(1..3)), "@1, @2"),
            (Scope::all().entities(["c", "ab1", "nobody"]), "@1, @4"),
            (Scope::all().of_type("pump"), ""),
        ] {
            let query = RowQuery::new(scope).columns(["ts"]);
            assert_eq!(text(&s.query("m", &query).await?), minutes, "{query:?}");
        }
        let overlapping = RowQuery::new(Scope::between(span(10..20))).columns(["v"]);
        assert_eq!(text(&s.query("w", &overlapping).await?), "3, 2");
        s.reopen()?;
    }
    for (scope, words) in [
        (on("nothing", IsNull), "column \"nothing\" does not exist"),
        (on("v", Equal(Value::Null)), "has no value"),
        (on("v", Equal("1".into())), "of type double"),
        (on("v", Like("1".into())), "of type double"),
        (on("entity", Like("a\\".into())), "ends in an escape"),
    ] {
        refused(s.query("m", &RowQuery::new(scope)).await, words);
    }
    Ok(())
}

pub async fn pages_are_cut_inside_the_limit(s: &mut Subject) -> Result<()> {
    s.raw(
        "m",
        &[("b", 1, 5.0), ("a", 1, 5.0), ("c", 0, 5.0), ("d", 2, 1.0)],
    )
    .await?;
    s.insert("m", &Point::new("e", at(3))).await?;
    let all = || RowQuery::new(Scope::all()).columns(["entity"]);
    for _ in 0..2 {
        for (query, entities, total) in [
            (all(), "c, a, b, d, e", 5),
            (all().descending("ts"), "e, d, a, b, c", 5),
            (all().ascending("v"), "d, c, a, b, e", 5),
            (
                all().descending("v").descending("entity"),
                "e, c, b, a, d",
                5,
            ),
            (all().offset(1).page_size(2), "a, b", 5),
            (all().offset(2).page_size(2).limit(3), "b", 3),
            (all().offset(9), "", 5),
            (all().offset(3).limit(2), "", 2),
            (all().page_size(0), "", 5),
        ] {
            let answer = s.query("m", &query).await?;
            assert_eq!(
                (text(&answer).as_str(), answer.total),
                (entities, total),
                "{query:?}"
            );
        }
        s.reopen()?;
    }
    assert!(matches!(
        s.query("m", &all().ascending("x")).await,
        Err(Error::UnknownColumn(_))
    ));
    Ok(())
}

pub async fn aggregates_skip_null(s: &mut Subject) -> Result<()> {
    s.raw("m", &[("a", 0, 1.0), ("a", 1, 4.0), ("b", 0, 7.0)])
        .await?;
    s.insert_many("m", &[Point::new("a", at(2)), Point::new("c", at(1))])
        .await?;
    let functions = [Count, Sum, Min, Max, Average, First, Last];
    let all = s.aggregate("m", &asking(Scope::all(), &functions)).await?;
    assert_eq!((text(&all).as_str(), all.total), ("3 12 1 7 4 1 -", 1));
    assert_eq!(all.column("v_avg"), Some(vec![4.0.into()]));
    let grouped = s
        .aggregate("m", &asking(Scope::all(), &functions).group_by("Entity"))
        .await?;
    assert_eq!(
        text(&grouped),
        "a 2 5 1 4 2.5 1 -, b 1 7 7 7 7 7 7, c 0 - - - - - -"
    );
    let by_value = s
        .aggregate("m", &asking(Scope::all(), &[Count]).group_by("v"))
        .await?;
    assert_eq!(text(&by_value), "1 1, 4 1, 7 1, - 0");
    let none = asking(Scope::all().from(at(9)), &[Count, Sum, Last]);
    assert_eq!(text(&s.aggregate("m", &none).await?), "0 - -");
    assert_eq!(s.aggregate("m", &none.group_by("entity")).await?.total, 0);
    refused(
        s.aggregate("m", &asking(Scope::all(), &[])).await,
        "needs an aggregation",
    );

    s.ensure_archive_created(&Definition::raw("n").column(Column::new("v", ColumnType::BigInt)))
        .await?;
    s.insert_many(
        "n",
        &[0, 1].map(|minute| Point::new("a", at(minute)).with("v", i64::MAX)),
    )
    .await?;
    assert_eq!(
        text(&s.aggregate("n", &asking(Scope::all(), &[Sum])).await?),
        "18446744073709551614"
    );
    Ok(())
}

pub async fn values_hold_until_the_next_row(s: &mut Subject) -> Result<()> {
    let old = -35 * DAY;
    s.raw(
        "m",
        &[
            ("a", -90, 99.0),
            ("a", -5, 10.0),
            ("a", 45, 40.0),
            ("a", 60, 99.0),
            ("b", 30, 10.0),
        ],
    )
    .await?;
    s.put("m", &[("c", old, 3.0), ("d", old - 1, 3.0)]).await?;
    s.insert("m", &Point::new("b", at(40))).await?;
    let hour = || Scope::between(span(0..60));
    let query = |scope| {
        asking(scope, &[TimeWeightedAverage, Count, Max])
            .aggregate(Aggregation::state_duration("v", 10))
    };
    for _ in 0..2 {
        let found = s.aggregate("m", &query(hour()).group_by("entity")).await?;
        assert_eq!(text(&found), "a 17.5 1 40 45m, b 10 1 10 10m, c 3 0 - -");
        assert_eq!(
            text(
                &s.aggregate("m", &query(hour().entities(["b", "c"])))
                    .await?
            ),
            "4 1 10 10m"
        );
        let filtered = hour()
            .entities(["a"])
            .filter("v", Condition::Greater(10.into()));
        assert_eq!(
            text(&s.aggregate("m", &query(filtered)).await?),
            "84.25 1 40 -"
        );
        let bins = s
            .downsample("m", &query(hour().entities(["a"])), Bins::of(minutes(25)))
            .await?;
        assert_eq!(text(&bins), "@0 10 0 - 25m, @25 16 1 40 20m, @50 40 0 - -");
        s.reopen()?;
    }
    refused(
        s.aggregate("m", &query(Scope::all().from(at(0)))).await,
        "both a start and an end",
    );
    let wrong = AggregateQuery::new(hour()).aggregate(Aggregation::state_duration("v", "on"));
    refused(s.aggregate("m", &wrong).await, "of type double");

    s.windows(
        "w",
        &[
            ("a", -30..-20, 9.0),
            ("a", 0..30, 10.0),
            ("a", 50..60, 50.0),
        ],
    )
    .await?;
    assert_eq!(
        text(&s.aggregate("w", &query(hour())).await?),
        "20 2 50 30m"
    );
    Ok(())
}

pub async fn raw_rows_are_downsampled(s: &mut Subject) -> Result<()> {
    s.raw(
        "m",
        &[
            ("a", 1, 1.0),
            ("b", 1, 2.0),
            ("a", 2, 3.0),
            ("b", 60, 4.0),
            ("a", 61, 9.0),
        ],
    )
    .await?;
    let query = |end| asking(Scope::between(span(1..end)), &[Count, Sum]);
    assert_eq!(
        text(&s.downsample("m", &query(61), Bins::about(2)).await?),
        "@1 3 6, @31 1 4"
    );
    let series = s
        .downsample("m", &query(61).group_by("entity"), Bins::about(100))
        .await?;
    assert_eq!(text(&series), "@1 a 2 4, @1 b 1 2, @21 - - -, @41 b 1 4");
    assert_eq!(
        text(&s.downsample("m", &query(61), Bins::of(minutes(50))).await?),
        "@1 3 6, @51 1 4"
    );
    // Seven bins of 8.57 seconds become seven of 9.
    let empty = asking(Scope::between(span(10..11)), &[Count]);
    let starts = s
        .downsample("m", &empty, Bins::about(7))
        .await?
        .column("bin_start")
        .unwrap_or_default();
    assert_eq!(
        (starts.len(), starts[1].as_timestamp_tz()),
        (7, Some(at(10) + chrono::TimeDelta::seconds(9)))
    );
    refused(
        s.downsample("m", &asking(Scope::all(), &[Count]), Bins::about(2))
            .await,
        "both a start and an end",
    );
    refused(
        s.downsample("m", &query(61), Bins::about(0)).await,
        "at least one bin",
    );
    let tiny = Bins::of(std::time::Duration::from_micros(1));
    assert!(matches!(
        s.downsample("m", &query(61), tiny).await,
        Err(Error::TooManyRows(_))
    ));
    Ok(())
}

pub async fn windows_are_never_split(s: &mut Subject) -> Result<()> {
    let windows = [5..15, 15..25, 45..55, 55..65].map(|own| ("a", own, 1.0));
    s.windows("regular", &windows).await?;
    let query = |range| asking(Scope::between(span(range)), &[Sum]);
    assert_eq!(
        text(
            &s.downsample("regular", &query(7..65), Bins::about(2))
                .await?
        ),
        "@5 2, @25 -, @45 2"
    );
    refused(
        s.downsample("regular", &query(5..65), Bins::of(minutes(15)))
            .await,
        "would split",
    );
    s.windows(
        "uneven",
        &[0..7, 7..20, 20..21, 30..50].map(|own| ("a", own, 1.0)),
    )
    .await?;
    assert_eq!(
        text(
            &s.downsample("uneven", &query(0..60), Bins::about(2))
                .await?
        ),
        "@0 2, @20 2"
    );
    assert_eq!(
        text(
            &s.downsample("uneven", &query(0..60), Bins::of(minutes(40)))
                .await?
        ),
        "@0 3, @40 -"
    );

    s.raw("m", &[0, 31, 61, 92].map(|day| ("a", day * DAY, 1.0)))
        .await?;
    s.rollup(
        "months",
        over(Buckets::calendar(Period::Month, "UTC"), &[Sum]).source("m"),
    )
    .await?;
    s.settle("months").await?;
    let found = s
        .downsample("months", &query(DAY..120 * DAY), Bins::about(2))
        .await?;
    assert_eq!(text(&found), format!("@0 2, @{} 2", 61 * DAY));
    Ok(())
}
