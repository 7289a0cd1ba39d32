//! Runs a script on SluiceDB, and holds every result to PostgreSQL's.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use sluicedb::{Connection, Database, Error, ErrorKind, Statement, TransactionStatus};
use tempfile::TempDir;

use super::Campaign;
use super::oracle::{Question, Script};
use super::verdict::{Fault, Mode, Symptom, Verdict, gist};
use crate::compare::{difference, misplaced};
use crate::{Follower, Row};

/// A query beyond one of these counts as refused.
const STATED_LIMITS: [&str; 4] = [
    "more than 250 SELECTs and tables",
    "more than 250 tables",
    "read tables more than 250 times",
    "more than 120 levels deep",
];

const DEADLINE: Duration = Duration::from_secs(600);
/// How long a subscription that differs is given to catch up.
const PATIENCE: Duration = Duration::from_secs(1);

pub(super) fn run(script: &Arc<Script>, modes: &[Mode], campaign: Campaign) -> Verdict {
    let (script, modes) = (script.clone(), modes.to_vec());
    let (sender, receiver) = mpsc::channel();
    let thread = thread::spawn(move || sender.send(Trial::run(&script, &modes, campaign)).is_ok());
    let (symptom, details) = match receiver.recv_timeout(DEADLINE) {
        Ok(verdict) => return verdict,
        Err(RecvTimeoutError::Timeout) => (Symptom::Hangs, format!("no end after {DEADLINE:?}")),
        Err(RecvTimeoutError::Disconnected) => {
            let panic = thread.join().expect_err("it would have sent a verdict");
            let text = panic.downcast_ref::<String>().map(String::as_str);
            let text = text
                .or(panic.downcast_ref::<&str>().copied())
                .unwrap_or_default();
            (Symptom::Panics(gist(text)), text.to_owned())
        }
    };
    let (place, step) = (None, usize::MAX);
    Verdict {
        faults: vec![Fault {
            place,
            step,
            symptom,
            details,
        }],
        ..Verdict::default()
    }
}

/// A query in one mode, once it has been created.
enum Reader {
    Select(Statement),
    Subscriber(Box<Follower>),
}

struct Trial<'a> {
    script: &'a Script,
    campaign: Campaign,
    step: usize,
    readers: BTreeMap<(usize, Mode), Reader>,
    /// Those that have had a fault, and are left alone.
    ended: BTreeSet<(usize, Mode)>,
    verdict: Verdict,
    connection: Connection,
    database: Database,
    dir: Option<TempDir>,
}

impl<'a> Trial<'a> {
    fn run(script: &'a Script, modes: &[Mode], campaign: Campaign) -> Verdict {
        let dir = (script.reopens_at.is_some() || campaign.venue.is_some())
            .then(|| tempfile::tempdir().expect("create a folder"));
        let database =
            open(&campaign, script.workers, dir.as_ref(), true).expect("open an empty database");
        let mut trial = Self {
            script,
            campaign,
            step: 0,
            readers: BTreeMap::new(),
            ended: BTreeSet::new(),
            verdict: Verdict::default(),
            connection: database.connect(),
            database,
            dir,
        };
        match trial.run_steps(modes) {
            Ok(()) => trial.verdict.is_complete = true,
            Err(error) => trial.note_error(None, &error),
        }
        trial.verdict
    }

    fn run_steps(&mut self, modes: &[Mode]) -> Result<(), Error> {
        let script = self.script;
        self.connection.execute_script(&script.setting)?;
        for definition in &script.definitions {
            self.outlasting_outages(|own| own.connection.execute(definition.as_str()).map(drop))?;
        }
        for step in 0..script.steps.len() {
            self.step = step;
            if script.reopens_at == Some(step) {
                self.reopen()?;
            }
            self.transact()?;
            for &mode in modes {
                for question in &script.questions {
                    if self.is_due(question, mode) {
                        self.check(question, mode);
                    }
                }
            }
        }
        Ok(())
    }

    fn is_due(&self, question: &Question, mode: Mode) -> bool {
        let (step, answers) = (self.step, &question.answers);
        match mode {
            _ if self.ended.contains(&(question.number, mode)) => false,
            Mode::OneOff if self.campaign.skips_repeats && step > 1 => {
                !answers[1..step].contains(&answers[step])
            }
            Mode::OneOff => step > 0,
            _ => step >= question.created_at,
        }
    }

    fn reopen(&mut self) -> Result<(), Error> {
        self.readers
            .retain(|(_, mode), _| matches!(mode, Mode::Transactional | Mode::Deferred));
        self.database.clone().close()?;
        self.database = open(
            &self.campaign,
            self.script.workers % 3 + 1,
            self.dir.as_ref(),
            false,
        )?;
        self.connection = self.database.connect();
        for (&(number, mode), reader) in &mut self.readers {
            let select = format!("SELECT * FROM {}", mode.view(number));
            *reader = Reader::Select(self.connection.prepare(&select)?);
        }
        self.connection.execute_script(&self.script.setting)
    }

    /// A row that fails in a transactional view must fail the writer. Such views are then dropped,
    /// so that the others get the transaction.
    fn transact(&mut self) -> Result<(), Error> {
        let script = self.script;
        loop {
            let outcome = self
                .connection
                .execute_script(&script.steps[self.step].join("; "));
            if self.connection.transaction_status() != TransactionStatus::Idle {
                self.connection.execute("ROLLBACK")?;
            }
            let is_kept = |own: &&Question| {
                self.readers
                    .contains_key(&(own.number, Mode::Transactional))
            };
            let kept: Vec<_> = script.questions.iter().filter(is_kept).collect();
            // If the writer has got through, a view that should have stopped it fails its check.
            let Err(error) = outcome else { return Ok(()) };
            let is_named = |own: &&Question| {
                let (message, view) = (error.to_string(), Mode::Transactional.view(own.number));
                let mut words =
                    message.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
                words.any(|word| word == view)
            };
            let Some(question) = kept.into_iter().find(is_named) else {
                return Err(error);
            };
            self.drop_view(question.number)?;
            self.judge(question, Mode::Transactional, Err(error));
        }
    }

    fn drop_view(&mut self, number: usize) -> Result<(), Error> {
        self.readers.remove(&(number, Mode::Transactional));
        let drop = format!(
            "DROP MATERIALIZED VIEW {}",
            Mode::Transactional.view(number)
        );
        self.connection.execute_script(&drop)
    }

    fn outlasting_outages<T>(
        &mut self,
        attempt: impl Fn(&mut Self) -> Result<T, Error>,
    ) -> Result<T, Error> {
        // A view that was created during an outage is filled after it.
        let is_passing = |own: &Error| {
            own.kind() == ErrorKind::Unavailable || own.to_string().contains("still being filled")
        };
        loop {
            match attempt(self) {
                Err(error) if self.campaign.venue.is_some() && is_passing(&error) => {
                    thread::sleep(Duration::from_millis(20))
                }
                outcome => return outcome,
            }
        }
    }

    fn check(&mut self, question: &Question, mode: Mode) {
        let rows = self.outlasting_outages(|own| own.read(question, mode));
        if rows.is_err() && mode == Mode::Subscription {
            self.readers.remove(&(question.number, mode));
        }
        self.judge(question, mode, rows);
    }

    fn read(&mut self, question: &Question, mode: Mode) -> Result<Vec<Row>, Error> {
        let place = (question.number, mode);
        if !self.readers.contains_key(&place) {
            let reader = self.create(question, mode)?;
            self.readers.insert(place, reader);
        }
        if mode == Mode::Deferred && self.script.is_verified(question, self.step) {
            self.connection
                .execute_script(&format!("VERIFY {}", mode.view(question.number)))?;
        }
        match self.readers.get_mut(&place).expect("it was just made") {
            Reader::Select(select) => self.connection.query(&*select)?.into_text(),
            Reader::Subscriber(follower) => follower.rows(PATIENCE, |rows| {
                let expected = question.answers[self.step].as_ref();
                expected.is_ok_and(|expected| difference(&question.kinds, expected, rows).is_none())
            }),
        }
    }

    fn create(&mut self, question: &Question, mode: Mode) -> Result<Reader, Error> {
        let query = (self.campaign.tamper)
            .map_or_else(|| question.text.clone(), |tamper| tamper(&question.text));
        let select = match mode.start(question.number, &query) {
            Some(_) if mode == Mode::Subscription => {
                let follower = Follower::new(&mut self.connection, &query)?;
                return Ok(Reader::Subscriber(Box::new(follower)));
            }
            Some(create) => {
                self.connection.execute(create.as_str())?;
                format!("SELECT * FROM {}", mode.view(question.number))
            }
            None => query,
        };
        self.connection.prepare(&select).map(Reader::Select)
    }

    fn judge(&mut self, question: &Question, mode: Mode, actual: Result<Vec<Row>, Error>) {
        let (place, kinds) = (Some((question.number, mode)), &question.kinds);
        self.verdict.comparisons += 1;
        match (&question.answers[self.step], actual) {
            (Ok(expected), Ok(actual)) => {
                if let Some(details) = difference(kinds, expected, &actual) {
                    self.note(place, Symptom::WrongRows, details);
                } else if question.is_sorted
                    && mode == Mode::OneOff
                    && let Some(details) = misplaced(kinds, expected, &actual)
                {
                    self.note(place, Symptom::WrongOrder, details);
                }
            }
            (Err(expected), Ok(actual)) => {
                let details = format!("PostgreSQL fails with: {expected}\nwe give {actual:?}");
                self.note(place, Symptom::Answers, details);
            }
            (Err(_), Err(error)) if is_about_data(&error) => self.verdict.both_failed += 1,
            (_, Err(error)) => self.note_error(place, &error),
        }
    }

    fn note_error(&mut self, place: Option<(usize, Mode)>, error: &Error) {
        let details = error.to_string();
        let symptom = match error.kind() {
            // In other words, it is DataFusion that can't go on with a query that we took.
            ErrorKind::Unsupported if details.contains("not supported") => {
                Symptom::Refused(gist(&details))
            }
            ErrorKind::Invalid if STATED_LIMITS.iter().any(|own| details.contains(own)) => {
                Symptom::Refused(gist(&details))
            }
            _ => Symptom::Fails(gist(&details)),
        };
        self.note(place, symptom, details);
    }

    fn note(&mut self, place: Option<(usize, Mode)>, symptom: Symptom, details: String) {
        self.ended.extend(place);
        let step = self.step;
        self.verdict.faults.push(Fault {
            place,
            step,
            symptom,
            details,
        });
    }
}

fn is_about_data(error: &Error) -> bool {
    error.kind() == ErrorKind::Execution && !error.to_string().to_lowercase().contains("internal")
}

fn open(
    campaign: &Campaign,
    workers: usize,
    dir: Option<&TempDir>,
    is_new: bool,
) -> Result<Database, Error> {
    let builder = Database::builder().workers(workers);
    match (dir, &campaign.venue) {
        (Some(dir), Some(venue)) => venue.open(builder.data_dir(dir.path()), is_new),
        (Some(dir), None) => builder.data_dir(dir.path()).open(),
        (None, _) => builder.open(),
    }
}
