//! End-to-end tests of SluiceDB. They are all in one binary, `e2e/main.rs`.
