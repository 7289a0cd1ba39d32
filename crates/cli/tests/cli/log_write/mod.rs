//! `log copy`, `log rewrite` and `log restore`, judged by starting Tarantool from their results.

mod copy;
mod failures;
mod restore;
mod rewrite;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;
use sluicedb_harness::Tarantool;
use tempfile::TempDir;

use crate::{Ran, log};

/// Defines `space(name, options)`, and `rows(name)`, which gives the first field of each tuple.
const PRELUDE: &str = "
    function space(name, options)
        local created = box.schema.space.create(name, options)
        created:create_index('pk')
        return created
    end
    function rows(name)
        return box.space[name]:pairs():map(function(tuple) return tuple[1] end):totable()
    end";

fn server() -> Tarantool {
    let server = Tarantool::start();
    server.eval(PRELUDE);
    server
}

/// A destination that does not exist yet, alone in its folder.
struct Target {
    folder: TempDir,
    path: PathBuf,
}

impl Target {
    fn new() -> Self {
        let folder = TempDir::new().unwrap();
        Self {
            path: folder.path().join("out"),
            folder,
        }
    }

    fn write(&self, command: &str, source: &Path, flags: &[&str]) -> Ran {
        log(&[&[command, text(source), text(&self.path)], flags].concat())
    }

    /// Starts Tarantool from the result, which must pass `log verify` too.
    fn boot(&self) -> Tarantool {
        log(&["verify", text(&self.path)]).clean();
        let server = Tarantool::builder().dir(&self.path).start();
        server.eval(PRELUDE);
        server
    }

    #[track_caller]
    fn assert_refused(&self, ran: &Ran, cause: &str) {
        assert!(ran.status != 0 && ran.stderr.contains(cause), "{ran:?}");
        assert_eq!(contents(self.folder.path()).into_keys().next(), None);
    }
}

fn text(path: &Path) -> &str {
    path.to_str().unwrap()
}

fn rows(server: &Tarantool, space: &str) -> Value {
    server.eval(&format!("return rows('{space}')"))
}

/// The bytes of each file in a directory, and none for a directory in it.
fn contents(directory: &Path) -> BTreeMap<String, Vec<u8>> {
    let entries = fs::read_dir(directory).unwrap().map(Result::unwrap);
    entries
        .map(|entry| {
            let bytes = fs::read(entry.path()).unwrap_or_default();
            (entry.file_name().into_string().unwrap(), bytes)
        })
        .collect()
}
