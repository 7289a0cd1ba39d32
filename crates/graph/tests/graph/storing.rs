use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sluicedb_graph::*;

use crate::support::*;

/// A sealed graph and its schedule in format 1. Later versions must still read this file.
const FORMAT_1: &str = include_str!("format-1.json");

fn sample() -> (Sealed, Schedule) {
    let table = |id| {
        seal(build(
            id + 3,
            over(op("")).with_max_parallelism(4),
            &view(id),
        ))
    };
    let (first, second) = (table(1), table(2));
    let proto = revenue("filter", "c", "select")
        .with_max_parallelism(4)
        .with_parallelism(Some(2));
    let job = with_columns(view(9), &[1]).with_distribution_key([0]);
    let sealed = attach(build(10, proto, &job), &[&first, &second]).unwrap();
    let schedule = Schedule::new(3, [&first, &second, &sealed]).unwrap();
    (sealed, schedule)
}

fn stored(part: usize) -> Value {
    serde_json::from_str::<Value>(FORMAT_1).unwrap()[part].take()
}

#[test]
fn format_1_is_read_and_written() {
    assert_eq!(
        serde_json::from_str::<(Sealed, Schedule)>(FORMAT_1).unwrap(),
        sample()
    );
    assert_eq!(json!(sample()), json!([stored(0), stored(1)]));
}

#[test]
fn it_survives_inside_a_tagged_enum() {
    // Serde buffers such content, and then cannot read numbers that JSON turned into map keys.
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    #[serde(tag = "type")]
    enum Entry {
        View { plan: (Sealed, Schedule) },
    }
    let entry = Entry::View { plan: sample() };
    assert_eq!(
        serde_json::from_str::<Entry>(&json!(entry).to_string()).unwrap(),
        entry
    );
}

fn damaged<T: DeserializeOwned>(
    mut stored: Value,
    pointer: &str,
    value: Value,
) -> serde_json::Result<T> {
    *stored.pointer_mut(pointer).unwrap() = value;
    serde_json::from_value(stored)
}

#[test]
fn a_damaged_graph_is_refused() {
    let join = |rest: &str| format!("/graph/fragments/2/nodes/{rest}");
    for (pointer, value, expected) in [
        ("/graph/format".into(), json!(2), "format 2"),
        (
            "/graph/fragments/1/id".into(),
            json!(10),
            "fragment id 10 is used twice",
        ),
        (
            "/graph/fragments/0/nodes".into(),
            json!([]),
            "exactly one root",
        ),
        (
            join("0/step/receive/upstream"),
            json!(11),
            "two edges from fragment 11 to fragment 12",
        ),
        (
            join("0/step/receive/upstream"),
            json!(13),
            "fragment 12 feeds itself",
        ),
        (
            join("0/step/receive/upstream"),
            json!(12),
            "fragment 12 feeds itself",
        ),
        (join("0/step/receive/upstream"), json!(99), "does not exist"),
        (
            join("0/step/receive/downstream"),
            json!(13),
            "meant for another",
        ),
        (
            join("0/step/receive/exchange/key_columns"),
            json!([]),
            "without key columns",
        ),
        (
            join("0/step"),
            json!("pass_through"),
            "wrong number of inputs",
        ),
        (join("2/inputs"), json!([0, 0]), "not a tree"),
        (join("2/inputs"), json!([0, 7]), "not a tree"),
        (join("2/inputs"), json!([0]), "exactly one root"),
        (
            join("2/step/operator/state_tables/0/id"),
            json!(16),
            "table id 16 is used twice",
        ),
        (
            "/distributions/3/1".into(),
            json!(4),
            "receives a simple edge",
        ),
        ("/distributions/2/1".into(), json!(0), "from 1 to 32768"),
        (
            "/distributions/2/0".into(),
            json!(99),
            "one distribution for each fragment",
        ),
        (
            "/upstream_edges/0/edge/downstream".into(),
            json!(99),
            "one upstream edge for each scan",
        ),
    ] {
        let message = message(damaged::<Sealed>(stored(0), &pointer, value));
        assert!(message.contains(expected), "{pointer}: {message}");
    }
}

#[test]
fn a_damaged_proto_is_refused_when_it_is_built() {
    let proto = json!(revenue("filter", "c", "select"));
    for (pointer, value, expected) in [
        (
            "0/step/receive/upstream",
            1,
            Error::DuplicateEdge(FragmentId(1), FragmentId(2)),
        ),
        ("0/step/receive/upstream", 3, Error::Cycle(FragmentId(2))),
        (
            "2/step/operator/state_tables/0/id",
            2,
            Error::DuplicateTable(TableId(2)),
        ),
    ] {
        let proto = damaged(
            proto.clone(),
            &format!("/fragments/2/nodes/{pointer}"),
            json!(value),
        );
        assert_eq!(try_build(10, proto.unwrap(), &view(9)), Err(expected));
    }
}

#[test]
fn a_damaged_schedule_is_refused() {
    for (pointer, value, expected) in [
        ("/format", json!(0), "format 0"),
        ("/workers", json!(2), "on one of the workers"),
        ("/fragments/0/1", json!([0, 1]), "on one of the workers"),
        ("/fragments/0/1", json!([2, 2, 1, 0]), "placed differently"),
        ("/fragments/0/0/follows", json!([99]), "does not exist"),
    ] {
        let message = message(damaged::<Schedule>(stored(1), pointer, value));
        assert!(message.contains(expected), "{pointer}: {message}");
    }
}

fn number_pointers(value: &Value, pointer: String) -> Vec<String> {
    let below = |key: String, child| number_pointers(child, format!("{pointer}/{key}"));
    match value {
        Value::Number(_) => vec![pointer],
        Value::Array(items) => items
            .iter()
            .enumerate()
            .flat_map(|(i, v)| below(i.to_string(), v))
            .collect(),
        Value::Object(fields) => fields
            .iter()
            .flat_map(|(k, v)| below(k.clone(), v))
            .collect(),
        _ => Vec::new(),
    }
}

#[test]
fn whatever_is_accepted_after_damage_to_one_number_is_usable() {
    let whole = json!([stored(0), stored(1)]);
    let (mut accepted, mut refused) = (0, 0);
    for pointer in number_pointers(&whole, String::new()) {
        for number in [0, 1, 3, 12, 13, u32::MAX] {
            let Ok((sealed, schedule)) =
                damaged::<(Sealed, Schedule)>(whole.clone(), &pointer, json!(number))
            else {
                refused += 1;
                continue;
            };
            accepted += 1;
            assert_eq!(sealed.to_string().matches("Fragment").count(), 4);
            assert_eq!(schedule.rescale(2).unwrap().placements().count(), 6);
            let fit = sealed
                .graph()
                .clone()
                .fit_internal_table_ids(&sealed, String::clone);
            assert_eq!(fit.unwrap().kept.len(), 3);
        }
    }
    assert!(
        accepted > 100 && refused > 100,
        "{accepted} accepted, {refused} refused"
    );
}
