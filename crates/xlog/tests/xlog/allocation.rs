//! Reading allocates nothing per row, and holds little however large the input.
#![allow(
    unsafe_code,
    reason = "an allocator is the only place to count allocations"
)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use sluicedb_xlog::{Follower, Reader, VClock, WriteOptions};

use crate::support::{ROW, assemble, frame, header};

thread_local! {
    /// The number of allocations, and the size of the largest.
    static SEEN: Cell<(usize, usize)> = const { Cell::new((0, 0)) };
}

struct Counting;

// SAFETY: every call goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let (count, largest) = SEEN.get();
        SEEN.set((count + 1, largest.max(layout.size())));
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn allocations(work: impl FnOnce()) -> (usize, usize) {
    SEEN.set((0, 0));
    work();
    SEEN.get()
}

#[test]
fn following_allocates_only_its_buffers() {
    for block_bytes in [0, 16 << 10] {
        let directory = tempfile::tempdir().unwrap();
        let options = WriteOptions::new().block_bytes(block_bytes);
        let mut log = options.open_directory(&directory, &header("{}")).unwrap();
        for _ in 0..15_000 {
            log.append(1, [ROW, ROW]).unwrap();
        }
        log.finish().unwrap();
        let mut follower = Follower::open(&directory, VClock::new()).unwrap();
        let (count, largest) = allocations(|| {
            for _ in 0..15_000 {
                for row in follower.poll().unwrap().unwrap().rows() {
                    assert_eq!(row.dml().unwrap().space_id, 519);
                }
            }
        });
        assert!(count < 10, "{count} allocations");
        assert!(largest <= 256 << 10, "{largest} bytes");
    }
}

#[test]
fn a_length_field_reserves_no_memory() {
    let mut block = frame(b"only this is here", false);
    block[5] = 0x7f;
    let file = assemble(&[&block]);
    let (_, largest) = allocations(|| {
        assert!(Reader::new(&file[..]).unwrap().next_block().is_err());
    });
    assert!(largest < 64 << 10, "{largest} bytes");
}
