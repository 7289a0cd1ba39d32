//! What a member answers at any time.

use std::io;
use std::sync::Arc;

use serde::Serialize;
use sluicedb_cluster::Link;
use sluicedb_store::Direction;

use super::Seat;
use super::shift::Shift;
use crate::cluster::Marker;
use crate::cluster::messages::{Keys, Page, Request, buffer};
use crate::error::refuse;
use crate::{Error, Result};

const PAGE_BYTES: usize = 1 << 20;

impl Seat {
    pub(super) fn answer_requests(self: &Arc<Self>, link: &Link) {
        self.callers.lock().push(link.clone());
        while link
            .receive()
            .and_then(|request| self.answer(link, request))
            .is_ok()
        {}
        self.callers.lock().retain(|own| own != link);
    }

    fn answer(self: &Arc<Self>, link: &Link, request: Request) -> io::Result<()> {
        let connector = |name: &str| self.settings.connector(name).ok();
        match request {
            Request::Knock => {
                let mut ticket = self.ticket.lock();
                *ticket += 1;
                self.reply(link, Ok(*ticket))
            }
            Request::Join {
                ticket,
                round,
                marker,
            } => self.reply(link, self.join(ticket, round, &marker)),
            Request::Get { stamp, key } => {
                let value = self
                    .share
                    .snapshot(stamp)
                    .and_then(|own| Ok(own.get(&key)?));
                self.reply(link, value.map(|own| own.as_deref().map(buffer)))
            }
            Request::Scan {
                stamp,
                keys,
                is_reverse,
                most,
            } => self.reply(link, self.page(stamp, keys, is_reverse, most)),
            Request::Errand {
                connector: name,
                errand,
            } => self.reply(
                link,
                Ok(connector(&name).and_then(|own| own.run_errand(&errand))),
            ),
            Request::CanRead(rows) => {
                let answers = rows
                    .iter()
                    .map(|(name, row)| connector(name).is_some_and(|own| own.can_read(row)));
                self.reply(link, Ok(answers.collect::<Vec<bool>>()))
            }
        }
    }

    fn reply(&self, link: &Link, answer: Result<impl Serialize>) -> io::Result<()> {
        link.send(&answer.map_err(|cause| match cause {
            Error::Refused(message) => message,
            other => format!(
                "{} has failed: {other}",
                self.roster.name(self.roster.process())
            ),
        }))
    }

    fn join(self: &Arc<Self>, ticket: u64, round: u64, marker: &Marker) -> Result<()> {
        let last_ticket = self.ticket.lock();
        if ticket != *last_ticket {
            return refuse(format!(
                "{} has been called again meanwhile",
                self.roster.name(self.roster.process())
            ));
        }
        self.end_shift("has been called to begin again");
        self.end_on_fault(self.share.return_to(marker))
            .inspect_err(|cause| self.complain(cause.to_string()))?;
        *self.shift.lock() = Some(Shift::new(self, round));
        Ok(())
    }

    fn page(&self, stamp: u64, keys: Keys, is_reverse: bool, most: usize) -> Result<Page> {
        let direction = if is_reverse {
            Direction::Reverse
        } else {
            Direction::Forward
        };
        let (mut page, mut bytes) = (
            Page {
                entries: Vec::new(),
                is_last: true,
            },
            0,
        );
        for entry in self.share.snapshot(stamp)?.scan(keys.into(), direction) {
            let (key, value) = entry?;
            bytes += key.len() + value.len();
            page.entries.push((buffer(&key), buffer(&value)));
            if bytes >= PAGE_BYTES || page.entries.len() >= most {
                page.is_last = false;
                break;
            }
        }
        Ok(page)
    }
}
