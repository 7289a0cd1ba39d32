//! Users, roles and grants.

use datafusion::sql::sqlparser::parser::Parser;
use sluicedb_catalog::{AccessDdl, GrantTarget, IdentityOptions, Privilege, Privileges, Secret};

use super::definitions::cascades;
use super::words::{
    Parsed, accept, choose, expect, expected, is_at_end, is_next, list, name, next_span,
    plain_name, refuse_next, string, unsupported,
};
use crate::Error;

const PRIVILEGES: [(&str, Privilege); 7] = [
    ("SELECT", Privilege::Select),
    ("INSERT", Privilege::Insert),
    ("UPDATE", Privilege::Update),
    ("DELETE", Privilege::Delete),
    ("TRUNCATE", Privilege::Truncate),
    ("USAGE", Privilege::Usage),
    ("CREATE", Privilege::Create),
];

/// PostgreSQL's other options of a role.
const OTHER_OPTIONS: [&str; 14] = [
    "CREATEDB",
    "NOCREATEDB",
    "CREATEROLE",
    "NOCREATEROLE",
    "INHERIT",
    "NOINHERIT",
    "REPLICATION",
    "BYPASSRLS",
    "CONNECTION LIMIT",
    "VALID UNTIL",
    "IN ROLE",
    "ADMIN",
    "SET",
    "RESET",
];

/// The statement with what it is called, if it is one of these.
pub(super) fn statement(parser: &mut Parser) -> Parsed<Option<(&'static str, AccessDdl)>> {
    let statement =
        if let Some(is_user) = choose(parser, &[("CREATE USER", true), ("CREATE ROLE", false)]) {
            ("CREATE ROLE", create(parser, is_user)?)
        } else if accept(parser, "ALTER USER") || accept(parser, "ALTER ROLE") {
            ("ALTER ROLE", alter(parser)?)
        } else if accept(parser, "DROP USER") || accept(parser, "DROP ROLE") {
            let if_exists = accept(parser, "IF EXISTS");
            let names = list(parser, plain_name)?;
            ("DROP ROLE", AccessDdl::Drop { names, if_exists })
        } else if accept(parser, "GRANT") {
            ("GRANT", grant(parser, true)?)
        } else if accept(parser, "REVOKE") {
            ("REVOKE", grant(parser, false)?)
        } else {
            return Ok(None);
        };
    Ok(Some(statement))
}

fn create(parser: &mut Parser, is_user: bool) -> Parsed<AccessDdl> {
    let if_not_exists = accept(parser, "IF NOT EXISTS");
    let (name, mut options) = (plain_name(parser)?, options(parser)?);
    if !is_user {
        let is_plain = options.enabled != Some(true) && options.superuser != Some(true);
        if is_plain && !matches!(options.password, Some(Some(_))) {
            return Ok(AccessDdl::CreateRole {
                name,
                if_not_exists,
            });
        }
        options.enabled.get_or_insert(false);
    }
    Ok(AccessDdl::CreateIdentity {
        name,
        if_not_exists,
        options,
    })
}

fn alter(parser: &mut Parser) -> Parsed<AccessDdl> {
    let name = plain_name(parser)?;
    if accept(parser, "RENAME TO") {
        let to = plain_name(parser)?;
        return Ok(AccessDdl::Rename { from: name, to });
    }
    let options = options(parser)?;
    Ok(AccessDdl::AlterIdentity { name, options })
}

/// Its errors do not say what they found, which may be a password.
fn options(parser: &mut Parser) -> Parsed<IdentityOptions> {
    let mut options = IdentityOptions::default();
    accept(parser, "WITH");
    while !is_at_end(parser) {
        refuse_next(parser, &OTHER_OPTIONS)?;
        if let Some(enabled) = choose(parser, &[("LOGIN", true), ("NOLOGIN", false)]) {
            options.enabled = Some(enabled);
        } else if let Some(superuser) =
            choose(parser, &[("SUPERUSER", true), ("NOSUPERUSER", false)])
        {
            options.superuser = Some(superuser);
        } else if accept(parser, "PASSWORD NULL") {
            options.password = Some(None);
        } else if (accept(parser, "PASSWORD") || accept(parser, "ENCRYPTED PASSWORD"))
            && let Some(password) = string(parser)
        {
            // As in PostgreSQL, an empty one is none.
            options.password = Some((!password.is_empty()).then_some(Secret(password)));
        } else {
            let message =
                "expected [NO]LOGIN, [NO]SUPERUSER, or PASSWORD and a text in single quotes";
            return Err(Error::syntax(message, next_span(parser).start).into());
        }
    }
    Ok(options)
}

fn grant(parser: &mut Parser, grant: bool) -> Parsed<AccessDdl> {
    refuse_next(parser, &["GRANT OPTION FOR", "ADMIN OPTION FOR"])?;
    let privileges = if accept(parser, "ALL PRIVILEGES") || accept(parser, "ALL") {
        None
    } else if PRIVILEGES.iter().any(|(word, _)| is_next(parser, word)) {
        Some(list(parser, privilege)?)
    } else {
        refuse_next(parser, &["REFERENCES", "TRIGGER", "CONNECT", "EXECUTE"])?;
        let (roles, members) = (list(parser, plain_name)?, grantees(parser, grant)?);
        return Ok(AccessDdl::Membership {
            grant,
            roles,
            members,
        });
    };
    expect(parser, "ON")?;
    let target = if accept(parser, "ALL TABLES IN SCHEMA") {
        GrantTarget::RelationsIn(list(parser, plain_name)?)
    } else if accept(parser, "SCHEMA") {
        GrantTarget::Namespaces(list(parser, plain_name)?)
    } else {
        accept(parser, "TABLE");
        GrantTarget::Relations(list(parser, name)?)
    };
    Ok(AccessDdl::Privileges(Privileges {
        grant,
        privileges,
        target,
        grantees: grantees(parser, grant)?,
    }))
}

fn privilege(parser: &mut Parser) -> Parsed<Privilege> {
    choose(parser, &PRIVILEGES).map_or_else(|| expected(parser, "a privilege such as SELECT"), Ok)
}

fn grantees(parser: &mut Parser, grant: bool) -> Parsed<Vec<String>> {
    expect(parser, if grant { "TO" } else { "FROM" })?;
    let grantees = list(parser, |parser| match is_next(parser, "PUBLIC") {
        true => unsupported(parser, "a grant to PUBLIC"),
        false => plain_name(parser),
    })?;
    refuse_next(
        parser,
        &["WITH GRANT OPTION", "WITH ADMIN OPTION", "GRANTED BY"],
    )?;
    if !grant {
        cascades(parser);
    }
    Ok(grantees)
}
