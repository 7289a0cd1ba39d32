//! `SET`, `RESET` and `SHOW`. As in PostgreSQL, a rollback undoes a change.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch, StringArray};
use sluicedb_sql::Planner;

use super::Session;
use crate::rows::Batches;
use crate::settings::Settings;
use crate::{Done, Error, Result};

impl Session {
    pub(crate) fn settings(&self) -> &Arc<Settings> {
        let of_block = self
            .block
            .as_ref()
            .and_then(|block| block.settings.as_ref());
        of_block.map_or(&self.settings, |changed| &changed.current)
    }

    pub(super) fn planner(&self) -> Arc<Planner> {
        self.settings().planner.clone()
    }

    pub(super) fn configure(
        &mut self,
        is_local: bool,
        change: impl Fn(&mut Settings) -> Result<()>,
    ) -> Result<Done> {
        let changed = |old: &Arc<Settings>| {
            let mut new = Settings::clone(old);
            change(&mut new).map(|()| Arc::new(new))
        };
        let (current, mut warnings) = (changed(self.settings())?, Vec::new());
        match &mut self.block {
            Some(block) => {
                let kept = (block.settings.as_ref()).map_or(&self.settings, |own| &own.kept);
                let kept = if is_local {
                    kept.clone()
                } else {
                    changed(kept)?
                };
                block.settings = Some(Changed { current, kept });
            }
            None if is_local => warnings.push(only_in_blocks("SET LOCAL")),
            None => self.settings = current,
        }
        Ok(Done::new("SET", warnings))
    }

    pub(super) fn set_transaction(&mut self, read_only: Option<bool>) -> Result<Done> {
        let Some(block) = &mut self.block else {
            return Ok(Done::new("SET", vec![only_in_blocks("SET TRANSACTION")]));
        };
        if read_only == Some(false) && block.is_read_only && block.has_snapshot() {
            let message = "transaction read-write mode must be set before any query";
            return Err(Error::invalid(message));
        }
        block.is_read_only = read_only.unwrap_or(block.is_read_only);
        Ok(Done::new("SET", Vec::new()))
    }

    /// One setting, or all.
    pub(super) fn show(&self, name: Option<&str>) -> Result<Batches> {
        let settings = self.settings();
        let current = |name: &str, value| match name {
            "transaction_read_only" if self.is_read_only() => "on",
            _ => value,
        };
        if let Some(name) = name {
            let (name, value) = settings.get(name)?;
            return Ok(Batches::of_lines(name, [current(name, value)].into_iter()));
        }
        let all = settings
            .all()
            .map(|(name, value)| (name, current(name, value)));
        let (names, values): (Vec<&str>, Vec<&str>) = all.unzip();
        let column = |texts: Vec<&str>| Arc::new(StringArray::from(texts)) as ArrayRef;
        let batch = [("name", column(names)), ("setting", column(values))];
        let batch = RecordBatch::try_from_iter(batch).expect("both have a row for each setting");
        Ok(Batches::complete(batch.schema(), vec![batch]))
    }
}

/// The settings of a block that has set any.
#[derive(Clone)]
pub(super) struct Changed {
    current: Arc<Settings>,
    /// Without those of `SET LOCAL`.
    pub(super) kept: Arc<Settings>,
}

fn only_in_blocks(statement: &str) -> String {
    format!("{statement} can only be used in transaction blocks")
}
