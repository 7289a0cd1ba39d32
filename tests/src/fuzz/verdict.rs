//! What can come of running a script.

use std::fmt;

/// A way to get a query's result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Mode {
    Transactional,
    Deferred,
    Subscription,
    OneOff,
}

impl Mode {
    pub(super) const ALL: [Self; 4] = [
        Self::Transactional,
        Self::Deferred,
        Self::Subscription,
        Self::OneOff,
    ];

    pub(super) fn view(self, number: usize) -> String {
        format!(
            "{}_{number}",
            if self == Self::Deferred {
                "later"
            } else {
                "now"
            }
        )
    }

    /// The statement that starts to keep the query current.
    pub(super) fn start(self, number: usize, query: &str) -> Option<String> {
        let create = |options| {
            format!(
                "CREATE MATERIALIZED VIEW {}{options} AS {query}",
                self.view(number)
            )
        };
        match self {
            Self::Transactional => Some(create(" WITH (mode = 'transactional')")),
            Self::Deferred => Some(create("")),
            Self::Subscription => Some(format!("SUBSCRIBE TO ({query})")),
            Self::OneOff => None,
        }
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Transactional => "transactional view",
            Self::Deferred => "deferred view",
            Self::Subscription => "subscription",
            Self::OneOff => "one-off query",
        })
    }
}

/// What went wrong, without the details that shrinking changes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Symptom {
    WrongRows,
    WrongOrder,
    /// Where PostgreSQL fails.
    Answers,
    /// Where PostgreSQL answers.
    Fails(String),
    /// As unsupported, which is no wrong answer.
    Refused(String),
    Panics(String),
    Hangs,
}

#[derive(Clone, Debug)]
pub(super) struct Fault {
    /// The query's number and the mode, unless a definition or a write is at fault.
    pub(super) place: Option<(usize, Mode)>,
    pub(super) step: usize,
    pub(super) symptom: Symptom,
    pub(super) details: String,
}

#[derive(Default)]
pub(super) struct Verdict {
    pub(super) faults: Vec<Fault>,
    /// Whether all steps were run.
    pub(super) is_complete: bool,
    pub(super) comparisons: usize,
    pub(super) both_failed: usize,
}

/// A message's first line, without its numbers and quotations.
pub(super) fn gist(message: &str) -> String {
    let line = message.lines().next().unwrap_or_default();
    let unquoted: Vec<&str> = line.split(['"', '`']).step_by(2).collect();
    let text = unquoted.join("…");
    text.chars()
        .filter(|letter| !letter.is_ascii_digit())
        .take(120)
        .collect()
}
