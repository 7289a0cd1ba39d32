//! Lists the transactions of a journal file: the one that is named, or else a sample.

use std::error::Error;
use std::io::Read;

use sluicedb_xlog::{Body, Dml, FileHeader, FileType, Reader, Request, Uuid, VClock, Writer};

fn main() -> Result<(), Box<dyn Error>> {
    match std::env::args_os().nth(1) {
        Some(path) => _ = list(Reader::open(path)?)?,
        None => assert_eq!(list(Reader::new(&sample()?[..])?)?, 2),
    }
    Ok(())
}

/// Gives the number of transactions.
fn list(mut reader: Reader<impl Read>) -> sluicedb_xlog::Result<u64> {
    let mut count = 0;
    while let Some(transaction) = reader.next_transaction()? {
        count += 1;
        println!("transaction {}", transaction.tsn());
        for row in transaction.rows() {
            match row.decode().map_err(|cause| transaction.locate(cause))? {
                Body::Dml(dml) => println!("  {} in space {}", row.row_type, dml.space_id),
                _ => println!("  {}", row.row_type),
            }
        }
    }
    Ok(count)
}

/// Tuples and keys are MessagePack: `\x91\x07` is `[7]`.
fn sample() -> sluicedb_xlog::Result<Vec<u8>> {
    let header = FileHeader::new(FileType::Xlog, Uuid::from_u128(1), VClock::new());
    let (mut first, mut second) = (Vec::new(), Vec::new());
    let insert = Dml::new(512, Request::Insert { tuple: b"\x91\x07" }).encode(&mut first);
    let delete = Dml::new(512, Request::Delete { key: b"\x91\x07" }).encode(&mut second);

    let mut writer = Writer::new(Vec::new(), &header)?;
    writer.write_transaction([insert.at(1, 1)])?;
    writer.write_transaction([delete.at(1, 2), insert.at(1, 3)])?;
    writer.finish()
}
