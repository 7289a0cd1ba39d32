//! The hooks on the rows of one table or view.

use sluicedb_flow::hooks::{
    Object, PostDelete, PostInsert, PostUpdate, PreDelete, PreInsert, PreUpdate, Row,
};
use sluicedb_operators::RowGate;
use sluicedb_rows::{ColumnType, DamagedRow, Value, value_length};

use super::Hooks;
use crate::{Error, Result};

/// Its methods take encoded rows.
pub(crate) struct RowHooks {
    hooks: Hooks,
    object: Object,
    /// Whether a row starts with its number, which hooks do not see.
    is_numbered: bool,
}

impl RowHooks {
    pub(super) fn new(hooks: Hooks, object: Object, is_numbered: bool) -> Self {
        Self {
            hooks,
            object,
            is_numbered,
        }
    }

    /// Before an insert or, with `old`, an update. Returns what is to be written in place of `new`.
    pub(crate) fn before_write(&self, old: Option<&[u8]>, new: &[u8]) -> Result<Option<Vec<u8>>> {
        let row = self.row(new)?;
        let replacement = match old {
            Some(old) => (self.hooks.fire(PreUpdate::new(self.row(old)?, row))?).into_replacement(),
            None => self.hooks.fire(PreInsert::new(row))?.into_replacement(),
        };
        let Some(values) = replacement else {
            return Ok(None);
        };
        let mut replaced = self.split(new)?.0.to_vec();
        encode_values(&self.object, &values, &mut replaced)?;
        Ok(Some(replaced))
    }

    pub(crate) fn after_write(&self, old: Option<&[u8]>, new: &[u8]) -> Result<()> {
        let row = self.row(new)?;
        match old {
            Some(old) => self
                .hooks
                .fire(PostUpdate::new(self.row(old)?, row))
                .map(drop),
            None => self.hooks.fire(PostInsert::new(row)).map(drop),
        }
    }

    pub(crate) fn before_delete(&self, key: &[u8], row: &[u8]) -> Result<()> {
        (self
            .hooks
            .fire(PreDelete::new(key.to_vec(), self.row(row)?)))
        .map(drop)
    }

    pub(crate) fn after_delete(&self, row: &[u8]) -> Result<()> {
        self.hooks.fire(PostDelete::new(self.row(row)?)).map(drop)
    }

    fn change_view(&self, old: Option<&[u8]>, new: Option<&[u8]>) -> Result<Option<Vec<u8>>> {
        let replaced = match (old, new) {
            (_, Some(new)) => self.before_write(old, new)?,
            (Some(old), None) => self.before_delete(old, old).map(|()| None)?,
            (None, None) => None,
        };
        match (old, replaced.as_deref().or(new)) {
            _ if !self.hooks.fires_post_events => {}
            (_, Some(new)) => self.after_write(old, new)?,
            (Some(old), None) => self.after_delete(old)?,
            (None, None) => {}
        }
        Ok(replaced)
    }

    fn row(&self, row: &[u8]) -> Result<Row> {
        let mut rest = self.split(row)?.1;
        let values = (self.object.columns().iter()).map(|(_, own)| Value::read(*own, &mut rest));
        let values = values.collect::<std::result::Result<_, DamagedRow>>()?;
        Ok(Row::new(self.object.clone(), values))
    }

    /// A row's number, and its columns.
    fn split<'a>(&self, row: &'a [u8]) -> Result<(&'a [u8], &'a [u8])> {
        Ok(match self.is_numbered {
            true => row.split_at(value_length(ColumnType::BigInt, row)?),
            false => (&[], row),
        })
    }
}

impl RowGate for RowHooks {
    fn change(
        &mut self,
        old: Option<&[u8]>,
        new: Option<&[u8]>,
    ) -> std::result::Result<Option<Vec<u8>>, String> {
        self.change_view(old, new)
            .map_err(|error| error.to_string())
    }
}

/// Appends the values that a hook gave for a row of `object`.
pub(crate) fn encode_values(object: &Object, values: &[Value], out: &mut Vec<u8>) -> Result<()> {
    let columns = object.columns();
    if values.len() != columns.len() {
        return Err(Error::Constraint(format!(
            "a hook gave {} values for {object}, which has {} columns",
            values.len(),
            columns.len()
        )));
    }
    for (value, (name, own)) in values.iter().zip(columns) {
        value.write(*own, out).map_err(|cause| {
            Error::Constraint(format!(
                "a hook gave a wrong value for column \"{name}\" of {object}: {cause}"
            ))
        })?;
    }
    Ok(())
}
