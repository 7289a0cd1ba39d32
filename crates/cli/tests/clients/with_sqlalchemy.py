"""Checks a server through SQLAlchemy's ORM and reflection. The argument is its URL."""

import sys
from datetime import datetime, timezone
from decimal import Decimal

import sqlalchemy as sa
from sqlalchemy import orm
from sqlalchemy.dialects.postgresql import JSONB


class Base(orm.DeclarativeBase):
    pass


class Order(Base):
    __tablename__ = "orders"
    id = orm.mapped_column(sa.Integer, primary_key=True)
    country = orm.mapped_column(sa.String(2), nullable=False, index=True)
    amount = orm.mapped_column(sa.Numeric(9, 2), server_default="0")
    placed = orm.mapped_column(sa.DateTime(timezone=True))
    details = orm.mapped_column(JSONB)


engine = sa.create_engine(sys.argv[1].replace("postgresql:", "postgresql+psycopg:"), pool_pre_ping=True)
Base.metadata.create_all(engine)
Base.metadata.create_all(engine)
with engine.begin() as connection:
    connection.execute(sa.text("CREATE MATERIALIZED VIEW revenue AS SELECT country, sum(amount) AS total FROM orders GROUP BY 1"))
    connection.execute(sa.text("CREATE VIEW large AS SELECT id FROM orders WHERE amount > 10"))

placed = datetime(2026, 1, 2, 3, 4, tzinfo=timezone.utc)
with orm.Session(engine) as session:
    orders = [Order(country=name, amount=Decimal("7.25"), placed=placed, details={"n": 1}) for name in ("AT", "AT", "JP")]
    session.add_all(orders)
    session.commit()
    assert [order.id for order in orders] == [1, 2, 3]
    orders[0].amount += 5
    session.delete(orders[2])
    session.commit()
    found = session.scalars(sa.select(Order).where(Order.details["n"].as_integer() == 1).order_by(Order.id).limit(1)).one()
    assert (found.amount, found.placed, found.details) == (Decimal("12.25"), placed, {"n": 1})

inspector = sa.inspect(engine)
assert inspector.get_table_names() == ["orders"]
assert inspector.get_view_names() == ["large"]
assert inspector.get_materialized_view_names() == ["revenue"]
assert "public" in inspector.get_schema_names()
assert "amount > 10" in inspector.get_view_definition("large")
columns = [(own["name"], own["type"].compile(engine.dialect), own["nullable"]) for own in inspector.get_columns("orders")]
assert columns == [
    ("id", "INTEGER", False),
    ("country", "VARCHAR(2)", False),
    ("amount", "NUMERIC(9, 2)", True),
    ("placed", "TIMESTAMP WITH TIME ZONE", True),
    ("details", "JSONB", True),
], columns
assert inspector.get_pk_constraint("orders")["constrained_columns"] == ["id"]
assert [own["column_names"] for own in inspector.get_indexes("orders")] == [["country"]]

reflected = sa.MetaData()
reflected.reflect(engine, views=True)
with engine.connect() as connection:
    assert connection.execute(sa.select(reflected.tables["revenue"])).all() == [("AT", Decimal("19.50"))]
    assert connection.execute(reflected.tables["orders"].insert().values(country="DE")).inserted_primary_key == (4,)
