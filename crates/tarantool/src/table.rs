//! Applies requests to our copy of one space.

use sluicedb_connector::{Error, SourceTableId, SourceTables};
use sluicedb_xlog::{DecodeError, Dml, Request};

use crate::family;
use crate::key::{KeyError, Keys, Likeness, Wanted, family_of};
use crate::rules::Rules;
use crate::schema::Shape;
use crate::tuple::cursor;
use crate::update::{Update, UpdateError};

pub(crate) enum Fault {
    /// The copy can't follow its space, for this reason.
    Table(String),
    Engine(Error),
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Engine(error)
    }
}

macro_rules! table_faults {
    ($($cause:ty),*) => {$(
        impl From<$cause> for Fault {
            #[cold]
            fn from(cause: $cause) -> Self {
                Self::Table(cause.to_string())
            }
        }
    )*};
}

table_faults!(KeyError, UpdateError, DecodeError, &str);

type Result<T> = std::result::Result<T, Fault>;

const KEY_CLASH: &str = "two rows that Tarantool holds distinct have equal keys in SluiceDB";

const KEY_IN_DOUBT: &str = "the log does not show whether Tarantool took its key for that of a \
    stored row. The two differ only in characters on which releases of ICU disagree, such as ' \
    and ’, or in the form of a number";

/// The table of a space's tuples for index 0; for another index, its map to primary keys.
pub(crate) fn table_id(space: u32, index: u32) -> SourceTableId {
    SourceTableId(u64::from(index) << 32 | u64::from(space))
}

/// Removes all that is stored for an index.
pub(crate) fn clear(
    space: u32,
    index: u32,
    tables: &mut dyn SourceTables,
) -> sluicedb_connector::Result<()> {
    family::clear(table_id(space, index), tables)?;
    tables.clear(table_id(space, index))
}

/// Room to work in, kept from one request to the next.
#[derive(Default)]
pub(crate) struct Buffers {
    /// After a request, the primary key that it touched.
    pub(crate) key: Vec<u8>,
    other_key: Vec<u8>,
    tuple: Vec<u8>,
    value: Vec<u8>,
}

pub(crate) struct Table {
    pub(crate) space: u32,
    pub(crate) is_vinyl: bool,
    pub(crate) shape: Shape,
    pub(crate) primary: Keys,
    /// By index id. Only vinyl logs a secondary key for a request that found its row.
    pub(crate) secondaries: Vec<(u32, Keys)>,
}

impl Table {
    /// Returns false if the request is known to have changed nothing.
    #[inline]
    pub(crate) fn apply(
        &self,
        dml: &Dml<'_>,
        rules: Rules,
        buffers: &mut Buffers,
        tables: &mut dyn SourceTables,
    ) -> Result<bool> {
        let Buffers {
            key,
            other_key,
            tuple: changed,
            value,
        } = buffers;
        let update = |operations, is_upsert| Update {
            operations,
            index_base: dml.index_base,
            is_upsert,
            shape: &self.shape,
            rules,
        };
        let after = match dml.request {
            Request::Insert { tuple } => {
                self.primary.of_tuple(tuple, 0, key)?;
                if self.primary.is_loose && tables.get(self.id(), key)?.is_some() {
                    return Err(KEY_CLASH.into());
                }
                Some(tuple)
            }
            Request::Replace { tuple } => {
                self.find(Wanted::Tuple(tuple), key, tables)?;
                Some(tuple)
            }
            Request::Delete { key: wanted } if dml.index_id == 0 => {
                self.find(Wanted::Key(wanted), key, tables)?;
                None
            }
            Request::Delete { key: wanted } if self.is_vinyl => {
                let keys = self.secondaries.iter().find(|(id, _)| *id == dml.index_id);
                let (_, keys) = keys.ok_or("it names no unique index")?;
                keys.of_request(wanted, other_key)?;
                let index = table_id(self.space, dml.index_id);
                if !load(tables, index, other_key, key)? {
                    if keys.is_loose && !family::relatives(index, other_key, tables)?.is_empty() {
                        return Err(KEY_IN_DOUBT.into());
                    }
                    return Ok(false);
                }
                None
            }
            Request::Update { key: wanted, ops } if dml.index_id == 0 => {
                self.find(Wanted::Key(wanted), key, tables)?;
                if !load(tables, self.id(), key, changed)? {
                    return Ok(false);
                }
                update(ops, false).apply(changed, value)?;
                Some(&changed[..])
            }
            // Had these found a row, they would have been logged with its primary key.
            Request::Delete { .. } | Request::Update { .. } => return Ok(false),
            Request::Upsert { tuple, ops } => {
                self.find(Wanted::Tuple(tuple), key, tables)?;
                if load(tables, self.id(), key, changed)? {
                    let (upsert, length) = (update(ops, true), cursor(changed).read_array_len()?);
                    upsert.apply(changed, value)?;
                    if self.is_vinyl
                        && rules.vinyl_checks_upserts()
                        && !self.shape.admits(changed)?
                    {
                        return Ok(false);
                    }
                    if self.primary.of_tuple(changed, 0, other_key).is_err() || other_key != key {
                        if self.is_in_doubt(key, changed) {
                            return Err(KEY_IN_DOUBT.into());
                        }
                        if self.notices_new_key(&upsert, length)? {
                            return Ok(false);
                        }
                        self.write(key, None, other_key, value, tables)?;
                        self.primary.of_tuple(changed, 0, key)?;
                    }
                    Some(&changed[..])
                } else {
                    Some(tuple)
                }
            }
            Request::DeleteRange { begin, end } if dml.index_id == 0 => {
                self.delete_range(begin, end, other_key, value, tables)?;
                return Ok(true);
            }
            _ => return Err("such a request is not supported".into()),
        };
        if let Some(tuple) = after.filter(|_| self.primary.is_loose) {
            // The row may have got another key of the same family.
            self.primary.of_tuple(tuple, 0, other_key)?;
            if other_key != key {
                self.write(key, None, other_key, value, tables)?;
                self.primary.of_tuple(tuple, 0, key)?;
            }
        }
        self.write(key, after, other_key, value, tables)?;
        Ok(true)
    }

    /// Sets `key` to that of the row which a request means, whether or not there is one.
    #[inline(always)]
    fn find(
        &self,
        wanted: Wanted<'_>,
        key: &mut Vec<u8>,
        tables: &mut dyn SourceTables,
    ) -> Result<()> {
        match wanted {
            Wanted::Tuple(tuple) => self.primary.of_tuple(tuple, 0, key).map(drop)?,
            Wanted::Key(wanted) => self.primary.of_request(wanted, key)?,
        }
        match self.primary.is_loose {
            true => self.find_in_family(wanted, key, tables),
            false => Ok(()),
        }
    }

    #[inline(never)]
    fn find_in_family(
        &self,
        wanted: Wanted<'_>,
        key: &mut Vec<u8>,
        tables: &mut dyn SourceTables,
    ) -> Result<()> {
        let relatives = family::relatives(self.id(), key, tables)?;
        if relatives.is_empty() {
            return Ok(());
        }
        let mut matches = usize::from(tables.get(self.id(), key)?.is_some());
        let mut has_doubt = false;
        for relative in relatives {
            let tuple = (tables.get(self.id(), &relative)?).ok_or("a stored row is missing")?;
            match self.primary.likeness(wanted, tuple, self.is_vinyl)? {
                Likeness::Equal => (*key, matches) = (relative, matches + 1),
                Likeness::Unknown => has_doubt = true,
                Likeness::Distinct => {}
            }
        }
        // Beside a sure match, a doubtful one is a row that Tarantool holds distinct from it.
        match (matches, has_doubt) {
            (1, _) | (0, false) => Ok(()),
            _ => Err(KEY_IN_DOUBT.into()),
        }
    }

    /// Whether Tarantool may not count the tuple's other key as a change of `key`.
    #[cold]
    fn is_in_doubt(&self, key: &[u8], tuple: &[u8]) -> bool {
        let family = |key: &[u8]| family_of(key).unwrap_or_else(|| key.to_vec());
        let mut new_key = Vec::new();
        self.primary.is_loose
            && self.primary.of_tuple(tuple, 0, &mut new_key).is_ok()
            && family(&new_key) == family(key)
    }

    /// Tarantool ignores an UPSERT that it sees change the primary key. Otherwise the row moves.
    #[cold]
    fn notices_new_key(&self, upsert: &Update<'_>, length: u32) -> Result<bool> {
        for field in self.primary.fields() {
            if upsert.is_expected_to_touch(field, length)? {
                return Ok(true);
            }
        }
        match self.is_vinyl {
            true => Err("it changed the primary key, which leaves vinyl's own index wrong".into()),
            false => Ok(false),
        }
    }

    #[inline]
    fn id(&self) -> SourceTableId {
        table_id(self.space, 0)
    }

    #[inline]
    fn write(
        &self,
        key: &[u8],
        after: Option<&[u8]>,
        other_key: &mut Vec<u8>,
        before: &mut Vec<u8>,
        tables: &mut dyn SourceTables,
    ) -> Result<()> {
        if !self.secondaries.is_empty() {
            let existed = load(tables, self.id(), key, before)?;
            for secondary in &self.secondaries {
                if existed {
                    self.index(secondary, before, None, other_key, tables)?;
                }
                if let Some(tuple) = after {
                    self.index(secondary, tuple, Some(key), other_key, tables)?;
                }
            }
        }
        match after {
            Some(tuple) => tables.put(self.id(), key, tuple)?,
            None => tables.remove(self.id(), key)?,
        }
        if self.primary.is_loose {
            family::note(self.id(), key, after.is_some(), tables)?;
        }
        Ok(())
    }

    /// Points a tuple's secondary keys at `primary_key`, or removes them.
    fn index(
        &self,
        (index, keys): &(u32, Keys),
        tuple: &[u8],
        primary_key: Option<&[u8]>,
        key: &mut Vec<u8>,
        tables: &mut dyn SourceTables,
    ) -> Result<()> {
        let table = table_id(self.space, *index);
        for element in 0..keys.count(tuple)? {
            if !keys.of_tuple(tuple, element, key)? {
                continue;
            }
            if keys.is_loose {
                family::note(table, key, primary_key.is_some(), tables)?;
            }
            let Some(primary_key) = primary_key else {
                tables.remove(table, key)?;
                continue;
            };
            if keys.is_loose && tables.get(table, key)?.is_some_and(|to| to != primary_key) {
                return Err(KEY_CLASH.into());
            }
            tables.put(table, key, primary_key)?;
        }
        Ok(())
    }

    /// The copy has no order, so this reads all of it.
    #[cold]
    fn delete_range(
        &self,
        begin: &[u8],
        end: &[u8],
        other_key: &mut Vec<u8>,
        before: &mut Vec<u8>,
        tables: &mut dyn SourceTables,
    ) -> Result<()> {
        let is_unbounded = cursor(end).read_array_len()? == 0;
        self.for_each_row(tables, |key, tuple, tables| {
            if self.primary.compare(tuple, begin)?.is_ge()
                && (is_unbounded || self.primary.compare(tuple, end)?.is_lt())
            {
                self.write(key, None, other_key, before, tables)?;
            }
            Ok(())
        })
    }

    /// Moves every row of another generation to its present key.
    pub(crate) fn rekey(&self, tables: &mut dyn SourceTables) -> Result<()> {
        let mut key = Vec::new();
        family::clear(self.id(), tables)?;
        self.for_each_row(tables, |old_key, tuple, tables| {
            if old_key.first() != Some(&self.primary.generation) {
                self.primary.of_tuple(tuple, 0, &mut key)?;
                if tables.get(self.id(), &key)?.is_some() {
                    return Err(KEY_CLASH.into());
                }
                tables.remove(self.id(), old_key)?;
                tables.put(self.id(), &key, tuple)?;
                if self.primary.is_loose {
                    family::note(self.id(), &key, true, tables)?;
                }
            }
            Ok(())
        })
    }

    pub(crate) fn build_secondary(
        &self,
        secondary: &(u32, Keys),
        tables: &mut dyn SourceTables,
    ) -> Result<()> {
        let mut key = Vec::new();
        self.for_each_row(tables, |primary_key, tuple, tables| {
            self.index(secondary, tuple, Some(primary_key), &mut key, tables)
        })
    }

    fn for_each_row(
        &self,
        tables: &mut dyn SourceTables,
        mut visit: impl FnMut(&[u8], &[u8], &mut dyn SourceTables) -> Result<()>,
    ) -> Result<()> {
        let mut part = 0;
        while let Some(rows) = tables.part(self.id(), part)? {
            (rows.iter()).try_for_each(|(key, tuple)| visit(key, tuple, tables))?;
            part += 1;
        }
        Ok(())
    }
}

/// Copies a row into `out`. Returns false if there is none.
#[inline]
fn load(
    tables: &mut dyn SourceTables,
    table: SourceTableId,
    key: &[u8],
    out: &mut Vec<u8>,
) -> Result<bool> {
    let row = tables.get(table, key)?;
    out.clear();
    out.extend_from_slice(row.unwrap_or_default());
    Ok(row.is_some())
}
