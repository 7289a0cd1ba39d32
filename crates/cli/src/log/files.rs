//! Turns path arguments into journal files.

use std::fs;
use std::path::{Path, PathBuf};

use sluicedb_xlog::{ErrorKind, FileType, ReadOptions, Reader};

use super::{Error, Result};

/// The types by extension, in the order that files with the same number are listed.
const EXTENSIONS: [(&str, FileType); 5] = [
    ("snap", FileType::Snap),
    ("vylog", FileType::Vylog),
    ("xlog", FileType::Xlog),
    ("index", FileType::Index),
    ("run", FileType::Run),
];

/// Vinyl keeps its runs in `SPACE/INDEX/`.
const VINYL_DEPTH: u32 = 2;

#[derive(Debug)]
pub(super) struct JournalFile {
    pub(super) path: PathBuf,
    /// The size when the file was listed.
    pub(super) size: u64,
    /// The type that the file's extension names, if any.
    pub(super) named_type: Option<FileType>,
    /// Whether it is a log with none of its type after it, which may not have its header yet.
    may_be_new: bool,
}

impl JournalFile {
    /// Opens the file. A last log that has no whole header yet holds no rows, and gives `None`.
    pub(super) fn open(&self, options: &ReadOptions) -> Result<Option<Reader>> {
        match options.open(&self.path) {
            Ok(reader) => Ok(Some(reader)),
            Err(error)
                if self.may_be_new && matches!(error.kind(), ErrorKind::IncompleteHeader) =>
            {
                Ok(None)
            }
            Err(error) => Err(error.into()),
        }
    }
}

/// The files that the arguments stand for, in the order of the arguments.
///
/// A file stands for itself, whatever its name. A directory stands for its journal files, oldest
/// first, and then for those in vinyl's folders; it is an error if there are none.
pub(super) fn expand(paths: &[PathBuf]) -> Result<Vec<JournalFile>> {
    expand_with(paths, |_| {})
}

/// As [`expand`], but `narrow` may remove some of each directory's files.
pub(super) fn expand_with(
    paths: &[PathBuf],
    narrow: impl Fn(&mut Vec<JournalFile>),
) -> Result<Vec<JournalFile>> {
    let mut files = Vec::new();
    for path in paths {
        let metadata = fs::metadata(path).map_err(|cause| Error::in_file(path, cause))?;
        if metadata.is_dir() {
            let mut listed = Vec::new();
            list(path, VINYL_DEPTH, &mut listed)?;
            narrow(&mut listed);
            if listed.is_empty() {
                return Err(Error::in_file(path, "the directory holds no journal files"));
            }
            files.append(&mut listed);
        } else {
            files.push(journal_file(path.clone(), metadata.len()));
        }
    }
    let mut seen = std::collections::HashSet::new();
    for file in files.iter_mut().rev() {
        let is_log = matches!(
            file.named_type,
            None | Some(FileType::Xlog | FileType::Vylog)
        );
        let folder = file.path.parent().map(Path::to_owned);
        file.may_be_new = is_log && seen.insert((folder, file.named_type));
    }
    Ok(files)
}

pub(super) fn total_size(files: &[JournalFile]) -> u64 {
    files.iter().map(|file| file.size).sum()
}

fn list(directory: &Path, depth: u32, files: &mut Vec<JournalFile>) -> Result<()> {
    let failed = |cause| Error::in_file(directory, cause);
    let (mut found, mut folders) = (Vec::new(), Vec::new());
    for entry in fs::read_dir(directory).map_err(failed)? {
        let path = entry.map_err(failed)?.path();
        let number = (path.file_stem().and_then(|stem| stem.to_str()))
            .and_then(|stem| stem.parse::<u64>().ok());
        if let Some(rank) = extension_rank(&path) {
            found.push((number, rank, path));
        } else if depth > 0 && number.is_some() && path.extension().is_none() && path.is_dir() {
            folders.push((number, path));
        }
    }
    found.sort_unstable();
    folders.sort_unstable();
    for (_, _, path) in found {
        let metadata = fs::metadata(&path).map_err(|cause| Error::in_file(&path, cause))?;
        if !metadata.is_dir() {
            files.push(journal_file(path, metadata.len()));
        }
    }
    folders
        .iter()
        .try_for_each(|(_, folder)| list(folder, depth - 1, files))
}

fn journal_file(path: PathBuf, size: u64) -> JournalFile {
    JournalFile {
        named_type: extension_rank(&path).map(|rank| EXTENSIONS[rank].1),
        path,
        size,
        may_be_new: false,
    }
}

fn extension_rank(path: &Path) -> Option<usize> {
    let extension = path.extension()?;
    EXTENSIONS.iter().position(|(name, _)| extension == *name)
}
