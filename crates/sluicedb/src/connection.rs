use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use sluicedb_catalog::DEFAULT_NAMESPACE;
use sluicedb_runtime::{Engine, NewView, ObjectKind};
use sluicedb_sql::{DropKind, Name, Query, Script, Statement};

use crate::relations::PublishedRelations;
use crate::{Database, Done, Error, ErrorKind, Outcome, Result, Rows};

type Options = BTreeMap<String, String>;

/// Runs statements. Use one for each thread.
#[derive(Debug)]
pub struct Connection {
    database: Database,
    base_dir: PathBuf,
}

impl Connection {
    pub(crate) fn new(database: Database) -> Self {
        Self {
            database,
            base_dir: PathBuf::new(),
        }
    }

    /// Sets what a relative path in a statement is relative to. At first it is the current directory.
    pub fn set_base_dir(&mut self, path: impl Into<PathBuf>) {
        self.base_dir = path.into();
    }

    /// Runs one statement.
    pub fn execute(&mut self, sql: &str) -> Result<Outcome> {
        let (tag, warnings) = match sluicedb_sql::parse(sql).map_err(Error::of_sql)? {
            Statement::Query(query) => return self.start(query).map(Outcome::Rows),
            Statement::CreateSource {
                name,
                if_not_exists,
                options,
            } => (
                "CREATE SOURCE",
                self.create_source(&name, options, if_not_exists)?,
            ),
            Statement::AlterSource { name, options } => {
                ("ALTER SOURCE", self.alter_source(&name, options)?)
            }
            Statement::CreateView {
                name,
                if_not_exists,
                query,
            } => (
                "CREATE MATERIALIZED VIEW",
                self.create_view(name, &query, sql, if_not_exists)?,
            ),
            Statement::Drop {
                kind,
                names,
                if_exists,
                cascade,
            } => {
                let (tag, kind) = match kind {
                    DropKind::Source => ("DROP SOURCE", ObjectKind::Source),
                    DropKind::View => ("DROP MATERIALIZED VIEW", ObjectKind::View),
                };
                let names = names.into_iter().map(view_name).collect::<Result<_>>()?;
                (
                    tag,
                    self.engine()
                        .drop_objects(kind, names, if_exists, cascade)
                        .map_err(Error::of_engine)?,
                )
            }
            Statement::Flush => (
                "FLUSH",
                self.engine()
                    .flush()
                    .map(|()| Vec::new())
                    .map_err(Error::of_engine)?,
            ),
        };
        Ok(Outcome::Done(Done { tag, warnings }))
    }

    /// Runs statements until one fails. Their rows and warnings are discarded.
    pub fn execute_script(&mut self, sql: &str) -> Result<()> {
        let mut script = Script::new();
        script.push(sql);
        while let Some(statement) = script.next_statement().or_else(|| script.finish()) {
            let outcome = self
                .execute(statement.text())
                .and_then(|outcome| match outcome {
                    Outcome::Rows(mut rows) => rows.try_for_each(|batch| batch.map(drop)),
                    Outcome::Done(_) => Ok(()),
                });
            outcome.map_err(|error| error.in_statement_at(statement.line()))?;
        }
        Ok(())
    }

    /// Runs one query. Any other statement is refused, and not run.
    pub fn query(&mut self, sql: &str) -> Result<Rows> {
        match sluicedb_sql::parse(sql).map_err(Error::of_sql)? {
            Statement::Query(query) => self.start(query),
            _ => Err(Error::new(
                ErrorKind::Invalid,
                "the statement is not a query; run it with `execute`",
            )),
        }
    }

    fn engine(&self) -> &Engine {
        &self.database.0.engine
    }

    fn start(&self, query: Query) -> Result<Rows> {
        Rows::start(
            &self.database,
            query,
            Arc::new(PublishedRelations::new(self.engine())),
        )
    }

    fn create_source(
        &self,
        name: &str,
        mut options: Options,
        if_not_exists: bool,
    ) -> Result<Vec<String>> {
        let missing = || {
            Error::new(
                ErrorKind::Invalid,
                "the option \"connector\" is required, as in connector = 'tarantool'",
            )
        };
        let connector = options
            .remove("connector")
            .ok_or_else(missing)?
            .to_lowercase();
        self.resolve_paths(&connector, &mut options)?;
        self.engine()
            .create_source(name, &connector, options, if_not_exists)
            .map_err(Error::of_engine)
    }

    fn alter_source(&self, name: &str, mut options: Options) -> Result<Vec<String>> {
        if let Some(source) = self.engine().state().catalog().source_named(name) {
            self.resolve_paths(&source.connector, &mut options)?;
        }
        self.engine()
            .alter_source(name, options)
            .map_err(Error::of_engine)
    }

    /// Makes paths absolute, so that they mean the same at the next start. Links stay links.
    fn resolve_paths(&self, connector: &str, options: &mut Options) -> Result<()> {
        let path_options = self
            .engine()
            .settings()
            .connector(connector)
            .map_err(Error::of_engine)?
            .path_options();
        for (option, value) in options
            .iter_mut()
            .filter(|(option, _)| path_options.contains(&option.as_str()))
        {
            let invalid = |cause: &str| {
                Error::new(
                    ErrorKind::Invalid,
                    format!("the option \"{option}\" is not a usable path: {cause}"),
                )
            };
            if value.is_empty() {
                return Err(invalid("it is empty"));
            }
            let path = std::path::absolute(self.base_dir.join(&*value))
                .map_err(|error| invalid(&error.to_string()))?;
            *value = path
                .into_os_string()
                .into_string()
                .map_err(|_| invalid("it lies in a directory whose name is not UTF-8"))?;
        }
        Ok(())
    }

    fn create_view(
        &self,
        name: Name,
        query: &Query,
        sql: &str,
        if_not_exists: bool,
    ) -> Result<Vec<String>> {
        let name = view_name(name)?;
        // Before planning, since the query of an existing view may no longer be valid.
        if self.engine().state().catalog().view_named(&name).is_some() {
            return Engine::view_exists(&name, if_not_exists).map_err(Error::of_engine);
        }
        let relations = Arc::new(PublishedRelations::new(self.engine()));
        let planned = self
            .database
            .0
            .planner
            .plan_view(query, relations)
            .map_err(Error::of_sql)?;
        let definition = sql.trim().trim_end_matches(';').to_owned();
        let view = NewView {
            name,
            definition,
            columns: planned.columns,
            plan: planned.plan,
        };
        self.engine()
            .create_view(view, if_not_exists)
            .map_err(Error::of_engine)
    }
}

fn view_name(name: Name) -> Result<String> {
    match name.namespace.as_deref() {
        None | Some(DEFAULT_NAMESPACE) => Ok(name.name),
        Some(_) => Err(Error::new(
            ErrorKind::Invalid,
            format!(
                "\"{name}\" can't be a view: views are in the namespace \"{DEFAULT_NAMESPACE}\""
            ),
        )),
    }
}
