//! One query in SluiceDB. It runs in a child process, so that its memory is measured alone.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;

use clap::ValueEnum;
use serde::{Deserialize, Serialize};
use sluicedb::serving::{Inspect, Membership, Roster};
use sluicedb::{Connection, Database};
use sluicedb_harness::wait_until;
use tempfile::TempDir;

use super::checksum::{Checksum, Summing};
use super::memory::{self, Events, Memory};
use super::queries::Query;
use super::tables::FILES;
use crate::measure::Usage;
use crate::{Result, machine};

/// Where a query's changes go.
#[derive(Clone, Copy, ValueEnum)]
pub(super) enum Output {
    Sink,
    View,
}

/// What the child process does.
#[derive(clap::Args)]
pub(crate) struct Run {
    #[arg(long)]
    pub(super) query: usize,
    #[arg(long)]
    pub(super) input: PathBuf,
    #[arg(long, default_value = "sink")]
    pub(super) output: Output,
    /// With 1 it is also held to one core.
    #[arg(long, default_value_t = 2)]
    pub(super) workers: usize,
    /// Be process 0 of a cluster with these addresses.
    #[arg(long, value_delimiter = ',')]
    pub(super) cluster: Vec<String>,
    /// Load the events into memory before the time is taken.
    #[arg(long)]
    pub(super) from_memory: bool,
    /// Also run the query once over the files, when the time has been taken.
    #[arg(long)]
    pub(super) recompute: bool,
    /// Also give the rows of the view.
    #[arg(long)]
    pub(super) print_rows: bool,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Outcome {
    pub(super) usage: Usage,
    pub(super) checksum: Checksum,
    pub(super) recomputed: Option<Checksum>,
    rows: Option<Vec<String>>,
    /// In a cluster: what has passed between the members in the time taken, and the state of process 0.
    pub(super) exchanged_bytes: u64,
    pub(super) state_bytes: u64,
}

impl Run {
    pub(super) fn in_child(&self) -> Result<Outcome> {
        let program = std::env::current_exe()?;
        let mut command = Command::new(&program);
        if self.workers == 1 && self.cluster.is_empty() {
            command = Command::new("taskset");
            command.args(["--cpu-list", "0"]).arg(program);
        }
        let output = self.output.to_possible_value().expect("none is hidden");
        command
            .args(["nexmark-run", "--output", output.get_name()])
            .args([
                format!("--query={}", self.query),
                format!("--workers={}", self.workers),
            ])
            .args(self.cluster.iter().map(|own| format!("--cluster={own}")))
            .args(self.from_memory.then_some("--from-memory"))
            .args(self.recompute.then_some("--recompute"))
            .args(self.print_rows.then_some("--print-rows"))
            .arg("--input")
            .arg(&self.input);
        let ended = (command.stderr(Stdio::inherit()).output())
            .map_err(|cause| format!("{command:?}: {cause}"))?;
        match ended.status.success() {
            true => Ok(serde_json::from_slice(&ended.stdout)?),
            false => Err(format!("{command:?} failed ({})", ended.status).into()),
        }
    }

    /// Prints its [`Outcome`].
    pub(crate) fn here(&self) -> Result {
        let query = *Query::all().get(self.query).ok_or("no such query")?;
        let mut engine = Engine::start(query, self)?;
        let events = (self.from_memory)
            .then(|| memory::load(query.tables(), &self.input))
            .transpose()?;
        let before = engine.exchanged_bytes()?;
        let usage = Usage::of_call(|| engine.consume(&self.input, events))?;
        let exchanged_bytes = engine.exchanged_bytes()? - before;
        let checksum = match self.output {
            Output::Sink => engine.sink.committed(),
            Output::View => Checksum::of(engine.connection.query("SELECT * FROM result")?)?,
        };
        let recomputed = self
            .recompute
            .then(|| Checksum::of(engine.connection.query(query.text)?));
        let outcome = Outcome {
            usage,
            checksum,
            recomputed: recomputed.transpose()?,
            rows: self
                .print_rows
                .then(|| lines(&mut engine.connection))
                .transpose()?,
            exchanged_bytes,
            state_bytes: if self.cluster.is_empty() {
                0
            } else {
                engine.close_and_measure()?
            },
        };
        println!("{}", serde_json::to_string(&outcome)?);
        Ok(())
    }
}

/// The rows of a query's view, with tabs between their values.
pub(super) fn answer(query: Query, input: &Path) -> Result<Vec<String>> {
    let run = Run {
        query: query.number,
        input: input.to_owned(),
        output: Output::View,
        workers: 2,
        cluster: Vec::new(),
        from_memory: false,
        recompute: false,
        print_rows: true,
    };
    Ok(run.in_child()?.rows.ok_or("the child gave no rows")?)
}

/// Quotients are cut to whole numbers, as Flink's are.
fn lines(connection: &mut Connection) -> Result<Vec<String>> {
    let rows = connection.query("SELECT * FROM result")?;
    let schema = rows.schema();
    let line = |row: Vec<Option<String>>| {
        let values = row
            .iter()
            .zip(schema.fields())
            .map(|(value, field)| match value {
                Some(value) if field.name().starts_with("approx_") => {
                    value.split('.').next().unwrap_or_default()
                }
                Some(value) => value,
                None => "",
            });
        values.collect::<Vec<&str>>().join("\t")
    };
    Ok(rows.into_text()?.into_iter().map(line).collect())
}

/// A durable database whose query waits for files.
struct Engine {
    database: Database,
    connection: Connection,
    sink: Summing,
    memory: Memory,
    query: Query,
    folder: TempDir,
}

impl Engine {
    fn start(query: Query, run: &Run) -> Result<Self> {
        let memory = Memory::default();
        let (folder, sink) = (TempDir::new_in(machine::data_dir()?)?, Summing::default());
        let mut builder = Database::builder().data_dir(folder.path().join("data"));
        if !run.cluster.is_empty() {
            let roster = Arc::new(Roster::new(
                &run.cluster,
                0,
                None,
                env!("CARGO_PKG_VERSION"),
            )?);
            builder = builder.cluster(Membership {
                roster,
                staying: run.cluster.len(),
            });
        }
        let database = builder
            .workers(run.workers)
            .connector(sink.clone())
            .connector(memory.clone())
            .open()?;
        wait_until("the other members", || database.check_cluster().is_ok());
        let mut connection = database.connect();
        connection.set_base_dir(folder.path());
        let stamp = if query.uses_ingestion_time() {
            ", ingestion_time = 'ingested'"
        } else {
            ""
        };
        for table in query.tables() {
            let (name, columns) = (table.name, table.columns);
            fs::create_dir(folder.path().join(name))?;
            let options = match run.from_memory {
                true => "connector = 'memory'".to_owned(),
                false => format!("connector = 'file', path = '{name}', header = false{stamp}"),
            };
            connection.execute_script(&format!(
                "CREATE SOURCE {name} ({columns}) WITH ({options})"
            ))?;
        }
        connection.execute_script(&match run.output {
            Output::Sink => format!(
                "CREATE SINK result FROM ({}) WITH (connector = 'checksum')",
                query.text
            ),
            Output::View => format!("CREATE MATERIALIZED VIEW result AS {}", query.text),
        })?;
        Ok(Self {
            database,
            connection,
            sink,
            memory,
            query,
            folder,
        })
    }

    fn exchanged_bytes(&mut self) -> Result<u64> {
        let query =
            "SELECT coalesce(sum(sent_bytes + received_bytes), 0)::BIGINT FROM system.members";
        Ok(self.connection.query_one::<(u64,)>(query, ())?.0)
    }

    fn close_and_measure(self) -> Result<u64> {
        drop(self.connection);
        self.database.close()?;
        super::cluster::state_bytes(&self.folder.path().join("data/epochs"))
    }

    /// Returns once all of the input is durably in the view, or committed by the sink.
    fn consume(&mut self, input: &Path, events: Option<Events>) -> Result {
        if let Some(events) = events {
            self.memory.fill(events);
            return Ok(self.connection.execute_script("FLUSH")?);
        }
        for table in self.query.tables() {
            for file in FILES.map(|name| Path::new(table.name).join(name)) {
                fs::hard_link(input.join(&file), self.folder.path().join(&file))?;
            }
        }
        Ok(self.connection.execute_script("FLUSH")?)
    }
}
