//! The tables that the engine itself writes. Every catalog has them, so none stores them.

use sluicedb_rows::{Column, ColumnType};

use crate::{ColumnRules, SYSTEM_NAMESPACE, Table, TableKind};

/// The id of `system.clock`. Those of definitions count up from 0.
pub const CLOCK: u32 = u32::MAX - 1024;

/// The id of `system.watermarks`.
pub const WATERMARKS: u32 = CLOCK + 1;

impl Table {
    /// `system.clock`: one row, with the time that views take for `now()`.
    pub fn clock() -> Self {
        Self::built_in(CLOCK, "clock", &[("now", ColumnType::TimestampTz)])
    }

    /// `system.watermarks`: a row for each table that has a watermark.
    pub fn watermarks() -> Self {
        let columns = [
            ("relation_id", ColumnType::BigInt),
            ("namespace", ColumnType::Text),
            ("name", ColumnType::Text),
            ("watermark", ColumnType::Timestamp),
            ("late_rows", ColumnType::BigInt),
        ];
        Self {
            primary_key: vec![0],
            ..Self::built_in(WATERMARKS, "watermarks", &columns)
        }
    }

    /// Whether it is one of these two.
    pub fn is_built_in(&self) -> bool {
        matches!(self.id, CLOCK | WATERMARKS)
    }

    fn built_in(id: u32, name: &str, columns: &[(&str, ColumnType)]) -> Self {
        let column = |(id, &(name, own)): (u32, &(&str, ColumnType))| Column::new(id, name, own);
        Self {
            id,
            counters_id: id,
            namespace: SYSTEM_NAMESPACE.to_owned(),
            name: name.to_owned(),
            kind: TableKind::Plain,
            columns: (0..).zip(columns).map(column).collect(),
            rules: vec![ColumnRules::default(); columns.len()],
            primary_key: Vec::new(),
            indexes: Vec::new(),
        }
    }
}
