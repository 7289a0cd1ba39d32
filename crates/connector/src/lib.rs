//! The traits that SluiceDB sources implement (internal).
