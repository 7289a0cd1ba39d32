//! Reads undo records, and the log that lists them by step.

use std::collections::BTreeMap;
use std::ops::Range;

use bytes::Bytes;
use fjall::Slice;

use super::layout::{
    LogPosition, Span, Step, decode_key_list, decode_number, decode_undo_key, decode_undo_value,
    successor, undo_key, undo_step,
};
use super::lsm::{Base, Cursor};
use crate::{Direction, Result, Version};

/// After this many undo records of one key, seeking is quicker than reading on.
const RUN_MAX: usize = 32;

/// What a key held after some step, if a later step has changed it.
type Old = Option<Option<Bytes>>;

/// Finds what `key` held after `step`.
pub(super) fn value_after(base: &Base, key: &[u8], step: Step) -> Result<Old> {
    let later = undo_key(key, step + 1)..undo_key(key, Step::MAX);
    let Some(record) = base.range(later, Direction::Forward).next() else {
        return Ok(None);
    };
    let (key, value) = base.check(record.into_inner())?;
    old_value(base, &key, &value).map(Some)
}

fn old_value(base: &Base, key: &[u8], record: &[u8]) -> Result<Option<Bytes>> {
    let old = base.decoded(key, decode_undo_value(record))?;
    Ok(old.map(Bytes::copy_from_slice))
}

/// Gives [`value_after`] for each key of a span that has undo records, mostly without seeking.
pub(super) struct OldValues<'a> {
    base: &'a Base,
    span: &'a Span,
    direction: Direction,
    step: Step,
    records: Cursor,
    /// The key of the next record, and the record if it is from after `step`.
    ahead: Option<(Vec<u8>, Option<Slice>)>,
}

impl<'a> OldValues<'a> {
    pub(super) fn new(
        base: &'a Base,
        span: &'a Span,
        direction: Direction,
        step: Step,
    ) -> Result<Self> {
        let mut values = Self {
            base,
            span,
            direction,
            step,
            records: base.range(span.undo_keys(), direction),
            ahead: None,
        };
        values.advance()?;
        Ok(values)
    }

    pub(super) fn next(&mut self) -> Result<Option<(Vec<u8>, Old)>> {
        let Some((key, mut earliest)) = self.ahead.take() else {
            return Ok(None);
        };
        for _ in 0..RUN_MAX {
            self.advance()?;
            let Some((_, record)) = self.ahead.take_if(|(next, _)| *next == key) else {
                let old = earliest.map(|record| old_value(self.base, &key, &record));
                return Ok(Some((key, old.transpose()?)));
            };
            earliest = match self.direction {
                Direction::Forward => earliest.or(record),
                Direction::Reverse => record.or(earliest),
            };
        }
        let mut rest = self.span.clone();
        match self.direction {
            Direction::Forward => rest.start = successor(&key),
            Direction::Reverse => rest.end = Some(key.clone()),
        }
        self.records = self.base.range(rest.undo_keys(), self.direction);
        self.advance()?;
        let old = value_after(self.base, &key, self.step)?;
        Ok(Some((key, old)))
    }

    fn advance(&mut self) -> Result<()> {
        self.ahead = None;
        if let Some(record) = self.records.next() {
            let is_later = |key: &Slice| undo_step(key) > Some(self.step);
            let (encoded, value) = self.base.check(record.into_inner_if(is_later))?;
            let key = self.base.decoded(&encoded, decode_undo_key(&encoded))?;
            self.ahead = Some((key, value));
        }
        Ok(())
    }
}

pub(super) struct LogRecord {
    pub(super) position: LogPosition,
    /// Empty in the record of a version.
    pub(super) keys: Vec<Vec<u8>>,
}

pub(super) fn read_log(
    base: &Base,
    range: Range<LogPosition>,
) -> impl Iterator<Item = Result<LogRecord>> {
    base.range(range.start.key()..range.end.key(), Direction::Forward)
        .map(|record| {
            let (key, value) = base.check(record.into_inner())?;
            let position = base.decoded(&key, LogPosition::decode(&key))?;
            let keys = match position.part {
                0 => Vec::new(),
                _ => base.decoded(&key, decode_key_list(&value))?,
            };
            Ok(LogRecord { position, keys })
        })
}

/// The step of each version that has been retained and not yet swept.
pub(super) fn version_steps(base: &Base) -> Result<BTreeMap<Version, Step>> {
    let whole_log = LogPosition::after(0).key()..LogPosition::after(Step::MAX - 1).key();
    let mut steps = BTreeMap::new();
    for record in base.range(whole_log, Direction::Forward) {
        let (key, value) = base.check(record.into_inner())?;
        let position = base.decoded(&key, LogPosition::decode(&key))?;
        if position.part == 0 {
            // If a dropped number was used again, the later record wins.
            let version = base.decoded(&key, decode_number(&value))?;
            steps.insert(Version::new(version), position.step - 1);
        }
    }
    Ok(steps)
}
