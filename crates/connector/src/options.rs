use std::collections::BTreeMap;
use std::fmt;

use sluicedb_rows::ColumnType;

use crate::{Error, Path, Result, lists};

/// The `WITH` options of a source or sink, without `connector`. Names are in lower case. Debug output
/// leaves out the values, which may be secret.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Options(BTreeMap<String, String>);

impl Options {
    /// The value of an option.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    /// The value of an option that must be given.
    pub fn require(&self, name: &str) -> Result<&str> {
        self.get(name)
            .ok_or_else(|| Error::Options(format!("the option \"{name}\" is required")))
    }

    /// The value of an option as `read` takes it, which says what is wrong if it can't.
    pub fn parse<T>(
        &self,
        name: &str,
        read: impl FnOnce(&str) -> std::result::Result<T, String>,
    ) -> Result<Option<T>> {
        let parsed = self.get(name).map(read).transpose();
        parsed.map_err(|why| Error::Options(format!("the option \"{name}\" is wrong: {why}")))
    }

    /// What an option stands for, if it is one of some words, in any case.
    pub fn choose<T: Copy>(&self, name: &str, choices: &[(&str, T)]) -> Result<Option<T>> {
        self.parse(name, |text| {
            let chosen = (choices.iter()).find(|(word, _)| word.eq_ignore_ascii_case(text));
            chosen.map(|(_, meaning)| *meaning).ok_or_else(|| {
                let words: Vec<&str> = choices.iter().map(|(word, _)| *word).collect();
                format!("it must be one of '{}'", words.join("', '"))
            })
        })
    }

    /// An option that is true or false.
    pub fn flag(&self, name: &str) -> Result<Option<bool>> {
        let words = [
            ("true", true),
            ("false", false),
            ("on", true),
            ("off", false),
        ];
        self.choose(name, &words)
    }

    /// An option that is a whole number in a range.
    pub fn number(&self, name: &str, least: u64, most: u64) -> Result<Option<u64>> {
        self.parse(name, |text| {
            let number = text.trim().parse().ok();
            (number.filter(|own| (least..=most).contains(own)))
                .ok_or_else(|| format!("it must be a whole number from {least} to {most}"))
        })
    }

    /// Not promised. A list such as `'orders, sales."order lines"'`.
    #[doc(hidden)]
    pub fn paths(&self, name: &str) -> Result<Option<Vec<Path>>> {
        self.parse(name, lists::paths)
    }

    /// Not promised. A list such as `'orders.amount NUMERIC(12,2), orders.note TEXT'`.
    #[doc(hidden)]
    pub fn typed_columns(&self, name: &str) -> Result<Vec<(Path, ColumnType)>> {
        Ok(self.parse(name, lists::typed_columns)?.unwrap_or_default())
    }

    /// Refuses any option that is not among `known`.
    pub fn allow_only(&self, known: &[&str]) -> Result<()> {
        match self.0.keys().find(|name| !known.contains(&name.as_str())) {
            Some(name) if known.is_empty() => Err(Error::Options(format!(
                "unknown option \"{name}\"; there are no options"
            ))),
            Some(name) => Err(Error::Options(format!(
                "unknown option \"{name}\"; the options are {}",
                known.join(", ")
            ))),
            None => Ok(()),
        }
    }
}

impl<Name: Into<String>, Value: Into<String>> FromIterator<(Name, Value)> for Options {
    fn from_iter<I: IntoIterator<Item = (Name, Value)>>(options: I) -> Self {
        Self(
            options
                .into_iter()
                .map(|(name, value)| (name.into(), value.into()))
                .collect(),
        )
    }
}

impl fmt::Debug for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}
