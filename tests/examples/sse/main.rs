//! A web server that pushes a view to its clients, while orders come in.
//!
//! `cargo run --example sse` prints the address to read, as with `curl -N`.

mod app;

use std::error::Error;
use std::net::Ipv4Addr;
use std::time::Duration;

use sluicedb::{AsyncConnection, Database};
use tokio::net::TcpListener;

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let database = Database::builder().open_async().await?;
    let mut connection = database.connect_async();
    connection.execute_script(app::SCHEMA).await?;

    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    println!("curl -N http://{}/revenue", listener.local_addr()?);
    tokio::select! {
        served = axum::serve(listener, app::router(database)) => Ok(served?),
        ordered = place_orders(connection) => Ok(ordered?),
    }
}

async fn place_orders(mut connection: AsyncConnection) -> sluicedb::Result<()> {
    let insert = "INSERT INTO orders (country, amount) VALUES ($1, $2)";
    let insert = connection.prepare(insert).await?;
    for order in ["AT", "DE", "IT"]
        .into_iter()
        .cycle()
        .zip((1..=100).cycle())
    {
        connection.execute_with(&insert, order).await?;
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    Ok(())
}
