//! Tells when a database that a full disk has stopped can go on.

use std::io::Write;
use std::path::Path;

/// Enough for a start, so that the next write does not stop it again.
const ROOM_BYTES: usize = 16 << 20;

/// What the system says, and what the store says when only its background threads have heard it.
const SIGNS: [&str; 3] = ["No space left", "quota exceeded", "is the disk full?"];

pub(crate) fn is_lack_of_room(error: &impl ToString) -> bool {
    let message = error.to_string();
    SIGNS.iter().any(|sign| message.contains(sign))
}

/// It writes, since free blocks say nothing of quotas and reserves.
pub(crate) fn has_room(directory: &Path) -> bool {
    let write = |mut file: std::fs::File| {
        file.write_all(&vec![1; ROOM_BYTES])
            .and_then(|()| file.sync_data())
    };
    tempfile::tempfile_in(directory).and_then(write).is_ok()
}
