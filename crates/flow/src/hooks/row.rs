//! A row, and the events that happen to one.

use super::{HookError, Object, Value};

/// One row of a table, view, ring buffer, dictionary or series.
#[derive(Clone, Debug, PartialEq)]
pub struct Row {
    object: Object,
    values: Vec<Value>,
}

impl Row {
    /// A row of `object`, with one value for each of its columns.
    pub fn new(object: Object, values: Vec<Value>) -> Self {
        Self { object, values }
    }

    /// What it belongs to.
    pub fn object(&self) -> &Object {
        &self.object
    }

    /// The value of a column, or `None` if there is no such column.
    pub fn get(&self, column: &str) -> Option<&Value> {
        self.values.get(self.object.shape().position(column)?)
    }

    /// Sets the value of a column.
    pub fn set(&mut self, column: &str, value: impl Into<Value>) -> Result<(), HookError> {
        let position = self.object.shape().position(column);
        let place = position.and_then(|position| self.values.get_mut(position));
        *place.ok_or_else(|| HookError::NoSuchColumn {
            object: self.object.clone(),
            column: column.to_owned(),
        })? = value.into();
        Ok(())
    }

    /// The values, in the order of the columns.
    pub fn values(&self) -> &[Value] {
        &self.values
    }

    /// Takes the values.
    pub fn into_values(self) -> Vec<Value> {
        self.values
    }
}

/// A row is about to be inserted. A hook may change it.
#[derive(Debug)]
#[non_exhaustive]
pub struct PreInsert {
    row: Row,
    is_replaced: bool,
}

impl PreInsert {
    /// The event, ready to be fired.
    pub fn new(row: Row) -> Self {
        Self {
            row,
            is_replaced: false,
        }
    }

    /// What the row belongs to.
    pub fn object(&self) -> &Object {
        self.row.object()
    }

    /// The row to be written.
    pub fn row(&self) -> &Row {
        &self.row
    }

    /// The row to be written, for changing it. Its types and constraints are then checked again.
    pub fn row_mut(&mut self) -> &mut Row {
        self.is_replaced = true;
        &mut self.row
    }

    /// Has these values written instead, one for each column.
    pub fn replace(&mut self, values: Vec<Value>) {
        self.row_mut().values = values;
    }

    /// The values to write, if any hook took the row for changing.
    pub fn into_replacement(self) -> Option<Vec<Value>> {
        self.is_replaced.then_some(self.row.values)
    }
}

/// A row was inserted.
#[derive(Debug)]
#[non_exhaustive]
pub struct PostInsert {
    row: Row,
}

impl PostInsert {
    /// The event, ready to be fired.
    pub fn new(row: Row) -> Self {
        Self { row }
    }

    /// What the row belongs to.
    pub fn object(&self) -> &Object {
        self.row.object()
    }

    /// The row as it was written.
    pub fn row(&self) -> &Row {
        &self.row
    }
}

/// A row is about to be updated. A hook may change what it becomes.
#[derive(Debug)]
#[non_exhaustive]
pub struct PreUpdate {
    old: Row,
    row: Row,
    is_replaced: bool,
}

impl PreUpdate {
    /// The event, ready to be fired.
    pub fn new(old: Row, row: Row) -> Self {
        Self {
            old,
            row,
            is_replaced: false,
        }
    }

    /// What the row belongs to.
    pub fn object(&self) -> &Object {
        self.row.object()
    }

    /// The row as it was.
    pub fn old(&self) -> &Row {
        &self.old
    }

    /// The row to be written.
    pub fn row(&self) -> &Row {
        &self.row
    }

    /// The row to be written, for changing it. Its types and constraints are then checked again.
    pub fn row_mut(&mut self) -> &mut Row {
        self.is_replaced = true;
        &mut self.row
    }

    /// Has these values written instead, one for each column.
    pub fn replace(&mut self, values: Vec<Value>) {
        self.row_mut().values = values;
    }

    /// The values to write, if any hook took the row for changing.
    pub fn into_replacement(self) -> Option<Vec<Value>> {
        self.is_replaced.then_some(self.row.values)
    }
}

/// A row was updated.
#[derive(Debug)]
#[non_exhaustive]
pub struct PostUpdate {
    old: Row,
    row: Row,
}

impl PostUpdate {
    /// The event, ready to be fired.
    pub fn new(old: Row, row: Row) -> Self {
        Self { old, row }
    }

    /// What the row belongs to.
    pub fn object(&self) -> &Object {
        self.row.object()
    }

    /// The row as it was.
    pub fn old(&self) -> &Row {
        &self.old
    }

    /// The row as it was written.
    pub fn row(&self) -> &Row {
        &self.row
    }
}

/// A row is about to be deleted.
#[derive(Debug)]
#[non_exhaustive]
pub struct PreDelete {
    row_id: Vec<u8>,
    row: Row,
}

impl PreDelete {
    /// The event, ready to be fired.
    pub fn new(row_id: Vec<u8>, row: Row) -> Self {
        Self { row_id, row }
    }

    /// What the row belongs to.
    pub fn object(&self) -> &Object {
        self.row.object()
    }

    /// Bytes that tell the row from the object's other rows. Their form is not promised.
    pub fn row_id(&self) -> &[u8] {
        &self.row_id
    }

    /// The row to be deleted.
    pub fn row(&self) -> &Row {
        &self.row
    }
}

/// A row was deleted.
#[derive(Debug)]
#[non_exhaustive]
pub struct PostDelete {
    row: Row,
}

impl PostDelete {
    /// The event, ready to be fired.
    pub fn new(row: Row) -> Self {
        Self { row }
    }

    /// What the row belongs to.
    pub fn object(&self) -> &Object {
        self.row.object()
    }

    /// The row as it was.
    pub fn row(&self) -> &Row {
        &self.row
    }
}
