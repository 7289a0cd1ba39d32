//! Build, lint, test and benchmark commands.

fn main() {}
