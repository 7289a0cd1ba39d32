//! The circuits in `benches/dbsp`, as a child process.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::checksum::Checksum;
use super::queries::Query;
use crate::{Result, machine};

const QUERIES: [usize; 6] = [3, 4, 5, 9, 17, 19];
/// It is timed with the bids cut into so many steps, and the fastest counts.
const STEPS: [usize; 2] = [10, 100];

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Figures {
    pub(super) wall: Duration,
    steps: usize,
    checksum: Checksum,
}

pub(super) struct Dbsp(PathBuf);

impl Dbsp {
    pub(super) fn build() -> Result<Self> {
        let (manifest, target) = (
            Path::new(env!("CARGO_MANIFEST_DIR")).join("dbsp/Cargo.toml"),
            machine::data_dir()?.join("dbsp"),
        );
        let mut cargo = Command::new("cargo");
        cargo.args(["build", "--release", "--locked", "--quiet"]);
        cargo
            .arg("--manifest-path")
            .arg(manifest)
            .arg("--target-dir")
            .arg(&target);
        match cargo.status()?.success() {
            true => Ok(Self(target.join("release/sluicedb-dbsp-peer"))),
            false => Err(format!("{cargo:?} failed").into()),
        }
    }

    pub(super) fn can_run(query: Query) -> bool {
        QUERIES.contains(&query.number)
    }

    pub(super) fn run(&self, query: Query, input: &Path, expected: Checksum) -> Result<Figures> {
        let run = |steps: usize| -> Result<Figures> {
            let mut command = Command::new(&self.0);
            command
                .args([query.number, steps].map(|own| own.to_string()))
                .arg(input);
            let ended = command.stderr(Stdio::inherit()).output()?;
            if !ended.status.success() {
                return Err(format!("{command:?} failed ({})", ended.status).into());
            }
            match serde_json::from_slice::<Figures>(&ended.stdout)? {
                figures if figures.checksum == expected => Ok(figures),
                wrong => Err(format!(
                    "q{} in DBSP gave {:?}, not {expected:?}",
                    query.number, wrong.checksum
                )
                .into()),
            }
        };
        let [few, many] = STEPS.map(run);
        Ok(std::cmp::min_by_key(few?, many?, |own| own.wall))
    }
}
