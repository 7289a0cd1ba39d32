//! The rules for definitions.

use std::collections::BTreeSet;

use super::catalog::Catalog;
use super::measures::Plan;
use super::shape::{SOURCE_ROWS, Shape};
use crate::backend::{StoredColumn, TS, WAS_UPDATED, WINDOW_END, WINDOW_START, check_id};
use crate::error::invalid_definition;
use crate::grid::Grid;
use crate::limits::{COLUMN_NAME_BYTES_MAX, COLUMNS_MAX};
use crate::time::{self, LENGTH_MAX, overlap};
use crate::{ColumnType, Definition, Error, Function, Result, Rollup};

/// What holds whatever the other archives are like, but for cycles.
pub(super) fn check_definition(shape: &Shape, catalog: &Catalog) -> Result<()> {
    let definition = shape.definition();
    check_id("the id of an archive", &definition.id)?;
    check_length("period", definition.period_micros, 1)?;
    check_retention(definition)?;
    check_columns(shape)?;
    if let Ok((rollup, grid)) = shape.rollup() {
        if !definition.columns.is_empty() {
            return invalid_definition("a rollup has aggregations, and no columns of its own");
        }
        check_length("lag", Some(rollup.lag_micros), 0)?;
        check_length("look-back", Some(rollup.look_back_micros), 0)?;
        check_length("reach", rollup.reach_micros, 0)?;
        check_aggregations(rollup)?;
        check_spans(rollup, grid)?;
        check_no_cycle(definition, catalog)?;
    }
    Ok(())
}

pub(super) fn check_retention(definition: &Definition) -> Result<()> {
    if definition.rollup.is_some() && definition.retention_micros.is_some() {
        return invalid_definition("a rollup keeps its rows, and has no retention");
    }
    check_length("retention", definition.retention_micros, 1)
}

fn check_length(what: &str, length: Option<i64>, least: i64) -> Result<()> {
    match length {
        Some(length) if length < least => invalid_definition(format_args!("the {what} can't be 0")),
        Some(length) if length > LENGTH_MAX => {
            invalid_definition(format_args!("the {what} can't be more than 100 years"))
        }
        _ => Ok(()),
    }
}

pub(super) fn check_columns(shape: &Shape) -> Result<()> {
    let columns = &shape.table.columns;
    if columns.len() > COLUMNS_MAX {
        return invalid_definition(format_args!(
            "an archive stores at most {COLUMNS_MAX} columns, and this would have {}",
            columns.len()
        ));
    }
    let is_windowed = shape.table.is_windowed;
    // The standard names of the other kinds are kept free too.
    let mut names: BTreeSet<&str> = match is_windowed {
        true => [TS].into(),
        false => [WINDOW_START, WINDOW_END, WAS_UPDATED].into(),
    };
    let changed = (shape.description.computed.iter()).filter(|own| own.version > 0);
    let stored = columns.iter().map(|own| &own.name);
    for name in stored.chain(changed.map(|own| &own.column.name)) {
        if name.is_empty() || name.len() > COLUMN_NAME_BYTES_MAX || name.contains(char::is_control)
        {
            return invalid_definition(format_args!(
                "a column's name must have 1 to {COLUMN_NAME_BYTES_MAX} bytes and no control \
                 character, unlike {name:?}"
            ));
        }
        if !names.insert(name) {
            return invalid_definition(format_args!(
                "the name \"{name}\" is taken, by a standard column or another one"
            ));
        }
    }
    Ok(())
}

fn check_aggregations(rollup: &Rollup) -> Result<()> {
    if rollup.aggregations.is_empty() {
        return invalid_definition("a rollup needs an aggregation");
    }
    for (place, own) in rollup.aggregations.iter().enumerate() {
        for other in &rollup.aggregations[..place] {
            let is_repeated = (&own.column, own.function) == (&other.column, other.function)
                && (own.function != Function::StateDuration || own.state == other.state);
            if is_repeated || own.name() == other.name() {
                return invalid_definition(format_args!(
                    "the aggregation \"{}\" is given twice",
                    other.name()
                ));
            }
        }
    }
    Ok(())
}

fn check_spans(rollup: &Rollup, grid: Grid) -> Result<()> {
    if rollup.sources.is_empty() {
        return invalid_definition("a rollup needs a source");
    }
    for (place, own) in rollup.sources.iter().enumerate() {
        let refuse =
            |why: &str| invalid_definition(format_args!("source \"{}\" {why}", own.archive));
        if own.span().is_empty() {
            return refuse("has a span that does not end after its start");
        }
        if let Some(edge) = own
            .from
            .into_iter()
            .chain(own.to)
            .find(|&t| grid.floor(t) != t)
        {
            let edge = time::iso(edge);
            return refuse(&format!("has a span that ends inside a bucket, at {edge}"));
        }
        for other in &rollup.sources[..place] {
            if own.archive == other.archive {
                return refuse("is given twice");
            }
            if !overlap(&own.span(), &other.span()).is_empty() {
                return refuse(&format!(
                    "has a span that overlaps that of \"{}\"",
                    other.archive
                ));
            }
        }
    }
    Ok(())
}

fn check_no_cycle(definition: &Definition, catalog: &Catalog) -> Result<()> {
    let (mut waiting, mut seen) = (vec![definition], BTreeSet::new());
    while let Some(reader) = waiting.pop() {
        for source in reader.rollup.iter().flat_map(Rollup::source_ids) {
            if source == definition.id {
                return invalid_definition(format_args!(
                    "rollup \"{source}\" would be its own source, by way of \"{}\"",
                    reader.id
                ));
            }
            if seen.insert(source) {
                waiting.extend(
                    catalog
                        .archives
                        .get(source)
                        .map(|own| own.shape.definition()),
                );
            }
        }
    }
    Ok(())
}

/// Checks that its sources can feed a rollup, and gives the columns that it then has.
pub(super) fn results_of(shape: &Shape, catalog: &Catalog, now: i64) -> Result<Vec<StoredColumn>> {
    let (rollup, grid) = shape.rollup()?;
    let mut results: Option<Vec<StoredColumn>> = None;
    for id in rollup.source_ids() {
        let source = &catalog.activated(id)?.shape;
        let refuse = |why: String| Error::InvalidDefinition(format!("source \"{id}\" {why}"));
        let [own_type, wanted] = [source, shape].map(|own| &own.definition().entity_type);
        if own_type != wanted {
            return Err(refuse(format!(
                "has entities of type \"{own_type}\", not \"{wanted}\""
            )));
        }
        let unfit = match (source.rollup(), source.definition().period_micros, grid) {
            (Ok((finer, own)), ..) if !grid.nests(own, now) => Some(finer.buckets.to_string()),
            (Err(_), Some(period), Grid::Fixed { size, .. }) if size % period != 0 => {
                source.table.is_windowed.then(|| time::spelled(period))
            }
            _ => None,
        };
        if let Some(windows) = unfit {
            let buckets = &rollup.buckets;
            return Err(refuse(format!(
                "has windows of {windows}, which don't add up to {buckets}"
            )));
        }
        let mut columns = vec![StoredColumn::new(SOURCE_ROWS, ColumnType::BigInt)];
        let plan = Plan::new(source, &rollup.aggregations);
        let plan = plan.map_err(|error| refuse(format!("can't feed the rollup: {error}")))?;
        columns.extend(plan.stored_columns());
        let earlier = results.get_or_insert_with(|| columns.clone());
        if let Some((own, other)) = columns
            .iter()
            .zip(earlier)
            .find(|(own, other)| own != other)
        {
            let (name, own, other) = (&own.name, own.column_type, other.column_type);
            return Err(refuse(format!(
                "gives \"{name}\" as {own}, and another as {other}"
            )));
        }
    }
    Ok(results.unwrap_or_default())
}
