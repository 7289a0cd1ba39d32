//! Any bytes as a journal file.

use std::io::{self, Read};

use sluicedb_xlog::{FileType, Reader, VClock};

use crate::journal::{self, END_MARKER, Mode, Reading, block, header};
use crate::payload;

pub(crate) fn seeds() -> Vec<Vec<u8>> {
    let mut seeds = journal::EXAMPLES.map(|file| file[..700].to_vec()).to_vec();
    let types = [FileType::Xlog, FileType::Snap, FileType::Run];
    for (rows, file_type) in payload::samples().iter().zip(types.iter().cycle()) {
        let mut header = header(*file_type);
        header.prev_vclock = Some(VClock::from_iter([(1, 7), (31, 1 << 40)]));
        let packed = block(&zstd::bulk::compress(rows, 1).unwrap(), true);
        let header = header.to_string().into_bytes();
        seeds.push([&header, &block(rows, false), &packed, END_MARKER].concat());
    }
    seeds
}

/// Gives at most so many bytes a call.
struct Chunked<'a>(&'a [u8], usize);

impl Read for Chunked<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = buffer.len().min(self.1);
        self.0.read(&mut buffer[..len])
    }
}

pub(crate) fn check(file: &[u8]) {
    let chunked = || Chunked(file, 1 + file.len() % 61);
    let header = Reader::new(file).map(|reader| reader.header().clone()).ok();
    let in_chunks = Reader::new(chunked()).ok();
    assert_eq!(header.as_ref(), in_chunks.as_ref().map(Reader::header));
    let (Some(header), Some(reader)) = (header, in_chunks) else {
        return;
    };
    let text = header.to_string();
    assert_eq!(Reader::new(text.as_bytes()).unwrap().header(), &header);
    let vclock: VClock = header.vclock.to_string().parse().unwrap();
    assert_eq!(vclock, header.vclock);
    let _ = (header.file_name(), header.server_version());

    let blocks = Reading::of(file, Mode::Blocks, false).blocks;
    assert!(file[reader.offset() as usize..].starts_with(&blocks));
    journal::read_every_way(file);
    // One of the eight ways for each input, to keep it quick.
    let mode = [Mode::Blocks, Mode::Rows, Mode::Transactions, Mode::Mixed][file.len() % 4];
    let salvage = file.len() % 8 < 4;
    assert_eq!(
        Reading::of(file, mode, salvage),
        Reading::of(chunked(), mode, salvage)
    );
}
