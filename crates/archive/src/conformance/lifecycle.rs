//! Tenants, states, definitions and statistics.

use super::subject::{Subject, at, double, hourly, minutes, over, refused};
use crate::Function::{Average, Max, Sum};
use crate::{
    Aggregation, Buckets, Column, ColumnType, Definition, Error, Health, Period, Repository,
    Result, RowQuery, Scope, State,
};

pub async fn tenants_cannot_see_each_other(s: &mut Subject) -> Result<()> {
    let (other, all) = (s.tenants[1].clone(), RowQuery::new(Scope::all()));
    let definition = Definition::raw("m").column(double("v"));
    s.raw("m", &[("a", 0, 1.0)]).await?;
    assert!(matches!(
        other.ensure_archive_created(&definition).await,
        Err(Error::NoDatabase(_))
    ));
    other.ensure_database_created().await?;
    assert!(matches!(
        other.query("m", &all).await,
        Err(Error::NotFound(_))
    ));
    other.ensure_archive_created(&definition).await?;
    assert_eq!(other.query("m", &all).await?.total, 0);
    for _ in 0..2 {
        other.delete_database().await?;
        s.ensure_database_created().await?;
    }
    other.ensure_database_created().await?;
    assert!(other.list().await?.is_empty());
    drop(other);
    s.reopen()?;
    assert_eq!(s.shown("m", "entity v").await?, "a 1");
    Ok(())
}

pub async fn archives_go_through_their_states(s: &mut Subject) -> Result<()> {
    let definition = Definition::raw("m").column(double("v"));
    s.create(&Definition::raw("m")).await?;
    s.create(&definition).await?;
    let outcome = s.put("m", &[("a", 0, 1.0)]).await;
    assert!(matches!(
        outcome,
        Err(Error::NotActivated(_, State::Created))
    ));
    refused(s.disable("m").await, "created, not activated");
    refused(s.retry("m").await, "created, not failed");
    s.activate("m").await?;
    s.activate("m").await?;
    s.put("m", &[("a", 0, 1.0)]).await?;
    assert!(matches!(
        s.create(&Definition::raw("m")).await,
        Err(Error::AlreadyExists(_))
    ));

    s.disable("m").await?;
    s.disable("m").await?;
    s.ensure_archive_created(&definition).await?;
    s.reopen()?;
    refused(s.shown("m", "v").await, "disabled");
    refused(s.rollup("r", hourly(&[Sum]).source("m")).await, "disabled");
    s.activate("m").await?;
    assert_eq!(s.shown("m", "v").await?, "1");

    s.rollup("r", hourly(&[Sum]).source("m")).await?;
    assert!(matches!(s.delete_archive("m").await, Err(Error::InUse(_, user)) if user == "r"));
    for id in ["r", "m", "m"] {
        s.delete_archive(id).await?;
    }
    let trail: Vec<_> = s.audit_trail("m").await?.iter().map(|own| own.to).collect();
    let [created, activated] = [Some(State::Created), Some(State::Activated)];
    assert_eq!(
        trail,
        [
            created,
            created,
            activated,
            Some(State::Disabled),
            activated,
            None
        ]
    );
    s.raw("m", &[]).await?;
    assert_eq!(s.shown("m", "v").await?, "");
    Ok(())
}

pub async fn wrong_definitions_are_refused(s: &mut Subject) -> Result<()> {
    let raw = || Definition::raw("x");
    let rollup = |own| Definition::rollup("x", own);
    let calendar = |period, zone| over(Buckets::calendar(period, zone), &[Sum]);
    let texts = Definition::raw("texts").column(Column::new("v", ColumnType::Text));
    s.raw("m", &[]).await?;
    s.raw("n", &[]).await?;
    s.ensure_archive_created(&texts).await?;
    s.ensure_archive_created(
        &Definition::time_range("w")
            .column(double("v"))
            .period(minutes(7)),
    )
    .await?;
    s.rollup("hours", hourly(&[Sum]).source("m")).await?;
    s.rollup("weeks", calendar(Period::Week, "UTC").source("m"))
        .await?;
    s.create(&Definition::rollup("loop", hourly(&[Sum]).source("x")))
        .await?;
    let until = |minute| hourly(&[Sum]).source_between("m", None, Some(at(minute)));
    for (definition, words) in [
        (Definition::raw(""), "1 to 56 bytes"),
        (
            raw().column(double("A.b")).column(double("ab")),
            "\"ab\" is taken",
        ),
        (raw().column(double("Entity")), "\"entity\" is taken"),
        (raw().column(double("was_updated")), "is taken"),
        (raw().column(double(&"c".repeat(64))), "1 to 63 bytes"),
        (
            (0..500).fold(raw(), |own, n| own.column(double(&format!("c{n}")))),
            "at most 500",
        ),
        (raw().retention(minutes(0)), "can't be 0"),
        (rollup(hourly(&[Sum])), "needs a source"),
        (rollup(hourly(&[]).source("m")), "needs an aggregation"),
        (rollup(hourly(&[Sum, Sum]).source("m")), "given twice"),
        (
            rollup(
                hourly(&[Average])
                    .aggregate(Aggregation::new(Max, "v").named("v_avg_sum"))
                    .source("m"),
            ),
            "is taken",
        ),
        (
            rollup(over(Buckets::fixed(minutes(0)), &[Sum]).source("m")),
            "from 1 microsecond",
        ),
        (
            rollup(calendar(Period::Day, "Europe/Vianna").source("m")),
            "is unknown",
        ),
        (rollup(hourly(&[Sum]).source("nothing")), "does not exist"),
        (rollup(hourly(&[Sum]).source("loop")), "its own source"),
        (rollup(hourly(&[Sum]).source("texts")), "needs numbers"),
        (
            rollup(hourly(&[Sum]).source("m")).of_type("pump"),
            "not \"pump\"",
        ),
        (rollup(hourly(&[Sum]).source("w")), "windows of 7 minutes"),
        (rollup(hourly(&[Max]).source("hours")), "can't be derived"),
        (
            rollup(over(Buckets::fixed(minutes(90)), &[Sum]).source("hours")),
            "don't add up",
        ),
        (
            rollup(calendar(Period::Day, "Asia/Kolkata").source("hours")),
            "don't add up",
        ),
        (
            rollup(calendar(Period::Year, "UTC").source("weeks")),
            "don't add up",
        ),
        (rollup(until(30)), "inside a bucket"),
        (
            rollup(until(60).source_between("n", Some(at(0)), None)),
            "overlaps",
        ),
        (
            rollup(until(60).source_between("m", Some(at(60)), None)),
            "given twice",
        ),
    ] {
        refused(s.ensure_archive_created(&definition).await, words);
    }
    assert!(matches!(s.status("x").await, Err(Error::NotFound(_))));
    Ok(())
}

pub async fn coverage_and_stats_are_current(s: &mut Subject) -> Result<()> {
    s.create(&Definition::raw("idle")).await?;
    s.raw("m", &[]).await?;
    assert_eq!(
        (s.min_timestamp("m").await?, s.coverage("idle").await?),
        (None, None)
    );
    s.put("m", &[("a", 70, 1.0), ("b", 5, 1.0), ("a", 70, 2.0)])
        .await?;
    s.windows("w", &[("a", 0..500, 1.0), ("a", 10..20, 1.0)])
        .await?;
    s.rollup("hours", hourly(&[Sum]).source("m")).await?;
    s.rollup(
        "days",
        over(Buckets::calendar(Period::Day, "UTC"), &[Sum]).source("hours"),
    )
    .await?;
    s.rollup("maxima", hourly(&[Max]).source("m")).await?;
    for _ in 0..2 {
        s.ticked().await?;
        assert_eq!(s.min_timestamp("m").await?, Some(at(5)));
        assert_eq!(s.coverage("w").await?, Some((at(0), at(500))));
        let family = s.family_coverage("m").await?;
        let family: Vec<_> = family
            .iter()
            .map(|own| (own.status.definition.id(), own.range))
            .collect();
        let range = |start, end| Some((at(start), at(end)));
        let hours = range(0, 120);
        assert_eq!(
            family,
            [
                ("m", range(5, 70)),
                ("hours", hours),
                ("maxima", hours),
                ("days", range(0, 1440))
            ]
        );
        let stats = s.stats(&["m", "idle", "nothing"]).await?;
        assert_eq!((stats["m"].rows, stats["m"].health), (2, Health::Good));
        assert!(stats["m"].bytes > 0 && !stats["idle"].table_exists());
        assert_eq!(stats["nothing"].health, Health::Unknown);
        s.reopen()?;
    }
    assert!(s.stats(&[]).await?.is_empty() && s.family_coverage("nothing").await?.is_empty());
    Ok(())
}
