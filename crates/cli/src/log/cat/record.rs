//! The fields of a row, with the names and in the order that Tarantool's `xlog` module gives.

use sluicedb_xlog::{DecodeError, Flags, Row, RowType};

use super::text::{put_float_rounded, put_int};

pub(super) type Decoded<T = ()> = Result<T, DecodeError>;

/// A value of a header, or a key of a body.
#[derive(Clone, Copy)]
pub(super) enum Atom {
    Name(&'static str),
    Number(u64),
    Time(f64),
    True,
}

impl Atom {
    /// Appends the value without quotes.
    pub(super) fn put(self, out: &mut Vec<u8>) {
        match self {
            Self::Name(name) => out.extend_from_slice(name.as_bytes()),
            Self::Number(number) => put_int(out, number),
            Self::Time(time) => put_float_rounded(out, time),
            Self::True => out.extend_from_slice(b"true"),
        }
    }
}

/// Visits the fields of a row's header. As in the file, those that say nothing are left out.
pub(super) fn header(row: &Row<'_>, mut visit: impl FnMut(&'static str, Atom)) {
    let number = |value: u64| (value != 0).then_some(Atom::Number(value));
    let flag = |is_set: bool| is_set.then_some(Atom::True);
    let is_alone = row.is_commit() && row.tsn == row.lsn;
    let time = (row.timestamp != 0.0).then_some(Atom::Time(row.timestamp));
    let commit = flag(row.is_commit() && !is_alone);
    // Tarantool's order is that of a hash table, so two fields move with the presence of others.
    let fields = [
        ("timestamp", time.filter(|_| row.lsn == 0)),
        ("lsn", number(row.lsn)),
        ("group_id", number(row.group_id.into())),
        ("commit", commit.filter(|_| row.group_id == 0)),
        ("replica_id", number(row.replica_id.into())),
        ("type", Some(type_name(row.row_type))),
        ("commit", commit.filter(|_| row.group_id != 0)),
        ("tsn", (!is_alone).then_some(Atom::Number(row.tsn))),
        ("timestamp", time.filter(|_| row.lsn != 0)),
        ("stream_id", number(row.stream_id)),
        ("wait_sync", flag(row.flags.contains(Flags::WAIT_SYNC))),
        ("wait_ack", flag(row.flags.contains(Flags::WAIT_ACK))),
    ];
    for (name, value) in fields {
        if let Some(value) = value {
            visit(name, value);
        }
    }
}

fn type_name(row_type: RowType) -> Atom {
    let name = match row_type {
        RowType::RUN_INFO => Some("RUNINFO"),
        RowType::PAGE_INFO => Some("PAGEINFO"),
        RowType::ROW_INDEX => Some("ROWINDEX"),
        _ => row_type.name(),
    };
    name.map_or(Atom::Number(row_type.0.into()), Atom::Name)
}

/// Visits each key of a row's body, as a name or else a number, with its MessagePack value.
pub(super) fn body<'a>(row: &Row<'a>, mut visit: impl FnMut(Atom, &'a [u8]) -> Decoded) -> Decoded {
    let names = key_names(row.row_type);
    let mut named = [None; DML_KEYS.len()];
    let mut others = Vec::new();
    for field in row.fields()? {
        let (key, value) = field?;
        match names.iter().position(|(known, _)| *known == key) {
            Some(index) if named[index].is_none() => named[index] = Some(value),
            _ => others.push((key, value)),
        }
    }
    for ((_, name), value) in names.iter().zip(named) {
        if let Some(value) = value {
            visit(Atom::Name(name), value)?;
        }
    }
    (others.into_iter()).try_for_each(|(key, value)| visit(Atom::Number(key), value))
}

/// The longest list of names.
const DML_KEYS: &[(u64, &str)] = &[
    (0x10, "space_id"),
    (0x11, "index_id"),
    (0x28, "operations"),
    (0x15, "index_base"),
    (0x20, "key"),
    (0x21, "tuple"),
    (0x2a, "tuple_meta"),
    (0x2c, "old_tuple"),
    (0x2d, "new_tuple"),
    (0x36, "arrow"),
    (0x37, "begin_key"),
    (0x38, "end_key"),
];

fn key_names(row_type: RowType) -> &'static [(u64, &'static str)] {
    match row_type {
        _ if row_type.is_dml() => DML_KEYS,
        _ if row_type.is_synchro() => &[
            (0x02, "replica_id"),
            (0x03, "lsn"),
            (0x53, "term"),
            (0x26, "vclock"),
        ],
        RowType::RAFT => &[
            (0, "term"),
            (1, "vote"),
            (2, "state"),
            (3, "vclock"),
            (4, "leader_id"),
            (5, "is_leader_seen"),
        ],
        RowType::RUN_INFO => &[
            (3, "min_lsn"),
            (6, "bloom_filter_legacy"),
            (7, "bloom_filter"),
            (2, "max_key"),
            (5, "page_count"),
            (8, "stmt_stat"),
            (4, "max_lsn"),
            (1, "min_key"),
        ],
        RowType::PAGE_INFO => &[
            (6, "row_index_offset"),
            (1, "offset"),
            (2, "size"),
            (3, "unpacked_size"),
            (4, "row_count"),
            (5, "min_key"),
        ],
        RowType::ROW_INDEX => &[(1, "row_index")],
        _ => &[],
    }
}
