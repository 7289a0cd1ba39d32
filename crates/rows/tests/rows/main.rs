//! The encodings and batches, through the public API.

mod batches;
mod encoding;
mod values;
