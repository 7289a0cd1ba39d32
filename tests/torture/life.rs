//! One database from its creation through many crashes.

use std::fs::File;
use std::io::Write;
use std::ops::AddAssign;
use std::path::{Path, PathBuf};
use std::{fmt, fs};

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use tempfile::TempDir;

use crate::Result;
use crate::checks::{self, Failure};
use crate::model::{ITEMS, Model};

/// A fault that has not struck after so many steps is replaced by a crash at rest.
const STEPS_PER_RUN_MAX: usize = 30;

/// An open database.
pub(crate) trait Client {
    /// The rows as text. NULL is empty.
    fn run(&mut self, statement: &str) -> Result<Vec<Vec<String>>>;

    /// The rows that a subscription to the totals has added up to, if it can have one.
    fn followed_totals(&mut self) -> Result<Option<Vec<Vec<i64>>>> {
        Ok(None)
    }
}

/// Where a database runs and crashes.
pub(crate) trait Stage {
    type Client: Client;

    fn open(&mut self, random: &mut StdRng) -> Result<Self::Client>;

    /// Lets a fault strike soon.
    fn plan_fault(&mut self, is_starting: bool, random: &mut StdRng);

    fn has_fault_struck(&self) -> bool;

    /// Ends the run, by a crash if there has been none.
    fn end(&mut self, client: Option<Self::Client>, random: &mut StdRng);
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Tally {
    pub(crate) acknowledged: u64,
    in_recovery: u64,
    cut_and_kept: u64,
    cut_and_lost: u64,
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.acknowledged += other.acknowledged;
        self.in_recovery += other.in_recovery;
        self.cut_and_kept += other.cut_and_kept;
        self.cut_and_lost += other.cut_and_lost;
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} during recovery; {} acknowledged changes were kept; of those cut short, {} were whole and {} absent",
            self.in_recovery, self.acknowledged, self.cut_and_kept, self.cut_and_lost
        )
    }
}

/// Its folders.
pub(crate) struct Home(TempDir);

impl Home {
    pub(crate) fn new() -> Self {
        let home = Self(TempDir::with_prefix("sluicedb-torture-").unwrap());
        fs::create_dir(home.disk()).unwrap();
        home
    }

    /// All that the database writes.
    pub(crate) fn disk(&self) -> PathBuf {
        self.input().join("disk")
    }

    pub(crate) fn data(&self) -> PathBuf {
        self.disk().join("data")
    }

    fn input(&self) -> PathBuf {
        self.0.path().canonicalize().unwrap()
    }
}

struct Life<'a> {
    home: &'a Home,
    random: StdRng,
    model: Model,
    /// The model if the step that was cut short has taken effect.
    in_doubt: Option<Model>,
    /// The item of each line of the source's file.
    feed: Vec<i64>,
    feed_file: File,
    tally: Tally,
}

/// A failure leaves the files where they are.
pub(crate) fn run(
    mut home: Home,
    stage: &mut impl Stage,
    seed: u64,
    crashes: u64,
) -> Result<Tally> {
    let mut life = Life {
        home: &home,
        random: StdRng::seed_from_u64(seed),
        model: Model::default(),
        in_doubt: None,
        feed: Vec::new(),
        feed_file: File::create(home.input().join("feed.csv")).unwrap(),
        tally: Tally::default(),
    };
    let outcome = (0..=crashes).try_for_each(|run| {
        (life.run_once(stage, run == crashes))
            .map_err(|cause| format!("after crash {run}: {cause}"))
    });
    let tally = life.tally;
    outcome.map(|()| tally).map_err(|cause| {
        home.0.disable_cleanup(!cfg!(test));
        format!("{cause}\nits files are in {}", home.input().display())
    })
}

impl Life<'_> {
    fn run_once<S: Stage>(&mut self, stage: &mut S, is_last: bool) -> Result {
        let strikes_early = !is_last && self.random.random_ratio(1, 4);
        if strikes_early {
            stage.plan_fault(true, &mut self.random);
        }
        let (mut client, mut has_recovered) = (None, false);
        let mut work = || {
            let client = client.insert(stage.open(&mut self.random)?);
            self.check_recovery(client)?;
            has_recovered = true;
            if !is_last && !strikes_early {
                stage.plan_fault(false, &mut self.random);
            }
            (0..if is_last { 0 } else { STEPS_PER_RUN_MAX }).try_for_each(|_| self.step(client))
        };
        let outcome = match work() {
            Err(Failure::Refused(_)) if stage.has_fault_struck() => Ok(()),
            Err(Failure::Refused(cause)) => Err(format!("it fails without a fault: {cause}")),
            Err(Failure::Wrong(cause)) => Err(cause),
            Ok(()) => Ok(()),
        };
        self.tally.in_recovery += u64::from(!has_recovered);
        stage.end(client, &mut self.random);
        outcome
    }

    fn check_recovery(&mut self, client: &mut impl Client) -> std::result::Result<(), Failure> {
        client.run("FLUSH")?;
        let found = checks::read_model(client)?;
        match self.in_doubt.take() {
            Some(outcome) if found == outcome => {
                self.tally.cut_and_kept += u64::from(outcome != self.model)
            }
            Some(_) if found == self.model => self.tally.cut_and_lost += 1,
            None if found == self.model => {}
            in_doubt => {
                return Err(Failure::Wrong(format!(
                    "it holds\n{found:?}\nbut had acknowledged\n{:?}\nand was on its way to\n{in_doubt:?}",
                    self.model
                )));
            }
        }
        self.model = found;
        checks::check_views(client, &self.model, &self.feed)?;
        checks::check_sinks(&self.home.disk().join("out"), &self.model, &self.feed)
    }

    fn step(&mut self, client: &mut impl Client) -> std::result::Result<(), Failure> {
        if self.random.random_ratio(1, 3) {
            self.add_lines();
        }
        let step = self.model.next_step(&mut self.random);
        self.in_doubt = Some(step.outcome.clone());
        for statement in &step.statements {
            client
                .run(&self.with_paths(statement))
                .map_err(|cause| format!("{cause}\nin: {statement}"))?;
        }
        self.tally.acknowledged += u64::from(step.outcome != self.model);
        (self.model, self.in_doubt) = (step.outcome, None);
        match self
            .model
            .has("items")
            .then(|| client.followed_totals())
            .transpose()?
            .flatten()
        {
            Some(totals) => checks::compare("a subscription", &totals, &self.model.totals()),
            None => Ok(()),
        }
    }

    fn add_lines(&mut self) {
        let mut lines = String::new();
        for _ in 0..self.random.random_range(1..20) {
            let item = self.random.random_range(0..ITEMS);
            lines.push_str(&format!("{},{item}\n", self.feed.len()));
            self.feed.push(item);
        }
        self.feed_file.write_all(lines.as_bytes()).unwrap();
    }

    fn with_paths(&self, statement: &str) -> String {
        let quoted = |folder: &Path| format!("'{}/", folder.display());
        (statement.replace("'</", &quoted(&self.home.input())))
            .replace("'>/", &quoted(&self.home.disk()))
    }
}
