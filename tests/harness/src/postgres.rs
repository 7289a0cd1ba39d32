//! A PostgreSQL cluster on loopback.

use std::fs::{self, File};
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

use crate::prerequisite::{find_on_path, require};
use crate::process::{has_exited, log_tail, signal, wait_until};

/// Another process may take a free port before the server binds it.
const PORT_ATTEMPTS: usize = 5;

/// A running PostgreSQL with the C locale, UTF-8 and UTC, which never syncs.
#[derive(Debug)]
pub struct Postgres {
    process: Child,
    port: u16,
    _home: TempDir,
}

impl Postgres {
    /// Whether a PostgreSQL server is installed. If not, the calling test is named as skipped,
    /// or fails under `CI=true`.
    pub fn available() -> bool {
        require("PostgreSQL", find_programs().is_some())
    }

    /// Creates a cluster, starts it and waits until it accepts connections.
    pub fn start() -> Self {
        let programs = find_programs().expect("PostgreSQL is not installed");
        let home = TempDir::with_prefix("postgres-").expect("create a temporary folder");
        let account = hand_over_if_root(home.path());
        let data = home.path().join("data");
        let log_path = home.path().join("postgres.log");
        let command = |program: &str| {
            let log = File::create(&log_path).expect("create a log");
            let mut command = Command::new(programs.join(program));
            command
                .arg("-D")
                .arg(&data)
                .current_dir(home.path())
                .stdin(Stdio::null());
            command
                .stdout(log.try_clone().expect("share the log"))
                .stderr(log);
            if let Some((uid, gid)) = account {
                command.uid(uid).gid(gid);
            }
            command
        };

        let status = command("initdb")
            .args([
                "--locale=C",
                "--encoding=UTF8",
                "--auth=trust",
                "--username=postgres",
            ])
            .arg("--no-sync")
            .status()
            .expect("run initdb");
        assert!(status.success(), "initdb failed:\n{}", log_tail(&log_path));

        for _ in 0..PORT_ATTEMPTS {
            let port = free_port();
            let mut process = command("postgres")
                .args([
                    "-h",
                    "127.0.0.1",
                    "-p",
                    &port.to_string(),
                    "--unix_socket_directories=",
                ])
                .args([
                    "--fsync=off",
                    "--timezone=UTC",
                    "--jit=off",
                    "--shared_buffers=32MB",
                ])
                .spawn()
                .expect("run postgres");
            wait_until("PostgreSQL to start", || {
                has_exited(&mut process) || is_ready(&data)
            });
            if !has_exited(&mut process) {
                return Self {
                    process,
                    port,
                    _home: home,
                };
            }
        }
        panic!("PostgreSQL did not start:\n{}", log_tail(&log_path));
    }

    /// The URL of the database `postgres`, as its superuser.
    pub fn url(&self) -> String {
        format!("postgresql://postgres@127.0.0.1:{}/postgres", self.port)
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        // An immediate shutdown; unlike SIGKILL it also ends the backends and frees shared memory.
        signal(&mut self.process, libc::SIGQUIT);
        let _ = self.process.wait();
    }
}

/// The folder of the server's programs: Debian's newest, or else the one on `PATH`.
fn find_programs() -> Option<PathBuf> {
    let debian = fs::read_dir("/usr/lib/postgresql")
        .into_iter()
        .flatten()
        .flatten();
    debian
        .filter_map(|entry| {
            let major: u32 = entry.file_name().to_str()?.parse().ok()?;
            Some((major, entry.path().join("bin")))
        })
        .filter(|(_, programs)| programs.join("initdb").is_file())
        .max()
        .map(|(_, programs)| programs)
        .or_else(|| {
            Some(
                find_on_path("initdb")?
                    .canonicalize()
                    .ok()?
                    .parent()?
                    .to_owned(),
            )
        })
        .filter(|programs| programs.join("postgres").is_file())
}

/// PostgreSQL refuses to run as root, so root gives `home` to the user `postgres`.
fn hand_over_if_root(home: &Path) -> Option<(u32, u32)> {
    if fs::metadata(home)
        .expect("inspect the temporary folder")
        .uid()
        != 0
    {
        return None;
    }
    let id = |flag| -> u32 {
        let output = Command::new("id")
            .args([flag, "postgres"])
            .output()
            .expect("run id");
        let text = String::from_utf8_lossy(&output.stdout);
        text.trim()
            .parse()
            .expect("root needs a user named postgres to run the server as")
    };
    let (uid, gid) = (id("-u"), id("-g"));
    chown(home, Some(uid), Some(gid)).expect("give the folder to the user postgres");
    Some((uid, gid))
}

fn free_port() -> u16 {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).expect("bind to loopback");
    listener
        .local_addr()
        .expect("read the bound address")
        .port()
}

/// Reads the status line of the server's lock file, as `pg_ctl` does.
fn is_ready(data: &Path) -> bool {
    fs::read_to_string(data.join("postmaster.pid")).is_ok_and(|text| {
        text.lines()
            .nth(7)
            .is_some_and(|status| status.trim() == "ready")
    })
}
