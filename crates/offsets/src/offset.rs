//! Positions in a source.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::fmt;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

/// A position in a source. Whether it names the last record read or the next is up to the consumer.
///
/// Offsets are partly ordered. `Earliest` is below and `Latest` above all others. Sequences compare
/// with sequences, timestamps with timestamps, and positions within one file. A vector clock is
/// below another that has all its components and is behind in none. No other unequal pair compares.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Offset {
    /// A record number. Prints as `seq:5`.
    Sequence(u64),
    /// A point in time. Prints as `ts:` and RFC 3339.
    Timestamp(DateTime<Utc>),
    /// Any text. Prints as `custom:text`.
    Custom(String),
    /// The start of the source. Prints as `earliest`.
    #[default]
    Earliest,
    /// The end of the source. Prints as `latest`.
    Latest,
    /// A sequence number for each writer. Prints as `vclock:{1: 10, 2: 7}`.
    #[serde(rename = "vclock")]
    VClock(BTreeMap<u32, u64>),
    /// A place in a file. Prints as `file:bids.csv@4096`.
    File {
        /// The name of the file.
        path: String,
        /// The number of bytes before the place.
        position: u64,
    },
}

impl Offset {
    /// The next sequence number; `None` for the last one and for every other kind of offset.
    pub fn increment(&self) -> Option<Offset> {
        match self {
            Offset::Sequence(number) => number.checked_add(1).map(Offset::Sequence),
            _ => None,
        }
    }
}

impl PartialOrd for Offset {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        use Offset::{Earliest, File, Latest, Sequence, Timestamp, VClock};
        match (self, other) {
            _ if self == other => Some(Ordering::Equal),
            (Earliest, _) | (_, Latest) => Some(Ordering::Less),
            (Latest, _) | (_, Earliest) => Some(Ordering::Greater),
            (Sequence(a), Sequence(b)) => Some(a.cmp(b)),
            (Timestamp(a), Timestamp(b)) => Some(a.cmp(b)),
            (VClock(a), VClock(b)) if covers(b, a) => Some(Ordering::Less),
            (VClock(a), VClock(b)) if covers(a, b) => Some(Ordering::Greater),
            (
                File {
                    path: a,
                    position: x,
                },
                File {
                    path: b,
                    position: y,
                },
            ) if a == b => Some(x.cmp(y)),
            _ => None,
        }
    }
}

fn covers(ahead: &BTreeMap<u32, u64>, behind: &BTreeMap<u32, u64>) -> bool {
    behind
        .iter()
        .all(|(writer, number)| ahead.get(writer) >= Some(number))
}

impl fmt::Display for Offset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Offset::Sequence(number) => write!(f, "seq:{number}"),
            Offset::Timestamp(time) => write!(f, "ts:{}", time.to_rfc3339()),
            Offset::Custom(text) => write!(f, "custom:{text}"),
            Offset::Earliest => f.write_str("earliest"),
            Offset::Latest => f.write_str("latest"),
            Offset::VClock(clock) => {
                f.write_str("vclock:{")?;
                for (index, (writer, number)) in clock.iter().enumerate() {
                    let separator = if index == 0 { "" } else { ", " };
                    write!(f, "{separator}{writer}: {number}")?;
                }
                f.write_str("}")
            }
            Offset::File { path, position } => write!(f, "file:{path}@{position}"),
        }
    }
}
