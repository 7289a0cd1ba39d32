//! `sluicedb backup`, `restore` and `check`.

use std::error::Error;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::SystemTime;

use clap::Args;
use indicatif::HumanBytes;
use sluicedb::backup::{self, Report};
use sluicedb::serving::BackupReceiver;
use sluicedb_pg_client::{Address, Client, Event, Peer};
use sluicedb_pipe::Until;

use crate::report;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

#[derive(Args)]
pub(crate) struct Backup {
    /// A stopped database's directory, or a server such as postgresql://root@localhost:6543/sluicedb
    #[arg(value_name = "DATA_DIR_OR_URL")]
    origin: PathBuf,

    /// A directory on this machine: a new one, or an earlier backup of the same database
    #[arg(value_name = "DEST")]
    destination: PathBuf,
}

#[derive(Args)]
pub(crate) struct Restore {
    /// The backup's directory
    #[arg(value_name = "BACKUP")]
    backup: PathBuf,

    /// Where to make the database: a directory that is missing or empty
    #[arg(value_name = "DIR")]
    destination: PathBuf,

    /// The last commit to keep: 120, or '2026-05-31 12:00:00' in UTC unless it has a zone
    #[arg(long, value_name = "VERSION_OR_TIME", value_parser = parse_limit)]
    until: Option<Limit>,
}

#[derive(Args)]
pub(crate) struct Check {
    /// A stopped database's directory, or a backup's
    #[arg(value_name = "DIR")]
    directory: PathBuf,
}

#[derive(Clone, Copy)]
enum Limit {
    Version(u64),
    Time(SystemTime),
}

fn parse_limit(text: &str) -> std::result::Result<Limit, &'static str> {
    let time = || text.parse::<Until>().ok()?.time().map(Limit::Time);
    (text.trim().parse().ok().map(Limit::Version).or_else(time))
        .ok_or("write a version such as 120, or a time such as '2026-05-31 12:00:00'")
}

/// A line for standard output, and the warnings that go with it.
pub(crate) struct Summary(String, Vec<String>);

impl Summary {
    fn of(report: Report, done: &str, counted: &str) -> Self {
        let (version, bytes) = (report.version, HumanBytes(report.bytes));
        Self(
            format!("{done} version {version}; {bytes} {counted}"),
            report.warnings,
        )
    }
}

pub(crate) fn conclude(outcome: Result<Summary>) -> ExitCode {
    match outcome {
        Ok(Summary(line, warnings)) => {
            warnings
                .iter()
                .for_each(|own| report(format_args!("warning: {own}")));
            // The work is done, whether or not anybody reads this.
            _ = writeln!(io::stdout(), "{line}");
            ExitCode::SUCCESS
        }
        Err(error) => {
            error
                .to_string()
                .lines()
                .for_each(|own| report(format_args!("error: {own}")));
            ExitCode::FAILURE
        }
    }
}

impl Backup {
    pub(crate) fn run(&self) -> Result<Summary> {
        let report = match self.origin.to_str().filter(|own| own.contains("://")) {
            Some(url) => back_up_server(url, &self.destination)?,
            None => backup::create(&self.origin, &self.destination)?,
        };
        Ok(Summary::of(report, "backed up", "added"))
    }
}

impl Restore {
    pub(crate) fn run(&self) -> Result<Summary> {
        let restore = backup::Restore::new(&self.backup);
        let restore = match self.until {
            Some(Limit::Version(version)) => restore.until_version(version),
            Some(Limit::Time(time)) => restore.until_time(time),
            None => restore,
        };
        Ok(Summary::of(
            restore.run(&self.destination)?,
            "restored to",
            "read",
        ))
    }
}

impl Check {
    pub(crate) fn run(&self) -> Result<Summary> {
        Ok(Summary::of(
            backup::check(&self.directory)?,
            "no damage up to",
            "read",
        ))
    }
}

fn back_up_server(url: &str, destination: &Path) -> Result<Report> {
    let mut client = Client::connect(&Address::parse(url)?, Peer::SLUICEDB)?;
    let mut receiver = BackupReceiver::open(destination)?;
    ask(&mut client, &receiver.request(), |row| {
        let [Some(part), Some(text)] = row else {
            return Err("what the server has sent is no backup".into());
        };
        let digits = text.trim_start_matches("\\x");
        let mut chunk = vec![0; digits.len() / 2];
        hex::decode_to_slice(digits, &mut chunk).map_err(|cause| cause.to_string())?;
        Ok(receiver.take(part, &chunk)?)
    })?;
    let (mut report, receipt) = receiver.finish()?;
    let warnings = ask(&mut client, &receipt, |_| Ok(())).unwrap_or_else(|cause| {
        vec![format!(
            "the server has not heard that the backup is whole: {cause}"
        )]
    });
    report.warnings.extend(warnings);
    client.close();
    Ok(report)
}

/// Runs a statement, and returns its warnings.
fn ask(
    client: &mut Client,
    statement: &str,
    mut take_row: impl FnMut(&[Option<String>]) -> Result<()>,
) -> Result<Vec<String>> {
    let mut warnings = Vec::new();
    client.send(statement)?;
    loop {
        match client.next_event()? {
            Event::Row(row) => take_row(&row)?,
            Event::Notice(warning) => warnings.push(warning.to_string()),
            Event::Failed(error) => return Err(error.to_string().into()),
            Event::Ready => return Ok(warnings),
            _ => {}
        }
    }
}
