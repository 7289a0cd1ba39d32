"""DuckDB's side of the archive benchmark. Prints the seconds of the ingest, then those of each query."""

import sys
import time

import duckdb
import pyarrow
import pyarrow.ipc


def main(points: str, database: str, answer: str, runs: str) -> None:
    reader = pyarrow.ipc.open_file(pyarrow.memory_map(points))
    metrics = reader.schema.names[2:]
    started = time.perf_counter()
    connection = duckdb.connect(database)
    columns = ", ".join(f"{name} DOUBLE" for name in metrics)
    connection.execute(f"CREATE TABLE m (ts TIMESTAMP, entity TEXT, {columns}, PRIMARY KEY (ts, entity))")
    for place in range(reader.num_record_batches):
        connection.register("batch", pyarrow.Table.from_batches([reader.get_batch(place)]))
        connection.execute("INSERT INTO m SELECT * FROM batch")
    connection.execute("CHECKPOINT")
    print(time.perf_counter() - started)

    averages = ", ".join(f"avg({name})" for name in metrics)
    query = f"SELECT date_trunc('hour', ts), entity, {averages} FROM m GROUP BY 1, 2 ORDER BY 1, 2"
    for _ in range(int(runs)):
        started = time.perf_counter()
        rows = pyarrow.table(connection.sql(query))
        print(time.perf_counter() - started)
    with pyarrow.ipc.new_file(answer, rows.schema) as writer:
        writer.write_table(rows)
    connection.close()


main(*sys.argv[1:])
