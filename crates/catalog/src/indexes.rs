//! The indexes of tables and of other relations, seen alike.

use crate::{Catalog, Holder, Name, Relation, View};

/// An index of any relation.
#[derive(Clone, Debug)]
pub struct Index<'a> {
    /// Its id.
    pub id: u32,
    /// Its namespace, which is that of its relation.
    pub namespace: &'a str,
    /// Its name.
    pub name: &'a str,
    /// The id of its relation.
    pub relation: u32,
    /// The ids of the columns by which it finds rows.
    pub key: Vec<u32>,
    /// The copy that it is, unless it is of one of our own tables.
    pub copy: Option<&'a View>,
}

impl Catalog {
    /// All indexes.
    pub fn indexes(&self) -> impl Iterator<Item = Index<'_>> {
        let tables = self.tables.values().map(Relation::of_table);
        tables.flat_map(own_indexes).chain(self.copies())
    }

    /// The indexes of one relation.
    pub fn indexes_of<'a>(&'a self, relation: Relation<'a>) -> Vec<Index<'a>> {
        match relation.holder {
            Holder::Table(_) => own_indexes(relation),
            _ => self
                .copies()
                .filter(|own| own.relation == relation.id)
                .collect(),
        }
    }

    /// The index of exactly this name.
    pub fn index_named(&self, name: &Name) -> Option<Index<'_>> {
        self.indexes()
            .find(|own| own.name == name.name && own.namespace == name.namespace())
    }

    fn copies(&self) -> impl Iterator<Item = Index<'_>> {
        self.views.values().filter_map(|view| {
            let relation = view.index_of?;
            Some(Index {
                id: view.id,
                namespace: &view.namespace,
                name: &view.name,
                relation,
                key: view.key.iter().map(|&at| view.columns[at].id).collect(),
                copy: Some(view),
            })
        })
    }
}

fn own_indexes(relation: Relation<'_>) -> Vec<Index<'_>> {
    let Holder::Table(table) = relation.holder else {
        return Vec::new();
    };
    let indexes = table.indexes.iter().map(|index| Index {
        id: index.id,
        namespace: &table.namespace,
        name: &index.name,
        relation: table.id,
        key: index.key.iter().map(|&at| table.columns[at].id).collect(),
        copy: None,
    });
    indexes.collect()
}
