//! Export and import.

use futures::{StreamExt, TryStreamExt};

use super::rows::all_types;
use super::subject::{Subject, asking, at, double, hourly, minutes, refused, span, text};
use crate::Function::{Average, Sum};
use crate::{
    ColumnType, ComputedColumn, Definition, Error, ImportMode, Repository, Result, RowQuery, Scope,
};

async fn exported(s: &Subject, id: &str) -> Result<String> {
    let mut bytes = Vec::new();
    s.export(id, None, &mut bytes).await?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

pub async fn exports_come_back_equal(s: &mut Subject) -> Result<()> {
    let definition = all_types(s, "types").await?;
    s.windows(
        "w",
        &[
            ("a", 0..9, 1.0),
            ("a", 0..5, f64::NAN),
            ("a", 0..9, 2.0),
            ("b", 70..80, 3.0),
        ],
    )
    .await?;
    s.add_computed_column("w", &ComputedColumn::new("x", ColumnType::Double, "v * 2"))
        .await?;
    s.rollup("r", hourly(&[Average]).source("w")).await?;
    s.settle("r").await?;
    s.set_time(500);
    s.ensure_archive_created(&Definition {
        id: "types2".to_owned(),
        ..definition
    })
    .await?;
    s.windows("w2", &[]).await?;
    s.add_computed_column("w2", &ComputedColumn::new("x", ColumnType::Double, "v + v"))
        .await?;
    s.windows("empty", &[]).await?;
    s.rollup("r2", hourly(&[Average]).source("empty")).await?;
    s.rollup("sums", hourly(&[Sum]).source("w2")).await?;
    for id in ["types", "w", "r"] {
        let (copy, all) = (format!("{id}2"), RowQuery::new(Scope::all()));
        let original = s.query(id, &all).await?;
        s.disable(id).await?;
        s.disable(&copy).await?;
        let imported = s
            .import(
                &copy,
                exported(s, id).await?.as_bytes(),
                ImportMode::Default,
            )
            .await?;
        assert_eq!(
            (imported.rows, imported.announced),
            (original.total, Some(original.total))
        );
        s.activate(&copy).await?;
        s.settle(&copy).await?;
        assert_eq!(s.query(&copy, &all).await?, original);
    }
    assert_eq!(s.progress("r2").await?.frozen_until, Some(at(120)));
    assert_eq!(s.settled("sums", "v_sum").await?, "NaN, 3");
    assert_eq!(s.export("w", Some(span(1..71)), Vec::new()).await?, 1);
    s.create(&Definition::raw("idle")).await?;
    assert_eq!(exported(s, "idle").await?.lines().count(), 1);
    Ok(())
}

pub async fn imports_honour_their_mode(s: &mut Subject) -> Result<()> {
    s.raw("m", &[("a", 0, 1.0), ("b", 0, 2.0)]).await?;
    s.set_time(5);
    s.raw("n", &[("a", 0, 9.0)]).await?;
    s.flush("n").await?;
    for (mode, expected) in [
        (ImportMode::Default, "9 @5, 2 @0"),
        (ImportMode::Upsert, "1 @0, 2 @0"),
    ] {
        assert_eq!(
            s.import_rows("n", s.export_rows("m", None).await?, mode)
                .await?,
            2
        );
        assert_eq!(s.shown("n", "v row_created").await?, expected);
        s.reopen()?;
        assert_eq!(s.shown("n", "v row_created").await?, expected);
    }
    s.windows("w", &[]).await?;
    refused(
        s.import_rows("w", s.export_rows("w", None).await?, ImportMode::InsertOnly)
            .await,
        "must overwrite",
    );

    let clean = exported(s, "m").await?;
    let utf16 =
        |text: String, unit: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(unit).collect();
    let saved: [Vec<u8>; 6] = [
        format!("\u{feff}\n{}\x1a", clean.replace('\n', " \r\n\r\n")).into(),
        clean.replace('\n', "\r").into(),
        clean
            .trim_end()
            .replace("\"v\":", "\"V\" : ")
            .replace("00Z", "00+0000")
            .into(),
        utf16(format!("\u{feff}{clean}"), u16::to_le_bytes),
        utf16(format!("\u{feff}{clean}"), u16::to_be_bytes),
        utf16(clean, u16::to_le_bytes),
    ];
    for bytes in saved {
        s.put("n", &[("a", 0, 0.0), ("b", 0, 0.0)]).await?;
        s.import("n", &bytes[..], ImportMode::Upsert).await?;
        assert_eq!(s.shown("n", "ts entity v").await?, "@0 a 1, @0 b 2");
    }
    Ok(())
}

pub async fn imports_name_what_is_wrong(s: &mut Subject) -> Result<()> {
    s.raw("m", &[("a", 0, 1.0), ("b", 0, 2.0)]).await?;
    let clean = exported(s, "m").await?;
    for (definition, field) in [
        (Definition::time_range("x").column(double("v")), "kind"),
        (
            Definition::raw("x").column(double("v")).of_type("pump"),
            "entity_type",
        ),
        (
            Definition::raw("x").column(double("v").required()),
            "columns.v.required",
        ),
        (
            Definition::raw("x").column(double("v")).column(double("w")),
            "columns.w",
        ),
        (Definition::raw("x"), "columns.v"),
    ] {
        s.ensure_archive_created(&definition).await?;
        let outcome = s.import("x", clean.as_bytes(), ImportMode::Default).await;
        assert!(
            matches!(&outcome, Err(Error::Mismatch(own, _)) if own == field),
            "{outcome:?}"
        );
        s.delete_archive("x").await?;
    }
    s.raw("x", &[]).await?;
    let last = |old: &str, new: &str| {
        let (before, after) = clean.rsplit_once(old).expect("the export has it");
        format!("{before}{new}{after}")
    };
    for (text, words) in [
        (String::new(), "line 1: an export begins with its metadata"),
        (
            clean.lines().skip(1).collect(),
            "line 1: an export begins with its metadata",
        ),
        (
            last("\"format_version\":1", "\"format_version\":2"),
            "has format 2",
        ),
        (
            last("\"entity\":\"b\"", "\"entity\":null"),
            "index 1: \"entity\" is required, and has no value (line 3)",
        ),
        (
            last("2.0", "\"2,0\""),
            "index 1: \"v\" must be of type double, unlike \"2,0\" (line 3) (rows imported before that: 1)",
        ),
        (last("2.0", "1e999"), "must be of type double"),
        (last("2.0", "2,\"v\":3"), "is given twice"),
        (last("\"v\"", "\"w\""), "\"w\" is not a column"),
        (last("00Z", "00"), "with a zone"),
        (last("}\n", ""), "line 3: EOF while parsing"),
    ] {
        refused(
            s.import("x", text.as_bytes(), ImportMode::Default).await,
            words,
        );
    }
    assert_eq!(s.shown("x", "v").await?, "1");
    s.import("x", clean.as_bytes(), ImportMode::Default).await?;
    assert_eq!(s.shown("x", "v").await?, "1, 2");
    Ok(())
}

pub async fn an_export_is_one_snapshot(s: &mut Subject) -> Result<()> {
    let points = |v: f64| {
        (0..40_000)
            .map(move |minute| ("a", minute, v))
            .collect::<Vec<_>>()
    };
    s.raw("m", &points(1.0)).await?;
    s.flush("m").await?;
    let mut export = s.export_rows("m", None).await?;
    let mut batches = vec![export.next().await.expect("there are rows")?];
    let unread = s.export_rows("m", None).await?;
    s.put("m", &points(2.0)).await?;
    s.put("m", &[("b", 39_999, 2.0)]).await?;
    s.compact("m").await?;
    batches.extend(export.chain(unread).try_collect::<Vec<_>>().await?);
    let values = batches.iter().filter_map(|own| own.column_by_name("v"));
    let values = values.flat_map(|own| (0..own.len()).map(|row| crate::Value::of_array(own, row)));
    assert!(values.eq(std::iter::repeat_n(Some(1.0.into()), 80_000)));
    Ok(())
}

pub async fn imports_keep_the_past_and_leave_the_present_open(s: &mut Subject) -> Result<()> {
    // The last minute of the year 9999.
    let (last, now) = (4_193_832_959, 1000 * 60);
    let points: Vec<_> = (0..=1000)
        .map(|hour| hour * 60)
        .chain([last])
        .map(|own| ("a", own, 1.0))
        .collect();
    s.set_time(now);
    s.raw("m", &points).await?;
    s.raw("n", &[]).await?;
    for (id, source) in [("r", "m"), ("copy", "n")] {
        s.rollup(id, hourly(&[Sum]).source(source).with_history())
            .await?;
    }
    s.settle("r").await?;
    s.disable("copy").await?;
    s.import(
        "copy",
        exported(s, "r").await?.as_bytes(),
        ImportMode::Default,
    )
    .await?;
    s.activate("copy").await?;
    // More separate buckets than are usually told apart, and the present one.
    let late: Vec<_> = (0..300)
        .map(|own| own * 120)
        .chain([now])
        .map(|own| ("a", own, 2.0))
        .collect();
    s.put("n", &late).await?;
    let total = asking(Scope::all().to(at(now + 60)), &[Sum]);
    for expected in ["1002", "1302"] {
        s.settle("copy").await?;
        assert_eq!(text(&s.aggregate("copy", &total).await?), expected);
        s.unfreeze("copy").await?;
    }

    s.set_retention("n", Some(minutes(60))).await?;
    let imported = s
        .import("n", exported(s, "m").await?.as_bytes(), ImportMode::Upsert)
        .await?;
    assert_eq!((imported.rows, imported.expired), (1002, 999));
    assert_eq!(s.shown("n", "v").await?, "1, 1, 1");
    Ok(())
}
