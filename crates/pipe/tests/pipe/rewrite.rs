use sluicedb_pipe::Rewrite;
use sluicedb_xlog::{FileType, Reader, Row, RowType, Writer};

use crate::{header, parse};

#[test]
fn ids_are_changed_in_the_bodies_that_hold_them() {
    // Each with the id 1 in the body to be changed, and its LSNs and terms of 1 to be left alone.
    let cases: [(RowType, &[u8], &[u8]); 5] = [
        (
            RowType::CONFIRM,
            b"\x82\x02\xcc\x01\x03\x01",
            b"\x82\x02\xcc\x07\x03\x01",
        ),
        (
            RowType::PROMOTE,
            b"\x84\x02\x01\x03\x01\x53\x01\x26\x82\x01\x01\x02\x01",
            b"\x84\x02\x07\x03\x01\x53\x01\x26\x82\x07\x01\x02\x01",
        ),
        (
            RowType::RAFT,
            b"\x83\x00\x01\x01\x01\x04\x01",
            b"\x83\x00\x01\x01\x07\x04\x07",
        ),
        (
            RowType::DELETE,
            b"\x82\x10\xcd\x01\x40\x20\x91\x01",
            b"\x82\x10\xcd\x01\x40\x20\x91\x07",
        ),
        (
            RowType::DELETE,
            b"\x82\x10\xcd\x02\x00\x20\x91\x01",
            b"\x82\x10\xcd\x02\x00\x20\x91\x01",
        ),
    ];
    let rewrite = Rewrite::new().replica_id(1, 7);
    for (row_type, old, new) in cases {
        for (origin, new_origin) in [(1, 7), (2, 2)] {
            let mut writer = Writer::new(Vec::new(), &header(FileType::Xlog)).unwrap();
            writer
                .write_transaction([Row::new(row_type, old).at(origin, 5)])
                .unwrap();
            let file = writer.finish().unwrap();
            let mut reader = Reader::new(&file[..]).unwrap();
            let header = rewrite.header(reader.header()).unwrap();
            let mut writer = Writer::new(Vec::new(), &header).unwrap();
            assert_eq!(rewrite.copy(&mut reader, &mut writer).unwrap(), 1);
            let expected = (Row::new(row_type, &[]).at(new_origin, 5), new.to_vec());
            assert_eq!(parse(&writer.finish().unwrap()), [[expected]]);
        }
    }
}
