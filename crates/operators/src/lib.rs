//! Incremental relational operators of SluiceDB (internal).
