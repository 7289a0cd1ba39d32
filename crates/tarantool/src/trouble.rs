//! Words for what stops a source, with the way out.

use sluicedb_connector::Error;
use sluicedb_xlog::ErrorKind;

pub(crate) const RESYNC: &str = "copy the source afresh with ALTER SOURCE name RESYNC";
pub(crate) const MOVE: &str = "ALTER SOURCE name SET (dir = '…', snap_dir = '…')";

/// The files are there, but they are not the history that was read.
pub(crate) fn diverged(cause: impl std::fmt::Display) -> Error {
    Error::Stopped(format!(
        "{cause}. If the directory gets those rows, run FLUSH; otherwise read from a member that \
         has them with {MOVE}, or {RESYNC}"
    ))
}

/// The files are not those of the cluster or instance that was read.
pub(crate) fn foreign(cause: impl std::fmt::Display) -> Error {
    Error::Stopped(format!(
        "{cause}. Put the right files back and run FLUSH, name their directory with {MOVE}, or \
         {RESYNC}"
    ))
}

pub(crate) fn unsupported(cause: impl std::fmt::Display) -> Error {
    Error::Stopped(format!(
        "{cause}. To get past it, run box.snapshot() in Tarantool, then {RESYNC}"
    ))
}

#[cold]
pub(crate) fn unreadable(error: sluicedb_xlog::Error) -> Error {
    let advice = match error.kind() {
        ErrorKind::Diverged { .. } | ErrorKind::Shrunk { .. } => return diverged(error),
        ErrorKind::WrongInstance { .. } => return foreign(error),
        ErrorKind::Io(_) => format!(
            "Check the options dir and snap_dir. For an existing source, make the path readable \
             and run FLUSH, or name another with {MOVE}"
        ),
        ErrorKind::Collected { .. } | ErrorKind::Gap { .. } | ErrorKind::BrokenChain { .. } => {
            format!(
                "Tarantool collected the logs before they were read, or they were removed or never \
                 written. Restore them and run FLUSH, read from a member that has them with \
                 {MOVE}, or {RESYNC}"
            )
        }
        _ => format!(
            "Restore the file and run FLUSH, read from another member with {MOVE}, or run \
             box.snapshot() in Tarantool, then {RESYNC}. An xlog whose rows are all in the \
             snapshot, or were all read, can be moved out of the directory instead"
        ),
    };
    Error::Stopped(format!("{error}. {advice}"))
}
