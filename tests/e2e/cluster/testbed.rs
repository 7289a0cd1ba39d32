//! The processes of a cluster, each in a folder of its own.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};

use postgres::{Client, NoTls};
use sluicedb_harness::{terminate, wait_until};
use sluicedb_tests::postgres_rows;
use tempfile::TempDir;

use super::network::{MEMBERS, Network};
use crate::support::shell::binary;

pub(super) const SECRET: &str = "known to all members";

pub(super) struct Testbed {
    processes: [Option<Child>; MEMBERS],
    pub(super) network: Network,
    /// How many addresses are given to those who start.
    pub(super) listed: usize,
    pub(super) memory_limit: &'static str,
    pub(super) url: String,
    home: TempDir,
}

impl Testbed {
    pub(super) fn new(network: Network) -> Self {
        let home = TempDir::new().unwrap();
        (0..MEMBERS).for_each(|own| fs::create_dir(home.path().join(own.to_string())).unwrap());
        let url = format!(
            "postgresql://root@{}/sluicedb",
            Network::loopback().addresses[0]
        );
        Self {
            processes: Default::default(),
            network,
            listed: MEMBERS,
            memory_limit: "1GiB",
            url,
            home,
        }
    }

    pub(super) fn path(&self, member: usize, name: &str) -> PathBuf {
        self.home.path().join(member.to_string()).join(name)
    }

    pub(super) fn start_with(&mut self, member: usize, flags: &[&str]) {
        let log = File::options()
            .create(true)
            .append(true)
            .open(self.path(member, "log"))
            .unwrap();
        let mut command = self.network.command(member, binary());
        command.args(["serve", "--data=data", "--http=off", "--log-format=text"]);
        command.args(["--listen", self.url.split(['@', '/']).nth(3).unwrap()]);
        command.args([
            "--cluster",
            &self.network.addresses[..self.listed].join(","),
            "--process",
            &member.to_string(),
        ]);
        command
            .args(flags)
            .env("SLUICEDB_CLUSTER_SECRET", SECRET)
            .env("SLUICEDB_MEMORY_LIMIT", self.memory_limit)
            .current_dir(self.path(member, ""));
        assert!(
            self.processes[member]
                .replace(command.stdin(Stdio::null()).stderr(log).spawn().unwrap())
                .is_none()
        );
    }

    pub(super) fn start(&mut self, member: usize) {
        self.start_with(member, &["--workers=2"]);
    }

    /// Returns once they work together.
    pub(super) fn start_all(&mut self, listed: usize) -> Client {
        self.listed = listed;
        (0..listed).for_each(|own| self.start(own));
        self.whole()
    }

    pub(super) fn kill(&mut self, member: usize) {
        if let Some(mut process) = self.processes[member].take() {
            let was_alive = process.try_wait().unwrap().is_none();
            _ = process.kill();
            process.wait().unwrap();
            assert!(
                was_alive || std::thread::panicking(),
                "member {member} has ended by itself"
            );
        }
    }

    pub(super) fn stop_all(&mut self) {
        for member in 0..MEMBERS {
            if let Some(process) = &mut self.processes[member] {
                terminate(process);
                assert!(self.await_end(member).success());
            }
        }
    }

    pub(super) fn await_end(&mut self, member: usize) -> ExitStatus {
        wait_until("a member to end", || {
            self.processes[member]
                .as_mut()
                .unwrap()
                .try_wait()
                .unwrap()
                .is_some()
        });
        self.processes[member].take().unwrap().wait().unwrap()
    }

    pub(super) fn id(&self, member: usize) -> u32 {
        self.processes[member].as_ref().unwrap().id()
    }

    /// On loopback, where no link can be cut, it freezes the higher of the two.
    pub(super) fn set_cut(&self, pair: [usize; 2], is_cut: bool) {
        if self.network.is_isolated() {
            return self.network.set_cut(pair, is_cut);
        }
        let script = format!(
            "kill -{} {}",
            if is_cut { "STOP" } else { "CONT" },
            self.id(pair[0].max(pair[1]))
        );
        assert!(
            Command::new("sh")
                .args(["-c", &script])
                .status()
                .unwrap()
                .success()
        );
    }

    pub(super) fn log(&self, member: usize) -> String {
        fs::read_to_string(self.path(member, "log")).unwrap_or_default()
    }

    pub(super) fn connect(&self) -> Client {
        connect(&self.url)
    }

    pub(super) fn whole(&self) -> Client {
        let mut client = self.connect();
        wait_until("the cluster to be whole", || {
            text(&mut client, "SELECT count(error) FROM system.members") == "0"
        });
        client
    }

    /// Runs the binary in a member's folder, and gives what it prints, or else what it complains of.
    pub(super) fn run(&self, member: usize, arguments: &[&str]) -> Result<String, String> {
        let ran = Command::new(binary())
            .args(arguments)
            .current_dir(self.path(member, ""))
            .output()
            .unwrap();
        let [said, complaint] = [ran.stdout, ran.stderr].map(|own| String::from_utf8(own).unwrap());
        if ran.status.success() {
            Ok(said)
        } else {
            Err(complaint)
        }
    }
}

impl Drop for Testbed {
    fn drop(&mut self) {
        let logs: Vec<String> = (0..MEMBERS).map(|own| self.log(own)).collect();
        (0..MEMBERS).for_each(|own| println!("The log of member {own}:\n{}", logs[own]));
        (0..MEMBERS).for_each(|own| self.kill(own));
        let is_bad = |own: &String| {
            own.contains("panicked") || own.contains("has failed") || own.contains(SECRET)
        };
        assert!(std::thread::panicking() || !logs.iter().any(is_bad));
    }
}

pub(super) fn connect(url: &str) -> Client {
    let mut client = None;
    wait_until("process 0 to listen", || {
        client = Client::connect(url, NoTls).ok();
        client.is_some()
    });
    client.unwrap()
}

/// Rows with spaces between them, and commas between their values; or else the error's code and message.
pub(super) fn try_text(client: &mut Client, script: &str) -> Result<String, String> {
    let rows = postgres_rows(client, script).map_err(|error| match error.as_db_error() {
        Some(own) => format!("{} {}", own.code().code(), own.message()),
        None => format!("lost: {error}"),
    })?;
    let line = |row: Vec<Option<String>>| {
        row.into_iter()
            .map(Option::unwrap_or_default)
            .collect::<Vec<_>>()
            .join(",")
    };
    Ok(rows.into_iter().map(line).collect::<Vec<_>>().join(" "))
}

#[track_caller]
pub(super) fn text(client: &mut Client, script: &str) -> String {
    try_text(client, script).expect(script)
}
