//! What the writer knows of the views that are alive, and what it still owes them.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Weak};

use fjall::Slice;
use parking_lot::RwLock;

use super::layout::Step;
use super::lsm::Base;
use super::view::{Common, Position, StepView};
use crate::{Snapshot, Version};

pub(super) struct Readers {
    common: Arc<Common>,
    views: BTreeMap<Step, Weak<StepView>>,
    /// Views of earlier steps have no base, and rely on undo records.
    based_from: Step,
    /// The changes that the oldest view with a base is keeping in memory, oldest first.
    pinned: VecDeque<Change>,
    pinned_bytes: u64,
}

/// A step that changed keys.
pub(super) struct Change {
    pub(super) step: Step,
    pub(super) bytes: u64,
    /// If it has no undo records, what is needed to make them: fjall before it, and its data keys.
    pub(super) unsaved: Option<(Base, Vec<Slice>)>,
}

impl Readers {
    pub(super) fn new(common: Arc<Common>, based_from: Step) -> Self {
        let (views, pinned) = (BTreeMap::new(), VecDeque::new());
        Self {
            common,
            views,
            based_from,
            pinned,
            pinned_bytes: 0,
        }
    }

    pub(super) fn open_view(
        &mut self,
        version: Version,
        step: Step,
        base: Option<Base>,
    ) -> Snapshot {
        let position = RwLock::new(Position::new(step, base));
        let view = Arc::new(StepView {
            position,
            common: Arc::clone(&self.common),
        });
        self.views.insert(step, Arc::downgrade(&view));
        Snapshot::new(version, view)
    }

    /// Moves the view of step `from` to a later step that has the same contents.
    pub(super) fn move_view(&mut self, from: Step, to: Step, base: Base) {
        if let Some(view) = self.views.remove(&from).and_then(|view| view.upgrade()) {
            *view.position.write() = Position::new(to, Some(base));
            self.views.insert(to, Arc::downgrade(&view));
        }
    }

    /// Forgets what no view needs any more, and returns the step of the oldest.
    pub(super) fn trim(&mut self) -> Step {
        while let Some(oldest) = self.views.first_entry()
            && oldest.get().strong_count() == 0
        {
            oldest.remove();
        }
        let oldest = self.views.keys().next().copied().unwrap_or(0);
        while let Some(change) = self.pinned.pop_front_if(|change| change.step <= oldest) {
            self.pinned_bytes -= change.bytes;
        }
        oldest
    }

    /// Whether a view is alive that would see a change made without undo records.
    pub(super) fn rely_on_undo(&mut self) -> bool {
        self.trim() < self.based_from
    }

    pub(super) fn any_after(&self, step: Step) -> bool {
        self.views
            .range(step + 1..)
            .any(|(_, view)| view.strong_count() > 0)
    }

    pub(super) fn any_in(&self, steps: std::ops::Range<Step>) -> bool {
        let mut views = self
            .views
            .range(steps.start..)
            .take_while(|(step, _)| steps.contains(step));
        views.any(|(_, view)| view.strong_count() > 0)
    }

    pub(super) fn note(&mut self, change: Change) {
        self.pinned_bytes += change.bytes;
        self.pinned.push_back(change);
    }

    /// How far the oldest view is behind. The last change is left out, so that a brief reader who
    /// meets one large commit does not count as slow.
    pub(super) fn lag_bytes(&mut self) -> u64 {
        self.trim();
        self.pinned_bytes - self.pinned.back().map_or(0, |change| change.bytes)
    }

    /// The oldest change that has no undo records yet.
    pub(super) fn take_unsaved(&mut self) -> Option<(Step, Base, Vec<Slice>)> {
        while let Some(change) = self.pinned.pop_front() {
            self.pinned_bytes -= change.bytes;
            if let Some((before, keys)) = change.unsaved {
                return Some((change.step, before, keys));
            }
        }
        None
    }

    pub(super) fn last_change(&self) -> Step {
        self.pinned
            .back()
            .map_or(self.based_from, |change| change.step)
    }

    /// Takes the bases of the views before `step`. All their later changes must have undo records.
    pub(super) fn take_bases_before(&mut self, step: Step) {
        for view in self
            .views
            .range(self.based_from..step)
            .filter_map(|(_, view)| view.upgrade())
        {
            let mut position = view.position.write();
            *position = Position::new(position.step, None);
        }
        self.based_from = step;
    }
}
