//! The tests that every backend must pass.
//!
//! [`conformance_suite!`](crate::conformance_suite) declares them all, as a module of the given
//! name. Its expression is evaluated for each test, and gives a [`Storage`] that is empty. With
//! `None` the test is skipped.
//!
//! The tests against a model are seeded, and `SLUICEDB_SEED` changes their seed.

#![allow(missing_docs, reason = "a test's name says what it does")]

mod computed;
mod lifecycle;
mod model;
mod queries;
mod recompute;
mod rollups;
mod rows;
mod subject;
mod transfer;

use std::fmt;

use self::subject::Subject;
use crate::{Archives, Result};

/// Declares a module that holds the whole [conformance suite](crate::conformance), for an
/// `Option` of a [`Storage`](crate::conformance::Storage).
#[macro_export]
macro_rules! conformance_suite {
    ($name:ident, $storage:expr) => {
        $crate::conformance_suite!(@cases $name, $storage,
            tenants_cannot_see_each_other,
            archives_go_through_their_states,
            wrong_definitions_are_refused,
            coverage_and_stats_are_current,
            every_type_keeps_its_values,
            a_repeated_key_overwrites,
            a_batch_is_checked_whole,
            arrow_batches_are_converted_or_refused,
            names_and_values_stay_text,
            dropped_inserts_are_whole_or_absent,
            filters_follow_sql,
            pages_are_cut_inside_the_limit,
            aggregates_skip_null,
            values_hold_until_the_next_row,
            raw_rows_are_downsampled,
            windows_are_never_split,
            formulas_are_checked_and_normalised,
            formulas_never_fail_an_insert,
            a_formula_changes_in_one_step,
            backfills_go_on_after_being_dropped,
            ticks_move_the_watermark,
            calendar_buckets_follow_the_clock,
            rollups_of_rollups_combine_parts,
            odd_times_and_values_stall_no_rollup,
            several_sources_share_the_time,
            late_points_mend_only_their_buckets,
            carried_values_are_mended_up_to_the_next_row,
            jobs_coalesce_and_leave_generations,
            frozen_buckets_keep_their_rows,
            a_freeze_loses_no_late_point,
            retention_keeps_the_rollups,
            exports_come_back_equal,
            imports_honour_their_mode,
            imports_keep_the_past_and_leave_the_present_open,
            imports_name_what_is_wrong,
            an_export_is_one_snapshot,
            behaves_like_the_model
        );
    };
    (@cases $name:ident, $storage:expr, $($case:ident),*) => {
        mod $name {
            #[allow(unused_imports)]
            use super::*;
            $(
                #[test]
                fn $case() -> $crate::Result<()> {
                    $crate::conformance::run($storage, $crate::conformance::cases::$case)
                }
            )*
        }
    };
}

type Open = dyn Fn(&[&str]) -> Result<Vec<Archives>>;

/// Where the backend under test keeps its archives.
pub struct Storage(Box<Open>);

impl Storage {
    /// `open` gives the archives of some tenants, all in the same storage. It is called again, as
    /// after a restart, once those have been dropped.
    pub fn new(open: impl Fn(&[&str]) -> Result<Vec<Archives>> + 'static) -> Self {
        Self(Box::new(open))
    }
}

impl fmt::Debug for Storage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Storage").finish_non_exhaustive()
    }
}

#[doc(hidden)]
pub mod cases {
    pub use super::computed::*;
    pub use super::lifecycle::*;
    pub use super::model::*;
    pub use super::queries::*;
    pub use super::recompute::*;
    pub use super::rollups::*;
    pub use super::rows::*;
    pub use super::transfer::*;
}

#[doc(hidden)]
pub fn run(
    storage: Option<Storage>,
    case: impl AsyncFnOnce(&mut Subject) -> Result<()>,
) -> Result<()> {
    let Some(storage) = storage else {
        return Ok(());
    };
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    runtime.block_on(async { case(&mut Subject::open(storage).await?).await })
}
