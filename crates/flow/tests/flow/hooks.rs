use std::sync::{Arc, Mutex};

use sluicedb_flow::hooks::*;

const WITH_ROWS: [Kind; 5] = [
    Kind::Table,
    Kind::View,
    Kind::RingBuffer,
    Kind::Dictionary,
    Kind::Series,
];
const ALTERABLE: [Kind; 3] = [Kind::Namespace, Kind::Identity, Kind::Role];
const FIXED: [Kind; 2] = [Kind::GrantedRole, Kind::Authentication];

#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<String>>>);

impl Log {
    /// A hook that notes its call, and fails if its text says so.
    fn hook<E>(&self, text: &str) -> impl Fn(&mut E) -> Result<(), BoxError> + use<E> {
        let (log, text) = (self.clone(), text.to_owned());
        move |_| {
            log.0.lock().unwrap().push(text.clone());
            match &*text {
                "fails" => Err("not today".into()),
                "panics" => panic!("out of {}", text.len()),
                _ => Ok(()),
            }
        }
    }

    fn take(&self) -> Vec<String> {
        std::mem::take(&mut self.0.lock().unwrap())
    }
}

fn object(kind: Kind) -> Object {
    Object::new(kind, 1, "shop", "t").with_columns([("n".to_owned(), ColumnType::BigInt)])
}

fn row(kind: Kind, n: i64) -> Row {
    Row::new(object(kind), vec![n.into()])
}

/// Registers two hooks for each kind that has the event, and checks that only the right two fire.
fn check_event<E: ObjectEvent>(kinds: &[Kind], is_of_rows: bool, make: impl Fn(Kind) -> E) {
    let (mut hooks, log) = (Interceptors::new(), Log::default());
    for kind in [&WITH_ROWS[..], &ALTERABLE, &FIXED].concat() {
        assert!(!hooks.has::<E>(kind, "shop", "t"));
        for place in ["first", "second"] {
            let refusal = hooks
                .on::<E>(kind, "*", log.hook(&format!("{kind} {place}")))
                .err();
            let expected = HookError::NoSuchHook {
                event: E::NAME,
                kind,
            };
            assert_eq!(refusal, (!kinds.contains(&kind)).then_some(expected));
        }
    }
    for &kind in kinds {
        assert!(hooks.has::<E>(kind, "shop", "t"));
        assert_eq!(hooks.has_row_hooks(kind, "shop", "t"), is_of_rows);
        hooks.fire(&mut make(kind)).unwrap();
        assert_eq!(
            log.take(),
            [format!("{kind} first"), format!("{kind} second")]
        );
    }
}

#[test]
fn every_hook_fires_for_its_own_kind_in_order() {
    check_event(&WITH_ROWS, true, |kind| PreInsert::new(row(kind, 1)));
    check_event(&WITH_ROWS, true, |kind| PostInsert::new(row(kind, 1)));
    check_event(&WITH_ROWS, true, |kind| {
        PreUpdate::new(row(kind, 1), row(kind, 2))
    });
    check_event(&WITH_ROWS, true, |kind| {
        PostUpdate::new(row(kind, 1), row(kind, 2))
    });
    check_event(&WITH_ROWS, true, |kind| {
        PreDelete::new(vec![1], row(kind, 1))
    });
    check_event(&WITH_ROWS, true, |kind| PostDelete::new(row(kind, 1)));
    let alterable = [&WITH_ROWS[..], &ALTERABLE].concat();
    check_event(&alterable, false, |kind| PreAlter::new(object(kind)));
    check_event(&alterable, false, |kind| {
        PostAlter::new(object(kind), object(kind))
    });
    let all = [&alterable[..], &FIXED].concat();
    check_event(&all, false, |kind| PostCreate::new(object(kind)));
    check_event(&all, false, |kind| PreDrop::new(object(kind)));
}

#[test]
fn each_event_has_a_chain_of_its_own() {
    let (mut hooks, log, table) = (Interceptors::new(), Log::default(), Kind::Table);
    macro_rules! check {
        ($($event:ident($($field:expr),*)),*) => {
            $(hooks.on::<$event>(table, "*", log.hook($event::NAME)).unwrap();)*
            hooks.on_commit::<PreCommit>(log.hook("fails")).on_commit::<PostCommit>(log.hook("fails"));
            $(
                hooks.fire(&mut $event::new($($field),*)).unwrap();
                assert_eq!(log.take(), [$event::NAME]);
            )*
        };
    }
    let (row, object) = (|| row(table, 1), || object(table));
    check!(
        PreInsert(row()),
        PostInsert(row()),
        PreUpdate(row(), row()),
        PostUpdate(row(), row()),
        PreDelete(Vec::new(), row()),
        PostDelete(row()),
        PostCreate(object()),
        PreAlter(object()),
        PostAlter(object(), object()),
        PreDrop(object())
    );
}

#[test]
fn filters_pass_what_they_name() {
    let names = [("shop", "t"), ("shop", "u"), ("crm", "t"), ("a.b", "*\"")];
    for (filter, expected) in [
        ("*", "yyyy"),
        ("*.*", "yyyy"),
        ("shop", "yy--"),
        ("shop.*", "yy--"),
        ("*.t", "y-y-"),
        ("shop.t", "y---"),
        ("Shop.t", "----"),
        ("t", "----"),
        (r#""a.b"."*""""#, "---y"),
        (r#"shop."*""#, "----"),
    ] {
        let (mut hooks, log) = (Interceptors::new(), Log::default());
        hooks
            .on::<PreDrop>(Kind::Table, filter, log.hook("y"))
            .unwrap();
        for ((namespace, name), expected) in names.into_iter().zip(expected.chars()) {
            let object = Object::new(Kind::Table, 1, namespace, name);
            hooks.fire(&mut PreDrop::new(object)).unwrap();
            let has = hooks.has::<PreDrop>(Kind::Table, namespace, name);
            assert_eq!(
                [has, log.take() == ["y"]],
                [expected == 'y'; 2],
                "{filter} on {name}"
            );
        }
    }
}

#[test]
fn a_malformed_filter_is_refused() {
    for filter in [
        "", ".", "shop.", ".t", "a.b.c", "shop*", "*t", "a.t*", "\"a", "\"\"", "a b", " a",
    ] {
        let refusal = Interceptors::new()
            .on::<PreDrop>(Kind::Table, filter, |_| Ok(()))
            .err();
        assert_eq!(refusal, Some(HookError::Filter(filter.to_owned())));
    }
}

#[test]
fn a_rename_passes_filters_of_either_name_once() {
    let (mut hooks, log) = (Interceptors::new(), Log::default());
    for filter in ["shop.t", "shop.u", "shop.v", "shop"] {
        hooks
            .on::<PostAlter>(Kind::Table, filter, log.hook(filter))
            .unwrap();
    }
    let renamed = Object::new(Kind::Table, 1, "shop", "u");
    hooks
        .fire(&mut PostAlter::new(object(Kind::Table), renamed))
        .unwrap();
    assert_eq!(log.take(), ["shop.t", "shop.u", "shop"]);
}

#[test]
fn an_error_or_a_panic_is_a_veto_that_ends_the_chain() {
    for (middle, cause) in [("fails", "not today"), ("panics", "it panicked: out of 6")] {
        let (mut hooks, log) = (Interceptors::new(), Log::default());
        for text in ["first", middle, "last"] {
            hooks
                .on::<PostDelete>(Kind::RingBuffer, "*", log.hook(text))
                .unwrap();
        }
        let veto = hooks
            .fire(&mut PostDelete::new(row(Kind::RingBuffer, 1)))
            .unwrap_err();
        assert_eq!(
            veto.to_string(),
            format!("a post-delete hook on ring buffer shop.t failed: {cause}")
        );
        assert_eq!(log.take(), ["first", middle]);
    }
}

#[test]
fn each_hook_sees_the_row_that_the_last_one_left() {
    let number = |row: &Row| row.get("n").and_then(Value::as_i64).unwrap();
    let mut hooks = Interceptors::new();
    let update = |hooks: &Interceptors| {
        let mut event = PreUpdate::new(row(Kind::Table, 1), row(Kind::Table, 2));
        hooks.fire(&mut event).map(|()| event.into_replacement())
    };
    hooks.on::<PreUpdate>(Kind::Table, "*", |_| Ok(())).unwrap();
    assert_eq!(update(&hooks).unwrap(), None);

    let replace = move |event: &mut PreUpdate| {
        event.replace(vec![(number(event.row()) * 10).into()]);
        Ok(())
    };
    let set = move |event: &mut PreUpdate| {
        let sum = number(event.old()) + number(event.row());
        Ok(event.row_mut().set("n", sum)?)
    };
    hooks
        .on(Kind::Table, "*", replace)
        .unwrap()
        .on(Kind::Table, "*", set)
        .unwrap();
    assert_eq!(update(&hooks).unwrap(), Some(vec![21.into()]));

    hooks
        .on::<PreUpdate>(Kind::Table, "*", |event| Ok(event.row_mut().set("m", 0)?))
        .unwrap();
    let cause = update(&hooks).unwrap_err().cause().to_string();
    assert_eq!(cause, "table shop.t has no column \"m\"");
}

#[test]
fn pre_commit_hooks_add_writes_or_veto() {
    let mut hooks = Interceptors::new();
    hooks.on_commit::<PreCommit>(|event| {
        let changes = event.row_changes().iter();
        let count = changes.filter(|change| change.is_in("shop", "t")).count();
        event.insert(
            "audit",
            vec![event.transaction_id().into(), (count as i64).into()],
        );
        Ok(())
    });
    hooks.on_commit::<PreCommit>(|event| match event.catalog_changes() {
        [] => Ok(()),
        _ => Err("frozen".into()),
    });
    let rows: Arc<[RowChange]> = [RowChange::new(Some(row(Kind::Table, 1)), None)].into();
    let mut event = PreCommit::new(9, [].into(), rows.clone(), Vec::new());
    hooks.fire(&mut event).unwrap();
    let (table, values) = ("audit".to_owned(), vec![9_u64.into(), 1.into()]);
    assert_eq!(event.into_added(), [AddedWrite::Insert { table, values }]);

    let created = CatalogChange::new(None, Some(object(Kind::Table)));
    let veto = hooks.fire(&mut PreCommit::new(10, [created].into(), rows, Vec::new()));
    assert_eq!(
        veto.unwrap_err().to_string(),
        "a pre-commit hook failed: frozen"
    );
}

#[test]
fn a_post_commit_error_skips_no_later_hook() {
    let (mut hooks, log) = (Interceptors::new(), Log::default());
    for text in ["fails", "panics", "last"] {
        hooks.on_commit::<PostCommit>(log.hook(text));
    }
    let errors = hooks.fire_post_commit(&mut PostCommit::new(1, 2, [].into(), [].into()));
    assert_eq!(log.take(), ["fails", "panics", "last"]);
    assert_eq!(errors.len(), 2);
}
