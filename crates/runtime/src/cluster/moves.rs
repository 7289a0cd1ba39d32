//! Gives the state to another number of members, as one epoch. Its blocks are copied unread.

use std::sync::Arc;

use sluicedb_flow::{FlowNodeId, StoredPart};
use sluicedb_graph::Placement;
use sluicedb_store::{Direction, Durability, KeyRange};

use super::messages::{Edit, End, buffer};
use super::{Marker, Spread, Team, shared_tables};
use crate::Result;
use crate::shared::Shared;
use crate::state::State;

impl Team {
    pub(super) fn move_state(&self, shared: &Shared) -> Result<()> {
        let (cluster, state) = (&self.cluster, shared.state());
        let (old, members) = (cluster.marker(), cluster.staying);
        tracing::info!(
            from = old.members,
            to = members,
            "moving state between members"
        );
        let owners = Placement::even(old.owners.vnode_count(), members, Some(&old.owners));
        let new = Marker {
            members,
            owners,
            ..old.next()
        };
        let origin = Arc::new(Spread::new(
            cluster.clone(),
            shared.store.snapshot()?,
            Arc::new(old.stamp),
        ));
        // A newcomer may still have what an attempt that failed gave it.
        let start = |member: usize| {
            Vec::from_iter((member >= old.members).then(|| Edit::Clear((&KeyRange::all()).into())))
        };
        let (mut edits, mut bytes): (Vec<Vec<Edit>>, usize) =
            ((0..self.members()).map(start).collect(), 0);
        let send = |edits: &mut Vec<Vec<Edit>>, end: End| {
            shared
                .store
                .stage(Edit::batch_of(std::mem::take(&mut edits[0])))?;
            self.save(0, end, |member| std::mem::take(&mut edits[member]))
        };

        for (table, vnodes) in shared_tables(&state.definitions) {
            for vnode in (0..vnodes).filter(|&own| old.owner(own) != new.owner(own)) {
                let (keys, from) = (
                    StoredPart::keys_of(FlowNodeId::new(table), vnode),
                    old.owner(vnode),
                );
                for entry in origin.entries(from, keys.clone(), Direction::Forward) {
                    let (key, value) = entry?;
                    bytes += key.len() + value.len();
                    edits[new.owner(vnode)].push(Edit::Put(buffer(&key), buffer(&value)));
                    if bytes >= shared.settings.epoch_bytes {
                        shared.health.check()?;
                        send(&mut edits, End::Stage)?;
                        bytes = 0;
                    }
                }
                edits[from].push(Edit::Clear((&keys).into()));
            }
        }
        send(&mut edits, End::Commit(new.clone()))?;
        shared.store.commit(new.to_batch()?, Durability::Synced)?;
        cluster.set_marker(new);
        shared.publish(State {
            snapshot: cluster.whole(shared.store.snapshot()?),
            ..State::clone(&state)
        });
        Ok(())
    }
}
