//! Runs a case on PostgreSQL, to learn what is right.

use postgres::{Client, NoTls};

use super::case::{Case, Query, Transaction};
use super::tree::{Dialect, Role, Sql};
use crate::compare::Kind;
use crate::{Row, postgres_rows};

/// A larger result would take long and show no more.
const MOST_ROWS: usize = 2000;

/// A case in our dialect, with PostgreSQL's answers.
#[derive(Clone)]
pub(super) struct Script {
    pub(super) workers: usize,
    pub(super) reopens_at: Option<usize>,
    pub(super) setting: String,
    pub(super) definitions: Vec<String>,
    /// The statements that lead to each step. The first has none.
    pub(super) steps: Vec<Vec<String>>,
    pub(super) questions: Vec<Question>,
    /// Why the other queries of the case can't be judged.
    pub(super) left_out: Vec<(LeftOut, String)>,
}

impl Script {
    /// `VERIFY` takes as long as another one-off query, so only some views get it, at the end.
    pub(super) fn is_verified(&self, question: &Question, step: usize) -> bool {
        question.number.is_multiple_of(4) && step == self.steps.len() - 1
    }
}

#[derive(Clone)]
pub(super) struct Question {
    /// Its place in the case.
    pub(super) number: usize,
    pub(super) text: String,
    pub(super) postgres_text: String,
    pub(super) created_at: usize,
    pub(super) kinds: Vec<Kind>,
    pub(super) is_sorted: bool,
    /// For each step, the rows or why there are none.
    pub(super) answers: Vec<Result<Vec<Row>, String>>,
}

#[derive(Clone)]
pub(super) enum LeftOut {
    /// PostgreSQL fails while it plans. We fail only for the rows that reach the constant.
    FailingConstant,
    NoAnswer(String),
}

pub(super) struct Oracle {
    client: Client,
    schema: String,
}

impl Oracle {
    /// Oracles with different numbers can share a server.
    pub(super) fn connect(url: &str, number: usize) -> Self {
        let mut client = Client::connect(url, NoTls).expect("connect to PostgreSQL");
        let schema = format!("fuzz{number}");
        let settings = format!("SET search_path = {schema}; SET statement_timeout = '10s'");
        client
            .batch_execute(&settings)
            .expect("set up the connection");
        Self { client, schema }
    }

    /// Fails if PostgreSQL rejects a definition.
    pub(super) fn judge(&mut self, case: &Case) -> Result<Script, String> {
        let schema = &self.schema;
        let mut setup = format!(
            "RESET TimeZone; DROP SCHEMA IF EXISTS {schema} CASCADE; CREATE SCHEMA {schema}"
        );
        for statement in [&case.setting].into_iter().chain(&case.definitions) {
            setup += &format!("; {}", statement.text(Dialect::Postgres));
        }
        self.client
            .batch_execute(&setup)
            .map_err(|error| message(&error))?;
        let definitions = case.definitions.iter().map(|own| own.text(Dialect::Ours));
        let mut script = Script {
            workers: case.workers,
            reopens_at: case.reopens_at,
            setting: case.setting.text(Dialect::Ours),
            definitions: definitions.filter(|text| !text.is_empty()).collect(),
            steps: vec![Vec::new()],
            questions: Vec::new(),
            left_out: Vec::new(),
        };
        for (number, query) in case.queries.iter().enumerate() {
            match self.question(number, query) {
                Ok(question) => script.questions.push(question),
                Err(why) => script
                    .left_out
                    .push((why, query.sql.text(Dialect::Postgres))),
            }
        }
        self.answer_all(&mut script);
        for transaction in &case.transactions {
            if script.questions.is_empty() {
                break;
            }
            script.steps.push(self.transact(transaction));
            self.answer_all(&mut script);
        }
        Ok(script)
    }

    fn question(&mut self, number: usize, query: &Query) -> Result<Question, LeftOut> {
        let postgres_text = query.sql.text(Dialect::Postgres);
        let prepared = self.client.prepare(&postgres_text);
        let prepared = prepared.map_err(|error| LeftOut::NoAnswer(message(&error)))?;
        // PostgreSQL allows an empty select list, but shrinking to one would only confuse.
        if prepared.columns().is_empty() || postgres_text.contains("SELECT  FROM") {
            return Err(LeftOut::NoAnswer("no columns".to_owned()));
        }
        if may_fail(&postgres_text)
            && let Err(error) = self
                .client
                .batch_execute(&format!("EXPLAIN {postgres_text}"))
            && is_about_data(&error)
        {
            return Err(LeftOut::FailingConstant);
        }
        Ok(Question {
            number,
            text: query.sql.text(Dialect::Ours),
            postgres_text,
            created_at: query.created_at,
            kinds: prepared.columns().iter().map(Kind::of).collect(),
            is_sorted: matches!(query.sql, Sql::Piece(_, Role::SortedQuery, _)),
            answers: Vec::new(),
        })
    }

    fn answer_all(&mut self, script: &mut Script) {
        script.questions.retain_mut(|question| {
            let text = &question.postgres_text;
            let answer = match postgres_rows(&mut self.client, text) {
                Ok(rows) if rows.len() > MOST_ROWS => Err("too many rows".to_owned()),
                Ok(rows) => Ok(Ok(rows)),
                Err(error) if may_fail(text) && is_about_data(&error) => Ok(Err(message(&error))),
                Err(error) => Err(message(&error)),
            };
            let answer =
                answer.map_err(|why| script.left_out.push((LeftOut::NoAnswer(why), text.clone())));
            answer.map(|answer| question.answers.push(answer)).is_ok()
        });
    }

    /// Gives the statements for us to run, without the writes that break a key.
    fn transact(&mut self, transaction: &Transaction) -> Vec<String> {
        let mut run = |statement: &str| self.client.batch_execute(statement);
        run("BEGIN").expect("begin");
        let mut writes = Vec::new();
        for write in transaction
            .writes
            .iter()
            .map(|write| write.text(Dialect::Ours))
        {
            if write.is_empty() {
                continue;
            }
            run("SAVEPOINT attempt").expect("set a savepoint");
            match run(&write) {
                Ok(()) => writes.push(write),
                Err(_) => run("ROLLBACK TO attempt").expect("take back a write"),
            }
        }
        let end = if transaction.commits {
            "COMMIT"
        } else {
            "ROLLBACK"
        };
        run(end).expect("end a transaction");
        match &writes[..] {
            [] => writes,
            [write] if transaction.commits && !write.starts_with("SAVEPOINT") => writes,
            _ => [vec!["BEGIN".to_owned()], writes, vec![end.to_owned()]].concat(),
        }
    }
}

fn may_fail(query: &str) -> bool {
    query.contains(" AS risky")
}

/// The classes of cardinality violations and data exceptions.
fn is_about_data(error: &postgres::Error) -> bool {
    (error.code()).is_some_and(|state| ["21", "22"].contains(&&state.code()[..2]))
}

fn message(error: &postgres::Error) -> String {
    let reported = error.as_db_error();
    reported
        .unwrap_or_else(|| panic!("lost PostgreSQL: {error}"))
        .message()
        .to_owned()
}
