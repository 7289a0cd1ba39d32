//! Sends each request to its space, and follows the changes of the schema.

mod collations;
mod space;

use std::collections::{BTreeMap, BTreeSet};

use hashbrown::HashMap;
use sluicedb_connector::{Error, Result, SourceTables, quote};
use sluicedb_xlog::{Dml, Reader, Request, Row, Transaction};

use self::collations::Collations;
use self::space::Space;
use crate::key::{Keys, Part};
use crate::options::Selection;
use crate::rules::Rules;
use crate::schema::{self, IndexDefinition, Shape, SpaceDefinition};
use crate::state::{self, SpaceState};
use crate::summary::place;
use crate::table::{Buffers, Fault, Table, table_id};
use crate::trouble::{unreadable, unsupported};
use crate::tuple::cursor;

/// The system spaces that are copied, in the order in which they depend on each other.
const SYSTEM_SPACES: [u32; 4] = [
    schema::COLLATION,
    schema::SPACE,
    schema::INDEX,
    schema::TRUNCATE,
];

type Outcome = std::result::Result<(), Fault>;

pub(crate) struct Replay {
    selection: Selection,
    system: BTreeMap<u32, Table>,
    /// Every user space, whether or not it is a table.
    spaces: HashMap<u32, Space>,
    collations: Collations,
    /// The spaces whose declarations may be out of date.
    changed: BTreeSet<u32>,
    /// Whether a space has just lost its primary key, with no row written anywhere since.
    has_lost_key: bool,
    buffers: Buffers,
}

impl Replay {
    pub(crate) fn new(selection: Selection) -> Self {
        let system_table = |space| Table {
            space,
            is_vinyl: false,
            shape: Shape::default(),
            primary: Keys::new(match space {
                schema::INDEX => vec![Part::plain(0), Part::plain(1)],
                _ => vec![Part::plain(0)],
            }),
            secondaries: Vec::new(),
        };
        Self {
            selection,
            system: SYSTEM_SPACES
                .map(|space| (space, system_table(space)))
                .into(),
            spaces: HashMap::new(),
            collations: Collations::default(),
            changed: BTreeSet::new(),
            has_lost_key: false,
            buffers: Buffers::default(),
        }
    }

    /// Fills empty tables from a snapshot.
    pub(crate) fn load(
        &mut self,
        snapshot: &mut Reader,
        tables: &mut dyn SourceTables,
    ) -> Result<()> {
        let rules = Rules::of(snapshot.header().version.as_deref());
        while let Some(transaction) = snapshot.next_transaction().map_err(unreadable)? {
            self.apply_rows(&transaction, rules, false, true, tables)?;
        }
        let cause = "its engine is vinyl, and the rows written before the snapshot are in neither \
            the snapshot nor the log";
        self.lose_where(SpaceDefinition::is_vinyl, cause, tables)
    }

    /// Takes up the tables as an earlier source left them.
    pub(crate) fn restore(&mut self, tables: &mut dyn SourceTables) -> Result<()> {
        for system in SYSTEM_SPACES {
            let mut part = 0;
            while let Some(rows) = tables.part(table_id(system, 0), part)? {
                for (_, tuple) in rows {
                    self.define(system, &tuple, true).map_err(state::damaged)?;
                }
                part += 1;
            }
        }
        for (&id, space) in &mut self.spaces {
            space.state = SpaceState::load(id, tables)?;
            space.reconcile(&self.selection, &mut self.collations, tables)?;
            self.changed.insert(id);
        }
        self.declare(tables);
        Ok(())
    }

    /// Applies a transaction. If `may_decline`, it returns false instead where that would stop a
    /// table and nothing has been written yet.
    #[inline]
    pub(crate) fn apply(
        &mut self,
        transaction: &Transaction<'_>,
        rules: Rules,
        may_decline: bool,
        tables: &mut dyn SourceTables,
    ) -> Result<bool> {
        let is_applied = self.apply_rows(transaction, rules, may_decline, false, tables)?;
        if !self.changed.is_empty() {
            self.declare(tables);
        }
        Ok(is_applied)
    }

    /// Whether a space may be half way through being dropped. Tarantool empties it in one
    /// transaction and removes it in a later one; a view that got only the first would lose its rows.
    #[inline]
    pub(crate) fn may_be_dropping(&self) -> bool {
        self.has_lost_key
    }

    #[inline]
    pub(crate) fn is_synchronous(&self, space: u32) -> bool {
        (self.spaces.get(&space)).is_some_and(|space| space.definition.options.is_sync)
    }

    /// Stops the tables whose rows differ from one member of a replica set to the next.
    pub(crate) fn lose_local_spaces(&mut self, tables: &mut dyn SourceTables) -> Result<()> {
        let cause = "it is local to each instance, and the source has moved to another member of \
            the replica set";
        self.lose_where(|space| space.options.is_local(), cause, tables)
    }

    /// Refuses a name in `tables` or `columns` that matches nothing.
    pub(crate) fn check_selection(&self) -> Result<()> {
        let by_name: BTreeMap<&str, &Space> = (self.spaces.values())
            .map(|space| (space.definition.name.as_str(), space))
            .collect();
        let unknown = |option: &str, what: &str, name: &str, known: Vec<&str>| {
            let known: Vec<String> = known.into_iter().map(quote).collect();
            let known = match known.is_empty() {
                true => "there are none".to_owned(),
                false => format!("there are: {}", known.join(", ")),
            };
            Error::Options(format!(
                "the option \"{option}\" names \"{name}\", which is not a {what}; {known}"
            ))
        };
        let space = |option, name: &str| {
            let missing = || unknown(option, "space", name, by_name.keys().copied().collect());
            by_name.get(name).ok_or_else(missing)
        };
        for name in self.selection.tables.iter().flatten() {
            space("tables", name)?;
        }
        for (table, overrides) in &self.selection.columns {
            let columns = space("columns", table)?.columns(&self.selection);
            let names: Vec<&str> = columns.iter().map(|column| column.name.as_str()).collect();
            if let Some(name) = overrides
                .keys()
                .find(|name| !names.contains(&name.as_str()))
            {
                return Err(unknown(
                    "columns",
                    &format!("column of \"{table}\""),
                    name,
                    names,
                ));
            }
        }
        Ok(())
    }

    #[inline]
    fn apply_rows(
        &mut self,
        transaction: &Transaction<'_>,
        rules: Rules,
        mut may_decline: bool,
        is_snapshot: bool,
        tables: &mut dyn SourceTables,
    ) -> Result<bool> {
        for row in transaction.rows().filter(|row| row.row_type.is_dml()) {
            let dml = (row.dml()).map_err(|cause| unreadable(transaction.locate(cause)))?;
            let outcome = match self.spaces.get(&dml.space_id) {
                Some(space) => {
                    self.has_lost_key = false;
                    let Some(table) = &space.table else { continue };
                    table
                        .apply(&dml, rules, &mut self.buffers, tables)
                        .map(drop)
                }
                None => self.apply_to_system(&dml, rules, is_snapshot, tables),
            };
            match outcome {
                Ok(()) => may_decline = false,
                Err(Fault::Engine(error)) => return Err(error),
                Err(Fault::Table(_)) if may_decline => return Ok(false),
                Err(Fault::Table(why)) => {
                    self.give_up(transaction, &row, dml.space_id, &why, tables)?
                }
            }
        }
        Ok(true)
    }

    #[cold]
    fn give_up(
        &mut self,
        transaction: &Transaction<'_>,
        row: &Row<'_>,
        id: u32,
        why: &str,
        tables: &mut dyn SourceTables,
    ) -> Result<()> {
        let request = format!(
            "the {} with LSN {} in {}",
            row.row_type,
            row.lsn,
            place(transaction)
        );
        let Some(space) = self.spaces.get_mut(&id) else {
            return Err(unsupported(format!(
                "{request} can't be applied to space {id}: {why}"
            )));
        };
        self.changed.insert(id);
        space.lose(&format!("{request} can't be applied: {why}"), tables)
    }

    fn apply_to_system(
        &mut self,
        dml: &Dml<'_>,
        rules: Rules,
        is_snapshot: bool,
        tables: &mut dyn SourceTables,
    ) -> Outcome {
        let system = dml.space_id;
        let Some(table) = self.system.get(&system) else {
            return match schema::is_reserved(system) {
                true => Ok(()),
                false => Err("the schema has no such space".into()),
            };
        };
        if !table.apply(dml, rules, &mut self.buffers, tables)? {
            return Ok(());
        }
        // A key of these spaces starts like the tuple.
        let (row, exists) = match dml.request {
            Request::Delete { key } => (key.to_vec(), false),
            _ => {
                let tuple = tables.get(table_id(system, 0), &self.buffers.key)?;
                (
                    tuple.ok_or("such a request is not supported")?.to_vec(),
                    true,
                )
            }
        };
        let mut fields = cursor(&row);
        fields.read_array_len()?;
        let id = fields.read_u32()?;
        if system == schema::SPACE && !exists {
            self.has_lost_key = false;
            return Ok(self
                .spaces
                .remove(&id)
                .map_or(Ok(()), |mut space| space.discard(tables))?);
        }
        if system == schema::SPACE && matches!(dml.request, Request::Update { .. }) {
            self.check_rename(&SpaceDefinition::parse(&row).map_err(Fault::Table)?)?;
        }
        self.define(system, &row, exists).map_err(Fault::Table)?;
        let empties = match system {
            schema::COLLATION => return Ok(()),
            schema::TRUNCATE if is_snapshot || !exists => return Ok(()),
            schema::TRUNCATE => true,
            _ => system == schema::INDEX && !exists && fields.read_u32()? == 0,
        };
        if let Some(space) = self.spaces.get_mut(&id) {
            if empties {
                space.empty(tables)?;
            }
            if system == schema::INDEX {
                self.has_lost_key = empties;
            }
            space.reconcile(&self.selection, &mut self.collations, tables)?;
            self.changed.insert(id);
        }
        Ok(())
    }

    /// Refuses a name that turns a system space into a user's, or the reverse.
    fn check_rename(&self, space: &SpaceDefinition) -> Result<()> {
        match space.is_system() == self.spaces.contains_key(&space.id) {
            true => Err(unsupported(format!(
                "space {} was renamed to \"{}\". With such an id, a leading _ marks a system space",
                space.id, space.name
            ))),
            false => Ok(()),
        }
    }

    /// Takes note of a system space's tuple, or of the key of one that no longer `exists`.
    fn define(&mut self, system: u32, row: &[u8], exists: bool) -> std::result::Result<(), String> {
        let mut fields = cursor(row);
        let id = fields.read_array_len().and_then(|_| fields.read_u32());
        let id = id.map_err(|error| error.to_string())?;
        match (system, self.spaces.get_mut(&id)) {
            (schema::COLLATION, _) => self.collations.set(id, exists.then_some(row)),
            (schema::SPACE, Some(space)) => space.definition = SpaceDefinition::parse(row)?,
            (schema::SPACE, None) => {
                let definition = SpaceDefinition::parse(row)?;
                if let Some(table) = self.system.get_mut(&id) {
                    table.shape = Shape::new(&definition, [].into_iter());
                } else if !definition.is_system() {
                    self.spaces.insert(id, Space::new(definition));
                }
            }
            (schema::INDEX, Some(space)) => {
                let index = fields.read_u32().map_err(|error| error.to_string())?;
                match exists {
                    true => space.indexes.insert(index, IndexDefinition::parse(row)?),
                    false => space.indexes.remove(&index),
                };
            }
            _ => {}
        }
        Ok(())
    }

    fn lose_where(
        &mut self,
        is_affected: impl Fn(&SpaceDefinition) -> bool,
        cause: &str,
        tables: &mut dyn SourceTables,
    ) -> Result<()> {
        for (&id, space) in &mut self.spaces {
            if space.table.is_some() && is_affected(&space.definition) {
                space.lose(cause, tables)?;
                self.changed.insert(id);
            }
        }
        self.declare(tables);
        Ok(())
    }

    fn declare(&mut self, tables: &mut dyn SourceTables) {
        for id in std::mem::take(&mut self.changed) {
            if let Some(space) = self.spaces.get(&id) {
                space.declare(&self.selection, tables);
            }
        }
    }
}
