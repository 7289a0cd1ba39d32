"""Checks a server through psycopg 3. The argument is its URL."""

import sys
import threading
import uuid
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal

import psycopg
from psycopg import errors
from psycopg.types.json import Jsonb

COLUMNS = {
    "BOOLEAN": True,
    "BIGINT": -(2**63),
    "INTEGER": 7,
    "DOUBLE PRECISION": 0.1,
    "NUMERIC(30,15)": Decimal("-12345.000000000000678"),
    "TEXT": "it's \\ größer",
    "BYTEA": b"\x00\xff",
    "UUID": uuid.UUID(int=4711),
    "DATE": date(1999, 12, 31),
    "TIME": time(23, 59, 59, 1),
    "TIMESTAMP": datetime(2026, 3, 29, 2, 30, 0, 5),
    "TIMESTAMPTZ": datetime(2026, 3, 29, 2, 30, tzinfo=timezone(timedelta(hours=-5))),
    "INTERVAL": timedelta(days=-2, microseconds=3),
    "JSONB": {"a": [1, None]},
    "INTEGER[]": [1, None, 70000],
    "TEXT[]": ["a,b", "", None],
}


def raises(error, action):
    try:
        action()
    except error:
        return True
    return False


db = psycopg.connect(sys.argv[1], autocommit=True)
db.execute("SET TIME ZONE 'Europe/Vienna'")
db.execute(f"CREATE TABLE every ({', '.join(f'c{n} {name}' for n, name in enumerate(COLUMNS))})")
row = tuple(COLUMNS.values())
given = [Jsonb(value) if isinstance(value, dict) else value for value in row]
for form in "stb":
    db.execute(f"INSERT INTO every VALUES ({', '.join(['%' + form] * len(row))})", given)
with db.cursor().copy("COPY every FROM STDIN") as copy:
    copy.write_row(given)
for binary in (False, True):
    assert db.execute("SELECT * FROM every", binary=binary).fetchall() == [row] * 4
where = " AND ".join(f"c{n} = %s" for n in range(len(row)))
assert db.execute(f"SELECT count(*) FROM every WHERE {where}", given).fetchone() == (4,)

db.execute("CREATE TABLE t (id INTEGER PRIMARY KEY, name TEXT)")
db.execute("CREATE MATERIALIZED VIEW total AS SELECT count(*) AS n FROM t")
insert = "INSERT INTO t VALUES (%s, %s)"
db.cursor().executemany(insert, [(n, f"n{n}") for n in range(10)])
assert raises(errors.UniqueViolation, lambda: db.cursor().executemany(insert, [(10, None), (0, None)]))
with db.transaction():
    db.execute(insert, (11, None))
    with db.transaction(force_rollback=True):
        db.execute("DELETE FROM t")
# From the sixth on, it is prepared.
for n in range(8):
    assert db.execute("SELECT name FROM t WHERE id = %s", [n]).fetchall() == [(f"n{n}",)]
assert raises(errors.UndefinedTable, lambda: db.execute("SELECT * FROM none"))

with db.cursor().copy("COPY t (id) TO STDOUT (FORMAT binary)") as copy:
    copy.set_types(["int4"])
    assert [id for (id,) in copy.rows()] == [*range(10), 11]
with db.transaction(), db.cursor("some") as cursor:
    cursor.itersize = 2
    assert list(cursor.execute("SELECT id FROM t WHERE id > %s ORDER BY id", [6])) == [(7,), (8,), (9,), (11,)]

with psycopg.connect(sys.argv[1]) as other, other.cursor("changes") as cursor:
    cursor.execute("SUBSCRIBE TO total")
    assert [change[1:] for change in cursor.fetchall()] == [(1, 11), (0, None)]
    db.execute("DELETE FROM t WHERE id = 11")
    assert {change[1:] for change in cursor.fetchall()} == {(-1, 11), (1, 10), (0, None)}

changes = db.cursor().stream("SUBSCRIBE TO total")
assert next(changes)[1:] == (1, 10)
threading.Thread(target=db.cancel).start()
assert raises(errors.QueryCanceled, lambda: list(changes))
assert db.execute("SELECT n FROM total").fetchone() == (10,)
