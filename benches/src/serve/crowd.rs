//! 500 connections, of which 200 have stopped reading, under a steady writer.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use postgres::{Client, NoTls};

use super::Lookups;
use super::server::Server;
use crate::Result;

const SERVED: u32 = 300;
const STALLED_OF_A_KIND: usize = 100;
const ROUNDS: u32 = 6;
const WRITER_PAUSE: Duration = Duration::from_millis(100);
/// 300 MB.
const LARGE_RESULT: &str = "SELECT *, repeat('x', 1000) FROM orders";
const SUBSCRIPTION: &str = "COPY (SUBSCRIBE TO ticker) TO STDOUT";
/// Each update changes 2 MB.
const TICKER: &str = "CREATE TABLE ticker (id INTEGER PRIMARY KEY, n BIGINT, filler TEXT);
    INSERT INTO ticker SELECT id, 0, repeat('x', 1000) FROM generate_series(1, 1000) id";

/// A client that takes the start of a result, and then no more.
fn stall(server: &Server, sql: &str) -> Result<TcpStream> {
    let mut socket = TcpStream::connect(&server.address)?;
    let length = (sql.len() as u32 + 5).to_be_bytes();
    socket.write_all(
        &[
            b"\0\0\0\x13\0\x03\0\0user\0root\0\0Q",
            &length[..],
            sql.as_bytes(),
            &[0],
        ]
        .concat(),
    )?;
    socket.set_read_timeout(Some(Duration::from_secs(60)))?;
    socket.read_exact(&mut [0; 4096])?;
    Ok(socket)
}

/// All are root, since 300 logins by password would take pgbench's whole run.
pub(super) fn run(server: &Server, lookups: &Lookups) -> Result {
    let (url, mut writer) = (
        server.url("root"),
        Client::connect(&server.url("root"), NoTls)?,
    );
    writer.batch_execute(TICKER)?;
    let is_over = AtomicBool::new(false);
    let measure = || -> Result {
        println!("\n{SERVED} clients       lookups/s  of the first  resident MiB");
        let alone = lookups.rate(&url, SERVED)?;
        println!(
            "none stalled      {alone:9.0}  {:12.2}  {:12}",
            1.0,
            server.resident_mib()?
        );
        let statements = [LARGE_RESULT, SUBSCRIPTION].repeat(STALLED_OF_A_KIND);
        let stalled: Vec<_> = statements
            .iter()
            .map(|sql| stall(server, sql))
            .collect::<Result<_>>()?;
        for round in 1..=ROUNDS {
            let (rate, count) = (lookups.rate(&url, SERVED)?, stalled.len());
            println!(
                "{count} stalled, {round}    {rate:9.0}  {:12.2}  {:12}",
                rate / alone,
                server.resident_mib()?
            );
        }
        Ok(())
    };
    let updates = thread::scope(|scope| {
        let writing = scope.spawn(|| {
            let mut updates = 0_i64;
            while !is_over.load(Ordering::Relaxed) {
                writer.batch_execute("UPDATE ticker SET n = n + 1")?;
                updates += 1;
                thread::sleep(WRITER_PAUSE);
            }
            Ok::<_, postgres::Error>(updates)
        });
        let measured = measure();
        is_over.store(true, Ordering::Relaxed);
        measured.and_then(|()| Ok(writing.join().map_err(|_| "the writer panicked")??))
    })?;
    match writer
        .query_one("SELECT count(*) FROM ticker WHERE n = $1", &[&updates])?
        .get(0)
    {
        1000_i64 => println!("The writer made {updates} commits of 1,000 rows."),
        _ => return Err("the writer's rows are wrong".into()),
    }
    Ok(())
}
