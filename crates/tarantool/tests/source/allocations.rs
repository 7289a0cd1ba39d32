//! Replaying and decoding allocate nothing per row.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use serde_json::json;
use sluicedb_connector::{Connector, Progress};
use sluicedb_rows::{Column, ColumnType, Failures, PackedRows};
use sluicedb_tarantool::Tarantool;

use crate::engine::Engine;
use crate::values::pack;
use crate::written::{T, Written, delete, insert, update, upsert};

const ROWS: usize = 2000;

thread_local! {
    static ALLOCATIONS: Cell<usize> = const { Cell::new(0) };
}

struct Counting;

#[allow(
    unsafe_code,
    reason = "an allocator is the only way to count allocations"
)]
// SAFETY: every call is passed on to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// Keeps what the tables allocate out of the count.
pub(crate) fn uncounted<T>(work: impl FnOnce() -> T) -> T {
    let before = ALLOCATIONS.get();
    let result = work();
    ALLOCATIONS.set(before);
    result
}

#[test]
fn replaying_allocates_nothing_per_row() {
    let mut journal = Written::new("2.6.0");
    let mut engine = Engine::over(journal.dir());
    let operations = json!([
        ["+", 1, 1],
        ["-", 2, "d:0.25"],
        [":", 3, 0, 1, "b"],
        ["=", "[5].k", 1]
    ]);
    for id in 0..ROWS {
        journal.each([insert(T, json!([id, 0, "d:1.00", "a", {}]))]);
        let changes = [
            update(json!([id]), operations.clone()),
            upsert(json!([id]), operations.clone()),
            delete(json!([id.saturating_sub(1)])),
        ];
        journal.commit(1, changes);
    }
    ALLOCATIONS.set(0);
    assert_eq!(engine.flush(), Progress::Reached);
    assert!(ALLOCATIONS.get() < ROWS / 10, "{}", ALLOCATIONS.get());
    assert_eq!(engine.tuples("t"), ["[1999, 2, 0.50d, 'b', {'k': 1}]"]);
}

#[test]
fn decoding_allocates_nothing_per_row() {
    let mut rows = PackedRows::default();
    let tuple = pack(&json!([7, "d:1.50", "text", {"k": [1.5]}]));
    (0..ROWS).for_each(|_| rows.push(&tuple, 1));
    let types = [
        ColumnType::BigInt,
        ColumnType::NUMERIC,
        ColumnType::Text,
        ColumnType::Json,
    ];
    let columns: Vec<_> = (0..)
        .zip(types)
        .map(|(id, it)| Column::new(id, "c", it))
        .collect();
    let format = Tarantool.row_format("t", &columns);
    ALLOCATIONS.set(0);
    let batch = format.decode(&rows, 0..ROWS, &mut Failures::default());
    assert!(ALLOCATIONS.get() < ROWS / 10, "{}", ALLOCATIONS.get());
    assert_eq!(batch.unwrap().len(), ROWS);
}
