//! A view's fragment graph as a timely dataflow. A timestamp is the number of a step.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use sluicedb_catalog::View;
use sluicedb_graph::{FragmentId, Placement, Schedule};
use sluicedb_operators::{Job, Pipeline, PipelineInput};
use timely::container::CapacityContainerBuilder;
use timely::dataflow::channels::pact;
use timely::dataflow::operators::Probe;
use timely::dataflow::operators::generic::builder_rc::OperatorBuilder;
use timely::dataflow::{InputHandle, ProbeHandle, Scope, StreamVec};

use super::actor::{Actor, Results, WorkerState};
use super::crew::Seating;
use super::exchange::{Parcel, Route};
use crate::definitions::Definitions;
use crate::hooks::Hooks;
use crate::input::{Input, Projection};
use crate::{Error, Result, Settings};

type ScanHandle = InputHandle<u64, CapacityContainerBuilder<Vec<Input>>>;

/// What a dataflow was built from. It is built again when that changes.
#[derive(PartialEq, Eq)]
pub(super) struct Basis {
    /// It decides the hooks.
    name: String,
    /// Of the view, and of those that it reads.
    plans: Vec<u32>,
}

impl Basis {
    pub(super) fn of(definitions: &Definitions, view: &View) -> Self {
        let views = [&view.id].into_iter().chain(view.reads.keys());
        Self {
            name: view.full_name(),
            plans: views
                .filter_map(|id| Some(definitions.catalog.views.get(id)?.failures_id))
                .collect(),
        }
    }
}

pub(super) struct Dataflow {
    pub(super) index: usize,
    pub(super) job: Arc<Job>,
    pub(super) results: Rc<RefCell<Results>>,
    /// Whether another deferred view reads it.
    pub(super) is_read: bool,
    pub(super) basis: Basis,
    /// Each with the relation that it reads.
    scans: Vec<(u32, ScanHandle)>,
    /// They carry nothing, and tell fragments without inputs of each step.
    ticks: Vec<ScanHandle>,
    probe: ProbeHandle<u64>,
    steps: u64,
}

impl Dataflow {
    pub(super) fn build(
        worker: &mut timely::worker::Worker,
        state: &Rc<RefCell<WorkerState>>,
        settings: &Arc<Settings>,
        seating: &Seating,
        definitions: &Definitions,
        view: &View,
    ) -> Result<Self> {
        let job = definitions.job(view).clone();
        let schedule = job.graph().schedule(seating.workers)?;
        let mut dataflow = Self {
            index: worker.next_dataflow_index(),
            job: job.clone(),
            results: Rc::default(),
            is_read: false,
            basis: Basis::of(definitions, view),
            scans: Vec::new(),
            ticks: Vec::new(),
            probe: ProbeHandle::new(),
            steps: 0,
        };
        let mut actors = Vec::new();
        for fragment in job.graph().fragments() {
            let pipeline = Pipeline::new(&job, fragment, Hooks::new(settings).gate(view))?;
            let mut readers = BTreeMap::new();
            for (input, source) in pipeline.inputs().enumerate() {
                if let PipelineInput::Scan { relation, columns } = source {
                    let reader =
                        Projection::of_scan(definitions, settings, view, *relation, columns)?;
                    readers.insert(input, reader);
                }
            }
            let actor = Actor {
                pipeline,
                readers,
                owns_vnodes: placement(&schedule, seating, fragment.id())?
                    .vnodes_of(worker.index())
                    .next()
                    .is_some(),
                route: route(&job, &schedule, seating, fragment.id(), worker.index())?,
                state: state.clone(),
                results: dataflow.results.clone(),
            };
            actors.push((fragment.id(), actor));
        }
        worker.dataflow::<u64, _, _>(|scope| {
            let mut streams = BTreeMap::new();
            for (fragment, actor) in actors {
                let stream = dataflow.add_operator(scope, actor, &mut streams);
                streams.insert(fragment, stream);
            }
            streams
                .into_values()
                .for_each(|root| drop(root.probe_with(&dataflow.probe)));
        });
        Ok(dataflow)
    }

    /// Sends each scan its input for the next step, and closes that step.
    pub(super) fn feed(&mut self, input_of: impl Fn(u32) -> Vec<Input>) {
        self.steps += 1;
        for (relation, scan) in &mut self.scans {
            scan.send_batch(&mut input_of(*relation));
            scan.advance_to(self.steps);
        }
        (self.ticks.iter_mut()).for_each(|tick| tick.advance_to(self.steps));
    }

    /// Whether every worker has finished the last step.
    pub(super) fn is_done(&self) -> bool {
        !self.probe.less_than(&self.steps)
    }

    fn add_operator<'scope>(
        &mut self,
        scope: Scope<'scope, u64>,
        mut actor: Actor,
        streams: &mut BTreeMap<FragmentId, StreamVec<'scope, u64, Parcel>>,
    ) -> StreamVec<'scope, u64, Parcel> {
        let mut builder = OperatorBuilder::new("fragment".to_owned(), scope);
        let (mut scans, mut edges) = (Vec::new(), Vec::new());
        for (input, source) in actor.pipeline.inputs().enumerate() {
            match source {
                PipelineInput::Scan { relation, .. } => {
                    let mut handle = ScanHandle::new();
                    scans.push((
                        input,
                        builder.new_input(handle.to_stream(scope), pact::Pipeline),
                    ));
                    self.scans.push((*relation, handle));
                }
                PipelineInput::Edge(edge) => {
                    let stream = streams
                        .remove(&edge.upstream)
                        .expect("a fragment comes after its upstreams");
                    edges.push((
                        input,
                        builder.new_input(
                            stream,
                            pact::Exchange::new(|parcel: &Parcel| parcel.worker as u64),
                        ),
                    ));
                }
            }
        }
        if scans.is_empty() && edges.is_empty() {
            let mut tick = ScanHandle::new();
            scans.push((0, builder.new_input(tick.to_stream(scope), pact::Pipeline)));
            self.ticks.push(tick);
        }
        let (mut output, stream) = builder.new_output::<Vec<Parcel>>();
        builder.build(move |mut capabilities| {
            let mut capability = capabilities.remove(0);
            move |frontiers| {
                // No step starts before the last has ended everywhere, so all input is of the capability's step.
                let mut session = output.activate();
                let mut send = |parcels: &mut Vec<Parcel>| session.give(&capability, parcels);
                for (input, handle) in &mut scans {
                    handle.for_each(|_, feeds| {
                        feeds
                            .drain(..)
                            .for_each(|feed| actor.scan(*input, &feed, &mut send))
                    });
                }
                for (input, handle) in &mut edges {
                    handle.for_each(|_, parcels| {
                        parcels
                            .drain(..)
                            .for_each(|parcel| actor.receive(*input, parcel, &mut send))
                    });
                }
                let open_step = frontiers
                    .iter()
                    .filter_map(|frontier| frontier.frontier().first().copied())
                    .min();
                if let Some(step) = open_step.filter(|step| step > capability.time()) {
                    actor.finish(&mut send);
                    drop(session);
                    capability.downgrade(&step);
                }
            }
        });
        stream
    }
}

/// `schedule` is that of one process.
fn placement(schedule: &Schedule, seating: &Seating, fragment: FragmentId) -> Result<Placement> {
    let local = schedule
        .placement(fragment)
        .ok_or_else(|| Error::Fault(format!("fragment {fragment} is not scheduled")))?;
    Ok(seating.owners.as_ref().map_or_else(
        || local.clone(),
        |owners| local.across(owners, seating.workers),
    ))
}

/// Where a fragment's output goes; none for the root.
fn route(
    job: &Job,
    schedule: &Schedule,
    seating: &Seating,
    fragment: FragmentId,
    worker: usize,
) -> Result<Option<Route>> {
    let mut edges = job.graph().graph().get_downstreams(fragment).values();
    match (edges.next(), edges.next()) {
        (None, _) => Ok(None),
        (Some(edge), None) => Ok(Some(Route::new(
            edge.exchange.clone(),
            placement(schedule, seating, edge.downstream)?,
            worker,
        ))),
        _ => Err(Error::Fault(format!(
            "fragment {fragment} feeds several others"
        ))),
    }
}
