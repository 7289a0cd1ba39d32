//! The keys and records inside fjall. Numbers are big-endian.
//!
//! | Key | Value |
//! |---|---|
//! | 0, step | the [`State`] after that step |
//! | 1, step, 0 | the retained version that the keys showed before that step |
//! | 1, step, part from 1 | keys that have an undo record for that step |
//! | 2, escaped key, 0, 0, step | the value before that step: 1 and its bytes, or 0 for none |
//! | 3, key | the newest value: 0 and its bytes, or 1 and its pack, position, length and checksum |
//! | 4, pack | its length, the bytes in use, and the first and the last step that changed those |

use std::ops::Bound;

use fjall::Slice;

use crate::{KEY_BYTES_MAX, KeyRange, Version};

const STATE: u8 = 0;
const LOG: u8 = 1;
const UNDO: u8 = 2;
const DATA: u8 = 3;
const PACK: u8 = 4;

// fjall panics on a key that does not fit, and escaping can double one.
const _: () = assert!(2 * KEY_BYTES_MAX + 16 < u16::MAX as usize);

/// The number of a fjall batch. Unlike a version, it never goes back.
pub(super) type Step = u64;

/// fjall keys from `start` up to, and without, `end`.
pub(super) type FjallRange = std::ops::Range<Vec<u8>>;

/// What every step records about the store.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct State {
    pub(super) version: Version,
    /// The step that holds `version`, if unpublished changes have been made since.
    pub(super) restore_to: Option<Step>,
    pub(super) floor: Option<Version>,
}

impl State {
    pub(super) fn key(step: Step) -> Slice {
        let mut key = [STATE; 9];
        key[1..].copy_from_slice(&step.to_be_bytes());
        key.into()
    }

    pub(super) fn keys() -> FjallRange {
        vec![STATE]..vec![STATE + 1]
    }

    pub(super) fn encode(&self) -> Slice {
        let floor = self.floor.map(Version::get);
        let numbers = [Some(self.version.get()), self.restore_to, floor];
        numbers
            .map(|number| number.unwrap_or(u64::MAX).to_be_bytes())
            .as_flattened()
            .into()
    }

    pub(super) fn decode(key: &[u8], value: &[u8]) -> Option<(Step, Self)> {
        let ([version, restore_to, floor], []) = value.as_chunks() else {
            return None;
        };
        let optional =
            |bytes: &[u8; 8]| Some(u64::from_be_bytes(*bytes)).filter(|&n| n != u64::MAX);
        let state = Self {
            version: Version::new(optional(version)?),
            restore_to: optional(restore_to),
            floor: optional(floor).map(Version::new),
        };
        Some((decode_number(key.get(1..)?)?, state))
    }
}

pub(super) fn pack_key(pack: u64) -> Vec<u8> {
    [&[PACK], &pack.to_be_bytes()[..]].concat()
}

pub(super) fn pack_keys() -> FjallRange {
    vec![PACK]..vec![PACK + 1]
}

pub(super) fn decode_number(bytes: &[u8]) -> Option<u64> {
    Some(u64::from_be_bytes(bytes.try_into().ok()?))
}

/// The place of a record in the log, which lists the undo records by step.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct LogPosition {
    pub(super) step: Step,
    pub(super) part: u32,
}

impl LogPosition {
    /// The first place that a view of `step` needs, and where its version is recorded.
    pub(super) fn after(step: Step) -> Self {
        Self {
            step: step + 1,
            part: 0,
        }
    }

    pub(super) fn next(self) -> Self {
        Self {
            part: self.part + 1,
            ..self
        }
    }

    pub(super) fn key(self) -> Vec<u8> {
        [
            &[LOG][..],
            &self.step.to_be_bytes(),
            &self.part.to_be_bytes(),
        ]
        .concat()
    }

    pub(super) fn decode(key: &[u8]) -> Option<Self> {
        let (step, part) = key.get(1..)?.split_first_chunk()?;
        let part = u32::from_be_bytes(part.try_into().ok()?);
        Some(Self {
            step: u64::from_be_bytes(*step),
            part,
        })
    }
}

pub(super) fn push_listed_key(list: &mut Vec<u8>, key: &[u8]) {
    list.extend((key.len() as u16).to_be_bytes());
    list.extend(key);
}

pub(super) fn decode_key_list(mut list: &[u8]) -> Option<Vec<Vec<u8>>> {
    let mut keys = Vec::new();
    while !list.is_empty() {
        let (length, rest) = list.split_first_chunk()?;
        let (key, rest) = rest.split_at_checked(u16::from_be_bytes(*length).into())?;
        keys.push(key.to_vec());
        list = rest;
    }
    Some(keys)
}

/// Lends the fjall key of `key` to `call`, without allocating for a short one.
pub(super) fn with_data_key<T>(key: &[u8], call: impl FnOnce(&[u8]) -> T) -> T {
    let mut buffer = [DATA; 64];
    match buffer.get_mut(..=key.len()) {
        Some(tagged) => {
            tagged[1..].copy_from_slice(key);
            call(tagged)
        }
        None => call(&[&[DATA], key].concat()),
    }
}

pub(super) fn data_key(key: &[u8]) -> Slice {
    with_data_key(key, Slice::new)
}

pub(super) fn is_data_key(key: &[u8]) -> bool {
    key.first() == Some(&DATA)
}

pub(super) fn user_key(data_key: &[u8]) -> &[u8] {
    &data_key[1..]
}

/// Escapes zeros, so that the records of a key stay together and keys stay in order.
fn undo_prefix(key: &[u8]) -> Vec<u8> {
    let mut escaped = Vec::with_capacity(2 * key.len() + 11);
    escaped.push(UNDO);
    for &byte in key {
        escaped.push(byte);
        if byte == 0 {
            escaped.push(u8::MAX);
        }
    }
    escaped
}

pub(super) fn undo_key(key: &[u8], step: Step) -> Vec<u8> {
    let mut encoded = undo_prefix(key);
    encoded.extend([0, 0]);
    encoded.extend(step.to_be_bytes());
    encoded
}

pub(super) fn undo_step(encoded: &[u8]) -> Option<Step> {
    encoded.last_chunk().copied().map(Step::from_be_bytes)
}

pub(super) fn decode_undo_key(encoded: &[u8]) -> Option<Vec<u8>> {
    let (escaped, _step) = encoded.get(1..)?.split_last_chunk::<8>()?;
    let mut bytes = escaped.strip_suffix(&[0, 0])?.iter();
    let mut key = Vec::with_capacity(escaped.len());
    while let Some(&byte) = bytes.next() {
        key.push(byte);
        if byte == 0 && bytes.next() != Some(&u8::MAX) {
            return None;
        }
    }
    Some(key)
}

pub(super) fn undo_value(old: Option<&[u8]>) -> Slice {
    match old {
        Some(value) => [&[1], value].concat().into(),
        None => [0].into(),
    }
}

pub(super) fn decode_undo_value(encoded: &[u8]) -> Option<Option<&[u8]>> {
    match encoded {
        [0] => Some(None),
        [1, value @ ..] => Some(Some(value)),
        _ => None,
    }
}

/// The user's keys from `start` up to, and without, `end`; `None` is beyond every key.
#[derive(Clone, Debug)]
pub(super) struct Span {
    pub(super) start: Vec<u8>,
    pub(super) end: Option<Vec<u8>>,
}

impl Span {
    pub(super) fn of(range: &KeyRange) -> Self {
        let bound = |key: &[u8], after: bool| match key.len() > KEY_BYTES_MAX {
            // No stored key lies between this and the long one.
            true => successor(&key[..KEY_BYTES_MAX]),
            false if after => successor(key),
            false => key.to_vec(),
        };
        let start = match range.start() {
            Bound::Included(key) => bound(key, false),
            Bound::Excluded(key) => bound(key, true),
            Bound::Unbounded => Vec::new(),
        };
        let end = match range.end() {
            Bound::Included(key) => Some(bound(key, true)),
            Bound::Excluded(key) => Some(bound(key, false)),
            Bound::Unbounded => None,
        };
        Self { start, end }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.end.as_ref().is_some_and(|end| *end <= self.start)
    }

    pub(super) fn data_keys(&self) -> FjallRange {
        let tagged = |key: &Vec<u8>| [&[DATA], &key[..]].concat();
        tagged(&self.start)..self.end.as_ref().map_or_else(|| vec![DATA + 1], tagged)
    }

    pub(super) fn undo_keys(&self) -> FjallRange {
        undo_prefix(&self.start)
            ..self
                .end
                .as_deref()
                .map_or_else(|| vec![UNDO + 1], undo_prefix)
    }
}

/// The lowest key above `key`.
pub(super) fn successor(key: &[u8]) -> Vec<u8> {
    [key, &[0]].concat()
}
