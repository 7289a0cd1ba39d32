use std::collections::BTreeMap;

use crate::{Error, Result};

/// The `WITH` options of a source, without `connector`. Names are in lower case.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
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

    /// Refuses any option that is not among `known`.
    pub fn allow_only(&self, known: &[&str]) -> Result<()> {
        match self.0.keys().find(|name| !known.contains(&name.as_str())) {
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
