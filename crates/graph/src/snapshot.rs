//! Scans that start from a fixed version of their upstream.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::{Error, FragmentId, Scan, ScanMode, StreamFragmentGraph, TableId};

/// What a job that backfills from snapshots needs of its upstreams.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SnapshotBackfillInfo {
    /// The tables that need a snapshot.
    pub upstream_table_ids: BTreeSet<TableId>,
}

impl<O> StreamFragmentGraph<O> {
    /// The upstream tables if every scan uses snapshot backfill, and `None` if no scan does.
    /// A mix is an error.
    pub fn collect_snapshot_backfill_info(&self) -> Result<Option<SnapshotBackfillInfo>, Error> {
        let Some((snapshot_fragment, snapshot)) = self.snapshot_scans().next() else {
            return Ok(None);
        };
        if let Some((other_fragment, other)) = self
            .scans()
            .find(|(_, scan)| scan.mode != ScanMode::Snapshot)
        {
            return Err(Error::MixedBackfill {
                snapshot_fragment,
                snapshot_table: snapshot.table,
                other_fragment,
                other_table: other.table,
            });
        }
        let upstream_table_ids = self.scans().map(|(_, scan)| scan.table).collect();
        Ok(Some(SnapshotBackfillInfo { upstream_table_ids }))
    }

    /// Gives each snapshot scan that has no version yet the one for its table in `versions`.
    /// A missing one is an error.
    pub fn fill_snapshot_versions(
        &mut self,
        versions: &BTreeMap<TableId, u64>,
    ) -> Result<(), Error> {
        self.check_snapshot_versions(versions)?;
        for scan in self.operators_mut().filter_map(|node| node.scan.as_mut()) {
            if scan.mode == ScanMode::Snapshot {
                scan.snapshot_version
                    .get_or_insert_with(|| versions[&scan.table]);
            }
        }
        Ok(())
    }

    /// Checks that each snapshot scan has a version, or finds one in `offered`.
    pub(crate) fn check_snapshot_versions(
        &self,
        offered: &BTreeMap<TableId, u64>,
    ) -> Result<(), Error> {
        for (fragment, scan) in self.snapshot_scans() {
            if scan.snapshot_version.is_none() && !offered.contains_key(&scan.table) {
                return Err(Error::MissingSnapshotVersion {
                    fragment,
                    table: scan.table,
                });
            }
        }
        Ok(())
    }

    pub(crate) fn scans(&self) -> impl Iterator<Item = (FragmentId, &Scan)> {
        self.fragments()
            .iter()
            .flat_map(|fragment| fragment.scans().map(|scan| (fragment.id, scan)))
    }

    fn snapshot_scans(&self) -> impl Iterator<Item = (FragmentId, &Scan)> {
        self.scans()
            .filter(|(_, scan)| scan.mode == ScanMode::Snapshot)
    }
}
