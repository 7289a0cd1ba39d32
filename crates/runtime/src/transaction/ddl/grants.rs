//! Grants and revokes privileges.

use std::collections::BTreeMap;
use std::sync::Arc;

use sluicedb_catalog::Privilege::{self, Create, Delete, Insert, Select, Truncate, Update, Usage};
use sluicedb_catalog::{Catalog, Grant, GrantTarget, Name, Privileges};

use super::access::grantee;
use crate::Result;
use crate::error::refuse;

pub(super) fn change(catalog: &mut Catalog, request: &Privileges) -> Result<()> {
    let (possible, objects): (&[Privilege], _) = match request.target {
        GrantTarget::Namespaces(_) => (&[Usage, Create], "a schema"),
        _ => (
            &[Select, Insert, Update, Delete, Truncate],
            "a table or view",
        ),
    };
    let privileges = request.privileges.as_deref().unwrap_or(possible);
    if let Some(wrong) = privileges.iter().find(|own| !possible.contains(own)) {
        return refuse(format!("{wrong} is not a privilege on {objects}"));
    }
    let grantees = request.grantees.iter().map(|name| grantee(catalog, name));
    let grantees = grantees.collect::<Result<Vec<u32>>>()?;
    for id in targets(catalog, &request.target)? {
        let granted = catalog.grants.remove(&id);
        let mut granted = granted.map_or_else(BTreeMap::new, |grant| grant.privileges.clone());
        for &grantee in &grantees {
            let held = granted.entry(grantee).or_default();
            match request.grant {
                true => held.extend(privileges),
                false => held.retain(|own| !privileges.contains(own)),
            }
        }
        granted.retain(|_, held| !held.is_empty());
        if !granted.is_empty() {
            catalog.grants.insert(
                id,
                Arc::new(Grant {
                    id,
                    privileges: granted,
                }),
            );
        }
    }
    Ok(())
}

fn targets(catalog: &Catalog, target: &GrantTarget) -> Result<Vec<u32>> {
    let relation = |name: &Name| match catalog.relation_named(name) {
        Some(relation) => Ok(relation.id),
        None => refuse(format!("table or view \"{name}\" does not exist")),
    };
    let namespace = |name: &String| match catalog.namespace_id(name) {
        Some(id) => Ok(id),
        None => refuse(format!("schema \"{name}\" does not exist")),
    };
    match target {
        GrantTarget::Relations(names) => names.iter().map(relation).collect(),
        GrantTarget::Namespaces(names) => names.iter().map(namespace).collect(),
        GrantTarget::RelationsIn(names) => {
            names
                .iter()
                .try_for_each(|name| namespace(name).map(drop))?;
            let inside = catalog
                .relations()
                .filter(|own| names.iter().any(|name| name == own.namespace));
            Ok(inside.map(|relation| relation.id).collect())
        }
    }
}
