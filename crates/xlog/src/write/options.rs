//! How to write a file or a directory.

use std::fs::File;
use std::io::Write;
use std::path::Path;

use super::target::Target;
use crate::error::InFile;
use crate::{DirectoryWriter, FileHeader, Limits, Result, Writer};

/// When a writer waits for the disk.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum SyncMode {
    /// Only when `sync` is called. A power cut can damage even a finished file.
    Never,
    /// Before a file gets its name, and when it is closed.
    #[default]
    OnFinish,
    /// At every `flush` too.
    OnFlush,
}

/// Settings for a [`Writer`] or a [`DirectoryWriter`]. The default sizes are Tarantool's.
#[derive(Debug, Clone)]
pub struct WriteOptions {
    pub(super) compression_level: Option<i32>,
    pub(super) compress_from_bytes: usize,
    pub(super) block_bytes: usize,
    pub(super) file_bytes: u64,
    pub(super) sync: SyncMode,
    pub(super) overwrite: bool,
    pub(super) preallocate: bool,
    pub(super) limits: Limits,
}

impl Default for WriteOptions {
    fn default() -> Self {
        Self {
            compression_level: Some(3),
            compress_from_bytes: 2029,
            block_bytes: 128 << 10,
            file_bytes: 256 << 20,
            sync: SyncMode::OnFinish,
            overwrite: false,
            preallocate: false,
            limits: Limits::default(),
        }
    }
}

impl WriteOptions {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the zstd level, or `None` for no compression. The default is 3.
    #[must_use]
    pub fn compression(mut self, level: Option<i32>) -> Self {
        self.compression_level = level;
        self
    }

    /// Sets the smallest payload that is compressed. The default is 2029 bytes.
    #[must_use]
    pub fn compress_from_bytes(mut self, bytes: usize) -> Self {
        self.compress_from_bytes = bytes;
        self
    }

    /// Ends a block with the first transaction that takes its payload to this size. The default is
    /// 128 KiB, and 0 gives each transaction a block of its own.
    #[must_use]
    pub fn block_bytes(mut self, bytes: usize) -> Self {
        self.block_bytes = bytes;
        self
    }

    /// Sets the size from which a [`DirectoryWriter`] starts a new file. The default is 256 MiB.
    #[must_use]
    pub fn file_bytes(mut self, bytes: u64) -> Self {
        self.file_bytes = bytes;
        self
    }

    /// Sets when to wait for the disk.
    #[must_use]
    pub fn sync(mut self, mode: SyncMode) -> Self {
        self.sync = mode;
        self
    }

    /// Makes a [`DirectoryWriter`] put zeros ahead of its blocks, 256 KiB at a time. A small write
    /// then syncs sooner, since the file's size stays as it is.
    ///
    /// The header says so, and readers then take zeros at the end for space that is not used yet.
    /// Where each block is synced before the next is written, whatever a power cut leaves of the
    /// last one is a torn tail. The zeros are cut off when the file is closed or the log is opened
    /// again; until then Tarantool cannot recover from it, and they count in a follower's lag.
    #[must_use]
    pub fn preallocate(mut self, preallocate: bool) -> Self {
        self.preallocate = preallocate;
        self
    }

    /// Lets [`Self::create`] replace an existing file, at the moment that the new one is finished.
    #[must_use]
    pub fn overwrite(mut self, overwrite: bool) -> Self {
        self.overwrite = overwrite;
        self
    }

    /// Refuses to encode transactions that a reader with these limits would refuse.
    #[must_use]
    pub fn limits(mut self, limits: Limits) -> Self {
        self.limits = limits;
        self
    }

    /// Starts a file that appears at `path`, whole, at [`Writer::finish`].
    ///
    /// Until then it lies beside `path` under a name that ends in `.inprogress`.
    pub fn create(&self, path: impl AsRef<Path>, header: &FileHeader) -> Result<Writer<File>> {
        let path = path.as_ref();
        let (target, file) = Target::create(path, self).in_file(path)?;
        Writer::start(file, Some(target), header, self).in_file(path)
    }

    /// Starts a file in any sink, such as a vector. The sink needs no buffering.
    pub fn write<W: Write>(&self, sink: W, header: &FileHeader) -> Result<Writer<W>> {
        Writer::start(sink, None, header, self)
    }

    /// Starts or continues the log in an existing directory: see [`DirectoryWriter::open`].
    pub fn open_directory(
        &self,
        path: impl AsRef<Path>,
        header: &FileHeader,
    ) -> Result<DirectoryWriter> {
        DirectoryWriter::start(path.as_ref(), header, self)
    }
}
