//! Definitions of the objects in a SluiceDB database (internal).
