//! What the database should hold, and the statements that change that.

use std::collections::{BTreeMap, BTreeSet};

use rand::Rng;
use rand::rngs::StdRng;

pub(crate) const TOTALS: &str =
    "SELECT grp, count(*) AS items, sum(amount) AS total FROM items GROUP BY grp";
pub(crate) const ITEMS: i64 = 60;
pub(crate) const GROUPS: i64 = 5;
const METERS: i64 = 3;

/// Each with its statement, in which `?` is [`TOTALS`], `<` the input's folder and `>` the simulated disk.
pub(crate) const OBJECTS: [(&str, &str); 15] = [
    (
        "items",
        "CREATE TABLE items (id BIGINT PRIMARY KEY, grp BIGINT, amount BIGINT, pad TEXT)",
    ),
    ("marks", "CREATE TABLE marks (n BIGINT)"),
    (
        "feed",
        "CREATE SOURCE feed (n BIGINT, item BIGINT) WITH (connector = 'file', path = '</feed.csv', format = 'csv', header = false)",
    ),
    (
        "fed",
        "CREATE MATERIALIZED VIEW fed AS SELECT grp, count(*) AS lines, sum(n) AS total FROM feed JOIN items ON id = item GROUP BY grp",
    ),
    (
        "at_once",
        "CREATE MATERIALIZED VIEW at_once WITH (mode = 'transactional') AS ?",
    ),
    ("later", "CREATE MATERIALIZED VIEW later AS ?"),
    (
        "changes",
        "CREATE SINK changes FROM later WITH (connector = 'file', path = '>/out/changes', format = 'csv', interval_seconds = 0)",
    ),
    (
        "lines",
        "CREATE SINK lines FROM feed WITH (connector = 'file', path = '>/out/lines', format = 'csv', interval_seconds = 0)",
    ),
    ("meters", "CREATE ARCHIVE meters (kwh BIGINT)"),
    (
        "yearly",
        "CREATE ROLLUP yearly ON meters (sum(kwh)) WITH (bucket = '1 year')",
    ),
    ("history", "CREATE ARCHIVE history (item BIGINT)"),
    (
        "recorder",
        "CREATE SINK recorder FROM (SELECT to_timestamp(n) AS ts, 'feed' AS entity, item FROM feed) WITH (connector = 'archive', archive = 'history')",
    ),
    ("by_amount", "CREATE INDEX by_amount ON items (amount)"),
    (
        "above",
        "CREATE MATERIALIZED VIEW above AS SELECT max(total) AS most FROM at_once",
    ),
    (
        "scaled",
        "CREATE MATERIALIZED VIEW scaled AS SELECT grp, 1 AS factor, max(amount) * 1 AS most FROM items GROUP BY grp",
    ),
];

/// These are also dropped, each by its kind.
const PASSING: [(&str, &str); 4] = [
    ("by_amount", "INDEX"),
    ("above", "MATERIALIZED VIEW"),
    ("scaled", "MATERIALIZED VIEW"),
    ("yearly", "ROLLUP"),
];

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Model {
    pub(crate) objects: BTreeSet<String>,
    /// By id: the group, the amount and the length of the padding.
    pub(crate) items: BTreeMap<i64, [i64; 3]>,
    /// The count and the sum. Each transaction adds one, so none can be there twice.
    pub(crate) marks: [i64; 2],
    /// By meter and second.
    pub(crate) points: BTreeMap<[i64; 2], i64>,
    /// That of the view `scaled`, or 0.
    pub(crate) factor: i64,
}

/// Statements that take effect together, and the model after them.
pub(crate) struct Step {
    pub(crate) statements: Vec<String>,
    pub(crate) outcome: Model,
}

impl Model {
    pub(crate) fn has(&self, object: &str) -> bool {
        self.objects.contains(object)
    }

    /// The rows of [`TOTALS`].
    pub(crate) fn totals(&self) -> Vec<Vec<i64>> {
        grouped(
            self.items
                .values()
                .map(|&[group, amount, _]| (group, amount)),
        )
    }

    pub(crate) fn next_step(&self, random: &mut StdRng) -> Step {
        let mut next = self.clone();
        let missing = OBJECTS.iter().find(|(name, _)| !self.has(name));
        let statements = match (random.random_range(0..20), missing) {
            (roll, Some((name, create))) if roll < 8 || !self.has("marks") => {
                next.objects.insert((*name).to_owned());
                next.factor = if *name == "scaled" { 1 } else { self.factor };
                vec![create.replace('?', TOTALS)]
            }
            (0, None) => {
                let (name, kind) = PASSING[random.random_range(0..PASSING.len())];
                next.objects.remove(name);
                next.factor = if name == "scaled" { 0 } else { self.factor };
                vec![format!("DROP {kind} {name}")]
            }
            (1, None) => {
                next.factor += 1;
                vec![format!(
                    "CREATE OR REPLACE MATERIALIZED VIEW scaled AS SELECT grp, {0} AS factor, max(amount) * {0} AS most FROM items GROUP BY grp",
                    next.factor
                )]
            }
            (8..10, _) => vec!["FLUSH".to_owned()],
            (10..12, _) if self.has("meters") => vec![next.add_points(random)],
            _ => next.transact(random),
        };
        Step {
            statements,
            outcome: next,
        }
    }

    fn add_points(&mut self, random: &mut StdRng) -> String {
        let first = random.random_range(0..40);
        let rows = (0..METERS).map(|meter| {
            let (second, kwh) = (first + meter, random.random_range(0..1000));
            self.points.insert([meter, second], kwh);
            format!("(to_timestamp({second}), '{meter}', {kwh})")
        });
        format!(
            "INSERT INTO meters (ts, entity, kwh) VALUES {}",
            rows.collect::<Vec<_>>().join(", ")
        )
    }

    fn transact(&mut self, random: &mut StdRng) -> Vec<String> {
        let mark = random.random_range(1..1_000_000);
        self.marks = [self.marks[0] + 1, self.marks[1] + mark];
        let mut statements = vec![
            "BEGIN".to_owned(),
            format!("INSERT INTO marks VALUES ({mark})"),
        ];
        statements.extend((0..random.random_range(1..3)).map(|_| self.write(random)));
        statements.push("COMMIT".to_owned());
        statements
    }

    fn write(&mut self, random: &mut StdRng) -> String {
        let first = random.random_range(0..ITEMS);
        let (ids, amount) = (
            first..ITEMS.min(first + random.random_range(1..12)),
            random.random_range(-99..100),
        );
        let chosen = format!("id >= {} AND id < {}", ids.start, ids.end);
        match random.random_range(0..40) {
            0 => {
                self.items.clear();
                "TRUNCATE items".to_owned()
            }
            1..6 => {
                self.items.retain(|id, _| !ids.contains(id));
                format!("DELETE FROM items WHERE {chosen}")
            }
            6..20 => {
                (self.items.range_mut(ids)).for_each(|(_, item)| item[1] += amount);
                format!("UPDATE items SET amount = amount + {amount} WHERE {chosen}")
            }
            roll => {
                // Large ones fill write buffers and packs.
                let (group, pad) = (
                    random.random_range(0..GROUPS),
                    [60_000, 3_000, 10, 10][roll % 4],
                );
                self.items
                    .extend(ids.clone().map(|id| (id, [group, amount, pad])));
                format!(
                    "INSERT INTO items SELECT id, {group}, {amount}, repeat('x', {pad}) FROM generate_series({}, {}) AS ids (id) \
                     ON CONFLICT (id) DO UPDATE SET grp = excluded.grp, amount = excluded.amount, pad = excluded.pad",
                    ids.start,
                    ids.end - 1
                )
            }
        }
    }
}

/// Each key with the count and the sum of its values, in order.
pub(crate) fn grouped(values: impl Iterator<Item = (i64, i64)>) -> Vec<Vec<i64>> {
    let mut groups = BTreeMap::new();
    for (key, value) in values {
        let row = groups.entry(key).or_insert_with(|| vec![key, 0, 0]);
        row[1] += 1;
        row[2] += value;
    }
    groups.into_values().collect()
}
