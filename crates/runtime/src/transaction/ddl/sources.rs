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
        })?;
        Ok((id, Vec::new()))
    }

    /// Changes options that hold paths. The source starts again from its offset.
    pub(crate) fn alter_source(
        &mut self,
        name: &str,
        options: BTreeMap<String, String>,
    ) -> Result<u32> {
        let Some(source) = self.definitions.catalog.source_named(name) else {
            return refuse(format!("source \"{name}\" does not exist"));
        };
        let changeable = self
            .shared
            .settings
            .connector(&source.connector)?
            .path_options();
        if let Some(option) = options
            .keys()
            .find(|own| !changeable.contains(&own.as_str()))
        {
            return refuse(format!(
                "the option \"{option}\" can't be changed; only {} can",
                changeable.join(" and ")
            ));
        }
        let mut source = Source::clone(source);
        source.options.extend(options);
        self.set_source(source)
    }

    fn set_source(&mut self, source: Source) -> Result<u32> {
        let (id, connector) = (
            source.id,
            self.shared.settings.connector(&source.connector)?,
        );
        if let Err(error) = connector.source(&source.options.iter().collect(), None) {
            return refuse(format!("source \"{}\": {error}", source.name));
        }
        self.edit(|_, draft| {
            draft.catalog_mut().sources.insert(id, Arc::new(source));
            Ok(Vec::new())
        })?;
        Ok(id)
    }
}
