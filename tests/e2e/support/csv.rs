//! CSV as PostgreSQL's `COPY` has it: an empty field is NULL, and `""` is an empty string.
//! The `csv` crate reads the two alike.

use std::io::BufRead;

use super::Row;

pub(crate) fn record(row: &Row) -> String {
    let field = |value: &Option<String>| {
        value
            .as_ref()
            .map(|text| format!("\"{}\"", text.replace('"', "\"\"")))
            .unwrap_or_default()
    };
    row.iter().map(field).collect::<Vec<_>>().join(",") + "\n"
}

/// The whole records of `input`. Blank lines are passed over, so a result needs two columns if
/// its first can be NULL.
pub(crate) fn records(input: impl BufRead) -> impl Iterator<Item = Row> {
    let mut bytes = input.bytes().map_while(Result::ok).peekable();
    std::iter::from_fn(move || {
        let mut row = Row::new();
        let mut field: Option<Vec<u8>> = None;
        let mut in_quotes = false;
        loop {
            match bytes.next()? {
                b'"' if in_quotes && bytes.next_if_eq(&b'"').is_some() => {
                    field.get_or_insert_default().push(b'"');
                }
                b'"' => {
                    in_quotes = !in_quotes;
                    field.get_or_insert_default();
                }
                b'\n' if row.is_empty() && field.is_none() => {}
                end @ (b',' | b'\n') if !in_quotes => {
                    row.push(field.take().map(|text| String::from_utf8(text).unwrap()));
                    if end == b'\n' {
                        return Some(row);
                    }
                }
                byte => field.get_or_insert_default().push(byte),
            }
        }
    })
}

#[test]
fn null_differs_from_empty_and_a_torn_record_is_dropped() {
    let text = "a,,\"\",\"x,\"\"y\"\"\nz\"\n\n,\ntorn,";
    let first = vec![
        Some("a".into()),
        None,
        Some(String::new()),
        Some("x,\"y\"\nz".into()),
    ];
    assert_eq!(
        records(record(&first).as_bytes()).next().as_ref(),
        Some(&first)
    );
    assert_eq!(
        records(text.as_bytes()).collect::<Vec<_>>(),
        [first, vec![None, None]]
    );
}
