//! Users, roles, and who has which role.

use std::collections::BTreeSet;
use std::sync::Arc;

use postgres_protocol::password::scram_sha_256;
use sluicedb_catalog::{
    AccessDdl, Catalog, Identity, IdentityOptions, Password, ROOT, Role, Secret,
};

use super::{Notes, already_exists, grants, skip_or_refuse};
use crate::Result;
use crate::error::refuse;
use crate::shared::Shared;

/// What PostgreSQL calls everyone in a grant.
const EVERYONE: &str = "public";

/// The server computes them for each login to its console.
const MOST_ITERATIONS: u32 = 100_000;

pub(super) fn change(shared: &Shared, catalog: &mut Catalog, ddl: AccessDdl) -> Result<Notes> {
    match ddl {
        AccessDdl::CreateIdentity {
            name,
            if_not_exists,
            options,
        } => {
            if let Some(outcome) = name_is_taken(catalog, &name, if_not_exists) {
                return outcome;
            }
            let mut identity = Identity {
                id: shared.new_id()?,
                name,
                enabled: true,
                superuser: false,
                password: None,
                roles: BTreeSet::new(),
            };
            set_options(&mut identity, options)?;
            catalog.identities.insert(identity.id, Arc::new(identity));
        }
        AccessDdl::CreateRole {
            name,
            if_not_exists,
        } => {
            if let Some(outcome) = name_is_taken(catalog, &name, if_not_exists) {
                return outcome;
            }
            let id = shared.new_id()?;
            catalog.roles.insert(id, Arc::new(Role { id, name }));
        }
        AccessDdl::AlterIdentity { name, options } => set_options(user(catalog, &name)?, options)?,
        AccessDdl::Rename { from, to } => rename(catalog, &from, to)?,
        AccessDdl::Drop { names, if_exists } => {
            let mut notes = Vec::new();
            for name in names {
                match grantee(catalog, &name) {
                    Ok(_) if name == ROOT => return refuse(format!("\"{ROOT}\" can't be dropped")),
                    Ok(id) => remove(catalog, id, &name)?,
                    Err(unknown) => notes.extend(skip_or_refuse(unknown.to_string(), if_exists)?),
                }
            }
            return Ok(notes);
        }
        AccessDdl::Membership {
            grant,
            roles,
            members,
        } => {
            for name in &roles {
                let role = grantee(catalog, name)?;
                if !catalog.roles.contains_key(&role) {
                    return refuse(format!("\"{name}\" is a user, not a role"));
                }
                for member in &members {
                    let roles = &mut user(catalog, member)?.roles;
                    match grant {
                        true => roles.insert(role),
                        false => roles.remove(&role),
                    };
                }
            }
        }
        AccessDdl::Privileges(privileges) => grants::change(catalog, &privileges)?,
    }
    Ok(Vec::new())
}

/// The id of a user or role.
pub(super) fn grantee(catalog: &Catalog, name: &str) -> Result<u32> {
    let user = catalog.identity_named(name).map(|own| own.id);
    match user.or(catalog.role_named(name).map(|own| own.id)) {
        Some(id) => Ok(id),
        None => refuse(format!("user or role \"{name}\" does not exist")),
    }
}

fn user<'a>(catalog: &'a mut Catalog, name: &str) -> Result<&'a mut Identity> {
    let id = grantee(catalog, name)?;
    match catalog.identities.get_mut(&id) {
        Some(identity) => Ok(Arc::make_mut(identity)),
        None => refuse(format!("\"{name}\" is a role, not a user")),
    }
}

fn name_is_taken(catalog: &Catalog, name: &str, is_expected: bool) -> Option<Result<Notes>> {
    if name == EVERYONE {
        return Some(refuse(format!("the name \"{name}\" is reserved")));
    }
    let kind = match catalog.roles.contains_key(&grantee(catalog, name).ok()?) {
        true => "role",
        false => "user",
    };
    Some(already_exists(format!("{kind} \"{name}\""), is_expected))
}

fn set_options(identity: &mut Identity, options: IdentityOptions) -> Result<()> {
    identity.enabled = options.enabled.unwrap_or(identity.enabled);
    identity.superuser = options.superuser.unwrap_or(identity.superuser);
    if identity.name == ROOT && !(identity.enabled && identity.superuser) {
        return refuse(format!("\"{ROOT}\" must stay a superuser that can log in"));
    }
    if let Some(password) = options.password {
        identity.password = password.map(stored_password).transpose()?;
    }
    Ok(())
}

/// Clients such as psql send the verifier, so that the server never sees the password.
fn stored_password(given: Secret) -> Result<Password> {
    let is_md5 = |hash: &str| hash.len() == 32 && hash.bytes().all(|own| own.is_ascii_hexdigit());
    if given.0.strip_prefix("md5").is_some_and(is_md5) {
        return refuse(
            "an MD5 hash can't be a password; give its text or a SCRAM-SHA-256 verifier",
        );
    }
    let as_given = Password { verifier: given };
    match as_given.parts() {
        Some(parts) if parts.iterations > MOST_ITERATIONS => refuse(format!(
            "a verifier may have at most {MOST_ITERATIONS} iterations"
        )),
        Some(_) => Ok(as_given),
        None => Ok(Password {
            verifier: Secret(scram_sha_256(as_given.verifier.0.as_bytes())),
        }),
    }
}

fn rename(catalog: &mut Catalog, from: &str, to: String) -> Result<()> {
    let id = grantee(catalog, from)?;
    if from == ROOT {
        return refuse(format!("\"{ROOT}\" can't be renamed"));
    }
    name_is_taken(catalog, &to, false).transpose()?;
    match catalog.roles.get_mut(&id) {
        Some(role) => Arc::make_mut(role).name = to,
        None => user(catalog, from)?.name = to,
    }
    Ok(())
}

/// Removes a user or role, with all that it has been granted.
fn remove(catalog: &mut Catalog, id: u32, name: &str) -> Result<()> {
    let relations = catalog.relations().map(|own| (own.id, own.full_name()));
    let schemas = (catalog.namespaces.values()).map(|own| (own.id, format!("schema {}", own.name)));
    let owned = (relations.chain(schemas)).filter(|(object, _)| catalog.owner_of(*object) == id);
    let owned: Vec<String> = owned.map(|(_, name)| name).collect();
    if !owned.is_empty() {
        return refuse(format!(
            "can't drop \"{name}\", because it owns these: {}; drop them, or use ALTER … OWNER TO",
            owned.join(", ")
        ));
    }
    catalog.identities.remove(&id);
    catalog.roles.remove(&id);
    for member in catalog.identities.values_mut() {
        Arc::make_mut(member).roles.remove(&id);
    }
    catalog.grants.retain(|_, grant| {
        Arc::make_mut(grant).privileges.remove(&id);
        !grant.privileges.is_empty()
    });
    Ok(())
}
