//! A Tarantool instance, driven by chunks of Lua.

use std::collections::BTreeMap;
use std::fs::{self, OpenOptions};
use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use serde_json::Value;
use tempfile::TempDir;

use crate::prerequisite::{find_on_path, require};
use crate::process::{DEADLINE, has_exited, log_tail, signal, wait_until};

/// Quotes `text` as a Lua string literal.
pub fn lua_string(text: &str) -> String {
    let mut literal = String::from('"');
    for byte in text.bytes() {
        match byte {
            b' '..=b'~' if byte != b'"' && byte != b'\\' => literal.push(char::from(byte)),
            _ => literal.push_str(&format!("\\{byte:03}")),
        }
    }
    literal + "\""
}

fn lua_path(path: &Path) -> String {
    lua_string(path.to_str().expect("a UTF-8 path"))
}

/// The settings of a [`Tarantool`] that has not started yet.
#[derive(Debug, Default)]
#[must_use]
pub struct TarantoolBuilder {
    options: BTreeMap<String, String>,
    dir: Option<PathBuf>,
    separate_snap_dir: bool,
}

impl TarantoolBuilder {
    /// Sets a `box.cfg` option to a Lua expression, such as `4096`, `true` or `"'fsync'"`.
    pub fn cfg(mut self, name: &str, lua_value: impl ToString) -> Self {
        self.options.insert(name.to_owned(), lua_value.to_string());
        self
    }

    /// Keeps the data in `dir`, which may hold a journal already and outlives the server.
    pub fn dir(mut self, dir: impl AsRef<Path>) -> Self {
        self.dir = Some(std::path::absolute(dir).expect("resolve the data folder"));
        self
    }

    /// Keeps snapshots in another folder than the xlogs.
    pub fn separate_snap_dir(mut self) -> Self {
        self.separate_snap_dir = true;
        self
    }

    /// Joins the replica set of `master` and follows it, read-only unless `read_only` is set.
    pub fn replica_of(mut self, master: &Tarantool) -> Self {
        self.options
            .entry("read_only".to_owned())
            .or_insert_with(|| "true".to_owned());
        self.cfg("replication", format!("{{{}}}", lua_string(&master.uri())))
    }

    /// Starts the server and waits until `box.cfg` has returned.
    pub fn start(self) -> Tarantool {
        let home = TempDir::with_prefix("tarantool-").expect("create a temporary folder");
        let dir = self.dir.unwrap_or_else(|| home.path().join("journal"));
        let snap_dir = if self.separate_snap_dir {
            home.path().join("snap")
        } else {
            dir.clone()
        };
        for folder in [&dir, &snap_dir] {
            fs::create_dir_all(folder).expect("create a data folder");
        }
        let mut server = Tarantool {
            process: None,
            options: BTreeMap::new(),
            dir,
            snap_dir,
            home,
        };
        server.set_cfg("listen", lua_string(&server.uri()));
        server.set_cfg("wal_dir", lua_path(&server.dir));
        server.set_cfg("vinyl_dir", lua_path(&server.dir));
        server.set_cfg("memtx_dir", lua_path(&server.snap_dir));
        server.set_cfg("checkpoint_interval", 0);
        // The daemon would report to its vendor over the network.
        server.set_cfg("feedback_enabled", false);
        server.options.extend(self.options);
        server.restart();
        server
    }
}

/// A running Tarantool. It takes a checkpoint only when told to, with `box.snapshot()`.
#[derive(Debug)]
pub struct Tarantool {
    process: Option<Child>,
    options: BTreeMap<String, String>,
    dir: PathBuf,
    snap_dir: PathBuf,
    home: TempDir,
}

impl Tarantool {
    /// Whether Tarantool is installed. If not, the calling test is named as skipped, or fails
    /// under `CI=true`.
    pub fn available() -> bool {
        require("Tarantool", find_on_path("tarantool").is_some())
    }

    /// Starts a server with default settings.
    pub fn start() -> Self {
        Self::builder().start()
    }

    /// Begins the settings of a server.
    pub fn builder() -> TarantoolBuilder {
        TarantoolBuilder::default()
    }

    /// The folder of the xlogs.
    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// The folder of the snapshots.
    pub fn snap_dir(&self) -> &Path {
        &self.snap_dir
    }

    /// The address for another server's `replication` option. It stays the same over restarts.
    pub fn uri(&self) -> String {
        format!("unix/:{}", self.home.path().join("iproto.sock").display())
    }

    /// Runs a chunk of Lua in a fiber of its own and gives what it `return`s, or null.
    ///
    /// Globals and fibers that it creates live until the server ends. Decimals and UUIDs arrive
    /// as strings, and an empty table as an empty array. Tarantool's JSON keeps only 14 digits of
    /// a fraction: return `('%.17g'):format(x)` for all of them. Panics if the chunk raises an
    /// error.
    #[track_caller]
    pub fn eval(&self, lua: &str) -> Value {
        match self.try_eval(lua) {
            Ok(value) => value,
            Err(error) => panic!("Tarantool: {error}\nin: {lua:.2000}"),
        }
    }

    /// As [`eval`](Self::eval), but an error that the chunk raises is returned.
    #[track_caller]
    pub fn try_eval(&self, lua: &str) -> Result<Value, String> {
        let mut reply = match self.exchange(lua) {
            Ok(reply) => reply,
            Err(error) => panic!("no answer from Tarantool: {error}\n{}", self.log()),
        };
        match reply["error"].as_str() {
            Some(error) => Err(error.to_owned()),
            None => Ok(reply["value"].take()),
        }
    }

    /// Waits until this server has applied every replicated row that `other` has now.
    pub fn catch_up_with(&self, other: &Tarantool) {
        let is_level = other.eval(
            "local tests = {'true'}
             for id, lsn in pairs(box.info.vclock) do
                 if id ~= 0 then
                     table.insert(tests, ('(box.info.vclock[%d] or 0) >= %s'):format(id, lsn))
                 end
             end
             return 'return ' .. table.concat(tests, ' and ')",
        );
        let is_level = is_level.as_str().expect("a chunk of Lua");
        wait_until("the replica to catch up", || self.eval(is_level) == true);
    }

    /// Sets a `box.cfg` option to a Lua expression for later restarts; the running server is
    /// not told.
    pub fn set_cfg(&mut self, name: &str, lua_value: impl ToString) {
        self.options.insert(name.to_owned(), lua_value.to_string());
    }

    /// Ends the server with SIGKILL, which leaves its last xlog unterminated.
    pub fn kill(&mut self) {
        self.end(libc::SIGKILL);
    }

    /// Shuts the server down cleanly.
    pub fn stop(&mut self) {
        self.end(libc::SIGTERM);
    }

    /// Starts the server again over the same files, after a clean stop if it is still running.
    pub fn restart(&mut self) {
        self.stop();
        let options: String = self
            .options
            .iter()
            .map(|(name, value)| format!("{name} = {value}, "))
            .collect();
        let script = self.home.path().join("server.lua");
        let text = format!(
            "local options = {{{options}}}\n{}",
            include_str!("server.lua")
        );
        fs::write(&script, text).expect("write the server's script");
        let control = self.control_socket();
        let _ = fs::remove_file(&control);
        let log_path = self.log_path();
        let log = OpenOptions::new()
            .create(true)
            .append(true)
            .open(&log_path)
            .expect("open a log");
        let process = Command::new("tarantool")
            .args([&script, &control])
            .current_dir(self.home.path())
            .stdin(Stdio::null())
            .stdout(log.try_clone().expect("share the log"))
            .stderr(log)
            .spawn()
            .expect("run tarantool");
        let process = self.process.insert(process);
        wait_until("Tarantool to start", || {
            assert!(
                !has_exited(process),
                "Tarantool did not start:\n{}",
                log_tail(&log_path)
            );
            UnixStream::connect(&control).is_ok()
        });
    }

    /// The end of the server's own log.
    pub fn log(&self) -> String {
        log_tail(&self.log_path())
    }

    fn exchange(&self, lua: &str) -> io::Result<Value> {
        let mut stream = UnixStream::connect(self.control_socket())?;
        stream.set_read_timeout(Some(DEADLINE))?;
        stream.write_all(format!("{}\n{lua}\n", lua.len() + 1).as_bytes())?;
        let mut reply = Vec::new();
        stream.read_to_end(&mut reply)?;
        Ok(serde_json::from_str(&String::from_utf8_lossy(&reply))?)
    }

    fn end(&mut self, how: libc::c_int) {
        if let Some(process) = &mut self.process {
            signal(process, how);
            wait_until("Tarantool to end", || has_exited(process));
        }
        self.process = None;
    }

    fn control_socket(&self) -> PathBuf {
        self.home.path().join("control.sock")
    }

    fn log_path(&self) -> PathBuf {
        self.home.path().join("tarantool.log")
    }
}

impl Drop for Tarantool {
    fn drop(&mut self) {
        self.kill();
    }
}
