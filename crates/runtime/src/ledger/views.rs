//! Transactional views, each run whole on the thread that commits.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use parking_lot::Mutex;
use sluicedb_catalog::{Mode, View};
use sluicedb_flow::FlowTransaction;
use sluicedb_operators::{InlineJob, Output, RowGate};
use sluicedb_rows::{ChangeBatch, Failures, PackedRows, RowEncoder};

use crate::build::Build;
use crate::definitions::Definitions;
use crate::hooks::Hooks;
use crate::input::{Changes, Input, Projection};

use crate::{Error, Result, Settings, failures};

/// A new view takes this much input in a step. Recovery must cut the same steps, since hooks have
/// had a say in the rows between them.
pub(super) const FILL_STEP_BYTES: usize = 1 << 20;

/// A view, a row as it was computed, and what a hook stored in its place.
pub(super) type Replacement = (u32, Vec<u8>, Vec<u8>);

/// Moves pending writes out of memory, if there is a place for them.
pub(super) type Stage<'a> = &'a mut dyn FnMut(&mut FlowTransaction) -> Result<()>;

/// What has a say in the rows of views.
pub(super) enum Gates {
    Hooks(Hooks),
    /// What hooks said when the commit was first made.
    Recorded(Vec<Replacement>),
}

pub(super) struct Views {
    settings: Arc<Settings>,
    gates: Gates,
    running: HashMap<u32, Running>,
    /// Of the view whose turn it is to be filled, once that has been looked for.
    build: Option<Option<Build>>,
    /// What the operators that it keeps have emitted in this commit.
    observed: Vec<(u32, Input)>,
    verdicts: Arc<Mutex<Verdicts>>,
    /// Whether the commit only moves the clock. It has no writer to fail, and other views need it.
    pub(super) is_tick: bool,
    /// The views to which such a commit gave a failing row, each with the error.
    pub(super) failing: Vec<(u32, Error)>,
}

/// What hooks have said in the current commit.
#[derive(Default)]
struct Verdicts {
    replacements: Vec<Replacement>,
    veto: Option<String>,
}

struct Running {
    job: InlineJob,
    projections: Vec<Projection>,
    output: Collector,
}

impl Views {
    pub(super) fn new(settings: Arc<Settings>, gates: Gates) -> Self {
        Self {
            settings,
            gates,
            running: HashMap::new(),
            build: None,
            observed: Vec::new(),
            verdicts: Arc::default(),
            is_tick: false,
            failing: Vec::new(),
        }
    }

    /// Drops all that is in memory. It is built again when it is needed.
    pub(super) fn forget(&mut self) {
        self.running.clear();
        self.build = None;
        self.observed.clear();
        self.failing.clear();
        self.verdicts = Arc::default();
    }

    pub(super) fn take_replacements(&mut self) -> Vec<Replacement> {
        std::mem::take(&mut self.verdicts.lock().replacements)
    }

    /// Comes before the first view of each commit.
    pub(super) fn begin(
        &mut self,
        flow: &FlowTransaction,
        definitions: &Definitions,
    ) -> Result<()> {
        if self.build.is_none() {
            let view = definitions
                .catalog
                .building()
                .filter(|view| view.mode == Mode::Transactional);
            let build = view.map(|view| Build::load(definitions, &self.settings, view, flow));
            self.build = Some(build.transpose()?);
        }
        Ok(())
    }

    /// Takes a view through the changes to what it reads, and adds its own.
    pub(super) fn update(
        &mut self,
        flow: &mut FlowTransaction,
        definitions: &Definitions,
        view: &View,
        changes: &mut Changes,
    ) -> Result<()> {
        if !changes.iter().any(|(id, _)| view.reads.contains_key(id)) {
            return Ok(());
        }
        let running = self.running(definitions, view)?;
        let own = running.step(flow, Input::all_of(changes))?;
        let observed = std::mem::take(&mut running.output.observed);
        let failed = std::mem::take(&mut running.output.failures);
        self.observed.extend(observed);
        changes.extend((!own.is_empty()).then(|| (view.id, Arc::new(own))));
        self.check(definitions, view)?;
        match first_failure(view, &failed) {
            Some(error) if !self.is_tick => return Err(error),
            error => self.failing.extend(error.map(|error| (view.id, error))),
        }
        // A writer may take back a row that failed at a tick.
        if !failed.is_empty() {
            failures::record(flow, view, &failed)?;
        }
        Ok(())
    }

    /// Gives a view that is being filled its part of the changes, and perhaps the next rows.
    pub(super) fn update_building(
        &mut self,
        flow: &mut FlowTransaction,
        definitions: &Definitions,
        view: &View,
        changes: &Changes,
        is_fill_step: bool,
    ) -> Result<()> {
        let Some(build) = self
            .build
            .iter_mut()
            .flatten()
            .find(|own| own.view.id == view.id)
        else {
            return Ok(());
        };
        let mut inputs = Vec::new();
        for (id, input) in Input::all_of(changes).chain(self.observed.drain(..)) {
            inputs.extend(build.admit(id, &input, &[])?.map(|input| (id, input)));
        }
        if is_fill_step {
            let snapshot = flow.snapshot()?;
            inputs.extend(build.read(definitions, [&snapshot; 2], FILL_STEP_BYTES)?);
            build.save(flow)?;
        } else if inputs.is_empty() {
            return Ok(());
        }
        let running = self.running(definitions, view)?;
        running.step(flow, inputs)?;
        // A row may fail only for want of those not yet read, so that is judged at the end.
        failures::record(flow, view, &std::mem::take(&mut running.output.failures))?;
        self.check(definitions, view)
    }

    /// Computes a new view from all rows of what it reads.
    pub(super) fn fill(
        &mut self,
        flow: &mut FlowTransaction,
        definitions: &Definitions,
        view: &Arc<View>,
        stage: Stage<'_>,
    ) -> Result<()> {
        let (snapshot, mut build) = (
            flow.snapshot()?,
            Build::load(definitions, &self.settings, view, flow)?,
        );
        loop {
            let inputs = build.read(definitions, [&snapshot; 2], FILL_STEP_BYTES)?;
            self.running(definitions, view)?.step(flow, inputs)?;
            if build.progress.is_done {
                return self.check(definitions, view);
            }
            stage(flow)?;
        }
    }

    /// Fails if a hook has vetoed a row of the view, or one could not be computed.
    fn check(&mut self, definitions: &Definitions, view: &View) -> Result<()> {
        if let Some(veto) = self.verdicts.lock().veto.take() {
            return Err(Error::Vetoed(veto));
        }
        let failures = std::mem::take(&mut self.running(definitions, view)?.output.failures);
        first_failure(view, &failures).map_or(Ok(()), Err)
    }

    fn running(&mut self, definitions: &Definitions, view: &View) -> Result<&mut Running> {
        let place = match self.running.entry(view.id) {
            Entry::Occupied(known) => return Ok(known.into_mut()),
            Entry::Vacant(place) => place,
        };
        let gate: Option<Box<dyn RowGate>> = match &self.gates {
            Gates::Hooks(hooks) => hooks.gate(view).map(|gate| {
                let (view, verdicts) = (view.id, self.verdicts.clone());
                Box::new(Recorder {
                    gate,
                    view,
                    verdicts,
                }) as _
            }),
            Gates::Recorded(all) => Playback::of(view.id, all).map(|gate| Box::new(gate) as _),
        };
        let job = InlineJob::stored(definitions.job(view), gate)?;
        let projections = (job.scans())
            .map(|(id, columns)| {
                Projection::of_scan(definitions, &self.settings, view, id, columns)
            })
            .collect::<Result<_>>()?;
        let output = Collector {
            stored_order: definitions.job(view).storage()?.1,
            rows: PackedRows::default(),
            failures: Failures::default(),
            wanted: match &self.build {
                Some(Some(build)) if build.view.replaces() == Some(view.id) => {
                    build.inputs().collect()
                }
                _ => Vec::new(),
            },
            observed: Vec::new(),
        };
        Ok(place.insert(Running {
            job,
            projections,
            output,
        }))
    }
}

fn first_failure(view: &View, failures: &Failures) -> Option<Error> {
    let (cause, _) = failures.iter().find(|(_, weight)| *weight > 0)?;
    Some(Error::FailingRow(format!("{}: {cause}", view.refusal())))
}

impl Running {
    /// Returns the view's changes.
    fn step(
        &mut self,
        flow: &mut FlowTransaction,
        inputs: impl IntoIterator<Item = (u32, Input)>,
    ) -> Result<PackedRows> {
        for (relation, input) in inputs {
            for (scan, projection) in self.projections.iter().enumerate() {
                if projection.relation == relation {
                    let batch = projection.read(&input, &mut self.output.failures)?;
                    self.job.push(scan, batch, &mut self.output)?;
                }
            }
        }
        self.job.finish(flow, &mut self.output)?;
        Ok(std::mem::take(&mut self.output.rows))
    }
}

/// Packs a view's changes as its rows are stored.
struct Collector {
    stored_order: Vec<usize>,
    rows: PackedRows,
    failures: Failures,
    /// The operators whose output the view's replacement needs.
    wanted: Vec<u32>,
    observed: Vec<(u32, Input)>,
}

impl Output for Collector {
    fn emit(&mut self, batch: ChangeBatch) -> sluicedb_operators::Result<()> {
        let columns = batch.select(&self.stored_order);
        let encoder = RowEncoder::exact(&columns);
        for (row, &weight) in batch.weights().iter().enumerate() {
            self.rows.push_with(weight, |out| encoder.encode(row, out));
        }
        Ok(())
    }

    fn failures(&mut self) -> &mut Failures {
        &mut self.failures
    }

    fn observe(&mut self, operator: u32, batch: &ChangeBatch) {
        if self.wanted.contains(&operator) {
            self.observed
                .push((operator, Input::Computed(batch.clone())));
        }
    }
}

type Verdict = std::result::Result<Option<Vec<u8>>, String>;

/// Notes what a gate says, for the journal.
struct Recorder {
    gate: Box<dyn RowGate>,
    view: u32,
    verdicts: Arc<Mutex<Verdicts>>,
}

impl RowGate for Recorder {
    fn change(&mut self, old: Option<&[u8]>, new: Option<&[u8]>) -> Verdict {
        let (verdict, mut verdicts) = (self.gate.change(old, new), self.verdicts.lock());
        match (&verdict, new) {
            (Err(veto), _) => drop(verdicts.veto.get_or_insert_with(|| veto.clone())),
            (Ok(Some(outcome)), Some(computed)) => {
                (verdicts.replacements).push((self.view, computed.to_vec(), outcome.clone()));
            }
            (Ok(_), _) => {}
        }
        verdict
    }
}

/// Says again what a [`Recorder`] noted. Each row's outcomes are there with the next one last.
struct Playback(HashMap<Vec<u8>, Vec<Vec<u8>>>);

impl Playback {
    fn of(view: u32, all: &[Replacement]) -> Option<Self> {
        let mut outcomes: HashMap<Vec<u8>, Vec<Vec<u8>>> = HashMap::new();
        for (_, computed, outcome) in all.iter().rev().filter(|(id, ..)| *id == view) {
            outcomes
                .entry(computed.clone())
                .or_default()
                .push(outcome.clone());
        }
        (!outcomes.is_empty()).then_some(Self(outcomes))
    }
}

impl RowGate for Playback {
    fn change(&mut self, _: Option<&[u8]>, new: Option<&[u8]>) -> Verdict {
        Ok(new.and_then(|new| self.0.get_mut(new)?.pop()))
    }
}
