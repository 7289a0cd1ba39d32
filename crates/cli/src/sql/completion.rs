//! Completes keywords and names at the prompt.

use std::collections::BTreeSet;

use rustyline::completion::Completer;
use rustyline::highlight::Highlighter;
use rustyline::hint::Hinter;
use rustyline::validate::Validator;
use rustyline::{Context, Helper};

/// Gives what [`Completion::learn`] takes.
pub(super) const NAMES: &str = "SELECT namespace, relation, name FROM system.columns";

const KEYWORDS: &str = "ALTER AND ARCHIVE BEGIN BETWEEN BIGINT BOOLEAN CASCADE CASE COMMIT CONFLICT COPY
    CREATE DEFAULT DELETE DESC DISTINCT DOUBLE DROP ELSE END EXCEPT EXISTS EXPLAIN FILTER FLUSH FROM
    FULL GRANT GROUP HAVING INDEX INSERT INTEGER INTERSECT INTERVAL INTO JOIN KEY LATERAL LEFT LIKE
    LIMIT MATERIALIZED NOT NULL NUMERIC OFFSET ORDER OVER PARTITION PASSWORD PRECISION PRIMARY REPLACE
    RETURNING REVOKE RIGHT ROLE ROLLBACK ROLLUP SAVEPOINT SCHEMA SELECT SERIAL SET SHOW SINK SOURCE
    SUBSCRIBE TABLE TEXT THEN TIMESTAMP TIMESTAMPTZ TRUNCATE UNION UPDATE USER USING VALUES VERIFY
    VIEW WATERMARK WHEN WHERE WITH";

#[derive(Default)]
pub(super) struct Completion {
    relations: BTreeSet<String>,
    columns: BTreeSet<String>,
}

fn is_word(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

fn quoted(name: &str) -> String {
    let is_plain = name.chars().all(|own| is_word(own) && !own.is_uppercase());
    match is_plain && !name.starts_with(char::is_numeric) {
        true => name.to_owned(),
        false => format!("\"{}\"", name.replace('"', "\"\"")),
    }
}

impl Completion {
    pub(super) fn learn(rows: &[Vec<Option<String>>]) -> Self {
        let mut completion = Self::default();
        for row in rows {
            // A name must not move the cursor.
            if let [Some(namespace), Some(relation), Some(column)] = &row[..]
                && !row
                    .iter()
                    .flatten()
                    .any(|own| own.contains(char::is_control))
            {
                completion.columns.insert(quoted(column));
                completion
                    .relations
                    .insert(format!("{}.{}", quoted(namespace), quoted(relation)));
                completion
                    .relations
                    .extend((namespace == "public").then(|| quoted(relation)));
            }
        }
        completion
    }

    /// Where the word before the cursor starts, and what it may become.
    fn candidates(&self, line: &str) -> (usize, Vec<String>) {
        let start = line
            .trim_end_matches(|own| is_word(own) || own == '.' || own == '"')
            .len();
        let word = &line[start..];
        let fitting = |names: &BTreeSet<String>, typed: &str| -> Vec<String> {
            let typed = typed.replace('"', "").to_lowercase();
            names
                .iter()
                .filter(|own| own.replace('"', "").to_lowercase().starts_with(&typed))
                .cloned()
                .collect()
        };
        let mut found = fitting(&self.relations, word);
        match word.rfind('.') {
            Some(point) if found.is_empty() => {
                return (
                    start + point + 1,
                    fitting(&self.columns, &word[point + 1..]),
                );
            }
            Some(_) => return (start, found),
            None => {}
        }
        let previous = line[..start]
            .split_whitespace()
            .next_back()
            .unwrap_or_default()
            .to_uppercase();
        if !["FROM", "JOIN", "INTO", "UPDATE", "TO", "VERIFY"].contains(&&previous[..])
            && !word.is_empty()
        {
            let keywords = KEYWORDS
                .split_whitespace()
                .filter(|own| own.starts_with(&word.to_uppercase()));
            let is_lower = word.starts_with(char::is_lowercase);
            found.extend(keywords.map(|own| {
                if is_lower {
                    own.to_lowercase()
                } else {
                    own.to_owned()
                }
            }));
            found.extend(fitting(&self.columns, word));
        }
        found.sort_unstable();
        found.dedup();
        (start, found)
    }
}

impl Completer for Completion {
    type Candidate = String;

    fn complete(
        &self,
        line: &str,
        cursor: usize,
        _: &Context<'_>,
    ) -> rustyline::Result<(usize, Vec<String>)> {
        Ok(self.candidates(&line[..cursor]))
    }
}

impl Hinter for Completion {
    type Hint = String;
}

impl Highlighter for Completion {}
impl Validator for Completion {}
impl Helper for Completion {}

#[cfg(test)]
mod tests {
    use super::Completion;

    #[test]
    fn offers_what_fits_the_place() {
        let rows = [
            ["public", "orders", "ordered_at"],
            ["shop", "Items", "Sku"],
            ["public", "a\u{1b}", "b"],
        ];
        let completion =
            Completion::learn(&rows.map(|row| row.map(|own| Some(own.to_owned())).to_vec()));
        let offers = |line| {
            let (start, found) = completion.candidates(line);
            format!("{start} {}", found.join(" "))
        };
        assert_eq!(offers("sele"), "0 select");
        assert_eq!(offers("CREATE MAT"), "7 MATERIALIZED");
        assert_eq!(offers("select ord"), "7 order ordered_at orders");
        assert_eq!(offers("select * from ord"), "14 orders");
        assert_eq!(offers("select * from shop.i"), "14 shop.\"Items\"");
        assert_eq!(offers("select ä, i.s"), "13 \"Sku\"");
        assert_eq!(offers("select * from a"), "14 ");
    }
}
