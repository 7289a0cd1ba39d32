//! The simple protocol: one message of statements, whose rows go out as text.

use pgwire::messages::response::EmptyQueryResponse;
use sluicedb::{Script, ScriptStatement};

use super::client::Client;
use super::execute::{Request, Step};
use super::frontend::{Formats, Reader};
use super::prepared::Prepared;
use crate::fault::{Fault, Result};
use crate::sqlstate;

/// In one message.
const MOST_STATEMENTS: usize = 100_000;

pub(crate) fn statements_in(text: &str) -> Result<Vec<ScriptStatement>> {
    let (mut script, mut statements) = (Script::new(), Vec::new());
    for piece in text.split_inclusive(';') {
        script.push(piece);
        statements.extend(script.next_statement());
        if statements.len() > MOST_STATEMENTS {
            let message = format_args!("a message can hold at most {MOST_STATEMENTS} statements");
            return Err(Fault::new(sqlstate::TOO_LARGE, message));
        }
    }
    statements.extend(script.finish());
    Ok(statements)
}

fn placed(statement: &ScriptStatement) -> impl Fn(Fault) -> Fault {
    |fault| fault.shifted((statement.line(), statement.column()))
}

impl Client<'_> {
    pub(super) fn simple_query(&mut self, mut reader: Reader) -> Result<()> {
        let text = reader.text()?;
        reader.finish()?;
        self.statements.remove("");
        self.portals.remove("");
        self.run_script(text)
            .or_else(|fault| self.fail(fault, text))
    }

    fn run_script(&mut self, text: &str) -> Result<()> {
        let parts = statements_in(text)?;
        if parts.is_empty() {
            return self.stream.send(&EmptyQueryResponse::new());
        }
        // Nothing runs if any of them is not SQL. The trees are too large to keep until their turn.
        let parse = |own: &ScriptStatement| Prepared::parse(own.text(), &[]).map_err(placed(own));
        parts[1..].iter().try_for_each(|own| parse(own).map(drop))?;
        for (part, left) in parts.iter().zip((0..parts.len()).rev()) {
            let prepared = parse(part)?;
            let tag = self.timed(|client| {
                client.join(&prepared, left > 0)?;
                client.run_simply(&prepared)
            });
            let tag = tag.map_err(placed(part))?;
            if left == 0 {
                self.end_implicit()?;
            }
            self.complete(tag)?;
        }
        Ok(())
    }

    fn run_simply(&mut self, prepared: &Prepared) -> Result<String> {
        let request = Request {
            prepared,
            values: &[],
            formats: None,
        };
        match self.start(&request)? {
            Step::Done(tag) => Ok(tag),
            Step::Rows(mut cursor) => {
                self.send_description(Some(&cursor.columns), &Formats::Text)?;
                let sent = self.send_rows(&mut cursor, Some(&Formats::Text), None, None)?;
                Ok(cursor.tag(sent.rows))
            }
        }
    }
}
