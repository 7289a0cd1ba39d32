//! The first line of an export.

use std::collections::BTreeMap;
use std::ops::Range;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::{
    Aggregation, Buckets, Column, ComputedColumn, Error, Kind, Result, Status, physical_name,
};

const FORMAT_VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
pub(super) struct Metadata {
    format_version: u32,
    exported_at: Option<DateTime<Utc>>,
    tenant: Option<String>,
    archive: Archive,
    window: Option<Range<DateTime<Utc>>>,
    /// As counted just before the rows were read.
    pub(super) rows: Option<u64>,
}

#[derive(Serialize, Deserialize)]
struct Archive {
    id: Option<String>,
    name: Option<String>,
    kind: Kind,
    entity_type: String,
    columns: Vec<Column>,
    #[serde(default)]
    computed: Vec<ComputedColumn>,
    #[serde(default)]
    aggregations: Vec<Aggregation>,
    buckets: Option<Buckets>,
    period_micros: Option<i64>,
}

impl Archive {
    fn of(status: &Status) -> Self {
        let definition = status.definition.clone();
        let rollup = definition.rollup.map(|own| (own.aggregations, own.buckets));
        let (aggregations, buckets) = rollup.unzip();
        Self {
            id: Some(definition.id),
            name: Some(definition.name),
            kind: definition.kind,
            entity_type: definition.entity_type,
            columns: definition.columns,
            computed: status
                .computed
                .iter()
                .map(|own| own.column.clone())
                .collect(),
            aggregations: aggregations.unwrap_or_default(),
            buckets,
            period_micros: definition.period_micros,
        }
    }

    /// All that must be alike, by the name of its field.
    fn traits(&self) -> Vec<(String, String)> {
        let mut all = vec![
            ("kind".to_owned(), self.kind.to_string()),
            ("entity_type".to_owned(), format!("{:?}", self.entity_type)),
        ];
        all.extend(
            self.buckets
                .iter()
                .map(|own| ("buckets".to_owned(), own.to_string())),
        );
        for own in &self.aggregations {
            let state = own
                .state
                .as_ref()
                .map(|state| format!(", {state}"))
                .unwrap_or_default();
            let call = format!("{}({}{state})", own.function.token(), own.column);
            all.push((format!("aggregations.{}", own.name()), call));
        }
        for own in &self.columns {
            let field = format!("columns.{}", physical_name(&own.path));
            all.push((field.clone(), own.column_type.to_string()));
            all.push((format!("{field}.required"), own.is_required.to_string()));
            all.push((format!("{field}.indexed"), own.is_indexed.to_string()));
        }
        all
    }
}

impl Metadata {
    pub(super) fn new(
        status: &Status,
        tenant: &str,
        now: DateTime<Utc>,
        window: Option<Range<DateTime<Utc>>>,
        rows: u64,
    ) -> Self {
        Self {
            format_version: FORMAT_VERSION,
            exported_at: Some(now),
            tenant: Some(tenant.to_owned()),
            archive: Archive::of(status),
            window,
            rows: Some(rows),
        }
    }

    pub(super) fn to_line(&self) -> Result<Vec<u8>> {
        let mut line = serde_json::to_vec(self).map_err(std::io::Error::from)?;
        line.push(b'\n');
        Ok(line)
    }

    pub(super) fn parse(line: Option<(u64, &str)>) -> Result<Self> {
        #[derive(Deserialize)]
        struct Version {
            format_version: u32,
        }

        let (number, text) = line.unwrap_or((1, ""));
        let refuse = |why: String| Error::InvalidExport(number, why);
        let Ok(Version { format_version }) = serde_json::from_str(text) else {
            return Err(refuse(
                "an export begins with its metadata: a JSON object on one line, with a \
                 \"format_version\""
                    .to_owned(),
            ));
        };
        if format_version != FORMAT_VERSION {
            return Err(refuse(format!(
                "the export has format {format_version}, and this release reads {FORMAT_VERSION}"
            )));
        }
        serde_json::from_str(text).map_err(|error| refuse(super::read::reason(&error)))
    }

    pub(super) fn computed(&self) -> impl Iterator<Item = &str> {
        self.archive.computed.iter().map(|own| own.name.as_str())
    }

    pub(super) fn compare(&self, target: &Status) -> Result<()> {
        let both = [self.archive.traits(), Archive::of(target).traits()];
        let [own, other] = both.clone().map(BTreeMap::from_iter);
        for (field, _) in both.iter().flatten() {
            let [own, other] = [&own, &other].map(|all| all.get(field).map_or("absent", |v| v));
            if own != other {
                let how = format!("it is {own} in the export, and {other} in the archive");
                return Err(Error::Mismatch(field.clone(), how));
            }
        }
        Ok(())
    }
}
