//! Addresses rows to the workers that own them. timely does the carrying.

use serde::{Deserialize, Serialize};
use sluicedb_graph::{Dispatcher, Exchange, Placement};
use sluicedb_operators::Combiner;
use sluicedb_rows::{ChangeBatch, RowEncoder};

/// Rows for one worker.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Parcel {
    pub(super) worker: usize,
    pub(super) batch: ChangeBatch,
}

/// The sending end of an edge.
pub(super) struct Route {
    exchange: Exchange,
    downstream: Placement,
    receivers: Vec<usize>,
    sender: usize,
    combiner: Combiner,
}

impl Route {
    pub(super) fn new(exchange: Exchange, downstream: Placement, sender: usize) -> Self {
        Self {
            exchange,
            receivers: downstream.workers().into_iter().collect(),
            downstream,
            sender,
            combiner: Combiner::default(),
        }
    }

    pub(super) fn split(&mut self, batch: ChangeBatch, parcels: &mut Vec<Parcel>) {
        let batch = &match self.exchange.dispatcher {
            Dispatcher::NoShuffle => batch,
            _ => self.combiner.combine(batch),
        };
        if batch.is_empty() {
            return;
        }
        let sent = match &self.exchange.output_columns {
            Some(columns) => ChangeBatch::new(batch.select(columns), batch.weights().clone()),
            None => batch.clone(),
        };
        match self.exchange.dispatcher {
            Dispatcher::NoShuffle => parcels.push(Parcel {
                worker: self.sender,
                batch: sent,
            }),
            Dispatcher::Hash if self.receivers.len() > 1 => {
                let shares = self
                    .rows_by_worker(batch)
                    .into_iter()
                    .enumerate()
                    .filter(|(_, rows)| !rows.is_empty());
                parcels.extend(shares.map(|(worker, rows)| Parcel {
                    worker,
                    batch: sent.take(rows),
                }));
            }
            Dispatcher::Hash | Dispatcher::Simple | Dispatcher::Broadcast => {
                parcels.extend(self.receivers.iter().map(|&worker| Parcel {
                    worker,
                    batch: sent.clone(),
                }));
            }
        }
    }

    fn rows_by_worker(&self, batch: &ChangeBatch) -> Vec<Vec<u32>> {
        let key_columns = batch.select(&self.exchange.key_columns);
        let (keys, mut key) = (RowEncoder::canonical(&key_columns), Vec::new());
        let mut rows = vec![Vec::new(); self.receivers.iter().max().map_or(0, |last| last + 1)];
        for row in 0..batch.len() {
            key.clear();
            keys.encode(row, &mut key);
            rows[self.downstream.worker_of_key(&key)].push(row as u32);
        }
        rows
    }
}
