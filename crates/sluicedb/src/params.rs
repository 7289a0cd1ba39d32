//! The values of `$1`, `$2`, …

use std::time::SystemTime;

use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime, TimeZone, Utc};
use uuid::Uuid;

use crate::Value;

/// A Rust value that can be a parameter.
///
/// It is cast to the parameter's type as by an assignment, and text is parsed. So a type that is
/// not listed here, such as a decimal, can be passed as its text.
pub trait ToValue {
    /// The SQL value.
    fn to_value(&self) -> Value;
}

macro_rules! to_value {
    ($($($source:ty),+ => |$value:ident| $conversion:expr;)*) => {$($(
        impl ToValue for $source {
            fn to_value(&self) -> Value {
                let $value = self;
                $conversion
            }
        }
    )+)*};
}

to_value! {
    Value => |value| value.clone();
    bool, i8, i16, i32, i64, u8, u16, u32, u64, f32, f64, SystemTime => |value| Value::from(*value);
    isize => |value| Value::Integer(*value as i64);
    usize => |value| Value::from(*value as u64);
    str, String => |text| Value::Text(text.to_owned());
    [u8], Vec<u8> => |bytes| Value::Bytes(bytes.to_vec());
    Uuid => |uuid| Value::Uuid(*uuid.as_bytes());
    NaiveDate => |date| Value::Date((*date - NaiveDate::default()).num_days() as i32);
    NaiveTime => |time| Value::Time(NaiveDate::default().and_time(*time).and_utc().timestamp_micros());
    NaiveDateTime => |time| Value::Timestamp(time.and_utc().timestamp_micros());
}

impl<Zone: TimeZone> ToValue for DateTime<Zone> {
    fn to_value(&self) -> Value {
        Value::TimestampTz(self.timestamp_micros())
    }
}

impl<const N: usize> ToValue for [u8; N] {
    fn to_value(&self) -> Value {
        Value::Bytes(self.to_vec())
    }
}

/// A slice or vector is an array, except that one of `u8` is a `BYTEA`.
macro_rules! arrays {
    ($($element:ty),*) => {$(
        to_value! {
            [$element], Vec<$element>, [Option<$element>], Vec<Option<$element>> =>
                |elements| Value::Array(elements.iter().map(ToValue::to_value).collect());
        }
    )*};
}

arrays!(
    bool,
    i16,
    i32,
    i64,
    u32,
    u64,
    f32,
    f64,
    &str,
    String,
    Vec<u8>,
    Uuid,
    Value
);
arrays!(
    NaiveDate,
    NaiveTime,
    NaiveDateTime,
    DateTime<Utc>,
    SystemTime
);

impl<T: ToValue> ToValue for Option<T> {
    fn to_value(&self) -> Value {
        self.as_ref().map_or(Value::Null, T::to_value)
    }
}

impl<T: ToValue + ?Sized> ToValue for &T {
    fn to_value(&self) -> Value {
        T::to_value(self)
    }
}

/// All the parameters of a statement: `()` for none, a tuple of up to 16, an array, slice or vector
/// of one type, or [`params!`](crate::params!).
pub trait Params {
    /// The values, from `$1` on.
    fn into_values(self) -> Vec<Value>;
}

impl<T: ToValue> Params for &[T] {
    fn into_values(self) -> Vec<Value> {
        self.iter().map(T::to_value).collect()
    }
}

macro_rules! as_slice {
    ($([$($generics:tt)*] $list:ty),*) => {$(
        impl<T: ToValue, $($generics)*> Params for $list {
            fn into_values(self) -> Vec<Value> {
                self.as_slice().into_values()
            }
        }
    )*};
}

as_slice!([] Vec<T>, [] &Vec<T>, [const N: usize] [T; N], [const N: usize] &[T; N]);

impl Params for () {
    fn into_values(self) -> Vec<Value> {
        Vec::new()
    }
}

macro_rules! tuples {
    () => {};
    ($first:ident $($rest:ident)*) => {
        impl<$first: ToValue, $($rest: ToValue),*> Params for ($first, $($rest),*) {
            #[allow(non_snake_case, reason = "each value is named after its type")]
            fn into_values(self) -> Vec<Value> {
                let ($first, $($rest),*) = self;
                vec![$first.to_value(), $($rest.to_value()),*]
            }
        }
        tuples!($($rest)*);
    };
}

tuples!(A B C D E F G H I J K L M N O P);

/// Parameters of any number and types. It borrows its arguments.
///
/// ```
/// # let mut connection = sluicedb::Database::in_memory()?.connect();
/// let name = String::from("Ada");
/// let text: String = connection.query_one("SELECT repeat($1, $2)", sluicedb::params![name, 2])?;
/// assert_eq!(text, name.repeat(2));
/// # Ok::<(), sluicedb::Error>(())
/// ```
#[macro_export]
macro_rules! params {
    () => { () };
    ($($value:expr),+ $(,)?) => { [$($crate::ToValue::to_value(&$value)),+] };
}

#[cfg(test)]
mod tests {
    use chrono::FixedOffset;

    use super::*;
    use crate::Database;

    #[test]
    fn arrays_go_in_and_come_back() {
        let mut connection = Database::in_memory().unwrap().connect();
        let table = "CREATE TABLE t (id INT PRIMARY KEY, n INT[], s TEXT[], d DATE[])";
        connection.execute(table).unwrap();
        let texts = vec!["a b".to_owned(), "NULL".to_owned()];
        let row = (7, vec![Some(1), None], texts, vec![NaiveDate::default()]);
        let insert = "INSERT INTO t VALUES ($1, $2, $3, $4) RETURNING *";
        let returned: (i32, Vec<Option<i32>>, Vec<String>, Vec<NaiveDate>) =
            connection.query_one(insert, row.clone()).unwrap();
        assert_eq!(returned, row);

        let select = "SELECT n, s FROM t WHERE id = ANY($1)";
        let mut found = |ids: Vec<i64>| connection.query_with(select, (ids,)).unwrap().into_text();
        let texts = ["{1,NULL}", r#"{"a b","NULL"}"#].map(|text| Some(text.to_owned()));
        assert_eq!(found(vec![3, 7]).unwrap(), [texts]);
        assert!(found(Vec::new()).unwrap().is_empty());
    }

    #[test]
    fn times_and_uuids_go_in_and_come_back() {
        let mut connection = Database::in_memory().unwrap().connect();
        let table = "CREATE TABLE t (u UUID, d DATE, t TIME, s TIMESTAMP, z TIMESTAMPTZ)";
        connection.execute(table).unwrap();
        let zoned: DateTime<FixedOffset> = "1969-12-31T23:30:00.25-00:15".parse().unwrap();
        let local = zoned.naive_local();
        let uuid = Uuid::from_u128(0x0123_4567_89ab_cdef << 64 | 7);
        let row = (uuid, local.date(), local.time(), local, zoned.to_utc());
        let insert = "INSERT INTO t VALUES ($1, $2, $3, $4, $5) RETURNING *";
        let returned: (Uuid, NaiveDate, NaiveTime, NaiveDateTime, DateTime<Utc>) =
            connection.query_one(insert, row).unwrap();
        assert_eq!(returned, row);

        let found = connection.query_with("SELECT * FROM t WHERE z = $1", [zoned]);
        let texts = [
            "01234567-89ab-cdef-0000-000000000007",
            "1969-12-31",
            "23:30:00.25",
            "1969-12-31 23:30:00.25",
            "1969-12-31 23:45:00.25+00",
        ];
        let texts = texts.map(|text| Some(text.to_owned()));
        assert_eq!(found.unwrap().into_text().unwrap(), [texts]);
    }
}
