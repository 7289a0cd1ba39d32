//! Defines sources. An epoch starts them once that is committed.

use std::collections::BTreeMap;
use std::sync::Arc;

use sluicedb_catalog::{Name, Source};
use sluicedb_rows::Column;

use super::{Notes, Transaction, already_exists, check_namespace_is_free, name_is_taken};
use crate::error::refuse;
use crate::{Result, connecting};

/// A source to create.
pub struct NewSource {
    /// Its name.
    pub name: String,
    /// Its kind.
    pub connector: String,
    /// The other options.
    pub options: BTreeMap<String, String>,
    /// The columns that were listed, if any.
    pub columns: Vec<Column>,
    /// The position of its watermark among those, and the delay in microseconds.
    pub watermark: Option<(usize, i64)>,
    /// Whether an existing one is left alone.
    pub if_not_exists: bool,
}

impl Transaction {
    /// Returns the id of the source of that name, and notes if it is not new.
    pub(crate) fn create_source(&mut self, new: NewSource) -> Result<(u32, Notes)> {
        let (name, catalog) = (new.name, &self.definitions.catalog);
        if let Some(source) = catalog.source_named(&name) {
            let notes = already_exists(format!("source \"{name}\""), new.if_not_exists)?;
            return Ok((source.id, notes));
        }
        let connector = self.shared.settings.connector(&new.connector)?;
        let (is_table, stores_batches) = (connector.is_one_table(), connector.stores_batches());
        if is_table {
            let (namespace, name) = (None, name.clone());
            name_is_taken(catalog, &Name { namespace, name }, false).transpose()?;
        } else if new.columns.is_empty() {
            check_namespace_is_free(catalog, &name)?;
        } else {
            return refuse(format!(
                "a source of the connector \"{}\" has tables of its own, and takes no list of columns",
                new.connector
            ));
        }
        if new.watermark.is_some() && !stores_batches {
            let connector = new.connector;
            return refuse(format!("the connector \"{connector}\" takes no watermark"));
        }
        let id = self.set_source(Source {
            id: self.shared.new_id()?,
            name,
            connector: new.connector,
            options: new.options,
            identity: connecting::new_identity(),
            is_table,
            stores_batches,
            columns: new.columns,
            watermark: new.watermark,
            tables: BTreeMap::new(),
            resyncs_asked: 0,
            resyncs_done: 0,
        })?;
        Ok((id, Vec::new()))
    }

    /// After a change of adjustable options the source goes on from its offset. Any other change makes it copy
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
        let adjustable = self
            .shared
            .settings
            .connector(&source.connector)?
            .adjustable_options();
        let mut needs_resync = false;
        for (option, value) in options {
            let value = Some(value).filter(|value| !value.is_empty());
            needs_resync |= !adjustable.contains(&option.as_str())
                && source.options.get(&option) != value.as_ref();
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
        if source.watermark.is_some() && source.resyncs_asked > 0 {
            return refuse(format!(
                "source \"{}\" can't be read afresh, since its watermark has freed the state of old rows; drop it, and create it again",
                source.name
            ));
        }
        if source.ingestion_column() == Some("") {
            return refuse(format!(
                "the option \"{}\" must be the name of a column",
                Source::INGESTION_TIME
            ));
        }
        if let Err(error) = connector.source(&self.shared.source_setup(&source, None), None) {
            return refuse(format!("source \"{}\": {error}", source.name));
        }
        self.edit(|_, draft| {
            draft.catalog_mut().sources.insert(id, Arc::new(source));
            Ok(Vec::new())
        })?;
        Ok(id)
    }
}
