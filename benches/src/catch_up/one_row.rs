//! The time from a one-row change in a live Tarantool until the view holds it durably.

use std::time::{Duration, Instant};

use tempfile::TempDir;

use super::{Options, shop};
use crate::measure::{median, millis};
use crate::{Result, machine};

const WARM_UP_CHANGES: u32 = 20;

struct Cost {
    orders: u64,
    median: Duration,
    /// Shows the rare, slow change that the median hides.
    mean: Duration,
}

pub(super) fn run(options: &Options) -> Result {
    let small = measure(options.small_rows, options)?;
    let large = measure(options.small_rows.saturating_mul(10), options)?;
    println!(
        "\nOne random order changed in Tarantool, then FLUSH; {} times; answers checked",
        options.changes
    );
    println!("{:>12}{:>14}{:>14}", "orders", "median", "mean");
    for cost in [&small, &large] {
        println!(
            "{:>12}{:>14}{:>14}",
            cost.orders,
            millis(cost.median),
            millis(cost.mean)
        );
    }
    println!(
        "{:>12}{:>14.2}{:>14.2}",
        "ratio",
        large.median.div_duration_f64(small.median),
        large.mean.div_duration_f64(small.mean)
    );
    Ok(())
}

fn measure(rows: u32, options: &Options) -> Result<Cost> {
    let scratch = TempDir::new_in(machine::data_dir()?)?;
    let server = shop::open(&scratch.path().join("journal"));
    shop::write(&server, rows);
    let database = machine::database(&scratch.path().join("data"))
        .workers(options.workers)
        .open()?;
    let mut connection = database.connect();
    connection.execute_script(&shop::pipeline(server.dir()))?;

    let mut times = Vec::new();
    for _ in 0..WARM_UP_CHANGES + options.changes {
        let started = Instant::now();
        server.eval("shop.change_one_order()");
        connection.execute("FLUSH")?;
        times.push(started.elapsed());
    }
    times.drain(..WARM_UP_CHANGES as usize);

    let rows = connection.query(shop::READ_VIEW)?.into_text()?;
    let actual = rows
        .into_iter()
        .map(|row| row.into_iter().flatten().collect())
        .collect();
    shop::check(&shop::answer(&server)?, &actual)?;
    Ok(Cost {
        orders: server
            .eval("return box.space.orders:len()")
            .as_u64()
            .ok_or("no count of orders")?,
        mean: times.iter().sum::<Duration>() / options.changes,
        median: median(times),
    })
}
