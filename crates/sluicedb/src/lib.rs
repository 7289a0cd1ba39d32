//! An embeddable streaming SQL database.
