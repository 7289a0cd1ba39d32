-- Each must give PostgreSQL's rows as a view and as a one-off query.

-- Rows from no table
SELECT 1 AS one, 'a' AS a, NULL AS nothing;
SELECT (SELECT count(*) FROM a) AS a, (SELECT max(x) FROM none) AS none;
SELECT * FROM (VALUES (1, 'a'), (2.5, NULL), (1, 'a')) v (n, s);
SELECT y, label FROM a LEFT JOIN (VALUES (1, 'one'), (3, 'three')) v (n, label) ON n = x;
SELECT g, count(k) FROM generate_series(0, 5) g LEFT JOIN t ON k = g GROUP BY g;
SELECT * FROM generate_series(10, 1, -4) WITH ORDINALITY;
SELECT day::date FROM generate_series(TIMESTAMP '2020-02-27', TIMESTAMP '2020-03-01', INTERVAL '1 day') day;
SELECT y, generate_series(1, x) AS g FROM a;

-- Set operations and grouping sets
SELECT x FROM c EXCEPT ALL SELECT x FROM b;
SELECT k FROM t INTERSECT ALL SELECT x FROM c;
SELECT k, d, grouping(k, d) AS both, grouping(d) AS one, count(*) FROM t GROUP BY CUBE (k, d);
SELECT w, grouping(w), (SELECT count(*) FROM a WHERE x < w) FROM m GROUP BY ROLLUP (w);
SELECT k, sum(n) FROM t GROUP BY ROLLUP (k) HAVING grouping(k) = 1 OR k IN (SELECT x FROM b);

-- LATERAL
SELECT y, n FROM a, LATERAL (SELECT n FROM t WHERE k = x ORDER BY n DESC LIMIT 2) s;
SELECT y, n FROM a LEFT JOIN LATERAL (SELECT n FROM t WHERE k = x ORDER BY n LIMIT 1) s ON n > 7;
SELECT y, count, sum FROM a CROSS JOIN LATERAL (SELECT count(*), sum(n) FROM t WHERE k > x) s;
SELECT y, twice, more FROM a, LATERAL (SELECT 2 * x AS twice) p, LATERAL (SELECT twice + y AS more) q WHERE more > 3;
SELECT y, name, v FROM a JOIN LATERAL (VALUES ('x', x), ('y', y + 1)) u (name, v) ON v <> 3;
SELECT y, five FROM a LEFT JOIN LATERAL (SELECT 5 AS five WHERE x > 1) s ON true;
SELECT a.y, b.y AS by, n FROM a, b JOIN LATERAL (SELECT n FROM t WHERE k = a.x AND d > b.y) s ON true;
SELECT y, g FROM a, generate_series(y, x + 1) g;
SELECT y, (SELECT sum(n + g) FROM t, LATERAL generate_series(1, k + a.y) g WHERE k <= a.y) FROM a;
SELECT y, (SELECT count(*) FROM b LEFT JOIN LATERAL (SELECT n FROM t WHERE k = b.x AND d < a.y) s ON n > a.x) FROM a;
SELECT y, v FROM a, LATERAL (SELECT x AS v UNION SELECT k FROM t WHERE n > 8 + y) s;
SELECT y, u FROM a RIGHT JOIN LATERAL (SELECT 1 AS u) s ON x = u;

-- Arrays
SELECT y, e, place FROM a, unnest(ARRAY[x, y, 7]) WITH ORDINALITY u (e, place);
SELECT * FROM unnest(ARRAY[1, 2], ARRAY['a', 'b', 'c']) u (n, s);
SELECT y, e FROM a LEFT JOIN unnest(CASE WHEN x > 1 THEN ARRAY[x, 0] END) e ON true;
SELECT unnest(ARRAY[x, y]) AS e, count(*) FROM a GROUP BY x, y;
SELECT s.pair[2] AS second FROM (SELECT ARRAY[x, y] AS pair FROM a) s;

-- Subqueries in the ON of an outer join, and outer joins in subqueries
SELECT y, n FROM a LEFT JOIN t ON k = x AND n = (SELECT min(n) FROM t WHERE k = a.x);
SELECT y, n FROM a FULL JOIN t ON k = x AND d IN (SELECT y FROM b) AND EXISTS (SELECT FROM c WHERE c.x = a.y);
SELECT y, (SELECT count(*) FROM (SELECT * FROM b WHERE b.y <= a.y) p FULL JOIN t ON k = p.x) FROM a;
SELECT y, (SELECT count(*) FROM b FULL JOIN t ON k = b.x AND d > a.x) FROM a;

-- Keys in which NULL matches NULL, beside those in which it does not
SELECT a.y, b.y AS by, n FROM a JOIN t ON k = a.x JOIN b ON b.x IS NOT DISTINCT FROM a.x;
SELECT a.y, b.y AS by, n FROM a JOIN b ON b.x IS NOT DISTINCT FROM a.x JOIN t ON k = a.x;
SELECT a.y, b.y AS by FROM a JOIN b ON b.y IS NOT DISTINCT FROM a.y WHERE a.x = b.x;

-- Rows
SELECT y, (x, y) = (1, 1) AS eq, (x, y) <> (3, 2) AS ne, (y, x) > (2, 0) AS gt, (y, x, 1) <= (3, 3, 1) AS le FROM a;
SELECT y, (x, y) IN ((1, 1), (2, 2)) AS yes, (x, y) NOT IN ((1, 1), (2, 5)) AS no FROM a;
SELECT y, (x, y) IN (SELECT x, y FROM b) AS yes, (x, y) NOT IN (SELECT k, d FROM t) AS no FROM a;
SELECT k, n FROM t WHERE (k, n) IN (SELECT k, max(n) FROM t GROUP BY k);

-- Aggregates
SELECT k, string_agg(s, ', ' ORDER BY n DESC, s), array_agg(n ORDER BY d, n), count(*), count(DISTINCT n) AS ns FROM t GROUP BY k;
SELECT string_agg(DISTINCT s, '' ORDER BY s DESC), array_agg(DISTINCT k) FROM t;
SELECT k, array_agg(n / d ORDER BY n / d) FILTER (WHERE d > 0), string_agg(s, s ORDER BY s) FILTER (WHERE n > 8) FROM t GROUP BY k;
SELECT array_agg(x), string_agg(x::text, ',') FROM none;
SELECT y, (SELECT string_agg(s, '-' ORDER BY s) FROM t WHERE k = x) FROM a;
SELECT k, variance(n), stddev_pop(n), bit_and(n), bit_or(d), bit_xor(n), every(d > 0) FROM t GROUP BY k;

-- Windows
SELECT k, d, rank() OVER w, dense_rank() OVER w, sum(n) OVER w, count(*) OVER () FROM t WINDOW w AS (PARTITION BY k ORDER BY d);
SELECT s, lag(n) OVER w, lead(n, 2, -1) OVER w, row_number() OVER w FROM t WINDOW w AS (ORDER BY s, k);
SELECT s, ntile(4) OVER (ORDER BY s, k), percent_rank() OVER (ORDER BY d), cume_dist() OVER (PARTITION BY k ORDER BY d DESC) FROM t;
SELECT ntile(20) OVER (ORDER BY y), percent_rank() OVER (PARTITION BY y) FROM a;
SELECT s, avg(n) OVER (ORDER BY s, k ROWS BETWEEN 2 PRECEDING AND 1 FOLLOWING), min(n) OVER (ORDER BY s, k ROWS BETWEEN 1 FOLLOWING AND UNBOUNDED FOLLOWING) FROM t;
SELECT n, count(*) OVER (ORDER BY n RANGE BETWEEN 2 PRECEDING AND 1 FOLLOWING), max(d) OVER (ORDER BY n DESC RANGE 3 PRECEDING) FROM t;
SELECT x, count(*) OVER (ORDER BY x RANGE 1.499 PRECEDING), sum(x) OVER (ORDER BY w RANGE BETWEEN CURRENT ROW AND 3.5 FOLLOWING) FROM m;
SELECT n, count(*) OVER (ORDER BY DATE '2020-01-01' + n RANGE INTERVAL '36 hours' PRECEDING) FROM t;
SELECT y, count(*) OVER (ORDER BY 9223372036854775804 + y RANGE BETWEEN CURRENT ROW AND 1 FOLLOWING) FROM a;
SELECT d, sum(n) OVER (ORDER BY d GROUPS BETWEEN 1 PRECEDING AND CURRENT ROW), count(*) FILTER (WHERE n > 7) OVER (ORDER BY d) FROM t;
SELECT s, first_value(n) OVER w, last_value(n) OVER w, nth_value(n, 2) OVER w FROM t WINDOW w AS (PARTITION BY k ORDER BY s);
SELECT k, sum(n), 100 * sum(n) / sum(sum(n)) OVER () AS share, rank() OVER (ORDER BY sum(n) DESC) FROM t GROUP BY k;
SELECT * FROM (SELECT k, s, rank() OVER (PARTITION BY k ORDER BY n) AS r, count(*) OVER (PARTITION BY k) FROM t) p WHERE r = 1 AND k < 3;
SELECT y, (SELECT max(r) FROM (SELECT rank() OVER (ORDER BY n) AS r FROM t WHERE k <= a.x) s) FROM a;
SELECT x, dense_rank() OVER (ORDER BY grouping(x, x)) FROM a GROUP BY ROLLUP (x);
SELECT x, rank() OVER (PARTITION BY grouping(x) ORDER BY sum(y)) FROM a GROUP BY ROLLUP (x);
SELECT DISTINCT ON (c) 2 AS c FROM a ORDER BY c;
SELECT * FROM (SELECT y FROM a ORDER BY (SELECT count(*) FROM t WHERE k = a.x) DESC, y LIMIT 2) s;
SELECT DISTINCT ON (p) x AS p, x AS q FROM a ORDER BY p, q;
SELECT y, (SELECT 1 FROM none HAVING a.x IS NOT NULL) AS one FROM a;
SELECT s.pair[2] FROM (SELECT ARRAY[x, y] AS pair FROM a) s;
SELECT sum(n) FROM (SELECT 1::float8 AS one, n FROM t ORDER BY one, n OFFSET 3) s;
SELECT sum(n) FROM (SELECT n FROM t ORDER BY -d, n LIMIT NULL OFFSET 3) s;
(SELECT 1 AS one FROM (SELECT 1 FROM a LIMIT 0) s) UNION ALL (SELECT 1 AS one FROM a GROUP BY ROLLUP (x) ORDER BY one);

-- The order of a subquery
SELECT n, row_number() OVER () AS place, lag(n) OVER () AS before FROM (SELECT n FROM t ORDER BY n DESC) s;
SELECT n, sum(n) OVER (ROWS UNBOUNDED PRECEDING) AS running, count(*) OVER () AS total FROM (SELECT n FROM t ORDER BY n DESC) s;
SELECT n, first_value(n) OVER () AS top, ntile(3) OVER () AS third FROM (SELECT n FROM t ORDER BY n DESC NULLS LAST) s LIMIT 4;
SELECT DISTINCT ON (one) n FROM (SELECT n IS NULL AS one, n FROM t ORDER BY 1, n DESC) s;

-- Products of quotients
SELECT round((2000000.00 / 1) * (1 - 10 / 100.0), 4) AS price, round(avg(n * 1000) * avg(n * 1000), 4) AS square FROM t;
SELECT (20000::numeric * 30000::numeric * -1::numeric * 5::numeric)::bigint AS product;
SELECT (DATE '2024-02-01' + INTERVAL '1 month - 1 day')::date AS last_day;

-- Values that are collected over frames
SELECT n, array_agg(n) OVER (ORDER BY n) AS so_far, string_agg(n::text, '-') OVER (ORDER BY n ROWS BETWEEN 1 PRECEDING AND 1 FOLLOWING) AS around FROM t;
SELECT n, array_agg(n) FILTER (WHERE n % 2 = 0) OVER (PARTITION BY k ORDER BY n DESC ROWS BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING) AS rest FROM t;
SELECT n, '\x01'::bytea || CASE WHEN n > 2 THEN '\x02'::bytea END || '\xff' AS bytes, 'a'::text || '\x01'::bytea AS text FROM t;

-- Frames that are empty, and keys that repeat
SELECT n, rank() OVER (ORDER BY n RANGE BETWEEN 0 PRECEDING AND 1 PRECEDING) AS r, row_number() OVER (ORDER BY n ROWS BETWEEN 2 FOLLOWING AND 1 FOLLOWING) AS p FROM t;
SELECT n, count(*) OVER (PARTITION BY k, k ORDER BY n, k, n DESC) AS c FROM t;
SELECT x, (SELECT max(c) FROM (SELECT count(*) OVER (PARTITION BY x ORDER BY n, x) AS c FROM t) s) AS most FROM a;
