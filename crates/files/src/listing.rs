//! Finds the files that a path or pattern stands for.

use std::cmp::Ordering;
use std::collections::HashMap;
use std::fs::{self, Metadata};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use glob::{MatchOptions, Pattern};
use serde::{Deserialize, Serialize};
use sluicedb_connector::{Error, Result};

use crate::file_error;

/// Writers and editors leave these beside the files that they mean.
const SCRATCH_STARTS: [&str; 3] = [".", "_", "~$"];
const SCRATCH_ENDINGS: [&str; 5] = [".tmp", ".part", ".partial", ".crdownload", "~"];

/// A file that has the same stamp as before is taken to be unchanged.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Stamp {
    /// It outlasts a change of name. 0 where the system has no such number.
    pub(crate) inode: u64,
    pub(crate) length: u64,
    changed_nanos: i128,
}

impl Stamp {
    pub(crate) fn of(metadata: &Metadata) -> Self {
        let modified = metadata
            .modified()
            .ok()
            .and_then(|own| own.duration_since(UNIX_EPOCH).ok());
        #[cfg(unix)]
        let inode = std::os::unix::fs::MetadataExt::ino(metadata);
        #[cfg(not(unix))]
        let inode = 0;
        Self {
            inode,
            length: metadata.len(),
            changed_nanos: modified.map_or(0, |own| own.as_nanos() as i128),
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Found {
    pub(crate) path: String,
    pub(crate) stamp: Stamp,
}

/// The files of a folder, those that a pattern matches, or one file, in the order of their names.
/// None if the path is not there, or the folder that a pattern starts in.
pub(crate) fn list(path: &Path) -> Result<Option<Vec<Found>>> {
    let (base, rest) = match fs::metadata(path) {
        Ok(metadata) if metadata.is_dir() => (path, Path::new("*")),
        Ok(metadata) if metadata.is_file() => return Ok(Some(vec![found(path, &metadata)?])),
        Ok(_) => return Err(file_error(path, "it is neither a file nor a folder")),
        Err(cause) if cause.kind() == ErrorKind::NotFound => {
            // The folders that exist are meant as they are spelled, whatever is in their names.
            let base = path
                .ancestors()
                .find(|own| own.is_dir())
                .unwrap_or(Path::new(""));
            (base, path.strip_prefix(base).unwrap_or(path))
        }
        Err(cause) => return Err(file_error(path, cause)),
    };
    let first = rest.iter().next().unwrap_or_default().to_string_lossy();
    if !first.contains(['*', '?', '[']) {
        return Ok(None);
    }
    let pattern = PathBuf::from(Pattern::escape(&base.to_string_lossy())).join(rest);
    let options = MatchOptions {
        require_literal_leading_dot: true,
        ..MatchOptions::new()
    };
    let matches = glob::glob_with(&pattern.to_string_lossy(), options)
        .map_err(|cause| Error::Options(format!("{}: {}", path.display(), cause.msg)))?;
    let (mut files, wanted): (Vec<Found>, _) = (Vec::new(), name_of(rest));
    let mut identities: HashMap<(u64, u64), usize> = HashMap::new();
    for own in matches {
        let own = own.map_err(|cause| file_error(cause.path(), cause.error()))?;
        match fs::metadata(&own) {
            Ok(metadata) if metadata.is_file() && !is_scratch(&name_of(&own), &wanted) => {
                let new = files.len();
                // A file counts once, whatever links to it there are.
                match identity(&metadata).map_or(new, |own| *identities.entry(own).or_insert(new)) {
                    at if at == new => files.push(found(&own, &metadata)?),
                    at if !own.is_symlink() && Path::new(&files[at].path).is_symlink() => {
                        files[at] = found(&own, &metadata)?
                    }
                    _ => {}
                }
            }
            Err(cause) if cause.kind() != ErrorKind::NotFound => {
                return Err(file_error(&own, cause));
            }
            _ => {}
        }
    }
    files.sort_by(|a, b| by_name(&a.path, &b.path));
    Ok(Some(files))
}

/// The device and the inode.
#[cfg(unix)]
fn identity(metadata: &Metadata) -> Option<(u64, u64)> {
    use std::os::unix::fs::MetadataExt;
    Some((metadata.dev(), metadata.ino())).filter(|own| own.1 != 0)
}

#[cfg(not(unix))]
fn identity(_: &Metadata) -> Option<(u64, u64)> {
    None
}

fn found(path: &Path, metadata: &Metadata) -> Result<Found> {
    let name = path
        .to_str()
        .ok_or_else(|| file_error(path, "its name is not UTF-8"))?;
    Ok(Found {
        path: name.to_owned(),
        stamp: Stamp::of(metadata),
    })
}

fn name_of(path: &Path) -> String {
    path.file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .into_owned()
}

/// Unless the pattern asks for just that.
fn is_scratch(name: &str, pattern: &str) -> bool {
    (SCRATCH_STARTS.iter()).any(|own| name.starts_with(own) && !pattern.starts_with(own))
        || (SCRATCH_ENDINGS.iter()).any(|own| name.ends_with(own) && !pattern.ends_with(own))
}

/// Numbers go by their values, so that `9.csv` comes before `10.csv`.
fn by_name(a: &str, b: &str) -> Ordering {
    fn parts(name: &str) -> impl Iterator<Item = (usize, &[u8])> {
        let runs = name
            .as_bytes()
            .chunk_by(|a, b| a.is_ascii_digit() && b.is_ascii_digit());
        runs.map(|run| match run[0].is_ascii_digit() {
            true => {
                let digits = &run[run.iter().take_while(|&&own| own == b'0').count()..];
                (usize::from(b'0') << 16 | digits.len(), digits)
            }
            false => (usize::from(run[0]) << 16, run),
        })
    }
    parts(a).cmp(parts(b)).then(a.cmp(b))
}
