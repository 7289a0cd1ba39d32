//! Loads just the columns that a circuit reads, already in the form in which it takes them.

use std::path::PathBuf;

use chrono::NaiveDateTime;
use dbsp::utils::Tup2;
use dbsp::{DBData, IndexedZSetHandle};

use crate::Result;

/// Gives a circuit one table's rows of the next step.
pub(crate) type Feed = Box<dyn FnMut()>;

pub(crate) struct Input {
    pub(crate) folder: PathBuf,
    pub(crate) steps: usize,
}

/// A line of a file that the benchmark has written.
pub(crate) struct Record(csv::StringRecord);

impl Record {
    pub(crate) fn number(&self, field: usize) -> i64 {
        self.0[field].parse().expect("it is a number")
    }

    pub(crate) fn text(&self, field: usize) -> String {
        self.0[field].to_owned()
    }

    pub(crate) fn micros(&self, field: usize) -> i64 {
        let time = NaiveDateTime::parse_from_str(&self.0[field], "%F %T%.f");
        time.expect("it is a time").and_utc().timestamp_micros()
    }
}

impl Input {
    pub(crate) fn feed<K: DBData, V: DBData>(
        &self,
        table: &str,
        handle: IndexedZSetHandle<K, V>,
        row: fn(&Record) -> (K, V),
    ) -> Result<Feed> {
        self.feed_where(table, handle, row, |_| true)
    }

    /// The condition is timed, but spares the circuit the other rows.
    pub(crate) fn feed_where<K: DBData, V: DBData>(
        &self,
        table: &str,
        handle: IndexedZSetHandle<K, V>,
        row: fn(&Record) -> (K, V),
        is_wanted: impl Fn(&V) -> bool + 'static,
    ) -> Result<Feed> {
        let mut rows = Vec::new();
        for file in ["1.csv", "2.csv"] {
            let mut reader = csv::ReaderBuilder::new()
                .has_headers(false)
                .from_path(self.folder.join(table).join(file))?;
            for record in reader.records() {
                let (key, value) = row(&Record(record?));
                rows.push(Tup2(key, Tup2(value, 1)));
            }
        }
        let (size, mut rows) = (rows.len().div_ceil(self.steps), rows.into_iter());
        let steps: Vec<Vec<_>> = (0..self.steps)
            .map(|_| rows.by_ref().take(size).collect())
            .collect();
        let mut steps = steps.into_iter();
        Ok(Box::new(move || {
            let mut rows = steps.next().unwrap_or_default();
            rows.retain(|Tup2(_, Tup2(value, _))| is_wanted(value));
            handle.append(&mut rows);
        }))
    }
}
