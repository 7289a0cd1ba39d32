//! The binary, as a server.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use crate::{Result, machine};

pub(super) struct Server {
    process: Child,
    pub(super) address: String,
}

impl Server {
    pub(super) fn start(data: &Path) -> Result<Self> {
        let mut command = Command::new(machine::binary()?);
        command
            .args([
                "serve",
                &crate::machine::memory_limit_flag(),
                "--listen",
                "127.0.0.1:0",
                "--http",
                "off",
                "--data",
            ])
            .arg(data);
        let mut process = command.stderr(Stdio::piped()).spawn()?;
        let log = BufReader::new(process.stderr.take().ok_or("no log")?);
        let mut server = Self {
            process,
            address: String::new(),
        };
        let first = log.lines().next().ok_or("the server has ended")??;
        let event: serde_json::Value = serde_json::from_str(&first)?;
        server.address = event["address"].as_str().ok_or(first)?.to_owned();
        Ok(server)
    }

    pub(super) fn url(&self, login: &str) -> String {
        format!("postgresql://{login}@{}/sluicedb", self.address)
    }

    pub(super) fn resident_mib(&self) -> Result<u64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.process.id()))?;
        let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:"));
        Ok(line
            .ok_or("no VmRSS")?
            .trim_end_matches("kB")
            .trim()
            .parse::<u64>()?
            / 1024)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.process.kill().unwrap_or_default();
        self.process.wait().unwrap_or_default();
    }
}
