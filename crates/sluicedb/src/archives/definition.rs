//! Creates archives and rollups in their backends, and moves them.

use sluicedb_archive::{
    Aggregation, Column, ComputedColumn, Definition, Function, Repository, Rollup, Value,
    physical_name,
};
use sluicedb_catalog::{
    Archived, Catalog, ColumnRules, NewColumn, NewKind, NewTable, ObjectKind, Table,
};
use sluicedb_rows::ColumnType;
use sluicedb_sql::{NewArchive, RollupAggregate};
use uuid::Uuid;

use super::ledger::{Entries, Location, Owned};
use super::options::literal;
use super::types::{computed, sql_type, stored_type};
use super::{Keeper, Options, Stored, listed};
use crate::{Done, Error, Result};

/// An archive to be, for its backend and for the catalog.
pub(crate) struct Draft {
    location: Location,
    definition: Definition,
    computed: Vec<ComputedColumn>,
    table: NewTable,
    /// Each result of a rollup, with the type of its column if it has just that.
    results: Vec<(String, Option<ColumnType>)>,
}

fn plain(name: &str, column_type: ColumnType) -> NewColumn {
    NewColumn {
        name: name.to_owned(),
        column_type,
        rules: ColumnRules::default(),
        dictionary: None,
    }
}

/// With the id for its backend, which a renaming leaves as it is and no other database shares.
fn new_table(new: &NewArchive, times: &[&str], source: Option<u32>) -> (NewTable, String) {
    let readable = new
        .name
        .name
        .chars()
        .filter(|own| own.is_ascii_alphanumeric() || *own == '_');
    let readable: String = readable.take(40).collect();
    let stored_as = format!("{readable}_{:08x}", Uuid::new_v4().as_fields().0);
    let mut columns: Vec<_> = times
        .iter()
        .map(|own| plain(own, ColumnType::TimestampTz))
        .collect();
    columns.push(plain("entity", ColumnType::Text));
    let table = NewTable {
        name: new.name.clone(),
        if_not_exists: new.if_not_exists,
        kind: NewKind::Archive(Archived {
            stored_as: stored_as.clone(),
            source,
        }),
        columns,
        primary_key: vec!["entity".to_owned(), times[0].to_owned()],
    };
    (table, stored_as)
}

impl Draft {
    pub(crate) fn archive(new: &NewArchive, columns: &[NewColumn]) -> Result<Self> {
        let options = Options::new(&new.options, &["retention", "backend", "url", "tenant"])?;
        let (mut table, id) = new_table(new, &["ts"], None);
        table.columns[0].rules.default = Some("now()".to_owned());
        table.columns.extend_from_slice(columns);
        let (mut definition, mut formulas) =
            (Definition::raw(id).named(new.name.to_string()), Vec::new());
        for column in columns {
            if let Some(formula) = computed(column)? {
                formulas.push(formula);
                continue;
            }
            let own = Column::new(&column.name, stored_type(column)?);
            definition = definition.column(if column.rules.not_null {
                own.required()
            } else {
                own
            });
        }
        if let Some(age) = options.length("retention")? {
            definition = definition.retention(age);
        }
        Ok(Self {
            location: options.location()?,
            definition,
            computed: formulas,
            table,
            results: Vec::new(),
        })
    }

    pub(crate) fn rollup(
        keeper: &Keeper,
        catalog: &Catalog,
        new: &NewArchive,
        source: &Table,
        aggregates: &[RollupAggregate],
    ) -> Result<Self> {
        let options = Options::new(&new.options, &["bucket", "time_zone", "look_back"])?;
        let stored = keeper.stored(source)?;
        let mut rollup = Rollup::new(options.buckets()?)
            .source(&stored.id)
            .with_history();
        if let Some(look_back) = options.length("look_back")? {
            if source.object_kind() == ObjectKind::Rollup {
                return Err(Error::invalid(
                    "a rollup on a rollup has the look_back of its source",
                ));
            }
            rollup = rollup.look_back(look_back);
        }
        let mut results = Vec::new();
        for own in aggregates {
            let column_type = own
                .column
                .as_deref()
                .map(|name| type_of(keeper, catalog, source, name))
                .transpose()?;
            let aggregation = aggregation(own, column_type)?;
            let name = own.alias.clone().unwrap_or_else(|| match &own.column {
                Some(column) => format!("{column}_{}", aggregation.function().token()),
                None => "count".to_owned(),
            });
            use Function::{First, Last, Max, Min};
            let keeps_type = matches!(aggregation.function(), Min | Max | First | Last);
            rollup = rollup.aggregate(aggregation.named(&name));
            results.push((name, column_type.filter(|_| keeps_type)));
        }
        let (table, id) = new_table(new, &["window_start", "window_end"], Some(source.id));
        Ok(Self {
            location: stored.location(),
            definition: Definition::rollup(id, rollup).named(new.name.to_string()),
            computed: Vec::new(),
            table,
            results,
        })
    }
}

/// That of a column that the source is a rollup of, or else of one of its own.
fn type_of(keeper: &Keeper, catalog: &Catalog, source: &Table, name: &str) -> Result<ColumnType> {
    if let Some(below) = source
        .archived()
        .and_then(|own| catalog.tables.get(&own.source?))
    {
        let status = keeper
            .stored(source)?
            .call(async |archives, id| archives.status(&id).await)?;
        let mut read = status
            .definition
            .as_rollup()
            .into_iter()
            .flat_map(Rollup::aggregations);
        if read.any(|own| own.column() == physical_name(name)) {
            return type_of(keeper, catalog, below, name);
        }
    }
    let own = source.columns.iter().find(|column| column.name == name);
    own.map(|column| column.column_type).ok_or_else(|| {
        Error::invalid(format_args!(
            "column \"{name}\" of \"{}\" does not exist",
            source.full_name()
        ))
    })
}

fn aggregation(own: &RollupAggregate, column_type: Option<ColumnType>) -> Result<Aggregation> {
    let (function, argument) = (own.function.as_str(), own.argument.as_deref());
    let Some((column, column_type)) = own.column.as_ref().zip(column_type) else {
        return match (function, argument) {
            ("count", None) => Ok(Aggregation::new(Function::Count, "entity")),
            _ => Err(Error::invalid(format_args!("{function}(*) needs a column"))),
        };
    };
    let function = match (function, argument) {
        ("count", None) => Function::Count,
        ("sum", None) => Function::Sum,
        ("min", None) => Function::Min,
        ("max", None) => Function::Max,
        ("avg", None) => Function::Average,
        ("first", None | Some("ts")) => Function::First,
        ("last", None | Some("ts")) => Function::Last,
        ("twavg" | "time_weighted_avg", None | Some("ts")) => Function::TimeWeightedAverage,
        ("state_duration", Some(state)) => {
            let state = literal(state, column_type).and_then(|own| match column_type {
                ColumnType::SmallInt => sluicedb_expr::assign(&own, ColumnType::Integer),
                ColumnType::Real => sluicedb_expr::assign(&own, ColumnType::Double),
                _ => Ok(own),
            });
            let state = Value::of_array(&state.map_err(Error::invalid)?, 0);
            return Ok(Aggregation::state_duration(column, state));
        }
        _ => {
            return Err(Error::invalid(format_args!(
                "a rollup has no such {function}(…); it has count, sum, min, max, avg, first, last \
                 and twavg of a column, and state_duration(column, value)"
            )));
        }
    };
    Ok(Aggregation::new(function, column))
}

impl Keeper {
    /// Makes an archive in its backend, and has `list` enter it in the catalog.
    pub(crate) fn create(
        &self,
        draft: Draft,
        list: impl FnOnce(NewTable) -> Result<Done>,
    ) -> Result<(Done, Stored)> {
        let open = self.opened()?;
        let turn = open.defining.lock();
        let stored = Stored {
            archives: open.tenant(&draft.location)?,
            id: draft.definition.id().to_owned(),
            open: open.clone(),
        };
        // First, so that a server that can't be reached leaves nothing to sweep.
        stored.call(async |archives, _| archives.ensure_database_created().await)?;
        open.ledger.lock().change(|all| {
            drop(all.insert(
                stored.id.clone(),
                Owned {
                    location: draft.location,
                    listed_at: None,
                },
            ))
        })?;
        let (definition, computed, mut table) = (draft.definition, draft.computed, draft.table);
        let made = stored.call(async move |archives, id| {
            archives.ensure_archive_created(&definition).await?;
            for column in &computed {
                archives.add_computed_column(&id, column).await?;
            }
            Ok(archives.status(&id).await?.schema)
        });
        let outcome = made.and_then(|schema| {
            for (name, column_type) in draft.results {
                let field = schema.field_with_name(&physical_name(&name));
                let own = sql_type(field.map_err(Error::invalid)?.data_type());
                table.columns.push(plain(&name, column_type.unwrap_or(own)));
            }
            list(table)
        });
        let listed_at = outcome.as_ref().ok().and_then(Done::version);
        let note = |all: &mut Entries| {
            all.get_mut(&stored.id)
                .into_iter()
                .for_each(|own| own.listed_at = listed_at)
        };
        // The archive is whole without this note.
        open.ledger.lock().change(note).ok();
        drop(turn);
        self.sweep_if_due();
        Ok((outcome?, stored))
    }

    /// Reaches an archive's server by another URL, for all archives that had the same one.
    pub(crate) fn set_url(&self, table: &Table, url: &str) -> Result<()> {
        let old = self.stored(table)?;
        let Location::Postgres {
            url: old_url,
            tenant,
        } = old.location()
        else {
            return Err(Error::invalid("only an archive on a server has a URL"));
        };
        let archives = old.open.tenant(&Location::Postgres {
            url: url.to_owned(),
            tenant,
        })?;
        let new = Stored { archives, ..old };
        new.call(async |archives, id| archives.status(&id).await)?;
        new.open.ledger.lock().change(|all| {
            for Owned { location, .. } in all.values_mut() {
                if let Location::Postgres { url: own, .. } = location
                    && *own == old_url
                {
                    url.clone_into(own);
                }
            }
        })
    }

    /// Keeps others from changing definitions while `work` runs.
    pub(crate) fn defining<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let open = self.opened()?;
        let _turn = open.defining.lock();
        work()
    }

    /// Brings archives up to date, drops what has expired, and merges their files.
    pub(crate) fn vacuum(
        &self,
        catalog: &Catalog,
        is_wanted: impl Fn(&Table) -> bool,
    ) -> Result<()> {
        // Newest first, so that rollups have all rows before their sources drop any.
        let mut wanted: Vec<u32> = Vec::new();
        for (table, _) in listed(catalog) {
            let source = table.archived().and_then(|own| own.source);
            if is_wanted(table) || source.is_some_and(|id| wanted.contains(&id)) {
                wanted.push(table.id);
            }
        }
        let vacuum = |id: &u32| {
            self.stored(&catalog.tables[id])?
                .call(async |archives, id| {
                    archives.settle(&id).await?;
                    archives.compact(&id).await
                })
        };
        // One that fails keeps no other from its turn.
        let outcomes: Vec<Result<()>> = wanted.iter().rev().map(vacuum).collect();
        outcomes.into_iter().collect()
    }
}

impl Stored {
    pub(super) fn location(&self) -> Location {
        self.open
            .ledger
            .lock()
            .get(&self.id)
            .cloned()
            .unwrap_or(Location::Local)
    }
}
