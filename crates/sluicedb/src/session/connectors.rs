//! The statements about sources and sinks. None can be rolled back, so none runs in a transaction block.

use std::collections::BTreeMap;

use sluicedb_catalog::{Holder, Mode, Name, NewColumn, ObjectKind, View};
use sluicedb_rows::Column;
use sluicedb_runtime::{NewSource, NewView, Transaction};
use sluicedb_sql::CreateView;

use super::Session;
use super::views::plan;
use crate::{Done, Error, ErrorKind, Result};

type Options = BTreeMap<String, String>;

impl Session {
    pub(super) fn create_source(
        &mut self,
        name: &str,
        columns: &[NewColumn],
        mut options: Options,
        if_not_exists: bool,
    ) -> Result<Done> {
        const TAG: &str = "CREATE SOURCE";
        self.refuse_in_block(TAG)?;
        self.check_writable()?;
        let connector = self.take_connector(&mut options)?;
        let mut rules = columns
            .iter()
            .map(|own| own.rules.watermark.as_ref())
            .enumerate();
        let watermark = match rules.find_map(|(at, rule)| Some((at, rule?))) {
            Some((at, rule)) => Some((
                at,
                self.planner()
                    .delay_micros(&rule.delay)
                    .map_err(Error::of_sql)?,
            )),
            None => None,
        };
        let column = |(id, own): (u32, &NewColumn)| Column::new(id, &own.name, own.column_type);
        let notes = self.backend.engine.create_source(NewSource {
            name: name.to_owned(),
            connector,
            options,
            columns: (0..).zip(columns).map(column).collect(),
            watermark,
            if_not_exists,
        });
        self.report_source(TAG, notes)
    }

    pub(super) fn alter_source(&mut self, name: &str, mut options: Options) -> Result<Done> {
        const TAG: &str = "ALTER SOURCE";
        self.refuse_in_block(TAG)?;
        self.check_writable()?;
        let older = self.backend.engine.catalog().source_named(name).cloned();
        if let Some(source) = &older {
            self.resolve_paths(&source.connector, &mut options)?;
        }
        let notes = self.backend.engine.alter_source(name, options);
        let done = self.report_source(TAG, notes)?;
        let newer = self.backend.engine.catalog().source_named(name).cloned();
        match older.map(|own| own.resyncs_done) == newer.map(|own| own.resyncs_done) {
            true => Ok(done),
            false => self.mend_readers(name, done),
        }
    }

    pub(super) fn resync_source(&mut self, name: &str, table: Option<&str>) -> Result<Done> {
        const TAG: &str = "ALTER SOURCE";
        self.refuse_in_block(TAG)?;
        self.check_writable()?;
        let notes = self.backend.engine.resync_source(name, table);
        let done = self.report_source(TAG, notes)?;
        self.mend_readers(name, done)
    }

    /// A resync can't take back the rows of a file that has changed, and has left a failing row in
    /// the views that had them. Those are computed again, and pass on the difference.
    fn mend_readers(&mut self, source: &str, mut done: Done) -> Result<Done> {
        let catalog = self.backend.engine.catalog();
        let Some(source) = catalog
            .source_named(source)
            .filter(|own| own.stores_batches)
        else {
            return Ok(done);
        };
        let reads_it =
            |view: &View| (source.tables.values()).any(|own| view.reads.contains_key(&own.id));
        for view in catalog.views_in_order() {
            let failure = |_: &_, transaction: &mut Transaction| {
                let reader = transaction.reader(&[view.id]);
                reader
                    .and_then(|own| own.failure(view.id))
                    .map_err(Error::of_engine)
            };
            if !reads_it(view) || self.inspect(failure)?.is_none() {
                continue;
            } else if view.kind() == ObjectKind::View {
                let failed = self.compute_again(view).err();
                done.warnings.extend(failed.map(|cause| cause.to_string()));
            } else {
                done.warnings.push(format!(
                    "{} \"{}\" can't take back the rows of files that have changed or gone, and no resync mends that. \
                     Create it again, on a materialized view or with retain = true on the source",
                    view.noun(),
                    view.name
                ));
            }
        }
        Ok(done)
    }

    pub(super) fn create_sink(
        &mut self,
        view: &CreateView,
        from: Option<&Name>,
        mut options: Options,
    ) -> Result<Done> {
        const TAG: &str = "CREATE SINK";
        self.refuse_in_block(TAG)?;
        let (connector, circumstances) = (self.take_connector(&mut options)?, self.circumstances());
        let (mut done, ()) = self.change(|backend, transaction| {
            if let Some(notes) = transaction.sink_exists(&view.name.name, view.if_not_exists) {
                return Ok((Done::new(TAG, notes.map_err(Error::of_engine)?), ()));
            }
            let query = NewView {
                is_sink: true,
                mode: Some(Mode::Deferred),
                // The statement may hold a password.
                ..plan(backend, transaction, view, "", &circumstances)?
            };
            let catalog = transaction.catalog();
            let key = match from
                .and_then(|name| catalog.relation_named(name))
                .map(|own| own.holder)
            {
                Some(Holder::Table(table)) => table.primary_key.clone(),
                Some(Holder::View(view)) => view.key.clone(),
                _ => Vec::new(),
            };
            (transaction.create_sink(query, &connector, options.clone(), key))
                .map_err(Error::of_engine)?;
            Ok((Done::new(TAG, Vec::new()), ()))
        })?;
        done.warnings.extend(self.await_sink(&view.name.name)?);
        Ok(done)
    }

    pub(super) fn alter_sink(&mut self, name: &str, mut options: Options) -> Result<Done> {
        const TAG: &str = "ALTER SINK";
        self.refuse_in_block(TAG)?;
        self.check_writable()?;
        let catalog = self.backend.engine.catalog();
        if let Some(view) = catalog.sink_named(name) {
            self.resolve_paths(&catalog.sinks[&view.id].connector, &mut options)?;
        }
        (self.backend.engine.alter_sink(name, options)).map_err(Error::of_engine)?;
        Ok(Done::new(TAG, Vec::from_iter(self.await_sink(name)?)))
    }

    /// Waits until a sink has all that there is. Says why not, if it can't.
    fn await_sink(&self, name: &str) -> Result<Option<String>> {
        let engine = &self.backend.engine;
        let Some(id) = engine.catalog().sink_named(name).map(|view| view.id) else {
            return Ok(None);
        };
        match engine.await_views(|view| view.id == id) {
            Err(away @ sluicedb_runtime::Error::Unavailable(_)) => {
                return Ok(Some(away.to_string()));
            }
            outcome => outcome.map_err(Error::of_engine)?,
        };
        Ok(engine
            .flush_sinks(Some(id))
            .err()
            .map(|cause| cause.to_string()))
    }

    fn take_connector(&self, options: &mut Options) -> Result<String> {
        let connector = options.remove("connector").ok_or_else(|| {
            Error::invalid("the option \"connector\" is required, as in connector = 'postgres'")
        })?;
        let connector = connector.to_lowercase();
        self.resolve_paths(&connector, options).map(|()| connector)
    }

    /// The engine has committed the change by itself.
    fn report_source(
        &mut self,
        tag: &'static str,
        notes: sluicedb_runtime::Result<Vec<String>>,
    ) -> Result<Done> {
        self.seen_version = self.backend.engine.statistics().version;
        Ok(Done::new(tag, notes.map_err(Error::of_engine)?))
    }

    /// Makes paths absolute, so that they mean the same at the next start. Links stay links.
    fn resolve_paths(&self, connector: &str, options: &mut Options) -> Result<()> {
        let path_options = self
            .backend
            .engine
            .settings()
            .connector(connector)
            .map_err(Error::of_engine)?
            .path_options();
        for (option, value) in options
            .iter_mut()
            .filter(|(option, _)| path_options.contains(&option.as_str()))
        {
            let invalid = |cause: &str| {
                Error::new(
                    ErrorKind::Invalid,
                    format!("the option \"{option}\" is not a usable path: {cause}"),
                )
            };
            if value.is_empty() && option.ends_with("_file") {
                // That removes the option.
                continue;
            } else if value.is_empty() {
                return Err(invalid("it is empty"));
            }
            let path = std::path::absolute(self.base_dir.join(&*value))
                .map_err(|error| invalid(&error.to_string()))?;
            *value = path
                .into_os_string()
                .into_string()
                .map_err(|_| invalid("it lies in a directory whose name is not UTF-8"))?;
        }
        Ok(())
    }
}
