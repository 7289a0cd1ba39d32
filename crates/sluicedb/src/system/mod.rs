//! The tables of the `system` namespace, which describe the database.

mod connectors;

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, StringArray};
use sluicedb_catalog::{Catalog, Holder, Mode, Privilege, SYSTEM_NAMESPACE};
use sluicedb_rows::ColumnType::{BigInt, Boolean, Text, TimestampTz};
use sluicedb_rows::{ChangeBatch, Column, ColumnType};
use sluicedb_runtime::{MemberStatus, Reader, Result};
use sluicedb_sql::{BoxError, Relation};

use crate::access::{HIDDEN_CAUSE, Rights};
use crate::backend::Backend;

pub(crate) type TextRow = Vec<Option<String>>;

#[derive(Clone, Copy)]
pub(crate) enum SystemTable {
    Sources,
    Tables,
    Views,
    Columns,
    Schemas,
    Identities,
    Roles,
    GrantedRoles,
    Privileges,
    Builds,
    Fragments,
    Archives,
    Indexes,
    Sinks,
    RejectedRows,
    Members,
}

impl SystemTable {
    pub(crate) const ALL: [Self; 16] = [
        Self::Sources,
        Self::Tables,
        Self::Views,
        Self::Columns,
        Self::Schemas,
        Self::Identities,
        Self::Roles,
        Self::GrantedRoles,
        Self::Privileges,
        Self::Builds,
        Self::Fragments,
        Self::Archives,
        Self::Indexes,
        Self::Sinks,
        Self::RejectedRows,
        Self::Members,
    ];

    /// The catalog counts ids up from 0, and these count down from the end.
    pub(crate) fn id(self) -> u32 {
        u32::MAX - self as u32
    }

    pub(crate) fn with_id(id: u32) -> Option<Self> {
        Self::ALL.into_iter().find(|table| table.id() == id)
    }

    #[rustfmt::skip]
    fn shape(self) -> (&'static str, &'static [(&'static str, ColumnType)]) {
        match self {
            Self::Sources => ("sources", &[
                ("name", Text), ("connector", Text), ("offset", Text), ("lag_bytes", BigInt),
                ("error", Text), ("warning", Text), ("retained_bytes", BigInt),
                ("watermark", ColumnType::Timestamp), ("late_rows", BigInt),
            ]),
            Self::Sinks => ("sinks", &[
                ("name", Text), ("connector", Text), ("query", Text), ("version", BigInt),
                ("lag_versions", BigInt), ("lag_bytes", BigInt), ("error", Text),
            ]),
            Self::RejectedRows => ("rejected_rows", &[
                ("source", Text), ("file", Text), ("line", BigInt), ("column_name", Text),
                ("error", Text), ("text", Text),
            ]),
            Self::Members => ("members", &[
                ("process", BigInt), ("address", Text), ("vnodes", BigInt), ("sent_bytes", BigInt),
                ("received_bytes", BigInt), ("error", Text),
            ]),
            Self::Tables => ("tables", &[
                ("namespace", Text), ("name", Text), ("kind", Text), ("error", Text),
            ]),
            Self::Views => ("views", &[
                ("namespace", Text), ("name", Text), ("mode", Text), ("definition", Text),
                ("error", Text),
            ]),
            Self::Columns => ("columns", &[
                ("namespace", Text), ("relation", Text), ("position", BigInt), ("name", Text),
                ("type", Text), ("nullable", Boolean), ("default_value", Text),
                ("key_position", BigInt),
            ]),
            Self::Builds => ("builds", &[
                ("namespace", Text), ("name", Text), ("kind", Text), ("rows_read", BigInt),
                ("percent", BigInt),
            ]),
            Self::Fragments => ("fragments", &[
                ("namespace", Text), ("view", Text), ("fragment", BigInt), ("operators", Text),
                ("vnodes", BigInt), ("workers", BigInt), ("state_rows", BigInt),
                ("state_bytes", BigInt),
            ]),
            Self::Archives => ("archives", &[
                ("namespace", Text), ("name", Text), ("source", Text), ("backend", Text),
                ("stored_as", Text), ("bucket", Text), ("retention", ColumnType::Interval),
                ("rows", BigInt), ("bytes", BigInt), ("earliest", TimestampTz),
                ("latest", TimestampTz), ("frozen_until", TimestampTz), ("error", Text),
            ]),
            Self::Indexes => ("indexes", &[
                ("namespace", Text), ("name", Text), ("relation", Text), ("columns", Text), ("error", Text),
            ]),
            Self::Schemas => ("schemas", &[("name", Text), ("kind", Text)]),
            Self::Identities => ("identities", &[
                ("name", Text), ("can_login", Boolean), ("superuser", Boolean),
                ("has_password", Boolean),
            ]),
            Self::Roles => ("roles", &[("name", Text)]),
            Self::GrantedRoles => ("granted_roles", &[("identity", Text), ("role", Text)]),
            Self::Privileges => ("privileges", &[
                ("grantee", Text), ("namespace", Text), ("relation", Text), ("privilege", Text),
            ]),
        }
    }

    pub(crate) fn relation(self) -> Relation {
        let (name, columns) = self.shape();
        let columns = (0..)
            .zip(columns)
            .map(|(id, &(name, column_type))| Column::new(id, name, column_type));
        Relation::new(self.id(), SYSTEM_NAMESPACE, name, columns.collect())
    }

    /// A server's user gets only the rows about what it may know of.
    pub(crate) fn read(
        self,
        reader: &Reader,
        user: Option<u32>,
        backend: &Backend,
        columns: &[Column],
    ) -> std::result::Result<ChangeBatch, BoxError> {
        let seen = user.map(|user| reader.catalog().seen_by(user));
        let catalog = seen.as_ref().unwrap_or(reader.catalog());
        let rights = user
            .map(|user| Rights::of(reader.catalog(), user))
            .transpose()?
            .flatten();
        let shown =
            |id: u32, cause: String| match rights.map(|own| own.require(id, Privilege::Select)) {
                Some(Err(_)) => HIDDEN_CAUSE.to_owned(),
                _ => cause,
            };
        let rows = match self {
            Self::Sources => connectors::sources(&backend.engine, reader, catalog, rights)?,
            Self::Sinks => connectors::sinks(&backend.engine, catalog)?,
            Self::RejectedRows => connectors::rejected_rows(reader, rights)?,
            Self::Members if rights.is_some() => Vec::new(),
            Self::Members => members(backend),
            Self::Tables => tables(catalog),
            Self::Views => views(reader, catalog, &shown)?,
            Self::Columns => self::columns(catalog),
            Self::Schemas => schemas(catalog),
            Self::Identities => identities(catalog),
            Self::Roles => roles(catalog),
            Self::GrantedRoles => granted_roles(catalog),
            Self::Privileges => privileges(catalog),
            Self::Builds => [
                builds(reader, catalog)?,
                connectors::copies(&backend.engine, catalog),
            ]
            .concat(),
            Self::Fragments => fragments(reader, catalog)?,
            Self::Archives => backend.archives.report(catalog),
            Self::Indexes => indexes(reader, catalog, &shown)?,
        };
        let read = |column: &Column| {
            let texts = rows.iter().map(|row| row[column.id as usize].as_deref());
            let texts: ArrayRef = Arc::new(texts.collect::<StringArray>());
            sluicedb_expr::assign(&texts, column.column_type)
        };
        let columns: std::result::Result<_, _> = columns.iter().map(read).collect();
        Ok(ChangeBatch::new(columns?, vec![1; rows.len()]))
    }
}

pub(crate) fn text(value: impl ToString) -> Option<String> {
    Some(value.to_string())
}

fn members(backend: &Backend) -> Vec<TextRow> {
    let row = |(process, own): (usize, MemberStatus)| {
        let [sent, received] = own.traffic.map(text);
        vec![
            text(process),
            text(own.address),
            text(own.vnodes),
            sent,
            received,
            own.error,
        ]
    };
    backend
        .engine
        .members()
        .into_iter()
        .enumerate()
        .map(row)
        .collect()
}

fn tables(catalog: &Catalog) -> Vec<TextRow> {
    (catalog.relations())
        .filter(|relation| !matches!(relation.holder, Holder::View(_) | Holder::PlainView(_)))
        .map(|table| {
            vec![
                text(table.namespace),
                text(table.name),
                text(table.kind()),
                table.stopped.and_then(text),
            ]
        })
        .collect()
}

/// Takes a relation and why it fails, and gives what the reader may know of that.
type Censor<'a> = &'a dyn Fn(u32, String) -> String;

fn views(reader: &Reader, catalog: &Catalog, shown: Censor) -> Result<Vec<TextRow>> {
    let mut rows = Vec::new();
    for view in catalog.named_views() {
        rows.push(vec![
            text(&view.namespace),
            text(&view.name),
            text(match view.mode {
                Mode::Deferred => "deferred",
                Mode::Transactional => "transactional",
            }),
            text(&view.definition),
            (view.stopped.clone().or(reader.failure(view.id)?)).map(|cause| shown(view.id, cause)),
        ]);
    }
    rows.extend(catalog.plain_views.values().map(|view| {
        vec![
            text(&view.namespace),
            text(&view.name),
            text("ordinary"),
            text(&view.definition),
            None,
        ]
    }));
    Ok(rows)
}

fn indexes(reader: &Reader, catalog: &Catalog, shown: Censor) -> Result<Vec<TextRow>> {
    let mut rows = Vec::new();
    for index in catalog.indexes() {
        let relation = catalog.relation(index.relation);
        let columns = relation.map(|own| own.columns).into_iter().flatten();
        let name = |id: &u32| Some(columns.clone().find(|own| own.id == *id)?.name.as_str());
        rows.push(vec![
            text(index.namespace),
            text(index.name),
            relation.and_then(|own| text(own.name)),
            text(
                index
                    .key
                    .iter()
                    .filter_map(name)
                    .collect::<Vec<_>>()
                    .join(", "),
            ),
            match index.copy {
                Some(copy) => (copy.stopped.clone().or(reader.failure(copy.id)?))
                    .map(|cause| shown(index.relation, cause)),
                None => None,
            },
        ]);
    }
    Ok(rows)
}

fn builds(reader: &Reader, catalog: &Catalog) -> Result<Vec<TextRow>> {
    let mut rows = Vec::new();
    for view in catalog
        .views
        .values()
        .filter(|view| view.building.is_some())
    {
        let progress = reader.progress(view)?;
        let named = view.replaces().map_or(view, |id| &catalog.views[&id]);
        rows.push(vec![
            text(&named.namespace),
            text(&named.name),
            text(match (view.index_of, view.replaces()) {
                (Some(_), _) => "index",
                (None, Some(_)) => "replace",
                (None, None) if view.is_sink => "sink",
                (None, None) => "create",
            }),
            text(progress.rows),
            text((100.0 * progress.fraction) as u64),
        ]);
    }
    Ok(rows)
}

fn fragments(reader: &Reader, catalog: &Catalog) -> Result<Vec<TextRow>> {
    let mut rows = Vec::new();
    for view in catalog.named_views() {
        rows.extend(reader.fragments(view)?.into_iter().map(|fragment| {
            vec![
                text(&view.namespace),
                text(&view.name),
                text(fragment.id),
                text(fragment.operators.join("; ")),
                text(fragment.vnodes),
                text(fragment.workers),
                text(fragment.rows),
                text(fragment.bytes),
            ]
        }));
    }
    Ok(rows)
}

fn columns(catalog: &Catalog) -> Vec<TextRow> {
    let mut rows = Vec::new();
    for relation in catalog.relations() {
        for (position, column) in relation.columns.iter().enumerate() {
            let rules = match relation.holder {
                Holder::Table(table) => table.rules[position].clone(),
                _ => Default::default(),
            };
            let generated = rules.generated.map(|generated| match generated.always {
                true => "GENERATED ALWAYS AS IDENTITY",
                false => "GENERATED BY DEFAULT AS IDENTITY",
            });
            let in_key = relation.key().iter().position(|&key| key == position);
            rows.push(vec![
                text(relation.namespace),
                text(relation.name),
                text(position + 1),
                text(&column.name),
                match rules.max_length {
                    Some(length) => text(format_args!("VARCHAR({length})")),
                    None => text(column.column_type),
                },
                text(!rules.not_null),
                (rules.default.or(generated.and_then(text))).or(rules
                    .formula
                    .map(|own| format!("GENERATED ALWAYS AS ({own})"))),
                in_key.and_then(|index| text(index + 1)),
            ]);
        }
    }
    rows
}

fn schemas(catalog: &Catalog) -> Vec<TextRow> {
    let own = catalog.namespaces.values();
    let sources = catalog.source_namespaces();
    (own.map(|schema| vec![text(&schema.name), text("schema")]))
        .chain(sources.map(|source| vec![text(&source.name), text("source")]))
        .chain([vec![text(SYSTEM_NAMESPACE), text("system")]])
        .collect()
}

fn identities(catalog: &Catalog) -> Vec<TextRow> {
    (catalog.identities.values())
        .map(|identity| {
            vec![
                text(&identity.name),
                text(identity.enabled),
                text(identity.superuser),
                text(identity.password.is_some()),
            ]
        })
        .collect()
}

fn roles(catalog: &Catalog) -> Vec<TextRow> {
    let roles = catalog.roles.values();
    roles.map(|role| vec![text(&role.name)]).collect()
}

fn granted_roles(catalog: &Catalog) -> Vec<TextRow> {
    let mut rows = Vec::new();
    for identity in catalog.identities.values() {
        let roles = identity.roles.iter().filter_map(|id| catalog.roles.get(id));
        rows.extend(roles.map(|role| vec![text(&identity.name), text(&role.name)]));
    }
    rows
}

fn privileges(catalog: &Catalog) -> Vec<TextRow> {
    let mut rows = Vec::new();
    for grant in catalog.grants.values() {
        let relation = catalog.relation(grant.id);
        // A source's table may have gone since the grant.
        let Some(namespace) = (relation.map(|relation| relation.namespace))
            .or_else(|| Some(&catalog.namespaces.get(&grant.id)?.name))
            .or_else(|| Some(&catalog.sources.get(&grant.id)?.name))
        else {
            continue;
        };
        for (grantee, privileges) in &grant.privileges {
            rows.extend(privileges.iter().map(|privilege| {
                vec![
                    catalog.grantee_name(*grantee).and_then(text),
                    text(namespace),
                    relation.and_then(|relation| text(relation.name)),
                    text(privilege),
                ]
            }));
        }
    }
    rows
}
