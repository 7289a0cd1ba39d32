use sluicedb_rows::{ColumnType, DamagedRow, value_length};

/// How a view's rows are cut into the keys and values of its table.
pub(crate) struct ViewShape {
    pub(super) types: Vec<ColumnType>,
    pub(super) key_columns: Vec<usize>,
    pub(super) other_columns: Vec<usize>,
    /// Whether a key has at most one row.
    pub(super) is_unique: bool,
}

impl ViewShape {
    pub(crate) fn new(types: &[ColumnType], key: &[usize], is_unique: bool) -> Self {
        Self {
            types: types.to_vec(),
            key_columns: key.to_vec(),
            other_columns: (0..types.len()).filter(|at| !key.contains(at)).collect(),
            is_unique,
        }
    }

    /// The positions of the columns in the order in which they are stored.
    pub(crate) fn stored_order(&self) -> Vec<usize> {
        [&self.key_columns[..], &self.other_columns].concat()
    }

    /// The row that an entry stands for, with its columns in order.
    pub(super) fn join(&self, key: &[u8], value: &[u8]) -> Result<Vec<u8>, DamagedRow> {
        let mut values = vec![&[][..]; self.types.len()];
        self.cut(key, self.key_columns.iter().copied(), &mut values)?;
        self.cut(value, self.other_columns.iter().copied(), &mut values)?;
        Ok(values.concat())
    }

    /// The key and the value of a row's entry.
    pub(super) fn split(&self, row: &[u8]) -> Result<[Vec<u8>; 2], DamagedRow> {
        let mut values = vec![&[][..]; self.types.len()];
        self.cut(row, 0..self.types.len(), &mut values)?;
        let gather =
            |columns: &[usize]| columns.iter().flat_map(|&at| values[at]).copied().collect();
        Ok([gather(&self.key_columns), gather(&self.other_columns)])
    }

    fn cut<'a>(
        &self,
        mut bytes: &'a [u8],
        columns: impl Iterator<Item = usize>,
        values: &mut [&'a [u8]],
    ) -> Result<(), DamagedRow> {
        for column in columns {
            let length = value_length(self.types[column], bytes)?;
            (values[column], bytes) = bytes.split_at_checked(length).ok_or(DamagedRow)?;
        }
        bytes.is_empty().then_some(()).ok_or(DamagedRow)
    }
}
