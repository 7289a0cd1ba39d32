//! Rows of named, typed values, and how an operator keeps one as state.

use std::sync::Arc;

use sluicedb_rows::{ColumnType, Value};
use xxhash_rust::xxh3::Xxh3Default;

use crate::{Error, FlowNodeId, FlowTransaction, Result};

/// The names and types of a row's columns. It is cheap to clone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RowShape {
    fingerprint: u64,
    columns: Arc<[(String, ColumnType)]>,
}

impl RowShape {
    /// The shape with these columns, in this order.
    pub fn new(columns: impl IntoIterator<Item = (String, ColumnType)>) -> Self {
        let columns: Arc<[_]> = columns.into_iter().collect();
        let mut hash = Xxh3Default::new();
        for (name, column_type) in columns.iter() {
            for text in [name, &column_type.to_string()] {
                hash.update(&(text.len() as u64).to_be_bytes());
                hash.update(text.as_bytes());
            }
        }
        Self {
            fingerprint: hash.digest(),
            columns,
        }
    }

    /// The columns.
    pub fn columns(&self) -> &[(String, ColumnType)] {
        &self.columns
    }

    /// The place of a column, from 0.
    pub fn position(&self, column: &str) -> Option<usize> {
        self.columns.iter().position(|(name, _)| name == column)
    }

    /// A hash of the columns, which is stored with each row and stays the same between releases.
    pub fn fingerprint(&self) -> u64 {
        self.fingerprint
    }

    /// A row in which every value is NULL.
    pub fn blank_row(&self) -> ShapedRow {
        ShapedRow {
            shape: self.clone(),
            values: vec![Value::Null; self.columns.len()],
        }
    }
}

/// One value for each column of a [`RowShape`].
#[derive(Clone, Debug, PartialEq)]
pub struct ShapedRow {
    shape: RowShape,
    values: Vec<Value>,
}

impl ShapedRow {
    /// Its shape.
    pub fn shape(&self) -> &RowShape {
        &self.shape
    }

    /// The values, in the order of the columns.
    pub fn values(&self) -> &[Value] {
        &self.values
    }

    /// The value of a column, or `None` if there is no such column.
    pub fn get(&self, column: &str) -> Option<&Value> {
        Some(&self.values[self.shape.position(column)?])
    }

    /// Sets the value of a column. Its type is checked when the row is saved.
    pub fn set(&mut self, column: &str, value: impl Into<Value>) -> Result<()> {
        let position = self.shape.position(column).ok_or_else(|| Error::Column {
            column: column.to_owned(),
            problem: "the row has no such column".to_owned(),
        })?;
        self.values[position] = value.into();
        Ok(())
    }

    fn to_bytes(&self) -> Result<Vec<u8>> {
        let mut bytes = self.shape.fingerprint.to_be_bytes().to_vec();
        for ((column, column_type), value) in self.shape.columns.iter().zip(&self.values) {
            (value.write(*column_type, &mut bytes)).map_err(|problem| Error::Column {
                column: column.clone(),
                problem: problem.to_string(),
            })?;
        }
        Ok(bytes)
    }

    fn from_bytes(shape: &RowShape, bytes: &[u8]) -> Option<Self> {
        let mut input = bytes.strip_prefix(&shape.fingerprint.to_be_bytes())?;
        let values = (shape.columns.iter())
            .map(|(_, column_type)| Value::read(*column_type, &mut input).ok())
            .collect::<Option<_>>()?;
        let shape = shape.clone();
        input.is_empty().then_some(Self { shape, values })
    }
}

impl FlowTransaction {
    /// The row saved under one of a node's keys, or else a blank row, which is not stored.
    pub fn load_or_create_row(
        &self,
        node: FlowNodeId,
        key: &[u8],
        shape: &RowShape,
    ) -> Result<ShapedRow> {
        match self.state_get(node, key)? {
            Some(bytes) => ShapedRow::from_bytes(shape, &bytes).ok_or(Error::OtherShape(node)),
            None => Ok(shape.blank_row()),
        }
    }

    /// Saves a row under one of a node's keys. A shape that the catalog lacks becomes pending.
    pub fn save_row(&mut self, node: FlowNodeId, key: &[u8], row: &ShapedRow) -> Result<()> {
        self.state_set(node, key, row.to_bytes()?);
        let is_known = self.catalog().shape(row.shape.fingerprint).is_some();
        if !is_known && !self.pending_shapes.contains(&row.shape) {
            self.pending_shapes.push(row.shape.clone());
        }
        Ok(())
    }

    /// Takes the shapes of saved rows that the catalog lacks, each once, for the owner to register.
    pub fn take_pending_shapes(&mut self) -> Vec<RowShape> {
        std::mem::take(&mut self.pending_shapes)
    }
}
