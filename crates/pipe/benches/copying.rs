//! Copies of a journal in memory.

#![allow(missing_docs, reason = "criterion's macros make public functions")]

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use sluicedb_pipe::xlog::{Dml, FileHeader, FileType, Reader, Request, Uuid, VClock, Writer};
use sluicedb_pipe::{copy, copy_raw, filter};

const ROWS: u64 = 20_000;

fn new_file() -> Writer<Vec<u8>> {
    let header = FileHeader::new(FileType::Xlog, Uuid::from_u128(1), VClock::new());
    Writer::new(Vec::new(), &header).unwrap()
}

fn copies(criterion: &mut Criterion) {
    let mut writer = new_file();
    for lsn in 1..=ROWS {
        let (tuple, mut body) = (
            &[&[0x91, 0xcf][..], &lsn.to_be_bytes()].concat(),
            Vec::new(),
        );
        let row = Dml::new(512 + lsn as u32 % 4, Request::Insert { tuple }).encode(&mut body);
        writer.write_transaction([row.at(1, lsn)]).unwrap();
    }
    let file = writer.finish().unwrap();
    let source = || Reader::new(&file[..]).unwrap();

    let mut group = criterion.benchmark_group("copy");
    group.throughput(Throughput::Elements(ROWS));
    group.bench_function("raw", |b| {
        b.iter(|| {
            let mut destination = new_file();
            copy_raw(&mut source(), &mut destination).unwrap();
            assert!(destination.finish().unwrap() == file);
        })
    });
    for spaces in [1, 4] {
        let filter = filter::spaces(512..512 + spaces);
        group.bench_function(format!("{spaces} of 4 spaces"), |b| {
            b.iter(|| {
                let mut destination = new_file();
                let rows = copy(&mut source(), &mut destination, &[&filter]).unwrap();
                assert_eq!(rows, ROWS / 4 * u64::from(spaces));
                destination.finish().unwrap()
            })
        });
    }
    group.finish();
}

criterion_group!(benches, copies);
criterion_main!(benches);
