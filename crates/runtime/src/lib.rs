//! Runs fragment graphs on timely dataflow and commits epochs (internal).
