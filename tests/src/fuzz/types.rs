//! The types of generated expressions, and their values.

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Type {
    Bool,
    /// An `INTEGER` below 100, so that rows meet and arithmetic can't overflow.
    Small,
    Short,
    Int,
    Big,
    /// A `NUMERIC` of two decimals, which can be multiplied.
    Price,
    Numeric,
    Real,
    Float,
    Text,
    Bytes,
    Uuid,
    Date,
    Time,
    Timestamp,
    Zoned,
    Interval,
    /// PostgreSQL can't compare it, so it is never a column of a query.
    Json,
    Ints,
    Texts,
    /// A number whose last digits may differ. Nothing is computed from it.
    Approx,
    /// A value that may fail. Only in the outermost select list is it certain on which rows it is
    /// computed, so everything elsewhere is made not to fail.
    Risky,
}

use Type::*;

impl Type {
    pub(super) const STORED: [Self; 20] = [
        Bool, Small, Short, Int, Big, Price, Numeric, Real, Float, Text, Bytes, Uuid, Date, Time,
        Timestamp, Zoned, Interval, Json, Ints, Texts,
    ];

    /// The type that a template calls `$name`.
    pub(super) fn named(name: &str) -> Option<Self> {
        let is_named = |own: &Self| format!("{own:?}").eq_ignore_ascii_case(name);
        Self::STORED.into_iter().find(is_named)
    }

    pub(super) fn fits(self, wanted: Self) -> bool {
        self == wanted || (self, wanted) == (Small, Int)
    }

    pub(super) fn is_comparable(self) -> bool {
        !matches!(self, Json | Approx | Risky)
    }

    pub(super) fn compares_with(self, other: Self) -> bool {
        let is_exact = |own| matches!(own, Small | Short | Int | Big | Price | Numeric);
        let is_float = |own| matches!(own, Real | Float);
        (self == other && self.is_comparable())
            || (is_exact(self) && is_exact(other))
            || (is_float(self) && is_float(other))
            || (self.is_moment() && other.is_moment())
    }

    pub(super) fn is_moment(self) -> bool {
        matches!(self, Date | Timestamp | Zoned)
    }

    /// A type that is converted to this one where they meet.
    pub(super) fn narrower(self) -> Self {
        match self {
            Int => Short,
            Big => Int,
            Numeric => Price,
            Float => Real,
            Timestamp => Date,
            own => own,
        }
    }

    pub(super) fn sql(self) -> &'static str {
        match self {
            Bool => "boolean",
            Small | Int => "int",
            Short => "smallint",
            Big => "bigint",
            Price => "numeric(12,2)",
            Numeric => "numeric(38,10)",
            Real => "real",
            Float => "float8",
            Text => "text",
            Bytes => "bytea",
            Uuid => "uuid",
            Date => "date",
            Time => "time",
            Timestamp => "timestamp",
            Zoned => "timestamptz",
            Interval => "interval",
            Json => "json",
            Ints => "int[]",
            Texts => "text[]",
            Approx | Risky => unreachable!("{self:?} is never declared"),
        }
    }

    pub(super) fn literal(self, value: &str) -> String {
        match self {
            Bool => value.to_owned(),
            Small | Int | Price if !value.starts_with('-') => value.to_owned(),
            _ => format!("'{}'::{}", value.replace('\'', "''"), self.sql()),
        }
    }

    /// Few, so that they repeat. The first is the one that shrinking ends at.
    pub(super) fn common_values(self) -> &'static [&'static str] {
        match self {
            Bool => &["true", "false"],
            Small | Short | Int | Big => &["1", "0", "2", "3"],
            Price => &["1.00", "0.00", "2.50", "-0.75", "3.00"],
            Numeric => &["1", "0", "2.5", "0.3333333333", "-2"],
            Real | Float => &["1", "0", "2.5", "-0.25", "0.1"],
            Text => &["a", "b", "ab", "", "B"],
            Bytes => &[r"\x01", r"\x", r"\x0100", r"\x61"],
            Uuid => &[
                "00000000-0000-0000-0000-000000000001",
                "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11",
                "7fffffff-0000-4000-8000-000000000000",
            ],
            Date => &["2024-03-31", "2024-03-30", "2024-02-29", "2023-12-31"],
            Time => &["12:00:00", "00:00:00", "12:00:01.5", "02:30:00"],
            Timestamp => &[
                "2024-03-31 00:00:00",
                "2024-03-31 00:00:05",
                "2024-03-31 00:00:10",
                "2024-03-31 00:00:12.5",
                "2024-03-31 02:30:00",
            ],
            Zoned => &[
                "2024-03-31 00:00:00+00",
                "2024-03-31 01:00:05+01",
                "2024-03-31 00:00:10+00",
                "2024-03-31 01:00:00+00",
                "2024-10-27 00:30:00+00",
            ],
            Interval => &["1 day", "0 seconds", "24 hours", "1.5 seconds", "7 months"],
            Json => &[
                r#"{"a": 1, "b": "x"}"#,
                r#"{"a": {"b": [1, 2.50]}, "b": null}"#,
                r#"[1, "a", {"a": true}]"#,
                r#"{"a":"b"}"#,
            ],
            Ints => &["{1}", "{}", "{1,2}", "{2,1,2}", "{3,NULL}"],
            Texts => &["{a}", "{}", "{a,b}", "{b,NULL,b}"],
            Approx | Risky => &[],
        }
    }

    pub(super) fn extreme_values(self) -> &'static [&'static str] {
        match self {
            Bool => self.common_values(),
            Small => &["-1", "-2", "7", "99", "-99"],
            Short => &["32767", "-32768", "-1"],
            Int => &["2147483647", "-2147483648", "-1", "65536"],
            Big => &[
                "9223372036854775807",
                "-9223372036854775808",
                "9007199254740993",
                "-1",
            ],
            Price => &["9999999999.99", "-9999999999.99", "0.01", "0.50"],
            Numeric => &[
                "99999999999999999999.9999999999",
                "-0.0000000001",
                "-9223372036854775809",
            ],
            Real => &[
                "NaN",
                "Infinity",
                "-Infinity",
                "-0",
                "3e38",
                "1e-37",
                "16777216",
            ],
            Float => &[
                "NaN",
                "Infinity",
                "-Infinity",
                "-0",
                "1e300",
                "-1e300",
                "1e-300",
            ],
            // No letters beyond ASCII, whose case PostgreSQL's C locale would leave alone.
            Text => &[
                " a ",
                "a,b",
                "%_",
                "it's \"so\"",
                "日本€",
                "12",
                "NULL",
                "a\\b",
                "abababababababababababababababab",
            ],
            Bytes => &[r"\x00", r"\x0000", r"\xff", r"\xff00ff"],
            Uuid => &[
                "00000000-0000-0000-0000-000000000000",
                "ffffffff-ffff-ffff-ffff-ffffffffffff",
            ],
            Date => &["0100-01-01", "9900-12-31", "1969-12-31", "1582-10-10"],
            Time => &["23:59:59.999999", "00:00:00.000001"],
            Timestamp => &[
                "0100-01-01 00:00:00",
                "9900-12-31 23:59:59.999999",
                "1969-12-31 23:59:59.5",
                "2024-10-27 02:30:00",
            ],
            Zoned => &[
                "1500-01-01 00:00:00+00",
                "9900-12-31 23:59:59.999999+00",
                "1969-12-31 23:59:59.5+00",
            ],
            Interval => &[
                "-3 days 04:05:06",
                "1 year 2 months 3 days",
                "-0.000001 seconds",
            ],
            Json => &[
                "null",
                "\"a\"",
                "[]",
                "{}",
                r#"{"a": 1, "a": "\u00e9\n"}"#,
                " 1e3 ",
            ],
            Ints => &["{NULL}", "{2147483647,-2147483648}", "{0,0,0,0}"],
            Texts => &[r#"{""}"#, r#"{"a b","NULL","c,d"}"#, r#"{"\"",日本}"#],
            Approx | Risky => &[],
        }
    }
}
