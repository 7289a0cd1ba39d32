//! Ticks, and what a drop or a crash leaves to do.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use sluicedb_archive::{ComputedState, Repository, physical_name};
use sluicedb_catalog::{Alteration, ColumnRules, Ddl, Name, NewColumn, Table};

use super::types::sql_type;
use super::{Keeper, Open, listed};
use crate::{Error, Result};

const TICK: Duration = Duration::from_secs(30);

impl Keeper {
    /// Removes the archives that have been dropped. Returns a warning if that has to wait.
    pub(crate) fn sweep_if_due(&self) -> Option<String> {
        let open = self.if_open()?;
        // Whoever holds it sweeps afterwards, or else a tick does.
        let _turn = open.defining.try_lock()?;
        let cause = open.sweep(false).err()?;
        Some(format!(
            "a dropped archive's rows will be removed later: {cause}"
        ))
    }
}

impl Open {
    pub(super) async fn keep_up(self: Arc<Self>) {
        loop {
            let open = self.clone();
            // It ends as soon as the runtime cancels what it is waiting for.
            tokio::task::spawn_blocking(move || open.tick())
                .await
                .unwrap_or_default();
            tokio::time::sleep(TICK).await;
        }
    }

    fn tick(self: &Arc<Self>) {
        if let Some(_turn) = self.defining.try_lock() {
            // The next tick tries again.
            self.sweep(true).ok();
        }
        let (mut failures, mut ticks) = (BTreeMap::new(), BTreeMap::new());
        for (table, id) in listed(&self.engine.catalog()) {
            let mut keep_up = || {
                let Some(stored) = self.stored(id)? else {
                    return Ok(());
                };
                stored.call(async |archives, id| archives.settle(&id).await)?;
                let tick = ticks.entry(stored.location());
                let tick =
                    tick.or_insert_with(|| stored.call(async |archives, _| archives.tick().await));
                if let Some((_, error)) = tick.clone()?.into_iter().find(|(own, _)| own == id) {
                    return Err(self.failure(error));
                }
                let turn = self.defining.try_lock();
                turn.map_or(Ok(()), |_turn| self.follow_columns(table.id))
            };
            failures.extend(
                keep_up()
                    .err()
                    .map(|error| (id.to_owned(), error.to_string())),
            );
        }
        *self.failures.lock() = failures;
    }

    /// The caller holds `defining`. Without `retries`, what has failed before is left to a tick.
    fn sweep(self: &Arc<Self>, retries: bool) -> Result<()> {
        let catalog = self.engine.catalog();
        let orphans = self
            .ledger
            .lock()
            .ids()
            .count()
            .saturating_sub(listed(&catalog).count());
        if orphans == 0 || (!retries && *self.unswept.lock() == orphans) {
            return Ok(());
        }
        // A commit that failed to sync may list one of them after the next start.
        self.engine.check_health().map_err(Error::of_engine)?;
        let mut waiting: Vec<String> = self.ledger.lock().ids().map(str::to_owned).collect();
        waiting.retain(|own| listed(&catalog).all(|(_, id)| id != own));
        // A source can go only after its rollups.
        loop {
            let (before, mut outcome) = (waiting.len(), Ok(()));
            waiting.retain(|id| {
                self.remove(id)
                    .map_err(|error| outcome = Err(error))
                    .is_err()
            });
            if waiting.is_empty() || waiting.len() == before {
                *self.unswept.lock() = waiting.len();
                return outcome;
            }
        }
    }

    fn remove(self: &Arc<Self>, id: &str) -> Result<()> {
        if let Some(stored) = self.stored(id)? {
            stored.call(async |archives, id| archives.delete_archive(&id).await)?;
        }
        self.ledger.lock().change(|all| drop(all.remove(id)))
    }

    /// A change of computed columns that a crash has cut short ends in the backend alone. This lets
    /// the catalog follow. The caller holds `defining`.
    fn follow_columns(self: &Arc<Self>, id: u32) -> Result<()> {
        let catalog = self.engine.catalog();
        let Some((table, id)) = listed(&catalog).find(|(table, _)| table.id == id) else {
            return Ok(());
        };
        let alterations = self.differences(table, id)?;
        if alterations.is_empty() {
            return Ok(());
        }
        let mut transaction = self.engine.begin().map_err(Error::of_engine)?;
        let alter = Ddl::Alter {
            kind: table.object_kind(),
            name: Name {
                namespace: Some(table.namespace.clone()),
                name: table.name.clone(),
            },
            if_exists: true,
            alterations,
        };
        if transaction.catalog().tables.get(&table.id) == Some(table) {
            transaction.define(alter).map_err(Error::of_engine)?;
        }
        transaction.commit().map(drop).map_err(Error::of_engine)
    }

    fn differences(self: &Arc<Self>, table: &Table, id: &str) -> Result<Vec<Alteration>> {
        let Some(stored) = self.stored(id)? else {
            return Ok(Vec::new());
        };
        let mut computed = stored
            .call(async |archives, id| archives.status(&id).await)?
            .computed;
        computed.retain(|own| own.state == ComputedState::Active);
        let set = |name: &str, own: sluicedb_archive::ComputedColumn| {
            Alteration::SetComputed(NewColumn {
                name: name.to_owned(),
                column_type: sql_type(&own.result_type.to_arrow()),
                rules: ColumnRules {
                    formula: Some(own.formula),
                    ..ColumnRules::default()
                },
                dictionary: None,
            })
        };
        let mut alterations = Vec::new();
        for (column, rules) in table.columns.iter().zip(&table.rules) {
            let Some(formula) = rules.formula.clone() else {
                continue;
            };
            let name = physical_name(&column.name);
            let Some(own) = computed
                .extract_if(.., |own| own.column.name == name)
                .next()
            else {
                alterations.push(Alteration::DropComputed(column.name.clone()));
                continue;
            };
            let listed = stored.call(async move |archives, id| {
                archives.normalize_computed_formula(&id, &formula).await
            })?;
            alterations
                .extend((listed != own.column.formula).then(|| set(&column.name, own.column)));
        }
        alterations.extend(
            computed
                .into_iter()
                .map(|own| set(&own.column.name.clone(), own.column)),
        );
        Ok(alterations)
    }
}
