//! Keeps the transactions that insert into one space, each with all of its rows.

use sluicedb_pipe::xlog::{
    Dml, FileHeader, FileType, Reader, Request, Result, RowType, Uuid, VClock, Writer,
};
use sluicedb_pipe::{Filter, copy, filter};

const ORDERS: u32 = 512;
const AUDIT: u32 = 513;

fn main() -> Result<()> {
    let header = FileHeader::new(FileType::Xlog, Uuid::from_u128(1), VClock::new());
    let [mut a, mut b, mut c] = Default::default();
    let order = Dml::new(ORDERS, Request::Insert { tuple: b"\x91\x07" }).encode(&mut a);
    let audit = Dml::new(AUDIT, Request::Insert { tuple: b"\x91\x01" }).encode(&mut b);
    let cancel = Dml::new(ORDERS, Request::Delete { key: b"\x91\x07" }).encode(&mut c);
    let mut source = Writer::new(Vec::new(), &header)?;
    source.write_transaction([order.at(1, 1), audit.at(1, 2)])?;
    source.write_transaction([cancel.at(1, 3), audit.at(1, 4)])?;
    let source = source.finish()?;

    // `FileCopy` does the same from one path to another.
    let new_orders = filter::spaces([ORDERS]).and(filter::types([RowType::INSERT]));
    let mut destination = Writer::new(Vec::new(), &header)?;
    let rows = copy(
        &mut Reader::new(&source[..])?,
        &mut destination,
        &[&new_orders],
    )?;
    let copied = Reader::new(&destination.finish()?[..])?.verify()?;

    println!("kept {} transaction, with {rows} rows", copied.transactions);
    assert_eq!((copied.transactions, rows), (1, 2));
    Ok(())
}
