//! What a user may do, by the grants of one catalog.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::{Catalog, DEFAULT_NAMESPACE, Grant, Privilege, ROOT_ID, Relation, View};

impl Catalog {
    /// The id of the schema or source of a name.
    pub fn namespace_id(&self, name: &str) -> Option<u32> {
        let schema = self.namespace_named(name).map(|own| own.id);
        schema.or_else(|| Some(self.source_namespaces().find(|own| own.name == name)?.id))
    }

    /// The name of a user or role.
    pub fn grantee_name(&self, id: u32) -> Option<&str> {
        let user = self.identities.get(&id).map(|own| own.name.as_str());
        user.or_else(|| Some(&self.roles.get(&id)?.name))
    }

    /// The user or role that owns an object. What nobody else owns is root's.
    pub fn owner_of(&self, object: u32) -> u32 {
        let mut held = (self.grants.get(&object).into_iter()).flat_map(|own| &own.privileges);
        let owner = held.find(|(_, own)| own.contains(&Privilege::Owner));
        owner.map_or(ROOT_ID, |(id, _)| *id)
    }

    /// Hands an object to a user or role.
    pub fn set_owner(&mut self, object: u32, owner: u32) {
        let old = self.grants.remove(&object);
        let mut privileges = old.map(|own| own.privileges.clone()).unwrap_or_default();
        privileges.retain(|_, held| {
            held.remove(&Privilege::Owner);
            !held.is_empty()
        });
        if owner != ROOT_ID {
            (privileges.entry(owner).or_default()).insert(Privilege::Owner);
        }
        if !privileges.is_empty() {
            let id = object;
            self.grants.insert(id, Arc::new(Grant { id, privileges }));
        }
    }

    /// Whether a user needs no grants.
    pub fn is_superuser(&self, user: u32) -> bool {
        self.identities.get(&user).is_some_and(|own| own.superuser)
    }

    /// Whether a user or role has a privilege, itself or through a role. An owner has them all.
    pub fn holds(&self, grantee: u32, object: u32, privilege: Privilege) -> bool {
        self.holds_any(grantee, object, |held| {
            held.contains(&privilege) || held.contains(&Privilege::Owner)
        })
    }

    /// Whether a user may name what is in a schema or source. As in PostgreSQL, all may in `public`.
    pub fn may_use(&self, user: u32, namespace: &str) -> bool {
        namespace == DEFAULT_NAMESPACE
            || (self.namespace_id(namespace))
                .is_some_and(|id| self.holds(user, id, Privilege::Usage))
    }

    /// Whether a user may name a relation, and has any privilege on it.
    pub fn may_see(&self, user: u32, relation: &Relation<'_>) -> bool {
        self.holds_any(user, relation.id, |_| true) && self.may_use(user, relation.namespace)
    }

    /// Only the definitions that a user may know of.
    pub fn seen_by(self: &Arc<Self>, user: u32) -> Arc<Self> {
        if self.is_superuser(user) {
            return self.clone();
        }
        let visible = self.relations().filter(|own| self.may_see(user, own));
        let visible: BTreeSet<u32> = visible.map(|own| own.id).collect();
        let grantees: BTreeSet<u32> = self.with_roles(user).collect();
        let mut seen = Self::clone(self);
        (seen.namespaces).retain(|_, own| self.may_use(user, &own.name));
        (seen.sources).retain(|_, own| match own.is_table {
            true => own.tables.values().any(|table| visible.contains(&table.id)),
            false => self.may_use(user, &own.name),
        });
        seen.sinks.clear();
        for source in seen.sources.values_mut().map(Arc::make_mut) {
            source.options.clear();
            source.tables.retain(|_, own| visible.contains(&own.id));
        }
        let named = |view: &View| view.replaces().or(view.index_of).unwrap_or(view.id);
        seen.views.retain(|_, view| visible.contains(&named(view)));
        seen.tables.retain(|id, _| visible.contains(id));
        seen.plain_views.retain(|id, _| visible.contains(id));
        seen.identities.retain(|id, _| grantees.contains(id));
        seen.roles.retain(|id, _| grantees.contains(id));
        for grant in seen.grants.values_mut().map(Arc::make_mut) {
            grant.privileges.retain(|id, _| grantees.contains(id));
        }
        Arc::new(seen)
    }

    fn with_roles(&self, grantee: u32) -> impl Iterator<Item = u32> {
        let roles = (self.identities.get(&grantee).into_iter()).flat_map(|own| &own.roles);
        roles.copied().chain([grantee])
    }

    fn holds_any(
        &self,
        grantee: u32,
        object: u32,
        is_enough: impl Fn(&BTreeSet<Privilege>) -> bool,
    ) -> bool {
        let suffices = |grant: &Arc<Grant>| {
            (self.with_roles(grantee)).any(|id| grant.privileges.get(&id).is_some_and(&is_enough))
        };
        self.is_superuser(grantee) || self.grants.get(&object).is_some_and(suffices)
    }
}
