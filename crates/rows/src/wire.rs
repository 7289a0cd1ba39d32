//! The serde form of a [`ChangeBatch`], for passing it between processes: types, weights, rows.

use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

use crate::{ChangeBatch, ColumnType, RowDecoder, RowEncoder};

impl Serialize for ChangeBatch {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let types: Option<Vec<ColumnType>> = self
            .columns()
            .iter()
            .map(|column| ColumnType::from_arrow(column.data_type()))
            .collect();
        let types = types.ok_or_else(|| ser::Error::custom("a column has no SQL type"))?;
        let (encoder, mut rows) = (RowEncoder::exact(self.columns()), Vec::new());
        (0..self.len()).for_each(|row| encoder.encode(row, &mut rows));
        (types, &self.weights()[..], rows).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for ChangeBatch {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (types, weights, rows) =
            <(Vec<ColumnType>, Vec<i64>, Vec<u8>)>::deserialize(deserializer)?;
        let (mut decoder, mut rows) = (RowDecoder::new(&types), rows.as_slice());
        weights
            .iter()
            .try_for_each(|_| decoder.push(&mut rows))
            .map_err(de::Error::custom)?;
        Ok(Self::new(
            decoder.finish().map_err(de::Error::custom)?,
            weights,
        ))
    }
}
