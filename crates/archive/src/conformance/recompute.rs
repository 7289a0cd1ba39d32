//! Rollups, as their past changes.

use super::subject::{DAY, Subject, at, double, hourly, minutes, over, refused, span};
use crate::Function::{Sum, TimeWeightedAverage};
use crate::{Buckets, Definition, JobState, Repository, Result};

pub async fn late_points_mend_only_their_buckets(s: &mut Subject) -> Result<()> {
    s.set_time(60 * DAY);
    s.raw("m", &[("a", 0, 1.0), ("a", 60, 2.0), ("a", 59 * DAY, 3.0)])
        .await?;
    s.rollup("r", hourly(&[Sum]).source("m").with_history())
        .await?;
    s.rollup(
        "near",
        hourly(&[Sum])
            .source("m")
            .with_history()
            .recompute_reach(minutes(2 * DAY)),
    )
    .await?;
    s.ticked().await?;
    s.put("m", &[("a", 61, 5.0), ("a", 59 * DAY, 4.0)]).await?;
    s.reopen()?;
    let dirty = [span(60..120), span(59 * DAY..59 * DAY + 60)];
    assert_eq!(s.progress("r").await?.dirty, dirty);
    assert_eq!(
        s.settled("r", "v_sum was_updated").await?,
        "1 false, 7 true, 4 true"
    );
    let status = s.progress("r").await?;
    let job = &status.jobs[1];
    assert_eq!(
        (job.state, job.rows, job.windows, status.dirty.len()),
        (JobState::Completed, 2, 2, 0)
    );

    assert_eq!(s.settled("near", "v_sum").await?, "1, 2, 4");
    assert_eq!(s.progress("near").await?.left_out, dirty[..1]);
    s.recompute("near", span(70..80), None).await?;
    assert_eq!(s.settled("near", "v_sum").await?, "1, 7, 4");
    assert_eq!(s.progress("near").await?.left_out, []);
    Ok(())
}

pub async fn carried_values_are_mended_up_to_the_next_row(s: &mut Subject) -> Result<()> {
    s.set_time(20 * 60);
    s.raw("m", &[("a", 0, 1.0), ("a", 210, 3.0)]).await?;
    let rollup = hourly(&[TimeWeightedAverage])
        .source("m")
        .look_back(minutes(180));
    s.rollup("r", rollup.with_history()).await?;
    assert_eq!(s.settled("r", "v_twavg").await?, "1, 1, 1, 2, 3, 3, 3");
    s.put("m", &[("a", 30, 5.0)]).await?;
    assert_eq!(s.settled("r", "v_twavg").await?, "3, 5, 5, 4, 3, 3, 3");
    assert_eq!(s.progress("r").await?.jobs[1].windows, 4);
    s.put("m", &[("a", 240, 7.0), ("b", 30 * 60, 9.0)]).await?;
    assert_eq!(
        s.settled("r", "v_twavg").await?,
        "3, 5, 5, 4, 7, 7, 7, 7, 9"
    );
    s.set_time(31 * 60);
    assert_eq!(
        s.settled("r", "v_twavg").await?,
        "3, 5, 5, 4, 7, 7, 7, 7, 9, 9"
    );
    Ok(())
}

pub async fn jobs_coalesce_and_leave_generations(s: &mut Subject) -> Result<()> {
    s.set_time(300);
    s.raw("m", &[]).await?;
    s.rollup("early", hourly(&[Sum]).source("m")).await?;
    assert_eq!(s.backfill("early").await?, None);
    s.put(
        "m",
        &[
            ("a", 0, 1.0),
            ("b", 0, 2.0),
            ("a", 70, 3.0),
            ("a", 130, 4.0),
        ],
    )
    .await?;
    s.rollup("r", hourly(&[Sum]).source("m")).await?;
    assert_eq!(
        s.settled("r", "v_sum").await?,
        "",
        "older history needs a backfill"
    );

    let first = s.recompute("r", span(0..1), Some("b")).await?;
    let second = s.recompute("r", span(60..61), None).await?;
    assert_eq!(
        [first.state, second.state],
        [JobState::Pending, JobState::Coalesced(first.id)]
    );
    s.reopen()?;
    assert_eq!(s.settled("r", "v_sum").await?, "2, 3");
    assert_eq!(
        s.recompute("r", span(300..900), None).await?.state,
        JobState::Completed
    );

    s.backfill("r").await?;
    s.disable("r").await?;
    s.activate("r").await?;
    assert_eq!(s.settled("r", "v_sum").await?, "2, 3");
    assert_eq!(
        s.progress("r").await?.jobs.pop().map(|own| own.state),
        Some(JobState::Failed)
    );
    let last = s.backfill("r").await?.expect("there are rows").id;
    assert_eq!(s.settled("r", "v_sum").await?, "1, 2, 3, 4");
    assert_eq!(s.progress("r").await?.generations, [(span(0..300), last)]);

    s.clear_recompute_generations("r", at(240)).await?;
    assert_eq!(s.progress("r").await?.generations, [(span(0..240), last)]);
    refused(s.rewind("r", at(360)).await, "only goes back");
    s.rewind("r", at(70)).await?;
    let status = s.progress("r").await?;
    assert_eq!(
        (status.watermark, status.generations),
        (at(60), vec![(span(0..60), last)])
    );
    assert_eq!(s.shown("r", "v_sum").await?, "1, 2, 3, 4");
    s.set_time(301);
    assert_eq!(
        s.settled("r", "row_changed").await?,
        "@300, @300, @301, @301"
    );
    Ok(())
}

pub async fn frozen_buckets_keep_their_rows(s: &mut Subject) -> Result<()> {
    s.raw("m", &[("a", 0, 1.0)]).await?;
    s.rollup("r", hourly(&[Sum]).source("m")).await?;
    s.settle("r").await?;
    s.freeze("r", at(100 * 60 + 30)).await?;
    s.freeze("r", at(60)).await?;
    s.put("m", &[("a", 0, 2.0), ("a", 100 * 60, 3.0)]).await?;
    s.set_time(110 * 60);
    s.ticked().await?;
    s.backfill("r").await?;
    assert_eq!(s.progress("r").await?.watermark, at(110 * 60));
    assert_eq!(s.settled("r", "v_sum").await?, "1, 3");
    s.unfreeze("r").await?;
    assert_eq!(s.settled("r", "v_sum").await?, "2, 3");
    Ok(())
}

pub async fn retention_keeps_the_rollups(s: &mut Subject) -> Result<()> {
    s.ensure_archive_created(
        &Definition::raw("m")
            .column(double("v"))
            .retention(minutes(300)),
    )
    .await?;
    s.rollup("r", hourly(&[Sum]).source("m")).await?;
    let carried =
        over(Buckets::fixed(minutes(120)), &[TimeWeightedAverage]).look_back(minutes(120));
    s.rollup("carried", carried.source("m")).await?;
    s.put("m", &[("a", 0, 1.0), ("a", 70, 2.0), ("a", 110, 4.0)])
        .await?;
    s.set_time(390);
    refused(
        s.put("m", &[("a", 100, 1.0), ("a", 89, 1.0)]).await,
        "index 1: \"ts\" is 2026-03-01T01:29:00Z, and the retention",
    );
    assert_eq!(
        (
            s.shown("m", "v").await?.as_str(),
            s.min_timestamp("m").await?
        ),
        ("4", Some(at(110)))
    );
    s.compact("m").await?;
    assert_eq!(
        s.stats(&["m"]).await?["m"].rows,
        3,
        "the rollups have yet to read them"
    );

    s.ticked().await?;
    s.put("m", &[("a", 100, 8.0)]).await?;
    assert_eq!(
        s.settled("r", "v_sum").await?,
        "1, 14",
        "a half expired bucket is mended whole"
    );
    let carried = s.settled("carried", "v_twavg").await?;
    s.set_time(2 * DAY);
    s.ticked().await?;
    s.compact("m").await?;
    assert_eq!(s.stats(&["m"]).await?["m"].rows, 0);
    s.set_retention("m", None).await?;
    refused(s.put("m", &[("a", 0, 1.0)]).await, "retention");
    for id in ["r", "carried"] {
        s.recompute(id, span(-DAY..DAY), None).await?;
        s.rewind(id, at(-DAY)).await?;
    }
    assert_eq!(s.settled("r", "v_sum").await?, "1, 14");
    assert_eq!(s.settled("carried", "v_twavg").await?, carried);
    Ok(())
}

pub async fn a_freeze_loses_no_late_point(s: &mut Subject) -> Result<()> {
    s.set_time(239);
    s.raw("m", &[("a", 0, 1.0), ("a", 180, 3.0)]).await?;
    s.rollup(
        "r",
        hourly(&[TimeWeightedAverage]).source("m").with_history(),
    )
    .await?;
    assert_eq!(s.settled("r", "v_twavg").await?, "1, 1, 1, 3");
    s.put("m", &[("a", 0, 2.0)]).await?;
    s.disable("m").await?;
    s.ticked().await?;
    s.freeze("r", at(120)).await?;
    s.activate("m").await?;
    assert_eq!(s.settled("r", "v_twavg").await?, "1, 1, 2, 3");
    s.put("m", &[("a", 60, 5.0)]).await?;
    assert_eq!(s.settled("r", "v_twavg").await?, "1, 1, 5, 3");
    s.unfreeze("r").await?;
    assert_eq!(s.settled("r", "v_twavg").await?, "2, 5, 5, 3");
    Ok(())
}
