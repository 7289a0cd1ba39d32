//! The kinds of query with which Grafana and Metabase list and chart a database. They are written
//! here in those tools' forms; the tools themselves are not run.

use super::Server;
use super::protocol::Pair;

const SETUP: &str = "
    CREATE TABLE readings (id BIGINT PRIMARY KEY, ts TIMESTAMPTZ NOT NULL, \"Host\" VARCHAR(9), load NUMERIC(5,2), tags TEXT[]);
    INSERT INTO readings SELECT n, TIMESTAMPTZ '2026-03-28 22:00Z' + n * INTERVAL '47 minutes', 'h' || n % 2, n * 1.25 FROM generate_series(1, 80) n;
    CREATE INDEX by_time ON readings (ts);
    CREATE SCHEMA \"user\";
    CREATE VIEW \"user\".latest AS SELECT max(ts) AS ts FROM readings";
const VIEW: &str = "CREATE MATERIALIZED VIEW hourly AS
    SELECT date_trunc('hour', ts) AS ts, \"Host\"::TEXT AS host, max(load)::FLOAT8 AS load FROM readings GROUP BY 1, 2";

const IN_SEARCH_PATH: &str = "quote_ident(table_schema) IN (
    SELECT CASE WHEN trim(s[i]) = '\"$user\"' THEN user ELSE trim(s[i]) END
    FROM generate_series(
        array_lower(string_to_array(current_setting('search_path'), ','), 1),
        array_upper(string_to_array(current_setting('search_path'), ','), 1)) AS i,
    string_to_array(current_setting('search_path'), ',') s)";

fn tables() -> String {
    format!(
        "SELECT CASE WHEN {IN_SEARCH_PATH} THEN quote_ident(table_name)
            ELSE quote_ident(table_schema) || '.' || quote_ident(table_name) END AS \"table\"
         FROM information_schema.tables WHERE quote_ident(table_schema) NOT IN ('information_schema', 'pg_catalog')
         ORDER BY CASE WHEN {IN_SEARCH_PATH} THEN 0 ELSE 1 END, 1"
    )
}

fn columns(table: &str) -> String {
    format!(
        "SELECT quote_ident(column_name) AS \"column\", data_type AS \"type\" FROM information_schema.columns
         WHERE CASE WHEN array_length(parse_ident('{table}'), 1) = 2
            THEN quote_ident(table_schema) = (parse_ident('{table}'))[1] AND quote_ident(table_name) = (parse_ident('{table}'))[2]
            ELSE quote_ident(table_name) = '{table}' AND {IN_SEARCH_PATH} END ORDER BY ordinal_position"
    )
}

const CATALOG: [&str; 7] = [
    "SELECT current_setting('server_version_num')::int / 10000 > 9 AS ok, (SELECT extversion FROM pg_extension WHERE extname = 'timescaledb')",
    "SELECT n.nspname AS schema, c.relname AS name, CASE c.relkind WHEN 'r' THEN 'TABLE' WHEN 'v' THEN 'VIEW' WHEN 'm' THEN 'MATERIALIZED VIEW' END,
        d.description, stat.relname IS NULL
     FROM pg_catalog.pg_class AS c INNER JOIN pg_catalog.pg_namespace AS n ON c.relnamespace = n.oid
     LEFT JOIN pg_catalog.pg_description AS d ON c.oid = d.objoid AND d.objsubid = '0' AND d.classoid = 'pg_class'::regclass
     LEFT JOIN pg_stat_user_tables AS stat ON n.nspname = stat.schemaname AND c.relname = stat.relname AND c.relkind = 'r'
     WHERE n.nspname !~ '^pg_' AND n.nspname <> 'information_schema' AND c.relkind IN ('r', 'p', 'v', 'f', 'm') ORDER BY 1, 2",
    "SELECT c.column_name AS name,
        CASE WHEN c.udt_schema IN ('public', 'pg_catalog') THEN format('%s', c.udt_name) ELSE format('\"%s\".\"%s\"', c.udt_schema, c.udt_name) END,
        c.ordinal_position - 1 AS position, c.table_name, pk.column_name IS NOT NULL AS \"pk?\",
        col_description(CAST(CAST(format('%I.%I', CAST(c.table_schema AS text), CAST(c.table_name AS text)) AS regclass) AS oid), c.ordinal_position),
        (column_default IS NULL OR lower(column_default) = 'null') AND is_nullable = 'NO'
            AND NOT (column_default IS NOT NULL AND column_default LIKE '%nextval(%' OR is_identity <> 'NO') AS required
     FROM information_schema.columns c LEFT JOIN (
        SELECT tc.table_schema, tc.table_name, kc.column_name FROM information_schema.table_constraints tc
        JOIN information_schema.key_column_usage kc USING (constraint_name, table_schema, table_name)
        WHERE tc.constraint_type = 'PRIMARY KEY') pk USING (table_schema, table_name, column_name)
     WHERE c.table_schema !~ '^information_schema|pg_'
     UNION ALL
     SELECT pa.attname, format('%s', pt.typname), pa.attnum - 1, pc.relname, FALSE, NULL, FALSE
     FROM pg_catalog.pg_class pc JOIN pg_catalog.pg_namespace pn ON pn.oid = pc.relnamespace
     JOIN pg_catalog.pg_attribute pa ON pa.attrelid = pc.oid JOIN pg_catalog.pg_type pt ON pt.oid = pa.atttypid
     WHERE pc.relkind = 'm' AND pa.attnum >= 1 ORDER BY table_name, position",
    "SELECT fk.relname, a.attname FROM pg_constraint c JOIN pg_class fk ON c.conrelid = fk.oid
     JOIN pg_attribute a ON c.conrelid = a.attrelid WHERE c.contype = 'f'::char AND a.attnum = ANY(c.conkey)",
    "SELECT tmp.name, trim(BOTH '\"' FROM pg_catalog.pg_get_indexdef(tmp.oid, tmp.pos, false)), pg_get_indexdef(tmp.oid) FROM (
        SELECT ci.relname AS name, ci.oid, (information_schema._pg_expandarray(i.indkey)).n AS pos
        FROM pg_index i JOIN pg_class ci ON ci.oid = i.indexrelid
        WHERE pg_catalog.pg_get_expr(i.indpred, i.indrelid) IS NULL AND i.indrelid = 'public.readings'::regclass) tmp
     WHERE tmp.pos = 1 ORDER BY 1",
    "WITH objects AS (SELECT schemaname, tablename AS name FROM pg_catalog.pg_tables
        UNION SELECT schemaname, viewname FROM pg_catalog.pg_views UNION SELECT schemaname, matviewname FROM pg_catalog.pg_matviews)
     SELECT t.name, pg_catalog.has_any_column_privilege(current_user, '\"' || t.schemaname || '\"' || '.' || '\"' || t.name || '\"', 'select')
     FROM objects t WHERE t.schemaname !~ '^pg_' AND t.schemaname <> 'information_schema'
        AND pg_catalog.has_schema_privilege(current_user, t.schemaname, 'usage') ORDER BY 1",
    "SELECT nspname, typname FROM pg_type t JOIN pg_namespace n ON n.oid = t.typnamespace WHERE t.oid IN (SELECT DISTINCT enumtypid FROM pg_enum e)",
];

const CHARTS: [&str; 6] = [
    "SELECT floor(extract(epoch FROM ts) / 21600) * 21600 AS \"time\", host AS metric, avg(load) FROM hourly
     WHERE ts BETWEEN '2026-03-29T00:00:00Z' AND '2026-03-30T05:01:17.5Z' GROUP BY 1, 2 ORDER BY 1, 2",
    "SELECT CAST(\"public\".\"hourly\".\"ts\" AS date) AS \"ts\", COUNT(*) AS \"count\" FROM \"public\".\"hourly\"
     GROUP BY CAST(\"public\".\"hourly\".\"ts\" AS date) ORDER BY CAST(\"public\".\"hourly\".\"ts\" AS date) ASC",
    "SELECT (DATE_TRUNC('week', (ts + INTERVAL '1 day')) + INTERVAL '-1 day') AS ts, SUM(load) FROM hourly
     WHERE ts < DATE_TRUNC('month', (NOW() + INTERVAL '1200 month')) GROUP BY 1 ORDER BY 1",
    "SELECT CAST(extract(hour FROM ts) AS integer) AS hour, MAX(load) FROM hourly
     WHERE ts >= timestamp with time zone '2026-03-29 00:00:00.000Z' GROUP BY 1 ORDER BY 1 LIMIT 5",
    "SELECT SUBSTRING(\"public\".\"hourly\".\"host\", 1, 1234) AS s, ts FROM \"public\".\"hourly\" ORDER BY ts, 1 LIMIT 3",
    "-- a remark\nSELECT TRUE AS \"_\" FROM \"public\".\"hourly\" WHERE 1 <> 1 LIMIT 0",
];

#[test]
fn they_get_postgresqls_rows() {
    let Some(mut pair) = Pair::start() else {
        return;
    };
    pair.ask(&[SETUP]);
    for sql in [tables(), columns("readings"), columns("public.readings")] {
        pair.both(&sql, |raw| raw.run(&sql));
    }
    for sql in [
        VIEW,
        "SET SESSION TIMEZONE TO 'Europe/Vienna'",
        "show timezone",
    ]
    .iter()
    .chain(&CATALOG)
    .chain(&CHARTS)
    {
        pair.both(sql, |raw| raw.run(sql));
    }
}

#[test]
fn materialized_views_are_in_the_information_schema() {
    let server = Server::start();
    let mut client = server.root();
    client.run(&format!("{SETUP}; {VIEW}"));
    assert_eq!(client.run(&tables()), "hourly readings \"user\".latest");
    assert_eq!(
        client.run(&columns("hourly")),
        "ts|timestamp with time zone host|text load|double precision"
    );
}
