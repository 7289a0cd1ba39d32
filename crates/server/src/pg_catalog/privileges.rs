//! `has_table_privilege` and its kin.

use datafusion::sql::sqlparser::ast::Expr;
use sluicedb::Result;
use sluicedb::serving::{invalid, unsupported};
use sluicedb_catalog::Privilege;
use sluicedb_sql::expression;

use super::casts::reference;
use super::model::{Model, role_oid};
use super::spelling::{is_among, literal};

pub(super) const FUNCTIONS: [&str; 6] = [
    "has_table_privilege",
    "has_any_column_privilege",
    "has_column_privilege",
    "has_schema_privilege",
    "has_database_privilege",
    "pg_has_role",
];

/// The arguments are perhaps a user, then the object, perhaps a column, and the privileges.
pub(super) fn spell_out(model: &Model, name: &str, arguments: &[&Expr]) -> Result<Option<Expr>> {
    let needed = 2 + usize::from(name == "has_column_privilege");
    let (user, object, asked) = match arguments {
        [object, .., asked] if arguments.len() == needed => (model.user, object, asked),
        [user, object, .., asked] if arguments.len() == needed + 1 => {
            (user_of(model, user)?, object, asked)
        }
        _ => return Ok(None),
    };
    let asked = literal(asked).ok_or_else(|| unsupported("a privilege that is not a literal"))?;
    let (catalog, asked) = (&model.catalog, asked.to_uppercase());
    let privileges: Vec<Privilege> = asked.split(',').map(privilege).collect::<Result<_>>()?;
    let holds = |id: u32| privileges.iter().any(|&own| catalog.holds(user, id, own));
    let both = |oid: i64, name: &str| [oid.to_string(), name.to_owned()];
    Ok(Some(match name {
        "has_database_privilege" => {
            let holds = asked.contains("CONNECT") || catalog.is_superuser(user);
            expression(&holds.to_string(), &[])
        }
        "pg_has_role" => {
            let own = catalog.identities.get(&user);
            let has = |id: &u32| {
                *id == user || own.is_some_and(|own| own.superuser || own.roles.contains(id))
            };
            let roles = model.roles.iter().filter(|(id, _)| has(id));
            is_among(
                object,
                roles.flat_map(|(&id, name)| both(role_oid(id), name)),
            )
        }
        "has_schema_privilege" => {
            let schemas = model.namespaces.iter().filter(|own| {
                let may_use = own.id.is_none() || catalog.may_use(user, &own.name);
                own.id.is_some_and(holds) || may_use && privileges.contains(&Privilege::Usage)
            });
            is_among(object, schemas.flat_map(|own| both(own.oid, &own.name)))
        }
        _ if literal(object).is_some() => {
            let oids = model
                .classes
                .iter()
                .filter(|own| holds(own.id))
                .map(|own| own.oid);
            is_among(&reference(model, "regclass", object, false)?, oids)
        }
        // Clients put a name together, with or without quotes.
        _ => {
            let keys = model
                .classes
                .iter()
                .filter(|own| holds(own.id))
                .flat_map(|own| {
                    let bare = catalog.relation(own.id).map(|own| own.full_name());
                    both(own.oid, &format!("{}.{}", own.namespace, own.name))
                        .into_iter()
                        .chain(bare)
                });
            let unquoted = expression("replace(CAST($1 AS TEXT), '\"', '')", &[object]);
            is_among(&unquoted, keys.map(|own| own.replace('"', "")))
        }
    }))
}

fn user_of(model: &Model, given: &Expr) -> Result<u32> {
    let name = literal(given)
        .ok_or_else(|| unsupported("asking for the privileges of a user who is not a literal"))?;
    let may_ask = |id: u32| id == model.user || model.catalog.is_superuser(model.user);
    let found = model
        .roles
        .iter()
        .find(|(id, own)| *own == name && may_ask(**id));
    found.map(|(id, _)| *id).ok_or_else(|| {
        invalid(format_args!(
            "role \"{name}\" does not exist, or is not yours"
        ))
    })
}

/// Only an owner has those that can't be granted.
fn privilege(name: &str) -> Result<Privilege> {
    Ok(match name.trim() {
        "SELECT" => Privilege::Select,
        "INSERT" => Privilege::Insert,
        "UPDATE" => Privilege::Update,
        "DELETE" => Privilege::Delete,
        "TRUNCATE" => Privilege::Truncate,
        "USAGE" | "MEMBER" => Privilege::Usage,
        "CREATE" => Privilege::Create,
        "REFERENCES" | "TRIGGER" | "CONNECT" | "TEMP" | "TEMPORARY" => Privilege::Owner,
        other if other.ends_with(" WITH GRANT OPTION") => Privilege::Owner,
        other => {
            return Err(invalid(format_args!(
                "unrecognized privilege type: \"{other}\""
            )));
        }
    })
}
