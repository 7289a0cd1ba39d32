//! A directory that is filled under a temporary name, and gets its own in one step.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::{io, process};

use crate::error::at;
use crate::{Error, Result};

/// Removes the directory when it is dropped before being published.
pub(crate) struct Staging {
    destination: PathBuf,
    temporary: PathBuf,
    is_published: bool,
}

impl Staging {
    pub(crate) fn create(destination: &Path) -> Result<Self> {
        // Without a trailing slash, so that the temporary name lies beside it.
        let destination: PathBuf = destination.components().collect();
        refuse_existing(&destination)?;
        let mut attempt = 0u64;
        loop {
            let mut name = destination.as_os_str().to_owned();
            name.push(format!(".{}-{attempt}.inprogress", process::id()));
            match fs::create_dir(&name) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => attempt += 1,
                created => {
                    created.map_err(at(&destination))?;
                    return Ok(Self {
                        destination,
                        temporary: name.into(),
                        is_published: false,
                    });
                }
            }
        }
    }

    pub(crate) fn path(&self) -> &Path {
        &self.temporary
    }

    /// The files and their names must be synced already.
    pub(crate) fn publish(mut self) -> Result<()> {
        // Should something appear after this check, renaming replaces only an empty directory.
        refuse_existing(&self.destination)?;
        fs::rename(&self.temporary, &self.destination).map_err(at(&self.destination))?;
        self.temporary.clone_from(&self.destination);
        if cfg!(unix) {
            let parent = self.destination.join("..");
            File::open(&parent)
                .and_then(|parent| parent.sync_all())
                .map_err(at(&parent))?;
        }
        self.is_published = true;
        Ok(())
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        if !self.is_published {
            // The error that led here is the one to report.
            let _ = fs::remove_dir_all(&self.temporary);
        }
    }
}

pub(crate) fn refuse_existing(path: &Path) -> Result<()> {
    match fs::symlink_metadata(path) {
        Ok(_) => Err(Error::Exists(path.to_owned())),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        Err(error) => Err(at(path)(error)),
    }
}
