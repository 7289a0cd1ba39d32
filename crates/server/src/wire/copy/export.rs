//! `COPY … TO STDOUT`. Each row is one message, as clients expect.

use bytes::{BufMut, BytesMut};
use pgwire::messages::copy::{CopyDone, CopyOutResponse};
use sluicedb::{Statement, Value, serving};
use sluicedb_sql::{CopyOptions, CopyTable, quoted};

use super::options::{Dialect, Format, Header};
use super::{END_MARK, ESCAPES, SIGNATURE};
use crate::fault::{Fault, Result};
use crate::wire::client::Client;
use crate::wire::frontend::Formats;
use crate::wire::values::{RowWriter, TextWriter};

const COPY_DATA: u8 = b'd';

pub(super) fn in_quotes(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

impl Client<'_> {
    pub(in crate::wire) fn copy_table_out(
        &mut self,
        table: &CopyTable,
        options: &CopyOptions,
    ) -> Result<String> {
        let columns: Vec<_> = table.columns.iter().map(|own| in_quotes(own)).collect();
        let text = format!(
            "SELECT {} FROM {}.{}",
            if columns.is_empty() {
                "*".to_owned()
            } else {
                columns.join(", ")
            },
            in_quotes(table.name.namespace()),
            quoted(&table.name.name),
        );
        let copied = self.copy_out(Some(&serving::parse(&text, &[])?), &[], options);
        copied.map_err(|fault| Fault {
            position: None,
            ..fault
        })
    }

    pub(in crate::wire) fn copy_out(
        &mut self,
        statement: Option<&Statement>,
        values: &[Value],
        options: &CopyOptions,
    ) -> Result<String> {
        let dialect = Dialect::of(options)?;
        let mut cursor = self.open(statement, values)?;
        let (columns, is_binary) = (cursor.columns.clone(), dialect.format == Format::Binary);
        let formats = vec![is_binary.into(); columns.len()];
        self.stream.send(&CopyOutResponse::new(
            is_binary.into(),
            columns.len() as i16,
            formats,
        ))?;
        if dialect.header != Header::Absent {
            let names = columns.iter().map(|(name, _)| Some(name.as_str()));
            self.stream
                .send_with(COPY_DATA, |out| dialect.write_line(names, out))?;
        }
        // It goes in one message with what follows it: no flags, and no extension.
        let mut preamble = [SIGNATURE, &[0; 8]].concat();
        let sent = self.drain(&mut cursor, None, None, |client, batch| {
            let mut rows = 0..batch.num_rows();
            if is_binary {
                let mut writer = RowWriter::new(batch, &columns, &Formats::Binary)?;
                return rows.try_for_each(|row| {
                    client.stream.send_with(COPY_DATA, |out| {
                        out.extend(preamble.drain(..));
                        out.put_u16(columns.len() as u16);
                        writer.write(row, out)
                    })
                });
            }
            let writers = batch.columns().iter().map(TextWriter::new);
            let mut writers: Vec<_> = writers.collect::<Result<_>>()?;
            rows.try_for_each(|row| {
                let cells = writers.iter_mut().map(|own| own.text(row));
                client
                    .stream
                    .send_with(COPY_DATA, |out| dialect.write_line(cells, out))
            })
        })?;
        if is_binary {
            self.stream.send_with(COPY_DATA, |out| {
                out.extend(preamble);
                out.put_i16(-1);
                Ok(())
            })?;
        }
        self.stream.send(&CopyDone::new())?;
        Ok(format!("COPY {}", sent.rows))
    }
}

impl Dialect {
    fn write_line<'a>(
        &self,
        cells: impl ExactSizeIterator<Item = Option<&'a str>>,
        out: &mut BytesMut,
    ) -> Result<()> {
        let is_alone = cells.len() == 1;
        for (place, cell) in cells.enumerate() {
            out.extend((place > 0).then_some(self.delimiter));
            match cell {
                None => out.put_slice(self.null.as_bytes()),
                Some(text) if self.format == Format::Csv => {
                    self.write_csv(text.as_bytes(), is_alone, out)
                }
                Some(text) => self.write_text(text.as_bytes(), out),
            }
        }
        out.put_u8(b'\n');
        Ok(())
    }

    fn write_text(&self, text: &[u8], out: &mut BytesMut) {
        for &byte in text {
            match ESCAPES.iter().find(|(_, control)| *control == byte) {
                Some(&(letter, _)) => out.put_slice(&[b'\\', letter]),
                None if byte == b'\\' || byte == self.delimiter => out.put_slice(&[b'\\', byte]),
                None => out.put_u8(byte),
            }
        }
    }

    fn write_csv(&self, text: &[u8], is_alone: bool, out: &mut BytesMut) {
        let is_special = |own: &u8| [self.delimiter, self.quote, b'\n', b'\r'].contains(own);
        if text != self.null.as_bytes()
            && !(is_alone && text == END_MARK)
            && !text.iter().any(is_special)
        {
            return out.put_slice(text);
        }
        out.put_u8(self.quote);
        for &byte in text {
            out.extend((byte == self.quote || byte == self.escape).then_some(self.escape));
            out.put_u8(byte);
        }
        out.put_u8(self.quote);
    }
}
