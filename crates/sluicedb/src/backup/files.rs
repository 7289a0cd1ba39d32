//! Durable files and folders, with errors that name them.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use crate::{Error, Result};

/// The extension of a file that is not yet whole.
pub(super) const DRAFT: &str = "new";

pub(super) fn cannot(verb: &str, path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |cause| Error::storage(format_args!("cannot {verb} {}: {cause}", path.display()))
}

/// The file appears whole or not at all. Its name is durable once its folder is synced.
pub(super) fn write_whole(path: &Path, contents: &[u8]) -> Result<()> {
    let draft = path.with_extension(DRAFT);
    let write = || {
        let mut file = File::create(&draft)?;
        file.write_all(contents)?;
        file.sync_all()?;
        fs::rename(&draft, path)
    };
    write().map_err(cannot("write", path))
}

pub(super) fn sync_folder(path: &Path) -> Result<()> {
    // Only Unix can open a directory as a file.
    if cfg!(unix) {
        let synced = File::open(path.join(".")).and_then(|own| own.sync_all());
        synced.map_err(cannot("sync", path))?;
    }
    Ok(())
}

/// Makes a folder and those above it, durably. Only its owner may enter, since passwords are stored.
pub(super) fn create_folder(path: &Path) -> Result<()> {
    let is_missing = |own: &&Path| !own.as_os_str().is_empty() && !own.exists();
    let missing: Vec<_> = path.ancestors().take_while(is_missing).collect();
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder
        .recursive(true)
        .create(path)
        .map_err(cannot("create", path))?;
    (missing.iter().filter_map(|own| own.parent())).try_for_each(sync_folder)
}

/// The names in a folder. One that does not exist has none.
pub(super) fn names_in(folder: &Path) -> Result<Vec<String>> {
    let name =
        |entry: io::Result<fs::DirEntry>| Ok(entry?.file_name().to_string_lossy().into_owned());
    match fs::read_dir(folder) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        entries => {
            (entries.and_then(|all| all.map(name).collect())).map_err(cannot("list", folder))
        }
    }
}
