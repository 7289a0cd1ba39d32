//! Random operations in each mode, against maps to which all writes are applied in order.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Bound;
use std::sync::Arc;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use sluicedb_flow::{
    EphemeralState, FlowNodeId, FlowTransaction, Mode, Params, Pending, TransactionalParams,
    VersionedRow,
};
use sluicedb_store::{Bytes, Durability, KeyRange, Snapshot, Store, Version};

use crate::new_store;

type Map = BTreeMap<Bytes, Bytes>;

const NODES: [FlowNodeId; 2] = [FlowNodeId::new(255), FlowNodeId::new(256)];
const SUFFIXES: [&[u8]; 4] = [b"", b"\0", b"a", b"\xff"];
/// The flow's own rows start with this.
const OWN: &[u8] = b"v";

fn node_key(node: FlowNodeId, key: &[u8]) -> Bytes {
    [b"s", &node.get().to_be_bytes()[..], key].concat().into()
}

fn is_state(key: &[u8]) -> bool {
    key.starts_with(b"s") || key.starts_with(OWN)
}

/// State keys with other keys before, between and after them.
fn all_keys() -> Vec<Bytes> {
    let plain = [&b""[..], b"t", OWN, b"w"].map(Bytes::from);
    let prefixes = plain
        .into_iter()
        .chain(NODES.map(|node| node_key(node, b"")));
    (prefixes.flat_map(|prefix| SUFFIXES.map(|suffix| [&prefix, suffix].concat().into()))).collect()
}

#[derive(Clone, Debug)]
enum Write {
    Set(Bytes, Bytes),
    Remove(Bytes),
    RemoveRange(KeyRange),
}

fn applied<'a>(map: &Map, writes: impl IntoIterator<Item = &'a Write>) -> Map {
    let mut map = map.clone();
    for write in writes {
        match write {
            Write::Set(key, value) => drop(map.insert(key.clone(), value.clone())),
            Write::Remove(key) => drop(map.remove(key)),
            Write::RemoveRange(range) => map.retain(|key, _| !range.contains(key)),
        }
    }
    map
}

fn pending_of(writes: &[Write]) -> Pending {
    let mut pending = Pending::new();
    for write in writes.iter().cloned() {
        match write {
            Write::Set(key, value) => pending.set(key, value),
            Write::Remove(key) => pending.remove(key),
            Write::RemoveRange(range) => pending.remove_range(range),
        }
    }
    pending
}

#[derive(Clone, Debug)]
enum Step {
    Write(Write),
    StateSet(FlowNodeId, Bytes, Bytes),
    StateRemove(FlowNodeId, Bytes),
    StateClear(FlowNodeId),
    HandOff,
    /// The store gets the oldest batch that was handed off.
    Land,
    OthersCommit(Vec<Write>),
    TakePending,
    Abort,
    UpdateVersion(usize),
    MergeState,
    MoveState,
    Snapshot,
}

#[derive(Clone, Debug)]
struct Setup {
    stored: [Vec<Write>; 2],
    parent: Vec<Write>,
    pins_query: bool,
    pins_state: bool,
}

/// What one class of keys is read from.
#[derive(Default)]
struct Side {
    version: Option<usize>,
    handed_off: Vec<Write>,
}

struct World {
    mode: Mode,
    store: Arc<dyn Store>,
    transaction: FlowTransaction,
    in_flight: VecDeque<(Arc<Pending>, Vec<Write>)>,
    frozen: Option<(Snapshot, Map)>,
    versions: Vec<Map>,
    parent: Vec<Write>,
    pending: Vec<Write>,
    memory: Map,
    state: Side,
    other: Side,
}

impl World {
    fn new(mode: Mode, setup: Setup) -> Self {
        let store = new_store();
        store.retain_from(Some(Version::new(0))).unwrap();
        let mut versions = vec![Map::new()];
        for writes in &setup.stored {
            let batch = pending_of(writes).to_batch();
            store.commit(batch, Durability::Synced).unwrap();
            versions.push(applied(versions.last().unwrap(), writes));
        }
        let mut params = Params::new(store.clone()).own_rows(KeyRange::prefix(OWN));
        let (mut state, mut other, mut parent) = (Side::default(), Side::default(), Vec::new());
        if setup.pins_query {
            params = params.version(Version::new(1)).unwrap();
            other.version = Some(1);
        }
        if setup.pins_state {
            params = params.state_query(store.snapshot().unwrap());
            state.version = Some(2);
        }
        let transaction = match mode {
            Mode::Deferred => FlowTransaction::deferred(params),
            Mode::Ephemeral => FlowTransaction::ephemeral(params, EphemeralState::default()),
            _ => {
                parent = setup.parent;
                let params = TransactionalParams::new(params).base_pending(pending_of(&parent));
                FlowTransaction::transactional(params)
            }
        };
        Self {
            mode,
            store,
            transaction,
            in_flight: VecDeque::new(),
            frozen: None,
            versions,
            parent,
            pending: Vec::new(),
            memory: Map::new(),
            state,
            other,
        }
    }

    fn head(&self) -> &Map {
        self.versions.last().unwrap()
    }

    fn beneath(&self, side: &Side) -> Map {
        if side.version.is_none() && pending_of(&self.parent).is_empty() {
            return applied(
                self.head(),
                self.in_flight.iter().flat_map(|batch| &batch.1),
            );
        }
        let stored = side.version.map_or(self.head(), |at| &self.versions[at]);
        applied(stored, self.parent.iter().chain(&side.handed_off))
    }

    fn visible(&self) -> Map {
        let state = match self.mode {
            Mode::Ephemeral => self.memory.clone(),
            _ => self.beneath(&self.state),
        };
        applied(&joined(state, self.beneath(&self.other)), &self.pending)
    }

    fn merge_into_memory(&mut self, writes: &[Write]) {
        self.memory = joined(applied(&self.memory, writes), Map::new());
    }

    fn commit(&mut self, writes: &Pending, expected: Map) {
        (self.store.commit(writes.to_batch(), Durability::Synced)).unwrap();
        assert_eq!(scanned(&self.store.snapshot().unwrap()), expected);
        self.versions.push(expected);
    }

    fn take(&mut self, step: Step) {
        let (transaction, is_ephemeral) = (&mut self.transaction, self.mode == Mode::Ephemeral);
        match step {
            Step::Write(write) => {
                match write.clone() {
                    Write::Set(key, value) => transaction.set(key, value),
                    Write::Remove(key) => transaction.remove(key),
                    Write::RemoveRange(range) => transaction.remove_range(range),
                }
                self.pending.push(write);
            }
            Step::StateSet(node, key, value) => {
                transaction.state_set(node, &key, value.clone());
                self.pending.push(Write::Set(node_key(node, &key), value));
            }
            Step::StateRemove(node, key) => {
                transaction.state_remove(node, &key);
                self.pending.push(Write::Remove(node_key(node, &key)));
            }
            Step::StateClear(node) => {
                transaction.state_clear(node);
                let range = KeyRange::prefix(&node_key(node, b""));
                self.pending.push(Write::RemoveRange(range));
            }
            Step::HandOff => {
                let writes = std::mem::take(&mut self.pending);
                (self.in_flight).push_back((transaction.hand_off().unwrap(), writes.clone()));
                self.merge_into_memory(&writes);
                self.state.handed_off.extend(writes.clone());
                self.other.handed_off.extend(writes);
            }
            Step::Land => {
                if let Some((batch, writes)) = self.in_flight.pop_front() {
                    let mut expected = applied(self.head(), &writes);
                    if is_ephemeral {
                        expected = joined(self.head().clone(), expected);
                    }
                    self.commit(&batch, expected);
                }
            }
            Step::OthersCommit(writes) => {
                self.commit(&pending_of(&writes), applied(self.head(), &writes));
            }
            Step::TakePending => {
                let (taken, writes) = (
                    transaction.take_pending(),
                    std::mem::take(&mut self.pending),
                );
                self.commit(&taken, applied(self.head(), &writes));
            }
            Step::Abort => {
                transaction.abort();
                self.pending.clear();
            }
            Step::UpdateVersion(any) => {
                let version = any % self.versions.len();
                (transaction.update_version(Version::new(version as u64))).unwrap();
                self.other.version = Some(version);
                self.other.handed_off.clear();
            }
            Step::MergeState => {
                transaction.merge_state().unwrap();
                if is_ephemeral {
                    let writes = std::mem::take(&mut self.pending);
                    self.merge_into_memory(&writes);
                }
            }
            Step::MoveState => self.move_state(),
            Step::Snapshot => self.frozen = Some((transaction.snapshot().unwrap(), self.visible())),
        }
    }

    /// Hands the ephemeral state to a new transaction.
    fn move_state(&mut self) {
        let state = self.transaction.take_state();
        assert_eq!(self.transaction.state_bytes(), 0);
        if self.mode != Mode::Ephemeral {
            return assert!(state.is_empty());
        }
        let bytes: usize = (self
            .memory
            .iter()
            .map(|(key, value)| key.len() + value.len()))
        .sum();
        assert_eq!(state.len(), self.memory.len());
        assert!((bytes..=bytes + 128 * state.len()).contains(&state.size_bytes()));
        let params = Params::new(self.store.clone()).own_rows(KeyRange::prefix(OWN));
        self.transaction = FlowTransaction::ephemeral(params, state);
        self.other = Side::default();
        self.pending.clear();
        self.in_flight.clear();
    }

    fn check(&self, range: &KeyRange, suffixes: &KeyRange, batch_size: usize) {
        let (transaction, visible) = (&self.transaction, self.visible());
        let version = self.other.version.unwrap_or(self.versions.len() - 1);
        assert_eq!(transaction.version().unwrap().get(), version as u64);
        assert_eq!(transaction.mode(), self.mode);
        for key in all_keys() {
            assert_eq!(
                transaction.get(&key).unwrap().as_ref(),
                visible.get(&key),
                "{key:?}"
            );
            assert_eq!(
                transaction.contains_key(&key).unwrap(),
                visible.contains_key(&key)
            );
        }
        let under = |prefix: &[u8], range: &KeyRange| -> Vec<(Bytes, Bytes)> {
            let entries = visible.iter().filter(|(key, _)| key.starts_with(prefix));
            let entries = entries.map(|(key, value)| (key.slice(prefix.len()..), value.clone()));
            entries.filter(|(key, _)| range.contains(key)).collect()
        };
        let mut expected = under(b"", range);
        let forward = transaction.range(range.clone(), batch_size);
        assert_eq!(pairs(forward.map(Result::unwrap)), expected);
        expected.reverse();
        let reverse = transaction.range_rev(range.clone(), batch_size);
        assert_eq!(pairs(reverse.map(Result::unwrap)), expected);
        for prefix in [&b""[..], b"t"] {
            let expected = under(b"", &KeyRange::prefix(prefix));
            assert_eq!(pairs(transaction.prefix(prefix).unwrap()), expected);
        }
        for node in NODES {
            let prefix = node_key(node, b"");
            let all = transaction.state_scan(node).unwrap();
            assert_eq!(pairs(all), under(&prefix, &KeyRange::all()));
            let some = transaction.state_range(node, suffixes.clone()).unwrap();
            assert_eq!(pairs(some), under(&prefix, suffixes));
        }
        if let Some((snapshot, expected)) = &self.frozen {
            assert_eq!(&scanned(snapshot), expected);
            for key in all_keys() {
                assert_eq!(snapshot.get(&key).unwrap().as_ref(), expected.get(&key));
            }
        }
    }
}

/// The state keys of one map, and the other keys of another.
fn joined(state: Map, other: Map) -> Map {
    let state = state.into_iter().filter(|(key, _)| is_state(key));
    (state.chain(other.into_iter().filter(|(key, _)| !is_state(key)))).collect()
}

fn scanned(snapshot: &Snapshot) -> Map {
    snapshot
        .range(KeyRange::all())
        .map(Result::unwrap)
        .collect()
}

fn pairs(rows: impl IntoIterator<Item = VersionedRow>) -> Vec<(Bytes, Bytes)> {
    rows.into_iter().map(|row| (row.key, row.value)).collect()
}

fn key() -> impl Strategy<Value = Bytes> + Clone {
    prop::sample::select(all_keys())
}

fn suffix() -> impl Strategy<Value = Bytes> + Clone {
    prop::sample::select(SUFFIXES.map(Bytes::from).to_vec())
}

fn value() -> impl Strategy<Value = Bytes> {
    prop::collection::vec(any::<u8>(), 0..3).prop_map(Bytes::from)
}

fn range(key: impl Strategy<Value = Bytes> + Clone) -> impl Strategy<Value = KeyRange> {
    let bound = (key, 0..5).prop_map(|(key, sort)| match sort {
        0 | 1 => Bound::Included(key),
        2 | 3 => Bound::Excluded(key),
        _ => Bound::Unbounded,
    });
    (bound.clone(), bound).prop_map(|(start, end)| KeyRange::new(start, end))
}

fn write() -> impl Strategy<Value = Write> {
    prop_oneof![
        12 => (key(), value()).prop_map(|(key, value)| Write::Set(key, value)),
        4 => key().prop_map(Write::Remove),
        1 => range(key()).prop_map(Write::RemoveRange),
    ]
}

fn writes(most: usize) -> impl Strategy<Value = Vec<Write>> {
    prop::collection::vec(write(), 0..most)
}

fn step() -> impl Strategy<Value = Step> {
    let node = || prop::sample::select(NODES.to_vec());
    prop_oneof![
        12 => write().prop_map(Step::Write),
        3 => (node(), suffix(), value()).prop_map(|(node, key, value)| Step::StateSet(node, key, value)),
        1 => (node(), suffix()).prop_map(|(node, key)| Step::StateRemove(node, key)),
        1 => node().prop_map(Step::StateClear),
        4 => Just(Step::HandOff),
        3 => Just(Step::Land),
        1 => writes(8).prop_map(Step::OthersCommit),
        1 => any::<usize>().prop_map(Step::UpdateVersion),
        2 => Just(Step::MergeState),
        4 => prop::sample::select(vec![Step::TakePending, Step::Abort, Step::MoveState, Step::Snapshot]),
    ]
}

type Script = (Setup, Vec<(Step, KeyRange, KeyRange, usize)>);

fn script() -> impl Strategy<Value = Script> {
    let setup = ([writes(30), writes(15)], writes(8), any::<[bool; 2]>());
    let setup = setup.prop_map(|(stored, parent, [pins_query, pins_state])| Setup {
        stored,
        parent,
        pins_query,
        pins_state,
    });
    let checked_step = (step(), range(key()), range(suffix()), 0..4_usize);
    (setup, prop::collection::vec(checked_step, 1..40))
}

fn run(mode: Mode, (setup, steps): Script) {
    let mut world = World::new(mode, setup);
    for (step, range, suffixes, batch_size) in steps {
        world.take(step);
        world.check(&range, &suffixes, batch_size);
    }
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 96, ..Config::default() })]

    #[test]
    fn deferred(script in script()) {
        run(Mode::Deferred, script);
    }

    #[test]
    fn transactional(script in script()) {
        run(Mode::Transactional, script);
    }

    #[test]
    fn ephemeral(script in script()) {
        run(Mode::Ephemeral, script);
    }
}
