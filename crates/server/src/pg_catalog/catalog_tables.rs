//! The tables of `pg_catalog` that follow the definitions.

use sluicedb_rows::ColumnType;

use super::model::{Class, DATABASE_OID, Model, attributes, role_oid};
use super::table::{Definition, Row, row};
use crate::DATABASE;
use crate::wire::size_of;

const HEAP: i32 = 2;
const BTREE: i32 = 403;
const DEFAULT_COLLATION: i32 = 100;

#[rustfmt::skip]
pub(super) const ALL: &[Definition] = &[
    ("pg_namespace", "oid:int nspname nspowner:int nspacl:text[]", namespaces),
    ("pg_class",
     "oid:int relname relnamespace:int reltype:int=0 reloftype:int=0 relowner:int relam:int
      relfilenode:int=0 reltablespace:int=0 relpages:int=0 reltuples:real=-1 relallvisible:int=0
      reltoastrelid:int=0 relhasindex:bool relisshared:bool=f relpersistence=p relkind relnatts:int2
      relchecks:int2=0 relhasrules:bool=f relhastriggers:bool=f relhassubclass:bool=f
      relrowsecurity:bool=f relforcerowsecurity:bool=f relispopulated:bool=t relreplident=d
      relispartition:bool=f relacl:text[] reloptions:text[] relpartbound", classes),
    ("pg_attribute",
     "attrelid:int attname atttypid:int attstattarget:int=-1 attlen:int2 attnum:int2 attndims:int
      atttypmod:int attstorage attcompression= attnotnull:bool atthasdef:bool atthasmissing:bool=f
      attidentity attgenerated attisdropped:bool=f attislocal:bool=t attinhcount:int=0
      attcollation:int attacl:text[] attoptions:text[] attfdwoptions:text[]", columns),
    ("pg_attrdef", "oid:int=0 adrelid:int adnum:int2 adbin", defaults),
    ("pg_index",
     "indexrelid:int indrelid:int indnatts:int2 indnkeyatts:int2 indisunique:bool
      indnullsnotdistinct:bool=f indisprimary:bool indisexclusion:bool=f indimmediate:bool=t
      indisclustered:bool=f indisvalid:bool=t indcheckxmin:bool=f indisready:bool=t indislive:bool=t
      indisreplident:bool=f indkey indcollation indclass indoption indexprs indpred", indexes),
    ("pg_constraint",
     "oid:int conname connamespace:int contype=p condeferrable:bool=f condeferred:bool=f
      convalidated:bool=t conrelid:int contypid:int=0 conindid:int conparentid:int=0 confrelid:int=0
      confupdtype= confdeltype= confmatchtype= conislocal:bool=t coninhcount:int=0
      connoinherit:bool=t conkey:int2[] confkey:int2[] conbin", constraints),
    ("pg_sequence",
     "seqrelid:int seqtypid:int seqstart:int8 seqincrement:int8 seqmax:int8 seqmin:int8
      seqcache:int8=1 seqcycle:bool=f", sequences),
    ("pg_roles",
     "rolname rolsuper:bool rolinherit:bool=t rolcreaterole:bool rolcreatedb:bool=f rolcanlogin:bool
      rolreplication:bool=f rolconnlimit:int=-1 rolpassword=******** rolvaliduntil:timestamptz
      rolbypassrls:bool=f rolconfig:text[] oid:int", roles),
    ("pg_user", "usename usesysid:int usecreatedb:bool=f usesuper:bool userepl:bool=f", users),
    ("pg_auth_members", "roleid:int member:int grantor:int=10 admin_option:bool=f", members),
    ("pg_database",
     "oid:int datname datdba:int=10 encoding:int=6 datlocprovider=c datistemplate:bool=f
      datallowconn:bool=t datconnlimit:int=-1 dattablespace:int=1663 datcollate=C datctype=C.UTF-8
      daticulocale datacl:text[]", |_| vec![row![oid = DATABASE_OID, datname = DATABASE]]),
    ("pg_settings", "name setting unit category short_desc", settings),
    ("pg_tables",
     "schemaname tablename tableowner tablespace hasindexes:bool hasrules:bool=f hastriggers:bool=f
      rowsecurity:bool=f", |model| listed(model, 'r')),
    ("pg_views", "schemaname viewname viewowner definition", |model| listed(model, 'v')),
    ("pg_matviews",
     "schemaname matviewname matviewowner tablespace hasindexes:bool ispopulated:bool=t definition",
     |model| listed(model, 'm')),
    ("pg_indexes", "schemaname tablename indexname tablespace indexdef", index_list),
    ("pg_stat_user_tables", "relid:int schemaname relname n_live_tup:int8", |model| listed(model, 'r')),
];

fn namespaces(model: &Model) -> Vec<Row> {
    let all = model.namespaces.iter();
    all.map(|own| {
        row![
            oid = own.oid,
            nspname = own.name,
            nspowner = role_oid(own.owner), nspacl maybe = own.id.and_then(|id| model.grants_on(id))
        ]
    })
    .collect()
}

fn classes(model: &Model) -> Vec<Row> {
    let describe = |own: &Class| {
        let method = match own.kind {
            'i' => BTREE,
            'v' => 0,
            _ => HEAP,
        };
        row![
            oid = own.oid,
            relname = own.name,
            relnamespace = own.namespace_oid,
            relowner = role_oid(own.owner),
            relam = method,
            relhasindex = own.has_index,
            relkind = own.kind, relacl maybe = model.grants_on(own.id).filter(|_| own.key.is_none()),
            relnatts = own.attributes.len(),
        ]
    };
    model.classes.iter().map(describe).collect()
}

fn columns(model: &Model) -> Vec<Row> {
    let rows = attributes(&model.classes).map(|(class, number, own)| {
        let ((wire, modifier), rules, size) =
            (own.wire_type(), &own.rules, size_of(own.column_type));
        let is_text = own.column_type.element().unwrap_or(own.column_type) == ColumnType::Text;
        row![
            attrelid = class.oid,
            attname = own.name,
            atttypid = wire.oid(),
            attlen = size,
            attnum = number,
            atttypmod = modifier,
            attnotnull = rules.not_null,
            attndims = u8::from(own.column_type.element().is_some()),
            attstorage = if size < 0 { "x" } else { "p" },
            atthasdef = rules.default.is_some() || rules.formula.is_some(),
            attidentity = rules
                .generated
                .map_or("", |own| if own.always { "a" } else { "d" }),
            attgenerated = rules.formula.as_ref().map_or("", |_| "s"),
            attcollation = if is_text { DEFAULT_COLLATION } else { 0 },
        ]
    });
    rows.collect()
}

fn defaults(model: &Model) -> Vec<Row> {
    let rows = attributes(&model.classes).filter_map(|(class, number, own)| {
        let text = own.rules.default.as_ref().or(own.rules.formula.as_ref())?;
        Some(row![adrelid = class.oid, adnum = number, adbin = text])
    });
    rows.collect()
}

fn joined(numbers: &[usize], separator: &str) -> String {
    numbers
        .iter()
        .map(usize::to_string)
        .collect::<Vec<_>>()
        .join(separator)
}

fn indexes(model: &Model) -> Vec<Row> {
    let rows = model.indexes().map(|(index, key)| {
        let (count, zeros) = (key.numbers.len(), joined(&vec![0; key.numbers.len()], " "));
        row![
            indexrelid = index.oid,
            indrelid = key.table_oid,
            indnatts = count,
            indnkeyatts = count,
            indisunique = key.is_primary,
            indisprimary = key.is_primary,
            indkey = joined(&key.numbers, " "),
            indcollation = zeros,
            indclass = zeros,
            indoption = zeros,
        ]
    });
    rows.collect()
}

fn constraints(model: &Model) -> Vec<Row> {
    let rows = model.primary_keys().map(|(index, key)| {
        row![
            oid = index.oid,
            conname = index.name,
            connamespace = index.namespace_oid,
            conrelid = key.table_oid,
            conindid = index.oid,
            conkey = format!("{{{}}}", joined(&key.numbers, ",")),
        ]
    });
    rows.collect()
}

fn sequences(model: &Model) -> Vec<Row> {
    let rows = attributes(&model.classes).filter_map(|(_, _, own)| {
        let ((oid, _), counts) = (own.sequence.as_ref()?, own.rules.generated?);
        let most = i64::MAX >> (64 - 8 * size_of(own.column_type).clamp(2, 8));
        let (lowest, highest) = match counts.increment > 0 {
            true => (counts.start.min(1), most),
            false => (!most, counts.start.max(-1)),
        };
        Some(row![
            seqrelid = oid,
            seqtypid = own.wire_type().0.oid(),
            seqstart = counts.start,
            seqincrement = counts.increment,
            seqmin = lowest,
            seqmax = highest,
        ])
    });
    rows.collect()
}

fn roles(model: &Model) -> Vec<Row> {
    let rows = model.roles.iter().map(|(&id, name)| {
        let is_superuser = model.catalog.is_superuser(id);
        row![
            oid = role_oid(id),
            rolname = name,
            rolsuper = is_superuser,
            rolcreaterole = is_superuser,
            rolcanlogin = model
                .catalog
                .identities
                .get(&id)
                .is_some_and(|own| own.enabled),
        ]
    });
    rows.collect()
}

fn users(model: &Model) -> Vec<Row> {
    let users = model
        .roles
        .keys()
        .filter_map(|id| model.catalog.identities.get(id));
    users
        .map(|own| {
            row![
                usename = own.name,
                usesysid = role_oid(own.id),
                usesuper = own.superuser
            ]
        })
        .collect()
}

fn members(model: &Model) -> Vec<Row> {
    let seen = &model.seen;
    let pairs = seen
        .identities
        .values()
        .flat_map(|user| user.roles.iter().map(|&role| (user.id, role)));
    pairs
        .map(|(user, role)| row![roleid = role_oid(role), member = role_oid(user)])
        .collect()
}

fn settings(model: &Model) -> Vec<Row> {
    model
        .settings
        .all()
        .map(|(name, value)| row![name = name, setting = value])
        .collect()
}

/// The rows of any of the lists of one kind of relation.
fn listed(model: &Model, kind: char) -> Vec<Row> {
    let rows = model
        .classes
        .iter()
        .filter(|own| own.kind == kind)
        .map(|own| {
            let (name, owner) = (&own.name, model.role_name(own.owner));
            row![
                relid = own.oid, schemaname = own.namespace, hasindexes = own.has_index,
                relname = name, tablename = name, viewname = name, matviewname = name,
                tableowner = owner, viewowner = owner, matviewowner = owner,
                definition maybe = own.query.as_ref(),
            ]
        });
    rows.collect()
}

fn index_list(model: &Model) -> Vec<Row> {
    let rows = model.indexes().map(|(index, key)| {
        row![
            schemaname = index.namespace,
            tablename = key.table,
            indexname = index.name,
            indexdef = index.index_definition(key),
        ]
    });
    rows.collect()
}
