//! Copies a file or a directory, so that Tarantool can start from the result.

use std::fmt;
use std::io::Read;
use std::ops::ControlFlow;
use std::path::Path;

use sluicedb_xlog::{FileType, Reader, Row, RowType, Transaction, VClock, Writer};

use crate::copy::copy_if;
use crate::files::{Conversion, Raw, convert};
use crate::schema::is_system;
use crate::{Filter, Progress, Report, Result, Warning};

/// Copies a file, or the xlogs and snapshots of a directory. With no settings the copy is raw.
///
/// A transaction is kept whole if one of its rows meets all the settings. Headers, names and LSNs
/// stay as they are. In a directory, an xlog that loses its last rows gets a NOP in their place,
/// so that it still reaches the position at which the next file starts.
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

    #[inline]
    fn wants_space(&self, row: &Row<'_>) -> bool {
        if self.spaces.is_none() && !self.drops_schema {
            return true;
        }
        match (row.space_id(), &self.spaces) {
            (Ok(Some(id)), Some(ids)) if ids.contains(&id) => true,
            (Ok(Some(id)), _) if is_system(id) => !self.drops_schema,
            (Ok(Some(_)), ids) => ids.is_none(),
            // A NOP may close a transaction on any space.
            _ => row.row_type != RowType::NOP && !self.drops_schema,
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

#[derive(Default)]
struct Seen {
    left_out: bool,
    schema_left_out: bool,
    other_spaces: bool,
    unfiltered_snapshot: bool,
    rollback: bool,
}

struct Sieve<'a> {
    settings: &'a FileCopy<'a>,
    is_chain: bool,
    seen: Seen,
}

impl Sieve<'_> {
    #[inline]
    fn keeps(&mut self, transaction: &Transaction<'_>, filter: Option<&dyn Filter>) -> bool {
        let (mut is_kept, mut has_others) = (false, false);
        for row in transaction.rows() {
            self.seen.rollback |= row.row_type == RowType::ROLLBACK;
            if self.settings.wants_space(&row) {
                is_kept = is_kept || filter.is_none_or(|filter| filter.matches(&row));
            } else {
                has_others |= matches!(row.space_id(), Ok(Some(id)) if !is_system(id));
            }
        }
        if is_kept {
            self.seen.other_spaces |= has_others;
        } else {
            self.seen.left_out = true;
            self.seen.schema_left_out |= (transaction.rows())
                .any(|row| matches!(row.space_id(), Ok(Some(id)) if is_system(id)));
        }
        is_kept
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
        let (mut kept, mut left_out, mut last_time) = (VClock::new(), VClock::new(), 0.0);
        let rows = copy_if(source, destination, |transaction| {
            let is_kept = self.keeps(transaction, filter);
            if needs_end {
                let position = if is_kept { &mut kept } else { &mut left_out };
                transaction.rows().for_each(|row| position.advance(&row));
                last_time = transaction.last().timestamp;
            }
            is_kept
        })?;
        for (replica_id, lsn) in left_out.iter().filter(|(id, lsn)| *lsn > kept.get(*id)) {
            let mut nop = Row::new(RowType::NOP, &[]).at(replica_id, lsn);
            (nop.group_id, nop.timestamp) = (u32::from(replica_id == 0), last_time);
            destination.write_transaction([nop])?;
        }
        Ok(Some(rows))
    }
}
