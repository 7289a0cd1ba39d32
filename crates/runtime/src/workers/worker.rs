//! One worker thread: it runs each step through its share of the views' vnodes.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use crossbeam_channel::{Receiver, Sender};
use sluicedb_catalog::Mode;
use sluicedb_flow::FlowNodeId;
use sluicedb_rows::ChangeBatch;
use timely::WorkerConfig;
use timely::communication::Allocator;

use super::actor::WorkerState;
use super::crew::{Order, Seating, Site, StepResult};
use super::dataflow::{Basis, Dataflow};
use super::{Outcome, Step};
use crate::Result;
use crate::definitions::Definitions;
use crate::input::Input;
use crate::shared::FAULT_CHECK;
use crate::sink::Logged;

pub(super) struct Worker {
    site: Arc<dyn Site>,
    seating: Seating,
    timely: timely::worker::Worker,
    /// By view.
    dataflows: BTreeMap<u32, Dataflow>,
    state: Rc<RefCell<WorkerState>>,
}

impl Worker {
    pub(super) fn new(site: Arc<dyn Site>, allocator: Allocator, seating: Seating) -> Self {
        Self {
            // Without a clock it never parks, and spins on a core that its peer may need.
            timely: timely::worker::Worker::new(
                WorkerConfig::default(),
                allocator,
                Some(Instant::now()),
            ),
            dataflows: BTreeMap::new(),
            state: Rc::new(RefCell::new(WorkerState {
                transaction: site.transaction(),
                error: None,
            })),
            site,
            seating,
        }
    }

    pub(super) fn run(
        &mut self,
        orders: &Receiver<Order>,
        results: &Sender<StepResult>,
    ) -> Result<()> {
        for order in orders {
            match order {
                Order::Follow(definitions) => self.follow(&definitions)?,
                Order::Reset => {
                    self.follow(&Definitions::default())?;
                    self.state.borrow_mut().transaction = self.site.transaction();
                }
                Order::Step(step) => results.send(self.step(&step)?).unwrap_or_default(),
            }
        }
        Ok(())
    }

    fn follow(&mut self, definitions: &Definitions) -> Result<()> {
        let views = &definitions.catalog.views;
        let runs = |id: &u32| {
            views
                .get(id)
                .is_some_and(|view| view.mode == Mode::Deferred && view.stopped.is_none())
        };
        let is_outdated = |id: &u32, own: &mut Dataflow| {
            !runs(id) || own.basis != Basis::of(definitions, &views[id])
        };
        for (_, dataflow) in self.dataflows.extract_if(.., is_outdated) {
            self.timely.drop_dataflow(dataflow.index);
            for table in dataflow.job.table_ids() {
                self.state
                    .borrow_mut()
                    .transaction
                    .forget_operator_state(FlowNodeId::new(table));
            }
        }
        for view in views.values().filter(|view| runs(&view.id)) {
            if !self.dataflows.contains_key(&view.id) {
                let dataflow = Dataflow::build(
                    &mut self.timely,
                    &self.state,
                    self.site.settings(),
                    &self.seating,
                    definitions,
                    view,
                )?;
                self.dataflows.insert(view.id, dataflow);
            }
        }
        for (id, dataflow) in &mut self.dataflows {
            dataflow.is_read = views.values().any(|view| {
                runs(&view.id) && view.building.is_none() && view.reads.contains_key(id)
            });
        }
        Ok(())
    }

    fn step(&mut self, step: &Step) -> Result<StepResult> {
        let mut view_changes: BTreeMap<u32, Vec<ChangeBatch>> = BTreeMap::new();
        let (mut failures, mut observed) = (Vec::new(), Vec::new());
        for level in &step.levels {
            level
                .iter()
                .for_each(|view| self.feed(*view, step, &view_changes));
            while !level.iter().all(|view| self.dataflows[view].is_done()) {
                self.timely.step_or_park(Some(FAULT_CHECK));
                if let Some(error) = self
                    .state
                    .borrow_mut()
                    .error
                    .take()
                    .or_else(|| self.site.trouble())
                {
                    return Err(error);
                }
            }
            for &view in level {
                let mut results = self.dataflows[&view].results.borrow_mut();
                view_changes.extend(
                    results
                        .changes
                        .as_mut()
                        .map(|changes| (view, std::mem::take(changes))),
                );
                observed.append(&mut results.observed);
                if !results.failures.is_empty() {
                    failures.push((view, std::mem::take(&mut results.failures)));
                }
            }
        }
        let writes = self.state.borrow_mut().transaction.hand_off()?;
        let logged = (view_changes.extract_if(.., |view, _| step.logged.contains(view)))
            .filter_map(|(sink, batches)| Some((sink, Logged::of(batches)?)))
            .collect();
        let watched = view_changes
            .into_iter()
            .filter(|(view, _)| step.watched.contains(view));
        let changes =
            watched.flat_map(|(view, batches)| batches.into_iter().map(move |own| (view, own)));
        Ok((
            writes,
            Outcome {
                failures,
                changes: changes.chain(observed).collect(),
                logged,
            },
        ))
    }

    /// Gives a view this worker's share of the step's input, and what this worker's part of the
    /// views beneath it emitted.
    fn feed(&mut self, view: u32, step: &Step, view_changes: &BTreeMap<u32, Vec<ChangeBatch>>) {
        let (index, peers) = (
            self.timely.index() % self.seating.workers,
            self.seating.workers,
        );
        let dataflow = self
            .dataflows
            .get_mut(&view)
            .expect("steps name only running views");
        let keeps_changes =
            dataflow.is_read || step.watched.contains(&view) || step.logged.contains(&view);
        dataflow.results.borrow_mut().changes = keeps_changes.then(Vec::new);
        dataflow
            .results
            .borrow_mut()
            .watched
            .clone_from(&step.watched);
        dataflow.feed(|relation| {
            let stored = step.inputs.iter().filter(|(id, _)| *id == relation);
            let stored = stored.map(|(_, input)| input.clone());
            let stored = stored.skip(index).step_by(peers);
            let computed = view_changes
                .get(&relation)
                .into_iter()
                .flatten()
                .cloned()
                .map(Input::Computed);
            stored.chain(computed).collect()
        });
    }
}
