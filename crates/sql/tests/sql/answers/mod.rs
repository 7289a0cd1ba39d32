//! Compares answers with those of a real PostgreSQL.

mod model;
mod random;

use postgres::{Client, NoTls, SimpleQueryMessage};
use sluicedb_harness::{Postgres, seed};
use sluicedb_sql::{Error, Planner, Script};

use crate::fixture::{Rows, answer_with, as_text, tables, view};

const RANDOM_QUERIES: usize = 100;

type Answer = Result<(Vec<String>, Rows), String>;

#[test]
fn answers_are_those_of_postgresql() {
    if !Postgres::available() {
        return;
    }
    let server = Postgres::start();
    let mut client = Client::connect(&server.url(), NoTls).unwrap();
    load(&mut client);

    let mut differences = Vec::new();
    let mut compare = |kind: &str, sql: &str, ours: Answer, theirs: &Answer| {
        let (ours, theirs) = (normal(sql, ours), normal(sql, theirs.clone()));
        if ours != theirs || theirs.is_err() {
            differences.push(format!(
                "{kind} {sql}\n  ours:   {ours:?}\n  theirs: {theirs:?}"
            ));
        }
    };
    // DataFusion plans differently for one partition, so the two take turns.
    let mut planners = [Planner::new(256 << 20, 1), Planner::new(256 << 20, 3)];
    let mut one_off = |sql: &str| {
        planners.reverse();
        answer_with(&planners[0], tables(), sql).map_err(|error| error.to_string())
    };
    let mut generator = random::Generator::new(seed(1));
    let generated = (0..RANDOM_QUERIES).map(|_| generator.query(3));
    let written = [
        include_str!("views.sql"),
        include_str!("nested.sql"),
        include_str!("reports.sql"),
    ];
    for sql in written.into_iter().flat_map(statements).chain(generated) {
        let theirs = ask(&mut client, &sql);
        compare("view", &sql, as_view(&sql), &theirs);
        compare("query", &sql, one_off(&sql), &theirs);
    }
    for [ours, theirs] in statements(include_str!("time_windows.sql")).as_chunks().0 {
        let theirs = ask(&mut client, theirs);
        compare("view", ours, as_view(ours), &theirs);
        compare("query", ours, one_off(ours), &theirs);
    }
    for sql in statements(include_str!("late.sql")) {
        compare("view", &sql, as_view(&sql), &ask(&mut client, &sql));
    }
    let (mut nested, mut refused) = (random::Generator::new(seed(1)), 0);
    nested.nested = true;
    let cases =
        std::env::var("SLUICEDB_CASES").map_or(2 * RANDOM_QUERIES, |own| own.parse().unwrap());
    for sql in (0..cases).map(|_| nested.query(2)) {
        match view(&sql) {
            Err(Error::Unsupported { .. } | Error::TooLarge(_)) => refused += 1,
            _ => match ask(&mut client, &sql) {
                // An aggregate of only outer columns has landed where its query can't have one.
                Err(theirs) if theirs.contains("E42803") => {
                    refused += 1;
                    for ours in [as_view(&sql), one_off(&sql)] {
                        assert!(ours.is_err_and(|own| own.contains("aggregate")), "{sql}");
                    }
                }
                theirs => {
                    compare("view", &sql, as_view(&sql), &theirs);
                    compare("query", &sql, one_off(&sql), &theirs);
                }
            },
        }
    }
    println!("{refused} of {cases} nested queries were refused");
    assert!(refused < cases / 10);
    generator.one_off = true;
    let generated = (0..RANDOM_QUERIES)
        .map(|_| format!("SELECT * FROM ({}) s ORDER BY 1, 2", generator.query(2)));
    for sql in statements(include_str!("queries.sql"))
        .into_iter()
        .chain(generated)
    {
        compare("query", &sql, one_off(&sql), &ask(&mut client, &sql));
    }
    for sql in statements(include_str!("faults.sql")) {
        let answers = [one_off(&sql), as_view(&sql), ask(&mut client, &sql)];
        let is_clean =
            |message: &String| !message.contains("internal") && !message.contains('\u{1f}');
        if !answers
            .iter()
            .all(|answer| answer.as_ref().is_err_and(is_clean))
        {
            differences.push(format!("fault {sql}\n  {answers:?}"));
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

fn statements(text: &str) -> Vec<String> {
    let mut script = Script::new();
    script.push(text);
    let statements: Vec<_> = std::iter::from_fn(|| script.finish()).collect();
    assert_eq!(statements.len(), text.matches(";\n").count());
    statements
        .iter()
        .map(|statement| statement.text().to_owned())
        .collect()
}

fn load(client: &mut Client) {
    client.batch_execute("CREATE SCHEMA shop").unwrap();
    for (relation, arrays) in &tables().0 {
        let name = format!("{}.\"{}\"", relation.namespace, relation.name);
        let columns = relation
            .columns
            .iter()
            .map(|c| format!("\"{}\" {}", c.name, c.column_type));
        let mut sql = format!(
            "CREATE TABLE {name} ({});",
            columns.collect::<Vec<_>>().join(", ")
        );
        for row in as_text(arrays, arrays[0].len()) {
            let values = row
                .into_iter()
                .map(|v| v.map_or("NULL".to_owned(), |text| format!("'{text}'")));
            sql += &format!(
                "INSERT INTO {name} VALUES ({});",
                values.collect::<Vec<_>>().join(", ")
            );
        }
        client.batch_execute(&sql).unwrap();
    }
}

fn ask(client: &mut Client, sql: &str) -> Answer {
    let (mut names, mut rows) = (Vec::new(), Vec::new());
    for message in client
        .simple_query(sql)
        .map_err(|error| format!("{error:?}"))?
    {
        match message {
            SimpleQueryMessage::RowDescription(columns) => {
                names = columns
                    .iter()
                    .map(|column| column.name().to_owned())
                    .collect();
            }
            SimpleQueryMessage::Row(row) => {
                rows.push(
                    (0..row.len())
                        .map(|i| row.get(i).map(str::to_owned))
                        .collect(),
                );
            }
            _ => {}
        }
    }
    Ok((names, rows))
}

fn as_view(sql: &str) -> Answer {
    let view = view(sql).map_err(|error| error.to_string())?;
    let batch = model::compute(&view.plan)?;
    let names = view.columns.into_iter().map(|column| column.name).collect();
    Ok((names, as_text(batch.columns(), batch.len())))
}

/// Sorts rows that have no order, and evens out how booleans and the scale of numbers are written.
fn normal(sql: &str, answer: Answer) -> Answer {
    let (names, mut rows) = answer?;
    for text in rows.iter_mut().flatten().flatten() {
        if let Ok(number) = text.parse::<f64>() {
            *text = format!("{number:.9}").trim_end_matches('0').to_owned();
        } else if text == "true" || text == "false" {
            text.truncate(1);
        }
    }
    let is_ordered = sql
        .rsplit_once("ORDER BY")
        .is_some_and(|(_, rest)| rest.matches('(').count() == rest.matches(')').count());
    if !is_ordered {
        rows.sort();
    }
    Ok((names, rows))
}
