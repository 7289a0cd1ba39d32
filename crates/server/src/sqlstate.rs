//! PostgreSQL's error codes.

use sluicedb::ErrorKind;

pub(crate) type Code = &'static str;

pub(crate) const WARNING: Code = "01000";
pub(crate) const CONNECTION_FAILURE: Code = "08006";
pub(crate) const PROTOCOL_VIOLATION: Code = "08P01";
pub(crate) const UNSUPPORTED: Code = "0A000";
pub(crate) const OUT_OF_RANGE: Code = "22003";
pub(crate) const BAD_ENCODING: Code = "22021";
pub(crate) const BAD_OPTION: Code = "22023";
pub(crate) const BAD_BINARY: Code = "22P03";
pub(crate) const BAD_COPY_DATA: Code = "22P04";
pub(crate) const IN_TRANSACTION: Code = "25001";
pub(crate) const NO_TRANSACTION: Code = "25P01";
pub(crate) const IDLE_TIMEOUT: Code = "25P03";
pub(crate) const NO_SUCH_STATEMENT: Code = "26000";
pub(crate) const LOGIN_REFUSED: Code = "28000";
pub(crate) const WRONG_PASSWORD: Code = "28P01";
pub(crate) const NO_SUCH_CURSOR: Code = "34000";
pub(crate) const NO_SUCH_DATABASE: Code = "3D000";
pub(crate) const DENIED: Code = "42501";
pub(crate) const SYNTAX: Code = "42601";
pub(crate) const COLUMN_TWICE: Code = "42701";
pub(crate) const NO_SUCH_COLUMN: Code = "42703";
pub(crate) const CURSOR_EXISTS: Code = "42P03";
pub(crate) const STATEMENT_EXISTS: Code = "42P05";
pub(crate) const BAD_CURSOR: Code = "42P11";
pub(crate) const TOO_MANY_CONNECTIONS: Code = "53300";
pub(crate) const TOO_LARGE: Code = "54000";
pub(crate) const WRONG_STATE: Code = "55000";
pub(crate) const CANCELLED: Code = "57014";
pub(crate) const SHUTDOWN: Code = "57P01";
pub(crate) const INTERNAL: Code = "XX000";

/// How a message starts, what it holds further on, and its code. The first that fits counts.
type Pattern = (&'static str, &'static str, Code);

#[rustfmt::skip]
const OF_STATEMENTS: &[Pattern] = &[
    ("syntax error", "", SYNTAX),
    ("function ", " does not exist", "42883"),
    ("window function ", " does not exist", "42883"),
    ("operator does not exist", "", "42883"),
    ("column ", " does not exist", NO_SUCH_COLUMN),
    ("column ", " is ambiguous", "42702"),
    ("column ", " must appear in the GROUP BY", "42803"),
    ("column ", " already exists", COLUMN_TWICE),
    ("column ", " is of type ", "42804"),
    ("schema ", " does not exist", "3F000"),
    ("schema ", " already exists", "42P06"),
    ("savepoint ", " does not exist", "3B001"),
    ("user ", " does not exist", "42704"),
    ("role ", " does not exist", "42704"),
    ("type ", " does not exist", "42704"),
    ("index ", " does not exist", "42704"),
    ("user ", " already exists", "42710"),
    ("role ", " already exists", "42710"),
    ("unrecognized configuration parameter", "", "42704"),
    ("invalid value for parameter", "", BAD_OPTION),
    ("parameter ", " cannot be changed", "55P02"),
    ("could not determine data type", "", "42P18"),
    ("argument of ", " must be type", "42804"),
    ("can't drop ", " depend on it", "2BP01"),
    ("the statement is ", " the limit is", TOO_LARGE),
    ("the statement is nested", "", "54001"),
    ("an expression is more than", "", "54001"),
    ("the query has more than", "", "54001"),
    ("", " does not exist", "42P01"),
    ("", " already exists", "42P07"),
    ("", " inside a transaction block", IN_TRANSACTION),
    ("", " only be used in transaction blocks", NO_TRANSACTION),
];

#[rustfmt::skip]
const OF_VALUES: &[Pattern] = &[
    ("internal error", "", INTERNAL),
    ("duplicate key", "", "23505"),
    ("null value in", "", "23502"),
    ("value too long", "", "22001"),
    ("ON CONFLICT DO UPDATE", "", "21000"),
    ("the query needs more memory", "", "53200"),
    ("", "invalid input syntax for type date", "22007"),
    ("", "invalid input syntax for type time", "22007"),
    ("", "invalid input syntax for type interval", "22007"),
    ("", "invalid input syntax", "22P02"),
    ("", "malformed array", "22P02"),
    ("", "division by zero", "22012"),
    ("", "more than one row", "21000"),
    ("", "date/time field value out of range", "22008"),
    ("", "timestamp out of range", "22008"),
    ("", "date out of range", "22008"),
    ("", "interval out of range", "22008"),
    ("", "numeric field overflow", OUT_OF_RANGE),
    ("", "out of range", OUT_OF_RANGE),
];

/// The kind gives the class. The library has no finer codes, so those come from its words.
pub(crate) fn of(kind: ErrorKind, message: &str) -> Code {
    let found = |patterns: &[Pattern]| {
        let fits =
            |(start, inside, _): &&Pattern| message.starts_with(start) && message.contains(inside);
        patterns.iter().find(fits).map(|own| own.2)
    };
    match kind {
        ErrorKind::Invalid => {
            (found(OF_STATEMENTS).or_else(|| found(OF_VALUES))).unwrap_or("42000")
        }
        ErrorKind::Execution => found(OF_VALUES).unwrap_or("22000"),
        ErrorKind::Constraint => found(OF_VALUES).unwrap_or("23000"),
        ErrorKind::Unsupported => UNSUPPORTED,
        ErrorKind::Stopped => WRONG_STATE,
        ErrorKind::Storage => "58030",
        ErrorKind::Conflict => "40001",
        ErrorKind::Vetoed => "P0001",
        ErrorKind::TooLarge => TOO_LARGE,
        ErrorKind::ReadOnly => "25006",
        ErrorKind::Aborted => "25P02",
        ErrorKind::RolledBack => "40000",
        ErrorKind::Lagged => "72000",
        ErrorKind::Denied => DENIED,
        ErrorKind::Cancelled => CANCELLED,
        ErrorKind::Closed => SHUTDOWN,
        ErrorKind::Unavailable => "57P03",
        _ => INTERNAL,
    }
}
