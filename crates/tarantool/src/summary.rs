//! A first look at a transaction, before anything is written.

use sluicedb_connector::Result;
use sluicedb_xlog::{Body, Flags, Request, RowType, Transaction};

use crate::replay::Replay;
use crate::rules::Rules;
use crate::schema::{self, SpaceDefinition};
use crate::trouble::{unreadable, unsupported};

#[derive(Clone, Copy, Debug)]
pub(crate) enum Summary {
    /// It only moves the position.
    Nothing,
    Changes {
        touches_schema: bool,
    },
    Decision(Decision),
}

/// The fate of the synchronous transactions of one replica.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Decision {
    pub(crate) kind: RowType,
    pub(crate) replica: u32,
    pub(crate) lsn: u64,
}

impl Summary {
    /// Decodes every row, so that damage is found while the transaction is still untouched.
    #[inline]
    pub(crate) fn of(transaction: &Transaction<'_>) -> Result<Self> {
        let mut summary = Self::Nothing;
        let mut touches_schema = false;
        for row in transaction.rows() {
            let body = row.decode();
            match body.map_err(|cause| unreadable(transaction.locate(cause)))? {
                Body::Dml(dml) => {
                    touches_schema |= matches!(
                        dml.space_id,
                        schema::SPACE | schema::INDEX | schema::COLLATION
                    );
                    summary = Self::Changes { touches_schema };
                }
                Body::Nop | Body::Raft(_) => {}
                Body::Synchro(body) if transaction.row_count() == 1 => {
                    summary = Self::Decision(Decision {
                        kind: row.row_type,
                        replica: body.replica_id,
                        lsn: body.lsn,
                    });
                }
                _ => {
                    return Err(unsupported(format!(
                        "{}: a row of type {} is not understood",
                        place(transaction),
                        row.row_type
                    )));
                }
            }
        }
        Ok(summary)
    }
}

pub(crate) fn place(transaction: &Transaction<'_>) -> String {
    let path = transaction.path().unwrap_or("the log".as_ref());
    format!("{} at byte {}", path.display(), transaction.offset())
}

/// Whether a transaction needs a CONFIRM. All transactions before it must have been applied.
#[inline]
pub(crate) fn is_synchronous(transaction: &Transaction<'_>, rules: Rules, replay: &Replay) -> bool {
    if transaction.flags().contains(Flags::WAIT_ACK) {
        return true;
    }
    if rules.flags_synchronous() {
        return false;
    }
    // A transaction may itself make a space synchronous, or end that, before it writes there.
    let mut redefined: Vec<(u32, bool)> = Vec::new();
    transaction.rows().any(|row| match row.space_id() {
        Ok(Some(schema::SPACE)) => {
            if let Ok(Request::Insert { tuple } | Request::Replace { tuple }) =
                row.dml().map(|dml| dml.request)
                && let Ok(space) = SpaceDefinition::parse(tuple)
            {
                redefined.push((space.id, space.options.is_sync));
            }
            false
        }
        Ok(Some(space)) => match redefined.iter().rfind(|(id, _)| *id == space) {
            Some(&(_, is_sync)) => is_sync,
            None => replay.is_synchronous(space),
        },
        _ => false,
    })
}
