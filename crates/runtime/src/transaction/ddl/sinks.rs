//! Defines sinks. Once that is committed, one is filled as a view is, and then delivered.

use std::collections::BTreeMap;
use std::sync::Arc;

use sluicedb_catalog::Sink;

use super::views::Planned;
use super::{NewView, Transaction, already_exists};
use crate::error::refuse;
use crate::{Cancellation, Result, connecting, sink};

impl Transaction {
    /// The outcome of creating a sink, if that is decided by its name alone.
    pub fn sink_exists(&self, name: &str, if_not_exists: bool) -> Option<Result<Vec<String>>> {
        let found = self.definitions.catalog.sink_named(name);
        found.map(|_| already_exists(format!("sink \"{name}\""), if_not_exists))
    }

    /// Creates a sink of a name that is free, once it has been opened on trial. `key` has the
    /// positions of columns that are known to tell its rows apart, beside those that its plan shows.
    pub fn create_sink(
        &mut self,
        query: NewView,
        connector: &str,
        options: BTreeMap<String, String>,
        key: Vec<usize>,
    ) -> Result<()> {
        let Planned { view, job, .. } = self.plan_view(query, None, None)?;
        let sink = Sink {
            connector: connector.to_owned(),
            options,
            identity: connecting::new_identity(),
            key: if key.is_empty() {
                view.key.clone()
            } else {
                key
            },
        };
        let host = Arc::new(Cancellation::current().unwrap_or_default());
        let setup = self.shared.sink_setup(&view, &sink, Some(host));
        let tried = sink::try_out(&**self.shared.settings.connector(connector)?, &setup);
        Cancellation::check_current().and(tried)?;
        self.edit(|_, draft| {
            draft.catalog_mut().sinks.insert(view.id, Arc::new(sink));
            draft.add_view(Arc::new(view), Arc::new(job))?;
            Ok(Vec::new())
        })
        .map(drop)
    }

    /// An empty value removes an option.
    pub(crate) fn alter_sink(
        &mut self,
        name: &str,
        options: BTreeMap<String, String>,
    ) -> Result<()> {
        let catalog = self.definitions.catalog.clone();
        let Some(view) = catalog.sink_named(name) else {
            return refuse(format!("sink \"{name}\" does not exist"));
        };
        let mut sink = Sink::clone(&catalog.sinks[&view.id]);
        let connector = self.shared.settings.connector(&sink.connector)?;
        for (option, value) in options {
            if !connector.adjustable_options().contains(&option.as_str()) {
                return refuse(format!(
                    "the option \"{option}\" can't be changed; drop the sink, and create it again"
                ));
            }
            sink.options.insert(option, value);
        }
        sink.options.retain(|_, value| !value.is_empty());
        if let Err(cause) = connector.sink(&self.shared.sink_setup(view, &sink, None)) {
            return refuse(format!("sink \"{name}\": {cause}"));
        }
        self.edit(|_, draft| {
            draft.catalog_mut().sinks.insert(view.id, Arc::new(sink));
            Ok(Vec::new())
        })
        .map(drop)
    }
}
