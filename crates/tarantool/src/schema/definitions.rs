//! The tuples of `_space`, `_index` and `_collation`.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use super::FieldType;
use crate::format::json;

#[derive(Clone, Debug, Deserialize)]
pub(crate) struct SpaceDefinition {
    pub(crate) id: u32,
    _owner: IgnoredAny,
    pub(crate) name: String,
    pub(crate) engine: String,
    /// The exact length of every tuple, unless 0.
    pub(crate) field_count: u32,
    pub(crate) options: SpaceOptions,
    #[serde(default)]
    pub(crate) format: Vec<FieldDefinition>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct SpaceOptions {
    group_id: u32,
    temporary: bool,
    #[serde(rename = "type")]
    kind: Option<String>,
    pub(crate) is_sync: bool,
    pub(crate) view: bool,
}

impl SpaceOptions {
    pub(crate) fn is_local(&self) -> bool {
        self.group_id == 1
    }

    pub(crate) fn is_temporary(&self) -> bool {
        self.temporary || (self.kind.as_deref()).is_some_and(|kind| kind.ends_with("temporary"))
    }
}

#[derive(Clone, Debug, Deserialize)]
pub(crate) struct FieldDefinition {
    pub(crate) name: String,
    #[serde(default, rename = "type")]
    pub(crate) field_type: FieldType,
    #[serde(default)]
    pub(crate) is_nullable: bool,
    pub(crate) scale: Option<i64>,
}

#[derive(Clone, Debug, Deserialize)]
pub(crate) struct IndexDefinition {
    _space: IgnoredAny,
    pub(crate) id: u32,
    _name: IgnoredAny,
    structure: String,
    pub(crate) options: IndexOptions,
    pub(crate) parts: Vec<PartDefinition>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct IndexOptions {
    pub(crate) unique: Option<bool>,
    /// If set, the parts describe what a function returns, not the tuple.
    pub(crate) func: Option<u32>,
}

/// Reads both shapes: `[field, type]` and a map.
#[derive(Clone, Debug, Deserialize)]
pub(crate) struct PartDefinition {
    pub(crate) field: u32,
    #[serde(rename = "type")]
    pub(crate) field_type: FieldType,
    #[serde(default)]
    pub(crate) collation: Option<u32>,
    #[serde(default)]
    pub(crate) is_nullable: bool,
    #[serde(default)]
    pub(crate) path: Option<String>,
    #[serde(default)]
    pub(crate) sort_order: Option<String>,
}

#[derive(Clone, Debug, Deserialize)]
pub(crate) struct CollationDefinition {
    _id: IgnoredAny,
    pub(crate) name: String,
    _owner: IgnoredAny,
    pub(crate) kind: String,
    pub(crate) locale: String,
    pub(crate) options: BTreeMap<String, serde_json::Value>,
}

impl SpaceDefinition {
    pub(crate) fn parse(tuple: &[u8]) -> Result<Self, String> {
        parse(tuple, 7)
    }

    pub(crate) fn is_system(&self) -> bool {
        super::is_reserved(self.id) && self.name.starts_with('_')
    }

    pub(crate) fn is_vinyl(&self) -> bool {
        self.engine == "vinyl"
    }
}

impl IndexDefinition {
    pub(crate) fn is_hashed(&self) -> bool {
        self.structure.eq_ignore_ascii_case("hash")
    }

    pub(crate) fn parse(tuple: &[u8]) -> Result<Self, String> {
        parse(tuple, 6)
    }
}

impl CollationDefinition {
    pub(crate) fn parse(tuple: &[u8]) -> Result<Self, String> {
        parse(tuple, 6)
    }
}

/// Reads the first `known_fields` of a tuple. Definitions are rare, so they go through JSON.
fn parse<T: DeserializeOwned>(tuple: &[u8], known_fields: usize) -> Result<T, String> {
    let mut text = Vec::new();
    json::write(tuple, &mut text).map_err(|error| error.to_string())?;
    serde_json::from_slice(&text)
        .and_then(|mut fields: Vec<serde_json::Value>| {
            fields.truncate(known_fields);
            serde_json::from_value(fields.into())
        })
        .map_err(|error| format!("{error} in {}", String::from_utf8_lossy(&text)))
}
