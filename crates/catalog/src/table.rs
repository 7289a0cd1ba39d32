//! Our own tables, which statements write.

use serde::{Deserialize, Serialize};
use sluicedb_rows::{Column, ColumnType};

use crate::ObjectKind;

/// A table, ring buffer, dictionary, series, archive or rollup.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Table {
    /// The id of the relation, and of its rows in the store.
    pub id: u32,
    /// The id of its counters, which outlive a `TRUNCATE`.
    pub counters_id: u32,
    /// Its namespace.
    pub namespace: String,
    /// Its name.
    pub name: String,
    /// What kind of table it is.
    pub kind: TableKind,
    /// Its columns, whose ids are their positions. Only an archive ever loses one.
    pub columns: Vec<Column>,
    /// One for each column.
    pub rules: Vec<ColumnRules>,
    /// The positions of its primary key; none if it has no such key.
    pub primary_key: Vec<usize>,
    /// Its indexes, whose entries lie beside its rows.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub indexes: Vec<TableIndex>,
}

/// An index of one of our own tables.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TableIndex {
    /// Its id.
    pub id: u32,
    /// Its name, in the table's namespace.
    pub name: String,
    /// The positions of its columns.
    pub key: Vec<usize>,
}

/// How a table treats its rows.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TableKind {
    /// It keeps what it is given.
    Plain,
    /// It keeps the newest rows.
    RingBuffer {
        /// How many, in each partition.
        capacity: u64,
        /// The positions of the columns whose values make a partition.
        partition_by: Vec<usize>,
    },
    /// It numbers distinct values. Its columns are `id`, the primary key, and `value`.
    Dictionary,
    /// Its rows are ordered by an integer or a time, which may repeat.
    Series {
        /// The position of that column.
        key: usize,
        /// What a time is cut to.
        precision: Precision,
    },
    /// Its rows lie outside the engine. Its primary key is its entity, then its time.
    Archive(Archived),
}

/// Where an archive or a rollup is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Archived {
    /// The id by which its backend knows it.
    pub stored_as: String,
    /// The id of the table that it is a rollup of.
    pub source: Option<u32>,
}

/// The unit of a series' times.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Precision {
    /// `'s'`.
    Seconds,
    /// `'ms'`.
    #[default]
    Milliseconds,
    /// `'us'`.
    Microseconds,
}

impl Precision {
    /// The microseconds in one unit.
    pub fn micros(self) -> i64 {
        match self {
            Self::Seconds => 1_000_000,
            Self::Milliseconds => 1_000,
            Self::Microseconds => 1,
        }
    }
}

/// What a column of a table accepts, and what it holds when it is given nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ColumnRules {
    /// Whether NULL is refused.
    pub not_null: bool,
    /// The `n` of `VARCHAR(n)`.
    pub max_length: Option<u32>,
    /// Its default, as an SQL expression.
    pub default: Option<String>,
    /// Whether it is an identity column.
    pub generated: Option<Generated>,
    /// The id of the dictionary in which its values are interned.
    pub dictionary: Option<u32>,
    /// Its value, encoded, in rows that are older than the column. None means NULL.
    pub missing: Option<Vec<u8>>,
    /// The SQL expression of an archive's computed column.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub formula: Option<String>,
    /// Set if it is the time by which rows are late.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub watermark: Option<Watermark>,
}

/// How far a table's watermark stays behind its latest time.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Watermark {
    /// As an SQL expression.
    pub delay: String,
    /// Its value, once the planner has checked it.
    pub delay_micros: i64,
}

/// How an identity column counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Generated {
    /// `GENERATED ALWAYS`: a given value needs `OVERRIDING SYSTEM VALUE`.
    pub always: bool,
    /// The first value.
    pub start: i64,
    /// What each value adds to the last. Never 0.
    pub increment: i64,
}

impl Table {
    /// The kind by which statements name it.
    pub fn object_kind(&self) -> ObjectKind {
        match self.kind {
            TableKind::Plain => ObjectKind::Table,
            TableKind::RingBuffer { .. } => ObjectKind::RingBuffer,
            TableKind::Dictionary => ObjectKind::Dictionary,
            TableKind::Series { .. } => ObjectKind::Series,
            TableKind::Archive(Archived { source: None, .. }) => ObjectKind::Archive,
            TableKind::Archive(_) => ObjectKind::Rollup,
        }
    }

    /// Where it is, if it is an archive or a rollup.
    pub fn archived(&self) -> Option<&Archived> {
        match &self.kind {
            TableKind::Archive(archived) => Some(archived),
            _ => None,
        }
    }

    /// The name by which a query finds it.
    pub fn full_name(&self) -> String {
        crate::catalog::full_name(&self.namespace, &self.name)
    }

    /// The positions of the columns by which its rows are ordered and found.
    pub fn key(&self) -> &[usize] {
        match &self.kind {
            TableKind::Plain | TableKind::Dictionary | TableKind::Archive(_) => &self.primary_key,
            TableKind::RingBuffer { partition_by, .. } => partition_by,
            TableKind::Series { key, .. } => std::slice::from_ref(key),
        }
    }

    /// The position of the column that has a watermark, and its rule. Such a table only grows.
    pub fn watermark(&self) -> Option<(usize, &Watermark)> {
        let mut rules = self.rules.iter().enumerate();
        rules.find_map(|(at, rules)| Some((at, rules.watermark.as_ref()?)))
    }

    /// Why a table with a watermark refuses to `verb`.
    pub fn append_only_message(&self, verb: &str) -> String {
        format!(
            "cannot {verb} \"{}\": a table with a watermark is append-only",
            self.full_name()
        )
    }

    /// Without a primary key, each row has a number, which is stored before its columns.
    pub fn numbers_rows(&self) -> bool {
        self.primary_key.is_empty()
    }

    /// The types of a row's encoded values: those of its number, if it has one, and its columns.
    pub fn row_types(&self) -> Vec<ColumnType> {
        let number = self.numbers_rows().then_some(ColumnType::BigInt);
        let columns = self.columns.iter().map(|column| column.column_type);
        number.into_iter().chain(columns).collect()
    }
}
