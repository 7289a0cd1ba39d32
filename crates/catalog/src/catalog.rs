use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use sluicedb_rows::Column;

use crate::{
    DEFAULT_NAMESPACE, Grant, Identity, Mode, Name, Namespace, ObjectKind, PlainView, ROOT,
    ROOT_ID, Role, SavedQuery, Sink, Source, Table, View,
};

/// All definitions at one moment, by id.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Catalog {
    /// No id from this one on has been used.
    pub next_id: u32,
    /// The schemas. A source is a namespace too, but is not among these.
    pub namespaces: BTreeMap<u32, Arc<Namespace>>,
    /// Our own tables, of every kind.
    pub tables: BTreeMap<u32, Arc<Table>>,
    /// The sources.
    pub sources: BTreeMap<u32, Arc<Source>>,
    /// The sinks, by the ids of their views.
    pub sinks: BTreeMap<u32, Arc<Sink>>,
    /// The materialized views, the replacements that are being filled, indexes that are copies, and
    /// the queries of sinks.
    pub views: BTreeMap<u32, Arc<View>>,
    /// The ordinary views.
    pub plain_views: BTreeMap<u32, Arc<PlainView>>,
    /// The users.
    pub identities: BTreeMap<u32, Arc<Identity>>,
    /// The roles.
    pub roles: BTreeMap<u32, Arc<Role>>,
    /// What has been granted, by the id of the object.
    pub grants: BTreeMap<u32, Arc<Grant>>,
}

impl Default for Catalog {
    /// That of a new database: the default namespace, root, and the built-in tables.
    fn default() -> Self {
        let public = Namespace {
            id: 0,
            name: DEFAULT_NAMESPACE.to_owned(),
        };
        let root = Identity {
            id: ROOT_ID,
            name: ROOT.to_owned(),
            enabled: true,
            superuser: true,
            password: None,
            roles: BTreeSet::new(),
        };
        Self {
            next_id: 2,
            namespaces: BTreeMap::from([(public.id, Arc::new(public))]),
            tables: [Table::clock(), Table::watermarks()]
                .map(|table| (table.id, Arc::new(table)))
                .into(),
            sources: BTreeMap::new(),
            sinks: BTreeMap::new(),
            views: BTreeMap::new(),
            plain_views: BTreeMap::new(),
            identities: BTreeMap::from([(root.id, Arc::new(root))]),
            roles: BTreeMap::new(),
            grants: BTreeMap::new(),
        }
    }
}

/// Something that a query can read.
#[derive(Clone, Copy, Debug)]
pub struct Relation<'a> {
    /// Its id.
    pub id: u32,
    /// Its namespace.
    pub namespace: &'a str,
    /// Its name.
    pub name: &'a str,
    /// Its columns.
    pub columns: &'a [Column],
    /// Why it is no longer kept current.
    pub stopped: Option<&'a str>,
    /// What writes it.
    pub holder: Holder<'a>,
}

/// The definition behind a relation.
#[derive(Clone, Copy, Debug)]
pub enum Holder<'a> {
    /// It is one of our own tables.
    Table(&'a Arc<Table>),
    /// It is our copy of one of this source's tables.
    Source(&'a Source),
    /// It is a materialized view.
    View(&'a View),
    /// It is an ordinary view, which nothing writes.
    PlainView(&'a PlainView),
}

impl<'a> Relation<'a> {
    /// The name by which a query finds it.
    pub fn full_name(&self) -> String {
        full_name(self.namespace, self.name)
    }

    /// The positions of the columns by which its rows can be found without a scan.
    pub fn key(&self) -> &'a [usize] {
        match self.holder {
            Holder::Table(table) => table.key(),
            Holder::Source(_) => self.source_key().map_or(&[], |own| &own.columns),
            Holder::PlainView(_) => &[],
            Holder::View(view) => &view.key,
        }
    }

    /// None unless it is a source's table that has one.
    pub fn source_key(&self) -> Option<&'a crate::SourceKey> {
        let Holder::Source(source) = self.holder else {
            return None;
        };
        let table = source.tables.values().find(|own| own.id == self.id)?;
        table.declaration.as_ref()?.key.as_ref()
    }

    /// The kind by which statements name it. That of a source's table is `Source`.
    pub fn kind(&self) -> ObjectKind {
        match self.holder {
            Holder::Table(table) => table.object_kind(),
            Holder::Source(_) => ObjectKind::Source,
            Holder::View(view) => view.kind(),
            Holder::PlainView(_) => ObjectKind::PlainView,
        }
    }

    /// Whether epochs change it, not commits.
    pub fn is_deferred(&self) -> bool {
        match self.holder {
            Holder::Table(_) | Holder::PlainView(_) => false,
            Holder::Source(_) => true,
            Holder::View(view) => view.mode == Mode::Deferred,
        }
    }

    /// Whether it holds a source's watermark. Plans read it, and no statement names it.
    pub fn is_watermark(&self) -> bool {
        matches!(self.holder, Holder::Source(own) if own.watermark_relation() == Some(self.id))
    }

    /// Whether each of its stored rows stands for a batch.
    pub fn holds_batches(&self) -> bool {
        matches!(self.holder, Holder::Source(own) if own.stores_batches) && !self.is_watermark()
    }

    /// The query that defines it, if it is a view of either kind.
    pub fn query(&self) -> Option<&'a SavedQuery> {
        match self.holder {
            Holder::View(view) => Some(&view.query),
            Holder::PlainView(view) => Some(&view.query),
            Holder::Table(_) | Holder::Source(_) => None,
        }
    }

    pub(crate) fn of_table(table: &'a Arc<Table>) -> Self {
        Self {
            id: table.id,
            namespace: &table.namespace,
            name: &table.name,
            columns: &table.columns,
            stopped: None,
            holder: Holder::Table(table),
        }
    }

    fn of_plain_view(view: &'a Arc<PlainView>) -> Self {
        Self {
            id: view.id,
            namespace: &view.namespace,
            name: &view.name,
            columns: &view.columns,
            stopped: None,
            holder: Holder::PlainView(view),
        }
    }

    fn of_view(view: &'a Arc<View>) -> Self {
        Self {
            id: view.id,
            namespace: &view.namespace,
            name: &view.name,
            columns: &view.columns,
            stopped: view.stopped.as_deref(),
            holder: Holder::View(view),
        }
    }
}

pub(crate) fn full_name(namespace: &str, name: &str) -> String {
    match namespace {
        DEFAULT_NAMESPACE => name.to_owned(),
        _ => format!("{namespace}.{name}"),
    }
}

impl Catalog {
    /// The source of a name.
    pub fn source_named(&self, name: &str) -> Option<&Arc<Source>> {
        self.sources.values().find(|source| source.name == name)
    }

    /// The sources that are namespaces.
    pub fn source_namespaces(&self) -> impl Iterator<Item = &Arc<Source>> {
        self.sources.values().filter(|source| !source.is_table)
    }

    /// The view of the sink of a name.
    pub fn sink_named(&self, name: &str) -> Option<&Arc<View>> {
        (self.views.values()).find(|view| view.is_sink && view.name == name)
    }

    /// The schema of a name.
    pub fn namespace_named(&self, name: &str) -> Option<&Arc<Namespace>> {
        self.namespaces.values().find(|found| found.name == name)
    }

    /// The user of a name.
    pub fn identity_named(&self, name: &str) -> Option<&Arc<Identity>> {
        self.identities.values().find(|found| found.name == name)
    }

    /// The role of a name.
    pub fn role_named(&self, name: &str) -> Option<&Arc<Role>> {
        self.roles.values().find(|role| role.name == name)
    }

    /// The table or view of exactly this name.
    pub fn relation_named(&self, name: &Name) -> Option<Relation<'_>> {
        self.relations()
            .find(|found| found.name == name.name && found.namespace == name.namespace())
    }

    /// Our own tables but the built-in ones, then those of sources, then all views.
    pub fn relations(&self) -> impl Iterator<Item = Relation<'_>> {
        (self
            .tables
            .values()
            .filter(|table| !table.is_built_in())
            .map(Relation::of_table))
        .chain(self.source_tables().filter(|own| !own.is_watermark()))
        .chain(self.named_views().map(Relation::of_view))
        .chain(self.plain_views.values().map(Relation::of_plain_view))
    }

    /// The table or view of an id.
    pub fn relation(&self, id: u32) -> Option<Relation<'_>> {
        (self.tables.get(&id).map(Relation::of_table))
            .or_else(|| self.views.get(&id).map(Relation::of_view))
            .or_else(|| self.plain_views.get(&id).map(Relation::of_plain_view))
            .or_else(|| self.source_tables().find(|relation| relation.id == id))
    }

    /// The materialized views that statements can name.
    pub fn named_views(&self) -> impl Iterator<Item = &Arc<View>> {
        self.views
            .values()
            .filter(|view| view.replaces().is_none() && view.kind() == ObjectKind::View)
    }

    /// The view that is being filled. Others wait their turn, in the order of their creation.
    pub fn building(&self) -> Option<&Arc<View>> {
        self.views.values().find(|view| view.building.is_some())
    }

    /// All views, each after those that it reads.
    pub fn views_in_order(&self) -> Vec<&Arc<View>> {
        let mut ordered: Vec<&Arc<View>> = self.views.values().collect();
        let reads_newer = |view: &&Arc<View>| {
            view.upstream()
                .any(|id| id > view.id && self.views.contains_key(&id))
        };
        // Only a replace can bring that about.
        if ordered.iter().any(reads_newer) {
            ordered.sort_by_cached_key(|view| self.upstream_of(view.id).len());
        }
        ordered
    }

    /// The views that read any of the given relations, directly or not, each after those it reads.
    pub fn dependents(&self, relations: impl IntoIterator<Item = u32>) -> Vec<&View> {
        let mut reached: BTreeSet<u32> = relations.into_iter().collect();
        let mut dependents = Vec::new();
        for view in self.views_in_order() {
            if view.reads.keys().any(|id| reached.contains(id)) {
                reached.insert(view.id);
                dependents.push(&**view);
            }
        }
        dependents
    }

    /// The views of both kinds that read or name any of the given relations, directly or not. It
    /// leaves out indexes.
    pub fn users_of(&self, relations: impl IntoIterator<Item = u32>) -> Vec<Relation<'_>> {
        let mut reached: BTreeSet<u32> = relations.into_iter().collect();
        let mut others: Vec<_> = (self.views.values().filter(|view| view.index_of.is_none()))
            .map(Relation::of_view)
            .chain(self.plain_views.values().map(Relation::of_plain_view))
            .filter(|view| !reached.contains(&view.id))
            .collect();
        let mut users = Vec::new();
        loop {
            let uses = |view: &mut Relation<'_>| {
                let reads = self
                    .views
                    .get(&view.id)
                    .into_iter()
                    .flat_map(|own| own.reads.keys());
                let named = view.query().into_iter().flat_map(|own| own.named.keys());
                reads.chain(named).any(|id| reached.contains(id))
            };
            let found: Vec<_> = others.extract_if(.., uses).collect();
            if found.is_empty() {
                return users;
            }
            reached.extend(found.iter().map(|view| view.id));
            users.extend(found);
        }
    }

    /// Whether a view reads the relation itself.
    pub fn is_read(&self, relation: u32) -> bool {
        self.views
            .values()
            .any(|view| view.reads.contains_key(&relation))
    }

    /// Has the queries that name a table follow it to its new id.
    pub fn renumber_in_queries(&mut self, from: u32, to: u32) {
        let renumber = |query: &mut SavedQuery| {
            let named = query.named.remove(&from);
            query.named.extend(named.map(|named| (to, named)));
        };
        for view in self
            .views
            .values_mut()
            .filter(|own| own.query.named.contains_key(&from))
        {
            renumber(&mut Arc::make_mut(view).query);
        }
        for view in self.plain_views.values_mut() {
            renumber(&mut Arc::make_mut(view).query);
        }
    }

    /// A view and all views beneath it, each after those that it reads.
    pub fn with_views_beneath(&self, id: u32) -> Vec<&View> {
        let reached = self.upstream_of(id);
        let ordered = self.views_in_order().into_iter();
        ordered
            .filter(|view| reached.contains(&view.id))
            .map(Arc::as_ref)
            .collect()
    }

    /// A relation and all that comes before it.
    fn upstream_of(&self, id: u32) -> BTreeSet<u32> {
        let (mut reached, mut unseen) = (BTreeSet::new(), vec![id]);
        while let Some(id) = unseen.pop() {
            if reached.insert(id) {
                unseen.extend(
                    self.views
                        .get(&id)
                        .into_iter()
                        .flat_map(|view| view.upstream()),
                );
            }
        }
        reached
    }

    /// These definitions, with what only epochs find out as it is in `followed`: the tables of
    /// sources, and which views have stopped.
    pub fn with_findings_of(&self, followed: &Self) -> Self {
        let mut catalog = self.clone();
        for (id, source) in &mut catalog.sources {
            if let Some(found) = followed.sources.get(id) {
                let source = Arc::make_mut(source);
                (source.tables, source.resyncs_done) = (found.tables.clone(), found.resyncs_done);
            }
        }
        for (id, view) in &mut catalog.views {
            let found = followed
                .views
                .get(id)
                .filter(|found| found.failures_id == view.failures_id);
            if let Some(found) = found.filter(|found| found.stopped.is_some()) {
                Arc::make_mut(view).stopped = found.stopped.clone();
            }
        }
        catalog
    }

    fn source_tables(&self) -> impl Iterator<Item = Relation<'_>> {
        self.sources.values().flat_map(|source| {
            source.tables.values().filter_map(|table| {
                let declaration = table.declaration.as_ref()?;
                Some(Relation {
                    id: table.id,
                    namespace: source.namespace(),
                    name: &declaration.name,
                    columns: &declaration.columns,
                    stopped: declaration.stopped.as_deref(),
                    holder: Holder::Source(source),
                })
            })
        })
    }
}
