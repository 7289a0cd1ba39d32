//! A backup's contents: pieces that are compressed, and named by the SHA-256 of what they hold.

use std::collections::BTreeSet;
use std::fs;
use std::io::{self, Read};
use std::path::PathBuf;

use sha2::{Digest, Sha256};

use super::files::{self, cannot};
use crate::{Error, Result};

pub(super) const CHUNK_BYTES_MAX: usize = 4 << 20;
const ZSTD_LEVEL: i32 = 1;

pub(super) fn name_of(contents: &[u8]) -> String {
    (Sha256::digest(contents).iter())
        .map(|byte| format!("{byte:02x}"))
        .collect()
}

fn is_name(text: &str) -> bool {
    text.len() == 64 && text.bytes().all(|own| own.is_ascii_hexdigit())
}

pub(super) struct Chunks(pub(super) PathBuf);

impl Chunks {
    /// Returns its name, and the bytes that were written. One that is there and damaged is mended.
    pub(super) fn put(&self, contents: &[u8]) -> Result<(String, u64)> {
        let name = name_of(contents);
        if self.unpack(&name).is_ok_and(|own| own == contents) {
            return Ok((name, 0));
        }
        let path = self.0.join(&name);
        let packed = zstd::bulk::compress(contents, ZSTD_LEVEL).map_err(cannot("write", &path))?;
        files::write_whole(&path, &packed)?;
        Ok((name, packed.len() as u64))
    }

    pub(super) fn get(&self, name: &str) -> Result<Vec<u8>> {
        let cause = match self.unpack(name) {
            Ok(contents) if name_of(&contents) == name => return Ok(contents),
            Ok(_) => "its checksum is wrong".to_owned(),
            Err(cause) => cause.to_string(),
        };
        let path = self.0.join(name);
        Err(Error::storage(format_args!(
            "{} is damaged or missing: {cause}",
            path.display()
        )))
    }

    /// Reads some in a row.
    pub(super) fn read<'a>(&'a self, names: &'a [String]) -> impl Read + 'a {
        Concatenation {
            rest: names
                .iter()
                .map(|name| self.get(name).map_err(io::Error::other)),
            current: io::Cursor::default(),
        }
    }

    /// Removes all others, and what an interrupted backup has left.
    pub(super) fn keep_only(&self, used: &BTreeSet<&String>) -> Result<()> {
        for name in files::names_in(&self.0)? {
            let stem = name
                .split_once('.')
                .filter(|(_, rest)| *rest == files::DRAFT);
            if is_name(stem.map_or(&name, |(stem, _)| stem)) && !used.contains(&name) {
                let path = self.0.join(name);
                fs::remove_file(&path).map_err(cannot("remove", &path))?;
            }
        }
        Ok(())
    }

    fn unpack(&self, name: &str) -> io::Result<Vec<u8>> {
        match is_name(name) {
            true => zstd::bulk::decompress(&fs::read(self.0.join(name))?, CHUNK_BYTES_MAX),
            false => Err(io::ErrorKind::InvalidFilename.into()),
        }
    }
}

struct Concatenation<I> {
    rest: I,
    current: io::Cursor<Vec<u8>>,
}

impl<I: Iterator<Item = io::Result<Vec<u8>>>> Read for Concatenation<I> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.current.position() == self.current.get_ref().len() as u64
            && let Some(next) = self.rest.next()
        {
            self.current = io::Cursor::new(next?);
        }
        self.current.read(buffer)
    }
}
