//! Packages every crate, and uses the packages as somebody without a checkout would.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::{self, Command};
use std::{env, fs};

use crate::Result;
use crate::cargo::{Workspace, beside_xtask, cargo, run};
use crate::dist::{check_example, renew, unpack};
use crate::promised::{CRATES, Promised};

const VERSION: &str = env!("CARGO_PKG_VERSION");
const COMMAND: &str = "sluicedb-cli";

/// A folder outside the checkout, in which the packages take the place of a registry.
struct Outside {
    folder: PathBuf,
    target_dir: PathBuf,
}

/// `arguments` go to `cargo package`.
pub(crate) fn run_all(arguments: &[&str]) -> Result {
    let workspace = Workspace::load()?;
    let members = workspace.members.iter().filter(|own| own.is_product);
    let packages: Vec<&str> = members.map(|own| &*own.name).collect();
    let outside = Outside {
        folder: env::temp_dir().join(format!("sluicedb-packages-{}", process::id())),
        target_dir: workspace.target_dir.join("outside"),
    };
    let selection = packages.iter().flat_map(|own| ["--package", own]);
    // Cargo would verify by building DataFusion for each set of features. Checking is enough.
    let mut package = outside.cargo(&["package", "--locked", "--no-verify"]);
    run(package
        .args(selection)
        .args(arguments)
        .current_dir(beside_xtask("..")))?;

    outside.unpack(&packages)?;
    outside.install(
        "from-packages",
        &["--path", &format!("{COMMAND}-{VERSION}")],
    )?;
    CRATES.iter().try_for_each(|own| outside.use_alone(own))?;
    let is_built = |name: &str| name == COMMAND || CRATES.iter().any(|own| own.package == name);
    let mut others = packages.iter().filter(|own| !is_built(own));
    others.try_for_each(|own| outside.check_alone(own))?;
    let url = format!("file://{}", beside_xtask("..").canonicalize()?.display());
    // That checkout has its own crates.
    fs::remove_dir_all(outside.folder.join(".cargo"))?;
    // Unlocked, it has the versions that are built already.
    outside.install("from-git", &["--git", &url, COMMAND])?;
    fs::remove_dir_all(&outside.folder)?;
    println!("{}", outside.target_dir.join("package").display());
    Ok(())
}

impl Outside {
    /// Nothing is optimised, and all builds share what they can.
    fn cargo(&self, arguments: &[&str]) -> Command {
        let mut command = cargo(arguments);
        command.env("CARGO_TARGET_DIR", &self.target_dir);
        command
            .env("CARGO_PROFILE_DEV_DEBUG", "false")
            .env("CARGO_INCREMENTAL", "0");
        command.current_dir(&self.folder);
        command
    }

    fn unpack(&self, packages: &[&str]) -> Result {
        renew(&self.folder)?;
        let mut config = "[patch.crates-io]\n".to_owned();
        for package in packages {
            let name = format!("{package}-{VERSION}");
            unpack(
                &self.target_dir.join(format!("package/{name}.crate")),
                &self.folder,
            )?;
            writeln!(config, "{package}.path = \"{name}\"")?;
        }
        fs::create_dir(self.folder.join(".cargo"))?;
        Ok(fs::write(self.folder.join(".cargo/config.toml"), config)?)
    }

    fn install(&self, root: &str, source: &[&str]) -> Result {
        run(self
            .cargo(&["install", "--debug", "--root", root])
            .args(source))?;
        check_example(
            &self.folder.join(root).join("bin/sluicedb"),
            &beside_xtask(".."),
        )
    }

    fn check_alone(&self, package: &str) -> Result {
        let unpacked = self.folder.join(format!("{package}-{VERSION}"));
        run(self.cargo(&["check"]).current_dir(unpacked))
    }

    /// Makes a project of the crate's example.
    fn use_alone(&self, promised: &Promised) -> Result {
        let Promised {
            package, example, ..
        } = promised;
        let (project, unpacked) = (
            self.folder.join(example),
            self.folder.join(format!("{package}-{VERSION}")),
        );
        fs::create_dir_all(project.join("src"))?;
        let manifest = format!(
            "[package]\nname = \"{example}\"\nedition = \"2024\"\n\n[dependencies]\n{package} = \"{VERSION}\"\n"
        );
        fs::write(project.join("Cargo.toml"), manifest)?;
        fs::copy(
            unpacked.join(Path::new("examples").join(example).with_extension("rs")),
            project.join("src/main.rs"),
        )?;
        let verb = if promised.example_needs_server() {
            "build"
        } else {
            "run"
        };
        run(self.cargo(&[verb]).current_dir(project))
    }
}
