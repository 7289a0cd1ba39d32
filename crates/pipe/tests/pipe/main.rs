//! The pipe's promises, through its public API.

mod copy;
mod restore;
mod rewrite;

use std::io::Read;
use std::ops::ControlFlow;

use proptest::test_runner::{Config, RngSeed};
use sluicedb_pipe::Progress;
use sluicedb_xlog::{FileHeader, FileType, Reader, Row, Uuid, VClock};

fn seeded(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(3),
        failure_persistence: None,
        ..Config::default()
    }
}

fn header(file_type: FileType) -> FileHeader {
    FileHeader::new(file_type, Uuid::from_u128(1), VClock::new())
}

fn go_on(_: Progress) -> ControlFlow<()> {
    ControlFlow::Continue(())
}

/// The header and body of each row of a transaction.
type Rows = Vec<(Row<'static>, Vec<u8>)>;

fn transactions(mut reader: Reader<impl Read>) -> Vec<Rows> {
    let mut all = Vec::new();
    while let Some(transaction) = reader.next_transaction().unwrap() {
        all.push(
            transaction
                .rows()
                .map(|row| (row.with_body(&[]), row.body.to_vec()))
                .collect(),
        );
    }
    all
}

fn parse(file: &[u8]) -> Vec<Rows> {
    transactions(Reader::new(file).unwrap())
}
