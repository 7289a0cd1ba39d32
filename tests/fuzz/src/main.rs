//! Coverage-guided fuzzers for SluiceDB's own decoders. Run them with `cargo xtask fuzz`.
//!
//! All targets share one binary, which links once. `SLUICEDB_FUZZ_TARGET` picks one, and its seeds
//! are written to the folder `SLUICEDB_FUZZ_SEEDS` if that is set.

#![no_main]

mod file;
mod journal;
mod msgpack;
mod payload;
mod replay;
mod state;
mod stored;
mod tarantool;

use std::path::Path;
use std::sync::LazyLock;
use std::{env, fs};

struct Target {
    seeds: fn() -> Vec<Vec<u8>>,
    check: fn(&[u8]),
}

static TARGET: LazyLock<Target> = LazyLock::new(|| {
    let target = |seeds, check| Target { seeds, check };
    match env::var("SLUICEDB_FUZZ_TARGET").as_deref() {
        Ok("file") => target(file::seeds, file::check),
        Ok("payload") => target(payload::seeds, payload::check),
        Ok("msgpack") => target(msgpack::seeds, msgpack::check),
        Ok("tarantool") => target(tarantool::seeds, tarantool::check),
        Ok("stored") => target(stored::seeds, stored::check),
        other => panic!("SLUICEDB_FUZZ_TARGET names no target: {other:?}"),
    }
});

fn write_seeds() {
    if let Some(folder) = env::var_os("SLUICEDB_FUZZ_SEEDS") {
        for (number, seed) in (TARGET.seeds)().iter().enumerate() {
            fs::write(Path::new(&folder).join(format!("seed-{number}")), seed).unwrap();
        }
    }
}

libfuzzer_sys::fuzz_target!(init: write_seeds(), |input: &[u8]| (TARGET.check)(input));
