//! The definitions that a user may know of, in PostgreSQL's terms.

use std::collections::{BTreeMap, HashSet};
use std::sync::{Arc, LazyLock};

use postgres_types::Type;
use sluicedb::serving::{Settings, Sight};
use sluicedb_catalog::{
    Catalog, ColumnRules, DEFAULT_NAMESPACE, Holder, Privilege, ROOT_ID, Relation,
};
use sluicedb_rows::ColumnType;

use super::spelling::array_text;
use super::{INFORMATION_SCHEMA, PG_CATALOG, stock};
use crate::wire::{modifier_of, type_of};

pub(super) const DATABASE_OID: i64 = 5;
const FIRST_OID: i64 = 16_384;
const FIRST_SEQUENCE_OID: i64 = 1 << 30;

/// The next number is left to a table's primary key.
fn oid_of(id: u32) -> i64 {
    FIRST_OID + 2 * i64::from(id)
}

pub(super) fn role_oid(id: u32) -> i64 {
    if id == ROOT_ID { 10 } else { oid_of(id) }
}

/// A name in quotes, if it needs them.
pub(super) fn quoted(name: &str) -> String {
    static RESERVED: LazyLock<HashSet<&str>> = LazyLock::new(|| stock::reserved_words().collect());
    match RESERVED.contains(name) {
        true => format!("\"{name}\""),
        false => sluicedb_sql::quoted(name),
    }
}

pub(super) struct Model {
    pub(super) user: u32,
    pub(super) settings: Arc<Settings>,
    /// All definitions, for questions of rights and for the names of owners.
    pub(super) catalog: Arc<Catalog>,
    pub(super) seen: Arc<Catalog>,
    pub(super) namespaces: Vec<Namespace>,
    pub(super) classes: Vec<Class>,
    /// The users and roles that it may know of, with the owners of what it can see.
    pub(super) roles: BTreeMap<u32, String>,
}

pub(super) struct Namespace {
    pub(super) oid: i64,
    /// None for the two that only describe.
    pub(super) id: Option<u32>,
    pub(super) name: String,
    pub(super) owner: u32,
}

/// A table, a view or an index.
#[derive(Clone)]
pub(super) struct Class {
    pub(super) oid: i64,
    /// That of the relation.
    pub(super) id: u32,
    pub(super) namespace: String,
    pub(super) namespace_oid: i64,
    pub(super) name: String,
    /// PostgreSQL's `relkind`.
    pub(super) kind: char,
    pub(super) owner: u32,
    pub(super) attributes: Vec<Attribute>,
    pub(super) has_index: bool,
    pub(super) query: Option<String>,
    pub(super) key: Option<Key>,
}

/// What only an index has.
#[derive(Clone)]
pub(super) struct Key {
    pub(super) table_oid: i64,
    pub(super) table: String,
    /// Those of its columns in the table, from 1.
    pub(super) numbers: Vec<usize>,
    pub(super) is_primary: bool,
}

#[derive(Clone)]
pub(super) struct Attribute {
    pub(super) name: String,
    pub(super) column_type: ColumnType,
    pub(super) rules: ColumnRules,
    /// The `oid` and name of what stands for the counter of an identity column.
    pub(super) sequence: Option<(i64, String)>,
}

impl Attribute {
    /// Its type and `typmod`.
    pub(super) fn wire_type(&self) -> (Type, i32) {
        match self.rules.max_length {
            Some(length) if self.column_type == ColumnType::Text => {
                (Type::VARCHAR, length.cast_signed().saturating_add(4))
            }
            _ => (type_of(self.column_type), modifier_of(self.column_type)),
        }
    }
}

impl Model {
    pub(super) fn new(sight: &Sight) -> Self {
        let (catalog, seen) = (&sight.catalog, sight.catalog.seen_by(sight.user));
        let built_in = [(11, PG_CATALOG), (13_000, INFORMATION_SCHEMA)];
        let built_in = built_in.map(|(oid, name)| Namespace {
            oid,
            id: None,
            name: name.to_owned(),
            owner: ROOT_ID,
        });
        let schemas = seen.namespaces.values().map(|own| (own.id, &own.name));
        let own = schemas.chain(seen.source_namespaces().map(|own| (own.id, &own.name)));
        let own = own.map(|(id, name)| Namespace {
            oid: if name == DEFAULT_NAMESPACE {
                2200
            } else {
                oid_of(id)
            },
            id: Some(id),
            name: name.clone(),
            owner: catalog.owner_of(id),
        });
        let mut model = Self {
            user: sight.user,
            settings: sight.settings.clone(),
            catalog: catalog.clone(),
            seen: seen.clone(),
            namespaces: built_in.into_iter().chain(own).collect(),
            classes: Vec::new(),
            roles: BTreeMap::new(),
        };
        let mut sequences = FIRST_SEQUENCE_OID..;
        seen.relations()
            .for_each(|own| model.add(&seen, own, &mut sequences));
        let owners = (model.classes.iter().map(|own| own.owner))
            .chain(model.namespaces.iter().map(|own| own.owner));
        let roles = (seen.identities.keys().chain(seen.roles.keys()).copied()).chain(owners);
        model.roles = roles
            .filter_map(|id| Some((id, catalog.grantee_name(id)?.to_owned())))
            .collect();
        model
    }

    fn add(
        &mut self,
        seen: &Catalog,
        relation: Relation<'_>,
        sequences: &mut impl Iterator<Item = i64>,
    ) {
        let (kind, table) = match relation.holder {
            Holder::Table(table) => ('r', Some(table)),
            Holder::Source(_) => ('r', None),
            Holder::View(_) => ('m', None),
            Holder::PlainView(_) => ('v', None),
        };
        let attributes = relation.columns.iter().enumerate().map(|(place, column)| {
            let rules = table
                .map(|own| own.rules[place].clone())
                .unwrap_or_default();
            let sequence = rules.generated.and_then(|_| sequences.next());
            Attribute {
                name: column.name.clone(),
                column_type: column.column_type,
                sequence: sequence
                    .map(|oid| (oid, format!("{}_{}_seq", relation.name, column.name))),
                rules,
            }
        });
        let primary = table
            .map(|own| own.primary_key.clone())
            .filter(|own| !own.is_empty());
        let primary = primary.map(|key| {
            (
                oid_of(relation.id) + 1,
                format!("{}_pkey", relation.name),
                key,
                true,
            )
        });
        let place = |id: &u32| relation.columns.iter().position(|own| own.id == *id);
        let others = seen.indexes_of(relation).into_iter().map(|index| {
            (
                oid_of(index.id),
                index.name.to_owned(),
                index.key.iter().filter_map(place).collect(),
                false,
            )
        });
        let indexes: Vec<(i64, String, Vec<usize>, bool)> =
            primary.into_iter().chain(others).collect();
        let class = Class {
            oid: oid_of(relation.id),
            id: relation.id,
            namespace: relation.namespace.to_owned(),
            namespace_oid: self
                .namespace_named(relation.namespace)
                .map_or(0, |own| own.oid),
            name: relation.name.to_owned(),
            kind,
            owner: self.catalog.owner_of(relation.id),
            attributes: attributes.collect(),
            has_index: !indexes.is_empty(),
            query: relation.query().map(|own| own.text.clone()),
            key: None,
        };
        let indexes = indexes
            .into_iter()
            .map(|(oid, name, key, is_primary)| class.index(oid, name, &key, is_primary));
        self.classes.extend(indexes.chain([class.clone()]));
    }

    pub(super) fn namespace_named(&self, name: &str) -> Option<&Namespace> {
        self.namespaces.iter().find(|own| own.name == name)
    }

    /// Tables and views.
    pub(super) fn relations(&self) -> impl Iterator<Item = &Class> {
        self.classes.iter().filter(|own| own.key.is_none())
    }

    pub(super) fn indexes(&self) -> impl Iterator<Item = (&Class, &Key)> {
        self.classes
            .iter()
            .filter_map(|own| Some((own, own.key.as_ref()?)))
    }

    pub(super) fn primary_keys(&self) -> impl Iterator<Item = (&Class, &Key)> {
        self.indexes().filter(|(_, key)| key.is_primary)
    }

    /// What has been granted on an object, as the text of an array of PostgreSQL's `aclitem`s.
    pub(super) fn grants_on(&self, id: u32) -> Option<String> {
        use Privilege::{Create, Delete, Insert, Select, Truncate, Update, Usage};
        let letters = [
            (Insert, 'a'),
            (Select, 'r'),
            (Update, 'w'),
            (Delete, 'd'),
            (Truncate, 'D'),
            (Usage, 'U'),
            (Create, 'C'),
        ];
        let name = |id: u32| quoted(self.role_name(id));
        let items = self
            .seen
            .grants
            .get(&id)?
            .privileges
            .iter()
            .filter_map(|(&grantee, held)| {
                let held: String = letters
                    .iter()
                    .filter(|own| held.contains(&own.0))
                    .map(|own| own.1)
                    .collect();
                (!held.is_empty()).then(|| {
                    format!(
                        "{}={held}/{}",
                        name(grantee),
                        name(self.catalog.owner_of(id))
                    )
                })
            });
        Some(array_text(items)).filter(|own| own != "{}")
    }

    pub(super) fn role_name(&self, id: u32) -> &str {
        self.roles.get(&id).map_or("", String::as_str)
    }
}

/// Each column of some classes, with its number.
pub(super) fn attributes<'a>(
    classes: impl IntoIterator<Item = &'a Class>,
) -> impl Iterator<Item = (&'a Class, usize, &'a Attribute)> {
    let numbered = |class: &'a Class| {
        (1..)
            .zip(&class.attributes)
            .map(move |(number, own)| (class, number, own))
    };
    classes.into_iter().flat_map(numbered)
}

impl Class {
    fn index(&self, oid: i64, name: String, places: &[usize], is_primary: bool) -> Self {
        let bare = |&place: &usize| Attribute {
            rules: ColumnRules {
                max_length: self.attributes[place].rules.max_length,
                ..ColumnRules::default()
            },
            sequence: None,
            ..self.attributes[place].clone()
        };
        let key = Key {
            table_oid: self.oid,
            table: self.name.clone(),
            numbers: places.iter().map(|place| place + 1).collect(),
            is_primary,
        };
        Self {
            oid,
            name,
            kind: 'i',
            attributes: places.iter().map(bare).collect(),
            has_index: false,
            query: None,
            key: Some(key),
            namespace: self.namespace.clone(),
            ..*self
        }
    }

    pub(super) fn column_list(&self) -> String {
        let names: Vec<_> = self
            .attributes
            .iter()
            .map(|own| quoted(&own.name))
            .collect();
        names.join(", ")
    }

    pub(super) fn index_definition(&self, key: &Key) -> String {
        format!(
            "CREATE {}INDEX {} ON {}.{} USING btree ({})",
            if key.is_primary { "UNIQUE " } else { "" },
            quoted(&self.name),
            quoted(&self.namespace),
            quoted(&key.table),
            self.column_list(),
        )
    }
}
