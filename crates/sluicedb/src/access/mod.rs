//! What a server's user may run. A connection of the embedding program is never checked.

mod definitions;

use std::collections::BTreeSet;
use std::fmt;

use sluicedb_catalog::Privilege::{self, Owner, Select};
use sluicedb_catalog::{CLOCK, Catalog, ObjectKind, Relation, WATERMARKS};

use crate::{Error, ErrorKind, Result};

/// Stands for why a view fails, since that quotes its input.
pub(crate) const HIDDEN_CAUSE: &str = "the cause is shown to those who may read the view";

/// One user, under one catalog. What that does not hold is passed over: the statement will miss it.
#[derive(Clone, Copy)]
pub(crate) struct Rights<'a> {
    catalog: &'a Catalog,
    user: u32,
}

fn denied(message: impl fmt::Display) -> Error {
    Error::new(ErrorKind::Denied, message)
}

fn called(relation: &Relation<'_>) -> String {
    let kind = match relation.kind() {
        ObjectKind::Source => ObjectKind::Table,
        kind => kind,
    };
    format!("{kind} {}", relation.full_name())
}

impl<'a> Rights<'a> {
    /// None for a superuser, who needs no check.
    pub(crate) fn of(catalog: &'a Catalog, user: u32) -> Result<Option<Self>> {
        match catalog.identities.get(&user).filter(|own| own.enabled) {
            Some(identity) => Ok((!identity.superuser).then_some(Self { catalog, user })),
            None => Err(denied("permission denied: this user can no longer log in")),
        }
    }

    /// Why the user may not even name a relation.
    pub(crate) fn denial(self, id: u32) -> Option<String> {
        let relation = self.catalog.relation(id).filter(|_| id != CLOCK)?;
        if id != WATERMARKS && !self.catalog.may_use(self.user, relation.namespace) {
            return Some(format!(
                "permission denied for schema {}",
                relation.namespace
            ));
        }
        (!self.catalog.may_see(self.user, &relation))
            .then(|| format!("permission denied for {}", called(&relation)))
    }

    pub(crate) fn require(self, id: u32, privilege: Privilege) -> Result<()> {
        if let Some(denial) = self.denial(id) {
            return Err(denied(denial));
        }
        match self.catalog.relation(id).filter(|_| id != CLOCK) {
            Some(relation) if !self.catalog.holds(self.user, id, privilege) => {
                Err(denied(match privilege {
                    Owner => format!("must be owner of {}", called(&relation)),
                    _ => format!(
                        "permission denied for {}: it takes {privilege}",
                        called(&relation)
                    ),
                }))
            }
            Some(view) if privilege == Select => self.check_beneath(view),
            _ => Ok(()),
        }
    }

    pub(crate) fn require_all(
        self,
        needed: impl IntoIterator<Item = (u32, Privilege)>,
    ) -> Result<()> {
        (needed.into_iter()).try_for_each(|(id, privilege)| self.require(id, privilege))
    }

    /// A view shows only what its owner may read, now and not just when it was created.
    fn check_beneath(self, top: Relation<'a>) -> Result<()> {
        let (mut unseen, mut seen) = (vec![top], BTreeSet::new());
        while let Some(view) = unseen.pop() {
            let owner = self.catalog.owner_of(view.id);
            let named = view.query().into_iter().flat_map(|own| own.named.keys());
            for input in named.filter_map(|&id| self.catalog.relation(id)) {
                let may_read = self.catalog.is_superuser(owner)
                    || self.catalog.holds(owner, input.id, Select)
                        && self.catalog.may_use(owner, input.namespace);
                if !may_read && input.id != CLOCK {
                    return Err(denied(format_args!(
                        "permission denied for {}: the owner of {} may not read {}",
                        called(&top),
                        view.full_name(),
                        input.full_name()
                    )));
                }
                unseen.extend(seen.insert(input.id).then_some(input));
            }
        }
        Ok(())
    }
}
