//! The end of a [preallocated](crate::WriteOptions::preallocate) file.
//!
//! Its last block is written over zeros. A write that is under way, or was killed, has a start and
//! then zeros; a power cut may also leave any of its sectors as zeros. Nothing follows such a block,
//! so whatever does is proof of damage.

use std::io::{self, Read};

use super::frames::{self, Frame};
use super::input::Input;
use super::{Ending, Reader};
use crate::block::{END_MARKER, FIXHEADER_BYTES, Fixheader, PREALLOCATED_BYTES};
use crate::{ErrorKind, Result};

/// The least that a disk writes whole.
const SECTOR_BYTES: usize = 512;

/// Beside a writer, what was read at different moments can look like damage once or twice.
const LOOKS: usize = 3;

pub(super) type Rewind<R> = fn(&mut Input<R>) -> io::Result<()>;

impl<R: Read> Reader<R> {
    /// As [`frames::peek`], but allows for zeros if the header announces them.
    pub(super) fn peek_frame(&mut self) -> Result<Frame> {
        let (limit, mut looks) = (self.limits.block_bytes, 0);
        loop {
            let found = frames::peek(&mut self.input, limit);
            let may_be_zeros = match &found {
                Ok(frame) => matches!(frame, Frame::End(Ending::Torn { .. })),
                Err(error) => matches!(
                    error.kind(),
                    ErrorKind::BadBlock(_) | ErrorKind::Checksum { .. }
                ),
            };
            if !may_be_zeros || !self.header.is_preallocated() {
                return found;
            }
            if let Some(ending) = ending(&mut self.input, limit)? {
                // Zeros that were kept would hide the block that is written over them.
                self.rewind();
                return Ok(Frame::End(ending));
            }
            looks += 1;
            if looks == LOOKS || !self.rewind() {
                return found;
            }
        }
    }

    /// Returns false if the source, such as a pipe, cannot go back.
    fn rewind(&mut self) -> bool {
        self.rewind
            .is_some_and(|rewind| rewind(&mut self.input).is_ok())
    }
}

/// How the file ends, if the rest of it is no more than an unfinished write and zeros.
#[cold]
fn ending<R: Read>(input: &mut Input<R>, limit: usize) -> io::Result<Option<Ending>> {
    let longest = limit.saturating_add(FIXHEADER_BYTES + PREALLOCATED_BYTES);
    let offset = input.offset();
    let mut wanted = SECTOR_BYTES;
    let (tail, written) = loop {
        let has_more = input.fill(wanted)?;
        let tail = input.available();
        let written = trim_zeros(tail);
        if tail.len() > longest || is_followed(tail, written) {
            return Ok(None);
        }
        if !has_more {
            break (input.available(), written.len());
        }
        wanted = tail.len().saturating_mul(2).min(longest.saturating_add(1));
    };
    Ok(if written == 0 {
        Some(Ending::Open)
    } else if tail[..written] == END_MARKER {
        Some(Ending::Closed)
    } else {
        is_unfinished(tail, written, offset).then_some(Ending::Torn { offset })
    })
}

/// Whether the writer went on after the block that `tail` starts with.
fn is_followed(tail: &[u8], written: &[u8]) -> bool {
    match header_of(tail) {
        Some(header) => written.len() > header.block_len(),
        None => (1..written.len())
            .any(|at| header_of(&tail[at..]).is_some() || written[at..] == END_MARKER),
    }
}

/// Whether a block's fault is that some of it is missing. Only zeros follow `written` bytes.
fn is_unfinished(tail: &[u8], written: usize, offset: u64) -> bool {
    let first_sector = SECTOR_BYTES - (offset % SECTOR_BYTES as u64) as usize;
    let (first, rest) = tail.split_at(first_sector.min(tail.len()));
    let lacks_sector_before = |end: usize| {
        let count = end.saturating_sub(first_sector).div_ceil(SECTOR_BYTES);
        let mut sectors = std::iter::once(first).chain(rest.chunks(SECTOR_BYTES).take(count));
        sectors.any(|sector| trim_zeros(sector).is_empty())
    };
    let Some(header) = header_of(tail) else {
        let is_cut = written < FIXHEADER_BYTES && frames::could_start_frame(&tail[..written]);
        return is_cut || lacks_sector_before(FIXHEADER_BYTES);
    };
    // A whole payload may end in some zeros of its own.
    let payload = &tail[FIXHEADER_BYTES..tail.len().min(written + SECTOR_BYTES)];
    (written < header.block_len() || lacks_sector_before(header.block_len()))
        && !frames::ends_within(header, payload, written.saturating_sub(FIXHEADER_BYTES))
}

fn header_of(bytes: &[u8]) -> Option<Fixheader> {
    Fixheader::parse(bytes.first_chunk()?).ok()
}

fn trim_zeros(mut bytes: &[u8]) -> &[u8] {
    // A follower passes over them at every poll, so first in large steps.
    while let Some(rest) = bytes.strip_suffix(&[0; SECTOR_BYTES]) {
        bytes = rest;
    }
    while let [rest @ .., 0] = bytes {
        bytes = rest;
    }
    bytes
}
