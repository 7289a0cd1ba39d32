//! Vector clocks: positions in a log that several replicas write to.

use std::cmp::Ordering;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::msgpack::Cursor;
use crate::{DecodeError, Error, ErrorKind, Row};

/// The last LSN seen from each replica.
///
/// Component 0 counts an instance's local rows and means nothing on another instance. Clocks are
/// only partly ordered: `a <= b` holds when it does in every component. The text form, which serde
/// also uses, is Tarantool's: `{0: 66, 1: 118}`.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct VClock([u64; VClock::REPLICAS as usize]);

impl VClock {
    /// The number of components. Replica ids are below it.
    pub const REPLICAS: u32 = 32;

    /// The position before any row.
    pub const fn new() -> Self {
        Self([0; Self::REPLICAS as usize])
    }

    /// The last LSN of a replica, or 0.
    #[inline]
    pub fn get(&self, replica_id: u32) -> u64 {
        self.0.get(replica_id as usize).copied().unwrap_or(0)
    }

    /// Sets the last LSN of a replica.
    ///
    /// # Panics
    /// If `replica_id` is not below [`Self::REPLICAS`]. That of a row read from a file always is.
    #[inline]
    pub fn set(&mut self, replica_id: u32, lsn: u64) {
        self.0[replica_id as usize] = lsn;
    }

    /// Moves past a row, unless it is covered already.
    ///
    /// # Panics
    /// As [`Self::set`] does.
    #[inline]
    pub fn advance(&mut self, row: &Row<'_>) {
        self.set(row.replica_id, row.lsn.max(self.get(row.replica_id)));
    }

    /// Whether a row lies at or before this position.
    #[inline]
    pub fn covers(&self, row: &Row<'_>) -> bool {
        row.lsn <= self.get(row.replica_id)
    }

    /// Raises each component to at least that of `other`.
    pub fn merge(&mut self, other: &Self) {
        for (ours, theirs) in self.0.iter_mut().zip(other.0) {
            *ours = theirs.max(*ours);
        }
    }

    /// This position with component 0 cleared, for comparing across instances.
    #[must_use]
    pub fn without_local(&self) -> Self {
        let mut shared = self.clone();
        shared.set(0, 0);
        shared
    }

    /// The sum of all components. It is the *signature* that names a file starting here.
    pub fn sum(&self) -> u64 {
        self.0.iter().fold(0, |sum, lsn| sum.saturating_add(*lsn))
    }

    /// Whether every component is 0.
    pub fn is_empty(&self) -> bool {
        self.sum() == 0
    }

    /// The replica id and LSN of each component that is not 0, by ascending id.
    pub fn iter(&self) -> impl Iterator<Item = (u32, u64)> + '_ {
        (0..)
            .zip(self.0.iter().copied())
            .filter(|(_, lsn)| *lsn != 0)
    }

    /// Moves past rows whose LSNs must rise. If they do not, nothing moves.
    #[inline]
    pub(crate) fn advance_in_order<'a>(
        &mut self,
        mut rows: impl Iterator<Item = Row<'a>>,
    ) -> Result<(), Error> {
        let Some(first) = rows.next() else {
            return Ok(());
        };
        self.check_order(&first)?;
        if let Some(second) = rows.next() {
            let mut next = self.clone();
            for row in [first, second].into_iter().chain(rows) {
                next.check_order(&row)?;
                next.set(row.replica_id, row.lsn);
            }
            *self = next;
        } else {
            self.set(first.replica_id, first.lsn);
        }
        Ok(())
    }

    #[inline(always)]
    fn check_order(&self, row: &Row<'_>) -> Result<(), Error> {
        let (replica_id, lsn, previous) = (row.replica_id, row.lsn, self.get(row.replica_id));
        if lsn <= previous {
            return Err(ErrorKind::LsnOrder {
                replica_id,
                lsn,
                previous,
            }
            .into());
        }
        Ok(())
    }

    pub(crate) fn is_within(&self, other: &Self) -> bool {
        self.0
            .iter()
            .zip(&other.0)
            .all(|(ours, theirs)| ours <= theirs)
    }

    /// Decodes a MessagePack map of replica ids to LSNs.
    pub(crate) fn decode(bytes: &[u8]) -> Result<Self, DecodeError> {
        let mut cursor = Cursor::new(bytes);
        let mut vclock = Self::new();
        for _ in 0..cursor.read_map_len()? {
            let component = vclock.0.get_mut(cursor.read_u32()? as usize);
            *component.ok_or(DecodeError::OutOfRange)? = cursor.read_u64()?;
        }
        Ok(vclock)
    }
}

impl PartialOrd for VClock {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        match (self.is_within(other), other.is_within(self)) {
            (true, true) => Some(Ordering::Equal),
            (true, false) => Some(Ordering::Less),
            (false, true) => Some(Ordering::Greater),
            (false, false) => None,
        }
    }
}

/// Collects pairs of replica id and LSN, and panics as [`VClock::set`] does.
impl FromIterator<(u32, u64)> for VClock {
    fn from_iter<I: IntoIterator<Item = (u32, u64)>>(components: I) -> Self {
        let mut vclock = Self::new();
        for (replica_id, lsn) in components {
            vclock.set(replica_id, lsn);
        }
        vclock
    }
}

impl fmt::Display for VClock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("{")?;
        for (index, (replica_id, lsn)) in self.iter().enumerate() {
            let separator = if index == 0 { "" } else { ", " };
            write!(f, "{separator}{replica_id}: {lsn}")?;
        }
        f.write_str("}")
    }
}

impl fmt::Debug for VClock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// A text is not a vclock.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("not a vclock such as {{1: 118, 2: 7}}: {0}")]
pub struct ParseVClockError(&'static str);

impl FromStr for VClock {
    type Err = ParseVClockError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let inner = text
            .trim()
            .strip_prefix('{')
            .and_then(|rest| rest.strip_suffix('}'));
        let inner = inner.ok_or(ParseVClockError("it must be in braces"))?;
        let mut vclock = Self::new();
        let mut seen = 0u32;
        for component in inner.trim().split_terminator(',') {
            let (replica_id, lsn) = component
                .split_once(':')
                .ok_or(ParseVClockError("a component has no colon"))?;
            let replica_id = replica_id
                .trim()
                .parse::<u32>()
                .ok()
                .filter(|id| *id < Self::REPLICAS);
            let replica_id = replica_id.ok_or(ParseVClockError("replica ids go from 0 to 31"))?;
            let lsn = lsn
                .trim()
                .parse::<u64>()
                .ok()
                .filter(|lsn| *lsn <= crate::row::LSN_MAX);
            let lsn = lsn.ok_or(ParseVClockError("LSNs go from 0 to 2^63 - 1"))?;
            if seen & (1 << replica_id) != 0 {
                return Err(ParseVClockError("a replica id is repeated"));
            }
            seen |= 1 << replica_id;
            vclock.set(replica_id, lsn);
        }
        Ok(vclock)
    }
}

impl Serialize for VClock {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for VClock {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?
            .parse()
            .map_err(serde::de::Error::custom)
    }
}
