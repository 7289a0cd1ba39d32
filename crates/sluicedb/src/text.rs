use datafusion::arrow::array::{ArrayRef, RecordBatch};

use crate::{Error, ErrorKind, Result};

/// Writes the values of a result column as PostgreSQL does, except that booleans are `true` and `false`.
pub struct TextColumn(sluicedb_expr::TextColumn);

impl TextColumn {
    /// Prepares to write a column.
    pub fn new(column: &ArrayRef) -> Result<Self> {
        sluicedb_expr::TextColumn::new(column)
            .map(Self)
            .map_err(|error| Error::new(ErrorKind::Unsupported, error))
    }

    /// Appends one value to `out`. Returns false, and appends nothing, for NULL.
    ///
    /// # Panics
    /// If the column has no such row.
    pub fn write(&self, row: usize, out: &mut String) -> bool {
        self.0.write(row, out)
    }

    pub(crate) fn rows(batch: &RecordBatch) -> Result<Vec<Vec<Option<String>>>> {
        let columns = batch.columns().iter().map(Self::new);
        let columns = columns.collect::<Result<Vec<_>>>()?;
        let text_of = |column: &Self, row: usize| {
            let mut text = String::new();
            column.write(row, &mut text).then_some(text)
        };
        Ok((0..batch.num_rows())
            .map(|row| columns.iter().map(|column| text_of(column, row)).collect())
            .collect())
    }
}
