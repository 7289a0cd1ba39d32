use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use sluicedb_rows::Column;

use crate::{DEFAULT_NAMESPACE, ObjectKind};

/// A schema: a scope for the names of tables and views.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Namespace {
    /// Its id.
    pub id: u32,
    /// Its name.
    pub name: String,
}

/// A log that is being followed. Its name is the namespace of its tables, or that of its only one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Source {
    /// Its id. All definitions share one series of ids, and none is used twice.
    pub id: u32,
    /// Its name.
    pub name: String,
    /// The kind of source.
    pub connector: String,
    /// The connector's options.
    pub options: BTreeMap<String, String>,
    /// Tells it from all other sources, also those of other databases.
    pub identity: String,
    /// Whether it is one table of the default namespace.
    pub is_table: bool,
    /// Whether each stored row of that table stands for a batch.
    pub stores_batches: bool,
    /// The columns that it was created with, if any.
    pub columns: Vec<Column>,
    /// The position of its watermark among those, and the delay in microseconds.
    pub watermark: Option<(usize, i64)>,
    /// Our copies of its tables, by the source's own numbers for them.
    pub tables: BTreeMap<u64, SourceTable>,
    /// How often it has been told to copy its tables afresh.
    pub resyncs_asked: u32,
    /// How many of those requests `tables` answers.
    pub resyncs_done: u32,
}

impl Source {
    /// The one option that is the engine's, not the connector's.
    pub const INGESTION_TIME: &str = "ingestion_time";

    /// The number of the table that has its watermark, as a row of `system.watermarks` would.
    pub const WATERMARK_TABLE: u64 = 1 << 63;

    /// The number of the table that has the rows which it has skipped.
    pub const REJECTED_TABLE: u64 = Self::WATERMARK_TABLE + 1;

    /// The namespace of its tables.
    pub fn namespace(&self) -> &str {
        match self.is_table {
            true => DEFAULT_NAMESPACE,
            false => &self.name,
        }
    }

    /// The id of the relation that has its watermark.
    pub fn watermark_relation(&self) -> Option<u32> {
        Some(self.tables.get(&Self::WATERMARK_TABLE)?.id)
    }

    /// The name of the column that says when each row was read, if its tables have one.
    pub fn ingestion_column(&self) -> Option<&str> {
        self.options.get(Self::INGESTION_TIME).map(String::as_str)
    }

    /// The options that its connector gets.
    pub fn connector_options(&self) -> impl Iterator<Item = (&String, &String)> {
        self.options
            .iter()
            .filter(|(name, _)| *name != Self::INGESTION_TIME)
    }
}

/// Where the changes of a view that stores no rows go. It has that view's id and name.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sink {
    /// The kind of sink.
    pub connector: String,
    /// The connector's options.
    pub options: BTreeMap<String, String>,
    /// Tells it from all other sinks, also those of other databases.
    pub identity: String,
    /// The positions of the columns that tell its rows apart, if they are known.
    pub key: Vec<usize>,
}

/// Our copy of one of a source's tables.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SourceTable {
    /// The id of the relation, and of the state table that holds its rows.
    pub id: u32,
    /// How it looks in SQL; none if it is the source's own bookkeeping.
    pub declaration: Option<Declaration>,
}

/// How a source's table looks in SQL.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Declaration {
    /// Its name.
    pub name: String,
    /// Its columns.
    pub columns: Vec<Column>,
    /// Why it can't be read.
    pub stopped: Option<String>,
    /// Its key, if the connector can tell from that where a row is stored.
    #[serde(default)]
    pub key: Option<SourceKey>,
}

/// The key of a source's table.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SourceKey {
    /// The positions of its columns.
    pub columns: Vec<usize>,
    /// What else the connector needs to make stored keys.
    pub form: String,
}

/// When a view takes a change.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    /// After its commit, in an epoch.
    #[default]
    Deferred,
    /// Inside its commit.
    Transactional,
}

/// The query of a view, with what its names meant when the view was created.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SavedQuery {
    /// The query as it was written.
    pub text: String,
    /// The relations that it names, by id.
    pub named: BTreeMap<u32, Named>,
}

/// A relation as a query found it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Named {
    /// Its namespace then.
    pub namespace: String,
    /// Its name then.
    pub name: String,
    /// Its columns then.
    pub columns: Vec<Column>,
}

/// An ordinary view: a name for a query. It stores nothing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PlainView {
    /// The id of the relation.
    pub id: u32,
    /// Its namespace.
    pub namespace: String,
    /// Its name.
    pub name: String,
    /// The statement that created it.
    pub definition: String,
    /// Its columns, whose ids are their positions.
    pub columns: Vec<Column>,
    /// Its query.
    pub query: SavedQuery,
}

/// A materialized view, the index of one or of a source's table, or the query of a sink.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct View {
    /// The id of the relation.
    pub id: u32,
    /// Its namespace.
    pub namespace: String,
    /// Its name.
    pub name: String,
    /// When it takes a change.
    pub mode: Mode,
    /// The statement that created it.
    pub definition: String,
    /// Its columns. One keeps its id through a replace if it keeps its name and type.
    pub columns: Vec<Column>,
    /// The positions of the columns that tell its rows apart, if it is grouped by them, or those of an index.
    pub key: Vec<usize>,
    /// The relations that it reads, with the names that they had then.
    pub reads: BTreeMap<u32, String>,
    /// The state table of its failing rows. Each plan has its own, so this also tells plans apart.
    pub failures_id: u32,
    /// Its job, serialised.
    pub job: String,
    /// Why it is no longer kept current. Its rows stay as they were.
    pub stopped: Option<String>,
    /// Set until it has been filled.
    pub building: Option<Building>,
    /// Its query, by which it is verified. An index has none.
    pub query: SavedQuery,
    /// The time zone in which it was created, unless that was UTC.
    pub time_zone: Option<String>,
    /// Set if it is an index: a copy of this relation, stored by `key`, which no query names.
    pub index_of: Option<u32>,
    /// Whether it stores no rows, and its changes go to a [`Sink`]. No query names it.
    pub is_sink: bool,
}

/// What a view needs while it is being filled.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Building {
    /// The view whose place it will take. Until then it can't be named.
    pub replaces: Option<u32>,
    /// The state tables that it takes over from that view.
    pub kept: BTreeSet<u32>,
    /// The state table of its progress.
    pub scratch_id: u32,
}

impl View {
    /// The view that it is to replace.
    pub fn replaces(&self) -> Option<u32> {
        self.building.as_ref()?.replaces
    }

    /// What must take a change before it does.
    pub(crate) fn upstream(&self) -> impl Iterator<Item = u32> {
        self.reads.keys().copied().chain(self.replaces())
    }

    /// The name by which a query finds it.
    pub fn full_name(&self) -> String {
        crate::catalog::full_name(&self.namespace, &self.name)
    }

    /// How the error starts with which a transactional view fails a write.
    pub fn refusal(&self) -> String {
        format!("view \"{}\" can't take the change", self.full_name())
    }

    /// "view", "index" or "sink".
    pub fn noun(&self) -> String {
        match self.kind() {
            ObjectKind::View => "view".to_owned(),
            other => other.to_string(),
        }
    }

    /// What statements call it.
    pub fn kind(&self) -> ObjectKind {
        match self.index_of {
            Some(_) => ObjectKind::Index,
            None if self.is_sink => ObjectKind::Sink,
            None => ObjectKind::View,
        }
    }
}
