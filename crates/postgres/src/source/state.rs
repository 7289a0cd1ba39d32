//! What the source knows of the tables that it holds. It is stored beside them, as JSON.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use sluicedb_connector::{Error, Result, SourceTableId, SourceTables};
use sluicedb_rows::Column;

use super::catalog::{Attribute, Member};
use super::changes::missing_fields;
use super::copy::Scales;
use super::rows::{self, Rows, counts_id, table_id};
use super::sought::key_in_sql;
use crate::lsn::Lsn;

/// No table has the oid 0.
const STATE: SourceTableId = SourceTableId(0);

#[derive(Serialize, Deserialize)]
pub(super) struct Followed {
    pub(super) member: Member,
    /// Its copy has the transactions that commit before this. None while it has no whole copy.
    pub(super) copied_at: Option<Lsn>,
    /// Transactions that commit before this may have only so many of its columns.
    pub(super) narrower: (Lsn, usize),
}

#[derive(Default, Serialize, Deserialize)]
struct Table {
    scales: Scales,
    /// Once it has been shown, its scales stay.
    is_shown: bool,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct State {
    /// Tells the server from others.
    pub(super) system: String,
    /// Whether the first copy is whole, and the tables show.
    pub(super) is_shown: bool,
    /// The tables are of one point of the input once the stream has got this far.
    pub(super) whole_from: Lsn,
    pub(super) members: BTreeMap<u32, Followed>,
    tables: BTreeMap<u32, Table>,
}

fn damaged(cause: serde_json::Error) -> Error {
    Error::Stopped(format!(
        "its record of the tables is damaged: {cause}; run ALTER SOURCE … RESYNC"
    ))
}

impl State {
    pub(super) fn load(tables: &mut dyn SourceTables) -> Result<Self> {
        serde_json::from_slice(tables.get(STATE, &[])?.unwrap_or_default()).map_err(damaged)
    }

    pub(super) fn save(&self, tables: &mut dyn SourceTables) -> Result<()> {
        tables.put(STATE, &[], &serde_json::to_vec(self).map_err(damaged)?)
    }

    pub(super) fn is_as(&self, members: &BTreeMap<u32, Member>) -> bool {
        self.members
            .values()
            .map(|own| &own.member)
            .eq(members.values())
    }

    /// Whether adopting these members would leave any without a copy.
    pub(super) fn would_lack_copies(&self, members: &BTreeMap<u32, Member>) -> bool {
        let is_followed = |own: &Member| {
            self.members
                .get(&own.oid)
                .is_some_and(|known| own.gained_since(&known.member).is_some())
        };
        !members.values().all(is_followed)
    }

    pub(super) fn lacks_copies(&self) -> bool {
        self.members.values().any(|own| own.copied_at.is_none())
    }

    /// Takes over the members as the catalog had them at `seen_at`. Those that it can't follow there
    /// are left without a copy. Says whether any rows have gone.
    pub(super) fn adopt(
        &mut self,
        tables: &mut dyn SourceTables,
        members: BTreeMap<u32, Member>,
        seen_at: Lsn,
    ) -> Result<bool> {
        let (mut older, mut outdated, mut extended) =
            (std::mem::take(&mut self.members), Vec::new(), Vec::new());
        for (oid, member) in members {
            let (mut copied_at, mut narrower) = (None, (Lsn::default(), 0));
            if let Some(known) = older.remove(&oid) {
                match member
                    .gained_since(&known.member)
                    .filter(|_| known.copied_at.is_some())
                {
                    Some(gained) => {
                        (copied_at, narrower) = (known.copied_at, known.narrower);
                        if !gained.is_empty() {
                            let least = if narrower.1 == 0 {
                                known.member.attributes.len()
                            } else {
                                narrower.1
                            };
                            narrower = (seen_at, least);
                        }
                        let fields = missing_fields(gained);
                        extended.extend((!fields.is_empty()).then(|| (Rows::of(&member), fields)));
                    }
                    None => outdated.push(known.member),
                }
            }
            self.tables.entry(member.table).or_default();
            self.members.insert(
                oid,
                Followed {
                    member,
                    copied_at,
                    narrower,
                },
            );
        }
        outdated.extend(older.into_values().map(|own| own.member));
        let kept: BTreeSet<u32> = self.members.values().map(|own| own.member.table).collect();
        for (table, _) in self.tables.extract_if(.., |table, _| !kept.contains(table)) {
            tables.drop_table(table_id(table))?;
            tables.drop_table(counts_id(table))?;
        }
        rows::clear(
            tables,
            outdated.iter().filter(|own| kept.contains(&own.table)),
        )?;
        rows::extend(tables, extended)?;
        Ok(!outdated.is_empty())
    }

    pub(super) fn note_copy(&mut self, member: u32, point: Lsn, scales: Scales) {
        let followed = self.members.get_mut(&member).expect("it is being copied");
        followed.copied_at = Some(point);
        if let Some(table) = self
            .tables
            .get_mut(&followed.member.table)
            .filter(|own| !own.is_shown)
        {
            scales
                .into_iter()
                .for_each(|(id, own)| table.scales.entry(id).or_default().widen(own));
        }
    }

    /// Declares all tables as they are now.
    pub(super) fn show(&mut self, tables: &mut dyn SourceTables) {
        let mut members: Vec<&Member> = self.members.values().map(|own| &own.member).collect();
        members.sort_by_key(|own| own.table);
        for alike in members.chunk_by(|a, b| a.table == b.table) {
            let (oid, member) = (alike[0].table, alike[alike.len() - 1]);
            let table = self.tables.entry(oid).or_default();
            let column = |own: &Attribute| {
                let digits = table.scales.get(&own.id).filter(|_| own.has_open_scale);
                Some(Column::new(
                    own.id,
                    &own.name,
                    digits.map(|own| own.column_type()).or(own.column_type)?,
                ))
            };
            let mut columns: Vec<Column> = member.kept().filter_map(column).collect();
            columns.sort_by_key(|own| own.id);
            tables.declare(table_id(oid), &member.table_name, columns);
            if let Some((ids, form)) = key_in_sql(alike) {
                tables.declare_key(table_id(oid), &ids, form);
            }
            table.is_shown = true;
        }
        self.is_shown = true;
    }
}
