use std::{fmt, io};

use crate::sqlstate::{self, Code};

/// Why a client's request failed.
#[derive(Clone, Debug)]
pub(crate) struct Fault {
    pub(crate) code: Code,
    pub(crate) message: String,
    /// The line and column in the text that the client sent, both from 1.
    pub(crate) position: Option<(usize, usize)>,
    /// Whether the connection ends with it.
    pub(crate) is_fatal: bool,
}

pub(crate) type Result<T, E = Fault> = std::result::Result<T, E>;

impl Fault {
    pub(crate) fn new(code: Code, message: impl fmt::Display) -> Self {
        Self {
            code,
            message: message.to_string(),
            position: None,
            is_fatal: false,
        }
    }

    pub(crate) fn fatal(code: Code, message: impl fmt::Display) -> Self {
        Self::new(code, message).into_fatal()
    }

    /// The client has broken the protocol, so nothing more that it sends can be trusted.
    pub(crate) fn protocol(message: impl fmt::Display) -> Self {
        Self::fatal(sqlstate::PROTOCOL_VIOLATION, message)
    }

    pub(crate) fn internal(cause: impl fmt::Display) -> Self {
        Self::new(sqlstate::INTERNAL, format_args!("internal error: {cause}"))
    }

    pub(crate) fn gone() -> Self {
        Self::fatal(sqlstate::CONNECTION_FAILURE, "the client has gone")
    }

    pub(crate) fn stopping() -> Self {
        Self::fatal(sqlstate::SHUTDOWN, "the server is stopping")
    }

    pub(crate) fn into_fatal(mut self) -> Self {
        self.is_fatal = true;
        self
    }

    pub(crate) fn within(mut self, place: impl fmt::Display) -> Self {
        self.message = format!("{place}: {}", self.message);
        self
    }

    /// For a statement that starts at this line and column of a longer text.
    pub(crate) fn shifted(mut self, (first_line, first_column): (usize, usize)) -> Self {
        self.position = self.position.map(|(line, column)| match line {
            1 => (first_line, first_column + column - 1),
            _ => (first_line + line - 1, column),
        });
        self
    }

    /// The character of `text` that it points at, from 1.
    pub(crate) fn offset_in(&self, text: &str) -> Option<usize> {
        let (line, column) = self.position?;
        let before = text.split_inclusive('\n').take(line.saturating_sub(1));
        Some(before.map(|own| own.chars().count()).sum::<usize>() + column)
    }
}

impl From<sluicedb::Error> for Fault {
    fn from(error: sluicedb::Error) -> Self {
        let message = error.to_string();
        Self {
            code: sqlstate::of(error.kind(), &message),
            message,
            position: error.position(),
            is_fatal: error.kind() == sluicedb::ErrorKind::Closed,
        }
    }
}

impl From<sluicedb_expr::Error> for Fault {
    fn from(error: sluicedb_expr::Error) -> Self {
        let message = error.to_string();
        Self::new(
            sqlstate::of(sluicedb::ErrorKind::Execution, &message),
            message,
        )
    }
}

impl From<io::Error> for Fault {
    fn from(cause: io::Error) -> Self {
        Self::fatal(sqlstate::CONNECTION_FAILURE, cause)
    }
}
