//! The timely workers. Each view is a dataflow on every worker, with one operator a fragment.

mod actor;
mod crew;
mod dataflow;
mod exchange;
mod worker;

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use sluicedb_rows::{ChangeBatch, Failures};

pub(crate) use self::crew::{Crew, Site, Wiring};
use crate::Result;
use crate::cluster::Team;
use crate::committer::Writes;
use crate::definitions::Definitions;
use crate::input::Input;
use crate::shared::Shared;
use crate::sink::Logged;

/// Changes to run through some views.
#[derive(Serialize, Deserialize)]
pub(crate) struct Step<I = Input> {
    pub(crate) inputs: Vec<(u32, I)>,
    /// The views, level by level: one reads only inputs and views of earlier levels.
    pub(crate) levels: Vec<Vec<u32>>,
    /// The views and operators whose changes are wanted back.
    pub(crate) watched: Vec<u32>,
    /// The sinks, whose changes are wanted in the form of their logs.
    pub(crate) logged: Vec<u32>,
}

impl<I> Step<I> {
    pub(crate) fn with_inputs<J>(&self, inputs: Vec<(u32, J)>) -> Step<J> {
        Step {
            inputs,
            levels: self.levels.clone(),
            watched: self.watched.clone(),
            logged: self.logged.clone(),
        }
    }
}

/// What one worker made of a step, beside its writes.
#[derive(Serialize, Deserialize)]
pub(crate) struct Outcome {
    /// By view.
    pub(crate) failures: Vec<(u32, Failures)>,
    /// Of what is watched.
    pub(crate) changes: Vec<(u32, ChangeBatch)>,
    /// By sink.
    pub(crate) logged: Vec<(u32, Logged)>,
}

/// Those of this process and of all other members.
pub(crate) struct Workers {
    team: Option<Arc<Team>>,
    crew: Crew,
}

impl Workers {
    /// Starts workers with no views and nothing in memory.
    pub(crate) fn start(shared: &Arc<Shared>, team: Option<Arc<Team>>) -> Result<Self> {
        let count = shared.settings.workers;
        let wiring = team
            .as_ref()
            .map_or_else(|| Wiring::local(count), |team| team.start(count))?;
        Ok(Self {
            crew: Crew::start(shared.clone(), wiring)?,
            team,
        })
    }

    /// Starts and ends dataflows, so that just the deferred views that are not stopped run.
    pub(crate) fn follow(&self, definitions: &Arc<Definitions>) -> Result<()> {
        self.team
            .iter()
            .try_for_each(|team| team.follow(definitions))?;
        self.crew.follow(definitions)
    }

    /// Ends all dataflows, and forgets all that is in memory.
    pub(crate) fn reset(&self) -> Result<()> {
        self.team.iter().try_for_each(|team| team.reset())?;
        self.crew.reset()
    }

    /// Other members keep their writes.
    pub(crate) fn step(
        &self,
        step: Step,
        definitions: &Definitions,
    ) -> Result<(Writes, Vec<Outcome>)> {
        let Some(team) = &self.team else {
            self.crew.begin(step)?;
            return self.crew.finish();
        };
        let (own, send_others) = team.deal(step, definitions, self.crew.len());
        self.crew.begin(own)?;
        send_others()?;
        let (writes, mut outcomes) = self.crew.finish()?;
        outcomes.extend(team.outcomes()?);
        Ok((writes, outcomes))
    }
}

impl Drop for Workers {
    fn drop(&mut self) {
        // timely's network would wait for the others.
        self.team.iter().for_each(|team| team.dismiss());
    }
}
