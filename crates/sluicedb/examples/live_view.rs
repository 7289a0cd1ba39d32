//! Writes to a table, and is told how a view of it changes.

use sluicedb::{Database, Result};

fn main() -> Result<()> {
    // `Database::open(path)` keeps all this on disk.
    let database = Database::in_memory()?;
    let mut connection = database.connect();
    connection.execute_script(
        "CREATE TABLE orders (id SERIAL PRIMARY KEY, country TEXT NOT NULL, amount INTEGER);
         CREATE MATERIALIZED VIEW revenue WITH (mode = 'transactional') AS
             SELECT country, sum(amount) AS total FROM orders GROUP BY country;",
    )?;
    let mut changes = connection.subscribe("SUBSCRIBE TO revenue")?;
    assert!(changes.recv()?.is_initial());

    for order in [("AT", 10), ("PT", 7), ("AT", 15)] {
        connection.execute_with(
            "INSERT INTO orders (country, amount) VALUES ($1, $2)",
            order,
        )?;
        let update = changes.recv()?;
        for ((country, total), diff) in update.deserialize::<(String, i64)>()? {
            println!("version {}: {diff:+} {country} {total}", update.version());
        }
    }

    let totals: Vec<(String, i64)> = connection.query_as("SELECT * FROM revenue ORDER BY 1", ())?;
    assert_eq!(totals, [("AT".to_owned(), 25), ("PT".to_owned(), 7)]);
    Ok(())
}
