//! Computed columns: adding, changing, removing and backfilling them.

use std::ops::Range;

use arrow_array::RecordBatch;

use super::edit::Edit;
use super::formulas::normalized;
use super::rules::check_columns;
use super::shape::{Shape, versioned};
use super::{Archives, PATIENCE_SECONDS, Patience};
use crate::backend::{Change, Keys, Scan, Selection, StoredColumn, WriteMode};
use crate::error::{invalid_definition, not_allowed};
use crate::time::ALWAYS;
use crate::{ComputedColumn, ComputedState, ComputedStatus, Error, Result, physical_name};

/// Inserts wait while a page is backfilled.
const PAGE_ROWS: usize = 65_536;

impl Archives {
    /// Adds a computed column and backfills it. If this is cut short, a tick finishes it.
    pub async fn add_computed_column(&self, archive: &str, column: &ComputedColumn) -> Result<()> {
        let name = physical_name(&column.name);
        self.edit(|edit| {
            edit.add_computed(archive, column)?;
            edit.start_backfill(archive, &name)
        })
        .await?;
        self.continue_backfill(archive, &name, PATIENCE_SECONDS)
            .await
    }

    /// Changes a formula and backfills it, in the same way. Readers see the old values until then.
    pub async fn change_formula(&self, archive: &str, column: &str, formula: &str) -> Result<()> {
        let name = physical_name(column);
        self.edit(|edit| {
            edit.add_version(archive, &name, formula)?;
            edit.start_backfill(archive, &name)
        })
        .await?;
        self.continue_backfill(archive, &name, PATIENCE_SECONDS)
            .await
    }

    /// Removes a computed column, if it is there. It is refused while a formula or a rollup uses it.
    pub async fn remove_computed_column(&self, archive: &str, column: &str) -> Result<()> {
        let name = physical_name(column);
        self.edit(|edit| {
            let shape = edit.catalog.get(archive)?.shape.clone();
            let Ok(own) = computed(&shape, &name) else {
                return Ok(());
            };
            edit.check_no_formula_uses(&shape, &name)?;
            if let Some(rollup) =
                (edit.catalog.dependents(archive)).find(|r| reads(&r.shape, &name))
            {
                return Err(Error::InUse(name.clone(), rollup.id().to_owned()));
            }
            edit.drop_next_version(archive, &name)?;
            edit.drop_version(archive, &name, own.version);
            edit.describe(archive, |own| {
                own.computed.retain(|c| c.column.name != name)
            })?;
            Ok(())
        })
        .await
    }

    pub(super) async fn validate(&self, id: &str, columns: &[ComputedColumn]) -> Result<()> {
        let mut description = self.catalog().await?.get(id)?.shape.description.clone();
        description.computed = columns.iter().map(pending).collect();
        let shape = Shape::new(description)?;
        check_columns(&shape)?;
        shape.compiled(self.backend.formulas()).map(drop)
    }

    /// Goes on with a backfill that has been started, to its end.
    pub(super) async fn continue_backfill(
        &self,
        id: &str,
        name: &str,
        patience_seconds: u64,
    ) -> Result<()> {
        let outcome = self.backfill_pages(id, name, patience_seconds).await;
        if let Err(Error::Storage(_) | Error::Damaged(_)) = outcome {
            let failure = self.edit(|edit| {
                if edit.progress(id)?.backfills.contains_key(name) {
                    edit.drop_next_version(id, name)?;
                    edit.change_computed(id, name, |own| {
                        if own.state != ComputedState::Active {
                            own.state = ComputedState::Failed;
                        }
                    })?;
                }
                Ok(())
            });
            // If the note fails too, the backfill goes on at a later tick.
            failure.await.ok();
        }
        outcome
    }

    async fn backfill_pages(&self, id: &str, name: &str, patience_seconds: u64) -> Result<()> {
        let (mut page_rows, mut patience) = (PAGE_ROWS, Patience::new(patience_seconds));
        loop {
            let mut edit = self.begin().await?;
            let archive = edit.catalog.activated(id)?.clone();
            let shape = &archive.shape;
            let own = computed(shape, name)?;
            let Some(&from) = archive.progress.backfills.get(name) else {
                return Ok(());
            };
            let (rows, next) = self.page(shape, from, page_rows).await?;
            if rows.num_rows() > 0 {
                let version = own.version + u32::from(own.next_formula.is_some());
                let stored = versioned(name, version);
                let mut columns = rows.columns().to_vec();
                for formula in shape.compiled(edit.formulas)? {
                    if shape.table.columns[formula.output].name == stored {
                        formula.fill(&mut columns, edit.now)?;
                    }
                }
                let rows = RecordBatch::try_new(rows.schema(), columns)?;
                (edit.changes).push(Change::Write(shape.table.clone(), rows, WriteMode::Replace));
            }
            match next {
                Some(next) => drop(edit.progress(id)?.backfills.insert(name.to_owned(), next)),
                None => {
                    let first = self.backend.earliest(&shape.table, ALWAYS).await?;
                    let last = self.backend.newest(&shape.table).await?;
                    edit.show(
                        id,
                        own,
                        first.zip(last).map(|(first, last)| first..last + 1),
                    )?;
                }
            }
            // A page must be done between the commits of other processes.
            match patience.with(self.commit(edit).await).await? {
                true => {
                    (page_rows, patience) = (
                        PAGE_ROWS.min(2 * page_rows),
                        Patience::new(patience_seconds),
                    )
                }
                false => page_rows = (page_rows / 4).max(1),
            }
        }
    }

    /// All rows of the next times, and the time after those if there may be more.
    async fn page(
        &self,
        shape: &Shape,
        from: i64,
        count: usize,
    ) -> Result<(RecordBatch, Option<i64>)> {
        let scan = |starts: Range<i64>, limit: Option<usize>| Scan {
            selection: Selection::new(shape.table.clone(), starts),
            columns: shape.table.names(),
            is_ordered: true,
            limit,
        };
        let rows = self.collect(scan(from..ALWAYS.end, Some(count))).await?;
        let times = Keys::of(&rows).starts;
        let Some(&last) = times.get(count - 1) else {
            return Ok((rows, None));
        };
        Ok(match times.partition_point(|&own| own < last) {
            0 => (
                self.collect(scan(last..last + 1, None)).await?,
                Some(last + 1),
            ),
            whole => (rows.slice(0, whole), Some(last)),
        })
    }
}

fn pending(column: &ComputedColumn) -> ComputedStatus {
    ComputedStatus {
        column: ComputedColumn {
            name: physical_name(&column.name),
            ..column.clone()
        },
        state: ComputedState::Pending,
        version: 0,
        next_formula: None,
    }
}

fn computed<'a>(shape: &'a Shape, name: &str) -> Result<&'a ComputedStatus> {
    let found = (shape.description.computed.iter()).find(|own| own.column.name == name);
    match found {
        None if shape.column(name).is_ok() => {
            not_allowed(format_args!("\"{name}\" is not computed"))
        }
        found => found.ok_or_else(|| Error::UnknownColumn(name.to_owned())),
    }
}

fn reads(rollup: &Shape, column: &str) -> bool {
    (rollup.rollup()).is_ok_and(|(own, _)| own.aggregations.iter().any(|a| a.column == column))
}

impl Edit<'_> {
    pub(super) fn add_computed(&mut self, id: &str, column: &ComputedColumn) -> Result<()> {
        let shape = self.catalog.activated(id)?.shape.clone();
        let mut new = pending(column);
        let name = new.column.name.clone();
        new.column.formula = self.settled_formula(&shape, &name, &column.formula)?;
        match computed(&shape, &name) {
            Ok(own) if own.column == new.column => return Ok(()),
            Ok(_) => return invalid_definition(format_args!("column \"{name}\" already exists")),
            Err(_) => {}
        }
        let shape = self.describe(id, |own| own.computed.push(new))?;
        self.add_storage(&shape, StoredColumn::new(name, column.result_type))
    }

    pub(super) fn add_version(&mut self, id: &str, name: &str, formula: &str) -> Result<()> {
        let shape = self.catalog.activated(id)?.shape.clone();
        let own = computed(&shape, name)?;
        let formula = self.settled_formula(&shape, name, formula)?;
        if own.next_formula.as_ref() == Some(&formula) {
            return Ok(());
        } else if own.column.formula == formula {
            return match own.next_formula {
                Some(_) => self.drop_next_version(id, name),
                None => Ok(()),
            };
        }
        self.check_no_formula_uses(&shape, name)?;
        self.drop_next_version(id, name)?;
        self.change_computed(id, name, |own| own.next_formula = Some(formula))?;
        let column = StoredColumn::new(versioned(name, own.version + 1), own.column.result_type);
        self.add_storage(&self.catalog.get(id)?.shape.clone(), column)
    }

    pub(super) fn start_backfill(&mut self, id: &str, name: &str) -> Result<()> {
        let shape = self.catalog.activated(id)?.shape.clone();
        let own = computed(&shape, name)?;
        if own.state != ComputedState::Active {
            self.change_computed(id, name, |own| own.state = ComputedState::Backfilling)?;
        } else if own.next_formula.is_none() {
            return Ok(());
        }
        let backfills = &mut self.progress(id)?.backfills;
        backfills.entry(name.to_owned()).or_insert(ALWAYS.start);
        Ok(())
    }

    /// Normalises a formula, which must not rest on values that are still to change.
    fn settled_formula(&self, shape: &Shape, name: &str, formula: &str) -> Result<String> {
        let (text, used) = normalized(shape, self.formulas, name, formula)?;
        for other in used.iter().filter(|other| *other != name) {
            if let Ok(own) = computed(shape, other)
                && (own.state != ComputedState::Active || own.next_formula.is_some())
            {
                let reason = format!("\"{other}\" has yet to be backfilled");
                return Err(Error::InvalidFormula(name.to_owned(), reason));
            }
        }
        Ok(text)
    }

    fn check_no_formula_uses(&self, shape: &Shape, name: &str) -> Result<()> {
        for other in (shape.description.computed.iter()).filter(|own| own.column.name != name) {
            let user = &other.column.name;
            for formula in other.next_formula.iter().chain([&other.column.formula]) {
                if normalized(shape, self.formulas, user, formula)?
                    .1
                    .contains(name)
                {
                    return Err(Error::InUse(name.to_owned(), user.clone()));
                }
            }
        }
        Ok(())
    }

    fn add_storage(&mut self, shape: &Shape, column: StoredColumn) -> Result<()> {
        check_columns(shape)?;
        shape.compiled(self.formulas)?;
        (self.changes).push(Change::AddColumn(shape.table.name.clone(), column));
        Ok(())
    }

    /// Ends a backfill. `times` are those of all rows.
    fn show(&mut self, id: &str, own: &ComputedStatus, times: Option<Range<i64>>) -> Result<()> {
        let name = &own.column.name;
        self.progress(id)?.backfills.remove(name);
        if own.next_formula.is_some() {
            self.drop_version(id, name, own.version);
            self.outdate_with(id, |rollup, grid| {
                let times = times.iter().filter(|_| reads(rollup, name));
                times.map(|own| grid.widen(own)).collect()
            })?;
        }
        self.change_computed(id, name, |own| {
            own.state = ComputedState::Active;
            if let Some(formula) = own.next_formula.take() {
                own.column.formula = formula;
                own.version += 1;
            }
        })
    }

    /// Also ends any backfill of the column.
    fn drop_next_version(&mut self, id: &str, name: &str) -> Result<()> {
        let own = computed(&self.catalog.get(id)?.shape, name)?.clone();
        if own.next_formula.is_some() {
            self.drop_version(id, name, own.version + 1);
        }
        self.progress(id)?.backfills.remove(name);
        self.change_computed(id, name, |own| own.next_formula = None)
    }

    fn drop_version(&mut self, id: &str, name: &str, version: u32) {
        (self.changes).push(Change::DropColumn(id.to_owned(), versioned(name, version)));
    }

    fn change_computed(
        &mut self,
        id: &str,
        name: &str,
        change: impl FnOnce(&mut ComputedStatus),
    ) -> Result<()> {
        self.describe(id, |description| {
            if let Some(own) = description
                .computed
                .iter_mut()
                .find(|c| c.column.name == name)
            {
                change(own);
            }
        })?;
        Ok(())
    }
}
