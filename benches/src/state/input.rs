//! Two tables of wide rows that join on random keys, as CSV files.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use tempfile::TempDir;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::{Result, machine};

pub(super) const TABLES: [&str; 2] = ["accounts", "payments"];
pub(super) const NOTE_BYTES: usize = 256;
const BRANCHES: u64 = 100;
const LETTERS: &[u8; 64] = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz-_";
const ANSWER: &str = "answer.csv";

/// It compares the notes, so both sides of the join have to keep them.
pub(super) const QUERY: &str = "SELECT a.branch, count(*) AS payments, count(*) FILTER (WHERE a.note < p.note) AS later \
    FROM accounts a JOIN payments p ON p.id = a.id GROUP BY a.branch";

/// A file for each table, kept between runs.
pub(super) struct Input(PathBuf);

impl Input {
    pub(super) fn cached(rows: u64) -> Result<Self> {
        let folder = machine::cached_input(&format!("state-{rows}"), include_str!("input.rs"))?;
        if !folder.exists() {
            let draft = TempDir::new_in(machine::data_dir()?)?;
            write_all(draft.path(), rows)?;
            fs::rename(draft.keep(), &folder)?;
        }
        Ok(Self(folder))
    }

    pub(super) fn file(&self, table: &str) -> PathBuf {
        self.0.join(table).with_extension("csv")
    }

    /// The rows of [`QUERY`] by branch, as CSV with a header.
    pub(super) fn answer(&self) -> Result<String> {
        Ok(fs::read_to_string(self.0.join(ANSWER))?)
    }
}

fn write_all(folder: &Path, rows: u64) -> Result {
    let create = |table: &str| File::create(folder.join(table).with_extension("csv"));
    let [accounts, payments] = TABLES.map(|table| create(table).map(BufWriter::new));
    let (mut accounts, mut payments) = (accounts?, payments?);
    let mut totals = [(0_u64, 0_u64); BRANCHES as usize];
    for row in 0..rows {
        let (account, paid) = (xxh3_64_with_seed(&row.to_le_bytes(), 0) % rows, rows + row);
        write_row(&mut accounts, row, &note(row))?;
        let own_note = note(paid);
        write_row(&mut payments, account, &own_note)?;
        let (count, later) = &mut totals[(account % BRANCHES) as usize];
        *count += 1;
        *later += u64::from(note(account) < own_note);
    }
    for file in [accounts, payments] {
        file.into_inner()?.sync_all()?;
    }
    let lines = (totals.iter().enumerate())
        .filter(|(_, (count, _))| *count > 0)
        .map(|(branch, (count, later))| format!("{branch},{count},{later}\n"));
    let answer = "branch,payments,later\n".to_owned() + &lines.collect::<String>();
    Ok(fs::write(folder.join(ANSWER), answer)?)
}

fn write_row(file: &mut impl Write, account: u64, note: &[u8]) -> Result {
    write!(file, "{},{},", id(account), account % BRANCHES)?;
    file.write_all(note)?;
    Ok(file.write_all(b"\n")?)
}

/// Each step can be undone, so no two accounts share an id.
fn id(account: u64) -> i64 {
    let spread = account.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    ((spread ^ (spread >> 32)).wrapping_mul(0xd6e8_feb8_6659_fd93)).cast_signed()
}

/// Random letters, so that compression does not shrink the state.
fn note(seed: u64) -> [u8; NOTE_BYTES] {
    let mut note = [0; NOTE_BYTES];
    for (part, letters) in (1..).zip(note.as_chunks_mut::<8>().0) {
        let random = xxh3_64_with_seed(&seed.to_le_bytes(), part).to_le_bytes();
        *letters = random.map(|byte| LETTERS[usize::from(byte) % LETTERS.len()]);
    }
    note
}
