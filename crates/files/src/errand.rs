//! Has another member of a cluster parse a piece, from its own view of the file.

use std::path::Path;

use serde::{Deserialize, Serialize};
use sluicedb_connector::Host;
use sluicedb_rows::{ChangeBatch, Column};

use crate::layout::Layout;
use crate::piece::Extent;
use crate::rows::{Parsed, Wanted};

#[derive(Serialize, Deserialize)]
pub(crate) struct Errand {
    pub(crate) path: String,
    pub(crate) extent: Extent,
    pub(crate) layout: Layout,
    pub(crate) columns: Vec<Column>,
}

impl Errand {
    /// None if the member does not see the same bytes, or if a row is bad.
    pub(crate) fn send(&self, host: &dyn Host, helper: usize) -> Option<Parsed> {
        let batch = host.run_errand(helper, serde_json::to_vec(self).ok()?)?;
        Some(Parsed {
            rows: batch.len(),
            arrays: batch.columns().to_vec(),
            bad: Vec::new(),
        })
    }

    pub(crate) fn run(errand: &[u8]) -> Option<ChangeBatch> {
        let Self {
            path,
            extent,
            layout,
            columns,
        } = serde_json::from_slice(errand).ok()?;
        let piece = extent.piece_in(Path::new(&path), &layout).ok()??;
        let parsed = piece
            .parse(
                &layout,
                Wanted {
                    columns: &columns,
                    checks_all: true,
                },
            )
            .ok()?;
        parsed
            .bad
            .is_empty()
            .then(|| ChangeBatch::new(parsed.arrays, vec![1; parsed.rows]))
    }
}
