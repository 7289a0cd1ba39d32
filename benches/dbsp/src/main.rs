//! Runs one query on 2 workers over events that are in memory, and prints its time and checksum.
//!
//! Its arguments are the query's number, the number of steps, and the folder of the events.

mod checksum;
mod circuits;
mod events;

use std::path::PathBuf;
use std::time::Instant;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [query, steps, folder] = &arguments[..] else {
        return Err("expected a query, a number of steps and a folder".into());
    };
    let (steps, folder): (usize, _) = (steps.parse()?, PathBuf::from(folder));
    let input = events::Input { folder, steps };
    let (mut circuit, mut feeds) = match query.as_str() {
        "3" => circuits::q3(&input),
        "4" => circuits::q4(&input),
        "5" => circuits::q5(&input),
        "9" => circuits::q9(&input),
        "17" => circuits::q17(&input),
        "19" => circuits::q19(&input),
        _ => Err("no such query".into()),
    }?;
    let started = Instant::now();
    for _ in 0..steps {
        feeds.iter_mut().for_each(|feed| feed());
        circuit.transaction()?;
    }
    let (wall, (rows, sum)) = (started.elapsed(), checksum::total());
    let checksum = serde_json::json!({ "rows": rows, "sum": sum });
    println!(
        "{}",
        serde_json::json!({ "wall": wall, "steps": steps, "checksum": checksum })
    );
    Ok(())
}
