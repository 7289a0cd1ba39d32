//! What a run has tried and found.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Write};

use super::oracle::{LeftOut, Script};
use super::verdict::{Fault, Mode, Symptom, Verdict, gist};

/// The counts of a run, and its findings.
#[derive(Debug, Default)]
pub struct Report {
    /// Queries that were compared with PostgreSQL through all their transactions, or refused.
    pub queries: usize,
    /// Of those, the ones that some mode refused as unsupported.
    pub refused: usize,
    /// Of those, the ones with a difference.
    pub differing: usize,
    /// Of those, the ones whose result changed from one transaction to another.
    pub changing: usize,
    /// Shrunk cases, each as a script that `sluicedb sql -f` can run.
    pub findings: Vec<String>,
    cases: usize,
    unfinished_cases: usize,
    comparisons: usize,
    both_failed: usize,
    failing_constants: usize,
    refusals: Reasons,
    unanswered: Reasons,
}

/// For each reason, a count and the shortest example.
#[derive(Debug, Default)]
struct Reasons(BTreeMap<String, (usize, String)>);

impl Report {
    pub(super) fn add_rejected_schema(&mut self, reason: &str) {
        self.unanswered
            .add(format!("a schema: {}", gist(reason)), "");
    }

    pub(super) fn add(&mut self, script: &Script, verdict: &Verdict) {
        self.cases += 1;
        self.comparisons += verdict.comparisons;
        self.both_failed += verdict.both_failed;
        for (why, query) in &script.left_out {
            match why {
                LeftOut::FailingConstant => self.failing_constants += 1,
                LeftOut::NoAnswer(reason) => self.unanswered.add(gist(reason), query),
            }
        }
        for fault in verdict.faults.iter().filter(|fault| fault.place.is_none()) {
            if let Symptom::Refused(reason) = &fault.symptom {
                self.refusals
                    .add(format!("a schema or write: {reason}"), "");
            }
        }
        if !verdict.is_complete {
            self.unfinished_cases += 1;
            return;
        }
        for question in &script.questions {
            let (mut reasons, mut differs) = (BTreeSet::new(), false);
            for fault in &verdict.faults {
                match (fault.place, &fault.symptom) {
                    (Some((number, _)), _) if number != question.number => {}
                    (place, Symptom::Refused(why)) => {
                        let is_one_off = matches!(place, Some((_, Mode::OneOff)));
                        reasons.insert(format!(
                            "{}: {why}",
                            if is_one_off { "one-off" } else { "views" }
                        ));
                    }
                    _ => differs = true,
                }
            }
            self.queries += 1;
            self.refused += usize::from(!reasons.is_empty());
            self.differing += usize::from(differs);
            self.changing += usize::from(
                question
                    .answers
                    .iter()
                    .any(|own| *own != question.answers[0]),
            );
            (reasons.into_iter()).for_each(|reason| self.refusals.add(reason, &question.text));
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            queries,
            changing,
            refused,
            differing,
            cases,
            unfinished_cases,
            ..
        } = self;
        writeln!(
            f,
            "{queries} queries in {cases} cases; the result of {changing} changed"
        )?;
        writeln!(
            f,
            "{} comparisons; in {} both failed",
            self.comparisons, self.both_failed
        )?;
        writeln!(
            f,
            "{differing} queries differ, and {unfinished_cases} cases ended early"
        )?;
        writeln!(
            f,
            "{refused} queries were refused in some mode{}",
            self.refusals
        )?;
        writeln!(f, "Not counted above:")?;
        writeln!(
            f,
            "{} with a constant that fails, a documented difference",
            self.failing_constants
        )?;
        let unanswered: usize = self.unanswered.0.values().map(|(count, _)| count).sum();
        write!(
            f,
            "{unanswered} that PostgreSQL did not answer{}",
            self.unanswered
        )
    }
}

impl Reasons {
    fn add(&mut self, reason: String, example: &str) {
        let (count, shortest) = self.0.entry(reason).or_insert((0, example.to_owned()));
        *count += 1;
        if example.len() < shortest.len() {
            example.clone_into(shortest);
        }
    }
}

impl fmt::Display for Reasons {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (reason, (count, example)) in &self.0 {
            write!(f, "\n{count:>7}  {reason}")?;
            if (1..400).contains(&example.len()) {
                write!(f, "\n           {example}")?;
            }
        }
        Ok(())
    }
}

/// The statements up to the fault, with all else as comments.
pub(super) fn runnable(seed: u64, script: &Script, fault: &Fault) -> String {
    let mut text = String::new();
    let comment = |text: &mut String, words: &str| {
        (words.lines()).for_each(|line| writeln!(text, "-- {}", line.trim()).unwrap());
    };
    let state = |text: &mut String, statement: &str| {
        if !statement.is_empty() {
            writeln!(text, "{statement};").unwrap();
        }
    };
    let modes = fault
        .place
        .map_or(Mode::ALL.to_vec(), |(_, mode)| vec![mode]);
    let place = fault
        .place
        .map_or(String::new(), |(_, mode)| format!(", {mode}"));
    comment(
        &mut text,
        &format!("Seed {seed}, {} workers{place}", script.workers),
    );
    state(&mut text, &script.setting);
    script
        .definitions
        .iter()
        .for_each(|definition| state(&mut text, definition));
    let is_shown = |number| fault.place.is_none_or(|(own, _)| own == number);
    let shown = || {
        script
            .questions
            .iter()
            .filter(|question| is_shown(question.number))
    };
    for (step, statements) in script
        .steps
        .iter()
        .enumerate()
        .take(fault.step.saturating_add(1))
    {
        if script.reopens_at == Some(step) {
            comment(&mut text, "Close the database, and open it again");
        }
        statements
            .iter()
            .for_each(|statement| state(&mut text, statement));
        for question in shown().filter(|question| question.created_at == step) {
            for start in modes
                .iter()
                .filter_map(|mode| mode.start(question.number, &question.text))
            {
                match start.starts_with("SUBSCRIBE") {
                    true => comment(&mut text, &format!("On another connection: {start}")),
                    false => state(&mut text, &start),
                }
            }
        }
    }
    for question in shown() {
        for mode in &modes {
            if *mode == Mode::Deferred && script.is_verified(question, fault.step) {
                state(&mut text, &format!("VERIFY {}", mode.view(question.number)));
            }
            match mode {
                Mode::OneOff => state(&mut text, &question.text),
                Mode::Subscription => {}
                _ => state(
                    &mut text,
                    &format!("SELECT * FROM {}", mode.view(question.number)),
                ),
            }
        }
        if question.postgres_text != question.text {
            comment(
                &mut text,
                &format!("For PostgreSQL: {}", question.postgres_text),
            );
        }
    }
    comment(&mut text, &fault.details);
    text
}
