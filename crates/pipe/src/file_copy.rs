//! Copies a file or a directory, so that Tarantool can start from the result.

use std::fmt;
use std::io::Read;
use std::ops::ControlFlow;
use std::path::Path;

use sluicedb_xlog::{FileType, Reader, Row, RowType, VClock, Writer};

use crate::copy::{Judge, copy_judged};
use crate::files::{Conversion, Raw, convert};
use crate::schema::is_system;
use crate::{Filter, Progress, Report, Result, Warning};

/// Copies a file, or the xlogs and snapshots of a directory. With no settings the copy is raw.
///
/// A transaction is kept whole if one of its rows meets all the settings. Headers, names and LSNs
/// stay as they are. In a directory, an xlog that loses its last rows gets a NOP in their place,
/// so that it still reaches the position at which the next file starts. Filters run on all cores.
#[derive(Default)]
#[must_use]
pub struct FileCopy<'a> {
    filter: Option<Box<dyn Filter + 'a>>,
    spaces: Option<Vec<u32>>,
    drops_schema: bool,
}

impl<'a> FileCopy<'a> {
    /// A copy that keeps everything.
    pub fn new() -> Self {
        Self::default()
    }

    /// Keeps the rows of logs that pass `filter`. Snapshots are spared, since their rows have no
    /// positions, origins or times.
    pub fn filter(mut self, filter: impl Filter + 'a) -> Self {
        self.filter = Some(filter.boxed());
        self
    }

    /// Keeps the rows of these spaces, in logs and in snapshots, along with the schema.
    pub fn spaces(mut self, ids: impl IntoIterator<Item = u32>) -> Self {
        self.spaces = Some(ids.into_iter().collect());
        self
    }

    /// Whether to keep the system spaces that [`Self::spaces`] does not name, and rows such as
    /// CONFIRM that belong to no space. The default is true.
    pub fn keep_schema(mut self, keep: bool) -> Self {
        self.drops_schema = !keep;
        self
    }

    /// Writes `destination`, which must not exist. `progress` is called often, and can stop the run.
    pub fn run(
        &self,
        source: impl AsRef<Path>,
        destination: impl AsRef<Path>,
        mut progress: impl FnMut(Progress) -> ControlFlow<()>,
    ) -> Result<Report> {
        let (source, destination) = (source.as_ref(), destination.as_ref());
        if self.filter.is_none() && self.spaces.is_none() && !self.drops_schema {
            return convert(source, destination, &mut Raw, &mut progress);
        }
        let mut sieve = Sieve {
            settings: self,
            is_chain: source.is_dir(),
            seen: Seen::default(),
        };
        let mut report = convert(source, destination, &mut sieve, &mut progress)?;
        let seen = sieve.seen;
        let warnings = [
            (seen.schema_left_out, Warning::SchemaLeftOut),
            (seen.other_spaces, Warning::OtherSpaces),
            (seen.unfiltered_snapshot, Warning::SnapshotUnfiltered),
            (seen.rollback && seen.left_out, Warning::Rollback),
        ];
        let warnings = warnings
            .into_iter()
            .filter_map(|(is_due, warning)| is_due.then_some(warning));
        report.warnings.extend(warnings);
        Ok(report)
    }

    #[inline(always)]
    fn wants(&self, row_type: RowType, space: Option<u32>) -> bool {
        if self.spaces.is_none() && !self.drops_schema {
            return true;
        }
        match (space, &self.spaces) {
            (Some(id), Some(ids)) if ids.contains(&id) => true,
            (Some(id), _) if is_system(id) => !self.drops_schema,
            (Some(_), ids) => ids.is_none(),
            // A NOP may close a transaction on any space.
            _ => row_type != RowType::NOP && !self.drops_schema,
        }
    }
}

impl fmt::Debug for FileCopy<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FileCopy")
            .field("spaces", &self.spaces)
            .field("drops_schema", &self.drops_schema)
            .finish_non_exhaustive()
    }
}

#[derive(Clone, Default)]
struct Seen {
    left_out: bool,
    schema_left_out: bool,
    other_spaces: bool,
    unfiltered_snapshot: bool,
    rollback: bool,
}

impl Seen {
    fn merge(&mut self, other: &Self) {
        self.left_out |= other.left_out;
        self.schema_left_out |= other.schema_left_out;
        self.other_spaces |= other.other_spaces;
        self.unfiltered_snapshot |= other.unfiltered_snapshot;
        self.rollback |= other.rollback;
    }
}

struct Sieve<'a> {
    settings: &'a FileCopy<'a>,
    is_chain: bool,
    seen: Seen,
}

/// What is known of the transaction being judged.
#[derive(Clone, Default)]
struct Verdict {
    is_kept: bool,
    has_other_spaces: bool,
    has_schema: bool,
}

/// How far some of a file's rows reach.
#[derive(Clone, Default)]
struct Reach {
    all: VClock,
    kept: VClock,
    last_time: f64,
}

/// Judges the rows of one file.
#[derive(Clone)]
struct FileSieve<'a> {
    settings: &'a FileCopy<'a>,
    filter: Option<&'a dyn Filter>,
    seen: Seen,
    verdict: Verdict,
    /// For a log in a chain: the rows that are settled, and those of the block or transaction in hand.
    reach: Option<(Reach, Reach)>,
    is_last_kept: bool,
}

impl Judge for FileSieve<'_> {
    #[inline(always)]
    fn row(&mut self, row: &Row<'_>) -> bool {
        let (verdict, seen) = (&mut self.verdict, &mut self.seen);
        let space = row.space_id().ok().flatten();
        seen.rollback |= row.row_type == RowType::ROLLBACK;
        verdict.has_schema |= space.is_some_and(is_system);
        if self.settings.wants(row.row_type, space) {
            verdict.is_kept =
                verdict.is_kept || self.filter.is_none_or(|filter| filter.matches(row));
        } else {
            verdict.has_other_spaces |= space.is_some_and(|id| !is_system(id));
        }
        if let Some((_, in_hand)) = &mut self.reach {
            in_hand.all.advance(row);
            in_hand.last_time = row.timestamp;
        }
        if !row.is_commit() {
            return true;
        }
        let Verdict {
            is_kept,
            has_other_spaces,
            has_schema,
        } = std::mem::take(verdict);
        seen.other_spaces |= is_kept && has_other_spaces;
        seen.left_out |= !is_kept;
        seen.schema_left_out |= !is_kept && has_schema;
        self.is_last_kept = is_kept;
        is_kept
    }

    #[inline(always)]
    fn settle(&mut self) {
        if let Some((settled, in_hand)) = &mut self.reach {
            let Reach { all, last_time, .. } = std::mem::take(in_hand);
            settled.all.merge(&all);
            settled.last_time = last_time;
            if self.is_last_kept {
                settled.kept.merge(&all);
            }
        }
    }

    fn forget(&mut self) {
        self.verdict = Verdict::default();
        if let Some((_, in_hand)) = &mut self.reach {
            *in_hand = Reach::default();
        }
    }

    fn catch_up(&mut self, with: Self) {
        self.seen.merge(&with.seen);
        if let (Some((_, in_hand)), Some((_, ahead))) = (&mut self.reach, with.reach) {
            *in_hand = ahead;
        }
        self.is_last_kept = true;
        self.settle();
    }
}

impl Conversion for Sieve<'_> {
    fn contents(
        &mut self,
        source: &mut Reader<impl Read>,
        destination: &mut Writer,
    ) -> sluicedb_xlog::Result<Option<u64>> {
        let file_type = source.header().file_type;
        let mut filter = self.settings.filter.as_deref();
        if file_type == FileType::Snap {
            // The snapshot that an instance starts its life with is before any position.
            let is_first = source.header().vclock.is_empty();
            self.seen.unfiltered_snapshot |= filter.take().is_some() && !is_first;
        }
        let needs_end = self.is_chain && file_type == FileType::Xlog;
        let mut sieve = FileSieve {
            settings: self.settings,
            filter,
            seen: Seen::default(),
            verdict: Verdict::default(),
            reach: needs_end.then(Default::default),
            is_last_kept: false,
        };
        let rows = copy_judged(source, destination, &mut sieve)?;
        self.seen.merge(&sieve.seen);
        let (
            Reach {
                all,
                kept,
                last_time,
            },
            _,
        ) = sieve.reach.unwrap_or_default();
        for (replica_id, lsn) in all.iter().filter(|(id, lsn)| *lsn > kept.get(*id)) {
            let mut nop = Row::new(RowType::NOP, &[]).at(replica_id, lsn);
            (nop.group_id, nop.timestamp) = (u32::from(replica_id == 0), last_time);
            destination.write_transaction([nop])?;
        }
        Ok(Some(rows))
    }
}
