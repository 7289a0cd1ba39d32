//! Makes a case from a seed. Every query has one right answer: whatever depends on an order gets
//! one under which only equal rows tie.

mod expressions;
mod layers;
mod queries;
mod relations;
mod schema;
mod templates;
mod windows;
mod writes;

use std::rc::Rc;

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use super::case::{Case, Query};
use super::tree::{Id, Role, Sql, sql};
use super::types::Type;

const TRANSACTIONS: usize = 4;

pub(super) fn case(seed: u64, queries: usize) -> Case {
    let mut generator = Generator {
        random: StdRng::seed_from_u64(seed),
        last_id: 0,
        palette: Vec::new(),
        tables: Vec::new(),
        extremes: 0.0,
        is_large: false,
        reads_left: 0,
        clock_seconds: 0,
    };
    generator.case(queries)
}

struct Generator {
    random: StdRng,
    last_id: Id,
    /// The types that this case mostly uses, so that expressions find columns.
    palette: Vec<Type>,
    /// Tables, views, and the `WITH` queries that are in reach.
    tables: Vec<Table>,
    /// The share of extreme values.
    extremes: f64,
    /// Whether the first table has many rows. Queries then join less.
    is_large: bool,
    /// How many more relations the present query may read.
    reads_left: i32,
    /// The newest time in the table that has a watermark.
    clock_seconds: u32,
}

#[derive(Clone)]
struct Table {
    id: Id,
    name: String,
    fields: Vec<Field>,
    kind: TableKind,
}

#[derive(Clone, Copy, PartialEq)]
enum TableKind {
    /// Its first columns, so many, are its key.
    Keyed(usize),
    Heap,
    /// Its first column has a watermark.
    Stream,
    View,
    With,
}

/// A column of a table or of a query's result. Shrinking drops all that is tied to its id at once.
#[derive(Clone)]
struct Field {
    id: Id,
    name: String,
    of: Type,
}

/// Something that an expression can refer to.
#[derive(Clone)]
struct Column {
    sql: Sql,
    of: Type,
}

#[derive(Clone, Default)]
struct Scope {
    columns: Vec<Column>,
    /// Keys of the group that are expressions, which a subquery can't refer to.
    computed: Vec<Column>,
    outer: Vec<Column>,
    /// The rows that aggregates read.
    group: Option<Rc<Scope>>,
    has_grouping_sets: bool,
    windows: Windows,
}

#[derive(Clone, Default)]
enum Windows {
    #[default]
    None,
    /// Only those that give rows that tie the same value.
    ByPeers,
    /// Also the others, over this partition and total order.
    Any(Sql),
}

impl Scope {
    fn new(columns: Vec<Column>, outer: &[Column]) -> Self {
        Self {
            columns,
            outer: outer.to_vec(),
            ..Self::default()
        }
    }

    /// What a subquery can refer to.
    fn visible(&self) -> Vec<Column> {
        [&self.columns[..], &self.outer].concat()
    }
}

impl Field {
    fn tie(&self, body: impl Into<Sql>) -> Sql {
        Sql::tied_to(self.id, body)
    }
}

fn names(fields: &[Field]) -> Sql {
    Sql::list(", ", fields.iter().map(|field| field.tie(&field.name)))
}

fn columns_of(alias: &str, fields: &[Field]) -> Vec<Column> {
    let column = |field: &Field| Column {
        sql: format!("{alias}.{}", field.name).into(),
        of: field.of,
    };
    fields.iter().map(column).collect()
}

impl Generator {
    fn case(&mut self, queries: usize) -> Case {
        self.extremes = self.pick(&[0.0, 0.1, 0.1, 0.4]);
        self.is_large = self.chance(0.1);
        let zone = self.pick(&["Europe/Vienna", "America/New_York"]);
        let setting = self.sometimes(0.2, |_| format!("SET TimeZone = '{zone}'").into());
        let definitions = self.schema();
        let transactions = (0..TRANSACTIONS)
            .map(|at| self.transaction(at == 0))
            .collect();
        let query = |_| Query {
            sql: self.outermost_query(),
            created_at: self.pick(&[0, 0, 1, 1, 2]),
        };
        Case {
            queries: (0..queries).map(query).collect(),
            workers: self.pick(&[1, 2, 3]),
            reopens_at: self.chance(0.12).then(|| self.between(2, TRANSACTIONS)),
            setting,
            definitions,
            transactions,
        }
    }

    fn chance(&mut self, probability: f64) -> bool {
        self.random.random_bool(probability)
    }

    fn between(&mut self, least: usize, most: usize) -> usize {
        self.random.random_range(least..=most)
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        self.pick_if(choices, |_| true).expect("there are choices")
    }

    fn pick_if<T: Clone>(&mut self, choices: &[T], is_fit: impl Fn(&T) -> bool) -> Option<T> {
        let fit: Vec<&T> = choices.iter().filter(|choice| is_fit(choice)).collect();
        fit.choose(&mut self.random).map(|&choice| choice.clone())
    }

    fn several<T>(
        &mut self,
        least: usize,
        most: usize,
        mut make: impl FnMut(&mut Self) -> T,
    ) -> Vec<T> {
        (0..self.between(least, most)).map(|_| make(self)).collect()
    }

    fn id(&mut self) -> Id {
        self.last_id += 1;
        self.last_id
    }

    fn name(&mut self, prefix: &str) -> String {
        format!("{prefix}{}", self.id())
    }

    fn piece(&mut self, role: Role, body: Sql) -> Sql {
        Sql::Piece(self.id(), role, Rc::new(body))
    }

    fn optional(&mut self, body: impl Into<Sql>) -> Sql {
        self.piece(Role::Optional, body.into())
    }

    fn sometimes(&mut self, probability: f64, make: impl FnOnce(&mut Self) -> Sql) -> Sql {
        if !self.chance(probability) {
            return Sql::empty();
        }
        let body = make(self);
        self.optional(body)
    }

    fn field(&mut self, of: Type) -> Field {
        let prefix = match of {
            Type::Approx => "approx",
            Type::Risky => "risky",
            _ => "c",
        };
        let id = self.id();
        let name = format!("{prefix}{id}");
        Field { id, name, of }
    }

    /// The columns of a query.
    fn fields(&mut self, least: usize, most: usize) -> Vec<Field> {
        self.several(least, most, |own| {
            let of = own.comparable_type();
            own.field(of)
        })
    }

    fn comparable_type(&mut self) -> Type {
        let choices = match self.between(0, 9) {
            0 => Type::STORED.to_vec(),
            1 | 2 => vec![Type::Big, Type::Big, Type::Bool, Type::Int, Type::Numeric],
            3..=5 => vec![Type::Small],
            _ => self.palette.clone(),
        };
        self.pick_if(&choices, |of| of.is_comparable())
            .unwrap_or(Type::Text)
    }

    fn literal(&mut self, of: Type) -> Sql {
        let values = match self.chance(self.extremes) {
            true => of.extreme_values(),
            false => of.common_values(),
        };
        of.literal(self.pick(values)).into()
    }

    fn literal_or_null(&mut self, of: Type) -> Sql {
        match self.chance(0.15) {
            true => sql!["NULL::", of.sql()],
            false => self.literal(of),
        }
    }

    fn direction(&mut self) -> Sql {
        let direction = self.pick(&["", "", " DESC", " DESC", " NULLS FIRST", " DESC NULLS LAST"]);
        self.optional(direction)
    }
}
