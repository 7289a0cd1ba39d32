//! Column types, row encodings and change batches. Internal to SluiceDB: no API is promised.
//!
//! Rows have two forms. A [`ChangeBatch`] holds Arrow columns and is what operators compute on.
//! [`PackedRows`] holds one byte string a row and is what gets stored. The bytes are our own
//! encoding, so they never change with Arrow. SQL and storage are unknown here.

mod batch;
mod decode;
mod encode;
mod fields;
mod format;
mod packed;
mod span;
mod types;
mod value;
mod varint;
mod wire;
mod writes;

pub use batch::{BATCH_ROWS, ChangeBatch, Failures, fills_batch};
pub use decode::{DamagedRow, RowDecoder, value_length};
pub use encode::{NULL_VALUE, RowEncoder, write_array, write_canonical};
pub use fields::{read_field, write_field};
pub use format::{NativeFormat, RowFormat};
pub use packed::{Decoded, PackedRows};
pub use span::KeySpan;
pub use types::{Column, ColumnType, ElementType, UnknownType};
pub use value::{Value, WrongType};
pub use varint::{read_integer, write_integer};
pub use writes::{Changed, Conflicts, Inserted, OnConflict};
