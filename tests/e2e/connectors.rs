//! The PostgreSQL and file sources, the sinks, and connectors of a user's own.

mod copying;
mod file_forms;
mod files;
mod folder;
mod kills;
mod own;
mod postgres_changes;
mod postgres_gaps;
mod postgres_slots;
mod postgres_types;
mod rotation;
mod sinks;
mod upstream;
