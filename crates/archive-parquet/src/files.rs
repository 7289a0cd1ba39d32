//! Files that go away with their last reader, once the manifest no longer names them.

use std::collections::HashSet;
use std::fmt::Write;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use sluicedb_archive::{Error, Result};

pub(crate) const RUN: &str = "parquet";
pub(crate) const BUFFER: &str = "arrows";

pub(crate) fn io_error(path: &Path) -> impl Fn(io::Error) -> Error {
    move |cause| match cause.kind() {
        io::ErrorKind::NotFound | io::ErrorKind::UnexpectedEof => damaged(path, cause),
        _ => Error::Storage(format!("{}: {cause}", path.display())),
    }
}

pub(crate) fn damaged(path: &Path, cause: impl std::fmt::Display) -> Error {
    let path = path.display();
    Error::Damaged(format!(
        "{path} is damaged or missing; restore it from a backup: {cause}"
    ))
}

/// A name that is safe, and unlike any other, on every file system.
fn escaped(name: &str) -> String {
    name.bytes().fold(String::new(), |mut text, byte| {
        match byte {
            b'a'..=b'z' | b'0'..=b'9' | b'_' | b'-' => text.push(byte.into()),
            _ => write!(text, "%{byte:02X}").unwrap_or_default(),
        }
        text
    })
}

fn sync(directory: &Path) -> io::Result<()> {
    fs::File::open(directory)?.sync_all()
}

/// The files of one table, in `<root>/<tenant>/<archive>-<number>`.
pub(crate) struct Folder {
    pub(crate) path: PathBuf,
    pub(crate) is_listed: AtomicBool,
}

impl Folder {
    pub(crate) fn new(root: &Path, tenant: &str, table: &str, id: u64) -> Arc<Self> {
        Arc::new(Self {
            path: root
                .join(escaped(tenant))
                .join(format!("{}-{id}", escaped(table))),
            is_listed: AtomicBool::new(true),
        })
    }

    pub(crate) fn create(&self) -> Result<()> {
        let created = fs::create_dir_all(&self.path);
        let synced =
            created.and_then(|()| self.path.ancestors().skip(1).take(3).try_for_each(sync));
        synced.map_err(|cause| Error::Storage(format!("{}: {cause}", self.path.display())))
    }

    pub(crate) fn sync(&self) -> Result<()> {
        sync(&self.path).map_err(io_error(&self.path))
    }

    /// A file that the manifest names.
    pub(crate) fn listed(self: &Arc<Self>, number: u64, extension: &str) -> File {
        File {
            path: self.path.join(format!("{number:08}.{extension}")),
            is_listed: AtomicBool::new(true),
            _folder: self.clone(),
        }
    }

    /// A new file, whose name is durable only after [`Self::sync`].
    pub(crate) fn write(
        self: &Arc<Self>,
        number: u64,
        extension: &str,
        fill: impl FnOnce(&mut fs::File) -> io::Result<()>,
    ) -> Result<File> {
        let file = self.listed(number, extension);
        file.set_listed(false);
        let written = fs::File::create(&file.path).and_then(|mut out| {
            fill(&mut out)?;
            out.sync_data()
        });
        written.map_err(io_error(&file.path))?;
        Ok(file)
    }
}

pub(crate) struct File {
    pub(crate) path: PathBuf,
    is_listed: AtomicBool,
    _folder: Arc<Folder>,
}

impl File {
    pub(crate) fn set_listed(&self, is_listed: bool) {
        self.is_listed.store(is_listed, Ordering::Relaxed);
    }
}

// What can't be removed now is swept at the next opening.
impl Drop for File {
    fn drop(&mut self) {
        if !*self.is_listed.get_mut() {
            fs::remove_file(&self.path).ok();
        }
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        if !*self.is_listed.get_mut() {
            for path in own_files(&self.path) {
                fs::remove_file(path).ok();
            }
            fs::remove_dir(&self.path).ok();
        }
    }
}

fn children(directory: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(directory)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path())
}

/// None for whatever else people have put there.
fn number_of(path: &Path) -> Option<u64> {
    let (number, extension) = path.file_name()?.to_str()?.split_once('.')?;
    number
        .parse()
        .ok()
        .filter(|_| number.len() >= 8 && [RUN, BUFFER].contains(&extension))
}

fn own_files(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    children(folder).filter(|path| number_of(path).is_some())
}

fn folders(root: &Path) -> impl Iterator<Item = PathBuf> {
    children(root).flat_map(|tenant| children(&tenant))
}

/// None if there is no file.
pub(crate) fn highest_number(root: &Path) -> Option<u64> {
    folders(root)
        .flat_map(|own| children(&own))
        .filter_map(|path| number_of(&path))
        .max()
}

/// Removes the files and folders that a crash has left behind.
pub(crate) fn sweep(root: &Path, listed: &HashSet<&Path>) {
    for folder in folders(root) {
        for path in own_files(&folder).filter(|path| !listed.contains(path.as_path())) {
            fs::remove_file(path).ok();
        }
        if !listed.contains(folder.as_path()) {
            fs::remove_dir(folder).ok();
        }
    }
}
