//! Why a `log` command stops, and the exit status that follows.

use std::path::Path;
use std::process::ExitCode;
use std::{fmt, io};

use crate::report;

pub(super) type Result<T> = std::result::Result<T, Error>;

#[derive(Debug)]
pub(super) enum Error {
    /// Nobody reads the output any more, which is no failure.
    OutputClosed,
    Failed(String),
}

impl Error {
    pub(super) fn new(message: impl fmt::Display) -> Self {
        Self::Failed(message.to_string())
    }

    pub(super) fn in_file(path: &Path, cause: impl fmt::Display) -> Self {
        Self::new(format_args!("{}: {cause}", path.display()))
    }

    /// A failure to write to standard output.
    pub(super) fn output(cause: io::Error) -> Self {
        match cause.kind() {
            io::ErrorKind::BrokenPipe => Self::OutputClosed,
            _ => Self::new(format_args!("cannot write the output: {cause}")),
        }
    }

    /// Reports the error and gives the exit status.
    pub(super) fn exit(self) -> ExitCode {
        match self {
            Self::OutputClosed => ExitCode::SUCCESS,
            Self::Failed(message) => {
                report(format_args!("error: {message}"));
                ExitCode::FAILURE
            }
        }
    }
}

impl From<sluicedb_xlog::Error> for Error {
    fn from(error: sluicedb_xlog::Error) -> Self {
        Self::new(error)
    }
}
