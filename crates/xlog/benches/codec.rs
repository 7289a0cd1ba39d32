//! The journal codec, in memory.

#![allow(missing_docs, reason = "criterion's macros make public functions")]

use std::hint::black_box;

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use sluicedb_xlog::ext::Decimal;
use sluicedb_xlog::msgpack::Cursor;
use sluicedb_xlog::{Dml, FileHeader, FileType, Reader, Request, Uuid, VClock, WriteOptions};

const ROWS: u64 = 20_000;

/// `[id, "order", 12.34, {"k": [1, 2]}]`
fn tuple(id: u64) -> Vec<u8> {
    let mut tuple = [&[0x94, 0xce][..], &(id as u32).to_be_bytes(), b"\xa5order"].concat();
    Decimal::encode_parts(1234, 2, &mut tuple);
    tuple.extend_from_slice(b"\x81\xa1k\x92\x01\x02");
    tuple
}

fn write(options: &WriteOptions, tuples: &[Vec<u8>]) -> Vec<u8> {
    let header = FileHeader::new(FileType::Xlog, Uuid::from_u128(1), VClock::new());
    let (mut writer, mut body) = (options.write(Vec::new(), &header).unwrap(), Vec::new());
    for (lsn, tuple) in (1..).zip(tuples) {
        body.clear();
        let row = Dml::new(512, Request::Insert { tuple }).encode(&mut body);
        writer.write_transaction([row.at(1, lsn)]).unwrap();
    }
    writer.finish().unwrap()
}

fn files(criterion: &mut Criterion) {
    let tuples: Vec<Vec<u8>> = (0..ROWS).map(tuple).collect();
    for (name, options) in [
        ("plain, a row a block", WriteOptions::new().block_bytes(1)),
        ("plain", WriteOptions::new().compression(None)),
        ("zstd", WriteOptions::new()),
    ] {
        let file = write(&options, &tuples);
        let mut group = criterion.benchmark_group(name);
        group.throughput(Throughput::Elements(ROWS));
        group.bench_function("write", |b| {
            b.iter(|| assert_eq!(write(&options, &tuples).len(), file.len()))
        });
        group.bench_function("read blocks", |b| {
            b.iter(|| {
                let mut reader = Reader::new(&file[..]).unwrap();
                while black_box(reader.next_block().unwrap()).is_some() {}
                assert_eq!(reader.offset() + 4, file.len() as u64);
            });
        });
        group.bench_function("read rows", |b| {
            b.iter(|| {
                let (mut reader, mut lsns) = (Reader::new(&file[..]).unwrap(), 0);
                while let Some(row) = reader.next_row().unwrap() {
                    lsns += row.lsn;
                }
                assert_eq!(lsns, ROWS * (ROWS + 1) / 2);
            });
        });
        group.bench_function("verify", |b| {
            b.iter(|| assert_eq!(Reader::new(&file[..]).unwrap().verify().unwrap().rows, ROWS))
        });
        group.finish();
    }
}

fn values(criterion: &mut Criterion) {
    let tuple = tuple(7);
    criterion.bench_function("skip a tuple", |b| {
        b.iter(|| {
            assert_eq!(
                Cursor::new(black_box(&tuple)).read_raw().unwrap().len(),
                tuple.len()
            )
        })
    });
    criterion.bench_function("decode a decimal", |b| {
        b.iter(|| {
            assert_eq!(
                Decimal::decode(black_box(b"\x02\x01\x23\x4c"))
                    .unwrap()
                    .coefficient(),
                Some(1234)
            )
        });
    });
}

criterion_group!(benches, files, values);
criterion_main!(benches);
