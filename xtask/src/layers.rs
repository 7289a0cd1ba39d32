//! The layers of the workspace, and what its lower crates must do without.

use std::collections::BTreeSet;

use crate::Result;
use crate::cargo::{Workspace, built_with};

/// From the bottom up. A crate may depend only on crates of earlier rows.
const LAYERS: [&[&str]; 8] = [
    &[
        "sluicedb-store",
        "sluicedb-xlog",
        "sluicedb-graph",
        "sluicedb-rows",
        "sluicedb-pg-client",
        "sluicedb-cluster",
    ],
    &[
        "sluicedb-pipe",
        "sluicedb-offsets",
        "sluicedb-archive",
        "sluicedb-catalog",
        "sluicedb-expr",
    ],
    &[
        "sluicedb-flow",
        "sluicedb-archive-parquet",
        "sluicedb-archive-postgres",
        "sluicedb-connector",
    ],
    &[
        "sluicedb-operators",
        "sluicedb-tarantool",
        "sluicedb-postgres",
        "sluicedb-files",
    ],
    &["sluicedb-sql", "sluicedb-runtime"],
    &["sluicedb"],
    &["sluicedb-server"],
    &["sluicedb-cli"],
];

/// Families of packages that a crate must not reach, by any path and with any of its features.
const FORBIDDEN: [(&str, &[&str]); 7] = [
    ("sluicedb-store", &["arrow", "datafusion"]),
    ("sluicedb-xlog", &["arrow", "datafusion"]),
    ("sluicedb-pipe", &["arrow", "datafusion"]),
    ("sluicedb-offsets", &["arrow", "datafusion"]),
    ("sluicedb-graph", &["arrow", "datafusion"]),
    ("sluicedb-flow", &["datafusion"]),
    ("sluicedb-archive", &["datafusion"]),
];

pub(crate) fn check(workspace: &Workspace) -> Result {
    let mut faults = layer_faults(workspace);
    for (package, families) in FORBIDDEN {
        if workspace.has(package) {
            faults.extend(reach_faults(
                package,
                families,
                &built_with(package, &["--all-features"])?,
            ));
        }
    }
    if !faults.is_empty() {
        return Err(format!("the layers are broken:\n  {}", faults.join("\n  ")).into());
    }
    eprintln!("layers: every dependency points down");
    Ok(())
}

fn layer_of(package: &str) -> Option<usize> {
    LAYERS.iter().position(|layer| layer.contains(&package))
}

fn layer_faults(workspace: &Workspace) -> Vec<String> {
    let mut faults = Vec::new();
    for member in workspace.members.iter().filter(|member| member.is_product) {
        let name = &member.name;
        let Some(layer) = layer_of(name) else {
            faults.push(format!(
                "{name} has no layer: give it one in xtask/src/layers.rs"
            ));
            continue;
        };
        for dependency in &member.dependencies {
            match layer_of(dependency) {
                Some(other) if other >= layer => faults.push(format!(
                    "{name} (layer {layer}) depends on {dependency} (layer {other})"
                )),
                None if workspace.has(dependency) => {
                    faults.push(format!(
                        "{name} depends on {dependency}, which has no layer"
                    ));
                }
                _ => {}
            }
        }
    }
    faults
}

/// One fault for each of `families` found in `built`. The family `arrow` takes in `arrow-array`.
pub(crate) fn reach_faults(
    package: &str,
    families: &[&str],
    built: &BTreeSet<String>,
) -> Vec<String> {
    let fault = |family: &&str| {
        let found = built
            .iter()
            .find(|name| name.split('-').next() == Some(family))?;
        Some(format!(
            "{package} must do without {family}, but builds {found}"
        ))
    };
    families.iter().filter_map(fault).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    /// The faults of a workspace that holds the harness and one crate with one dependency.
    fn faults(name: &str, dependency: &str, kind: Value) -> Vec<String> {
        let metadata = json!({
            "workspace_root": "/w",
            "target_directory": "/w/target",
            "packages": [
                {
                    "name": name,
                    "manifest_path": "/w/crates/one/Cargo.toml",
                    "dependencies": [{"name": dependency, "kind": kind}],
                },
                {
                    "name": "sluicedb-harness",
                    "manifest_path": "/w/tests/harness/Cargo.toml",
                    "dependencies": [{"name": "sluicedb", "kind": null}],
                },
            ],
        });
        layer_faults(&Workspace::from_metadata(&metadata).unwrap())
    }

    #[test]
    fn lower_outside_and_dev_dependencies_pass() {
        assert!(faults("sluicedb-flow", "sluicedb-store", Value::Null).is_empty());
        assert!(faults("sluicedb-store", "serde", Value::Null).is_empty());
        assert!(faults("sluicedb-store", "sluicedb-flow", json!("dev")).is_empty());
    }

    #[test]
    fn upward_and_sideways_dependencies_fail() {
        assert_eq!(
            faults("sluicedb-store", "sluicedb-flow", json!("build")),
            ["sluicedb-store (layer 0) depends on sluicedb-flow (layer 2)"]
        );
        assert_eq!(
            faults("sluicedb-sql", "sluicedb-runtime", Value::Null),
            ["sluicedb-sql (layer 4) depends on sluicedb-runtime (layer 4)"]
        );
    }

    #[test]
    fn crates_outside_the_layers_fail() {
        assert!(faults("sluicedb-core", "serde", Value::Null)[0].contains("core has no layer"));
        assert_eq!(
            faults("sluicedb-cli", "sluicedb-harness", Value::Null),
            ["sluicedb-cli depends on sluicedb-harness, which has no layer"]
        );
    }

    #[test]
    fn a_family_is_matched_by_its_whole_first_word() {
        let built = ["arrow-schema", "datafusionist", "tokio"]
            .map(str::to_owned)
            .into();
        assert_eq!(
            reach_faults("x", &["arrow", "datafusion", "tokio"], &built),
            [
                "x must do without arrow, but builds arrow-schema",
                "x must do without tokio, but builds tokio"
            ]
        );
    }
}
