//! Definitions as hooks see them.

use std::collections::BTreeMap;

use sluicedb_catalog::{
    Catalog, Identity, Mode, PlainView, SYSTEM_NAMESPACE, Table, TableKind, View,
};
use sluicedb_flow::hooks::{CatalogChange, Kind, Object};
use sluicedb_rows::Column;

/// What an object is known by through its changes. Each comes after those that it depends on.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Key<'a> {
    Defined(u32),
    /// An identity and a role.
    GrantedRole(u32, u32),
    /// An identity and its verifier: a new password is a new object.
    Authentication(u32, &'a str),
}

/// What went, the dependents first, and then what changed or came.
pub(crate) fn catalog_changes(older: &Catalog, newer: &Catalog) -> Vec<CatalogChange> {
    let (older, newer) = (objects(older), objects(newer));
    let gone = older
        .iter()
        .rev()
        .filter(|(key, _)| !newer.contains_key(key));
    let gone = gone.map(|(_, old)| CatalogChange::new(Some(old.clone()), None));
    let others = newer.iter().filter(|(key, new)| match older.get(key) {
        Some(old) => old != *new && matches!(key, Key::Defined(_)),
        None => true,
    });
    let others =
        others.map(|(key, new)| CatalogChange::new(older.get(key).cloned(), Some(new.clone())));
    gone.chain(others).collect()
}

pub(crate) fn replacement_change(old: &View, replacement: &View) -> CatalogChange {
    let new = View {
        id: old.id,
        ..replacement.clone()
    };
    CatalogChange::new(Some(view_object(old)), Some(view_object(&new)))
}

fn objects(catalog: &Catalog) -> BTreeMap<Key<'_>, Object> {
    let namespaces = (catalog.namespaces.values())
        .map(|own| Object::new(Kind::Namespace, own.id, &own.name, &own.name));
    let roles = (catalog.roles.values())
        .map(|role| Object::new(Kind::Role, role.id, SYSTEM_NAMESPACE, &role.name));
    let defined = namespaces
        .chain(catalog.tables.values().map(|table| table_object(table)))
        .chain(catalog.named_views().map(|view| view_object(view)))
        .chain(
            catalog
                .plain_views
                .values()
                .map(|view| plain_view_object(view)),
        )
        .chain(catalog.identities.values().map(|own| identity_object(own)))
        .chain(roles);
    let mut objects: BTreeMap<_, _> = defined.map(|own| (Key::Defined(own.id()), own)).collect();
    for identity in catalog.identities.values() {
        let own = |kind: Kind| Object::new(kind, identity.id, SYSTEM_NAMESPACE, &identity.name);
        for role in identity.roles.iter().filter_map(|id| catalog.roles.get(id)) {
            let granted = own(Kind::GrantedRole).with_property("role", role.name.clone());
            objects.insert(Key::GrantedRole(identity.id, role.id), granted);
        }
        if let Some(password) = &identity.password {
            let login = own(Kind::Authentication).with_property("method", "password".to_owned());
            objects.insert(
                Key::Authentication(identity.id, &password.verifier.0),
                login,
            );
        }
    }
    objects
}

pub(super) fn kind_of(table: &Table) -> Kind {
    match table.kind {
        TableKind::Plain => Kind::Table,
        TableKind::RingBuffer { .. } => Kind::RingBuffer,
        TableKind::Dictionary => Kind::Dictionary,
        TableKind::Series { .. } => Kind::Series,
        TableKind::Archive(_) => Kind::Archive,
    }
}

pub(crate) fn table_object(table: &Table) -> Object {
    let object = Object::new(kind_of(table), table.id, &table.namespace, &table.name);
    let object = with_columns(object, &table.columns);
    match &table.kind {
        TableKind::RingBuffer { capacity, .. } => {
            object.with_property("capacity", capacity.to_string())
        }
        TableKind::Series { key, .. } => {
            object.with_property("key", table.columns[*key].name.clone())
        }
        TableKind::Plain | TableKind::Dictionary | TableKind::Archive(_) => object,
    }
}

pub(super) fn view_object(view: &View) -> Object {
    let mode = match view.mode {
        Mode::Deferred => "deferred",
        Mode::Transactional => "transactional",
    };
    let object = Object::new(Kind::View, view.id, &view.namespace, &view.name);
    with_columns(object, &view.columns).with_property("mode", mode.to_owned())
}

fn plain_view_object(view: &PlainView) -> Object {
    let object = Object::new(Kind::View, view.id, &view.namespace, &view.name);
    with_columns(object, &view.columns).with_property("mode", "ordinary".to_owned())
}

fn identity_object(identity: &Identity) -> Object {
    Object::new(
        Kind::Identity,
        identity.id,
        SYSTEM_NAMESPACE,
        &identity.name,
    )
    .with_property("enabled", identity.enabled.to_string())
    .with_property("superuser", identity.superuser.to_string())
}

fn with_columns(object: Object, columns: &[Column]) -> Object {
    object.with_columns(
        columns
            .iter()
            .map(|own| (own.name.clone(), own.column_type)),
    )
}
