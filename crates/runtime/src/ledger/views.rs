//! Transactional views, each run whole on the thread that commits.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use parking_lot::Mutex;
use sluicedb_catalog::View;
use sluicedb_flow::FlowTransaction;
use sluicedb_operators::{InlineJob, Output, RowGate};
use sluicedb_rows::{ChangeBatch, Failures, PackedRows, RowEncoder};

use crate::definitions::Definitions;
use crate::hooks::Hooks;
use crate::input::{Changes, Input, Projection};
use crate::reader::StoredRows;
use crate::{Error, Result, Settings};

/// A new view takes this much input in a step. Recovery must cut the same steps, since hooks have
/// had a say in the rows between them.
const FILL_STEP_BYTES: usize = 4 << 20;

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
    verdicts: Arc<Mutex<Verdicts>>,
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
            verdicts: Arc::default(),
        }
    }

    /// Drops all that is in memory. It is built again when it is needed.
    pub(super) fn forget(&mut self) {
        self.running.clear();
        self.verdicts = Arc::default();
    }

    pub(super) fn take_replacements(&mut self) -> Vec<Replacement> {
        std::mem::take(&mut self.verdicts.lock().replacements)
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
        for (relation, rows) in changes.iter() {
            running.push(*relation, rows)?;
        }
        let own = running.finish(flow)?;
        changes.extend((!own.is_empty()).then(|| (view.id, Arc::new(own))));
        self.check(definitions, view)
    }

    /// Computes a new view from all rows of what it reads.
    pub(super) fn fill(
        &mut self,
        flow: &mut FlowTransaction,
        definitions: &Definitions,
        view: &View,
        stage: Stage<'_>,
    ) -> Result<()> {
        let (snapshot, running) = (flow.snapshot()?, self.running(definitions, view)?);
        let is_enough = |rows: &PackedRows| rows.size() >= FILL_STEP_BYTES;
        let mut step_bytes = 0;
        for relation in definitions.fill_order(view) {
            let mut stored = StoredRows::new(definitions, &snapshot, relation, None)?;
            while let Some(rows) = stored.read(is_enough)? {
                step_bytes += rows.size();
                running.push(relation, &Arc::new(rows))?;
                if step_bytes >= FILL_STEP_BYTES {
                    running.finish(flow)?;
                    stage(flow)?;
                    step_bytes = 0;
                }
            }
        }
        running.finish(flow)?;
        self.check(definitions, view)
    }

    /// Fails if a hook has vetoed a row of the view, or one could not be computed.
    fn check(&mut self, definitions: &Definitions, view: &View) -> Result<()> {
        if let Some(veto) = self.verdicts.lock().veto.take() {
            return Err(Error::Vetoed(veto));
        }
        let failures = std::mem::take(&mut self.running(definitions, view)?.output.failures);
        let failure = failures.iter().find(|(_, weight)| *weight > 0);
        failure.map_or(Ok(()), |(cause, _)| {
            let name = view.full_name();
            Err(Error::FailingRow(format!(
                "view \"{name}\" can't take the change: {cause}"
            )))
        })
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
            .map(|(id, columns)| Projection::new(definitions, &self.settings, id, columns))
            .collect::<Result<_>>()?;
        let output = Collector {
            stored_order: definitions.job(view).storage()?.1,
            rows: PackedRows::default(),
            failures: Failures::default(),
        };
        Ok(place.insert(Running {
            job,
            projections,
            output,
        }))
    }
}

impl Running {
    fn push(&mut self, relation: u32, rows: &Arc<PackedRows>) -> Result<()> {
        for (scan, projection) in self.projections.iter().enumerate() {
            if projection.relation == relation {
                for input in Input::batches_of(rows) {
                    let batch = projection.read(&input, &mut self.output.failures)?;
                    self.job.push(scan, batch, &mut self.output)?;
                }
            }
        }
        Ok(())
    }

    /// Ends a step, and returns the view's changes.
    fn finish(&mut self, flow: &mut FlowTransaction) -> Result<PackedRows> {
        self.job.finish(flow, &mut self.output)?;
        Ok(std::mem::take(&mut self.output.rows))
    }
}

/// Packs a view's changes as its rows are stored.
struct Collector {
    stored_order: Vec<usize>,
    rows: PackedRows,
    failures: Failures,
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
