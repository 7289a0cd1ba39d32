//! *Packs*: files of our own for the large values of large batches.
//!
//! fjall would write such a value to its journal, again to a file, and again whenever it collects that.
//! A pack takes it once, and fjall holds only a pointer. A pack is synced before any pointer into it
//! is written, so no crash leaves one dangling.
//!
//! Each step records how many bytes of a pack the newest values take. A pack goes once that is none and
//! no view reads it. If packs hold more garbage than values, the emptiest has its values written anew.

mod files;
mod stored;
mod usage;

pub(super) use self::files::{Appender, PackFiles, Walk};
pub(super) use self::stored::{Pointer, Stored, inline};
pub(super) use self::usage::{Usage, UsageChanges};

/// Packs are numbered as they are made.
pub(super) type PackId = u64;

/// Smaller values stay in fjall.
pub(super) const VALUE_BYTES_MIN: usize = 1024;
