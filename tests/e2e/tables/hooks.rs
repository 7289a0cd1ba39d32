//! Every hook fires, in order, and may replace or veto what the manual says.

use std::sync::{Arc, Mutex, OnceLock};

use sluicedb::ErrorKind::{Constraint, Execution, Vetoed};
use sluicedb::hooks::{
    Event, Interceptors, Kind, ObjectEvent, PostAlter, PostCommit, PostCreate, PostDelete,
    PostInsert, PostUpdate, PreAlter, PreCommit, PreDelete, PreDrop, PreInsert, PreUpdate, Row,
    Value,
};
use sluicedb::{Connection, Database};

use super::{assert_refused, text};
use crate::support::Session;

#[derive(Clone, Default)]
struct Trace(Arc<Mutex<Vec<String>>>);

impl Trace {
    fn watch<E: ObjectEvent>(&self, hooks: &mut Interceptors, kind: Kind, show: fn(&E) -> String) {
        if E::happens_to(kind) {
            let trace = self.clone();
            hooks
                .on::<E>(kind, "*", move |event| trace.add::<E>(show(event)))
                .unwrap();
        }
    }

    fn add<E: Event>(&self, what: String) -> Result<(), sluicedb::hooks::BoxError> {
        self.0.lock().unwrap().push(format!("{} {what}", E::NAME));
        Ok(())
    }

    /// What fires while a statement runs, and the deferred views catch up.
    fn of(&self, db: &mut Connection, statement: &str) -> String {
        self.0.lock().unwrap().clear();
        db.run(statement);
        db.run("FLUSH");
        self.0.lock().unwrap().join("; ")
    }
}

fn last(row: &Row) -> String {
    row.values().last().unwrap().to_string()
}

/// A database with every hook of one kind of object.
fn traced(kind: Kind) -> (Trace, Connection) {
    let (trace, mut hooks) = (Trace::default(), Interceptors::new());
    let own = &mut hooks;
    trace.watch::<PreInsert>(own, kind, |event| last(event.row()));
    trace.watch::<PostInsert>(own, kind, |event| last(event.row()));
    trace.watch::<PreUpdate>(own, kind, |event| {
        last(event.old()) + ">" + &last(event.row())
    });
    trace.watch::<PostUpdate>(own, kind, |event| {
        last(event.old()) + ">" + &last(event.row())
    });
    trace.watch::<PreDelete>(own, kind, |event| last(event.row()));
    trace.watch::<PostDelete>(own, kind, |event| last(event.row()));
    trace.watch::<PostCreate>(own, kind, |event| event.object().name().to_owned());
    trace.watch::<PreAlter>(own, kind, |event| event.object().name().to_owned());
    trace.watch::<PostAlter>(own, kind, |event| {
        format!("{}>{}", event.old().name(), event.object().name())
    });
    trace.watch::<PreDrop>(own, kind, |event| event.object().name().to_owned());
    (trace, connect(hooks))
}

fn connect(hooks: Interceptors) -> Connection {
    Database::builder()
        .interceptors(hooks)
        .open()
        .unwrap()
        .connect()
}

/// `x` gets a row whose last value follows the one that is written to `written`.
fn assert_life(kind: Kind, setup: &str, words: &str, definition: &str, written: &str) {
    let (trace, mut db) = traced(kind);
    let db = &mut db;
    db.execute_script(setup).unwrap();
    assert_eq!(
        trace.of(db, &format!("CREATE {words} x {definition}")),
        "post-create x"
    );
    assert_eq!(
        trace.of(db, &format!("INSERT INTO {written} (value) VALUES (1)")),
        "pre-insert 1; post-insert 1"
    );
    assert_eq!(
        trace.of(db, &format!("UPDATE {written} SET value = 2")),
        "pre-update 1>2; post-update 1>2"
    );
    assert_eq!(
        trace.of(db, &format!("DELETE FROM {written}")),
        "pre-delete 2; post-delete 2"
    );
    assert_eq!(
        trace.of(db, &format!("ALTER {words} x RENAME TO y")),
        "pre-alter x; post-alter x>y"
    );
    assert_eq!(trace.of(db, &format!("DROP {words} y")), "pre-drop y");
}

#[test]
fn the_hooks_of_a_table() {
    assert_life(Kind::Table, "", "TABLE", "(value INTEGER)", "x");
}

#[test]
fn the_hooks_of_a_series() {
    assert_life(
        Kind::Series,
        "",
        "SERIES",
        "(at BIGINT, value INTEGER) WITH (key = 'at')",
        "x",
    );
}

#[test]
fn the_hooks_of_a_ring_buffer() {
    let definition = "(value INTEGER) WITH (capacity = 1)";
    assert_life(Kind::RingBuffer, "", "RING BUFFER", definition, "x");
    let (trace, mut db) = traced(Kind::RingBuffer);
    db.execute_script(&format!(
        "CREATE RING BUFFER x {definition}; INSERT INTO x VALUES (1)"
    ))
    .unwrap();
    assert_eq!(
        trace.of(&mut db, "INSERT INTO x VALUES (2)"),
        "pre-insert 2; pre-delete 1; post-delete 1; post-insert 2"
    );
    assert_eq!(
        trace.of(&mut db, "TRUNCATE x"),
        "pre-delete 2; post-delete 2"
    );
}

#[test]
fn the_hooks_of_a_dictionary() {
    assert_life(Kind::Dictionary, "", "DICTIONARY", "FOR INTEGER", "x");
    let (trace, mut db) = traced(Kind::Dictionary);
    db.execute_script("CREATE DICTIONARY x FOR TEXT; CREATE TABLE t (a TEXT DICTIONARY x)")
        .unwrap();
    assert_eq!(
        trace.of(&mut db, "INSERT INTO t VALUES ('a'), ('a')"),
        "pre-insert a; post-insert a"
    );
    assert_eq!(
        trace.of(&mut db, "INSERT INTO x VALUES ('a')"),
        "pre-insert a"
    );
}

#[test]
fn the_hooks_of_a_view_in_both_modes() {
    for mode in ["transactional", "deferred"] {
        let definition =
            format!("WITH (mode = '{mode}') AS SELECT k, max(value) FROM t GROUP BY k");
        assert_life(
            Kind::View,
            "CREATE TABLE t (k INTEGER DEFAULT 0, value INTEGER)",
            "MATERIALIZED VIEW",
            &definition,
            "t",
        );
    }
}

#[test]
fn the_hooks_of_schemas_users_and_roles() {
    for (kind, word) in [
        (Kind::Namespace, "SCHEMA"),
        (Kind::Identity, "USER"),
        (Kind::Role, "ROLE"),
    ] {
        let (trace, mut db) = traced(kind);
        assert_eq!(
            trace.of(&mut db, &format!("CREATE {word} x")),
            "post-create x"
        );
        assert_eq!(
            trace.of(&mut db, &format!("ALTER {word} x RENAME TO y")),
            "pre-alter x; post-alter x>y"
        );
        assert_eq!(trace.of(&mut db, &format!("DROP {word} y")), "pre-drop y");
    }
}

#[test]
fn the_hooks_of_granted_roles_and_passwords() {
    let (trace, mut db) = traced(Kind::GrantedRole);
    db.execute_script("CREATE USER u; CREATE ROLE r").unwrap();
    for removal in ["REVOKE r FROM u", "DROP ROLE r"] {
        assert_eq!(trace.of(&mut db, "GRANT r TO u"), "post-create u");
        assert_eq!(trace.of(&mut db, removal), "pre-drop u");
    }
    let (trace, mut db) = traced(Kind::Authentication);
    assert_eq!(
        trace.of(&mut db, "CREATE USER u PASSWORD 'a'"),
        "post-create u"
    );
    assert_eq!(
        trace.of(&mut db, "ALTER USER u PASSWORD 'b'"),
        "pre-drop u; post-create u"
    );
    assert_eq!(trace.of(&mut db, "DROP USER u"), "pre-drop u");
}

#[test]
fn commit_hooks_come_last_and_may_add_writes_or_veto() {
    let (trace, mut hooks) = (Trace::default(), Interceptors::new());
    trace.watch::<PostInsert>(&mut hooks, Kind::Table, |event| {
        event.object().name().to_owned()
    });
    trace.watch::<PostInsert>(&mut hooks, Kind::View, |event| {
        event.object().name().to_owned()
    });
    let (before, after) = (trace.clone(), trace.clone());
    hooks.on_commit::<PreCommit>(move |event| {
        let written = event
            .row_changes()
            .iter()
            .filter_map(|change| change.row()?.get("n").cloned());
        for value in written.collect::<Vec<_>>() {
            match value.as_i64() {
                Some(13) => return Err("unlucky".into()),
                Some(0) => event.delete("latest", vec![1.into()]),
                _ => event.upsert("public.latest", vec![1.into(), value.clone()]),
            }
            event.insert("audit", vec![Value::Null, value]);
        }
        before.add::<PreCommit>(format!(
            "{} {}",
            event.catalog_changes().len(),
            event.row_changes().len()
        ))
    });
    hooks.on_commit::<PostCommit>(|_| Err("too late".into()));
    hooks.on_commit::<PostCommit>(move |event| {
        after.add::<PostCommit>(event.row_changes().len().to_string())
    });
    let db = &mut connect(hooks);
    assert_eq!(
        trace.of(db, "CREATE TABLE t (n INTEGER)"),
        "pre-commit 1 0; post-commit 0"
    );
    db.execute_script(
        "CREATE TABLE audit (id SERIAL PRIMARY KEY, seen INTEGER); CREATE TABLE latest (id INTEGER PRIMARY KEY, seen INTEGER);
         CREATE MATERIALIZED VIEW v WITH (mode = 'transactional') AS SELECT seen FROM audit",
    )
    .unwrap();
    assert_eq!(
        trace.of(db, "INSERT INTO t VALUES (5)"),
        "post-insert t; pre-commit 0 1; post-insert latest; post-insert audit; post-insert v; post-commit 3"
    );
    let outcome = db.execute("INSERT INTO t VALUES (6)").unwrap();
    assert!(outcome.done().unwrap().warnings()[0].contains("too late"));
    assert_refused(db, "INSERT INTO t VALUES (13)", Vetoed, "unlucky");
    assert_eq!(text(db, "SELECT * FROM latest"), "1,6");
    db.run("INSERT INTO t VALUES (0)");
    assert_eq!(text(db, "SELECT * FROM latest"), "");
    assert_eq!(text(db, "SELECT * FROM audit"), "1,5; 2,6; 3,0");
}

#[test]
fn a_replaced_row_goes_to_the_next_hook_and_is_checked_again() {
    let mut hooks = Interceptors::new();
    for (filter, suffix) in [("public.t", "1"), ("other.*", "x"), ("*.t", "2")] {
        let add_suffix = move |event: &mut PreInsert| {
            let name = last(event.row());
            let value = match &*name {
                "null" | "NULL" => Value::Null,
                "number" | "5" => 5.into(),
                _ => (name + suffix).into(),
            };
            Ok(event.row_mut().set("name", value)?)
        };
        hooks.on(Kind::Table, filter, add_suffix).unwrap();
    }
    hooks
        .on::<PreUpdate>(Kind::Table, "*", |event| {
            Ok(event.row_mut().set("name", "a12")?)
        })
        .unwrap();
    let db = &mut connect(hooks);
    db.run("CREATE TABLE t (name VARCHAR(4) PRIMARY KEY)");
    assert_eq!(
        text(db, "INSERT INTO t VALUES ('a'), ('b') RETURNING name"),
        "a12; b12"
    );
    assert_refused(db, "INSERT INTO t VALUES ('abc')", Constraint, "too long");
    assert_refused(db, "INSERT INTO t VALUES ('null')", Constraint, "not-null");
    assert_refused(
        db,
        "INSERT INTO t VALUES ('number')",
        Constraint,
        "wrong value for column \"name\"",
    );
    assert_refused(
        db,
        "UPDATE t SET name = 'c' WHERE name = 'b12'",
        Constraint,
        "(a12) already exists",
    );
}

#[test]
fn a_veto_leaves_no_trace() {
    let database: Arc<OnceLock<Database>> = Arc::default();
    let (mut hooks, own) = (Interceptors::new(), database.clone());
    let refuse = |number: &'static str| {
        move |event: &mut PostInsert| match last(event.row()) == number {
            true => Err("not that one".into()),
            false => Ok(()),
        }
    };
    hooks.on(Kind::Table, "*", refuse("2")).unwrap();
    hooks.on(Kind::View, "*.now", refuse("3")).unwrap();
    hooks.on(Kind::View, "*.later", refuse("4")).unwrap();
    hooks
        .on::<PreDrop>(Kind::View, "*.now", |_| panic!("it stays"))
        .unwrap();
    let reenter = move |_: &mut PreUpdate| {
        Ok(own
            .get()
            .unwrap()
            .connect()
            .execute("DELETE FROM t")
            .map(drop)?)
    };
    hooks.on(Kind::Table, "*", reenter).unwrap();
    let database = database.get_or_init(|| Database::builder().interceptors(hooks).open().unwrap());
    let db = &mut database.connect();
    db.execute_script(
        "CREATE TABLE t (n INTEGER);
         CREATE MATERIALIZED VIEW now WITH (mode = 'transactional') AS SELECT * FROM t;
         CREATE MATERIALIZED VIEW later AS SELECT * FROM t",
    )
    .unwrap();
    assert_refused(
        db,
        "INSERT INTO t VALUES (1), (2)",
        Vetoed,
        "post-insert hook on table public.t",
    );
    assert_refused(
        db,
        "INSERT INTO t VALUES (1), (3)",
        Vetoed,
        "post-insert hook on view public.now",
    );
    assert_refused(db, "DROP TABLE t CASCADE", Vetoed, "it stays");
    db.run("INSERT INTO t VALUES (4), (5)");
    assert_refused(
        db,
        "UPDATE t SET n = 6",
        Vetoed,
        "a hook can't use the database that calls it",
    );
    assert_refused(db, "SELECT * FROM later", Execution, "not that one");
    db.run("DELETE FROM t WHERE n = 4");
    assert_eq!(text(db, "SELECT * FROM t, now, later"), "5,5,5");
    database.clone().close().unwrap();
}
