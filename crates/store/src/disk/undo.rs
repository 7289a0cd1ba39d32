//! Reads undo records, and the log that lists them by step.

use std::collections::BTreeMap;
use std::ops::Range;

use bytes::Bytes;

use super::layout::{
    LogPosition, Step, decode_key_list, decode_number, decode_undo_value, undo_key,
};
use super::lsm::Base;
use crate::{Direction, Result, Version};

/// What `key` held after `step`, if a later step has changed it.
pub(super) fn value_after(base: &Base, key: &[u8], step: Step) -> Result<Option<Option<Bytes>>> {
    let later = undo_key(key, step + 1)..undo_key(key, Step::MAX);
    let Some(record) = base.range(later, Direction::Forward).next() else {
        return Ok(None);
    };
    let (key, value) = base.check(record.into_inner())?;
    let old = base.decoded(&key, decode_undo_value(&value))?;
    Ok(Some(old.map(Bytes::copy_from_slice)))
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
