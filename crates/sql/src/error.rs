use std::fmt;
use std::sync::{Mutex, PoisonError};

use datafusion::error::DataFusionError;
use datafusion::sql::sqlparser::tokenizer::{Location, Span};

use crate::bind::without_marks;

/// An error of any type.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// A result with this crate's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a statement failed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The text is not SQL.
    #[error("syntax error at line {line}, column {column}: {message}")]
    Syntax {
        /// What was expected and what was found.
        message: String,
        /// The line in the statement, from 1.
        line: usize,
        /// The character in that line, from 1.
        column: usize,
    },
    /// The statement asks for something that SluiceDB does not do.
    #[error("{message}")]
    Unsupported {
        /// Names the feature.
        message: String,
        /// Its line and column, if known.
        position: Option<(usize, usize)>,
    },
    /// The statement has no meaning, as with an unknown name or a wrong type.
    #[error("{message}")]
    Invalid {
        /// Names the fault.
        message: String,
        /// Its line and column, if known.
        position: Option<(usize, usize)>,
    },
    /// The statement names a relation that has a [denial](crate::Relation::denial).
    #[error("{0}")]
    Denied(String),
    /// The statement passes one of the [`limits`](crate::limits).
    #[error("{0}")]
    TooLarge(String),
    /// The query failed while it ran.
    #[error("{0}")]
    Execution(String),
    /// The query needs more memory than the planner was given.
    #[error("the query needs more memory than the memory limit allows")]
    OutOfMemory,
    /// An error of [`Relations`](crate::Relations) or [`Tables`](crate::Tables), unchanged.
    #[error(transparent)]
    Scan(BoxError),
}

impl Error {
    /// The line and column in the statement that the error points at, both from 1.
    pub fn position(&self) -> Option<(usize, usize)> {
        match self {
            Self::Syntax { line, column, .. } => Some((*line, *column)),
            Self::Unsupported { position, .. } | Self::Invalid { position, .. } => *position,
            _ => None,
        }
    }

    pub(crate) fn syntax(message: impl Into<String>, at: Location) -> Self {
        Self::Syntax {
            message: message.into(),
            line: at.line as usize,
            column: at.column as usize,
        }
    }

    pub(crate) fn unsupported(feature: impl fmt::Display) -> Self {
        Self::Unsupported {
            message: format!("{feature} is not supported"),
            position: None,
        }
    }

    pub(crate) fn not_in_views(feature: impl fmt::Display) -> Self {
        Self::Unsupported {
            message: format!("{feature} is not supported in a materialized view"),
            position: None,
        }
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::Invalid {
            message: message.into(),
            position: None,
        }
    }

    /// Whether it could point at a place, and does not.
    pub(crate) fn lacks_position(&self) -> bool {
        matches!(
            self,
            Self::Invalid { position: None, .. } | Self::Unsupported { position: None, .. }
        )
    }

    /// As [`Self::at`], unless it points somewhere already.
    pub(crate) fn or_at(self, span: Span) -> Self {
        if self.lacks_position() {
            self.at(span)
        } else {
            self
        }
    }

    pub(crate) fn without_position(mut self) -> Self {
        if let Self::Unsupported { position, .. } | Self::Invalid { position, .. } = &mut self {
            *position = None;
        }
        self
    }

    /// Points at the start of `span`, unless that is unknown.
    pub(crate) fn at(mut self, span: Span) -> Self {
        if let Self::Unsupported { position, .. } | Self::Invalid { position, .. } = &mut self
            && span.start.line > 0
        {
            *position = Some((span.start.line as usize, span.start.column as usize));
        }
        self
    }
}

/// Carries an error of a scan through DataFusion, which shares errors between partitions.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub(crate) struct ScanFailure {
    message: String,
    cause: Mutex<Option<BoxError>>,
}

impl ScanFailure {
    pub(crate) fn wrap(error: Error) -> DataFusionError {
        let Error::Scan(cause) = error else {
            return DataFusionError::Execution(error.to_string());
        };
        DataFusionError::External(Box::new(Self {
            message: cause.to_string(),
            cause: Mutex::new(Some(cause)),
        }))
    }

    fn take(&self) -> BoxError {
        let mut cause = self.cause.lock().unwrap_or_else(PoisonError::into_inner);
        cause.take().unwrap_or_else(|| self.message.clone().into())
    }
}

impl From<DataFusionError> for Error {
    fn from(error: DataFusionError) -> Self {
        match error.find_root() {
            DataFusionError::External(cause) => {
                if let Some(failure) = cause.downcast_ref::<ScanFailure>() {
                    return Self::Scan(failure.take());
                }
            }
            DataFusionError::ResourcesExhausted(_) => return Self::OutOfMemory,
            _ => {}
        }
        sluicedb_expr::Error::from(error).into()
    }
}

impl From<sluicedb_expr::Error> for Error {
    fn from(error: sluicedb_expr::Error) -> Self {
        let message = without_marks(&error.to_string());
        let position = None;
        match error {
            sluicedb_expr::Error::Unsupported(_) => Self::Unsupported { message, position },
            sluicedb_expr::Error::Invalid(_) => Self::Invalid { message, position },
            sluicedb_expr::Error::Failed(_) => Self::Execution(message),
        }
    }
}
