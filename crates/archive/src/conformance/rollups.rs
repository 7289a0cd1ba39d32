//! Rollups, as time goes on.

use super::subject::{DAY, Subject, asking, at, hourly, minutes, over, refused, span, text};
use crate::Function::{Average, Count, First, Last, Max, Min, Sum, TimeWeightedAverage};
use crate::{AggregateQuery, Aggregation, Buckets, Period, Repository, Result, Scope};

pub async fn ticks_move_the_watermark(s: &mut Subject) -> Result<()> {
    s.set_time(130);
    s.raw(
        "m",
        &[
            ("a", 10, 9.0),
            ("a", 60, 1.0),
            ("a", 119, 3.0),
            ("b", 125, 5.0),
        ],
    )
    .await?;
    s.rollup("r", hourly(&[Average]).source("m").lag(minutes(15)))
        .await?;
    s.ticked().await?;
    assert_eq!(s.progress("r").await?.watermark, at(60));
    let columns = "window_start window_end entity v_avg v_avg_sum v_avg_count";
    assert_eq!(
        s.shown("r", columns).await?,
        "@60 @120 a 2 4 2, @120 @180 b 5 5 1"
    );

    s.set_time(135);
    s.put("m", &[("b", 134, 7.0)]).await?;
    s.ticked().await?;
    assert_eq!(s.progress("r").await?.watermark, at(120));
    assert_eq!(
        s.shown("r", "v_avg was_updated row_created row_changed")
            .await?,
        "2 true @130 @135, 6 true @130 @135"
    );
    s.disable("r").await?;
    s.set_time(100 * 60 + 15);
    s.reopen()?;
    s.activate("r").await?;
    for hours in [62, 100, 100] {
        s.ticked().await?;
        assert_eq!(s.progress("r").await?.watermark, at(hours * 60));
    }

    for _ in 0..2 {
        assert_eq!(s.aggregate_bucket("m", "r", span(0..60)).await?, 1);
    }
    assert_eq!(s.shown("r", "v_avg").await?, "9, 2, 6");
    refused(
        s.aggregate_bucket("m", "r", span(0..30)).await,
        "is no bucket",
    );
    refused(
        s.aggregate_bucket("r", "r", span(0..60)).await,
        "does not take",
    );
    Ok(())
}

pub async fn calendar_buckets_follow_the_clock(s: &mut Subject) -> Result<()> {
    // Vienna's clocks go forward on 29 March, a Sunday.
    let sunday = 28 * DAY - 60;
    let (monday, april) = (sunday + 23 * 60, 31 * DAY - 120);
    s.set_time(400 * DAY);
    s.raw(
        "m",
        &[sunday - 1, sunday, monday - 1, monday, april].map(|own| ("a", own, 1.0)),
    )
    .await?;
    for (period, expected) in [
        (
            Period::Day,
            format!(
                "@{sunday} 1, @{monday} 2, @{} 1, @{} 1",
                monday + DAY,
                april + DAY
            ),
        ),
        (
            Period::Week,
            format!("@{monday} 3, @{} 2", monday + 7 * DAY),
        ),
        (
            Period::Month,
            format!("@{april} 4, @{} 1", april + 30 * DAY),
        ),
        (
            Period::Quarter,
            format!("@{april} 4, @{} 1", april + 91 * DAY),
        ),
        (Period::Year, format!("@{} 5", 306 * DAY - 60)),
    ] {
        let (id, buckets) = (
            format!("{period:?}"),
            Buckets::calendar(period, "Europe/Vienna"),
        );
        s.rollup(&id, over(buckets, &[Count]).source("m").with_history())
            .await?;
        assert_eq!(s.settled(&id, "window_end v_count").await?, expected);
    }
    Ok(())
}

pub async fn rollups_of_rollups_combine_parts(s: &mut Subject) -> Result<()> {
    let functions = [Average, Min, Max, First, Last, TimeWeightedAverage];
    let state = || Aggregation::state_duration("v", 8);
    s.raw(
        "m",
        &[
            ("a", -30, 2.0),
            ("a", 60, 8.0),
            ("a", 90, 5.0),
            ("a", 150, 2.0),
        ],
    )
    .await?;
    s.rollup(
        "hours",
        hourly(&functions)
            .aggregate(state())
            .source("m")
            .lag(minutes(30)),
    )
    .await?;
    let upper = over(
        Buckets::fixed(minutes(240)),
        &[&functions[..], &[Sum, Count]].concat(),
    );
    s.rollup("upper", upper.aggregate(state()).source("hours"))
        .await?;
    s.set_time(250);
    s.settle("upper").await?;
    assert_eq!(
        s.progress("upper").await?.watermark,
        at(0),
        "its source is at 180"
    );
    s.set_time(270);
    s.settle("upper").await?;
    assert_eq!(s.progress("upper").await?.watermark, at(240));

    let scope = || Scope::between(span(0..240));
    let query = asking(scope(), &[&functions[..], &[Sum, Count]].concat()).aggregate(state());
    for id in ["m", "hours", "upper"] {
        assert_eq!(
            text(&s.aggregate(id, &query).await?),
            "5 2 8 8 2 3.5 15 3 30m",
            "{id}"
        );
    }
    let other = |own| AggregateQuery::new(scope()).aggregate(own);
    assert_eq!(
        text(
            &s.aggregate("hours", &other(Aggregation::new(Max, "v_avg")))
                .await?
        ),
        "6.5"
    );
    refused(
        s.aggregate("hours", &other(Aggregation::state_duration("v", 5)))
            .await,
        "can't be derived",
    );

    s.put("m", &[("a", 90, 11.0)]).await?;
    s.settle("upper").await?;
    assert_eq!(
        text(&s.aggregate("upper", &query).await?),
        "7 2 11 8 2 5 21 3 30m"
    );
    Ok(())
}

pub async fn several_sources_share_the_time(s: &mut Subject) -> Result<()> {
    s.windows(
        "old",
        &[
            ("a", 0..30, 1.0),
            ("a", 30..90, 9.0),
            ("a", 120..150, 9.0),
            ("a", 0..30, 2.0),
        ],
    )
    .await?;
    s.raw("new", &[("a", 100, 9.0), ("a", 210, 4.0)]).await?;
    let rollup = hourly(&[Sum, TimeWeightedAverage]).source_between("old", None, Some(at(60)));
    s.rollup("r", rollup.source_between("new", Some(at(120)), None))
        .await?;
    s.disable("new").await?;
    s.set_time(270);
    s.ticked().await?;
    assert_eq!(
        s.progress("r").await?.watermark,
        at(120),
        "it waits for its source"
    );
    assert_eq!(
        s.shown("r", "window_start v_sum v_twavg was_updated")
            .await?,
        "@0 2 2 true"
    );
    refused(s.settle("r").await, "\"new\" is disabled");
    s.activate("new").await?;
    assert_eq!(
        s.settled("r", "window_start v_sum v_twavg").await?,
        "@0 2 2, @180 4 4, @240 - 4"
    );
    Ok(())
}

pub async fn odd_times_and_values_stall_no_rollup(s: &mut Subject) -> Result<()> {
    s.raw(
        "m",
        &[
            ("a", 0, f64::MAX),
            ("a", 1, f64::MAX),
            ("b", 0, f64::MIN),
            ("c", 0, 0.1),
            ("d", 0, f64::NAN),
        ],
    )
    .await?;
    s.rollup(
        "hours",
        hourly(&[Sum, TimeWeightedAverage])
            .source("m")
            .look_back(minutes(0)),
    )
    .await?;
    let least = f64::MIN;
    assert_eq!(
        s.settled("hours", "v_sum v_twavg").await?,
        format!("inf inf, {least} -inf, 0.1 0.1, NaN NaN")
    );

    // Caracas was four and a half hours behind in 2010, so one hour lay across each midnight.
    let days = over(Buckets::calendar(Period::Day, "America/Caracas"), &[Sum]);
    s.rollup("days", days.source("hours")).await?;
    s.put("m", &[("e", -5800 * DAY + 280, 1.0)]).await?;
    refused(
        s.settle("days").await,
        "T04:30:00Z, inside one of \"hours\"",
    );
    Ok(())
}
