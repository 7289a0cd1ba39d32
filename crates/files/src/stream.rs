//! The text of a file as UTF-8, whatever it is compressed with or encoded in.

use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Seek, SeekFrom};

use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8, UTF_16BE, UTF_16LE};

pub(crate) const PARQUET_MAGIC: &[u8] = b"PAR1";

pub(crate) enum Stream {
    /// Its bytes are those of the file.
    Plain(File),
    Converted(Box<dyn Read + Send>),
}

pub(crate) struct Opened {
    pub(crate) stream: Stream,
    /// Whether its end shows that nothing is missing.
    pub(crate) is_compressed: bool,
}

impl Stream {
    pub(crate) fn open(mut file: File, encoding: Option<&'static Encoding>) -> io::Result<Opened> {
        let mut start = Vec::new();
        file.by_ref().take(6).read_to_end(&mut start)?;
        file.rewind()?;
        let bytes: Box<dyn Read + Send> = match start[..] {
            [0x1f, 0x8b, ..] => Box::new(flate2::read::MultiGzDecoder::new(file)),
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
                Box::new(zstd::Decoder::new(file)?)
            }
            [b'B', b'Z', b'h', b'1'..=b'9', 0x31 | 0x17, ..] => {
                Box::new(bzip2::read::MultiBzDecoder::new(file))
            }
            [0xfd, b'7', b'z', b'X', b'Z', 0] => {
                Box::new(liblzma::read::XzDecoder::new_multi_decoder(file))
            }
            [b'P', b'K', 3, 4, ..] | [0xd0, 0xcf, 0x11, 0xe0, ..] => {
                return Err(io::Error::other(
                    "it is a workbook or a ZIP archive; save or unpack it as CSV",
                ));
            }
            _ => {
                let stream = match encoding_of(&start, encoding) {
                    None => Self::Plain(file),
                    Some(own) => Self::decoded(BufReader::new(file), own),
                };
                let is_compressed = false;
                return Ok(Opened {
                    stream,
                    is_compressed,
                });
            }
        };
        let mut bytes = BufReader::new(bytes);
        let stream = match encoding_of(bytes.fill_buf()?, encoding) {
            None => Self::Converted(Box::new(bytes)),
            Some(own) => Self::decoded(bytes, own),
        };
        let is_compressed = true;
        Ok(Opened {
            stream,
            is_compressed,
        })
    }

    fn decoded(bytes: impl BufRead + Send + 'static, encoding: &'static Encoding) -> Self {
        Self::Converted(Box::new(Decoded {
            bytes,
            decoder: encoding.new_decoder_without_bom_handling(),
            text: io::Cursor::default(),
        }))
    }

    /// Moves on by some bytes without reading them, if it can.
    pub(crate) fn skip(&mut self, bytes: u64) -> io::Result<bool> {
        match self {
            Self::Plain(file) => file
                .seek(SeekFrom::Current(bytes.cast_signed()))
                .map(|_| true),
            Self::Converted(_) => Ok(false),
        }
    }

    /// Appends up to `most` bytes. Says how it ended, if it has.
    pub(crate) fn read_into(&mut self, out: &mut Vec<u8>, most: u64) -> io::Result<Option<End>> {
        out.reserve(most.min(1 << 24) as usize);
        let read = match self {
            Self::Plain(file) => file.take(most).read_to_end(out),
            Self::Converted(bytes) => bytes.take(most).read_to_end(out),
        };
        match read {
            Ok(length) => Ok(((length as u64) < most).then_some(End::Whole)),
            Err(cause) if cause.kind() == ErrorKind::UnexpectedEof => Ok(Some(End::CutShort)),
            Err(cause) => Err(cause),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum End {
    Whole,
    /// In the middle of compressed data.
    CutShort,
}

/// None for UTF-8. No text has NUL among its first characters, so that shows UTF-16 without a mark.
fn encoding_of(start: &[u8], given: Option<&'static Encoding>) -> Option<&'static Encoding> {
    let found = match start {
        [1..=255, 0, ..] => Some(UTF_16LE),
        [0, 1..=255, ..] => Some(UTF_16BE),
        _ => None,
    };
    let marked = Encoding::for_bom(start).map(|(own, _)| own);
    marked.or(given).or(found).filter(|own| *own != UTF_8)
}

/// Half a character at the end is left for when the rest has been written.
struct Decoded<R> {
    bytes: R,
    decoder: Decoder,
    text: io::Cursor<Vec<u8>>,
}

impl<R: BufRead> Read for Decoded<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while self.text.fill_buf()?.is_empty() {
            let bytes = self.bytes.fill_buf()?;
            if bytes.is_empty() {
                return Ok(0);
            }
            let mut text = vec![0; 4 * bytes.len() + 16];
            let (outcome, taken, given) =
                (self.decoder).decode_to_utf8_without_replacement(bytes, &mut text, false);
            text.truncate(given);
            // No UTF-8 has this byte, so the row that it lands in is refused by its line.
            text.extend(matches!(outcome, DecoderResult::Malformed(..)).then_some(0xff));
            self.bytes.consume(taken);
            self.text = io::Cursor::new(text);
        }
        self.text.read(out)
    }
}
