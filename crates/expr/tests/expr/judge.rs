//! Asks PostgreSQL what an expression gives for every mix of some awkward values.

use std::collections::HashMap;
use std::sync::Arc;

use bigdecimal::{BigDecimal, RoundingMode};
use datafusion::arrow::array::{ArrayRef, Int32Array, UInt32Array};
use datafusion::arrow::compute::take;
use postgres::{Client, NoTls};
use sluicedb_expr::TimeZone;
use sluicedb_harness::Postgres;
use sluicedb_rows::ColumnType;

use crate::engine::{Engine, NULL, array};

/// Each column's name, type and values. All have NULL too. `x_` is a second column like `x`.
#[rustfmt::skip]
const COLUMNS: &[(&str, &str, &str)] = &[
    ("b", "boolean", "true|false"),
    ("i2", "smallint", "0|1|-1|7|32767|-32768"),
    ("i4", "integer", "0|1|-1|-7|46341|16777217|2147483647|-2147483648"),
    ("i8", "bigint", "0|2|-1|9007199254740993|9223372036854775807|-9223372036854775808"),
    ("k", "integer", "-9|-2|-1|0|1|2|3|12"),
    ("u", "bigint unsigned", "0|1|5|4294967296|9223372036854775807"),
    ("n", "numeric(12,3)", "0|0.001|0.5|-0.5|1.005|2.5|-2.5|3|999999999.999|-999999999.999"),
    ("big", "numeric(38,0)", "0|3|-9007199254740993|99999999999999999999999999999999999999|-99999999999999999999999999999999999999"),
    ("fine", "numeric(38,30)", "0.000000000000000000000000000001|0.1|3|-2.5|99999999.999999999999999999999999999999"),
    ("f4", "real", "0|-0|0.1|2.5|-3.5|16777216|1e-45|3.4028235e38|NaN|Infinity|-Infinity"),
    ("f8", "double precision", "0|-0|0.1|0.5|2.5|-3|9007199254740992|9223372036854775808|5e-324|1.7976931348623157e308|NaN|-NaN|Infinity|-Infinity"),
    ("s", "text", "|a|abc|  a b  |ABC,d,,e|Éтé🙂|a%_\\c|aaa"),
    ("pat", "text", "|%|a%|%C|_b_|%a%a%|a\\%\\_%|É_é_|%%_|a#%%"),
    ("bin", "bytea", "|\\x00ff|\\x61"),
    ("id", "uuid", "00000000-0000-0000-0000-000000000000|a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"),
    ("d", "date", "1970-01-01|2024-02-29|2021-01-03|2000-12-31|1500-01-31|0001-12-31 BC|0101-03-01 BC|12345-06-07"),
    ("tm", "time", "00:00|12:34:56.789|23:59:59.999999|24:00"),
    ("ts", "timestamp", "1970-01-01|2024-02-29 12:34:56.789012|2024-12-30 23:59:59.999999|1969-12-31 23:59:59.5|2001-01-31 00:00:07.1|0044-03-15 12:00 BC|4714-11-24 BC"),
    ("tz", "timestamptz", "1970-01-01|2024-02-29 12:34:56.789+05:30|1500-01-01 00:00Z"),
    ("iv", "interval", "0|1 day|24 hours|1 mon|30 days|-1 year -2 mons +3 days -04:05:06.789|1 day -00:00:00.000001|45 days 100:00"),
    ("ia", "integer[]", "{}|{1}|{1,2,3}|{3,1,1}|{NULL}|{1,NULL}|{-2,7}"),
    ("na", "numeric(6,2)[]", "{}|{0.5,3}|{1.01,NULL}"),
    ("fa", "double precision[]", "{0,2}|{-0,2}|{NaN}|{0.5,NULL}"),
    ("sa", "text[]", r#"{}|{a,abc}|{"",NULL,"null"," a","b,\"\\{"}|{aaa}"#),
    ("va", "interval[]", r#"{"1 day"}|{"24 hours"}|{"1 mon",NULL}"#),
    ("literal", "text", r#" { 1 , "2" ,nUll } |{ }|{1,}|{,1}|{1|1}|{1}x|{"1"2}|{1"2"}|{1 2}|{\1}|{N\ULL}|{"NULL"}|{a\ }|{1,{2}}||{3000000000}"#),
    ("doc", "text", r#"{"a": {"b":[1, "x\n\u00e9", null]},"aa":1.50 , "b":null,"a ":true}|{"b":1,"b":"two","":[]}| [1,[2 ,3],{"a":-0.0}] |[]|{"1":1e2,"0":-12.5E-3,"n":123456789012345678901234567890123456789012}"#),
    ("lone", "text", r#""a\"b"|12|true|null|{|[1,]|01|nul||"\x"|1 2"#),
    ("dated", "text", "2024-03-05|2024/3/5 7:08:09.12|  24-12-31 23:59:59.000123|20240305|20240305071259|2023-02-29|2024-13-01|2024|0000-00-00||99 1 2 12:00 am|2024-03-05T11:30 PM|2024 - 03 - 05 10|2024-03-05 24:00|2024-03-31 02:30"),
    ("spelled", "text", "5 March 2024|05 MAR 24|31 dec 1999|5Mar2024|30 Feb 2024"),
    ("part", "text", r#"{"a":{"b":["x\né"]}}|{"aa":1.5}|{"b":"two"}|{"b":1}|{}|[]|[[3]]|[2]|1|[{"a":0},1]|{"1":100.0}|"a\u0022b""#),
    ("url", "text", "https://a.org/x?channel_id=77&y=1|channel_id=|Foo  bar_9 Éa|abcd|a.b\nc|"),
    ("z", "timestamptz", "2024-03-31 00:30Z|2024-03-31 01:00Z|2024-03-30 01:30Z|2024-10-27 00:30Z|2024-10-27 01:30Z|2024-09-27 00:30Z|2024-11-03 06:30Z|2018-11-04 12:00Z|2023-12-31 23:30:00.5Z|1700-01-01 00:00Z|2500-07-01 12:00Z|2500-03-28 01:00Z"),
    ("wall", "timestamp", "2024-03-31 02:30|2024-03-31 03:00|2024-10-27 02:30|2024-03-10 02:30|2024-11-03 01:30|2018-11-04|2024-07-01|0044-03-15 BC|3000-07-01"),
];

pub(crate) struct Judge {
    pub(crate) client: Client,
    arrays: HashMap<&'static str, ArrayRef>,
    differences: Vec<String>,
    zone: TimeZone,
    _server: Postgres,
}

fn values(list: &str) -> Vec<&str> {
    list.split('|').chain([NULL]).collect()
}

impl Judge {
    pub(crate) fn start() -> Option<Self> {
        let server = Postgres::available().then(Postgres::start)?;
        let mut client = Client::connect(&server.url(), NoTls).unwrap();
        // Arguments of EXECUTE would be folded as constants, so the row comes from a table.
        let function = "
            CREATE FUNCTION outcomes(expression text)
            RETURNS TABLE (result text, type_name text, message text) AS $$
            BEGIN
                FOR nth IN 1..(SELECT count(*) FROM t) LOOP
                    BEGIN
                        message := NULL;
                        EXECUTE format(
                            'SELECT (%s)::text, pg_typeof(%1$s)::text FROM t WHERE place = %s',
                            expression, nth) INTO result, type_name;
                    EXCEPTION WHEN data_exception OR feature_not_supported OR program_limit_exceeded THEN
                        message := SQLERRM;
                    END;
                    RETURN NEXT;
                END LOOP;
            END $$ LANGUAGE plpgsql";
        client.batch_execute(function).unwrap();
        Some(Self {
            client,
            arrays: HashMap::new(),
            differences: Vec::new(),
            zone: TimeZone::UTC,
            _server: server,
        })
    }

    pub(crate) fn set_zone(&mut self, name: &str) {
        self.zone = name.parse().unwrap();
        let set = format!("SET TimeZone = '{name}'");
        self.client.batch_execute(&set).unwrap();
    }

    /// Makes `t` on both sides, with every mix of the columns that `sql` names, and `place`.
    pub(crate) fn tables(&mut self, sql: &str, partitions: usize) -> (Engine, Vec<String>) {
        let mut words: Vec<_> = sql
            .split(|c: char| !c.is_alphanumeric() && c != '_' && c != '\'')
            .collect();
        words.sort_unstable();
        words.dedup();
        let column = |word: &str| {
            COLUMNS
                .iter()
                .find(|column| column.0 == word.trim_end_matches('_'))
        };
        let used: Vec<_> = words
            .into_iter()
            .filter_map(|word| Some((word, column(word)?)))
            .collect();
        let rows: usize = used
            .iter()
            .map(|(_, column)| values(column.2).len())
            .product();

        let places = (1..=rows as i32).collect::<Int32Array>();
        let mut columns: Vec<(&str, ArrayRef)> = vec![("place", Arc::new(places))];
        let mut definitions = vec![format!("generate_series(1, {rows}) AS place")];
        let (mut labels, mut stride) = (vec![String::new(); rows], 1);
        for (name, &(kind, type_name, list)) in used {
            let values = values(list);
            let picks: Vec<_> = (0..rows).map(|row| row / stride % values.len()).collect();
            stride *= values.len();
            let all = self
                .arrays
                .entry(kind)
                .or_insert_with(|| array(type_name, &values));
            let indices: UInt32Array = picks.iter().map(|&pick| pick as u32).collect();
            columns.push((name, take(all, &indices, None).unwrap()));
            let literal = |&pick: &usize| match values[pick] {
                NULL => NULL.to_owned(),
                value => format!("'{value}'"),
            };
            let literals = picks.iter().map(literal).collect::<Vec<_>>().join(",");
            let type_name = type_name.trim_end_matches(" unsigned");
            let collation = if type_name.starts_with("text") {
                "COLLATE \"C.utf8\""
            } else {
                ""
            };
            definitions.push(format!(
                "unnest(ARRAY[{literals}]::text[])::{type_name} {collation} AS {name}"
            ));
            for (label, pick) in labels.iter_mut().zip(picks) {
                *label += &format!(" {name}={}", values[pick]);
            }
        }
        let create = format!(
            "DROP TABLE IF EXISTS t; CREATE TEMP TABLE t AS SELECT {}",
            definitions.join(", ")
        );
        self.client.batch_execute(&create).unwrap();
        (Engine::new(&columns, partitions).in_zone(self.zone), labels)
    }

    pub(crate) fn check(&mut self, expression: &str) {
        let (engine, labels) = self.tables(expression, 1);
        let theirs = self
            .client
            .query("SELECT * FROM outcomes($1)", &[&expression]);
        let theirs = theirs.unwrap_or_else(|error| panic!("{expression}: {error:?}"));
        let (ours, result) = match engine.outcomes(expression) {
            Ok(found) => found,
            // A bad literal is found while planning.
            Err(error) => (vec![Err(error.to_string()); labels.len()], ColumnType::Text),
        };
        let mut shown = 0;
        for ((ours, row), label) in ours.into_iter().zip(theirs).zip(labels) {
            let theirs = match row.get::<_, Option<String>>("message") {
                Some(message) => Err(message),
                None => Ok(row
                    .get::<_, Option<String>>("result")
                    .unwrap_or(NULL.to_owned())),
            };
            let is_typed_alike = || same_type(result, row.get("type_name"));
            let agrees = match (&ours, &theirs) {
                (Ok(ours), Ok(theirs)) => {
                    is_typed_alike() && same_value(ours, theirs, result, expression)
                }
                // We name the whole text, and PostgreSQL some part of it.
                (Err(ours), Err(_)) if ours.starts_with("invalid value") => true,
                (Err(ours), Err(theirs)) => ours.starts_with(theirs.as_str()),
                (Err(ours), Ok(theirs)) => {
                    ours.starts_with("numeric field overflow") && is_beyond(theirs, result)
                }
                (Ok(_), Err(_)) => false,
            };
            if !agrees && shown < 3 {
                shown += 1;
                let their_type: Option<&str> = row.get("type_name");
                self.differ(format!(
                    "{expression} for{label}: {ours:?} {result}, not {theirs:?} {their_type:?}"
                ));
            }
        }
    }

    pub(crate) fn differ(&mut self, difference: String) {
        self.differences.push(difference);
    }

    pub(crate) fn finish(self) {
        assert!(
            self.differences.is_empty(),
            "{}",
            self.differences.join("\n")
        );
    }
}

fn same_type(ours: ColumnType, theirs: &str) -> bool {
    match (ours, theirs) {
        (ColumnType::Array(element), _) => {
            (theirs.strip_suffix("[]")).is_some_and(|theirs| same_type(element.into(), theirs))
        }
        (ColumnType::Numeric { .. }, _) => theirs == "numeric",
        (ColumnType::UnsignedBigInt, _) => theirs == "bigint",
        (ColumnType::Time, _) => theirs == "time without time zone",
        (ColumnType::Text, "unknown" | "character varying" | "json" | "jsonb") => true,
        _ => theirs.parse().ok() == Some(ours),
    }
}

/// A `NUMERIC` has one scale for all rows, so trailing zeros may differ. Results that both sides
/// round must agree to within half a unit of the coarser one.
fn same_value(ours: &str, theirs: &str, result: ColumnType, expression: &str) -> bool {
    let (ColumnType::Numeric { scale, .. }, Ok(ours), Ok(theirs)) = (
        result,
        ours.parse::<BigDecimal>(),
        theirs.parse::<BigDecimal>(),
    ) else {
        return ours == theirs;
    };
    if !["/", "sqrt", "^", "ln(", "log", "exp(", "power("]
        .iter()
        .any(|mark| expression.contains(mark))
    {
        return ours == theirs;
    }
    let coarser = theirs.fractional_digit_count().min(scale.into());
    scale >= 10 && (ours - theirs).abs() <= BigDecimal::new(5.into(), coarser + 1)
}

/// Whether a number needs more than the 38 digits of its type.
fn is_beyond(number: &str, result: ColumnType) -> bool {
    let (
        ColumnType::Numeric {
            precision: 38,
            scale,
        },
        Ok(number),
    ) = (result, number.parse::<BigDecimal>())
    else {
        return false;
    };
    number
        .with_scale_round(scale.into(), RoundingMode::HalfUp)
        .digits()
        > 38
}
