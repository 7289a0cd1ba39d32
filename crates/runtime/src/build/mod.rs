//! Fills a new view a step at a time, while its inputs go on changing.
//!
//! The inputs are read one after another, each in a fixed order of its rows. A change to a row that
//! has been read goes to the view, and any other is left for the step that reads its row. So the view
//! always equals its query over the rows read so far, and its progress is all that a restart needs.

mod difference;
mod finisher;
mod inputs;

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use sluicedb_catalog::View;
use sluicedb_flow::{FlowNodeId, FlowTransaction, Params};
use sluicedb_store::Snapshot;

pub(crate) use self::difference::Difference;
pub(crate) use self::finisher::{await_views, run_finisher};
use self::inputs::Reading;
use crate::definitions::Definitions;
use crate::input::Input;
use crate::{Result, Settings};

const PROGRESS_KEY: &[u8] = b"progress";

/// How far a view has been filled.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Progress {
    /// The rows that have been read.
    pub rows: u64,
    /// An estimate, from 0 to 1.
    pub fraction: f64,
    /// Whether all has been read.
    pub is_done: bool,
    /// The number of inputs that have been read whole.
    input: usize,
    /// In the next one.
    place: Place,
}

/// All rows before it have been read.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Place {
    vnode: usize,
    /// In one of our own tables, the last key read.
    key: Option<Vec<u8>>,
}

impl Progress {
    /// `snapshot` is of the store that holds the view.
    pub(crate) fn at(snapshot: &Snapshot, view: &View) -> Result<Self> {
        Self::load(
            &FlowTransaction::deferred(Params::at(snapshot.clone())),
            view,
        )
    }

    fn load(flow: &FlowTransaction, view: &View) -> Result<Self> {
        let Some(building) = &view.building else {
            return Ok(Self::default());
        };
        Ok(
            match flow.state_get(FlowNodeId::new(building.scratch_id), PROGRESS_KEY)? {
                Some(stored) => serde_json::from_slice(&stored)?,
                None => Self::default(),
            },
        )
    }
}

pub(crate) struct Build {
    pub(crate) view: Arc<View>,
    pub(crate) progress: Progress,
    inputs: Vec<(u32, Reading)>,
}

impl Build {
    /// Goes on from the progress that is stored, if any.
    pub(crate) fn load(
        definitions: &Definitions,
        settings: &Settings,
        view: &Arc<View>,
        flow: &FlowTransaction,
    ) -> Result<Self> {
        let reading = |id: u32| Ok((id, Reading::new(definitions, settings, view, id)?));
        Ok(Self {
            inputs: definitions
                .job(view)
                .reading_order()
                .into_iter()
                .map(reading)
                .collect::<Result<_>>()?,
            progress: Progress::load(flow, view)?,
            view: view.clone(),
        })
    }

    pub(crate) fn save(&self, flow: &mut FlowTransaction) -> Result<()> {
        if let Some(building) = &self.view.building {
            let progress = serde_json::to_vec(&self.progress)?;
            flow.state_set(FlowNodeId::new(building.scratch_id), PROGRESS_KEY, progress);
        }
        Ok(())
    }

    /// The relations and kept operators whose changes it needs.
    pub(crate) fn inputs(&self) -> impl Iterator<Item = u32> {
        self.inputs.iter().map(|(id, _)| *id)
    }

    /// The part of some changes that the view is to take. A source tells the vnode of each row.
    pub(crate) fn admit(
        &self,
        relation: u32,
        input: &Input,
        vnodes: &[u8],
    ) -> Result<Option<Input>> {
        Ok(match self.inputs().position(|id| id == relation) {
            Some(at) if at < self.progress.input => Some(input.clone()),
            Some(at) if at == self.progress.input => {
                let is_read =
                    self.inputs[at]
                        .1
                        .which_are_read(input, vnodes, &self.progress.place)?;
                is_read.contains(&true).then(|| input.filter(is_read))
            }
            _ => None,
        })
    }

    /// Reads about `bytes` more. The snapshots, of the store of tables and of that which holds the
    /// view, must have just the changes that have been offered to [`Self::admit`].
    pub(crate) fn read(
        &mut self,
        definitions: &Definitions,
        [tables, own]: [&Snapshot; 2],
        bytes: usize,
    ) -> Result<Vec<(u32, Input)>> {
        let (mut step, mut size, progress) = (Vec::new(), 0, &mut self.progress);
        while let Some((id, reading)) = self.inputs.get(progress.input).filter(|_| size < bytes) {
            let is_committed =
                (definitions.catalog.relation(*id)).is_some_and(|own| !own.is_deferred());
            let snapshot = if is_committed { tables } else { own };
            let part = reading.read(snapshot, &mut progress.place, bytes - size)?;
            size += part.rows.iter().map(Input::size).sum::<usize>();
            progress.rows += part.rows.iter().map(|rows| rows.len() as u64).sum::<u64>();
            progress.fraction = (progress.input as f64 + part.fraction) / self.inputs.len() as f64;
            step.extend(part.rows.into_iter().map(|rows| (*id, rows)));
            if part.is_last {
                (progress.input, progress.place) = (progress.input + 1, Place::default());
            }
        }
        progress.is_done = progress.input == self.inputs.len();
        Ok(step)
    }
}
