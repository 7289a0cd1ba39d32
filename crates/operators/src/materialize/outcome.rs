//! What became of one copy of a computed row. It is kept under the view's key, unless it is plain.
//!
//! The stored form is a byte of flags, then each part that is there, after its length (u32).

use sluicedb_rows::DamagedRow;

const HAS_ROW: u8 = 1;
const HAS_REPLACEMENT: u8 = 2;
const HAS_VETO: u8 = 4;
const IS_COMPUTED: u8 = 8;

#[derive(Clone, Default)]
pub(super) struct Outcome {
    /// Whether the query has the row. One whose delete was vetoed is only stored.
    pub(super) is_computed: bool,
    /// The computed row that the gate last let pass.
    pub(super) accepted: Option<Vec<u8>>,
    /// What is stored in its place.
    pub(super) replacement: Option<Vec<u8>>,
    /// Why the change since then was refused.
    pub(super) veto: Option<String>,
}

impl Outcome {
    /// A row that is stored as it was computed, or none at all.
    pub(super) fn plain(row: Option<&[u8]>) -> Self {
        Self {
            is_computed: row.is_some(),
            accepted: row.map(<[u8]>::to_vec),
            ..Self::default()
        }
    }

    pub(super) fn is_plain(&self) -> bool {
        self.replacement.is_none() && self.veto.is_none()
    }

    pub(super) fn stored(&self) -> Option<&[u8]> {
        self.replacement.as_deref().or(self.accepted.as_deref())
    }

    pub(super) fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = vec![if self.is_computed { IS_COMPUTED } else { 0 }];
        for (flag, part) in [
            (HAS_ROW, self.accepted.as_deref()),
            (HAS_REPLACEMENT, self.replacement.as_deref()),
            (HAS_VETO, self.veto.as_deref().map(str::as_bytes)),
        ] {
            if let Some(part) = part {
                bytes[0] |= flag;
                bytes.extend((part.len() as u32).to_be_bytes());
                bytes.extend(part);
            }
        }
        bytes
    }

    pub(super) fn from_bytes(bytes: &[u8]) -> Result<Self, DamagedRow> {
        let (&flags, mut input) = bytes.split_first().ok_or(DamagedRow)?;
        let mut part = |flag: u8| {
            if flags & flag == 0 {
                return Ok(None);
            }
            let (length, rest) = input.split_first_chunk().ok_or(DamagedRow)?;
            let (part, rest) =
                (rest.split_at_checked(u32::from_be_bytes(*length) as usize)).ok_or(DamagedRow)?;
            input = rest;
            Ok(Some(part.to_vec()))
        };
        let outcome = Self {
            is_computed: flags & IS_COMPUTED != 0,
            accepted: part(HAS_ROW)?,
            replacement: part(HAS_REPLACEMENT)?,
            veto: (part(HAS_VETO)?.map(String::from_utf8).transpose()).map_err(|_| DamagedRow)?,
        };
        input.is_empty().then_some(outcome).ok_or(DamagedRow)
    }
}
