//! `sluicedb serve` as a member of a cluster.

use std::error::Error;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use clap::Args;
use sluicedb::Builder;
use sluicedb::serving::{Membership, Roster};

use crate::{room, secret};

const SECRET: &str = "SLUICEDB_CLUSTER_SECRET";

#[derive(Args)]
#[command(next_help_heading = "Cluster")]
pub(crate) struct ClusterOptions {
    /// The addresses at which all members reach each other, in the same order on each
    #[arg(
        long,
        value_name = "ADDR,ADDR…",
        env = "SLUICEDB_CLUSTER",
        value_delimiter = ',',
        requires = "process"
    )]
    cluster: Vec<String>,

    /// Which of them this is, from 0. Clients talk to process 0
    #[arg(long, value_name = "I", env = "SLUICEDB_PROCESS", requires = "cluster")]
    process: Option<usize>,

    /// The members prove the secret in this file. SLUICEDB_CLUSTER_SECRET does the same
    #[arg(
        long,
        value_name = "FILE",
        env = "SLUICEDB_CLUSTER_SECRET_FILE",
        requires = "cluster"
    )]
    cluster_secret_file: Option<PathBuf>,

    /// For process 0: move all state to the first N members, after which the others end
    #[arg(
        long,
        value_name = "N",
        env = "SLUICEDB_SHRINK_TO",
        requires = "cluster"
    )]
    shrink_to: Option<NonZeroUsize>,
}

impl ClusterOptions {
    pub(crate) fn membership(&self) -> Result<Option<Membership>, Box<dyn Error>> {
        let Some(process) = self.process else {
            return Ok(None);
        };
        let secret = secret::read(
            self.cluster_secret_file.as_deref(),
            SECRET,
            "the cluster's secret",
        )?;
        let roster = Roster::new(
            &self.cluster,
            process,
            secret.as_deref().map(str::trim),
            env!("CARGO_PKG_VERSION"),
        )?;
        let (listed, staying) = (
            self.cluster.len(),
            self.shrink_to.map_or(self.cluster.len(), NonZeroUsize::get),
        );
        if staying > listed {
            return Err(format!(
                "--shrink-to {staying} is more than the {listed} members of --cluster"
            )
            .into());
        }
        Ok(Some(Membership {
            roster: Arc::new(roster),
            staying,
        }))
    }
}

/// The life of a member other than process 0. `is_told_to_stop` waits a moment for that.
pub(crate) fn run_member(
    builder: &Builder,
    data: &Path,
    mut is_told_to_stop: impl FnMut() -> bool,
) -> Result<(), Box<dyn Error>> {
    loop {
        let cause = match builder.clone().join() {
            Ok(member) => {
                tracing::info!(version = env!("CARGO_PKG_VERSION"), "waiting for process 0");
                loop {
                    match member.await_end(Duration::ZERO) {
                        Some(Ok(())) => {
                            tracing::info!(
                                "all state has been handed over, and the data directory can be removed"
                            );
                            return Ok(());
                        }
                        Some(Err(cause)) => break cause.to_string(),
                        None if is_told_to_stop() => return Ok(()),
                        None => {}
                    }
                }
            }
            Err(cause) => cause.to_string(),
        };
        if !room::is_lack_of_room(&cause) {
            return Err(cause.into());
        }
        tracing::warn!(%cause, "waiting for room on the disk");
        loop {
            match is_told_to_stop() {
                true => return Ok(()),
                false if room::has_room(data) => break,
                false => {}
            }
        }
    }
}
