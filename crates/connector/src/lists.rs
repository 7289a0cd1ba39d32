//! Options that list names, as in `tables = 'orders, "order lines"'`.

use sluicedb_rows::ColumnType;

/// The parts of a name such as `sales.orders`.
pub type Path = Vec<String>;

type Parsed<T> = Result<T, String>;

pub(crate) fn paths(mut text: &str) -> Parsed<Vec<Path>> {
    let mut paths = Vec::new();
    loop {
        paths.push(take_path(&mut text)?);
        match text.strip_prefix(',') {
            Some(rest) => text = rest,
            None if text.is_empty() => return Ok(paths),
            None => return Err(format!("expected a comma before \"{text}\"")),
        }
    }
}

pub(crate) fn typed_columns(mut text: &str) -> Parsed<Vec<(Path, ColumnType)>> {
    const SHAPE: &str = "write each column as TABLE.COLUMN TYPE";
    let mut columns: Vec<(Path, ColumnType)> = Vec::new();
    loop {
        let path = take_path(&mut text)?;
        if let [table] = &path[..] {
            return Err(format!("expected a dot after \"{table}\"; {SHAPE}"));
        }
        let (type_name, rest) = split_at_comma(text);
        let parts: Vec<String> = path.iter().map(|part| quote(part)).collect();
        let name = parts.join(".");
        if type_name.is_empty() {
            return Err(format!("{name} has no type; {SHAPE}"));
        }
        let column_type = (type_name.parse()).map_err(|error| format!("{name}: {error}"))?;
        if columns.iter().any(|(other, _)| *other == path) {
            return Err(format!("{name} is named twice"));
        }
        columns.push((path, column_type));
        match rest {
            Some(rest) => text = rest,
            None => return Ok(columns),
        }
    }
}

/// Splits at the first comma outside parentheses.
fn split_at_comma(text: &str) -> (&str, Option<&str>) {
    let mut in_parentheses = false;
    for (at, symbol) in text.char_indices() {
        match symbol {
            '(' | ')' => in_parentheses = symbol == '(',
            ',' if !in_parentheses => return (&text[..at], Some(&text[at + 1..])),
            _ => {}
        }
    }
    (text, None)
}

fn take_path(text: &mut &str) -> Parsed<Path> {
    let mut path = vec![take_name(text)?];
    while let Some(rest) = text.strip_prefix('.') {
        *text = rest;
        path.push(take_name(text)?);
    }
    Ok(path)
}

/// Takes a name, bare or in double quotes, and the blanks round it.
fn take_name(text: &mut &str) -> Parsed<String> {
    let mut rest = text.trim_start();
    let mut name = String::new();
    if rest.starts_with('"') {
        while let Some(quoted) = rest.strip_prefix('"') {
            let (piece, after) = (quoted.split_once('"')).ok_or("a double quote is not closed")?;
            name.push_str(piece);
            name.extend(after.starts_with('"').then_some('"'));
            rest = after;
        }
    } else {
        let end = rest.find(|symbol: char| symbol.is_whitespace() || matches!(symbol, ',' | '.'));
        let (bare, after) = rest.split_at(end.unwrap_or(rest.len()));
        name.push_str(bare);
        rest = after;
    }
    *text = rest.trim_start();
    if name.is_empty() {
        return Err("a name is missing".into());
    }
    Ok(name)
}

/// A name as it must be written in such a list.
pub fn quote(name: &str) -> String {
    if (name.chars()).all(|symbol| symbol.is_alphanumeric() || symbol == '_') {
        name.to_owned()
    } else {
        format!("\"{}\"", name.replace('"', "\"\""))
    }
}
