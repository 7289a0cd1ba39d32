import java.io.StringReader;
import java.math.BigDecimal;
import java.sql.*;
import java.time.*;
import java.util.*;
import org.postgresql.PGConnection;

/** Checks a server through pgJDBC. The argument is its address. */
public class WithJdbc {
    static void expect(String expected, ResultSet rows, String... columns) throws SQLException {
        var found = new StringJoiner(" ");
        while (rows.next()) {
            var row = new StringJoiner("|");
            for (var column : columns) row.add(rows.getString(column));
            found.add(row.toString());
        }
        assert found.toString().equals(expected) : found;
    }

    public static void main(String[] arguments) throws Exception {
        TimeZone.setDefault(TimeZone.getTimeZone("Europe/Vienna"));
        var db = DriverManager.getConnection("jdbc:postgresql://" + arguments[0] + "/sluicedb", "ada", "pw");
        var plain = db.createStatement();
        plain.execute("CREATE TABLE t (id SERIAL PRIMARY KEY, name VARCHAR(9), n NUMERIC(9,2), at TIMESTAMP, instant TIMESTAMPTZ,"
            + " day DATE, clock TIME, u UUID, list INTEGER[], ok BOOLEAN, raw BYTEA); CREATE INDEX by_name ON t (name)");
        plain.execute("CREATE MATERIALIZED VIEW m AS SELECT name, sum(n) AS total FROM t GROUP BY name");

        Object[] values = {
            "it's", new BigDecimal("-1.50"), Timestamp.valueOf("2026-07-01 12:00:00.000001"),
            OffsetDateTime.parse("2026-07-01T12:00Z"), java.sql.Date.valueOf("2026-03-04"), Time.valueOf("01:02:03"),
            new UUID(1, 2), new Integer[] {1, null}, true, new byte[] {0, -1},
        };
        var insert = db.prepareStatement(
            "INSERT INTO t (name, n, at, instant, day, clock, u, list, ok, raw) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            Statement.RETURN_GENERATED_KEYS);
        var select = db.prepareStatement("SELECT * FROM t WHERE id = ?");
        // From the fifth on, statements are prepared and values binary.
        for (int id = 1; id <= 8; id++) {
            for (int place = 0; place < values.length; place++) insert.setObject(place + 1, values[place]);
            assert insert.executeUpdate() == 1;
            expect("" + id, insert.getGeneratedKeys(), "id");
            select.setLong(1, id);
            var row = select.executeQuery();
            assert row.next();
            for (int place = 0; place < values.length; place++) {
                var value = values[place] instanceof OffsetDateTime
                    ? row.getObject(place + 2, OffsetDateTime.class) : row.getObject(place + 2);
                if (value instanceof Array array) value = array.getArray();
                assert Objects.deepEquals(value, values[place]) : value;
            }
        }

        var batch = db.prepareStatement("INSERT INTO t (id) VALUES (?)");
        for (int id : new int[] {20, 21, 1}) {
            batch.setInt(1, id);
            batch.addBatch();
        }
        try {
            batch.executeBatch();
            assert false;
        } catch (BatchUpdateException refusal) {
            assert refusal.getSQLState().equals("23505");
        }
        var copy = db.unwrap(PGConnection.class).getCopyAPI();
        assert copy.copyIn("COPY t (id) FROM STDIN", new StringReader("30\n31\n")) == 2;

        db.setAutoCommit(false);
        db.setTransactionIsolation(Connection.TRANSACTION_REPEATABLE_READ);
        var point = db.setSavepoint();
        assert plain.executeUpdate("DELETE FROM t") == 10;
        db.rollback(point);
        plain.setFetchSize(2);
        expect("7 8 30 31", plain.executeQuery("SELECT id FROM t WHERE id > 6 ORDER BY id"), "id");
        db.commit();
        db.setAutoCommit(true);
        plain.setQueryTimeout(1);
        try {
            plain.execute("SUBSCRIBE TO m");
            assert false;
        } catch (SQLException refusal) {
            assert refusal.getSQLState().equals("57014");
        }

        var about = db.getMetaData();
        assert db.isValid(60) && db.getSchema().equals("public");
        expect("information_schema pg_catalog public", about.getSchemas(), "TABLE_SCHEM");
        var kinds = new String[] {"TABLE", "MATERIALIZED VIEW"};
        expect("m|MATERIALIZED VIEW t|TABLE", about.getTables(null, "public", "%", kinds), "TABLE_NAME", "TABLE_TYPE");
        expect("name|varchar|9 n|numeric|9",
            about.getColumns(null, "public", "t", "n%"), "COLUMN_NAME", "TYPE_NAME", "COLUMN_SIZE");
        expect("name|text total|numeric", about.getColumns(null, "public", "m", "%"), "COLUMN_NAME", "TYPE_NAME");
        expect("id|1", about.getPrimaryKeys(null, "public", "t"), "COLUMN_NAME", "KEY_SEQ");
        expect("t_pkey|id by_name|name", about.getIndexInfo(null, "public", "t", false, false), "INDEX_NAME", "COLUMN_NAME");
        expect("", about.getImportedKeys(null, "public", "t"));
    }
}
