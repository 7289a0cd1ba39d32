//! Finds blocks in the input, and tells a torn tail from damage.

use std::io::Read;

use super::Ending;
use super::input::Input;
use crate::block::{END_MARKER, FIXHEADER_BYTES, Fixheader, PLAIN_MAGIC, ZSTD_MAGIC, checksum};
use crate::{ErrorKind, Result};

pub(super) enum Frame {
    /// A whole block with a good checksum is available.
    Block(Fixheader),
    End(Ending),
}

/// The header of the block that `bytes` start with, if all of it is there and sound.
#[inline(always)]
pub(super) fn whole_block(bytes: &[u8], limit: usize) -> Option<Fixheader> {
    let (head, rest) = bytes.split_first_chunk()?;
    let header = Fixheader::parse(head).ok()?;
    let payload = rest.get(..header.payload_len as usize)?;
    (payload.len() <= limit && checksum(0, payload) == header.checksum).then_some(header)
}

/// Looks at what comes next, and consumes nothing.
pub(super) fn peek<R: Read>(input: &mut Input<R>, limit: usize) -> Result<Frame> {
    input.fill(FIXHEADER_BYTES)?;
    let Some(bytes) = input.available().first_chunk() else {
        return short_tail(input.available(), input.offset());
    };
    let header = Fixheader::parse(bytes).map_err(ErrorKind::BadBlock)?;
    if header.payload_len as usize > limit {
        return Err(ErrorKind::TooLarge {
            what: "a block",
            limit,
        }
        .into());
    }
    if !input.fill(header.block_len())? {
        return unfinished_block(header, input.available(), input.offset());
    }
    let computed = checksum(0, &input.available()[FIXHEADER_BYTES..header.block_len()]);
    if computed != header.checksum {
        return Err(ErrorKind::Checksum {
            stored: header.checksum,
            computed,
        }
        .into());
    }
    Ok(Frame::Block(header))
}

/// Judges a tail that is too short for a block's header.
#[cold]
fn short_tail(tail: &[u8], offset: u64) -> Result<Frame> {
    if tail.is_empty() {
        Ok(Frame::End(Ending::Open))
    } else if tail == END_MARKER {
        Ok(Frame::End(Ending::Closed))
    } else if tail.starts_with(&END_MARKER) {
        Err(ErrorKind::BadBlock("bytes follow the end marker").into())
    } else if could_start_frame(tail) || tail.iter().all(|byte| *byte == 0) {
        Ok(Frame::End(Ending::Torn { offset }))
    } else {
        Err(ErrorKind::BadBlock("it does not start with a block marker").into())
    }
}

/// Judges a block that runs past the end of the file.
///
/// No checksum covers the length, so a damaged one looks like an interrupted write. Two things
/// give damage away: a shorter payload has the block's checksum, or a later block ends the file.
#[cold]
fn unfinished_block(header: Fixheader, tail: &[u8], offset: u64) -> Result<Frame> {
    let payload = &tail[FIXHEADER_BYTES..];
    if ends_within(header, payload, payload.len()) {
        return Err(ErrorKind::BadBlock("its length is wrong").into());
    }
    let blocks = tail.strip_suffix(&END_MARKER).unwrap_or(tail);
    let last_blocks = (1..blocks.len()).rev().filter_map(|start| {
        let header = Fixheader::parse(blocks[start..].first_chunk()?).ok()?;
        (header.block_len() == blocks.len() - start).then_some((header, start + FIXHEADER_BYTES))
    });
    // Only crafted data has many candidates, and each costs a pass over the tail.
    if last_blocks
        .take(4)
        .any(|(header, start)| is_convincing(header, &blocks[start..]))
    {
        return Err(ErrorKind::BadBlock("it is unfinished, yet whole blocks follow it").into());
    }
    Ok(Frame::End(Ending::Torn { offset }))
}

/// Whether some start of `payload` has the block's checksum, and is followed by a frame or by
/// nothing. Bytes from `written` on count as nothing.
pub(super) fn ends_within(header: Fixheader, payload: &[u8], written: usize) -> bool {
    let (mut crc, mut summed) = (0, 0);
    (1..=payload.len())
        .filter(|end| could_start_frame(&payload[written.min(*end)..written]))
        .any(|end| {
            crc = checksum(crc, &payload[summed..end]);
            summed = end;
            crc == header.checksum
        })
}

/// Whether what a search has found is a block, not a row's data that looks like one. A payload of
/// nothing but zeros has the checksum 0, so a marker followed by zeros proves nothing.
fn is_convincing(header: Fixheader, payload: &[u8]) -> bool {
    checksum(0, payload) == header.checksum && payload.iter().any(|byte| *byte != 0)
}

/// Whether `bytes` agree with a marker as far as both go.
pub(super) fn could_start_frame(bytes: &[u8]) -> bool {
    let start = &bytes[..bytes.len().min(END_MARKER.len())];
    [PLAIN_MAGIC, ZSTD_MAGIC, END_MARKER]
        .iter()
        .any(|marker| marker.starts_with(start))
}

/// Consumes damage, up to the next good block, the end marker or the end of the file.
#[cold]
pub(super) fn pass_damage<R: Read>(input: &mut Input<R>, limit: usize) -> Result<()> {
    while input.fill(1)? {
        let after_first = &input.available()[1..];
        let candidate = after_first.iter().position(|byte| *byte == END_MARKER[0]);
        input.consume(1 + candidate.unwrap_or(after_first.len()));
        input.fill(FIXHEADER_BYTES)?;
        if input.available() == END_MARKER {
            break;
        }
        let header = input
            .available()
            .first_chunk()
            .and_then(|bytes| Fixheader::parse(bytes).ok());
        if let Some(header) = header
            && header.payload_len as usize <= limit
            && input.fill(header.block_len())?
            && is_convincing(
                header,
                &input.available()[FIXHEADER_BYTES..header.block_len()],
            )
        {
            break;
        }
    }
    Ok(())
}
