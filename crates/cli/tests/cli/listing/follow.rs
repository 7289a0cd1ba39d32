//! `cat --follow` beside a running server.

use std::fs;
use std::path::Path;
use std::process::Child;

use sluicedb_harness::{Tarantool, wait_until};
use tempfile::NamedTempFile;

use super::{cat, files_in, text};
use crate::log_command;

struct Following {
    child: Child,
    output: NamedTempFile,
}

impl Following {
    fn start(path: &Path) -> Self {
        let output = NamedTempFile::new().unwrap();
        let mut command = log_command(&["cat", "--follow", text(path)]);
        let child = command.stdout(output.reopen().unwrap()).spawn().unwrap();
        Self { child, output }
    }

    fn printed(&self) -> String {
        fs::read_to_string(&self.output).unwrap()
    }

    fn wait_for(&self, id: u32) {
        let tuple = format!("  tuple: [{id}]\n");
        wait_until(&tuple, || self.printed().ends_with(&tuple));
    }
}

impl Drop for Following {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[test]
fn a_directory_is_followed_through_rotation_and_a_crash() {
    if !Tarantool::available() {
        return;
    }
    let mut server = Tarantool::start();
    server.eval("box.schema.space.create('s'):create_index('id') box.space.s:insert{1}");
    let first = files_in(server.dir(), "xlog").remove(0);
    let directory = Following::start(server.dir());
    let mut file = Following::start(&first);
    directory.wait_for(1);

    server.eval("box.space.s:insert{2}");
    directory.wait_for(2);
    file.wait_for(2);

    server.eval("box.snapshot() box.space.s:insert{3}");
    directory.wait_for(3);
    wait_until("the end of the file", || {
        file.child.try_wait().unwrap().is_some()
    });
    assert!(file.child.wait().unwrap().success());
    assert_eq!(file.printed(), cat(&first, &[]));

    server.kill();
    server.restart();
    server.eval("box.space.s:insert{4}");
    directory.wait_for(4);
    assert_eq!(directory.printed() + "...\n\n", cat(server.dir(), &[]));
}
