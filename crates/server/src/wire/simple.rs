//! The simple protocol: one message of statements, whose rows go out as text.

use pgwire::messages::response::EmptyQueryResponse;
use sluicedb::{Script, ScriptStatement};

use super::client::Client;
use super::execute::{Request, Step};
use super::frontend::{Formats, Reader};
use super::prepared::Prepared;
use crate::fault::{Fault, Result};

pub(crate) fn statements_in(text: &str) -> Vec<ScriptStatement> {
    let mut script = Script::new();
    script.push(text);
    std::iter::from_fn(|| script.next_statement().or_else(|| script.finish())).collect()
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
        let parts = statements_in(text);
        if parts.is_empty() {
            return self.stream.send(&EmptyQueryResponse::new());
        }
        // Nothing runs if any of them is not SQL.
        let parse = |own: &ScriptStatement| Prepared::parse(own.text(), &[]).map_err(placed(own));
        let statements: Vec<Prepared> = parts.iter().map(parse).collect::<Result<_>>()?;
        let is_joined = parts.len() > 1 && self.can_join(&statements.iter().collect::<Vec<_>>());
        for ((prepared, part), left) in statements.iter().zip(&parts).zip((0..parts.len()).rev()) {
            let tag = self.timed(|client| {
                if is_joined {
                    client.join(prepared)?;
                }
                client.run_simply(prepared)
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
