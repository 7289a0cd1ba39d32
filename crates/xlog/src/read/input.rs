//! The one buffer that a file is read through.

use std::io::{self, Read, Seek, SeekFrom};

/// Small, so that reading only a header is cheap.
const FIRST_BYTES: usize = 4 << 10;
/// Large enough to make system calls rare, and small enough to stay in the processor's cache.
const USUAL_BYTES: usize = 256 << 10;

pub(super) struct Input<R> {
    source: R,
    buffer: Vec<u8>,
    start: usize,
    end: usize,
    /// The offset in the file of the buffer's first byte.
    base: u64,
    /// A failure met in reading ahead, kept until the bytes before it are used up.
    failure: Option<io::Error>,
}

impl<R> Input<R> {
    pub(super) fn new(source: R) -> Self {
        Self {
            source,
            buffer: vec![0; FIRST_BYTES],
            start: 0,
            end: 0,
            base: 0,
            failure: None,
        }
    }

    pub(super) fn source(&self) -> &R {
        &self.source
    }

    /// The bytes that are read and not consumed.
    #[inline(always)]
    pub(super) fn available(&self) -> &[u8] {
        &self.buffer[self.start..self.end]
    }

    /// The whole buffer, in which consumed bytes stay in place until the next fill.
    #[inline(always)]
    pub(super) fn buffer(&self) -> &[u8] {
        &self.buffer
    }

    /// The index in the buffer of the first available byte.
    #[inline(always)]
    pub(super) fn index(&self) -> usize {
        self.start
    }

    /// The offset in the file of the first available byte.
    #[inline(always)]
    pub(super) fn offset(&self) -> u64 {
        self.base + self.start as u64
    }

    #[inline(always)]
    pub(super) fn consume(&mut self, len: usize) {
        self.start += len;
    }
}

impl<R: Read> Input<R> {
    /// Makes `len` bytes available. Returns false if the source ends first.
    #[inline(always)]
    pub(super) fn fill(&mut self, len: usize) -> io::Result<bool> {
        if self.end - self.start >= len {
            Ok(true)
        } else {
            self.read_more(len)
        }
    }

    /// Makes up to `len` bytes available that are not needed yet.
    pub(super) fn read_ahead(&mut self, len: usize) {
        if self.failure.is_none() {
            self.failure = self.fill(len).err();
        }
    }

    #[cold]
    fn read_more(&mut self, len: usize) -> io::Result<bool> {
        if let Some(failure) = self.failure.take() {
            return Err(failure);
        }
        if self.end == self.buffer.len() && self.end < USUAL_BYTES {
            self.grow((4 * self.end).min(USUAL_BYTES))?;
        }
        if self.start > 0 {
            self.buffer.copy_within(self.start..self.end, 0);
            self.base = self.offset();
            self.end -= self.start;
            self.start = 0;
        }
        while self.end < len {
            // A damaged length must not decide the size, so grow only as bytes arrive.
            if self.end == self.buffer.len() {
                self.grow(
                    self.end
                        .saturating_mul(2)
                        .min(len.saturating_add(USUAL_BYTES)),
                )?;
            }
            match self.source.read(&mut self.buffer[self.end..]) {
                Ok(0) => return Ok(false),
                Ok(read) => self.end += read,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(true)
    }

    fn grow(&mut self, len: usize) -> io::Result<()> {
        self.buffer.try_reserve_exact(len - self.buffer.len())?;
        self.buffer.resize(len, 0);
        Ok(())
    }
}

impl<R: Seek> Input<R> {
    /// Forgets the available bytes, so that they are read again.
    pub(super) fn reread(&mut self) -> io::Result<()> {
        if self.end > self.start {
            self.source.seek(SeekFrom::Start(self.offset()))?;
            self.end = self.start;
        }
        Ok(())
    }
}
