//! Prints rows that a server has sent as text.

use std::io::{self, Write};

use sluicedb::arrow::datatypes::{DataType, Schema};

use super::{Format, Printer, csv, json, table};

pub(in crate::sql) struct TextPrinter {
    printer: Any,
    types: Vec<DataType>,
    is_subscription: bool,
}

enum Any {
    Table(table::Table),
    Csv(csv::Csv),
    Json(json::Json),
}

impl TextPrinter {
    pub(in crate::sql) fn start(
        schema: &Schema,
        format: Format,
        is_subscription: bool,
        out: &mut impl Write,
    ) -> io::Result<Self> {
        Ok(Self {
            printer: match format {
                Format::Table => Any::Table(table::Table::new(schema)),
                Format::Csv => Any::Csv(csv::Csv::start(schema, out)?),
                Format::Json => Any::Json(json::Json::new(schema)),
            },
            types: schema
                .fields()
                .iter()
                .map(|own| own.data_type().clone())
                .collect(),
            is_subscription,
        })
    }

    pub(in crate::sql) fn row(
        &mut self,
        mut cells: Vec<Option<String>>,
        out: &mut impl Write,
    ) -> io::Result<()> {
        for (cell, own) in cells.iter_mut().zip(&self.types) {
            match (cell, own, &self.printer) {
                (Some(text), DataType::Boolean, _) => *text = (text == "t").to_string(),
                (Some(text), DataType::List(item), Any::Json(_)) => {
                    *text = json::array_of(
                        elements(text).iter().map(Option::as_deref),
                        item.data_type(),
                    );
                }
                _ => {}
            }
        }
        let texts = cells.iter().map(Option::as_deref);
        match (&mut self.printer, &cells[..]) {
            (Any::Table(own), [Some(version), Some(diff), ..])
                if self.is_subscription && diff == "0" =>
            {
                own.print_end_of(version, out)
            }
            (Any::Table(own), _) => own.row(texts, out),
            (Any::Csv(own), _) => own.row(texts, out),
            (Any::Json(own), _) => own.row(texts, out),
        }
    }

    pub(in crate::sql) fn finish(self, out: &mut impl Write) -> io::Result<()> {
        match self.printer {
            Any::Table(mut own) => own.finish(out),
            Any::Csv(_) | Any::Json(_) => Ok(()),
        }
    }
}

/// Of an array as a server writes it.
fn elements(array: &str) -> Vec<Option<String>> {
    let (mut elements, mut element) = (Vec::new(), String::new());
    let (mut characters, mut quotes) = (array.chars().skip(1), 0);
    while let Some(character) = characters.next().filter(|_| array != "{}") {
        match character {
            '"' => quotes += 1,
            '\\' => element.extend(characters.next()),
            ',' | '}' if quotes != 1 => {
                elements.push(
                    Some(std::mem::take(&mut element)).filter(|own| quotes > 0 || own != "NULL"),
                );
                quotes = 0;
            }
            _ => element.push(character),
        }
    }
    elements
}
