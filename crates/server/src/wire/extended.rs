//! The extended protocol: statements are prepared, bound to values and run in separate messages.

use std::sync::Arc;

use pgwire::messages::data::{FieldDescription, NoData, ParameterDescription, RowDescription};
use pgwire::messages::extendedquery::{
    BindComplete, CloseComplete, ParseComplete, PortalSuspended,
};
use pgwire::messages::response::EmptyQueryResponse;
use postgres_types::Type;
use sluicedb::serving::Serve;
use sluicedb::{TransactionStatus, Value};
use sluicedb_sql::{ClientStatement, Statement as Parsed};

use super::client::Client;
use super::cursor::{Portal, Stage};
use super::execute::{Request, Step};
use super::frontend::{Formats, Reader, SYNC, text_of};
use super::prepared::Prepared;
use super::simple::statements_in;
use super::values::{self, Columns};
use crate::fault::{Fault, Result};
use crate::sqlstate;

const MOST_STATEMENTS: usize = 10_000;
/// Of the texts of all statements that a connection has prepared.
const MOST_STATEMENT_BYTES: usize = 64 << 20;
/// Of their plans. Further statements are planned each time that they are bound.
const MOST_PLAN_BYTES: usize = 64 << 20;

pub(super) fn no_statement(name: &str) -> Fault {
    let message = format_args!("prepared statement \"{name}\" does not exist");
    Fault::new(sqlstate::NO_SUCH_STATEMENT, message)
}

fn bad_subtype(kind: u8) -> Fault {
    Fault::new(
        sqlstate::PROTOCOL_VIOLATION,
        format_args!("invalid message subtype {kind}"),
    )
}

impl Client<'_> {
    pub(super) fn parse(&mut self, mut reader: Reader) -> Result<()> {
        let (name, text) = (reader.text()?, reader.text()?);
        let oids = reader.list(|own| own.i32().map(i32::cast_unsigned))?;
        reader.finish()?;
        let is_crowded = self.make_room(name, text)?;
        let prepared = match statements_in(text)?.len() {
            0 => Prepared::default(),
            1 => Prepared::plan(text, &oids, &self.session.connection)
                .inspect_err(|_| self.current = Some(text.into()))?,
            _ => {
                let message = "cannot insert multiple commands into a prepared statement";
                return Err(Fault::new(sqlstate::SYNTAX, message));
            }
        };
        let prepared = if is_crowded {
            prepared.shelved()
        } else {
            prepared
        };
        self.statements.insert(name.to_owned(), Arc::new(prepared));
        self.stream.send(&ParseComplete::new())
    }

    /// Says whether there is room only for its text.
    fn make_room(&mut self, name: &str, text: &str) -> Result<bool> {
        if name.is_empty() {
            self.statements.remove(name);
            return Ok(false);
        } else if self.statements.contains_key(name) {
            let message = format_args!("prepared statement \"{name}\" already exists");
            return Err(Fault::new(sqlstate::STATEMENT_EXISTS, message));
        }
        let kept = self
            .statements
            .iter()
            .map(|(name, own)| name.len() + own.text.len());
        let bytes = kept.sum::<usize>() + name.len() + text.len();
        if self.statements.len() >= MOST_STATEMENTS || bytes > MOST_STATEMENT_BYTES {
            let message = format!(
                "a connection can have {MOST_STATEMENTS} prepared statements, of \
                 {MOST_STATEMENT_BYTES} bytes in all; close some"
            );
            return Err(Fault::new(sqlstate::TOO_LARGE, message));
        }
        let planned = self
            .statements
            .values()
            .filter(|own| own.statement.is_some());
        Ok(
            planned.map(|own| own.weight()).sum::<usize>() + Prepared::weight_of(text)
                > MOST_PLAN_BYTES,
        )
    }

    pub(super) fn bind(&mut self, mut reader: Reader) -> Result<()> {
        let bytes = reader.0.len();
        let (name, statement) = (reader.text()?, reader.text()?);
        let given_formats = Formats::read(&mut reader)?;
        let (given, formats) = (reader.list(Reader::value)?, Formats::read(&mut reader)?);
        reader.finish()?;
        let prepared = self
            .statements
            .get(statement)
            .ok_or_else(|| no_statement(statement))?;
        if given.len() != prepared.parameters.len() {
            let (given, needed) = (given.len(), prepared.parameters.len());
            let message =
                format!("bind message has {given} parameters, but the statement takes {needed}");
            return Err(Fault::new(sqlstate::PROTOCOL_VIOLATION, message));
        }
        given_formats.check_count(given.len(), "parameters")?;
        if let Some(columns) = self.columns_of(prepared) {
            formats.check_count(columns.len(), "columns")?;
        }
        let value = |(place, (bytes, own)): (usize, (Option<&[u8]>, &Type))| {
            let value = match bytes {
                None => Ok(Value::Null),
                Some(bytes) if given_formats.is_binary(place) => values::decode(own, bytes),
                Some(bytes) => text_of(bytes).map(Value::from),
            };
            value.map_err(|fault| fault.within(format_args!("parameter ${}", place + 1)))
        };
        let values = given
            .into_iter()
            .zip(&prepared.parameters)
            .enumerate()
            .map(value);
        let values: Vec<Value> = values.collect::<Result<_>>()?;
        self.current = Some(prepared.text.clone());
        let prepared = prepared.clone().fitted(&values, &self.session.connection)?;
        let bytes = bytes + prepared.weight();
        let portal = Portal::new(Stage::Bound(prepared, values), formats, bytes);
        self.portals.add(name, portal)?;
        self.stream.send(&BindComplete::new())
    }

    pub(super) fn describe(&mut self, mut reader: Reader) -> Result<()> {
        let ([kind], name) = (reader.array()?, reader.text()?);
        reader.finish()?;
        let (columns, formats) = match kind {
            b'S' => {
                let prepared = self
                    .statements
                    .get(name)
                    .ok_or_else(|| no_statement(name))?;
                let oids = prepared.parameters.iter().map(Type::oid);
                self.stream
                    .send(&ParameterDescription::new(oids.collect()))?;
                (self.columns_of(prepared), Formats::Text)
            }
            b'P' => {
                let portal = self.portals.get(name)?;
                let columns = match &portal.stage {
                    Stage::Bound(prepared, _) => self.columns_of(prepared),
                    Stage::Open(cursor) => Some(cursor.columns.clone()),
                    Stage::Spent => None,
                };
                (columns, portal.formats.clone())
            }
            _ => return Err(bad_subtype(kind)),
        };
        self.send_description(columns.as_ref(), &formats)
    }

    pub(super) fn execute(&mut self, mut reader: Reader) -> Result<()> {
        let (name, most) = (reader.text()?, reader.i32()?);
        reader.finish()?;
        let most = u64::try_from(most).ok().filter(|&own| own > 0);
        let mut portal = self.portals.take(name)?;
        if let Stage::Bound(prepared, _) = &portal.stage {
            self.current = Some(prepared.text.clone());
            if prepared.statement.is_none() {
                self.portals.put_back(name, portal);
                return self.stream.send(&EmptyQueryResponse::new());
            }
            let is_followed = self.is_followed(prepared)?;
            self.join(prepared, is_followed)?;
        }
        let tag = self.timed(|client| client.advance(&mut portal, most))?;
        self.portals.put_back(name, portal);
        match tag {
            Some(tag) => self.complete(tag),
            None => self.stream.send(&PortalSuspended::new()),
        }
    }

    /// Whether more follows a write before the next `Sync`. A lone one commits by itself, and
    /// so never fails for a conflict.
    fn is_followed(&mut self, prepared: &Prepared) -> Result<bool> {
        let may_write = !matches!(
            prepared.parsed(),
            Some(Parsed::Query(_) | Parsed::Show(_) | Parsed::Subscribe { .. })
        );
        let is_open = self.is_implicit || self.status() == TransactionStatus::Idle;
        Ok(may_write && is_open && self.stream.peek()? != SYNC)
    }

    /// The tag, unless there are more rows.
    fn advance(&mut self, portal: &mut Portal, most: Option<u64>) -> Result<Option<String>> {
        match &portal.stage {
            Stage::Bound(prepared, values) => {
                let formats = Some(&portal.formats);
                match self.start(&Request {
                    prepared,
                    values,
                    formats,
                })? {
                    Step::Done(tag) => {
                        portal.stage = Stage::Spent;
                        return Ok(Some(tag));
                    }
                    Step::Rows(cursor) => {
                        prepared.check_columns(Some(&cursor.columns))?;
                        portal.stage = Stage::Open(cursor);
                    }
                }
            }
            _ => self.session.connection.check_active()?,
        }
        let Stage::Open(cursor) = &mut portal.stage else {
            return Err(Fault::new(
                sqlstate::WRONG_STATE,
                "the portal has already been run",
            ));
        };
        let sent = self.send_rows(cursor, Some(&portal.formats), most, None)?;
        Ok(sent.is_all.then(|| cursor.tag(sent.rows)))
    }

    pub(super) fn close(&mut self, mut reader: Reader) -> Result<()> {
        let ([kind], name) = (reader.array()?, reader.text()?);
        reader.finish()?;
        match kind {
            b'S' => drop(self.statements.remove(name)),
            b'P' => self.portals.remove(name),
            _ => return Err(bad_subtype(kind)),
        }
        self.stream.send(&CloseComplete::new())
    }

    /// Those of a `FETCH` are its cursor's.
    fn columns_of(&self, prepared: &Prepared) -> Option<Columns> {
        match prepared.parsed() {
            Some(Parsed::Client(ClientStatement::Fetch {
                name,
                is_move: false,
                ..
            })) => match &self.portals.get(name).ok()?.stage {
                Stage::Open(cursor) => Some(cursor.columns.clone()),
                Stage::Bound(prepared, _) => prepared.columns.clone(),
                Stage::Spent => None,
            },
            _ => prepared.columns.clone(),
        }
    }

    pub(super) fn send_description(
        &mut self,
        columns: Option<&Columns>,
        formats: &Formats,
    ) -> Result<()> {
        let Some(columns) = columns else {
            return self.stream.send(&NoData::new());
        };
        let fields = columns.iter().enumerate().map(|(place, (name, own))| {
            let (oid, format) = (values::type_of(*own).oid(), formats.is_binary(place).into());
            let (size, modifier) = (values::size_of(*own), values::modifier_of(*own));
            FieldDescription::new(name.clone(), 0, 0, oid, size, modifier, format)
        });
        self.stream.send(&RowDescription::new(fields.collect()))
    }
}
