//! A PostgreSQL cluster on loopback.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

use crate::ports::free_addresses;
use crate::prerequisite::{find_on_path, require};
use crate::process::{has_exited, log_tail, signal, wait_until};

/// Another process may take a free port before the server binds it.
const PORT_ATTEMPTS: usize = 5;

/// A running PostgreSQL with the C locale, UTF-8 and UTC. Unless told to, it never syncs.
#[derive(Debug)]
pub struct Postgres {
    process: Child,
    port: u16,
    cluster: Cluster,
}

#[derive(Debug)]
struct Cluster {
    home: TempDir,
    account: Option<(u32, u32)>,
    settings: Vec<String>,
}

impl Cluster {
    fn data(&self) -> PathBuf {
        self.home.path().join("data")
    }

    fn log_path(&self) -> PathBuf {
        self.home.path().join("postgres.log")
    }

    fn command(&self, program: &str) -> Command {
        let log = File::create(self.log_path()).expect("create a log");
        let mut command = Command::new(Postgres::program(program));
        command
            .arg("-D")
            .arg(self.data())
            .current_dir(self.home.path());
        command
            .stdin(Stdio::null())
            .stdout(log.try_clone().expect("share the log"))
            .stderr(log);
        if let Some((uid, gid)) = self.account {
            command.uid(uid).gid(gid);
        }
        command
    }

    /// None if it ends before it accepts connections.
    fn serve(&self, port: u16) -> Option<Child> {
        let mut process = (self.command("postgres"))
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
            .args(self.settings.iter().map(|own| format!("--{own}")))
            .spawn()
            .expect("run postgres");
        wait_until("PostgreSQL to start", || {
            has_exited(&mut process) || is_ready(&self.data())
        });
        (!has_exited(&mut process)).then_some(process)
    }
}

impl Postgres {
    /// Whether a PostgreSQL server is installed. If not, the calling test is named as skipped,
    /// or fails under `CI=true`.
    pub fn available() -> bool {
        require("PostgreSQL", find_programs().is_some())
    }

    /// One of the programs that come with the server, such as `pgbench`.
    pub fn program(name: &str) -> PathBuf {
        find_programs()
            .expect("PostgreSQL is not installed")
            .join(name)
    }

    /// Creates a cluster, starts it and waits until it accepts connections.
    pub fn start() -> Self {
        Self::start_with(&[])
    }

    /// The same, with settings such as `wal_level=logical`.
    pub fn start_with(settings: &[&str]) -> Self {
        let home = TempDir::with_prefix("postgres-").expect("create a temporary folder");
        let cluster = Cluster {
            account: hand_over_if_root(home.path()),
            settings: settings.iter().map(|&own| own.to_owned()).collect(),
            home,
        };
        let status = (cluster.command("initdb"))
            .args([
                "--locale=C",
                "--encoding=UTF8",
                "--auth=trust",
                "--username=postgres",
            ])
            .arg("--no-sync")
            .status()
            .expect("run initdb");
        assert!(
            status.success(),
            "initdb failed:\n{}",
            log_tail(&cluster.log_path())
        );
        for _ in 0..PORT_ATTEMPTS {
            let port = free_addresses::<1>()[0].port();
            if let Some(process) = cluster.serve(port) {
                return Self {
                    process,
                    port,
                    cluster,
                };
            }
        }
        panic!(
            "PostgreSQL did not start:\n{}",
            log_tail(&cluster.log_path())
        );
    }

    /// Ends it without a checkpoint, so that it has to recover. Unlike SIGKILL, this also ends the
    /// backends and frees shared memory.
    pub fn kill(&mut self) {
        signal(&mut self.process, libc::SIGQUIT);
        let _ = self.process.wait();
    }

    /// Kills it if it runs, and starts it on the same port.
    pub fn restart(&mut self) {
        self.kill();
        // A client of another test may have been given the port for a moment.
        wait_until("PostgreSQL to start again", || {
            (self.cluster.serve(self.port))
                .map(|process| self.process = process)
                .is_some()
        });
    }

    /// Kills it, and keeps a copy of its data directory, as a snapshot of its disk would.
    pub fn back_up(&mut self) {
        self.kill();
        let mut copy = Command::new("cp");
        copy.arg("-a")
            .arg(self.cluster.data())
            .arg(self.cluster.home.path().join("backup"));
        assert!(copy.status().expect("run cp").success(), "cp failed");
    }

    /// Kills it, and puts that copy back.
    pub fn restore(&mut self) {
        self.kill();
        fs::remove_dir_all(self.cluster.data()).expect("remove the data directory");
        fs::rename(self.cluster.home.path().join("backup"), self.cluster.data())
            .expect("put the copy back");
    }

    /// Writes a file of its data directory, such as `pg_hba.conf`, that only the server can read.
    pub fn write_file(&self, name: &str, contents: &[u8]) {
        let path = self.cluster.data().join(name);
        fs::write(&path, contents).expect("write to the data directory");
        fs::set_permissions(&path, Permissions::from_mode(0o600)).expect("keep it private");
        let (uid, gid) = self.cluster.account.unzip();
        chown(&path, uid, gid).expect("give it to the server");
    }

    /// The URL of the database `postgres`, as its superuser.
    pub fn url(&self) -> String {
        self.url_of("postgres", "postgres")
    }

    /// `login` is a user, perhaps with a colon and a password.
    pub fn url_of(&self, login: &str, database: &str) -> String {
        format!("postgresql://{login}@127.0.0.1:{}/{database}", self.port)
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.kill();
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

/// Reads the status line of the server's lock file, as `pg_ctl` does.
fn is_ready(data: &Path) -> bool {
    fs::read_to_string(data.join("postmaster.pid")).is_ok_and(|text| {
        text.lines()
            .nth(7)
            .is_some_and(|status| status.trim() == "ready")
    })
}
