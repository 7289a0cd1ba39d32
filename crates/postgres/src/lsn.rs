use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use sluicedb_connector::{Error, Offset};

/// A place in the server's log. It is written as the server does, such as `0/16B3748`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Lsn(pub(crate) u64);

impl Lsn {
    pub(crate) fn of_offset(offset: &Offset) -> Option<Self> {
        match offset {
            Offset::Custom(text) => text.parse().ok(),
            _ => None,
        }
    }

    pub(crate) fn to_offset(self) -> Offset {
        Offset::Custom(self.to_string())
    }
}

impl fmt::Display for Lsn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:X}/{:X}", self.0 >> 32, self.0 as u32)
    }
}

impl FromStr for Lsn {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let half = |digits: &str| u32::from_str_radix(digits, 16).ok().map(u64::from);
        let read = |(high, low)| Some(Self(half(high)? << 32 | half(low)?));
        (text.split_once('/').and_then(read))
            .ok_or_else(|| Error::Stopped(format!("\"{text}\" is no LSN")))
    }
}
