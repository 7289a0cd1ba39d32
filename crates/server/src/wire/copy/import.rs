//! `COPY … FROM STDIN`.

use pgwire::messages::copy::CopyInResponse;
use sluicedb::serving::Serve;
use sluicedb_catalog::Table;
use sluicedb_rows::Column;
use sluicedb_sql::{CopyOptions, CopyTable};

use super::export::in_quotes;
use super::options::{Dialect, Format, Header};
use super::records::{Record, Records, malformed};
use super::staging::Staging;
use crate::fault::{Fault, Result};
use crate::sqlstate;
use crate::wire::client::Client;
use crate::wire::frontend::{self, Reader, SYNC};

impl Client<'_> {
    pub(in crate::wire) fn copy_in(
        &mut self,
        target: &CopyTable,
        options: &CopyOptions,
    ) -> Result<String> {
        let dialect = Dialect::of(options)?;
        let table = self.session.connection.target(&target.name)?;
        let columns = columns_of(&table, &target.columns)?;
        // An archive takes each batch by itself, and a point that comes again overwrites.
        let has_begun = table.archived().is_none() && self.begin_implicit()?;
        let is_binary = dialect.format == Format::Binary;
        let formats = vec![is_binary.into(); columns.len()];
        self.stream.send(&CopyInResponse::new(
            is_binary.into(),
            columns.len() as i16,
            formats,
        ))?;
        self.stream.flush()?;
        let idle = self.session.idle_time();
        self.stream.set_limits(idle, idle)?;
        let mut stored = 0;
        self.receive_rows(&table, &columns, dialect, &mut stored)
            .map_err(|mut fault| {
                if stored > 0 && table.archived().is_some() {
                    fault.message += &format!("; the first {stored} rows have been stored");
                }
                fault.within(format_args!("COPY {}", table.full_name()))
            })?;
        if has_begun {
            self.end_implicit()?;
        }
        Ok(format!("COPY {stored}"))
    }

    fn receive_rows(
        &mut self,
        table: &Table,
        columns: &[Column],
        dialect: Dialect,
        stored: &mut u64,
    ) -> Result<()> {
        let name = format!("{}.{}", in_quotes(&table.namespace), in_quotes(&table.name));
        let zone = self.session.settings()?.time_zone();
        let mut staging = Staging::new(columns, dialect.format == Format::Binary, zone);
        let mut store = |client: &mut Self, staging: &mut Staging| {
            if let Some(batch) = staging.take()? {
                let done = client.session.connection.append(&name, [batch])?;
                client.report(Some(&done))?;
                *stored += done.row_count();
            }
            Ok::<_, Fault>(())
        };
        let (mut header, mut records, mut record) =
            (dialect.header, Records::new(dialect), Record::default());
        loop {
            let (kind, body) = self.stream.read(frontend::longest)?;
            self.session.seat.check()?;
            match kind {
                b'd' => records.push(Some(&body)),
                b'c' => records.push(None),
                b'f' => {
                    let message = format!("the client gave up: {}", Reader(&body).text()?);
                    return Err(Fault::new(sqlstate::CANCELLED, message));
                }
                b'H' | SYNC => continue,
                b'X' => return Err(Fault::gone()),
                _ => {
                    return Err(Fault::protocol(format_args!(
                        "unexpected message type {kind}"
                    )));
                }
            }
            while (records.next(&mut record))
                .map_err(|own| own.within(format_args!("line {}", records.line)))?
            {
                // With one column, a blank line is a value.
                if record.is_blank && columns.len() > 1 {
                    if header != Header::Absent {
                        return Err(malformed("line 1 is blank, where the header should be"));
                    }
                    continue;
                }
                match std::mem::replace(&mut header, Header::Absent) {
                    Header::Absent => staging.add(&record, records.line)?,
                    Header::Present => check_order(&record, columns)?,
                    Header::Matching => check_header(&record, columns)?,
                }
                if staging.is_full() {
                    store(self, &mut staging)?;
                }
            }
            if kind == b'c' {
                return store(self, &mut staging);
            }
        }
    }
}

/// Those that are named, or else all that are not computed.
fn columns_of(table: &Table, names: &[String]) -> Result<Vec<Column>> {
    if names.is_empty() {
        let plain = table
            .columns
            .iter()
            .zip(&table.rules)
            .filter(|(_, rules)| rules.formula.is_none());
        return Ok(plain.map(|(column, _)| column.clone()).collect());
    }
    let find = |(place, name): (usize, &String)| match table
        .columns
        .iter()
        .find(|own| own.name == *name)
    {
        _ if names[..place].contains(name) => Err(Fault::new(
            sqlstate::COLUMN_TWICE,
            format_args!("column \"{name}\" is listed twice"),
        )),
        Some(column) => Ok(column.clone()),
        None => {
            let message = format!(
                "column \"{name}\" of \"{}\" does not exist",
                table.full_name()
            );
            Err(Fault::new(sqlstate::NO_SUCH_COLUMN, message))
        }
    };
    names.iter().enumerate().map(find).collect()
}

/// Fields go by position, so a header with the same names in another order can only be a mistake.
fn check_order(record: &Record, columns: &[Column]) -> Result<()> {
    let plain = |name: &[u8]| String::from_utf8_lossy(name).trim().to_lowercase();
    let given: Vec<_> = record.fields().flatten().map(plain).collect();
    let names: Vec<_> = columns
        .iter()
        .map(|own| plain(own.name.as_bytes()))
        .collect();
    if given != names && given.len() == names.len() && names.iter().all(|own| given.contains(own)) {
        let message = format!(
            "the header has the columns in another order; list them after the table's name, as ({})",
            given.join(", ")
        );
        return Err(malformed(message));
    }
    Ok(())
}

fn check_header(record: &Record, columns: &[Column]) -> Result<()> {
    let names: Vec<_> = columns.iter().map(|own| own.name.as_str()).collect();
    match record
        .fields()
        .eq(names.iter().map(|own| Some(own.as_bytes())))
    {
        true => Ok(()),
        false => Err(malformed(format_args!(
            "the header must name the columns {}",
            names.join(", ")
        ))),
    }
}
