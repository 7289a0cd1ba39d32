//! Real Tarantool as the judge.

use std::fs;
use std::path::{Path, PathBuf};

use sluicedb_harness::Tarantool;

use crate::engine::Engine;
use crate::values::{show, unhex};

/// Starts a server, or ends the test as skipped. `t` is a space with an unsigned primary key.
macro_rules! server {
    () => {
        server!(sluicedb_harness::Tarantool::builder())
    };
    ($builder:expr) => {{
        if !sluicedb_harness::Tarantool::available() {
            return;
        }
        let server = $builder.start();
        server.eval(
            "decimal, fiber, ffi = require('decimal'), require('fiber'), require('ffi')
             box.schema.space.create('t'):create_index('pk')",
        );
        server
    }};
}

pub(crate) use server;

/// The tuples of a space, in the form of [`Engine::tuples`].
pub(crate) fn tuples(server: &Tarantool, space: &str) -> Vec<String> {
    let tuples = server.eval(&format!(
        "local all, space = {{}}, box.space['{space}']
         for _, tuple in ipairs(space.index[0] and space:select() or {{}}) do
             table.insert(all, string.hex(require('msgpack').encode(tuple)))
         end
         return all"
    ));
    let tuples = tuples.as_array().unwrap().iter();
    let mut tuples: Vec<_> = tuples
        .map(|tuple| show(&unhex(tuple.as_str().unwrap())))
        .collect();
    tuples.sort_unstable();
    tuples
}

/// Flushes, and compares a table with its space.
#[track_caller]
pub(crate) fn agree(engine: &mut Engine, server: &Tarantool, space: &str) {
    engine.flush();
    assert_eq!(engine.tuples(space), tuples(server, space), "in {space}");
}

pub(crate) fn lsn(server: &Tarantool) -> u64 {
    server.eval("return box.info.lsn").as_u64().unwrap()
}

pub(crate) fn cluster(server: &Tarantool) -> String {
    server
        .eval("return box.info.cluster.uuid")
        .as_str()
        .unwrap()
        .to_owned()
}

/// The files with an extension, oldest first.
pub(crate) fn files(dir: &Path, extension: &str) -> Vec<PathBuf> {
    let paths = fs::read_dir(dir)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let mut paths: Vec<_> = paths
        .filter(|path| path.extension().is_some_and(|it| it == extension))
        .collect();
    paths.sort_unstable();
    paths
}

/// Makes the snapshots and logs of `to` those of `from`.
pub(crate) fn mirror(from: &Path, to: &Path) {
    for extension in ["snap", "xlog"] {
        files(to, extension)
            .iter()
            .for_each(|path| fs::remove_file(path).unwrap());
        for path in files(from, extension) {
            fs::copy(&path, to.join(path.file_name().unwrap())).unwrap();
        }
    }
}

#[track_caller]
pub(crate) fn assert_says(message: &str, phrases: &[&str]) {
    for phrase in phrases {
        assert!(
            message.contains(phrase),
            "\"{phrase}\" is not in: {message}"
        );
    }
}
