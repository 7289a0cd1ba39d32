//! The sluicedb command.

fn main() {}
