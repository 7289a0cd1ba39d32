//! Adds up a subscription's changes.

use std::collections::BTreeMap;
use std::time::Duration;

use sluicedb::{Connection, Result, Subscription, TextColumn};

use crate::Row;

/// The result of a query, as a subscriber knows it.
#[derive(Debug)]
pub struct Follower {
    subscription: Subscription,
    copies: BTreeMap<Row, i64>,
}

impl Follower {
    /// Subscribes to `query`, and takes its first result.
    pub fn new(connection: &mut Connection, query: &str) -> Result<Self> {
        let mut follower = Self {
            subscription: connection.subscribe(format!("SUBSCRIBE TO ({query})").as_str())?,
            copies: BTreeMap::new(),
        };
        follower.take_version(Duration::MAX)?;
        Ok(follower)
    }

    /// The rows after all changes so far. A commit that changes nothing sends nothing, so it waits
    /// for more, up to `patience`, only while they are not yet `is_right`.
    pub fn rows(
        &mut self,
        patience: Duration,
        is_right: impl Fn(&[Row]) -> bool,
    ) -> Result<Vec<Row>> {
        loop {
            while self.take_version(Duration::ZERO)? {}
            let copies = self.copies.iter();
            let rows: Vec<Row> = copies
                .flat_map(|(row, &count)| {
                    let count = usize::try_from(count).expect("a row went that had never come");
                    vec![row.clone(); count]
                })
                .collect();
            if is_right(&rows) || !self.take_version(patience)? {
                return Ok(rows);
            }
        }
    }

    fn take_version(&mut self, mut patience: Duration) -> Result<bool> {
        while let Some(update) = self.subscription.recv_timeout(patience)? {
            let columns = update.rows().columns().iter().map(TextColumn::new);
            let columns = columns.collect::<Result<Vec<_>>>()?;
            for (at, diff) in update.diffs().iter().enumerate() {
                let cell = |column: &TextColumn| {
                    let mut text = String::new();
                    column.write(at, &mut text).then_some(text)
                };
                *self
                    .copies
                    .entry(columns.iter().map(cell).collect())
                    .or_default() += diff;
            }
            if update.is_last() {
                return Ok(true);
            }
            patience = Duration::MAX;
        }
        Ok(false)
    }
}
