//! The functions of libc by which the standard library writes and syncs. The linker prefers these.
#![allow(
    unsafe_code,
    reason = "they are C functions, and pass their arguments on to the kernel"
)]

use std::cell::Cell;

use libc::{c_int, c_long, c_void, iovec, off64_t, size_t, ssize_t};

use super::{Verdict, judge_write, sync};

fn fail(errno: c_int) -> c_long {
    // SAFETY: it is this thread's own.
    unsafe { *libc::__errno_location() = errno };
    -1
}

thread_local! {
    /// The `errno` of a write that was cut short. As with a kernel, only the write of the rest gets it.
    static OWED: Cell<Option<c_int>> = const { Cell::new(None) };
}

/// `call` writes so many of `length` bytes.
fn judged(descriptor: c_int, length: usize, call: impl Fn(usize) -> c_long) -> ssize_t {
    let verdict = OWED.take().map_or_else(
        || judge_write(descriptor),
        |errno| Verdict::Fail(errno, 0.0),
    );
    let outcome = match verdict {
        Verdict::Pass => call(length),
        Verdict::Fail(errno, share) => match (length as f64 * share) as usize {
            0 => fail(errno),
            part => {
                OWED.set(Some(errno));
                call(part)
            }
        },
    };
    outcome as ssize_t
}

fn synced(descriptor: c_int, number: c_long) -> c_int {
    let outcome = match sync(descriptor) {
        Some(outcome) => outcome.map_or_else(fail, |()| 0),
        // SAFETY: it takes no pointers.
        None => unsafe { libc::syscall(number, descriptor) },
    };
    outcome as c_int
}

#[unsafe(no_mangle)]
unsafe extern "C" fn write(descriptor: c_int, bytes: *const c_void, length: size_t) -> ssize_t {
    // SAFETY: the caller's arguments, with a length that is no greater.
    judged(descriptor, length, |length| unsafe {
        libc::syscall(libc::SYS_write, descriptor, bytes, length)
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pwrite64(
    descriptor: c_int,
    bytes: *const c_void,
    length: size_t,
    offset: off64_t,
) -> ssize_t {
    // SAFETY: as for `write`.
    judged(descriptor, length, |length| unsafe {
        libc::syscall(libc::SYS_pwrite64, descriptor, bytes, length, offset)
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn writev(descriptor: c_int, slices: *const iovec, count: c_int) -> ssize_t {
    // SAFETY: as for `write`.
    judged(descriptor, count as usize, |count| unsafe {
        libc::syscall(libc::SYS_writev, descriptor, slices, count)
    })
}

#[unsafe(no_mangle)]
extern "C" fn ftruncate64(descriptor: c_int, length: off64_t) -> c_int {
    let outcome = match judge_write(descriptor) {
        // SAFETY: it takes no pointers.
        Verdict::Pass => unsafe { libc::syscall(libc::SYS_ftruncate, descriptor, length) },
        Verdict::Fail(errno, _) => fail(errno),
    };
    outcome as c_int
}

#[unsafe(no_mangle)]
extern "C" fn fsync(descriptor: c_int) -> c_int {
    synced(descriptor, libc::SYS_fsync)
}

#[unsafe(no_mangle)]
extern "C" fn fdatasync(descriptor: c_int) -> c_int {
    synced(descriptor, libc::SYS_fdatasync)
}

/// Where the hole begins in which a file ends, or else its length.
pub(super) fn end_of_data(descriptor: c_int) -> u64 {
    let mut end = 0;
    loop {
        // SAFETY: neither takes a pointer.
        match unsafe { libc::lseek64(descriptor, end, libc::SEEK_DATA) } {
            ..0 => return end as u64,
            data => end = unsafe { libc::lseek64(descriptor, data, libc::SEEK_HOLE) }.max(data + 1),
        }
    }
}
