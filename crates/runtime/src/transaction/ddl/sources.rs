//! Defines sources. An epoch starts them once that is committed.

use std::collections::BTreeMap;
use std::sync::Arc;

use sluicedb_catalog::Source;

use super::{Notes, Transaction, already_exists, check_namespace_is_free};
use crate::Result;
use crate::error::refuse;

impl Transaction {
    /// Returns the id of the source of that name, and notes if it is not new.
    pub(crate) fn create_source(
        &mut self,
        name: &str,
        connector: &str,
        options: BTreeMap<String, String>,
        if_not_exists: bool,
    ) -> Result<(u32, Notes)> {
        if let Some(source) = self.definitions.catalog.source_named(name) {
            return Ok((
                source.id,
                already_exists(format!("source \"{name}\""), if_not_exists)?,
            ));
        }
        check_namespace_is_free(&self.definitions.catalog, name)?;
        let id = self.set_source(Source {
            id: self.shared.new_id()?,
            name: name.to_owned(),
            connector: connector.to_owned(),
            options,
            tables: BTreeMap::new(),
            resyncs_asked: 0,
            resyncs_done: 0,
        })?;
        Ok((id, Vec::new()))
    }

    /// After a change of paths the source goes on from its offset. Any other change makes it copy
    /// afresh. An empty value removes an option.
    pub(crate) fn alter_source(
        &mut self,
        name: &str,
        options: BTreeMap<String, String>,
    ) -> Result<u32> {
        let mut source = self.source_named(name)?;
        if let Some(fixed) = ["connector", Source::INGESTION_TIME]
            .into_iter()
            .find(|own| options.contains_key(*own))
        {
            return refuse(format!("the option \"{fixed}\" can't be changed"));
        }
        let paths = self
            .shared
            .settings
            .connector(&source.connector)?
            .path_options();
        let mut needs_resync = false;
        for (option, value) in options {
            let value = Some(value).filter(|value| !value.is_empty());
            needs_resync |=
                !paths.contains(&option.as_str()) && source.options.get(&option) != value.as_ref();
            match value {
                Some(value) => source.options.insert(option, value),
                None => source.options.remove(&option),
            };
        }
        source.resyncs_asked += u32::from(needs_resync);
        self.set_source(source)
    }

    pub(crate) fn resync_source(&mut self, name: &str, table: Option<&str>) -> Result<u32> {
        let mut source = self.source_named(name)?;
        let mut declared = source
            .tables
            .values()
            .filter_map(|own| own.declaration.as_ref());
        if let Some(table) = table
            && !declared.any(|own| own.name == table)
        {
            return refuse(format!("source \"{name}\" has no table \"{table}\""));
        }
        source.resyncs_asked += 1;
        self.set_source(source)
    }

    fn source_named(&self, name: &str) -> Result<Source> {
        match self.definitions.catalog.source_named(name) {
            Some(source) => Ok(Source::clone(source)),
            None => refuse(format!("source \"{name}\" does not exist")),
        }
    }

    fn set_source(&mut self, source: Source) -> Result<u32> {
        let (id, connector) = (
            source.id,
            self.shared.settings.connector(&source.connector)?,
        );
        if source.ingestion_column() == Some("") {
            return refuse(format!(
                "the option \"{}\" must be the name of a column",
                Source::INGESTION_TIME
            ));
        }
        if let Err(error) = connector.source(&source.connector_options().collect(), None) {
            return refuse(format!("source \"{}\": {error}", source.name));
        }
        self.edit(|_, draft| {
            draft.catalog_mut().sources.insert(id, Arc::new(source));
            Ok(Vec::new())
        })?;
        Ok(id)
    }
}
