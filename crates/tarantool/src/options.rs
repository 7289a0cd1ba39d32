//! The `WITH` options of a source.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use sluicedb_connector::{Error, Options, Result};
use sluicedb_pipe::Until;
use sluicedb_rows::ColumnType;

pub(crate) const PATH_OPTIONS: &[&str] = &["dir", "snap_dir"];

/// Types that the user chose, by column name.
pub(crate) type Overrides = BTreeMap<String, ColumnType>;

#[derive(Debug)]
pub(crate) struct Settings {
    pub(crate) dir: PathBuf,
    pub(crate) snap_dir: PathBuf,
    pub(crate) selection: Selection,
    pub(crate) until: Option<Until>,
}

/// Which spaces become tables, and with which types.
#[derive(Clone, Debug, Default)]
pub(crate) struct Selection {
    /// `None` selects every user space.
    pub(crate) tables: Option<BTreeSet<String>>,
    pub(crate) columns: BTreeMap<String, Overrides>,
}

impl Selection {
    pub(crate) fn includes(&self, space: &str) -> bool {
        self.tables
            .as_ref()
            .is_none_or(|tables| tables.contains(space))
    }
}

impl Settings {
    pub(crate) fn parse(options: &Options) -> Result<Self> {
        options.allow_only(&["dir", "snap_dir", "tables", "columns", "until"])?;
        let dir = options.require("dir")?;
        let selection = Selection {
            tables: parse_option(options, "tables", parse_tables)?,
            columns: parse_option(options, "columns", parse_columns)?.unwrap_or_default(),
        };
        if let Some(table) = (selection.columns.keys()).find(|table| !selection.includes(table)) {
            return Err(Error::Options(format!(
                "the option \"columns\" names the table \"{table}\", which \"tables\" leaves out"
            )));
        }
        Ok(Self {
            dir: dir.into(),
            snap_dir: options.get("snap_dir").unwrap_or(dir).into(),
            selection,
            until: parse_option(options, "until", |text| {
                text.parse::<Until>().map_err(|error| error.to_string())
            })?,
        })
    }
}

type Parsed<T> = std::result::Result<T, String>;

fn parse_option<T>(
    options: &Options,
    name: &str,
    parse: impl Fn(&str) -> Parsed<T>,
) -> Result<Option<T>> {
    let parsed = options.get(name).map(parse).transpose();
    parsed.map_err(|why| Error::Options(format!("the option \"{name}\" is wrong: {why}")))
}

fn parse_tables(mut text: &str) -> Parsed<BTreeSet<String>> {
    let mut tables = BTreeSet::new();
    loop {
        tables.insert(take_name(&mut text, &[','])?);
        match text.strip_prefix(',') {
            Some(rest) => text = rest,
            None if text.is_empty() => return Ok(tables),
            None => return Err(format!("expected a comma before \"{text}\"")),
        }
    }
}

fn parse_columns(mut text: &str) -> Parsed<BTreeMap<String, Overrides>> {
    const SHAPE: &str = "write each column as TABLE.COLUMN TYPE";
    let mut columns = BTreeMap::<String, Overrides>::new();
    loop {
        let table = take_name(&mut text, &[',', '.'])?;
        text = (text.strip_prefix('.'))
            .ok_or_else(|| format!("expected a dot after \"{table}\"; {SHAPE}"))?;
        let column = take_name(&mut text, &[','])?;
        let (type_name, rest) = split_at_comma(text);
        let name = format!("{}.{}", quote(&table), quote(&column));
        if type_name.is_empty() {
            return Err(format!("{name} has no type; {SHAPE}"));
        }
        let column_type = match type_name.parse() {
            Ok(ColumnType::Jsonb) => ColumnType::Json,
            Ok(ColumnType::Array(_)) => {
                return Err(format!(
                    "{name}: a field can't be read as an array; use JSON"
                ));
            }
            Ok(other) => other,
            Err(error) => return Err(format!("{name}: {error}")),
        };
        let overrides = columns.entry(table).or_default();
        if overrides.insert(column, column_type).is_some() {
            return Err(format!("{name} is named twice"));
        }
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

/// Takes a name, bare or in double quotes, and the blanks round it.
fn take_name(text: &mut &str, ends: &[char]) -> Parsed<String> {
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
        let end = rest.find(|symbol: char| symbol.is_whitespace() || ends.contains(&symbol));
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

/// A name as it must be written in `tables` or `columns`.
pub(crate) fn quote(name: &str) -> String {
    if (name.chars()).all(|symbol| symbol.is_alphanumeric() || symbol == '_') {
        name.to_owned()
    } else {
        format!("\"{}\"", name.replace('"', "\"\""))
    }
}
