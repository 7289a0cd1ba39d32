//! `sluicedb serve`, through real clients.

mod access;
mod backups;
mod clients;
mod copy;
mod formats;
mod limits;
mod manual;
mod operations;
mod protocol;
mod raw;
mod remote;
mod tools;

use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};

use serde_json::{Value, json};
use sluicedb_harness::{DEADLINE, terminate, wait_until};
use tempfile::TempDir;

use self::raw::Raw;

struct Server {
    process: Child,
    home: TempDir,
    address: String,
    http: String,
}

fn serve(home: &Path) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_sluicedb"));
    command.arg("serve").current_dir(home).stdin(Stdio::null());
    command.envs([
        ("SLUICEDB_DATA", "data"),
        ("SLUICEDB_LISTEN", "127.0.0.1:0"),
        ("SLUICEDB_HTTP", "127.0.0.1:0"),
        ("SLUICEDB_LOG_LEVEL", "debug"),
    ]);
    command
}

fn example() -> String {
    concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/examples/shop.sql").to_owned()
}

impl Server {
    fn start() -> Self {
        Self::with(&[])
    }

    fn with(arguments: &[&str]) -> Self {
        Self::in_home(TempDir::new().unwrap(), arguments)
    }

    fn in_home(home: TempDir, arguments: &[&str]) -> Self {
        let folder = home.path().to_owned();
        Self::in_folder(&folder, home, arguments)
    }

    /// It works in `folder`, and has its log in `home`.
    fn in_folder(folder: &Path, home: TempDir, arguments: &[&str]) -> Self {
        let log = File::create(home.path().join("log")).unwrap();
        let process = serve(folder).args(arguments).stderr(log).spawn().unwrap();
        let mut server = Self {
            process,
            home,
            address: String::new(),
            http: String::new(),
        };
        wait_until("the server to listen", || {
            assert!(
                server.process.try_wait().unwrap().is_none(),
                "{}",
                server.log()
            );
            server.log().contains("\"listening\"") && server.log().ends_with('\n')
        });
        let event = server
            .events()
            .into_iter()
            .find(|own| own["message"] == "listening")
            .unwrap();
        server.address = event["address"].as_str().unwrap().to_owned();
        server.http = event["console"].as_str().unwrap_or_default().to_owned();
        server
    }

    fn log(&self) -> String {
        fs::read_to_string(self.path("log")).unwrap()
    }

    fn events(&self) -> Vec<Value> {
        self.log()
            .lines()
            .map(|line| serde_json::from_str(line).expect(line))
            .collect()
    }

    fn path(&self, name: &str) -> PathBuf {
        self.home.path().join(name)
    }

    /// `login` is a name, perhaps with `:password`.
    fn url(&self, login: &str) -> String {
        format!("postgresql://{login}@{}/sluicedb", self.address)
    }

    fn root(&self) -> Raw {
        Raw::connect(&self.url("root"))
    }

    /// A new user, who has logged in.
    fn user(&self, name: &str) -> Raw {
        self.root()
            .run(&format!("CREATE USER {name} PASSWORD 'pw'"));
        Raw::connect(&self.url(&format!("{name}:pw")))
    }

    fn stop(&mut self) -> ExitStatus {
        terminate(&mut self.process);
        self.process.wait().unwrap()
    }

    /// The status, and the rest of the answer. A header that is given comes before the usual one.
    fn request(&self, path: &str, headers: &[&str], body: Option<Value>) -> (u16, String) {
        let host = self.http.trim_start_matches("http://");
        let (method, body) = body.map_or(("GET", String::new()), |own| ("POST", own.to_string()));
        let usual = [
            format!("Host: {host}"),
            "Content-Type: application/json".to_owned(),
        ];
        let is_given = |usual: &str| headers.iter().any(|own| own[..5] == usual[..5]);
        let usual = usual
            .iter()
            .map(String::as_str)
            .filter(|own| !is_given(own));
        let headers = usual
            .chain(headers.iter().copied())
            .collect::<Vec<_>>()
            .join("\r\n");
        let mut socket = TcpStream::connect(host).unwrap();
        socket.set_read_timeout(Some(DEADLINE)).unwrap();
        let request = format!(
            "{method} {path} HTTP/1.0\r\n{headers}\r\nContent-Length: {}\r\n\r\n{body}",
            body.len()
        );
        socket.write_all(request.as_bytes()).unwrap();
        let mut answer = String::new();
        socket.read_to_string(&mut answer).unwrap();
        (answer[9..12].parse().unwrap(), answer)
    }

    /// The header that a user of the console sends.
    fn token(&self, user: &str, password: &str) -> String {
        let (status, answer) = self.request(
            "/api/login",
            &[],
            Some(json!({"user": user, "password": password})),
        );
        assert_eq!(status, 200, "{answer}");
        let answer: Value = serde_json::from_str(answer.split_once("\r\n\r\n").unwrap().1).unwrap();
        format!(
            "Authorization: Bearer {}",
            answer["token"].as_str().unwrap()
        )
    }

    fn console(&self, token: &str, sql: &str) -> String {
        self.request("/api/sql", &[token], Some(json!({"sql": sql})))
            .1
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

/// What a program prints, which has to succeed.
#[track_caller]
fn output_of(command: &mut Command) -> String {
    let output = command.stdin(Stdio::null()).output().unwrap();
    let [stdout, stderr] =
        [output.stdout, output.stderr].map(|own| String::from_utf8(own).unwrap());
    assert!(
        output.status.success(),
        "{command:?} failed:\n{stdout}\n{stderr}"
    );
    stdout
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}
