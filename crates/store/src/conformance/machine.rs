//! Runs random calls on a store and on the model, and compares all that can be read after each.

use std::ops::Bound;

use bytes::Bytes;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed, TestCaseResult, TestRunner};

use super::model::{Map, Model, within};
use super::{Backend, Subject};
use crate::{Batch, Durability, Error, KeyRange, Snapshot, Version};

#[derive(Clone, Debug)]
enum Call {
    Commit(Vec<Write>, Durability),
    Stage(Vec<Write>),
    Discard,
    Sync,
    /// Versions are given as how far they are below the first unpublished one.
    Hold(u64),
    HoldHead,
    Release(usize),
    Retain(Option<u64>),
    DropAbove(u64),
    Reopen,
}

#[derive(Clone, Debug)]
enum Write {
    /// A key, and the byte and length of its value.
    Put(Bytes, u8, usize),
    /// So many keys under a prefix.
    Fill(Bytes, u8),
    Remove(Bytes),
    RemoveRange(KeyRange),
}

/// Few keys, so that they collide, made of the bytes that encodings stumble over.
fn key() -> impl Strategy<Value = Bytes> {
    vec(select(&[0u8, 1, 0xff][..]), 0..=3).prop_map(Bytes::from)
}

fn range() -> impl Strategy<Value = KeyRange> {
    let bound = || {
        prop_oneof![
            3 => key().prop_map(Bound::Included),
            3 => key().prop_map(Bound::Excluded),
            1 => Just(Bound::Unbounded),
        ]
    };
    prop_oneof![
        (bound(), bound()).prop_map(|(start, end)| KeyRange::new(start, end)),
        key().prop_map(|prefix| KeyRange::prefix(&prefix)),
    ]
}

fn writes() -> impl Strategy<Value = Vec<Write>> {
    let length = select(&[0, 1, 1, 20, 600, 4096][..]);
    let write = prop_oneof![
        16 => (key(), any::<u8>(), length).prop_map(|(key, byte, n)| Write::Put(key, byte, n)),
        1 => (key(), 0..48u8).prop_map(|(prefix, count)| Write::Fill(prefix, count)),
        5 => key().prop_map(Write::Remove),
        2 => range().prop_map(Write::RemoveRange),
    ];
    vec(write, 0..8)
}

fn call() -> impl Strategy<Value = Call> {
    let durability = prop_oneof![1 => Just(Durability::Synced), 5 => Just(Durability::Buffered)];
    prop_oneof![
        16 => (writes(), durability).prop_map(|(writes, how)| Call::Commit(writes, how)),
        8 => writes().prop_map(Call::Stage),
        2 => Just(Call::Discard),
        1 => Just(Call::Sync),
        3 => (0..5u64).prop_map(Call::Hold),
        2 => Just(Call::HoldHead),
        4 => (0..4usize).prop_map(Call::Release),
        4 => proptest::option::weighted(0.8, select(&[0, 1, 1, 1, 2, 4][..])).prop_map(Call::Retain),
        3 => (0..5u64).prop_map(Call::DropAbove),
        1 => Just(Call::Reopen),
    ]
}

fn batch_of(writes: &[Write]) -> Batch {
    let mut batch = Batch::new();
    for write in writes.iter().cloned() {
        match write {
            Write::Put(key, byte, length) => batch.put(key, vec![byte; length]),
            Write::Fill(prefix, count) => {
                let mut part = Batch::new();
                (0..count).for_each(|n| part.put([&prefix[..], &[n]].concat(), vec![count]));
                batch.append(part);
            }
            Write::Remove(key) => batch.remove(key),
            Write::RemoveRange(range) => batch.remove_range(range),
        }
    }
    batch
}

struct Held {
    snapshot: Snapshot,
    expected: Map,
    /// False for a snapshot of something staged or dropped.
    pins_its_version: bool,
}

struct Machine<'a> {
    held: Vec<Held>,
    store: Subject<'a>,
    model: Model,
}

impl Machine<'_> {
    fn version(&self, below: u64) -> Version {
        Version::new(self.model.newest().next().get().saturating_sub(below))
    }

    fn hold(&mut self, snapshot: Snapshot, expected: Map) {
        let pins_its_version = snapshot.version() <= self.model.newest();
        self.held.push(Held {
            snapshot,
            expected,
            pins_its_version,
        });
    }

    fn oldest_readable(&self) -> Version {
        let pins = self.held.iter().filter(|held| held.pins_its_version);
        let pinned = pins
            .map(|held| held.snapshot.version())
            .chain(self.model.floor);
        pinned.min().unwrap_or(self.model.newest())
    }

    fn check_refusal(&self, version: Version, result: crate::Result<()>) -> TestCaseResult {
        match result {
            Err(Error::Unpublished { .. }) => prop_assert!(version > self.model.newest()),
            Err(Error::NotRetained { .. }) => prop_assert!(version < self.model.newest()),
            other => prop_assert!(false, "version {} gave {:?}", version, other),
        }
        Ok(())
    }

    fn call(mut self, call: &Call) -> Result<Self, TestCaseError> {
        match *call {
            Call::Commit(ref writes, durability) => {
                let batch = batch_of(writes);
                let version = self.model.commit(&batch);
                prop_assert_eq!(self.store.commit(batch, durability)?, version);
                if durability == Durability::Synced {
                    prop_assert_eq!(self.store.synced_version(), version);
                }
            }
            Call::Stage(ref writes) => {
                let batch = batch_of(writes);
                self.model.stage(&batch);
                self.store.stage(batch)?;
            }
            Call::Discard => {
                self.model.staged = None;
                self.store.discard_staged()?;
            }
            Call::Sync => prop_assert_eq!(self.store.sync()?, self.model.newest()),
            Call::Hold(below) => {
                let version = self.version(below);
                let (oldest, newest) = (self.oldest_readable(), self.model.newest());
                match self.store.snapshot_at(version) {
                    Ok(snapshot) => {
                        prop_assert!((oldest..=newest).contains(&version));
                        prop_assert_eq!(snapshot.version(), version);
                        self.hold(snapshot, self.model.at(version).clone());
                    }
                    Err(Error::Collected { .. }) => prop_assert!(version < oldest),
                    Err(Error::Unpublished { .. }) => prop_assert!(version > newest),
                    Err(error) => return Err(error.into()),
                }
            }
            Call::HoldHead => self.hold(self.store.head()?, self.model.head().1.clone()),
            Call::Release(index) if index < self.held.len() => _ = self.held.remove(index),
            Call::Release(_) => {}
            Call::Retain(below) => match below.map(|below| self.version(below)) {
                Some(version) if !self.model.is_retained(version) => {
                    self.check_refusal(version, self.store.retain_from(Some(version)))?;
                }
                floor => {
                    self.store.retain_from(floor)?;
                    self.model.floor = floor;
                }
            },
            Call::DropAbove(below) => {
                let version = self.version(below);
                let result = self.store.drop_above(version);
                if !self.model.is_retained(version) {
                    self.check_refusal(version, result)?;
                    return Ok(self);
                }
                result?;
                self.model.drop_above(version);
                prop_assert_eq!(self.store.synced_version(), version);
                for held in &mut self.held {
                    held.pins_its_version &= held.snapshot.version() <= version;
                }
            }
            Call::Reopen => {
                self.held.clear();
                self.model.staged = None;
                self.store = self.store.reopen()?;
            }
        }
        Ok(self)
    }

    fn check(&self, key: &[u8], range: &KeyRange) -> TestCaseResult {
        let (newest, (head_version, head)) = (self.model.newest(), self.model.head());
        prop_assert_eq!(self.store.retained_from(), self.model.floor);
        prop_assert!(self.store.synced_version() <= newest);
        prop_assert_eq!(self.store.head()?.version(), head_version);
        prop_assert_eq!(self.store.snapshot()?.version(), newest);
        compare(&self.store.head()?, head, key, &KeyRange::all())?;
        compare(&self.store.snapshot()?, self.model.at(newest), key, range)?;
        let oldest = self.oldest_readable();
        compare(
            &self.store.snapshot_at(oldest)?,
            self.model.at(oldest),
            key,
            &KeyRange::all(),
        )?;
        self.held
            .iter()
            .try_for_each(|held| compare(&held.snapshot, &held.expected, key, range))
    }
}

fn compare(snapshot: &Snapshot, expected: &Map, key: &[u8], range: &KeyRange) -> TestCaseResult {
    prop_assert_eq!(
        snapshot.get(key)?,
        expected.get(key).cloned(),
        "in {:?}",
        snapshot
    );
    prop_assert_eq!(
        snapshot.contains(key)?,
        expected.contains_key(key),
        "in {:?}",
        snapshot
    );
    let inside = expected.iter().filter(|(key, _)| within(range, key));
    let mut inside: Vec<_> = inside
        .map(|(key, value)| (key.clone(), value.clone()))
        .collect();
    let forward = snapshot
        .range(range.clone())
        .collect::<crate::Result<Vec<_>>>()?;
    prop_assert_eq!(&forward, &inside, "in {:?}", snapshot);
    inside.reverse();
    let reverse = snapshot
        .range_rev(range.clone())
        .collect::<crate::Result<Vec<_>>>()?;
    prop_assert_eq!(&reverse, &inside, "in {:?}, reversed", snapshot);
    Ok(())
}

fn setting<T: std::str::FromStr>(name: &str, default: T) -> T {
    match std::env::var(name) {
        Ok(text) => text
            .parse()
            .unwrap_or_else(|_| panic!("{name} must be a number, not {text:?}")),
        Err(_) => default,
    }
}

pub(super) fn run(backend: &Backend) {
    let seed = setting("SLUICEDB_SEED", 1);
    let mut runner = TestRunner::new(Config {
        cases: setting("SLUICEDB_CASES", 16),
        rng_seed: RngSeed::Fixed(seed),
        failure_persistence: None,
        max_shrink_iters: 400,
        ..Config::default()
    });
    let outcome = runner.run(&vec((call(), key(), range()), 1..80), |calls| {
        let mut machine = Machine {
            held: Vec::new(),
            store: backend.create()?,
            model: Model::new(),
        };
        for (call, key, range) in &calls {
            machine = machine.call(call)?;
            machine.check(key, range)?;
        }
        Ok(())
    });
    if let Err(failure) = outcome {
        panic!("with SLUICEDB_SEED={seed}: {failure}");
    }
}
