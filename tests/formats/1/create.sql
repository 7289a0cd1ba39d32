-- Every kind of object and operator. Paths start with /proc/self/cwd, so that they move with the files.

CREATE SCHEMA kinds;
CREATE DICTIONARY kinds.colours FOR TEXT AS SMALLINT;
CREATE TABLE kinds.types (
    id BIGINT GENERATED ALWAYS AS IDENTITY (START WITH 10 INCREMENT BY 5) PRIMARY KEY,
    flag BOOLEAN, small SMALLINT, whole INTEGER, huge BIGINT UNSIGNED, single REAL, precise DOUBLE PRECISION,
    exact NUMERIC(12,2) DEFAULT 1.5, words VARCHAR(20) NOT NULL DEFAULT 'none', plain JSON, tidy JSONB, bytes BYTEA, tag UUID,
    day DATE, clock TIME, local TIMESTAMP, instant TIMESTAMPTZ, length INTERVAL, numbers INTEGER[], texts TEXT[],
    colour TEXT DICTIONARY kinds.colours
);
INSERT INTO kinds.types (flag, small, whole, huge, single, precise, exact, words, plain, tidy, bytes, tag, day, clock, local, instant, length, numbers, texts, colour)
VALUES (true, -32768, 7, 18446744073709551615, 1.25, -2.5, 1234567890.12, ' Grüße, ab ', '{"a": [1, 2], "b": "c"}', '{"b": 1, "a": [true]}', '\x00ff',
        'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11', '2024-02-29', '23:59:59.999999', '1969-12-31 23:59:59.5', '2024-03-31 01:30:00+00',
        '1 year 2 days 00:00:03', '{1,NULL,3}', '{"",x}', 'red');
INSERT INTO kinds.types DEFAULT VALUES;
ALTER TABLE kinds.types ADD added INTEGER DEFAULT 42;
CREATE RING BUFFER kinds.recent (shop INTEGER, n SERIAL) WITH (capacity = 2, partition_by = 'shop');
CREATE SERIES kinds.ticks (at BIGINT, note TEXT) WITH (key = 'at');
CREATE TABLE kinds.keyless (n INTEGER);

CREATE TABLE shops (shop INTEGER PRIMARY KEY, name TEXT);
CREATE TABLE orders (id SERIAL PRIMARY KEY, shop INTEGER, amount NUMERIC(10,2), weight DOUBLE PRECISION, note TEXT, placed TIMESTAMPTZ);
CREATE TABLE clicks (shop INTEGER, n INTEGER, ts TIMESTAMP, WATERMARK FOR ts AS ts - INTERVAL '30' SECOND);
CREATE TABLE bulk (id INTEGER PRIMARY KEY, filler TEXT);
CREATE INDEX orders_by_shop ON orders (shop, amount);
INSERT INTO shops VALUES (0, 'north'), (1, 'south'), (2, 'east'), (9, 'empty');
INSERT INTO orders (shop, amount, weight, note, placed)
SELECT nullif(n % 5, 4), n * 37 % 50 + 0.25, n / 4.0, 'n' || n % 3, TIMESTAMPTZ '2024-03-30 12:00:00+00' + n * INTERVAL '3 hours' FROM generate_series(1, 12) AS g (n);
INSERT INTO orders (shop, placed) VALUES (1, '1800-01-01 00:00:00+00');
INSERT INTO clicks SELECT n % 2, n, TIMESTAMP '2024-01-01' + n * n * INTERVAL '1 second' FROM generate_series(1, 10) AS g (n);
INSERT INTO bulk SELECT n, n || repeat('sluice', 200) FROM generate_series(1, 3000) AS g (n);

CREATE VIEW bulk_digest AS SELECT count(*), md5(string_agg(filler, '' ORDER BY id)) FROM bulk;
CREATE MATERIALIZED VIEW bulk_pairs AS SELECT a.id, a.filler FROM bulk a JOIN bulk b ON b.id = a.id + 1;
CREATE MATERIALIZED VIEW types_copied AS SELECT * FROM kinds.types;
CREATE MATERIALIZED VIEW at_once WITH (mode = 'transactional') AS
SELECT name, sum(amount) AS total, max(amount) AS largest FROM orders JOIN shops USING (shop) GROUP BY name;
CREATE MATERIALIZED VIEW totals AS
SELECT shop, count(*) AS n, count(DISTINCT note) AS notes, sum(amount) AS total, avg(amount) AS mean, sum(weight) AS weight, min(note) AS least, max(amount) AS largest,
       var_samp(amount) AS vs, var_pop(weight) AS vp, stddev_samp(id) AS ds, stddev_pop(id) AS dp, bit_and(id) AS ands, bit_or(id) AS ors, bit_xor(id) AS xors,
       bool_and(id > 2) AS later, sum(id) FILTER (WHERE id % 2 = 0) AS evens
FROM orders GROUP BY shop;
CREATE INDEX totals_by_count ON totals (n);
CREATE MATERIALIZED VIEW over_a_view AS SELECT sum(n) AS orders FROM totals;
CREATE MATERIALIZED VIEW replaced AS SELECT shop, count(*) AS n FROM orders GROUP BY shop;
CREATE OR REPLACE MATERIALIZED VIEW replaced AS SELECT shop, count(*) * 10 AS n FROM orders GROUP BY shop;
CREATE MATERIALIZED VIEW collected AS
SELECT shop, string_agg(note, '/' ORDER BY id DESC) AS notes, array_agg(id ORDER BY amount) FILTER (WHERE id > 1) AS ids FROM orders GROUP BY shop;
CREATE MATERIALIZED VIEW cubed AS SELECT shop, note, grouping(shop, note) AS level, sum(id) FROM orders WHERE shop < 2 GROUP BY CUBE (shop, note);
CREATE MATERIALIZED VIEW left_joined AS SELECT name, id FROM shops s LEFT JOIN orders o ON o.shop = s.shop AND o.amount > 10 * s.shop;
CREATE MATERIALIZED VIEW right_joined AS SELECT name, id FROM orders o RIGHT JOIN shops s ON o.shop IS NOT DISTINCT FROM s.shop;
CREATE MATERIALIZED VIEW full_joined AS SELECT name, id FROM shops FULL JOIN orders USING (shop);
CREATE MATERIALIZED VIEW subqueries AS
SELECT name, (SELECT id FROM orders WHERE id = s.shop) AS one, shop NOT IN (SELECT shop FROM orders) AS unknown
FROM shops s WHERE EXISTS (SELECT 1 FROM orders o WHERE o.shop <= s.shop);
CREATE MATERIALIZED VIEW sets AS
SELECT shop FROM orders EXCEPT ALL SELECT shop FROM shops UNION ALL (SELECT shop FROM shops INTERSECT SELECT shop FROM orders) UNION ALL VALUES (100);
CREATE MATERIALIZED VIEW unnested AS SELECT id, element FROM orders, unnest(ARRAY[id, shop]) AS u (element) WHERE id % 4 = 0;
CREATE MATERIALIZED VIEW paged AS SELECT id, amount FROM orders ORDER BY amount DESC NULLS LAST, id LIMIT 3 OFFSET 1;
CREATE MATERIALIZED VIEW counted AS SELECT id FROM orders ORDER BY id LIMIT (SELECT count(*) FROM shops);
CREATE MATERIALIZED VIEW ranked AS
SELECT * FROM (SELECT shop, id, rank() OVER (PARTITION BY shop ORDER BY note) AS place FROM orders) r WHERE place <= 2;
CREATE MATERIALIZED VIEW windowed AS
SELECT id, row_number() OVER w AS n, dense_rank() OVER (ORDER BY note) AS dense, lag(amount, 1, 0) OVER w AS before, first_value(id) OVER w AS first,
       last_value(id) OVER w AS last, nth_value(id, 2) OVER w AS second, sum(amount) OVER w AS running, max(amount) OVER (PARTITION BY shop) AS largest,
       avg(id) OVER (ORDER BY id ROWS BETWEEN 2 PRECEDING AND 1 FOLLOWING) AS smooth, count(*) OVER (ORDER BY amount RANGE 10 PRECEDING) AS near,
       min(id) OVER (ORDER BY note GROUPS BETWEEN 1 FOLLOWING AND UNBOUNDED FOLLOWING) AS next, string_agg(note, '') OVER w AS notes
FROM orders WINDOW w AS (PARTITION BY shop ORDER BY id);
CREATE MATERIALIZED VIEW this_age AS SELECT count(*) FROM orders WHERE placed > now() - INTERVAL '150 years';
CREATE MATERIALIZED VIEW tumbled AS SELECT window_start, count(*), max(n) FROM tumble(clicks, ts, INTERVAL '1 minute') GROUP BY 1;
CREATE MATERIALIZED VIEW hopped AS SELECT window_end, sum(n) FROM hop(clicks, ts, INTERVAL '1 minute', INTERVAL '2 minutes') GROUP BY 1;
CREATE MATERIALIZED VIEW sessions AS SELECT shop, window_start, window_end, count(*) FROM session(clicks, ts, INTERVAL '25 seconds', shop) GROUP BY 1, 2, 3;
CREATE MATERIALIZED VIEW followed AS SELECT a.n, b.n AS next FROM clicks a JOIN clicks b ON b.shop = a.shop AND b.ts BETWEEN a.ts + INTERVAL '1 second' AND a.ts + INTERVAL '20 seconds';
CREATE MATERIALIZED VIEW newest AS SELECT DISTINCT ON (shop) shop, n FROM clicks ORDER BY shop, ts DESC;
-- It fails for as long as the count is even.
CREATE MATERIALIZED VIEW failing AS SELECT 1 / (count(*) % 2) AS one FROM kinds.ticks;

SET TimeZone = 'Europe/Vienna';
CREATE MATERIALIZED VIEW local_days AS SELECT placed::DATE AS day, count(*) FROM orders GROUP BY 1;
RESET TimeZone;

-- A plan stores each function by a name.
CREATE MATERIALIZED VIEW logic AS
SELECT id, flag AND whole > 1 OR NOT flag AS a, whole IS NULL AS b, whole IN (1, 7) AS c, CASE WHEN whole <= 7 THEN 'x' END AS d, coalesce(whole, 0) AS e, nullif(whole, 7) AS f,
       greatest(whole, 9) AS g, least(whole, 9) AS h, whole <> 1 AS i, whole < 1 AS j, whole >= 1 AS k, whole IS DISTINCT FROM 1 AS l, precise = 0 AS m, whole IS NOT DISTINCT FROM 7 AS n
FROM kinds.types;
CREATE MATERIALIZED VIEW arithmetic AS
SELECT id, -whole + 1 - 2 * whole / 3 % 4 AS a, (whole & 3 | 8) # 1 AS b, whole << 2 >> 1 AS c, round(exact, 1) AS d, trunc(exact) AS e, ceil(precise) AS f, floor(precise) AS g,
       abs(precise) AS h, sign(precise) AS i, power(precise, 2) AS j, sqrt(precise + 6.5) AS k, exp(precise + 2.5) AS l, ln(precise + 3.5) AS m, log10(precise + 102.5) AS n, pi() * precise AS o
FROM kinds.types;
CREATE MATERIALIZED VIEW strings AS
SELECT id, words || '!' AS a, concat(words, whole) AS b, concat_ws('-', words, whole) AS c, length(words) AS d, octet_length(words) AS e, lower(words) AS f, upper(words) AS g,
       substr(words, 2, 3) AS h, substring(words FROM 2) AS i, left(words, 2) AS j, right(words, 2) AS k, btrim(words) AS l, ltrim(words) AS m, rtrim(words) AS n,
       lpad(words, 12, '*') AS o, rpad(words, 12, '*') AS p, replace(words, 'ab', 'c') AS q, translate(words, 'ab', 'xy') AS r, strpos(words, 'a') AS s, split_part(words, ',', 2) AS t,
       starts_with(words, 'n') AS u, reverse(words) AS v, repeat(words, 2) AS w, ascii(words) AS x, chr(whole + 60) AS y, md5(words) AS z, words LIKE 'n%' AS aa, words ILIKE 'N%' AS ab,
       words ~ 'a.' AS ac, words ~* 'A.' AS ad, regexp_match(words, '(a)(b)') AS ae, regexp_replace(words, '[a-n]', '_', 'g') AS af, substring(words FROM 'a.') AS ag
FROM kinds.types;
CREATE MATERIALIZED VIEW times AS
SELECT id, extract(year FROM day) AS a, date_part('hour', instant) AS b, date_trunc('month', local) AS c, date_bin('1 hour', instant, TIMESTAMPTZ '2000-01-01 00:00:00+00') AS d,
       make_date(2024, whole, 1) AS e, to_timestamp(whole) AS f, to_char(local, 'YYYY-MM-DD') AS g, time_bucket('15 minutes', instant) AS h, instant AT TIME ZONE 'Asia/Tokyo' AS i, local + length AS j
FROM kinds.types;
CREATE MATERIALIZED VIEW containers AS
SELECT id, numbers[1] AS a, numbers[2:3] AS b, numbers || ARRAY[whole] AS c, array_append(numbers, 4) AS d, array_prepend(0, numbers) AS e, array_remove(numbers, 1) AS f,
       numbers @> ARRAY[1] AS g, numbers <@ ARRAY[1] AS h, numbers && ARRAY[3] AS i, cardinality(numbers) AS j, array_length(numbers, 1) AS k, array_position(numbers, 3) AS l,
       array_to_string(texts, '+') AS m, string_to_array(words, ',') AS n, 3 = ANY (numbers) AS o, 0 < ALL (numbers) AS p,
       plain -> 'a' AS q, plain ->> 'b' AS r, tidy #> '{a,0}' AS s, tidy #>> '{b}' AS t, json_typeof(plain) AS u, json_array_length(plain -> 'a') AS v, step
FROM kinds.types, generate_series(1, coalesce(whole, 6) - 5) AS g (step);

CREATE SOURCE shop WITH (connector = 'tarantool', dir = '/proc/self/cwd/tarantool');
CREATE MATERIALIZED VIEW shop_revenue AS SELECT country, count(*), sum(amount) FROM shop.orders o JOIN shop.customers c ON c.id = o.customer_id GROUP BY 1;
CREATE INDEX shop_by_status ON shop.orders (status);
CREATE SOURCE bids (auction BIGINT, price BIGINT, ts TIMESTAMP, WATERMARK FOR ts AS ts - INTERVAL '4' SECOND)
    WITH (connector = 'file', path = '/proc/self/cwd/input/*.csv', on_error = 'skip');
CREATE SOURCE kept WITH (connector = 'file', path = '/proc/self/cwd/input/*.ndjson', retain = true);
CREATE MATERIALIZED VIEW best_bids AS SELECT auction, max(price), count(label) FROM bids LEFT JOIN kept USING (auction) GROUP BY 1;

CREATE ARCHIVE meters (kwh DOUBLE PRECISION NOT NULL, state TEXT, up BOOLEAN, small INTEGER, large BIGINT, seen TIMESTAMPTZ, idle INTERVAL) WITH (retention = '99 years');
CREATE ROLLUP monthly ON meters (count(*), sum(large), min(kwh), max(kwh), avg(kwh), first(state), last(state), twavg(kwh), state_duration(state, 'on'))
    WITH (bucket = '1 month', time_zone = 'Europe/Vienna');
CREATE ROLLUP yearly ON monthly (avg(kwh), max(kwh)) WITH (bucket = '1 year', time_zone = 'Europe/Vienna');
CREATE ROLLUP weekly ON meters (count(*)) WITH (bucket = '168 hours');
INSERT INTO meters VALUES ('2024-01-10 00:00:00+00', 'cellar', 1.5, 'on', true, 1, 10000000000, '2024-01-09 00:00:00+00', '90 seconds'), ('2024-02-10 00:00:00+00', 'cellar', 2.5, 'off', NULL, NULL, NULL, NULL, NULL);
ALTER ARCHIVE meters ADD COLUMN cost DOUBLE PRECISION GENERATED ALWAYS AS (kwh * 2);
ALTER ARCHIVE meters ALTER COLUMN cost SET EXPRESSION AS (kwh * 4);
VACUUM;
CREATE ARCHIVE history (weight DOUBLE PRECISION);
CREATE SINK to_archive FROM (SELECT placed AS ts, note AS entity, weight FROM orders WHERE note IS NOT NULL) WITH (connector = 'archive', archive = 'history');
CREATE SINK to_files FROM replaced WITH (connector = 'file', path = '/proc/self/cwd/output', format = 'csv', interval_seconds = 3600);

CREATE USER reader PASSWORD 'not a secret';
CREATE ROLE readers;
GRANT readers TO reader;
GRANT SELECT ON totals TO readers;
GRANT USAGE ON SCHEMA kinds TO reader;
ALTER TABLE kinds.keyless OWNER TO reader;
