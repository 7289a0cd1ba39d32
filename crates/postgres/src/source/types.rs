//! The server's types, and ours for them.

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};
use sluicedb_connector::Result;
use sluicedb_rows::ColumnType::{self, *};
use sluicedb_rows::write_field;

use crate::connection::Connection;

const MONEY: u32 = 790;
const BPCHAR: u32 = 1042;
const NUMERIC: u32 = 1700;

/// What is done to a value's text before it is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Form {
    AsItIs,
    /// The same, for a `numeric` of any scale.
    AnyNumeric,
    /// `char(n)` loses its padding, which no comparison on the server heeds.
    Padded,
    /// It becomes a plain number with so many decimals.
    Money(u8),
}

impl Form {
    #[inline]
    pub(super) fn write(self, id: u32, text: &[u8], row: &mut Vec<u8>) {
        match self {
            Self::AsItIs | Self::AnyNumeric => write_field(id, text, row),
            Self::Padded => {
                let length = text
                    .iter()
                    .rposition(|&own| own != b' ')
                    .map_or(0, |last| last + 1);
                write_field(id, &text[..length], row);
            }
            Self::Money(scale) => {
                // Every locale writes all digits, and a minus or brackets for a debt.
                let is_debt = text.iter().any(|own| matches!(own, b'-' | b'('));
                let mut number: Vec<u8> = text.iter().copied().filter(u8::is_ascii_digit).collect();
                if scale > 0 {
                    number.insert(number.len().saturating_sub(scale.into()), b'.');
                }
                number.splice(..0, is_debt.then_some(b'-'));
                write_field(id, &number, row);
            }
        }
    }
}

pub(super) struct Types {
    /// The type beneath each domain, with its modifier.
    domains: HashMap<u32, (u32, i32)>,
    /// The element of each array type.
    arrays: HashMap<u32, u32>,
    /// The labels of each enum, by their oids.
    enums: HashMap<u32, BTreeMap<u32, String>>,
    money_scale: u8,
}

impl Types {
    pub(super) fn read(connection: &mut Connection, money_scale: u8) -> Result<Self> {
        let answer = connection.run(
            "SELECT oid, typbasetype, typtypmod FROM pg_type WHERE typtype = 'd'
             UNION ALL SELECT typarray, oid, NULL FROM pg_type WHERE typtype IN ('b', 'd', 'e') AND typdelim = ','",
        )?;
        let (mut domains, mut arrays) = (HashMap::new(), HashMap::new());
        for row in answer.rows {
            match row.get(2) {
                Ok(modifier) => drop(domains.insert(row.get(0)?, (row.get(1)?, modifier))),
                Err(_) => drop(arrays.insert(row.get(0)?, row.get(1)?)),
            }
        }
        let mut enums: HashMap<u32, BTreeMap<u32, String>> = HashMap::new();
        for row in connection
            .run("SELECT enumtypid, oid, enumlabel FROM pg_enum")?
            .rows
        {
            enums
                .entry(row.get(0)?)
                .or_default()
                .insert(row.get(1)?, row.get(2)?);
        }
        Ok(Self {
            domains,
            arrays,
            enums,
            money_scale,
        })
    }

    /// Those of the enum that a type is, or is a domain or array of.
    pub(super) fn labels(&self, oid: u32) -> BTreeMap<u32, String> {
        match self
            .domains
            .get(&oid)
            .map(|own| &own.0)
            .or(self.arrays.get(&oid))
        {
            Some(&beneath) => self.labels(beneath),
            None => self.enums.get(&oid).cloned().unwrap_or_default(),
        }
    }

    pub(super) fn ours(&self, oid: u32, modifier: i32) -> (ColumnType, Form) {
        if let Some(&(base, own)) = self.domains.get(&oid) {
            return self.ours(base, own.max(modifier));
        } else if let Some(&element) = self.arrays.get(&oid) {
            let element = match self.ours(element, modifier) {
                (_, Form::Money(_)) => Text,
                (element, _) => element,
            };
            return (ColumnType::array_of(element).unwrap_or(Text), Form::AsItIs);
        }
        let column_type = match oid {
            MONEY => {
                return (
                    numeric(19, self.money_scale.into()),
                    Form::Money(self.money_scale),
                );
            }
            BPCHAR => return (Text, Form::Padded),
            NUMERIC if modifier < 4 => return (ColumnType::NUMERIC, Form::AnyNumeric),
            NUMERIC => {
                // The scale has 11 bits, with a sign.
                let (precision, scale) = (
                    (modifier - 4) >> 16,
                    (((modifier - 4) & 0x7ff) ^ 0x400) - 0x400,
                );
                numeric(precision - scale.min(0), scale.max(0))
            }
            16 => Boolean,
            17 => Bytea,
            20 | 26 => BigInt,
            21 => SmallInt,
            23 => Integer,
            114 => Json,
            700 => Real,
            701 => Double,
            1082 => Date,
            1083 => Time,
            1114 => Timestamp,
            1184 => TimestampTz,
            1186 => Interval,
            2950 => Uuid,
            3802 => Jsonb,
            _ => Text,
        };
        (column_type, Form::AsItIs)
    }
}

/// As much of it as 38 digits hold.
fn numeric(precision: i32, scale: i32) -> ColumnType {
    let most = i32::from(ColumnType::PRECISION_MAX);
    let scale = if precision > most {
        scale.min(most / 2)
    } else {
        scale.min(most)
    };
    Numeric {
        precision: precision.max(scale).clamp(1, most) as u8,
        scale: scale as u8,
    }
}

/// The most digits before and after the point among the values of a `numeric` of any scale.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Digits(usize, usize);

impl Digits {
    pub(super) fn of(text: &[u8]) -> Self {
        let mut parts = text.splitn(2, |&own| own == b'.');
        let whole = parts
            .next()
            .unwrap_or_default()
            .iter()
            .filter(|own| own.is_ascii_digit());
        let fraction = parts.next().unwrap_or_default();
        Self(
            whole.count(),
            fraction
                .iter()
                .rposition(|&own| own != b'0')
                .map_or(0, |last| last + 1),
        )
    }

    pub(super) fn widen(&mut self, other: Self) {
        *self = Self(self.0.max(other.0), self.1.max(other.1));
    }

    /// 10 decimals, unless the values need more or leave no room for them. A quotient has 20.
    pub(super) fn column_type(self) -> ColumnType {
        let most = usize::from(ColumnType::PRECISION_MAX);
        let wanted = if self.1 > 10 { self.1.max(20) } else { 10 };
        match most.checked_sub(self.0).filter(|&room| room >= self.1) {
            Some(room) => numeric(most as i32, wanted.min(room) as i32),
            None => ColumnType::NUMERIC,
        }
    }
}
