//! What a name in `FROM` stands for.

use std::mem;
use std::sync::Arc;

use datafusion::sql::sqlparser::ast::{Ident, ObjectName, Query, TableAlias};

use super::grouping::Keyed;
use super::names::{best_matches, dotted};
use super::scope::Scope;
use super::{Binder, Output, Purpose, refuse_any, rewrite};
use crate::syntax::fold;
use crate::table::Table;
use crate::{DEFAULT_NAMESPACE, Error, Relation, Result, SavedQuery};

impl<'a> Binder<'a> {
    /// A `WITH` query or a relation. An ordinary view gives the query that takes its place.
    pub(super) fn named_table(
        &mut self,
        path: &[Ident],
        name: &mut ObjectName,
        alias: &mut Option<TableAlias>,
    ) -> Result<(Scope, Option<Query>)> {
        let written = dotted(path);
        let mut with_queries = self.with_queries.iter_mut();
        if let Some(query) = with_queries.rfind(|query| path.len() == 1 && query.name == written) {
            query.uses += 1;
            // In DataFusion the two uses would share one working table.
            let repeats = query.is_recursive && query.uses > 1;
            refuse_any(
                [
                    (repeats, "a second use of a recursive query"),
                    (
                        query.is_pending,
                        "in WITH RECURSIVE, reading a later query, or its own before UNION,",
                    ),
                ],
                path[0].span,
            )?;
            *name = query.unique.clone().into();
            let (mut outputs, parts) = (query.outputs.clone(), query.parts);
            self.add_parts(parts)?;
            for output in &mut outputs {
                output.unique = self.unique(&output.name);
            }
            *alias = Some(rewrite::table_alias(self.unique(&written), &outputs));
            return Ok((Scope::of(&outputs).named(None, written), None));
        }

        let relation = find_relation(self.relations, path)?;
        if self.open_views == 0 && !self.named.contains(&relation.id) {
            self.named.push(relation.id);
        }
        if let Some(saved) = &relation.view {
            let expanded = self.ordinary_view(relation, saved);
            let (scope, query) = expanded.map_err(|own| own.without_position().at(path[0].span))?;
            return Ok((scope, Some(query)));
        }
        if relation.is_archive() && self.purpose == Purpose::View {
            let what = format!(
                "reading the archive \"{}\" in a view or subscription",
                dotted(path)
            );
            return Err(Error::unsupported(what).at(path[0].span));
        }
        let (scope, columns) = self.columns_of(relation);
        *name = self
            .register(&relation.name, Table::stored(relation, columns))
            .into();
        Ok((scope, None))
    }

    /// Its query sees nothing of the one around it.
    fn ordinary_view(&mut self, view: &Relation, saved: &'a SavedQuery) -> Result<(Scope, Query)> {
        let mut query = Arc::unwrap_or_clone(saved.parse()?.ast);
        let around = (
            mem::replace(&mut self.relations, &saved.relations),
            mem::take(&mut self.scopes),
            mem::take(&mut self.with_queries),
        );
        self.open_views += 1;
        let outputs = self.query(&mut query);
        self.open_views -= 1;
        (self.relations, self.scopes, self.with_queries) = around;

        let mut outputs = outputs?;
        outputs.truncate(view.columns.len());
        for (output, column) in outputs.iter_mut().zip(&view.columns) {
            output.name.clone_from(&column.name);
        }
        let scope = Scope::of(&outputs).named(Some(view.namespace.clone()), view.name.clone());
        Ok((scope, query))
    }

    /// New unique names for the columns of a relation, and the scope in which they are found.
    pub(super) fn columns_of(&mut self, relation: &Relation) -> (Scope, Vec<Ident>) {
        let outputs: Vec<_> = (relation.columns.iter())
            .map(|column| Output {
                name: column.name.clone(),
                unique: self.unique(&column.name),
                column_type: Some(column.column_type),
            })
            .collect();
        let scope =
            Scope::of(&outputs).named(Some(relation.namespace.clone()), relation.name.clone());
        let columns: Vec<_> = outputs.into_iter().map(|one| one.unique).collect();
        let primary_key = relation
            .table
            .as_ref()
            .map_or(0, |own| own.primary_key.len());
        if primary_key > 0 && primary_key == relation.key.len() {
            self.keyed.push(Keyed {
                key: relation.key.iter().map(|&at| columns[at].clone()).collect(),
                columns: columns.clone(),
            });
        }
        (scope, columns)
    }

    /// Gives a table the unique name by which the planner finds it.
    pub(super) fn register(&mut self, name: &str, table: Table) -> Ident {
        let unique = self.unique(name);
        self.tables.insert(unique.value.clone(), Arc::new(table));
        unique
    }
}

pub(super) fn find_relation<'a>(relations: &'a [Relation], path: &[Ident]) -> Result<&'a Relation> {
    let fail = |fault: &str| {
        let message = format!("table or view \"{}\" {fault}", dotted(path));
        Err(Error::invalid(message).at(path[0].span))
    };
    let (namespace, name) = match path {
        [name] => (DEFAULT_NAMESPACE.to_owned(), name),
        [namespace, name] => (fold(namespace), name),
        _ => return fail("has too many parts; write namespace.name"),
    };
    let spelled = |relations: &[&Relation]| {
        let spelled = |relation: &&Relation| {
            format!("{}.{}", quoted(&relation.namespace), quoted(&relation.name))
        };
        relations
            .iter()
            .map(spelled)
            .collect::<Vec<_>>()
            .join(" or ")
    };
    let found = best_matches(relations, |relation, rule| {
        relation.namespace == namespace && rule.holds(name, &relation.name)
    });
    match found[..] {
        [relation] if let Some(denial) = &relation.denial => {
            return Err(Error::Denied(denial.clone()));
        }
        [relation] => return Ok(relation),
        [] => {}
        _ => return fail(&format!("is ambiguous; write {}", spelled(&found))),
    }
    let unquoted = Ident::new(&name.value);
    let similar = best_matches(relations, |relation, rule| {
        relation.denial.is_none() && rule.holds(&unquoted, &relation.name)
    });
    match similar[..] {
        [] => fail("does not exist"),
        _ => fail(&format!(
            "does not exist; did you mean {}?",
            spelled(&similar)
        )),
    }
}

/// A name in quotes, if its characters need them.
pub fn quoted(name: &str) -> String {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_';
    if name.chars().all(is_plain) && !name.starts_with(|c: char| c.is_ascii_digit()) {
        name.to_owned()
    } else {
        format!("\"{}\"", name.replace('"', "\"\""))
    }
}
