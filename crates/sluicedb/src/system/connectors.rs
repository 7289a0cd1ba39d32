//! The rows that describe sources and sinks.

use sluicedb_catalog::{Catalog, Privilege, Source};
use sluicedb_rows::Value;
use sluicedb_runtime::{Engine, Reader, Result};

use super::{TextRow, text};
use crate::access::Rights;

const HIDDEN_CAUSE: &str = "the cause is shown to those who may read the source";

/// Messages about a file quote its rows.
fn may_see_rows(source: &Source, rights: Option<Rights<'_>>) -> bool {
    let table = source.tables.range(..Source::WATERMARK_TABLE).next();
    rights.is_none_or(|own| {
        table.is_some_and(|(_, table)| own.require(table.id, Privilege::Select).is_ok())
    })
}

pub(super) fn sources(
    engine: &Engine,
    reader: &Reader,
    catalog: &Catalog,
    rights: Option<Rights<'_>>,
) -> Result<Vec<TextRow>> {
    let mut rows = Vec::new();
    for id in catalog.sources.keys() {
        let (source, status) = (&reader.catalog().sources[id], engine.source_status(*id));
        let shown = |cause: String| match source.is_table && !may_see_rows(source, rights) {
            true => HIDDEN_CAUSE.to_owned(),
            false => cause,
        };
        let watermark = reader.watermark(source)?;
        rows.push(vec![
            text(&source.name),
            text(&source.connector),
            reader.offset(source.id)?.and_then(text),
            text(status.lag_bytes),
            status.error.map(shown),
            (!status.warnings.is_empty()).then(|| shown(status.warnings.join("\n"))),
            status.retained_bytes.and_then(text),
            watermark.and_then(|own| text(Value::Timestamp(own.0?))),
            watermark.and_then(|own| text(own.1)),
        ]);
    }
    Ok(rows)
}

/// The rows of `system.builds` for sources that are copying what their input holds.
pub(super) fn copies(engine: &Engine, catalog: &Catalog) -> Vec<TextRow> {
    let row = |source: &Source| {
        let (rows, fraction) = engine.source_status(source.id).copying?;
        let percent = (100.0 * fraction) as u64;
        Some(vec![
            text(source.namespace()),
            text(&source.name),
            text("copy"),
            text(rows),
            text(percent),
        ])
    };
    catalog
        .sources
        .values()
        .filter_map(|own| row(own))
        .collect()
}

pub(super) fn sinks(engine: &Engine, catalog: &Catalog) -> Result<Vec<TextRow>> {
    let mut rows = Vec::new();
    for (id, sink) in &catalog.sinks {
        let (view, status) = (&catalog.views[id], engine.sink_status(*id)?);
        rows.push(vec![
            text(&view.name),
            text(&sink.connector),
            text(&view.query.text),
            text(status.version),
            text(status.lag_versions),
            text(status.kept_bytes),
            status.error,
        ]);
    }
    Ok(rows)
}

pub(super) fn rejected_rows(reader: &Reader, rights: Option<Rights<'_>>) -> Result<Vec<TextRow>> {
    let mut rows = Vec::new();
    for source in (reader.catalog().sources.values()).filter(|own| may_see_rows(own, rights)) {
        rows.extend(reader.rejections(source)?.into_iter().map(|own| {
            vec![
                text(&source.name),
                Some(own.file),
                text(own.line),
                own.column,
                Some(own.cause),
                Some(own.text),
            ]
        }));
    }
    Ok(rows)
}
