//! The serde form of a [`ChangeBatch`], for passing it between processes: an Arrow stream whose last
//! column is the weights. It is never stored.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, Int64Array, RecordBatch};
use arrow_buffer::Buffer;
use arrow_ipc::reader::StreamDecoder;
use arrow_ipc::writer::StreamWriter;
use arrow_schema::ArrowError;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};
use serde_bytes::ByteBuf;

use crate::ChangeBatch;

impl Serialize for ChangeBatch {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(&encode(self).map_err(ser::Error::custom)?)
    }
}

impl<'de> Deserialize<'de> for ChangeBatch {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut bytes = Buffer::from_vec(ByteBuf::deserialize(deserializer)?.into_vec());
        let batch = StreamDecoder::new()
            .decode(&mut bytes)
            .map_err(de::Error::custom)?;
        let split = |batch: RecordBatch| {
            let (weights, columns) = batch.columns().split_last()?;
            Some(Self::new(
                columns.to_vec(),
                weights.as_primitive_opt::<Int64Type>()?.values().clone(),
            ))
        };
        batch
            .and_then(split)
            .ok_or_else(|| de::Error::custom("a batch has no weights"))
    }
}

fn encode(batch: &ChangeBatch) -> Result<Vec<u8>, ArrowError> {
    let weights: ArrayRef = Arc::new(Int64Array::new(batch.weights().clone(), None));
    let columns = batch.columns().iter().cloned().chain([weights]);
    let whole = RecordBatch::try_from_iter(columns.map(|own| ("", own)))?;
    let bytes = Vec::with_capacity(8 * batch.len() * whole.num_columns() + 1024);
    let mut writer = StreamWriter::try_new(bytes, whole.schema_ref())?;
    writer.write(&whole)?;
    writer.into_inner()
}
