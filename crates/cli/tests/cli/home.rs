//! A folder in which commands run.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use sluicedb_harness::DEADLINE;
use tempfile::TempDir;

use crate::Ran;

pub(crate) const BINARY: &str = env!("CARGO_BIN_EXE_sluicedb");

pub(crate) struct Home(TempDir);

impl Home {
    pub(crate) fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Runs a program, which must neither hang nor panic.
    #[track_caller]
    pub(crate) fn program(&self, words: &[&str]) -> Ran {
        let mut command = Command::new("timeout");
        command
            .args(["-sKILL", &DEADLINE.as_secs().to_string()])
            .args(words);
        let ran = Ran::from(
            command
                .current_dir(&self.0)
                .stdin(Stdio::null())
                .output()
                .unwrap(),
        );
        assert!(
            ran.status <= 2 && !ran.stderr.contains("panicked"),
            "{words:?}: {ran:?}"
        );
        ran
    }

    #[track_caller]
    pub(crate) fn run(&self, arguments: &[&str]) -> Ran {
        self.program(&[&[BINARY], arguments].concat())
    }

    #[track_caller]
    pub(crate) fn try_sql(&self, data: &str, script: &str) -> Ran {
        self.run(&[
            "sql",
            "--format=csv",
            "--memory-limit=4MiB",
            "--data",
            data,
            "-c",
            script,
        ])
    }

    /// The lines that it prints, with spaces between them.
    #[track_caller]
    pub(crate) fn sql(&self, data: &str, script: &str) -> String {
        let ran = self.try_sql(data, script);
        assert_eq!(ran.status, 0, "{script}: {ran:?}");
        ran.stdout.lines().collect::<Vec<_>>().join(" ")
    }

    #[track_caller]
    pub(crate) fn fails(&self, arguments: &[&str], cause: &str) {
        let ran = self.run(arguments);
        assert!(
            ran.status != 0 && ran.stderr.contains(cause),
            "{arguments:?}: {ran:?}"
        );
    }

    pub(crate) fn copy(&self, from: &str, to: &str) {
        _ = fs::remove_dir_all(self.path(to));
        self.program(&["cp", "-R", from, to]).clean();
    }
}

/// All files beneath a folder by their paths within it, each with its contents.
pub(crate) fn files(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let mut all = BTreeMap::new();
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let (path, name) = (entry.path(), PathBuf::from(entry.file_name()));
        match path.is_dir() {
            true => all.extend(
                files(&path)
                    .into_iter()
                    .map(|(own, bytes)| (name.join(own), bytes)),
            ),
            false => all.extend([(name, fs::read(path).unwrap())]),
        }
    }
    all
}
