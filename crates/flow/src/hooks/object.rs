use std::fmt;
use std::sync::Arc;

use sluicedb_rows::ColumnType;

use crate::RowShape;

/// What sort of thing an [`Object`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Kind {
    /// A scope for names: a schema, in SQL.
    Namespace,
    /// A table.
    Table,
    /// A materialized view.
    View,
    /// A table that keeps only its newest rows.
    RingBuffer,
    /// Values, each with a small number that stands for it.
    Dictionary,
    /// A table in the order of a time or a number.
    Series,
    /// An archive of time series, or a rollup of one. Hooks don't see its rows.
    Archive,
    /// A user.
    Identity,
    /// A role.
    Role,
    /// An identity's membership in a role.
    GrantedRole,
    /// A way for an identity to log in.
    Authentication,
}

impl Kind {
    pub(super) fn has_rows(self) -> bool {
        matches!(
            self,
            Self::Table | Self::View | Self::RingBuffer | Self::Dictionary | Self::Series
        )
    }

    pub(super) fn can_be_altered(self) -> bool {
        !matches!(self, Self::GrantedRole | Self::Authentication)
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Namespace => "namespace",
            Self::Table => "table",
            Self::View => "view",
            Self::RingBuffer => "ring buffer",
            Self::Dictionary => "dictionary",
            Self::Series => "series",
            Self::Archive => "archive",
            Self::Identity => "identity",
            Self::Role => "role",
            Self::GrantedRole => "granted role",
            Self::Authentication => "authentication",
        })
    }
}

/// The definition of something in a catalog. It is cheap to clone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Object(Arc<Definition>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Definition {
    kind: Kind,
    id: u32,
    namespace: String,
    name: String,
    shape: RowShape,
    properties: Vec<(String, String)>,
}

impl Object {
    /// An object without columns or properties. A namespace is in the namespace of its own name.
    pub fn new(kind: Kind, id: u32, namespace: &str, name: &str) -> Self {
        Self(Arc::new(Definition {
            kind,
            id,
            namespace: namespace.to_owned(),
            name: name.to_owned(),
            shape: RowShape::new([]),
            properties: Vec::new(),
        }))
    }

    /// Sets the names and types of its columns.
    #[must_use]
    pub fn with_columns(mut self, columns: impl IntoIterator<Item = (String, ColumnType)>) -> Self {
        Arc::make_mut(&mut self.0).shape = RowShape::new(columns);
        self
    }

    /// Sets a further fact about it, such as a ring buffer's capacity.
    #[must_use]
    pub fn with_property(mut self, key: &str, value: String) -> Self {
        let properties = &mut Arc::make_mut(&mut self.0).properties;
        properties.retain(|(other, _)| other != key);
        properties.push((key.to_owned(), value));
        self
    }

    /// What sort of thing it is.
    pub fn kind(&self) -> Kind {
        self.0.kind
    }

    /// Its number, which a rename does not change.
    pub fn id(&self) -> u32 {
        self.0.id
    }

    /// The namespace that it is in.
    pub fn namespace(&self) -> &str {
        &self.0.namespace
    }

    /// Its name within the namespace.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The names and types of its columns, in order. There are none unless it has rows.
    pub fn columns(&self) -> &[(String, ColumnType)] {
        self.0.shape.columns()
    }

    /// The shape of its rows.
    pub fn shape(&self) -> &RowShape {
        &self.0.shape
    }

    /// The value of one property.
    pub fn property(&self, key: &str) -> Option<&str> {
        self.properties()
            .find_map(|(other, value)| (other == key).then_some(value))
    }

    /// Each property with its value.
    pub fn properties(&self) -> impl Iterator<Item = (&str, &str)> {
        (self.0.properties.iter()).map(|(key, value)| (key.as_str(), value.as_str()))
    }
}

/// Its kind and name, such as `table shop.users` or `role admins`.
impl fmt::Display for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind() {
            kind if kind.has_rows() => write!(f, "{kind} {}.{}", self.namespace(), self.name()),
            kind => write!(f, "{kind} {}", self.name()),
        }
    }
}
