//! Statements that change definitions.

use std::collections::BTreeMap;

use sluicedb_catalog::Ddl;

use super::Session;
use crate::{Done, Error, ErrorKind, Result};

type Options = BTreeMap<String, String>;

impl Session {
    pub(super) fn define(&mut self, tag: &'static str, ddl: &Ddl) -> Result<Done> {
        let (planner, warden) = (self.planner(), self.warden());
        let (done, ()) = self.change(|backend, transaction| {
            warden.check(backend, &transaction.catalog(), |rights| {
                rights.check_ddl(ddl)
            })?;
            let mut ddl = ddl.clone();
            planner.check_ddl(&mut ddl).map_err(Error::of_sql)?;
            let notes = transaction.define(ddl).map_err(Error::of_engine)?;
            Ok((Done::new(tag, notes), ()))
        })?;
        Ok(done)
    }

    pub(super) fn create_source(
        &mut self,
        name: &str,
        mut options: Options,
        if_not_exists: bool,
    ) -> Result<Done> {
        const TAG: &str = "CREATE SOURCE";
        self.refuse_in_block(TAG)?;
        self.check_writable()?;
        let connector = options.remove("connector").ok_or_else(|| {
            Error::invalid("the option \"connector\" is required, as in connector = 'tarantool'")
        })?;
        let connector = connector.to_lowercase();
        self.resolve_paths(&connector, &mut options)?;
        let notes = (self.backend.engine).create_source(name, &connector, options, if_not_exists);
        self.report_source(TAG, notes)
    }

    pub(super) fn alter_source(&mut self, name: &str, mut options: Options) -> Result<Done> {
        const TAG: &str = "ALTER SOURCE";
        self.refuse_in_block(TAG)?;
        self.check_writable()?;
        if let Some(source) = self.backend.engine.catalog().source_named(name) {
            self.resolve_paths(&source.connector, &mut options)?;
        }
        let notes = self.backend.engine.alter_source(name, options);
        self.report_source(TAG, notes)
    }

    pub(super) fn resync_source(&mut self, name: &str, table: Option<&str>) -> Result<Done> {
        const TAG: &str = "ALTER SOURCE";
        self.refuse_in_block(TAG)?;
        self.check_writable()?;
        let notes = self.backend.engine.resync_source(name, table);
        self.report_source(TAG, notes)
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
            if value.is_empty() {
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
