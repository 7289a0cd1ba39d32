//! What each fragment of a view holds.

use sluicedb_catalog::{Mode, View};

use crate::{Reader, Result};

/// One fragment of a view's job.
#[derive(Clone, Debug)]
pub struct FragmentState {
    /// Its id.
    pub id: u32,
    /// What its operators do, in the order in which rows pass them.
    pub operators: Vec<String>,
    /// Its vnodes.
    pub vnodes: usize,
    /// The workers that share those. A transactional view runs on its writer instead.
    pub workers: usize,
    /// The entries of its state tables.
    pub rows: u64,
    /// The bytes of their keys and values.
    pub bytes: u64,
}

impl Reader {
    /// The fragments of a view, upstream first. It reads all of the view's state.
    pub fn fragments(&self, view: &View) -> Result<Vec<FragmentState>> {
        let (job, snapshot) = (&self.definitions.jobs[&view.id], self.origin(view.id).1);
        let schedule = job.graph().schedule(self.settings.workers)?;
        let mut fragments = Vec::new();
        for fragment in job.graph().fragments() {
            let placement = schedule.placement(fragment.id());
            let mut state = FragmentState {
                id: fragment.id().0,
                operators: fragment
                    .operators()
                    .map(|node| node.operator().to_string())
                    .collect(),
                vnodes: placement.map_or(0, |own| own.vnode_count().get()),
                workers: match view.mode {
                    Mode::Deferred => placement.map_or(0, |own| own.workers().len()),
                    Mode::Transactional => 0,
                },
                rows: 0,
                bytes: 0,
            };
            for table in job.fragment_tables(fragment.id())? {
                for vnode in 0..table.vnode_count() {
                    table.scan(snapshot, vnode, |entry| {
                        state.rows += 1;
                        state.bytes += (entry.key.len() + entry.value.len()) as u64;
                    })?;
                }
            }
            fragments.push(state);
        }
        Ok(fragments)
    }
}
