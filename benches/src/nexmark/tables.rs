//! Nexmark's tables, and their events as CSV files.

use std::fs;
use std::path::{Path, PathBuf};

use chrono::DateTime;
use nexmark::EventGenerator;
use nexmark::config::NexmarkConfig;
use nexmark::event::Event;
use tempfile::TempDir;

use crate::{Result, machine};

/// Four minutes before a midnight, so that the default number of events spans two days.
const START_MILLISECONDS: u64 = 1_436_918_160_000;
const SIDE_INPUT_ROWS: usize = 10_000;
/// Each table has the earlier half of its rows in the first.
pub(super) const FILES: [&str; 2] = ["1.csv", "2.csv"];

pub(super) struct Table {
    pub(super) name: &'static str,
    pub(super) columns: &'static str,
}

pub(super) static TABLES: [Table; 4] = [
    Table {
        name: "person",
        columns: "id BIGINT, name TEXT, email_address TEXT, credit_card TEXT, city TEXT, state TEXT, date_time TIMESTAMP, extra TEXT, \
            WATERMARK FOR date_time AS date_time - INTERVAL '4' SECOND",
    },
    Table {
        name: "auction",
        columns: "id BIGINT, item_name TEXT, description TEXT, initial_bid BIGINT, reserve BIGINT, date_time TIMESTAMP, \
            expires TIMESTAMP, seller BIGINT, category BIGINT, extra TEXT, \
            WATERMARK FOR date_time AS date_time - INTERVAL '4' SECOND",
    },
    Table {
        name: "bid",
        columns: "auction BIGINT, bidder BIGINT, price BIGINT, channel TEXT, url TEXT, date_time TIMESTAMP, extra TEXT, \
            WATERMARK FOR date_time AS date_time - INTERVAL '4' SECOND",
    },
    Table {
        name: "side_input",
        columns: "key BIGINT, value TEXT",
    },
];

/// A folder with one folder for each table. It is kept between runs.
pub(super) fn input(events: usize) -> Result<PathBuf> {
    let folder = machine::cached_input(&format!("nexmark-{events}"), include_str!("tables.rs"))?;
    if !folder.exists() {
        let scratch = TempDir::new_in(machine::data_dir()?)?;
        write_all(scratch.path(), events)?;
        fs::rename(scratch.keep(), &folder)?;
    }
    Ok(folder)
}

fn write_all(folder: &Path, count: usize) -> Result {
    let mut events = EventGenerator::new(NexmarkConfig {
        base_time: START_MILLISECONDS,
        ..NexmarkConfig::default()
    });
    for (half, name) in FILES.into_iter().enumerate() {
        let share = |count: usize| half * count / 2..(half + 1) * count / 2;
        let mut files = Vec::new();
        for table in &TABLES {
            fs::create_dir_all(folder.join(table.name))?;
            files.push(csv::Writer::from_path(folder.join(table.name).join(name))?);
        }
        for event in events.by_ref().take(share(count).len()) {
            let (table, fields) = record(event);
            files[table].write_record(fields)?;
        }
        for key in share(SIDE_INPUT_ROWS) {
            files[3].write_record([key.to_string(), format!("side {key}")])?;
        }
        for file in files {
            file.into_inner()?.sync_all()?;
        }
    }
    Ok(())
}

/// With the place of its table in [`TABLES`].
fn record(event: Event) -> (usize, Vec<String>) {
    macro_rules! fields {
        ($($value:expr),*) => { vec![$($value.to_string()),*] };
    }
    let time = |milliseconds: u64| {
        let time = DateTime::from_timestamp_millis(milliseconds.cast_signed());
        (time.expect("it is within days of the start")).format("%F %T%.3f")
    };
    match event {
        Event::Person(p) => (
            0,
            fields![
                p.id,
                p.name,
                p.email_address,
                p.credit_card,
                p.city,
                p.state,
                time(p.date_time),
                p.extra
            ],
        ),
        Event::Auction(a) => (
            1,
            fields![
                a.id,
                a.item_name,
                a.description,
                a.initial_bid,
                a.reserve,
                time(a.date_time),
                time(a.expires),
                a.seller,
                a.category,
                a.extra
            ],
        ),
        Event::Bid(b) => (
            2,
            fields![
                b.auction,
                b.bidder,
                b.price,
                b.channel,
                b.url,
                time(b.date_time),
                b.extra
            ],
        ),
    }
}

/// Reads the files once, so that the disk slows the first engine no more than the last.
pub(super) fn warm(input: &Path) -> Result {
    for entry in fs::read_dir(input)? {
        match entry?.path() {
            folder if folder.is_dir() => warm(&folder)?,
            file => _ = std::io::copy(&mut fs::File::open(file)?, &mut std::io::sink())?,
        }
    }
    Ok(())
}
