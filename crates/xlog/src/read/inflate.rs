//! Decompresses payloads within a limit.

use std::io;

use zstd::zstd_safe::{self, DCtx, InBuffer, OutBuffer, ResetDirective};

use crate::{ErrorKind, Result};

/// Holds a zstd context from its first use on.
#[derive(Default)]
pub(super) struct Inflater(Option<DCtx<'static>>);

impl Inflater {
    /// Appends the decompressed `payload` to `out`, which may grow to `limit` bytes.
    pub(super) fn append(&mut self, payload: &[u8], out: &mut Vec<u8>, limit: usize) -> Result<()> {
        let context = self.0.get_or_insert_with(DCtx::create);
        let failed = |code| ErrorKind::Decompression(zstd_safe::get_error_name(code));
        let too_large = ErrorKind::TooLarge {
            what: "a decompressed block",
            limit,
        };
        // Tarantool's frames do not state their size. Where the room left from earlier blocks is
        // enough, one call saves the copy through the window that streaming makes.
        if out.is_empty() && out.capacity() > payload.len() {
            if context.decompress(out, payload).is_ok() {
                return if out.len() > limit {
                    Err(too_large.into())
                } else {
                    Ok(())
                };
            }
            out.clear();
        }
        context.reset(ResetDirective::SessionOnly).map_err(failed)?;
        let mut input = InBuffer::around(payload);
        loop {
            if out.len() == out.capacity() {
                let room = out
                    .len()
                    .max(16 << 10)
                    .min(limit.saturating_sub(out.len()).max(1));
                out.try_reserve_exact(room).map_err(io::Error::from)?;
            }
            let len = out.len();
            let mut output = OutBuffer::around_pos(out, len);
            let wanted = context
                .decompress_stream(&mut output, &mut input)
                .map_err(failed)?;
            if out.len() > limit {
                return Err(too_large.into());
            }
            if input.pos() == payload.len() {
                if wanted == 0 {
                    return Ok(());
                }
                if out.len() < out.capacity() {
                    return Err(ErrorKind::Decompression("the frame is cut short").into());
                }
            }
        }
    }
}
