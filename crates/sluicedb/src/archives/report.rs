//! The rows of `system.archives`.

use chrono::{DateTime, Utc};
use sluicedb_archive::{Health, Repository};
use sluicedb_catalog::{Catalog, Table};

use super::ledger::Location;
use super::{Keeper, listed};
use crate::Result;
use crate::system::{TextRow, text};

const COLUMNS: usize = 13;

impl Keeper {
    pub(crate) fn report(&self, catalog: &Catalog) -> Vec<TextRow> {
        let row = |(table, _): (&std::sync::Arc<Table>, &str)| {
            let source = table
                .archived()
                .and_then(|own| catalog.tables.get(&own.source?));
            let mut row = vec![
                text(&table.namespace),
                text(&table.name),
                source.map(|own| own.full_name()),
            ];
            let error = self.add_details(table, &mut row).unwrap_or_else(text);
            row.resize(COLUMNS - 1, None);
            row.push(error);
            row
        };
        listed(catalog).map(row).collect()
    }

    /// Returns what is wrong with it, if anything.
    fn add_details(&self, table: &Table, row: &mut TextRow) -> Result<Option<String>> {
        let stored = self.stored(table)?;
        row.push(text(match stored.location() {
            Location::Local => "parquet",
            Location::Postgres { .. } => "postgres",
        }));
        row.push(text(&stored.id));
        let (status, stats, range) = stored.call(async |archives, id| {
            let stats = archives
                .stats(&[&id])
                .await?
                .remove(&id)
                .unwrap_or_default();
            Ok((
                archives.status(&id).await?,
                stats,
                archives.coverage(&id).await?,
            ))
        })?;
        let time = |time: Option<DateTime<Utc>>| {
            time.map(|own| own.naive_utc().to_string().replace('+', ""))
        };
        row.extend([
            status
                .definition
                .as_rollup()
                .map(|own| own.buckets().to_string()),
            status.retention.map(|age| {
                let micros = age.as_micros();
                format!(
                    "{} days {} microseconds",
                    micros / 86_400_000_000,
                    micros % 86_400_000_000
                )
            }),
            text(stats.rows),
            text(stats.bytes),
            time(range.map(|own| own.0)),
            time(range.map(|own| own.1)),
            time(status.rollup.and_then(|own| own.frozen_until)),
        ]);
        let failure = stored.open.failures.lock().get(&stored.id).cloned();
        Ok(failure.or(match stats.health {
            Health::Good => None,
            Health::Warning => text("its buffered rows can't be moved into files"),
            _ => text("some of its rows are damaged or missing"),
        }))
    }
}
