//! Counts the lines of a file by their text, exactly once, however often it is killed.
//!
//! `cargo run -p sluicedb-offsets --features fjall --example consumer -- STORE_DIRECTORY FILE`

use std::collections::HashMap;
use std::error::Error;
use std::fs::File;
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use sluicedb_offsets::store::{Batch, FjallStore, Store};
use sluicedb_offsets::{Offset, StoreOffsets, TransactionManager, TransactionalContext};

const LINES_PER_COMMIT: usize = 10;

fn main() -> Result<(), Box<dyn Error>> {
    let [_, directory, input] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: consumer STORE_DIRECTORY FILE".into());
    };
    futures::executor::block_on(consume(directory.as_ref(), input.as_ref()))
}

/// Adds the whole lines that `input` has gained to the counts in `directory`.
pub(crate) async fn consume(directory: &Path, input: &Path) -> Result<(), Box<dyn Error>> {
    let store = Arc::new(FjallStore::open(directory)?);
    let offsets = StoreOffsets::new(store.clone(), "offsets/");
    let manager = TransactionManager::with_default_config(Box::new(offsets));

    let mut position = match manager.offset_store().get("lines")? {
        Some(Offset::File { position, .. }) => position,
        _ => 0,
    };
    let mut reader = BufReader::new(File::open(input)?);
    loop {
        reader.seek(SeekFrom::Start(position))?;
        let mut counts = HashMap::<String, u64>::new();
        for _ in 0..LINES_PER_COMMIT {
            let mut line = String::new();
            reader.read_line(&mut line)?;
            let Some(text) = line.strip_suffix('\n') else {
                break;
            };
            position += line.len() as u64;
            *counts.entry(format!("counts/{text}")).or_default() += 1;
        }
        if counts.is_empty() {
            return Ok(());
        }

        let mut writes = Batch::new();
        for (key, count) in counts {
            let before: u64 = match store.snapshot()?.get(key.as_bytes())? {
                Some(text) => str::from_utf8(&text)?.parse()?,
                None => 0,
            };
            writes.put(key, (before + count).to_string());
        }
        let path = input.display().to_string();
        let transaction = TransactionalContext::new(&manager).await?;
        transaction.buffer_writes(writes).await?;
        transaction
            .buffer_offset("lines", Offset::File { path, position })
            .await?;
        transaction.commit().await?;
        manager.cleanup(Duration::ZERO).await;
        println!("counted up to byte {position}");
    }
}
