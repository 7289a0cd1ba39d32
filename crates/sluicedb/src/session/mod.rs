//! The state of one connection, and what each statement does to it. Everything here may block.

mod archives;
mod block;
mod configure;
mod connectors;
mod control;
mod copy;
mod define;
mod guest;
mod read;
mod verify;
mod views;
mod write;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use sluicedb_runtime::{Parallelism, Transaction};
use sluicedb_sql::{Inputs, Script, Statement as Parsed};

use self::block::Block;
pub(crate) use self::block::{Failure, Guard};
pub(crate) use self::guest::Warden;
pub(crate) use self::write::table_name;
use crate::backend::Backend;
use crate::relations::Visible;
use crate::rows::Batches;
use crate::settings::Settings;
use crate::statement::Plan;
use crate::subscription::Feed;
use crate::{Done, Error, ErrorKind, Result, Sql, Statement, Value, backup};

/// How many texts with parameters a connection keeps prepared.
const RECENT_STATEMENTS: usize = 64;

pub(crate) struct Session {
    pub(crate) base_dir: PathBuf,
    block: Option<Block>,
    recent: HashMap<String, Statement>,
    /// The commit that every read has to cover.
    seen_version: u64,
    parallelism: Parallelism,
    /// As of the last commit.
    settings: Arc<Settings>,
    /// Last, since it must outlive the snapshot.
    backend: Arc<Backend>,
}

/// What the caller can take. A statement that gives something else is not run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Wanted {
    Anything,
    Rows,
    Feed,
    /// Anything that ends.
    NoFeed,
}

pub(crate) enum Reply {
    Done(Done),
    Rows(Batches),
    Feed(Feed),
}

impl Reply {
    pub(crate) fn into_batches(self) -> Batches {
        match self {
            Self::Rows(batches) => batches,
            Self::Done(_) | Self::Feed(_) => unreachable!("rows were wanted"),
        }
    }

    pub(crate) fn into_feed(self) -> Feed {
        match self {
            Self::Feed(feed) => feed,
            Self::Done(_) | Self::Rows(_) => unreachable!("a feed was wanted"),
        }
    }
}

impl Wanted {
    fn check(self, parsed: &Parsed) -> Result<()> {
        match (self, parsed) {
            (
                Self::Rows,
                Parsed::Query(_)
                | Parsed::Write(_)
                | Parsed::ExplainNewView(_)
                | Parsed::ExplainView(_)
                | Parsed::Backup { .. }
                | Parsed::Show(_),
            ) => Ok(()),
            (Self::Rows, _) => Err(not_a_query()),
            (Self::NoFeed, Parsed::Subscribe { .. }) => Err(Error::invalid(
                "SUBSCRIBE can't be part of a script; run it with `subscribe`",
            )),
            (Self::Feed, Parsed::Subscribe { .. }) | (Self::Anything | Self::NoFeed, _) => Ok(()),
            (Self::Feed, _) => Err(Error::invalid(
                "the statement is not a SUBSCRIBE, such as SUBSCRIBE TO (SELECT …)",
            )),
        }
    }
}

fn not_a_query() -> Error {
    Error::invalid("the statement is not a query and has no RETURNING; run it with `execute`")
}

impl Session {
    pub(crate) fn new(backend: Arc<Backend>) -> Self {
        Self {
            base_dir: PathBuf::new(),
            block: None,
            recent: HashMap::new(),
            parallelism: Parallelism::default(),
            settings: Arc::new(Settings::new(backend.planner.clone())),
            seen_version: backend.engine.statistics().version,
            backend,
        }
    }

    pub(crate) fn run(&mut self, sql: &dyn Sql, values: &[Value], wanted: Wanted) -> Result<Reply> {
        self.guarded(|session| match sql.prepared() {
            Some(statement) => session.dispatch(statement, values, wanted),
            None if values.is_empty() => {
                session.dispatch(&Statement::parse(sql.text())?, values, wanted)
            }
            None => {
                let statement = session.remembered(sql.text())?;
                session.dispatch(&statement, values, wanted)
            }
        })
    }

    pub(crate) fn run_script(&mut self, sql: &str) -> Result<()> {
        let mut script = Script::new();
        script.push(sql);
        while let Some(statement) = script.next_statement().or_else(|| script.finish()) {
            let mut run = || {
                if let Reply::Rows(mut rows) = self.run(&statement.text(), &[], Wanted::NoFeed)? {
                    while rows.next().transpose()?.is_some() {}
                }
                Ok(())
            };
            run().map_err(|error: Error| error.in_statement_at(statement.line()))?;
        }
        Ok(())
    }

    pub(crate) fn prepare(&mut self, sql: &str) -> Result<Statement> {
        self.aborting_on_error(|session| {
            let statement = Statement::parse(sql)?;
            if matches!(statement.parsed(), Parsed::Query(_) | Parsed::Write(_)) {
                let engine = &session.backend.engine;
                let catalog = match &mut session.block {
                    Some(block) => block.run(engine, |transaction| Ok(transaction.catalog()))?,
                    None => engine.catalog(),
                };
                statement.plan(session.settings(), catalog)?;
            }
            Ok(statement)
        })
    }

    fn dispatch(
        &mut self,
        statement: &Statement,
        values: &[Value],
        wanted: Wanted,
    ) -> Result<Reply> {
        let parsed = statement.parsed();
        wanted.check(parsed)?;
        if !matches!(parsed, Parsed::Query(_) | Parsed::Write(_)) {
            check_count(0, values)?;
        }
        if !ends_failure(parsed) {
            self.check_active()?;
        }
        if self.settings.guest.is_some() && !matches!(parsed, Parsed::Query(_) | Parsed::Rollback) {
            let catalog = self.catalog();
            (self.warden()).check(&self.backend, &catalog, |rights| {
                rights.check_statement(parsed)
            })?;
        }
        let done = match parsed {
            Parsed::Query(_) => return self.query(statement, values).map(Reply::Rows),
            Parsed::Write(_) => return self.write(statement, values, wanted),
            Parsed::Subscribe { query, after } => {
                return self.subscribe(query, *after).map(Reply::Feed);
            }
            Parsed::Begin { read_only } => Ok(self.begin(*read_only)),
            Parsed::Commit => self.commit(),
            Parsed::Rollback => Ok(self.rollback()),
            Parsed::Savepoint(name) => self.savepoint(name),
            Parsed::Release(name) => self.release(name),
            Parsed::RollbackTo(name) => self.rollback_to(name),
            Parsed::Archive(statement) => self.archive_statement(statement),
            Parsed::Flush => self.flush(),
            Parsed::Backup { id, after } => {
                return backup::served::rows(&self.backend, id, *after).map(Reply::Rows);
            }
            Parsed::HoldJournal { id, version } => {
                backup::served::hold(&self.backend, id, *version)
            }
            Parsed::Ddl { tag, ddl } => self.define(tag, ddl),
            Parsed::CreateView(view) => self.create_view(view, statement.text()),
            Parsed::CreatePlainView(view) => self.create_plain_view(view, statement.text()),
            Parsed::Verify(name) => self.verify(name),
            Parsed::Configure { values, is_local } => self.configure(*is_local, |settings| {
                (values.iter()).try_for_each(|(name, value)| settings.set(name, value.as_deref()))
            }),
            Parsed::ResetAll => self.configure(false, Settings::reset_all).map(|done| {
                self.parallelism = Parallelism::default();
                Done::new("RESET", done.warnings)
            }),
            Parsed::Show(name) => return self.show(name.as_deref()).map(Reply::Rows),
            Parsed::SetTransaction { read_only } => self.set_transaction(*read_only),
            Parsed::Nothing(tag) => Ok(Done::new(tag, Vec::new())),
            Parsed::Client(statement) => Err(Error::new(
                ErrorKind::Unsupported,
                format_args!(
                    "{} is not supported without the PostgreSQL protocol",
                    statement.name()
                ),
            )),
            Parsed::ExplainNewView(view) => return self.explain_new_view(view).map(Reply::Rows),
            Parsed::ExplainView(name) => return self.explain_view(name).map(Reply::Rows),
            Parsed::Set { setting, value } => Ok(self.set(*setting, *value)),
            Parsed::ResyncSource { name, table } => self.resync_source(name, table.as_deref()),
            Parsed::CreateSource {
                name,
                if_not_exists,
                columns,
                options,
            } => self.create_source(name, columns, options.clone(), *if_not_exists),
            Parsed::CreateSink {
                view,
                from,
                options,
            } => self.create_sink(view, from.as_ref(), options.clone()),
            Parsed::AlterSink { name, options } => self.alter_sink(name, options.clone()),
            Parsed::CopyFile {
                table,
                is_import,
                path,
                options,
            } => self.copy_file(table, *is_import, path, options),
            Parsed::AlterSource { name, options } => self.alter_source(name, options.clone()),
        };
        done.map(Reply::Done)
    }

    /// Runs a statement that a server may cancel.
    fn guarded<T>(&mut self, statement: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        match self
            .settings
            .guest
            .as_ref()
            .map(|own| own.cancellation.clone())
        {
            Some(cancellation) => (cancellation.watch(|| self.aborting_on_error(statement)))
                .map_err(|error| self.censor(error)),
            None => self.aborting_on_error(statement),
        }
    }

    /// A text with parameters is likely to come again.
    fn remembered(&mut self, text: &str) -> Result<Statement> {
        if let Some(statement) = self.recent.get(text) {
            return Ok(statement.clone());
        }
        let statement = Statement::parse(text)?;
        if self.recent.len() == RECENT_STATEMENTS {
            self.recent.clear();
        }
        self.recent.insert(text.to_owned(), statement.clone());
        Ok(statement)
    }
}

/// Whether it may run in a block that has failed.
fn ends_failure(parsed: &Parsed) -> bool {
    matches!(
        parsed,
        Parsed::Commit | Parsed::Rollback | Parsed::RollbackTo(_)
    )
}

fn check_count(expected: usize, values: &[Value]) -> Result<()> {
    match values.len() {
        given if given == expected => Ok(()),
        given => Err(Error::new(
            ErrorKind::Invalid,
            format_args!(
                "the statement has {expected} parameter{}, but was given {given}",
                if expected == 1 { "" } else { "s" }
            ),
        )),
    }
}

/// What a plan runs on, if its user may run it.
fn inputs(
    backend: &Arc<Backend>,
    transaction: &mut Transaction,
    plan: &Plan,
    values: &[Value],
) -> Result<Inputs> {
    Warden(plan.user()).check_plan(backend, plan)?;
    check_count(plan.prepared.parameter_types().len(), values)?;
    let parameters = values.iter().zip(1..).map(|(value, number)| {
        (value.to_array())
            .map_err(|cause| Error::invalid(format_args!("parameter ${number}: {cause}")))
    });
    Ok(Inputs {
        parameters: parameters.collect::<Result<_>>()?,
        relations: Arc::new(Visible::new(backend, transaction, plan)?),
        now_micros: transaction.started_micros(),
        runtime: backend.queries.clone(),
    })
}
