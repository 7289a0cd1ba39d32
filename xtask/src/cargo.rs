//! Running Cargo and reading its answers.

use std::collections::BTreeSet;
use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};

use serde_json::Value;

use crate::Result;

/// `cargo run` describes xtask itself in variables that begin so. Build scripts watch some of
/// them, so passing them on would rebuild what a plain `cargo build` has just built.
const OWN_VARIABLES: [&str; 6] = [
    "CARGO_BIN_NAME",
    "CARGO_CRATE_NAME",
    "CARGO_MANIFEST_",
    "CARGO_PKG_",
    "CARGO_PRIMARY_PACKAGE",
    "OUT_DIR",
];

/// A call to the Cargo that runs xtask, which finds the workspace from the current folder.
pub(crate) fn cargo(arguments: &[&str]) -> Command {
    let mut command = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    command.args(arguments);
    for (name, _) in env::vars_os() {
        if OWN_VARIABLES
            .iter()
            .any(|own| name.to_string_lossy().starts_with(own))
        {
            command.env_remove(name);
        }
    }
    command
}

/// A path of the checkout, given from this package.
pub(crate) fn beside_xtask(path: &str) -> PathBuf {
    // Asked for now, since checkouts that share a target directory also share this program.
    let xtask = std::env::var_os("CARGO_MANIFEST_DIR").unwrap_or(env!("CARGO_MANIFEST_DIR").into());
    PathBuf::from(xtask).join(path)
}

/// Shows the command and runs it, failing if it does.
pub(crate) fn run(command: &mut Command) -> Result {
    eprintln!("$ {}", describe(command));
    let status = command.status();
    require_success(
        command,
        status.map_err(|error| format!("{}: {error}", describe(command)))?,
    )
}

pub(crate) fn capture(command: &mut Command) -> Result<String> {
    let output = command.stderr(Stdio::inherit()).output()?;
    require_success(command, output.status)?;
    Ok(String::from_utf8(output.stdout)?)
}

fn require_success(command: &Command, status: ExitStatus) -> Result {
    if status.success() {
        Ok(())
    } else {
        Err(format!("`{}` failed ({status})", describe(command)).into())
    }
}

fn describe(command: &Command) -> String {
    let program = Path::new(command.get_program())
        .file_name()
        .unwrap_or_default();
    let words = std::iter::once(program).chain(command.get_args());
    words
        .map(|word| word.to_string_lossy())
        .collect::<Vec<_>>()
        .join(" ")
}

/// Every package that a project builds when it depends on `package` alone.
pub(crate) fn built_with(package: &str, feature_flags: &[&str]) -> Result<BTreeSet<String>> {
    let tree = capture(
        cargo(&[
            "tree",
            "--edges",
            "normal,build",
            "--prefix",
            "none",
            "--color",
            "never",
        ])
        .args(["--package", package])
        .args(feature_flags),
    )?;
    let names = tree
        .lines()
        .filter_map(|line| line.split_whitespace().next());
    let names: BTreeSet<String> = names.map(str::to_owned).collect();
    if !names.contains(package) {
        return Err(format!("cannot read what `cargo tree` printed for {package}").into());
    }
    Ok(names)
}

pub(crate) struct Workspace {
    pub(crate) target_dir: PathBuf,
    pub(crate) members: Vec<Member>,
}

pub(crate) struct Member {
    pub(crate) name: String,
    /// Whether it lives under `crates/`, unlike the tests, the benchmarks and xtask.
    pub(crate) is_product: bool,
    /// Its normal and build dependencies, optional ones included.
    pub(crate) dependencies: Vec<String>,
}

impl Workspace {
    pub(crate) fn load() -> Result<Self> {
        let metadata = capture(&mut cargo(&[
            "metadata",
            "--no-deps",
            "--format-version",
            "1",
        ]))?;
        Self::from_metadata(&serde_json::from_str(&metadata)?)
            .ok_or_else(|| "cannot read what `cargo metadata` printed".into())
    }

    pub(crate) fn from_metadata(metadata: &Value) -> Option<Self> {
        let crates = Path::new(metadata["workspace_root"].as_str()?).join("crates");
        let member = |package: &Value| {
            Some(Member {
                name: package["name"].as_str()?.to_owned(),
                is_product: Path::new(package["manifest_path"].as_str()?).starts_with(&crates),
                dependencies: (package["dependencies"].as_array()?.iter())
                    .filter(|dependency| dependency["kind"] != "dev")
                    .map(|dependency| dependency["name"].as_str().map(str::to_owned))
                    .collect::<Option<_>>()?,
            })
        };
        Some(Self {
            target_dir: metadata["target_directory"].as_str()?.into(),
            members: metadata["packages"]
                .as_array()?
                .iter()
                .map(member)
                .collect::<Option<_>>()?,
        })
    }

    pub(crate) fn has(&self, package: &str) -> bool {
        self.members.iter().any(|member| member.name == package)
    }
}
