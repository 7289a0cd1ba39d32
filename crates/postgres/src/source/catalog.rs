//! Reads what a publication holds from the server's catalog.
//!
//! Changes come for *members*: plain tables, and partitions. All partitions of a published table make
//! up one table here.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use sluicedb_connector::{Error, Result};
use sluicedb_rows::ColumnType;

use super::options::{Names, Settings};
use super::server::Server;
use super::types::{Form, Types};
use crate::connection::{Connection, Row, identifier, literal};

/// `$P` is the publication's name. Fields that older servers lack are read through JSON.
const MEMBERS: &str = "
WITH listed AS (
    SELECT r.oid, r.prrelid FROM pg_publication_rel r JOIN pg_publication p ON p.oid = r.prpubid WHERE p.pubname = $P
), members AS (
    SELECT c.oid, c.relkind, c.relreplident, c.reltuples, c.relrowsecurity, n.nspname, c.relname, to_jsonb(t) AS published,
           CASE WHEN c.relispartition THEN coalesce(
               (SELECT a.relid::oid FROM pg_partition_ancestors(c.oid) WITH ORDINALITY a (relid, height)
                WHERE a.relid IN (SELECT prrelid FROM listed) ORDER BY height DESC LIMIT 1),
               pg_partition_root(c.oid)::oid) ELSE c.oid END AS root
    FROM pg_publication_tables t JOIN pg_namespace n ON n.nspname = t.schemaname
         JOIN pg_class c ON c.relnamespace = n.oid AND c.relname = t.tablename
    WHERE t.pubname = $P
), described AS MATERIALIZED (
    SELECT m.*, rn.nspname AS root_schema, r.relname AS root_name,
           concat_ws(' ', (SELECT oid FROM listed WHERE prrelid = m.root),
               (SELECT string_agg(xmin::text, ' ' ORDER BY inhrelid) FROM pg_inherits WHERE inhrelid IN (
                   SELECT relid FROM pg_partition_ancestors(m.oid) UNION SELECT relid FROM pg_partition_tree(CASE WHEN m.relkind = 'p' THEN m.oid END)))) AS listing,
           coalesce(pg_relation_filenode(m.oid)::text,
               (SELECT string_agg(pg_relation_filenode(relid)::text, ' ' ORDER BY relid) FROM pg_partition_tree(m.oid))) AS files,
           has_schema_privilege(m.nspname::text, 'USAGE') AS may_use,
           m.relrowsecurity AND row_security_active(m.oid) AS has_policy,
           (SELECT (i.indkey::int2[])[0:i.indnkeyatts - 1] FROM pg_index i WHERE i.indrelid = m.oid AND i.indisvalid AND i.indimmediate
            AND CASE m.relreplident WHEN 'i' THEN i.indisreplident ELSE i.indisprimary END) AS key
    FROM members m JOIN pg_class r ON r.oid = m.root JOIN pg_namespace rn ON rn.oid = r.relnamespace
)
SELECT d.oid, d.nspname, d.relname, d.root, d.root_schema, d.root_name, d.relkind = 'p', d.relreplident, d.reltuples,
       d.published ->> 'rowfilter', d.listing, d.files, d.has_policy,
       a.attname, ra.attnum, a.atttypid, a.atttypmod, a.attgenerated <> '', a.attnum = ANY (d.key), a.xmin,
       CASE WHEN a.atthasmissing THEN array_to_string(a.attmissingval, '') END,
       d.may_use AND has_column_privilege(d.oid, a.attnum, 'SELECT'), a.attnum
FROM described d JOIN pg_attribute a ON a.attrelid = d.oid AND a.attnum > 0 AND NOT a.attisdropped
     JOIN pg_attribute ra ON ra.attrelid = d.root AND ra.attname = a.attname
WHERE a.attgenerated <> '' OR coalesce(d.published -> 'attnames' ? a.attname::text, true)
ORDER BY d.oid, a.attnum";

/// A column that the stream has. This form is stored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Attribute {
    pub(super) name: String,
    /// Its number in the table here.
    pub(super) id: u32,
    /// Its number in the member.
    number: u32,
    pub(super) type_oid: u32,
    pub(super) modifier: i32,
    /// None if it is excluded.
    pub(super) column_type: Option<ColumnType>,
    pub(super) form: Form,
    /// Whether its scale is to follow from its values.
    pub(super) has_open_scale: bool,
    pub(super) is_key: bool,
    /// Its value in the rows that are older than it.
    pub(super) missing: Option<String>,
    /// The transaction that has last altered it.
    version: u32,
    /// Those of its enum, by oid. Stored rows have them as text.
    labels: BTreeMap<u32, String>,
}

/// This form is stored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Member {
    pub(super) oid: u32,
    /// That of the table which it is, or is a partition of.
    pub(super) table: u32,
    pub(super) table_name: String,
    pub(super) attributes: Vec<Attribute>,
    /// The names of the columns that are left out because the server computes them.
    pub(super) generated: Vec<String>,
    /// For SQL on the server.
    pub(super) full_name: String,
    pub(super) has_partitions: bool,
    pub(super) filter: Option<String>,
    /// Changes if the stream may have left it out for a while: the publication has been altered, or it
    /// has left that or its parent and come back.
    listing: String,
    /// Changes when it is rewritten or truncated.
    files: Option<String>,
}

impl Member {
    pub(super) fn has_key(&self) -> bool {
        self.attributes.iter().any(|own| own.is_key)
    }

    pub(super) fn kept(&self) -> impl Iterator<Item = &Attribute> {
        self.attributes
            .iter()
            .filter(|own| own.column_type.is_some())
    }

    /// The columns that it has gained since it was `older`. None if its rows may have changed in
    /// another way of which the stream tells nothing.
    pub(super) fn gained_since(&self, older: &Self) -> Option<&[Attribute]> {
        let (kept, gained) = self.attributes.split_at_checked(older.attributes.len())?;
        let is_rewritten = self.files != older.files;
        let is_same = |(now, then): (&Attribute, &Attribute)| {
            let facts = |own: &Attribute| {
                (
                    own.id,
                    own.number,
                    own.type_oid,
                    own.modifier,
                    own.form,
                    own.is_key,
                    own.column_type.is_some(),
                )
            };
            now.name == then.name
                && facts(now) == facts(then)
                && then
                    .labels
                    .iter()
                    .all(|(oid, own)| now.labels.get(oid) == Some(own))
                && !(is_rewritten && now.version != then.version)
        };
        // The stream has nothing on a partition that comes, goes or is truncated beneath such a member.
        let is_traceable = match self.has_partitions {
            true => !is_rewritten && gained.is_empty(),
            false => gained.is_empty() || !is_rewritten,
        };
        let changes_keys = gained
            .iter()
            .any(|own| own.is_key || !self.has_key() && own.missing.is_some());
        let is_alike = (self.table, &self.filter, &self.listing)
            == (older.table, &older.filter, &older.listing);
        (is_alike
            && is_traceable
            && !changes_keys
            && kept.iter().zip(&older.attributes).all(is_same))
        .then_some(gained)
    }
}

/// The members that the source keeps.
pub(super) struct Published {
    pub(super) members: BTreeMap<u32, Member>,
    /// About how many rows each has, if the server knows.
    pub(super) sizes: BTreeMap<u32, f64>,
    /// Why one can't be copied.
    pub(super) obstacles: BTreeMap<u32, String>,
    pub(super) warnings: Vec<String>,
}

/// With `is_first`, options that name nothing are refused.
pub(super) fn read(
    connection: &mut Connection,
    settings: &Settings,
    server: &Server,
    is_first: bool,
) -> Result<Published> {
    let (publication, user) = check_publication(connection, &settings.publication)?;
    let rows = connection
        .run(&MEMBERS.replace("$P", &literal(&settings.publication)))?
        .rows;
    let types = Types::read(connection, server.money_scale)?;
    let groups: Vec<&[Row]> = rows.chunk_by(|a, b| a.text(0) == b.text(0)).collect();
    let roots: BTreeSet<(&str, &str)> = groups.iter().map(|own| root_of(&own[0])).collect();
    let shown: Vec<String> = groups
        .iter()
        .map(|own| shown_name(root_of(&own[0]), &roots))
        .collect();
    let names = |at: usize| {
        let ((schema, name), shown) = (root_of(&groups[at][0]), &shown[at]);
        Names {
            schema,
            name,
            shown,
        }
    };
    if is_first {
        let columns = |at: usize| {
            (
                names(at),
                groups[at].iter().filter_map(|own| own.text(13)).collect(),
            )
        };
        settings.check_names(&(0..groups.len()).map(columns).collect::<Vec<_>>())?;
    }
    let mut published = Published {
        members: BTreeMap::new(),
        sizes: BTreeMap::new(),
        obstacles: BTreeMap::new(),
        warnings: Vec::new(),
    };
    let mut unidentified = Vec::new();
    for (at, group) in groups.iter().enumerate() {
        let (row, table) = (&group[0], names(at));
        let member = member(group, &table, &publication, settings, &types)?;
        let (oid, name) = (member.oid, &member.full_name);
        let is_unidentified =
            row.text(7) == Some("n") || row.text(7) != Some("f") && !member.has_key();
        if is_unidentified && member.has_partitions {
            published.warnings.push(format!("{name} has no replica identity of its own, so each UPDATE or DELETE makes the source copy it again; give it a primary key"));
        } else if is_unidentified {
            unidentified.push(name.clone());
        }
        if !settings.includes(&table) {
            continue;
        }
        let is_needed = |own: &&Row| member.kept().any(|kept| Some(&*kept.name) == own.text(13));
        if !group.iter().filter(is_needed).all(|own| own.is_true(21)) {
            let schema = identifier(&row.get::<String>(1)?);
            let grants = format!(
                "GRANT USAGE ON SCHEMA {schema} TO {user}; GRANT SELECT ON {name} TO {user}"
            );
            published
                .obstacles
                .insert(oid, format!("the user may not read {name}; run {grants}"));
        } else if row.is_true(12) {
            let cause = format!(
                "row security hides rows of {name} from the user; run ALTER ROLE {user} BYPASSRLS"
            );
            published.obstacles.insert(oid, cause);
        }
        if !member.generated.is_empty() && member.oid == member.table {
            let columns = member.generated.join(", ");
            (published.warnings).push(format!("the generated columns of {name} are left out, since the stream lacks them: {columns}"));
        }
        published.sizes.extend(
            row.get(8)
                .ok()
                .filter(|&own: &f64| own > 0.0)
                .map(|own| (oid, own)),
        );
        published.members.insert(oid, member);
    }
    if let Some(first) = unidentified.first() {
        published.warnings.push(format!(
            "the server refuses UPDATE and DELETE on published tables that have no replica identity: {}; \
             give each a primary key, or run ALTER TABLE {first} REPLICA IDENTITY FULL",
            unidentified.join(", ")
        ));
    }
    Ok(published)
}

fn root_of(row: &Row) -> (&str, &str) {
    (
        row.text(4).unwrap_or_default(),
        row.text(5).unwrap_or_default(),
    )
}

/// A table keeps its name, unless it is outside `public` and shares that name.
fn shown_name((schema, name): (&str, &str), all: &BTreeSet<(&str, &str)>) -> String {
    let joined = format!("{schema}_{name}");
    match all.iter().filter(|own| own.1 == name).count() {
        1 => name.to_owned(),
        _ if schema == "public" => name.to_owned(),
        _ if all.iter().any(|own| own.1 == joined) => format!("{schema}.{name}"),
        _ => joined,
    }
}

/// Returns what tells it from others and from its earlier states, and the user's name for SQL.
fn check_publication(connection: &mut Connection, name: &str) -> Result<(String, String)> {
    let row = connection.row(&format!(
        "SELECT concat(oid, ' ', xmin), pubinsert AND pubupdate AND pubdelete AND pubtruncate, quote_ident(current_user) FROM pg_publication WHERE pubname = {}",
        literal(name)
    ))?;
    let name = identifier(name);
    match row {
        Some(row) if row.is_true(1) => Ok((row.get(0)?, row.get(2)?)),
        Some(_) => Err(Error::Stopped(format!(
            "the publication {name} leaves out some kinds of change; run ALTER PUBLICATION {name} SET (publish = 'insert, update, delete, truncate')"
        ))),
        None => Err(Error::Stopped(format!(
            "the database has no publication {name}; run CREATE PUBLICATION {name} FOR ALL TABLES, or FOR TABLE and a list"
        ))),
    }
}

fn member(
    group: &[Row],
    table: &Names<'_>,
    publication: &str,
    settings: &Settings,
    types: &Types,
) -> Result<Member> {
    let (mut attributes, mut generated, first) = (Vec::new(), Vec::new(), &group[0]);
    for row in group {
        let (name, type_oid, modifier): (String, _, _) = (row.get(13)?, row.get(15)?, row.get(16)?);
        if row.is_true(17) {
            generated.push(name);
            continue;
        }
        let ((own_type, form), given) = (
            types.ours(type_oid, modifier),
            settings.type_of(table, &name),
        );
        let (is_excluded, is_key) = (settings.excludes(table, &name), row.is_true(18));
        if is_excluded && is_key {
            let table = table.shown;
            return Err(Error::Options(format!(
                "the column \"{name}\" can't be excluded, since rows of {table} are found by it"
            )));
        }
        attributes.push(Attribute {
            id: row.get(14)?,
            number: row.get(22)?,
            column_type: (!is_excluded).then(|| given.unwrap_or(own_type)),
            has_open_scale: form == Form::AnyNumeric && given.is_none(),
            missing: row.text(20).filter(|_| !is_excluded).map(str::to_owned),
            version: row.get(19)?,
            labels: types.labels(type_oid),
            name,
            type_oid,
            modifier,
            form,
            is_key,
        });
    }
    // Without a part of its key, the stream can't name a row by it.
    if group.iter().any(|own| own.is_true(17) && own.is_true(18)) {
        attributes.iter_mut().for_each(|own| own.is_key = false);
    }
    Ok(Member {
        oid: first.get(0)?,
        table: first.get(3)?,
        table_name: table.shown.to_owned(),
        full_name: format!(
            "{}.{}",
            identifier(&first.get::<String>(1)?),
            identifier(&first.get::<String>(2)?)
        ),
        has_partitions: first.is_true(6),
        filter: first.text(9).map(str::to_owned),
        listing: format!("{publication} {}", first.text(10).unwrap_or_default()),
        files: first.text(11).map(str::to_owned),
        attributes,
        generated,
    })
}
