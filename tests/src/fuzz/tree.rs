//! SQL text that knows which of its pieces can be made simpler.

use std::rc::Rc;

use super::types::Type;

/// Copies of a piece share its id, and are replaced together.
pub(super) type Id = u32;

#[derive(Clone, Debug)]
pub(super) enum Sql {
    Text(Rc<str>),
    /// The items that are not empty, with a separator between them.
    List(&'static str, Rc<[Sql]>),
    /// Our way to say it, and PostgreSQL's.
    Dialects(Rc<[Sql; 2]>),
    Piece(Id, Role, Rc<Sql>),
}

/// What may stand in a piece's place: nothing if it is optional, or else a like piece from inside it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Role {
    Optional,
    Value(Type),
    Relation,
    Query,
    /// A query whose rows have one right order.
    SortedQuery,
}

#[derive(Clone, Copy)]
pub(super) enum Dialect {
    Ours,
    Postgres,
}

/// Puts texts and trees one after another.
macro_rules! sql {
    ($($part:expr),* $(,)?) => {
        Sql::list("", [$(Sql::from($part)),*])
    };
}
pub(super) use sql;

impl Sql {
    pub(super) fn empty() -> Self {
        "".into()
    }

    pub(super) fn list(separator: &'static str, items: impl IntoIterator<Item = Self>) -> Self {
        Self::List(separator, items.into_iter().collect())
    }

    pub(super) fn dialects(ours: impl Into<Self>, postgres: impl Into<Self>) -> Self {
        Self::Dialects(Rc::new([ours.into(), postgres.into()]))
    }

    /// A piece that goes when any other with this id does.
    pub(super) fn tied_to(id: Id, body: impl Into<Self>) -> Self {
        Self::Piece(id, Role::Optional, Rc::new(body.into()))
    }

    pub(super) fn text(&self, dialect: Dialect) -> String {
        match self {
            Self::Text(text) => text.to_string(),
            Self::List(separator, items) => {
                let texts = items.iter().map(|item| item.text(dialect));
                let texts: Vec<_> = texts.filter(|text| !text.is_empty()).collect();
                texts.join(separator)
            }
            Self::Dialects(both) => both[dialect as usize].text(dialect),
            Self::Piece(_, _, body) => body.text(dialect),
        }
    }

    /// Adds all pieces to `found`, each before those inside it.
    pub(super) fn collect_pieces(&self, found: &mut Vec<Self>) {
        if let Self::Piece(..) = self {
            found.push(self.clone());
        }
        (self.children().iter()).for_each(|child| child.collect_pieces(found));
    }

    /// What could stand in the place of this piece, simplest first.
    pub(super) fn simpler(&self) -> Vec<Self> {
        let Self::Piece(_, role, body) = self else {
            return Vec::new();
        };
        if *role == Role::Optional {
            return vec![Self::empty()];
        }
        let mut inner = Vec::new();
        body.collect_pieces(&mut inner);
        inner.retain(|piece| match (piece, role) {
            (Self::Piece(_, Role::Value(own), _), Role::Value(wanted)) => own.fits(*wanted),
            (
                Self::Piece(_, Role::Query | Role::SortedQuery, _),
                Role::Query | Role::SortedQuery,
            ) => true,
            (Self::Piece(_, own, _), _) => own == role,
            _ => false,
        });
        if let Role::Value(own) = role {
            inner.extend(
                own.common_values()
                    .first()
                    .map(|value| own.literal(value).into()),
            );
        }
        inner.sort_by_cached_key(|piece| piece.text(Dialect::Ours).len());
        inner
    }

    pub(super) fn replace(&self, id: Id, new: &Self) -> Self {
        match self {
            Self::Text(_) => self.clone(),
            Self::List(separator, items) => {
                Self::list(separator, items.iter().map(|item| item.replace(id, new)))
            }
            Self::Dialects(both) => {
                Self::dialects(both[0].replace(id, new), both[1].replace(id, new))
            }
            Self::Piece(own, ..) if *own == id => new.clone(),
            Self::Piece(own, role, body) => {
                Self::Piece(*own, *role, Rc::new(body.replace(id, new)))
            }
        }
    }

    fn children(&self) -> &[Self] {
        match self {
            Self::Text(_) => &[],
            Self::List(_, items) => items,
            Self::Dialects(both) => &both[..],
            Self::Piece(_, _, body) => std::slice::from_ref(body),
        }
    }
}

impl From<&str> for Sql {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

impl From<String> for Sql {
    fn from(text: String) -> Self {
        Self::Text(text.into())
    }
}

impl From<&String> for Sql {
    fn from(text: &String) -> Self {
        text.as_str().into()
    }
}

impl From<&Sql> for Sql {
    fn from(tree: &Sql) -> Self {
        tree.clone()
    }
}
