//! The other members, as process 0 directs them during one round.

use std::collections::BTreeMap;
use std::panic::resume_unwind;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use parking_lot::Mutex;
use sluicedb_catalog::{Catalog, Holder};
use sluicedb_cluster::{Link, Purpose, Round};
use sluicedb_flow::StoredPart;
use sluicedb_rows::Decoded;
use sluicedb_store::{Batch, Operation, Snapshot};

use super::marker::random;
use super::messages::{Edit, End, Order, Request, Save, SentChange, SentInput, buffer};
use super::{Cluster, Marker};
use crate::definitions::Definitions;
use crate::input::Input;
use crate::shared::Shared;
use crate::workers::{Outcome, Step, Wiring};
use crate::{Error, Result};

pub(crate) struct Team {
    pub(super) cluster: Arc<Cluster>,
    id: u64,
    round: Arc<Round>,
    /// Set once the round's end is no outage.
    is_dismissed: Arc<AtomicBool>,
    /// To members 1 and up.
    orders: Vec<Link>,
    commits: Vec<Link>,
    /// What the members have been told.
    catalog: Mutex<Catalog>,
    steps: AtomicU64,
    /// The steps of the last epoch. None while anything is staged.
    committed_steps: Mutex<Option<u64>>,
}

impl Team {
    /// Brings all members to the last epoch, and first moves the state if their number is to change.
    /// None if process 0 is then alone.
    pub(crate) fn form(shared: &Arc<Shared>, cluster: &Arc<Cluster>) -> Result<Option<Arc<Self>>> {
        let holders = cluster.marker().members;
        if holders != cluster.staying {
            let team = Self::gather(shared, cluster, holders.max(cluster.staying))?;
            team.move_state(shared)?;
            for link in team
                .orders
                .iter()
                .filter(|own| own.peer() >= cluster.staying)
            {
                // Not through the round, which the first to leave ends.
                _ = link.send(&Order::Retire);
            }
            for link in team
                .orders
                .iter()
                .filter(|own| own.peer() >= cluster.staying)
            {
                _ = link.receive::<()>();
            }
        }
        (cluster.staying > 1)
            .then(|| Self::gather(shared, cluster, cluster.staying).map(Arc::new))
            .transpose()
    }

    fn gather(shared: &Arc<Shared>, cluster: &Arc<Cluster>, members: usize) -> Result<Self> {
        let (id, marker, peers) = (random(), &*cluster.marker(), &cluster.peers);
        let refusals: Vec<String> = std::thread::scope(|scope| {
            let invitations: Vec<_> = (1..members)
                .map(|own| scope.spawn(move || peers.invite(own, id, marker)))
                .collect();
            let answers = invitations
                .into_iter()
                .map(|own| own.join().unwrap_or_else(|panic| resume_unwind(panic)));
            answers.filter_map(|own| Some(own.err()?.0)).collect()
        });
        if !refusals.is_empty() {
            return Err(Error::Unavailable(refusals.join("; ")));
        }
        let is_dismissed = Arc::<AtomicBool>::default();
        let (engine, dismissed) = (Arc::downgrade(shared), is_dismissed.clone());
        let round = Round::new(&peers.roster, move |cause| {
            if let Some(shared) = engine
                .upgrade()
                .filter(|_| !dismissed.load(Ordering::Acquire))
            {
                shared
                    .cluster
                    .iter()
                    .for_each(|own| own.begin_outage(&cause.0));
                shared.ledger.feed.nudge();
            }
        });
        let mut team = Self {
            cluster: cluster.clone(),
            id,
            round,
            is_dismissed,
            orders: Vec::new(),
            commits: Vec::new(),
            catalog: Mutex::default(),
            steps: AtomicU64::new(0),
            committed_steps: Mutex::new(Some(0)),
        };
        for member in 1..members {
            let dial = |purpose: Purpose| team.round.dial(member, &peers.database, purpose);
            dial(Purpose::Pulse(id))?;
            let (orders, commits) = (dial(Purpose::Orders(id))?, dial(Purpose::Commits(id))?);
            team.orders.push(orders);
            team.commits.push(commits);
        }
        Ok(team)
    }

    /// With process 0.
    pub(super) fn members(&self) -> usize {
        self.orders.len() + 1
    }

    /// Why the round has ended.
    pub(crate) fn trouble(&self) -> Option<String> {
        self.round.cause().map(|own| own.0)
    }

    pub(crate) fn dismiss(&self) {
        self.is_dismissed.store(true, Ordering::Release);
        let name = self.cluster.peers.roster.name(0);
        self.round.end(sluicedb_cluster::Error(format!(
            "{name} has let the others go"
        )));
    }

    /// Starts the members' workers, and gives what connects ours to them.
    pub(crate) fn start(&self, workers: usize) -> Result<Wiring> {
        let (members, owners) = (self.members(), self.cluster.marker().owners.clone());
        self.order_all(&Order::Start {
            members,
            workers,
            owners: owners.clone(),
        })?;
        for member in 1..members {
            self.round.dial(
                member,
                &self.cluster.peers.database,
                Purpose::Dataflow(self.id),
            )?;
        }
        self.orders
            .iter()
            .try_for_each(|link| self.round.receive::<()>(link))?;
        Wiring::across(&self.round, members, workers, owners)
    }

    pub(crate) fn follow(&self, definitions: &Definitions) -> Result<()> {
        self.cluster.learn_tables(definitions);
        let newer = SentChange::without_secrets(&definitions.catalog);
        let changes = SentChange::between(&self.catalog.lock(), &newer)?;
        *self.catalog.lock() = newer;
        self.order_all(&Order::Follow(changes))
    }

    pub(crate) fn reset(&self) -> Result<()> {
        self.order_all(&Order::Reset)
    }

    /// Deals out a step's input, `workers` batches to each member in turn, and returns ours with what sends theirs.
    pub(crate) fn deal(
        &self,
        step: Step,
        definitions: &Definitions,
        workers: usize,
    ) -> (Step, impl FnOnce() -> Result<()>) {
        let (mut own, mut counts) = (Vec::new(), BTreeMap::<u32, usize>::new());
        let (mut sure, mut unsure): (Vec<Vec<_>>, Vec<Vec<_>>) = (0..self.members())
            .map(|_| (Vec::new(), Vec::new()))
            .unzip();
        for (relation, input) in step.inputs.iter().cloned() {
            let count = counts.entry(relation).or_default();
            let member = *count / workers % self.members();
            *count += 1;
            match &input {
                _ if member == 0 => own.push((relation, input)),
                Input::Packed(rows, range) if rows.holds_batches() => {
                    match rows
                        .decoded(range.start)
                        .filter(|own| has_all_needed(own, relation, definitions))
                    {
                        Some(own) => sure[member].push((
                            relation,
                            SentInput::Decoded(own.ids.clone(), own.batch.clone()),
                        )),
                        None => unsure[member].push((relation, input)),
                    }
                }
                _ => sure[member].push((relation, SentInput::of(&input))),
            }
        }
        for (member, inputs) in unsure
            .into_iter()
            .enumerate()
            .filter(|(_, own)| !own.is_empty())
        {
            let mut answers = self
                .can_read(member, &inputs, &definitions.catalog)
                .into_iter();
            for (relation, input) in inputs {
                match answers.next() {
                    Some(true) => sure[member].push((relation, SentInput::of(&input))),
                    _ => own.push((relation, input)),
                }
            }
        }
        self.steps.fetch_add(1, Ordering::AcqRel);
        let orders: Vec<Order> = sure
            .into_iter()
            .skip(1)
            .map(|inputs| Order::Step(step.with_inputs(inputs)))
            .collect();
        let send = move || {
            Ok(self
                .orders
                .iter()
                .zip(orders)
                .try_for_each(|(link, order)| self.round.send(link, &order))?)
        };
        (step.with_inputs(own), send)
    }

    /// Whether a member sees the files in which some stored batches lie.
    fn can_read(&self, member: usize, inputs: &[(u32, Input)], catalog: &Catalog) -> Vec<bool> {
        let question =
            |(relation, input): &(u32, Input)| match (catalog.relation(*relation)?.holder, input) {
                (Holder::Source(source), Input::Packed(rows, range)) => {
                    Some((source.connector.clone(), buffer(rows.row(range.start))))
                }
                _ => None,
            };
        let questions: Option<Vec<_>> = inputs.iter().map(question).collect();
        questions
            .and_then(|own| self.cluster.peers.ask(member, &Request::CanRead(own)).ok())
            .unwrap_or_default()
    }

    pub(crate) fn outcomes(&self) -> Result<Vec<Outcome>> {
        let mut all = Vec::new();
        for link in &self.orders {
            all.extend(self.round.receive::<Vec<Outcome>>(link)?);
        }
        Ok(all)
    }

    /// How many steps have been begun.
    pub(crate) fn steps(&self) -> u64 {
        self.steps.load(Ordering::Acquire)
    }

    /// Has the members stage what so many steps have written. `batch` is our part.
    pub(crate) fn stage(&self, steps: u64, batch: &Batch) -> Result<()> {
        let clears = self.clears_of(batch);
        self.save(steps, End::Stage, |_| clears.clone())
    }

    pub(crate) fn discard(&self) -> Result<()> {
        self.save(0, End::Discard, |_| Vec::new())
    }

    /// Makes the members' part of an epoch durable. It counts once we have committed the marker that is
    /// returned. There is none if they have no part.
    pub(crate) fn commit(&self, steps: u64, batch: &Batch) -> Result<Option<Marker>> {
        let clears = self.clears_of(batch);
        if clears.is_empty() && *self.committed_steps.lock() == Some(steps) {
            return Ok(None);
        }
        let marker = self.cluster.marker().next();
        self.save(steps, End::Commit(marker.clone()), |_| clears.clone())?;
        *self.committed_steps.lock() = Some(steps);
        Ok(Some(marker))
    }

    /// All that is staged, with `local` as our part. The committer must be idle.
    pub(crate) fn head(&self, local: Snapshot) -> Result<Snapshot> {
        let stamp = random();
        self.save(0, End::Hold(stamp), |_| Vec::new())?;
        Ok(self.cluster.whole_at(local, stamp))
    }

    pub(super) fn save(
        &self,
        steps: u64,
        end: End,
        mut edits_of: impl FnMut(usize) -> Vec<Edit>,
    ) -> Result<()> {
        *self.committed_steps.lock() = None;
        for link in &self.commits {
            let save = Save {
                steps,
                edits: edits_of(link.peer()),
                end: end.clone(),
                stamps: self.cluster.stamps_in_use(),
            };
            self.round.send(link, &save)?;
        }
        Ok(self
            .commits
            .iter()
            .try_for_each(|link| self.round.receive::<()>(link))?)
    }

    /// The tables that a batch frees, and that the members have parts of.
    fn clears_of(&self, batch: &Batch) -> Vec<Edit> {
        let tables = self.cluster.tables.read();
        let clear = |operation: &Operation| match operation {
            Operation::RemoveRange(range)
                if StoredPart::whole_node(range).is_some_and(|own| tables.contains(&own.get())) =>
            {
                Some(Edit::Clear((&**range).into()))
            }
            _ => None,
        };
        batch.operations().filter_map(clear).collect()
    }

    fn order_all(&self, order: &Order) -> Result<()> {
        Ok(self
            .orders
            .iter()
            .try_for_each(|link| self.round.send(link, order))?)
    }
}

impl Drop for Team {
    fn drop(&mut self) {
        self.dismiss();
    }
}

fn has_all_needed(decoded: &Decoded, relation: u32, definitions: &Definitions) -> bool {
    let mut scans = definitions.jobs.values().flat_map(|job| job.scans());
    scans.all(|(read, columns)| {
        read != relation || columns.iter().all(|own| decoded.ids.contains(&own.id))
    })
}
