//! Deferred views across several processes.
//!
//! Process 0 is a whole engine, whose workers are some of a timely cluster's. Each other [`Member`] has
//! only workers, and a store with the state of their vnodes. An epoch is durable on all of those before
//! process 0 commits it, so its own store alone says which epoch counts.

mod marker;
mod member;
mod messages;
mod moves;
mod peers;
mod spread;
mod team;

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::{Arc, Weak};

use parking_lot::{Mutex, RwLock};
use sluicedb_catalog::Mode;
use sluicedb_cluster::Roster;
use sluicedb_rows::ChangeBatch;
use sluicedb_store::Snapshot;

pub(crate) use self::marker::Marker;
pub use self::member::Member;
use self::messages::Request;
use self::peers::Peers;
pub(crate) use self::spread::Spread;
pub(crate) use self::team::Team;
use crate::definitions::Definitions;
use crate::error::refuse;
use crate::{Error, Result, Settings, journal};

/// A process's place in a cluster.
#[derive(Clone, Debug)]
pub struct Membership {
    /// All members.
    pub roster: Arc<Roster>,
    /// How many of them are to hold state. The rest hand theirs over, and leave.
    pub staying: usize,
}

/// How a member is doing, as process 0 sees it.
#[derive(Clone, Debug)]
pub struct MemberStatus {
    /// Where the others reach it.
    pub address: String,
    /// Its share of each view's vnodes.
    pub vnodes: usize,
    /// The bytes that process 0 has sent it since the start, and those that it has received from it.
    pub traffic: [u64; 2],
    /// Why it can't be used. For process 0: why the cluster stands still.
    pub error: Option<String>,
}

/// What process 0 knows of the cluster, from one round to the next.
pub(crate) struct Cluster {
    staying: usize,
    peers: Peers,
    /// That of the last epoch.
    marker: Mutex<Arc<Marker>>,
    /// The state tables that lie on all members. Ids are never used again, so none need be forgotten.
    tables: RwLock<BTreeSet<u32>>,
    /// Those of the snapshots that are in use here, and so are kept there.
    stamps: Mutex<Vec<Weak<u64>>>,
    outages: Mutex<Outages>,
}

struct Outages {
    count: u64,
    is_over: bool,
    last_cause: String,
}

impl Cluster {
    /// Refuses a store whose state lies on more members than there are.
    pub(crate) fn open(
        settings: &Settings,
        epochs: &Snapshot,
        journal: Option<&Path>,
    ) -> Result<Option<Arc<Self>>> {
        let stored = Marker::load(epochs)?;
        let listed = (settings.cluster.as_ref()).map_or(1, |own| own.roster.addresses().len());
        if let Some(members) = stored
            .as_ref()
            .map(|own| own.members)
            .filter(|own| *own > listed)
        {
            return refuse(format!(
                "the views of this database lie on a cluster of {members} members; start them all with --cluster, and to go on with fewer, give process 0 --shrink-to {listed}"
            ));
        }
        let Some(membership) = &settings.cluster else {
            return Ok(None);
        };
        let Some(journal) = journal else {
            return refuse("a member of a cluster needs a data directory");
        };
        // A restored database has an id of its own.
        let database = journal::instance(journal)?.to_string();
        let marker = Marker {
            database: database.clone(),
            ..stored.unwrap_or_else(Marker::alone)
        };
        Ok(Some(Arc::new(Self {
            staying: membership.staying,
            peers: Peers::new(membership.roster.clone(), database),
            marker: Mutex::new(Arc::new(marker)),
            tables: RwLock::default(),
            stamps: Mutex::default(),
            outages: Mutex::new(Outages {
                count: 0,
                is_over: false,
                last_cause: "its members have not met yet".to_owned(),
            }),
        })))
    }

    pub(crate) fn marker(&self) -> Arc<Marker> {
        self.marker.lock().clone()
    }

    /// Follows the commit that has stored it.
    pub(crate) fn set_marker(&self, marker: Marker) {
        *self.marker.lock() = Arc::new(marker);
    }

    pub(crate) fn learn_tables(&self, definitions: &Definitions) {
        self.tables
            .write()
            .extend(shared_tables(definitions).map(|(id, _)| id));
    }

    /// Joins this process's part of the last epoch with the other members'.
    pub(crate) fn whole(self: &Arc<Self>, local: Snapshot) -> Snapshot {
        self.whole_at(local, self.marker().stamp)
    }

    fn whole_at(self: &Arc<Self>, local: Snapshot, stamp: u64) -> Snapshot {
        let (stamp, mut stamps) = (Arc::new(stamp), self.stamps.lock());
        stamps.retain(|own| own.strong_count() > 0);
        stamps.push(Arc::downgrade(&stamp));
        Snapshot::new(
            local.version(),
            Arc::new(Spread::new(self.clone(), local, stamp)),
        )
    }

    fn stamps_in_use(&self) -> Vec<u64> {
        self.stamps
            .lock()
            .iter()
            .filter_map(|own| Some(*own.upgrade()?))
            .collect()
    }

    /// Why no epoch can be made now.
    pub(crate) fn outage(&self) -> Option<Error> {
        self.outage_since(u64::MAX)
    }

    pub(crate) fn outage_count(&self) -> u64 {
        self.outages.lock().count
    }

    /// Also one that is over, if it began after that many others.
    pub(crate) fn outage_since(&self, count: u64) -> Option<Error> {
        let outages = self.outages.lock();
        (!outages.is_over || outages.count > count)
            .then(|| Error::Unavailable(outages.last_cause.clone()))
    }

    pub(crate) fn begin_outage(&self, cause: &str) {
        if self.outages.lock().is_over {
            self.peers.hang_up();
        }
        let mut outages = self.outages.lock();
        *outages = Outages {
            count: outages.count + 1,
            is_over: false,
            last_cause: cause.to_owned(),
        };
    }

    /// It begins again at once if the round has ended meanwhile.
    pub(crate) fn end_outage(&self, team: Option<&Team>) {
        self.outages.lock().is_over = true;
        if let Some(cause) = team.and_then(Team::trouble) {
            self.begin_outage(&cause);
        }
    }

    /// The members other than process 0 that hold state.
    pub(crate) fn others(&self) -> usize {
        self.marker().members - 1
    }

    /// See [`sluicedb_connector::Host::run_errand`].
    pub(crate) fn run_errand(
        &self,
        helper: usize,
        connector: &str,
        errand: Vec<u8>,
    ) -> Option<ChangeBatch> {
        let request = Request::Errand {
            connector: connector.to_owned(),
            errand: errand.into(),
        };
        self.peers
            .ask(1 + helper.checked_rem(self.others())?, &request)
            .ok()?
    }

    pub(crate) fn statuses(&self) -> Vec<MemberStatus> {
        let (roster, marker) = (&self.peers.roster, self.marker());
        let status = |member: usize| MemberStatus {
            address: roster.addresses()[member].clone(),
            vnodes: marker.owners.vnodes_of(member).count(),
            traffic: roster.traffic(member),
            error: match member {
                0 => self.outage().map(|own| own.to_string()),
                _ => self.peers.trouble(member).map(|own| own.0),
            },
        };
        (0..marker.members.max(self.staying)).map(status).collect()
    }
}

/// Each with the most vnodes that it can have. A sink's own id names its log, which stays on process 0 as the failing rows do.
fn shared_tables(definitions: &Definitions) -> impl Iterator<Item = (u32, usize)> {
    definitions.views(Mode::Deferred).flat_map(|view| {
        let job = &definitions.jobs[&view.id];
        let ids = job
            .table_ids()
            .filter(|&id| !(view.is_sink && id == view.id));
        ids.map(|id| (id, job.graph().graph().max_parallelism()))
    })
}
