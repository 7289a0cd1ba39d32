use datafusion::arrow::error::ArrowError;
use datafusion::error::DataFusionError;
use datafusion::sql::sqlparser::parser::ParserError;
use sluicedb_rows::ColumnType;

/// Why an expression was refused or could not be computed, in one line.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The SQL may be right, but is refused by name.
    #[error("{0}")]
    Unsupported(String),
    /// The SQL is wrong.
    #[error("{0}")]
    Invalid(String),
    /// A value could not be computed.
    #[error("{0}")]
    Failed(String),
}

/// A result whose error is an [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    #[cold]
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self::Failed(one_line(message))
    }

    #[cold]
    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::Invalid(one_line(message))
    }

    #[cold]
    pub(crate) fn unsupported(what: impl std::fmt::Display) -> Self {
        Self::Unsupported(one_line(format!("{what} is not supported")))
    }

    #[cold]
    pub(crate) fn division_by_zero() -> Self {
        Self::new("division by zero")
    }

    #[cold]
    pub(crate) fn underflow() -> Self {
        Self::new("value out of range: underflow")
    }

    #[cold]
    pub(crate) fn out_of_range(column_type: ColumnType) -> Self {
        Self::new(match column_type {
            ColumnType::Numeric { .. } => {
                format!("numeric field overflow: the value does not fit {column_type}")
            }
            ColumnType::Real | ColumnType::Double => "value out of range: overflow".to_owned(),
            ColumnType::TimestampTz => "timestamp out of range".to_owned(),
            _ => format!("{} out of range", type_name(column_type)),
        })
    }
}

fn one_line(message: impl Into<String>) -> String {
    message.into().replace(['\n', '\r'], " ")
}

/// A type as PostgreSQL's messages spell it.
pub fn type_name(column_type: ColumnType) -> String {
    match column_type {
        ColumnType::Numeric { .. } => "numeric".to_owned(),
        ColumnType::TimestampTz => "timestamp with time zone".to_owned(),
        ColumnType::Array(element) => format!("{}[]", type_name(element.into())),
        other => other.to_string().to_ascii_lowercase(),
    }
}

/// PostgreSQL's words for those of DataFusion's planning errors that users meet.
fn reworded(message: &str) -> Option<String> {
    let after = |start: &str| Some(message.split_once(start)?.1);
    let sql_name = |arrow: &str| Some(type_name(ColumnType::from_arrow(&arrow.parse().ok()?)?));
    if let Some(rest) = after("Invalid function '") {
        return Some(format!(
            "function {} does not exist",
            rest.split_once('\'')?.0
        ));
    }
    if let Some(name) = after("There is no window function named ") {
        return Some(format!("window function {name} does not exist"));
    }
    if let Some(rest) = after("No function matches the given name and argument types '") {
        let (name, types) = rest.split_once(")'")?.0.split_once('(')?;
        let types: Option<Vec<_>> = types.split_terminator(", ").map(sql_name).collect();
        let types = types.map_or("…".to_owned(), |types| types.join(", "));
        return Some(format!("function {name}({types}) does not exist"));
    }
    if let Some(rest) = after("Cannot create filter with non-boolean predicate") {
        let own = sql_name(rest.rsplit_once(" returning ")?.1)?;
        return Some(format!(
            "argument of WHERE or HAVING must be type boolean, not type {own}"
        ));
    }
    after("unnest() can only be applied").map(|_| "unnest takes an array".to_owned())
}

impl From<DataFusionError> for Error {
    fn from(error: DataFusionError) -> Self {
        match error.find_root() {
            DataFusionError::External(cause) => {
                let ours = cause.downcast_ref::<Self>().cloned();
                ours.unwrap_or_else(|| Self::new(cause.to_string()))
            }
            DataFusionError::NotImplemented(message) if message.starts_with("Unnest should be") => {
                Self::Unsupported(
                    "unnest or generate_series in this place is not supported; move it to FROM"
                        .to_owned(),
                )
            }
            DataFusionError::NotImplemented(message) => Self::Unsupported(one_line(message)),
            DataFusionError::SchemaError(cause, _) => Self::invalid(cause.to_string()),
            DataFusionError::ArrowError(cause, _) => Self::from(&**cause),
            DataFusionError::SQL(cause, _) => match cause.as_ref() {
                ParserError::ParserError(message) | ParserError::TokenizerError(message) => {
                    Self::invalid(format!("syntax error: {message}"))
                }
                ParserError::RecursionLimitExceeded => {
                    Self::invalid("the statement is nested too deeply")
                }
            },
            DataFusionError::Internal(message) => Self::new(format!("internal error: {message}")),
            DataFusionError::Plan(message) => {
                Self::invalid(reworded(message).as_ref().unwrap_or(message))
            }
            other => Self::new(other.message()),
        }
    }
}

impl From<&ArrowError> for Error {
    fn from(error: &ArrowError) -> Self {
        match error {
            ArrowError::ExternalError(cause) => Self::new(cause.to_string()),
            ArrowError::DivideByZero => Self::division_by_zero(),
            other => Self::new(other.to_string()),
        }
    }
}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        Self::from(&error)
    }
}

impl From<Error> for DataFusionError {
    fn from(error: Error) -> Self {
        Self::External(Box::new(error))
    }
}
