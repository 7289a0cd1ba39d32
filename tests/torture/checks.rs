//! Compares a database with its model. All expected rows are worked out here, without SQL.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use crate::life::Client;
use crate::model::{GROUPS, Model, OBJECTS, grouped};

pub(crate) enum Failure {
    /// An error, which a fault may excuse.
    Refused(String),
    /// A wrong answer, which nothing does.
    Wrong(String),
}

impl From<String> for Failure {
    fn from(cause: String) -> Self {
        Self::Refused(cause)
    }
}

type Result<T = ()> = std::result::Result<T, Failure>;
type Rows = Vec<Vec<i64>>;

pub(crate) fn compare(what: &str, found: &Rows, expected: &Rows) -> Result {
    match found == expected {
        true => Ok(()),
        false => Err(Failure::Wrong(format!(
            "{what} has\n{found:?}\nin place of\n{expected:?}"
        ))),
    }
}

fn parse<'a>(cells: impl Iterator<Item = &'a str>, what: &str) -> Result<Vec<i64>> {
    let number = |cell: &str| {
        cell.parse()
            .map_err(|_| Failure::Wrong(format!("{what} has {cell:?} for a number")))
    };
    cells.map(number).collect()
}

/// In order.
fn numbers(client: &mut impl Client, query: &str) -> Result<Rows> {
    let rows = client
        .run(query)
        .map_err(|cause| format!("{cause}\nin: {query}"))?;
    let rows = rows
        .iter()
        .map(|row| parse(row.iter().map(String::as_str), query));
    let mut rows = rows.collect::<Result<Rows>>()?;
    rows.sort();
    Ok(rows)
}

pub(crate) fn read_model(client: &mut impl Client) -> Result<Model> {
    let kinds = ["tables", "views", "sources", "sinks", "indexes"];
    let names = kinds
        .map(|own| format!("SELECT name FROM system.{own}"))
        .join(" UNION ALL ");
    let names = client.run(&names)?.into_iter().flatten();
    let mut model = Model {
        objects: names
            .filter(|name| OBJECTS.iter().any(|own| own.0 == name))
            .collect(),
        ..Model::default()
    };
    let objects = model.objects.clone();
    let mut read = |object: &str, columns: &str| match objects.contains(object) {
        true => numbers(client, &format!("SELECT {columns} FROM {object}")),
        false => Ok(Rows::new()),
    };
    for row in read("items", "id, grp, amount, length(pad)")? {
        model.items.insert(row[0], [row[1], row[2], row[3]]);
    }
    for row in read("marks", "count(*), coalesce(sum(n), 0)")? {
        model.marks = [row[0], row[1]];
    }
    for row in read("meters", "entity, extract(epoch FROM ts)::bigint, kwh")? {
        if model.points.insert([row[0], row[1]], row[2]).is_some() {
            return Err(Failure::Wrong(format!("the archive has {row:?} twice")));
        }
    }
    if objects.contains("scaled") {
        // It may have no rows.
        let definition = client.run("SELECT substring(definition FROM '([0-9]+) AS factor') FROM system.views WHERE name = 'scaled'")?;
        model.factor = parse(
            definition.iter().flatten().map(String::as_str),
            "the view scaled",
        )?[0];
    }
    Ok(model)
}

fn lines(feed: &[i64]) -> Rows {
    (0..).zip(feed).map(|(n, &item)| vec![n, item]).collect()
}

pub(crate) fn check_views(client: &mut impl Client, model: &Model, feed: &[i64]) -> Result {
    let (items, totals) = (&model.items, model.totals());
    let fed = (0..)
        .zip(feed)
        .filter_map(|(n, item)| Some((items.get(item)?[0], n)));
    let scaled = (0..GROUPS).filter_map(|group| {
        let most = items
            .values()
            .filter(|own| own[0] == group)
            .map(|own| own[1])
            .max()?;
        Some(vec![group, model.factor, most * model.factor])
    });
    let yearly = grouped(model.points.iter().map(|(&[meter, _], &kwh)| (meter, kwh)));
    let positive = items
        .iter()
        .filter(|(_, own)| own[1] > 0)
        .map(|(&id, _)| vec![id]);
    let expected: [(&str, &str, Rows); 8] = [
        ("at_once", "* FROM at_once", totals.clone()),
        ("later", "* FROM later", totals.clone()),
        ("fed", "* FROM fed", grouped(fed)),
        ("scaled", "* FROM scaled", scaled.collect()),
        (
            "above",
            "* FROM above WHERE most IS NOT NULL",
            totals
                .iter()
                .map(|own| vec![own[2]])
                .max()
                .into_iter()
                .collect(),
        ),
        (
            "by_amount",
            "id FROM items WHERE amount > 0",
            positive.collect(),
        ),
        (
            "yearly",
            "entity, kwh_sum::bigint FROM yearly",
            yearly.iter().map(|own| vec![own[0], own[2]]).collect(),
        ),
        (
            "recorder",
            "extract(epoch FROM ts)::bigint, item FROM history",
            lines(feed),
        ),
    ];
    for (name, query, rows) in expected.iter().filter(|own| model.has(own.0)) {
        compare(
            &format!("the view or archive of {name}"),
            &numbers(client, &format!("SELECT {query}"))?,
            rows,
        )?;
    }
    Ok(())
}

pub(crate) fn check_sinks(out: &Path, model: &Model, feed: &[i64]) -> Result {
    for (name, expected) in [("changes", model.totals()), ("lines", lines(feed))] {
        if model.has(name) {
            compare(
                &format!("the sink {name}"),
                &replay(&out.join(name))?,
                &expected,
            )?;
        }
    }
    Ok(())
}

/// What the files of a sink add up to. No version may be in two files, and no row go that is not there.
fn replay(folder: &Path) -> Result<Rows> {
    let unreadable = |cause| Failure::Wrong(format!("the sink in {}: {cause}", folder.display()));
    let mut files: Vec<_> = fs::read_dir(folder)
        .map_err(unreadable)?
        .flatten()
        .map(|own| own.file_name())
        .collect();
    files.retain(|own| !own.to_string_lossy().starts_with('.'));
    files.sort();
    let (mut copies, mut last) = (BTreeMap::new(), 0);
    for file in files {
        let (what, before) = (format!("the sink's file {}", file.display()), last);
        for line in fs::read_to_string(folder.join(file))
            .map_err(unreadable)?
            .lines()
            .skip(1)
        {
            let mut change = parse(line.split(','), &what)?;
            let count = copies
                .entry(change.split_off(change.len().min(2)))
                .or_insert(0);
            *count += change.get(1).unwrap_or(&0);
            last = change[0];
            if last <= before || !(0..=1).contains(count) {
                return Err(Failure::Wrong(format!("{what} repeats a change: {line}")));
            }
        }
    }
    Ok(copies
        .into_iter()
        .filter(|(_, count)| *count > 0)
        .map(|(row, _)| row)
        .collect())
}
