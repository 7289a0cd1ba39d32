//! Checks the sums that fjall writes and never reads.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::path::Path;

use xxhash_rust::xxh3::Xxh3;

use super::directory::{cannot, damaged};
use crate::{Error, Result};

/// fjall's own, and our one.
const KEYSPACES: [&str; 2] = ["0", "1"];
const ADVICE: &str = "restore the store from a backup";

/// fjall takes a missing manifest for a new database, and removes the files that a damaged one
/// fails to name. So this comes before it is opened.
pub(super) fn check_manifests(fjall: &Path) -> Result<()> {
    let marker = fjall.join("version");
    fs::metadata(&marker).map_err(unreadable(&marker))?;
    for keyspace in KEYSPACES {
        let folder = fjall.join("keyspaces").join(keyspace);
        let pointer = folder.join("current");
        let bytes = fs::read(&pointer).map_err(unreadable(&pointer))?;
        let named = || {
            let (number, rest) = bytes.split_first_chunk()?;
            let manifest = folder.join(format!("v{}", u64::from_le_bytes(*number)));
            Some((manifest, u128::from_le_bytes(*rest.first_chunk()?)))
        };
        let cut_short = || damaged(pointer.clone(), format!("it is cut short; {ADVICE}"));
        let (manifest, checksum) = named().ok_or_else(cut_short)?;
        check_file(&manifest, checksum)?;
    }
    Ok(())
}

pub(super) fn check_file(path: &Path, checksum: u128) -> Result<()> {
    match checksum_of(path).map_err(unreadable(path))? == checksum {
        true => Ok(()),
        false => Err(damaged(
            path.to_owned(),
            format!("its checksum is wrong; {ADVICE}"),
        )),
    }
}

fn checksum_of(path: &Path) -> io::Result<u128> {
    let (mut file, mut hasher) = (
        BufReader::with_capacity(1 << 16, File::open(path)?),
        Xxh3::new(),
    );
    while let bytes @ [_, ..] = file.fill_buf()? {
        let length = bytes.len();
        hasher.update(bytes);
        file.consume(length);
    }
    Ok(hasher.digest128())
}

pub(super) fn unreadable(path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |cause| match cause.kind() {
        io::ErrorKind::NotFound => damaged(path.to_owned(), format!("it is missing; {ADVICE}")),
        _ => cannot("read", path)(cause),
    }
}
