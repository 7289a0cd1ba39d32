//! The commands of the README and the tutorial, run as they are printed but on free ports.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use sluicedb_harness::{DEADLINE, has_programs};
use tempfile::TempDir;

use super::{Server, assert_has, output_of};
use crate::home::BINARY;

fn checkout() -> &'static Path {
    Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../.."))
}

/// Each fenced block's language and text.
fn blocks(page: &str) -> Vec<(String, String)> {
    let page = fs::read_to_string(checkout().join(page)).unwrap();
    let fenced = page.split("```").skip(1).step_by(2);
    let parts = fenced.map(|own| own.split_once('\n').unwrap());
    parts
        .map(|(language, text)| (language.to_owned(), text.to_owned()))
        .collect()
}

/// What a script prints. It finds `sluicedb` on its path.
fn shell(folder: &Path, script: &str) -> String {
    let path = format!(
        "{}:{}",
        Path::new(BINARY).parent().unwrap().display(),
        env::var("PATH").unwrap()
    );
    let mut bash = Command::new("timeout");
    bash.args([
        &DEADLINE.as_secs().to_string(),
        "bash",
        "-euo",
        "pipefail",
        "-c",
        script,
    ]);
    output_of(bash.env("PATH", path).current_dir(folder))
}

/// Starts what a line with `serve` does.
fn start(folder: &Path, line: &str) -> Server {
    let words = line.split('#').next().unwrap().split_whitespace();
    let arguments: Vec<&str> = words.skip_while(|own| *own != "serve").skip(1).collect();
    Server::in_folder(folder, TempDir::new().unwrap(), &arguments)
}

#[test]
fn the_tutorial_prints_what_it_shows() {
    if !has_programs(&["psql"]) {
        return;
    }
    let (folder, mut server) = (TempDir::new().unwrap(), None);
    let (mut printed, mut compared) = (String::new(), 0);
    for (language, text) in blocks("docs/tutorial.md") {
        match &*language {
            "sh" if text.starts_with("sluicedb serve") => {
                server = Some(start(folder.path(), &text))
            }
            "sh" => {
                let address = server.as_ref().map_or("", |own: &Server| &own.address);
                printed = shell(folder.path(), &text.replace("localhost:6543", address));
            }
            "text" => {
                let trimmed = |text: &str| {
                    text.trim_end()
                        .lines()
                        .map(str::trim_end)
                        .collect::<Vec<_>>()
                        .join("\n")
                };
                assert_eq!(trimmed(&printed), trimmed(&text));
                compared += 1;
            }
            other => panic!("a block of {other} is not run"),
        }
    }
    assert!(compared >= 6 && server.is_some());
}

/// The README's lines for PostgreSQL are run by the tests of that source.
#[test]
fn the_readme_runs_and_serves_the_example() {
    let folder = TempDir::new().unwrap();
    std::os::unix::fs::symlink(checkout().join("docs"), folder.path().join("docs")).unwrap();
    let text: String = blocks("README.md").into_iter().map(|own| own.1).collect();
    let commands: Vec<&str> = text
        .lines()
        .filter_map(|own| own.strip_prefix("cargo run -- "))
        .collect();
    let [run, serve] = commands[..] else {
        panic!("other commands than the two that are run: {commands:?}");
    };
    assert_has(&shell(folder.path(), &format!("sluicedb {run}")), "4804.19");
    let server = start(folder.path(), serve);
    assert_eq!(
        server
            .root()
            .run("SELECT countries, paid_orders FROM overview"),
        "4|46"
    );
}

#[test]
fn bash_completes_commands_and_flags() {
    for (words, expected) in [
        ("sluicedb ba", "backup\n"),
        ("sluicedb restore --un", "--until\n"),
    ] {
        let script = format!(
            r#"source <(sluicedb completions bash); COMP_WORDS=({words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
               _sluicedb sluicedb "${{COMP_WORDS[-1]}}" "${{COMP_WORDS[-2]}}"; echo "${{COMPREPLY[@]}}""#
        );
        assert_eq!(shell(checkout(), &script), expected);
    }
}
