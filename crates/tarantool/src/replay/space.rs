//! Keeps the stored copy of one user space in step with its definition.

use std::collections::BTreeMap;

use sluicedb_connector::{Result, SourceTables};
use sluicedb_rows::Column;

use super::collations::Collations;
use crate::family;
use crate::options::Selection;
use crate::schema::{self, IndexDefinition, Shape, SpaceDefinition};
use crate::state::SpaceState;
use crate::table::{self, Fault, Table, table_id};
use crate::trouble::RESYNC;

pub(super) struct Space {
    pub(super) definition: SpaceDefinition,
    pub(super) indexes: BTreeMap<u32, IndexDefinition>,
    /// `None` if `tables` leaves the space out.
    pub(super) state: Option<SpaceState>,
    /// `None` if requests are not applied: it is left out, stopped, or has no primary key.
    pub(super) table: Option<Table>,
}

impl Space {
    pub(super) fn new(definition: SpaceDefinition) -> Self {
        Self {
            definition,
            indexes: BTreeMap::new(),
            state: None,
            table: None,
        }
    }

    /// Brings the stored copy in line with the definitions.
    pub(super) fn reconcile(
        &mut self,
        selection: &Selection,
        collations: &mut Collations,
        tables: &mut dyn SourceTables,
    ) -> Result<()> {
        self.table = None;
        if !selection.includes(&self.definition.name) {
            return self.discard(tables);
        }
        let may_have_rows = self.indexes.contains_key(&0) && self.obstacle().is_none();
        let mut state = match &self.state {
            Some(state) => state.clone(),
            None if may_have_rows => {
                let cause = "it was renamed into the option \"tables\", so its rows were not kept";
                return self.lose(cause, tables);
            }
            None => SpaceState::default(),
        };
        state
            .indexed_fields
            .extend(schema::indexed_fields(self.indexes.values()));
        if may_have_rows && state.loss.is_none() {
            match self.open_table(&mut state, collations, tables) {
                Ok(table) => self.table = Some(table),
                Err(Fault::Engine(error)) => return Err(error),
                Err(Fault::Table(cause)) => {
                    self.state = Some(state);
                    return self.lose(&cause, tables);
                }
            }
        }
        self.set_state(state, tables)
    }

    /// Stops following the rows until the space is emptied.
    pub(super) fn lose(&mut self, cause: &str, tables: &mut dyn SourceTables) -> Result<()> {
        self.table = None;
        let mut state = self.state.clone().unwrap_or_default();
        state.loss = Some(cause.to_owned());
        self.set_state(state, tables)
    }

    /// Removes all rows, which also makes up for any that were lost.
    pub(super) fn empty(&mut self, tables: &mut dyn SourceTables) -> Result<()> {
        let Some(state) = &self.state else {
            return Ok(());
        };
        for &index in state.fingerprints.keys() {
            table::clear(self.definition.id, index, tables)?;
        }
        let indexed_fields = state.indexed_fields.clone();
        self.set_state(
            SpaceState {
                indexed_fields,
                ..SpaceState::default()
            },
            tables,
        )
    }

    /// Removes all that is stored, and takes the table out of SQL.
    pub(super) fn discard(&mut self, tables: &mut dyn SourceTables) -> Result<()> {
        let Some(state) = self.state.take() else {
            return Ok(());
        };
        for &index in state.fingerprints.keys().filter(|index| **index != 0) {
            table::clear(self.definition.id, index, tables)?;
        }
        family::clear(table_id(self.definition.id, 0), tables)?;
        tables.drop_table(table_id(self.definition.id, 0))?;
        SpaceState::remove(self.definition.id, tables)
    }

    pub(super) fn columns(&self, selection: &Selection) -> Vec<Column> {
        let overrides = selection.columns.get(&self.definition.name);
        let mut fields = (self.state.as_ref())
            .map(|state| state.indexed_fields.clone())
            .unwrap_or_default();
        fields.extend(schema::indexed_fields(self.indexes.values()));
        schema::columns(&self.definition, fields, overrides)
    }

    pub(super) fn declare(&self, selection: &Selection, tables: &mut dyn SourceTables) {
        let Some(state) = &self.state else {
            return;
        };
        let (table, name) = (table_id(self.definition.id, 0), &self.definition.name);
        let columns = self.columns(selection);
        let primary = self.table.as_ref().zip(self.indexes.get(&0));
        let key = primary.and_then(|(own, index)| own.primary.in_sql(&index.parts, &columns));
        tables.declare(table, name, columns);
        if let Some((fields, form)) = key {
            tables.declare_key(table, &fields, form);
        }
        let loss = state.loss.as_ref().map(|cause| {
            let older = match self.definition.is_vinyl() {
                true => " with a snap_dir whose newest snapshot is older than the space",
                false => " after a box.snapshot()",
            };
            format!(
                "{cause}. Truncate the space in Tarantool and write its rows again, or \
                 {RESYNC}{older}"
            )
        });
        if let Some(why) = self.obstacle().or(loss) {
            tables.stop(
                table,
                format!("the space \"{name}\" can't be followed: {why}"),
            );
        }
    }

    /// Why no log can show the rows of this kind of space, and the way out.
    fn obstacle(&self) -> Option<String> {
        let space = &self.definition;
        if space.options.view {
            Some("it is an SQL view, which has no rows. Create the view in SluiceDB instead".into())
        } else if space.options.is_temporary() {
            Some(
                "it is data-temporary, so its rows are not in the log. Keep them in a space that \
                 is not temporary"
                    .into(),
            )
        } else if !matches!(space.engine.as_str(), "memtx" | "vinyl" | "blackhole") {
            Some(format!(
                "its engine, {}, is not supported. Keep the rows in a memtx space",
                space.engine
            ))
        } else {
            None
        }
    }

    fn set_state(&mut self, state: SpaceState, tables: &mut dyn SourceTables) -> Result<()> {
        if self.state.as_ref() != Some(&state) {
            state.save(self.definition.id, tables)?;
            self.state = Some(state);
        }
        Ok(())
    }

    /// Remakes the stored keys that were not made as they are now.
    fn open_table(
        &self,
        state: &mut SpaceState,
        collations: &mut Collations,
        tables: &mut dyn SourceTables,
    ) -> std::result::Result<Table, Fault> {
        let (space, is_vinyl) = (self.definition.id, self.definition.is_vinyl());
        let mut keys = |index| collations.keys(index).map_err(Fault::Table);
        let mut table = Table {
            space,
            is_vinyl,
            shape: Shape::new(&self.definition, self.indexes.values()),
            primary: keys(&self.indexes[&0])?,
            secondaries: (self.indexes.values())
                .filter(|index| is_vinyl && index.id != 0 && index.options.unique != Some(false))
                .map(|index| Ok((index.id, keys(index)?)))
                .collect::<std::result::Result<_, Fault>>()?,
        };
        let wanted: BTreeMap<u32, String> = (table.secondaries.iter())
            .map(|(index, keys)| (*index, keys.fingerprint()))
            .chain([(0, table.primary.fingerprint())])
            .collect();
        let stored = state.fingerprints.clone();
        let is_rekeyed = stored.get(&0).is_some_and(|stored| *stored != wanted[&0]);
        let is_stale = |index: &u32| is_rekeyed || stored.get(index) != wanted.get(index);

        for index in stored
            .keys()
            .filter(|index| **index != 0 && is_stale(index))
        {
            table::clear(space, *index, tables)?;
        }
        state.fingerprints = wanted.clone();
        state.generation ^= u8::from(is_rekeyed);
        table.primary.generation = state.generation;
        if is_rekeyed {
            table.rekey(tables)?;
        }
        for secondary in table
            .secondaries
            .iter()
            .filter(|(index, _)| is_stale(index))
        {
            table.build_secondary(secondary, tables)?;
        }
        Ok(table)
    }
}
