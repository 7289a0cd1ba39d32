//! Random schemas, transactions and queries, judged by PostgreSQL.
//!
//! A seed gives one case. PostgreSQL runs it first, and SluiceDB must then give the same answer for
//! each query after each transaction: in both kinds of view, to a subscriber, and as a `SELECT`.

mod case;
mod generate;
mod oracle;
mod report;
mod shrink;
mod tree;
mod trial;
mod types;
mod verdict;

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;

use oracle::Oracle;
pub use report::Report;
use shrink::Shrinker;
use verdict::{Fault, Mode, Symptom};

/// Many queries share a case, since its tables and transactions cost the same for one.
const QUERIES_PER_CASE: usize = 20;

/// Makes the database of a case part of a cluster, whose other members may be away at times.
pub trait Venue: Send + Sync {
    /// `builder` has a directory, which `is_new` unless the case opens it again.
    fn open(
        &self,
        builder: sluicedb::Builder,
        is_new: bool,
    ) -> sluicedb::Result<sluicedb::Database>;
}

/// What to run.
#[derive(Clone)]
pub struct Campaign {
    /// That of the first case. The next cases count on from it.
    pub seed: u64,
    /// It ends once so many queries have been judged.
    pub queries: usize,
    /// Or once it has so many findings.
    pub findings: usize,
    /// How many cases run at once.
    pub jobs: usize,
    /// Whether a refusal is a finding too.
    pub shrinks_refusals: bool,
    /// Whether to run a one-off query only for answers that it has not yet given. Planning it is
    /// most of the work.
    pub skips_repeats: bool,
    /// Changes each query on its way to SluiceDB, to test the fuzzer.
    pub tamper: Option<fn(&str) -> String>,
    /// With one, only deferred views are judged, since the other modes never leave process 0.
    pub venue: Option<Arc<dyn Venue>>,
}

#[derive(Default)]
struct Progress {
    report: Report,
    started: u64,
    running: usize,
    /// Errors that have been shrunk once.
    known: BTreeSet<Symptom>,
}

impl Campaign {
    /// Runs against the PostgreSQL at `url`, and calls `watch` after each case.
    pub fn run(&self, url: &str, watch: impl Fn(&Report) + Sync) -> Report {
        let progress = Mutex::new(Progress::default());
        let lock = || progress.lock().expect("no job has panicked");
        thread::scope(|scope| {
            for job in 0..self.jobs {
                let watch = &watch;
                scope.spawn(move || {
                    let mut oracle = Oracle::connect(url, job);
                    while let Some(seed) = self.next_seed(lock()) {
                        self.run_case(seed, &mut oracle, lock);
                        watch(&lock().report);
                    }
                });
            }
        });
        progress.into_inner().expect("no job has panicked").report
    }

    fn next_seed(&self, mut progress: MutexGuard<'_, Progress>) -> Option<u64> {
        let expected = progress.report.queries + progress.running * QUERIES_PER_CASE;
        // Cases that judge nothing must not keep it going for ever.
        let is_stuck = progress.started as usize > 10 + self.queries * 2 / QUERIES_PER_CASE;
        if expected >= self.queries || progress.report.findings.len() >= self.findings || is_stuck {
            return None;
        }
        progress.running += 1;
        progress.started += 1;
        Some(self.seed.wrapping_add(progress.started - 1))
    }

    fn run_case<'a>(
        &self,
        seed: u64,
        oracle: &mut Oracle,
        lock: impl Fn() -> MutexGuard<'a, Progress>,
    ) {
        let case = generate::case(seed, QUERIES_PER_CASE);
        let judged = oracle.judge(&case).map(Arc::new).map(|script| {
            let modes = if self.venue.is_some() {
                &[Mode::Deferred][..]
            } else {
                &Mode::ALL
            };
            let verdict = trial::run(&script, modes, self.clone());
            (script, verdict)
        });
        let mut progress = lock();
        progress.running -= 1;
        let (script, verdict) = match judged {
            Ok(judged) => judged,
            Err(reason) => return progress.report.add_rejected_schema(&reason),
        };
        progress.report.add(&script, &verdict);
        drop(progress);

        let mut shown = BTreeSet::new();
        for fault in verdict.faults {
            let query = fault.place.map(|(number, _)| number);
            if shown.contains(&query) || !self.is_worth_shrinking(&fault, lock()) {
                continue;
            }
            shown.insert(query);
            let mut shrinker = Shrinker {
                oracle,
                campaign: self.clone(),
                case: case.clone(),
                script: script.clone(),
                fault,
                trials: 0,
            };
            shrinker.run();
            let finding = report::runnable(seed, &shrinker.script, &shrinker.fault);
            lock().report.findings.push(finding);
        }
    }

    fn is_worth_shrinking(&self, fault: &Fault, mut progress: MutexGuard<'_, Progress>) -> bool {
        progress.report.findings.len() < self.findings
            && match fault.symptom {
                Symptom::Refused(_) if !self.shrinks_refusals => false,
                Symptom::Refused(_) | Symptom::Fails(_) | Symptom::Panics(_) => {
                    progress.known.insert(fault.symptom.clone())
                }
                _ => true,
            }
    }
}
