//! What the statements that have no plan ask of a user who is no superuser.

use sluicedb_catalog::Privilege::{self, Create, Insert, Owner, Select, Truncate};
use sluicedb_catalog::{
    AccessDdl, Alteration, Ddl, GrantTarget, IdentityOptions, Name, NewColumn, ObjectKind,
};
use sluicedb_sql::{ArchiveChange, ArchiveStatement, CreateView, Statement};

use super::{Rights, denied};
use crate::Result;

fn only_superuser(action: &str) -> Result<()> {
    Err(denied(format_args!(
        "permission denied: only a superuser may {action}"
    )))
}

/// Any other option of an archive may say where it is kept.
fn check_archive_options<'a>(mut options: impl Iterator<Item = &'a String>) -> Result<()> {
    match options.all(|option| option == "retention") {
        true => Ok(()),
        false => only_superuser("say where an archive is kept"),
    }
}

impl Rights<'_> {
    /// What a query reads is checked once it has been planned.
    pub(crate) fn check_statement(self, statement: &Statement) -> Result<()> {
        match statement {
            Statement::CreateSource { .. }
            | Statement::AlterSource { .. }
            | Statement::ResyncSource { .. } => only_superuser("create or change a source"),
            Statement::CreateSink { .. } | Statement::AlterSink { .. } => {
                only_superuser("create or change a sink")
            }
            Statement::Backup { .. } | Statement::HoldJournal { .. } => {
                only_superuser("take a backup")
            }
            Statement::CopyFile { .. } => only_superuser("name a file; use STDIN or STDOUT"),
            Statement::CreateView(view)
            | Statement::CreatePlainView(view)
            | Statement::ExplainNewView(view) => self.check_view(view),
            Statement::Verify(name) | Statement::ExplainView(name) => self.on(name, Select),
            Statement::Ddl { ddl, .. } => self.check_ddl(ddl),
            Statement::Archive(statement) => self.check_archive(statement),
            Statement::Query(_)
            | Statement::Write(_)
            | Statement::Subscribe { .. }
            | Statement::Client(_)
            | Statement::Configure { .. }
            | Statement::ResetAll
            | Statement::Show(_)
            | Statement::Set { .. }
            | Statement::SetTransaction { .. }
            | Statement::Nothing(_)
            | Statement::Flush
            | Statement::Begin { .. }
            | Statement::Commit
            | Statement::Rollback
            | Statement::Savepoint(_)
            | Statement::Release(_)
            | Statement::RollbackTo(_) => Ok(()),
        }
    }

    /// A transactional view can fail those who write to what it reads.
    pub(crate) fn check_transactional(self, mut read: impl Iterator<Item = u32>) -> Result<()> {
        read.try_for_each(|id| self.require(id, Owner))
            .map_err(|cause| denied(format_args!("{cause}, for a transactional view to read it")))
    }

    pub(crate) fn check_view(self, view: &CreateView) -> Result<()> {
        self.on_schema(view.name.namespace(), Create)?;
        match view.or_replace {
            true => self.on(&view.name, Owner),
            false => Ok(()),
        }
    }

    pub(crate) fn check_ddl(self, ddl: &Ddl) -> Result<()> {
        match ddl {
            Ddl::CreateNamespace { .. } => only_superuser("create a schema"),
            Ddl::CreateTable(table) => {
                self.on_schema(table.name.namespace(), Create)?;
                (table.columns.iter()).try_for_each(|column| self.check_column(column))
            }
            Ddl::CreateIndex(index) => self
                .on(&index.relation, Owner)
                .and(self.on(&index.relation, Select)),
            Ddl::Alter {
                kind,
                name,
                alterations,
                ..
            } => {
                self.owns(*kind, name)?;
                alterations.iter().try_for_each(|own| match own {
                    Alteration::Owner(_) => only_superuser("change an owner"),
                    Alteration::AddColumn { column, .. } => self.check_column(column),
                    _ => Ok(()),
                })
            }
            Ddl::Drop { kind, names, .. } => {
                names.iter().try_for_each(|name| self.owns(*kind, name))
            }
            Ddl::Truncate { names, .. } => {
                names.iter().try_for_each(|name| self.on(name, Truncate))
            }
            Ddl::CancelBuild(name) => self.on(name, Owner),
            Ddl::Access(change) => self.check_access(change),
        }
    }

    fn check_column(self, column: &NewColumn) -> Result<()> {
        (column.dictionary.iter())
            .try_for_each(|name| self.on(name, Select).and(self.on(name, Insert)))
    }

    fn check_access(self, change: &AccessDdl) -> Result<()> {
        match change {
            AccessDdl::AlterIdentity {
                name,
                options:
                    IdentityOptions {
                        enabled: None,
                        superuser: None,
                        password: _,
                    },
            } if self.catalog.grantee_name(self.user) == Some(name) => Ok(()),
            AccessDdl::Privileges(request) => match &request.target {
                GrantTarget::Relations(names) => {
                    names.iter().try_for_each(|name| self.on(name, Owner))
                }
                GrantTarget::Namespaces(names) => names
                    .iter()
                    .try_for_each(|name| self.on_schema(name, Owner)),
                GrantTarget::RelationsIn(names) => (self.catalog.relations())
                    .filter(|own| names.iter().any(|name| name == own.namespace))
                    .try_for_each(|own| self.require(own.id, Owner)),
            },
            _ => only_superuser("manage users and roles"),
        }
    }

    fn check_archive(self, statement: &ArchiveStatement) -> Result<()> {
        match statement {
            ArchiveStatement::Create(new, _) => {
                self.on_schema(new.name.namespace(), Create)?;
                check_archive_options(new.options.keys())
            }
            ArchiveStatement::CreateRollup(new, source, _) => {
                self.on_schema(new.name.namespace(), Create)?;
                self.on(source, Owner)
            }
            ArchiveStatement::Alter { name, change, .. } => {
                self.on(name, Owner)?;
                match change {
                    ArchiveChange::Set(options) => check_archive_options(options.keys()),
                    _ => Ok(()),
                }
            }
            ArchiveStatement::Vacuum(names) if names.is_empty() => {
                only_superuser("vacuum without naming what")
            }
            ArchiveStatement::Vacuum(names) => {
                names.iter().try_for_each(|name| self.on(name, Owner))
            }
        }
    }

    fn owns(self, kind: ObjectKind, name: &Name) -> Result<()> {
        match kind {
            ObjectKind::Source => only_superuser("change or drop a source"),
            ObjectKind::Sink => only_superuser("change or drop a sink"),
            ObjectKind::Namespace => self.on_schema(&name.name, Owner),
            _ => self.on(name, Owner),
        }
    }

    /// An index stands for its relation.
    fn on(self, name: &Name, privilege: Privilege) -> Result<()> {
        let relation = self.catalog.relation_named(name).map(|own| own.id);
        let index = || self.catalog.index_named(name).map(|own| own.relation);
        match relation.or_else(index) {
            // It has outlived a table of its source.
            Some(id) if self.catalog.relation(id).is_none() => only_superuser("change this index"),
            Some(id) => self.require(id, privilege),
            // Some statements take a name in any case.
            None => (self.catalog.relations())
                .filter(|own| {
                    own.namespace == name.namespace()
                        && own.name.to_lowercase() == name.name.to_lowercase()
                })
                .try_for_each(|own| self.require(own.id, privilege)),
        }
    }

    fn on_schema(self, name: &str, privilege: Privilege) -> Result<()> {
        match self.catalog.namespace_id(name) {
            Some(id) if !self.catalog.holds(self.user, id, privilege) => {
                Err(denied(match privilege {
                    Owner => format!("must be owner of schema {name}"),
                    _ => format!("permission denied for schema {name}: it takes {privilege}"),
                }))
            }
            _ => Ok(()),
        }
    }
}
