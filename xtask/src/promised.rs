//! The crates whose API is promised.

pub(crate) struct Promised {
    pub(crate) package: &'static str,
    /// It needs this crate alone, with its default features, and checks its own results.
    pub(crate) example: &'static str,
    pub(crate) bench: &'static str,
}

const fn promised(package: &'static str, example: &'static str, bench: &'static str) -> Promised {
    Promised {
        package,
        example,
        bench,
    }
}

pub(crate) const CRATES: [Promised; 10] = [
    promised("sluicedb-store", "versions", "store"),
    promised("sluicedb-xlog", "read_journal", "codec"),
    promised("sluicedb-graph", "rescale", "planning"),
    promised("sluicedb-pipe", "one_space", "copying"),
    promised("sluicedb-offsets", "savepoints", "commits"),
    promised("sluicedb-flow", "modes", "state"),
    promised("sluicedb-archive", "calendar", "buckets"),
    promised("sluicedb-archive-parquet", "daily_means", "parquet"),
    promised("sluicedb-archive-postgres", "downsample", "postgres"),
    promised("sluicedb", "live_view", "statements"),
];

impl Promised {
    /// Such an example is run by the tests of its crate.
    pub(crate) fn example_needs_server(&self) -> bool {
        self.package == "sluicedb-archive-postgres"
    }
}
