//! Column types, row encodings and change batches of SluiceDB (internal).
