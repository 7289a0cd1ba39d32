//! The memory limit of a database that is given none.

use sysinfo::{MemoryRefreshKind, System};

const WHERE_UNKNOWN: u64 = 1 << 30;
const LEAST: u64 = 64 << 20;

pub(crate) fn default_limit() -> u64 {
    let Ok(mut system) = System::new() else {
        return WHERE_UNKNOWN;
    };
    system.refresh_memory_specifics(MemoryRefreshKind::nothing().with_ram());
    let container = system.cgroup_limits().map(|own| own.total_memory);
    share_of(system.total_memory(), container)
}

/// The rest is for the program that embeds us, the system's file cache, and what the limit does not cover.
fn share_of(machine: u64, container: Option<u64>) -> u64 {
    let known = container
        .into_iter()
        .chain([machine])
        .filter(|&own| own > 0);
    known
        .min()
        .map_or(WHERE_UNKNOWN, |own| (own / 4).max(LEAST))
}

#[cfg(test)]
mod tests {
    use super::share_of;

    #[test]
    fn it_is_a_quarter_of_the_machine_or_of_a_smaller_container() {
        assert_eq!(share_of(16 << 30, None), 4 << 30);
        assert_eq!(share_of(16 << 30, Some(2 << 30)), 512 << 20);
        assert_eq!(share_of(16 << 30, Some(u64::MAX)), 4 << 30);
        assert_eq!(share_of(16 << 30, Some(100 << 20)), 64 << 20);
        assert_eq!(share_of(0, None), 1 << 30);
    }
}
