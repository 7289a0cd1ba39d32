//! Runs a statement that writes.

use std::collections::HashSet;
use std::mem;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, BooleanArray};
use datafusion::execution::SessionState;
use sluicedb_expr::TimeZone;
use sluicedb_rows::{ChangeBatch, Changed, Conflicts, OnConflict};

use super::fill::Filler;
use super::{Action, Conflict, NewRows, Rewrite, WritePlan, Written};
use crate::inputs::Context;
use crate::query::{Selection, conform};
use crate::{Error, Result, Tables};

impl WritePlan {
    pub(crate) fn run(
        &self,
        session: &Arc<SessionState>,
        context: Context,
        tables: &mut dyn Tables,
    ) -> Result<Written> {
        let arguments = context.arguments.clone();
        let mut run = Run {
            plan: self,
            session,
            context,
            filler: Filler {
                table: &self.table,
                arguments: &arguments,
                zone: TimeZone::of(session),
                tables,
            },
            changed: Changed::default(),
        };
        let tag = match &self.action {
            Action::Insert(rows, on_conflict) => {
                run.insert(rows, on_conflict).map(|()| "INSERT")?
            }
            Action::Update(rewrite) => run.rewrite(rewrite, Run::update).map(|()| "UPDATE")?,
            Action::Delete(rewrite) => run.rewrite(rewrite, Run::delete).map(|()| "DELETE")?,
        };
        let mut returning = Vec::new();
        if let Some(selection) = &self.returning {
            run.context.given = mem::take(&mut run.changed.rows);
            for batch in selection.rows(session, &run.context)? {
                returning.push(conform(&selection.schema, batch?.columns())?);
            }
        }
        Ok(Written {
            tag,
            rows: run.changed.count,
            returning,
        })
    }

    /// Whether `ON CONFLICT` or `RETURNING` has a subquery.
    fn reads_after_writing(&self) -> bool {
        let on_conflict = match &self.action {
            Action::Insert(_, Conflict::Update(rewrite)) => Some(&rewrite.selection),
            _ => None,
        };
        let mut late = self.returning.iter().chain(on_conflict);
        late.any(|selection| selection.direct().is_none())
    }
}

struct Run<'a> {
    plan: &'a WritePlan,
    session: &'a Arc<SessionState>,
    context: Context,
    filler: Filler<'a>,
    /// All that has been written so far.
    changed: Changed,
}

impl Run<'_> {
    fn insert(&mut self, rows: &NewRows, on_conflict: &Conflict) -> Result<()> {
        let mut conflicts = Vec::new();
        match rows {
            NewRows::Values {
                columns,
                rows,
                computed,
            } => {
                let computed = computed
                    .as_ref()
                    .map(|query| self.read(query))
                    .transpose()?;
                let computed = computed
                    .iter()
                    .flatten()
                    .next()
                    .map_or(&[][..], ChangeBatch::columns);
                self.stop_reading();
                let mut values = Vec::with_capacity(columns.len());
                for (place, column) in columns.iter().enumerate() {
                    values.push(column.values(&mut self.filler, place, computed)?);
                }
                conflicts = self.add(&ChangeBatch::new(values, vec![1; *rows]), on_conflict)?;
            }
            NewRows::Query(selection, fills) => {
                let batches = selection.rows(self.session, &self.context)?;
                self.stop_reading();
                for batch in batches {
                    let rows = self.filler.rows(fills, &batch?)?;
                    conflicts.extend(self.add(&rows, on_conflict)?);
                }
            }
        }
        if let (Conflict::Update(rewrite), false) = (on_conflict, conflicts.is_empty()) {
            self.context.given = conflicts.into_iter().map(side_by_side).collect();
            let found = self.read(&rewrite.selection)?;
            self.update(rewrite, &found)?;
        }
        Ok(())
    }

    fn add(&mut self, rows: &ChangeBatch, on_conflict: &Conflict) -> Result<Vec<Conflicts>> {
        let on_conflict = match on_conflict {
            Conflict::Fail => OnConflict::Fail,
            Conflict::Skip => OnConflict::Skip,
            Conflict::Update(_) => OnConflict::Report,
        };
        let (id, returning) = (self.plan.table.id, self.plan.returning.is_some());
        let inserted = self.filler.tables.insert(id, rows, on_conflict, returning);
        let inserted = inserted.map_err(Error::Scan)?;
        self.note(inserted.changed);
        Ok(inserted.conflicts)
    }

    fn rewrite(
        &mut self,
        rewrite: &Rewrite,
        write: fn(&mut Self, &Rewrite, &[ChangeBatch]) -> Result<()>,
    ) -> Result<()> {
        let (mut found, mut seen) = (Vec::new(), HashSet::new());
        for batch in rewrite.selection.rows(self.session, &self.context)? {
            let mut batch = batch?;
            if rewrite.is_joined {
                // The first match of a row counts.
                let keys = batch.columns()[0].as_binary::<i32>().iter().flatten();
                let is_new: Vec<_> = keys.map(|key| seen.insert(key.to_vec())).collect();
                batch = batch.filter(&BooleanArray::from(is_new));
            }
            found.extend(Some(batch).filter(|batch| !batch.is_empty()));
        }
        drop(seen);
        self.stop_reading();
        write(self, rewrite, &found)?;
        if rewrite.carried > 0 {
            self.changed.rows = with_carried(&self.changed.rows, &found, rewrite.carried)?;
        }
        Ok(())
    }

    fn update(&mut self, rewrite: &Rewrite, found: &[ChangeBatch]) -> Result<()> {
        if found.is_empty() {
            return Ok(());
        }
        let mut changes = Vec::with_capacity(found.len());
        for batch in found {
            let rows = self.filler.rows(&rewrite.fills, batch)?;
            changes.push((batch.columns()[0].clone(), rows));
        }
        let (id, returning) = (self.plan.table.id, self.plan.returning.is_some());
        let changed = self.filler.tables.update(id, &changes, returning);
        self.note(changed.map_err(Error::Scan)?);
        Ok(())
    }

    fn delete(&mut self, _: &Rewrite, found: &[ChangeBatch]) -> Result<()> {
        let (id, returning) = (self.plan.table.id, self.plan.returning.is_some());
        for batch in found {
            let changed = self
                .filler
                .tables
                .delete(id, &batch.columns()[0], returning);
            self.note(changed.map_err(Error::Scan)?);
        }
        Ok(())
    }

    fn read(&self, selection: &Selection) -> Result<Vec<ChangeBatch>> {
        selection.rows(self.session, &self.context)?.collect()
    }

    /// While the statement's snapshot is held, a write may have to copy what the two share.
    fn stop_reading(&mut self) {
        if !self.plan.reads_after_writing() {
            self.context.relations = None;
        }
    }

    fn note(&mut self, changed: Changed) {
        self.changed.count += changed.count;
        self.changed.rows.extend(changed.rows);
    }
}

fn side_by_side(conflicts: Conflicts) -> ChangeBatch {
    let Conflicts {
        keys,
        existing,
        proposed,
    } = conflicts;
    let columns = [&[keys], existing.columns(), proposed.columns()].concat();
    ChangeBatch::new(columns, vec![1; existing.len()])
}

/// Puts the last `carried` columns of the rows that were found beside the same rows as written.
fn with_carried(
    written: &[ChangeBatch],
    found: &[ChangeBatch],
    carried: usize,
) -> Result<Vec<ChangeBatch>> {
    let count = |batches: &[ChangeBatch]| batches.iter().map(ChangeBatch::len).sum::<usize>();
    if count(written) != count(found) {
        return Err(Error::unsupported(
            "RETURNING with another table's columns, where not every row is written,",
        ));
    }
    let (mut joined, mut found) = (Vec::new(), found.iter().cloned());
    let mut rest: Option<ChangeBatch> = None;
    for batch in written {
        let mut start = 0;
        while start < batch.len() {
            let other = rest
                .take()
                .or_else(|| found.next())
                .expect("the counts are equal");
            let length = other.len().min(batch.len() - start);
            let last = &other.columns()[other.columns().len() - carried..];
            let own = batch.columns().iter().map(|one| one.slice(start, length));
            let columns: Vec<ArrayRef> = own
                .chain(last.iter().map(|one| one.slice(0, length)))
                .collect();
            joined.push(ChangeBatch::new(columns, vec![1; length]));
            rest = (length < other.len()).then(|| other.slice(length, other.len() - length));
            start += length;
        }
    }
    Ok(joined)
}
