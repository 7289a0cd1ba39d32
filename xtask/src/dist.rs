//! Makes the archive that users download.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::cargo::{Workspace, beside_xtask, capture, run};
use crate::{Result, build_release};

/// Each shell, and the name under which it looks for the script.
const COMPLETIONS: [(&str, &str); 3] = [
    ("bash", "sluicedb.bash"),
    ("zsh", "_sluicedb"),
    ("fish", "sluicedb.fish"),
];

pub(crate) fn run_all() -> Result {
    let binary = build_release(&["sluicedb"])?.join("sluicedb");
    let dist = Workspace::load()?.target_dir.join("dist");
    let name = format!("sluicedb-{}-{}", env!("CARGO_PKG_VERSION"), host()?);
    let (folder, archive) = (dist.join(&name), dist.join(format!("{name}.tar.gz")));
    renew(&folder)?;
    fs::create_dir(folder.join("completions"))?;
    for (shell, file) in COMPLETIONS {
        let script = capture(Command::new(&binary).args(["completions", shell]))?;
        fs::write(folder.join("completions").join(file), script)?;
    }
    // The example is among the docs.
    let manual = ["../README.md", "../LICENSE", "../docs"].map(beside_xtask);
    run(Command::new("cp")
        .arg("-R")
        .arg(&binary)
        .args(manual)
        .arg(&folder))?;
    let mut tar = Command::new("tar");
    tar.args(["--owner=0", "--group=0", "--numeric-owner", "-czf"]);
    run(tar.arg(&archive).arg("-C").arg(&dist).arg(&name))?;

    fs::remove_dir_all(&folder)?;
    unpack(&archive, &dist)?;
    check_example(&folder.join("sluicedb"), &folder)?;
    println!("{}", archive.display());
    Ok(())
}

fn host() -> Result<String> {
    let host = capture(Command::new("rustc").args(["--print", "host-tuple"]))?;
    Ok(host.trim().to_owned())
}

/// Leaves an empty folder.
pub(crate) fn renew(folder: &Path) -> Result {
    if folder.exists() {
        fs::remove_dir_all(folder)?;
    }
    Ok(fs::create_dir_all(folder)?)
}

pub(crate) fn unpack(archive: &Path, folder: &Path) -> Result {
    run(Command::new("tar")
        .arg("-xzf")
        .arg(archive)
        .arg("-C")
        .arg(folder))
}

/// Runs the shop example in a folder that has the docs. It must give the orders that PostgreSQL counts.
pub(crate) fn check_example(binary: &Path, folder: &Path) -> Result {
    let mut example = Command::new(binary);
    example.args(["sql", "--format=csv", "-f", "docs/examples/shop.sql"]);
    let printed = capture(example.current_dir(folder))?;
    let expected = fs::read_to_string(beside_xtask("../tests/e2e/example.csv"))?;
    // Further columns have decimals, of which the two print different numbers.
    let starts = |text: &str| -> Vec<String> {
        text.lines()
            .map(|line| line.split(',').take(2).collect::<Vec<_>>().join(","))
            .collect()
    };
    match starts(&printed) == starts(&expected) {
        true => Ok(()),
        false => Err(format!(
            "{} gives other results for the example:\n{printed}",
            binary.display()
        )
        .into()),
    }
}
