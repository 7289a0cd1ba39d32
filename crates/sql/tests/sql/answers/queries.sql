-- Each must give PostgreSQL's rows as a one-off query, in order if it ends with ORDER BY.

-- Names
SELECT count(*), count(*), sum(x), sum(y) + 1, 1, 1 FROM a;
SELECT *, x, a.* FROM a JOIN b USING (x);
SELECT * FROM a, b;
SELECT x::text, 1::bigint, 1::int, '1'::float8, (y), -y, CASE WHEN true THEN 1 END, CASE WHEN true THEN 1 ELSE y END FROM a;
SELECT coalesce(z, ''), trim(z), substring(z FROM 1), position('p' IN z), DATE '2020-01-02', extract(year FROM DATE '2020-01-02') FROM c;
SELECT x AS "A ""b"".c", y AS "é\" FROM a;

-- Order and limits
SELECT y AS x, x AS y FROM a ORDER BY x DESC;
SELECT -y AS y FROM a ORDER BY y + 0;
SELECT y AS x FROM a ORDER BY a.x DESC;
SELECT x, x FROM a ORDER BY x NULLS FIRST;
SELECT 7, y FROM a ORDER BY 1, 2 DESC;
SELECT DISTINCT k + 1 FROM t ORDER BY k + 1;
SELECT k FROM t GROUP BY k ORDER BY sum(n), k;
SELECT n FROM t ORDER BY n DESC LIMIT 3 OFFSET 1;
SELECT n FROM t ORDER BY n OFFSET 2 ROWS FETCH FIRST 2 ROWS ONLY;
SELECT n FROM t ORDER BY n FETCH FIRST ROW ONLY;
SELECT n FROM t ORDER BY n LIMIT ALL;
SELECT n FROM t ORDER BY n LIMIT NULL;
SELECT n FROM t ORDER BY n LIMIT 0;
SELECT * FROM (SELECT n FROM t ORDER BY n LIMIT 4) s WHERE n > 1;
SELECT * FROM (SELECT n FROM t ORDER BY n) s LIMIT 2;
SELECT DISTINCT ON (k) k, d FROM t ORDER BY k, d DESC;
SELECT DISTINCT ON (1) k AS key, s FROM t ORDER BY key DESC, d;
(SELECT y FROM a) ORDER BY y DESC;

-- Set operations and VALUES
SELECT x FROM a UNION SELECT x FROM c ORDER BY x;
SELECT x, x FROM a UNION ALL SELECT NULL, y FROM b;
SELECT x FROM c EXCEPT ALL SELECT x FROM b ORDER BY 1;
SELECT x FROM c INTERSECT ALL SELECT k FROM t;
SELECT k, k FROM t EXCEPT ALL SELECT x, x FROM a EXCEPT ALL SELECT 1, 1;
SELECT 1 UNION SELECT 2 INTERSECT SELECT 3;
VALUES (1, 'a'), (2.5, NULL) ORDER BY column1 DESC;
SELECT * FROM (VALUES (1), (2)) p, (VALUES (3)) q (v);
SELECT * FROM generate_series(1, 7, 3);
SELECT sum(g) / 3 FROM generate_series(1, 2 + 2) g;
SELECT count(*), min(n) FROM generate_series(9000, -1, -2) g (n);
SELECT * FROM generate_series(9223372036854775806, 9223372036854775807);
SELECT * FROM generate_series(1, NULL::int);
WITH RECURSIVE r (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM r WHERE n < 4) SELECT * FROM r;
WITH RECURSIVE r AS (SELECT 1 AS n UNION SELECT y FROM r JOIN a ON y = n + 1) SELECT sum(n) FROM r;
WITH RECURSIVE r AS (SELECT 1 AS n UNION SELECT n + 1 FROM r WHERE EXISTS (SELECT FROM a WHERE y = n)) SELECT * FROM r;
WITH RECURSIVE r AS (SELECT 1 AS n UNION SELECT n + 1 FROM r WHERE n < 2) SELECT y FROM a WHERE x NOT IN (SELECT n FROM r);

-- Subqueries
SELECT y FROM a ORDER BY (SELECT count(*) FROM t WHERE k = a.x), y;
SELECT y, (SELECT count(*) FROM t WHERE k < a.x) FROM a ORDER BY 2 DESC, 1 LIMIT 2;
SELECT (SELECT count(*) FROM t WHERE k < s.y) FROM (SELECT y FROM a ORDER BY y DESC) s LIMIT 1;
SELECT count(*) FROM (SELECT * FROM t LIMIT 4) s WHERE EXISTS (SELECT FROM t WHERE t.s IS NOT DISTINCT FROM s.s);
SELECT y, x IN (SELECT x FROM b), x NOT IN (SELECT y FROM b), x IN (SELECT x FROM none) FROM a;
SELECT y, EXISTS (SELECT 1 FROM b WHERE b.x = a.x), NOT EXISTS (SELECT 1 FROM none) FROM a;
SELECT y, (SELECT max(x) FROM b), (SELECT x FROM none) FROM a;
SELECT y, (SELECT count(*) FROM t WHERE k = a.x), (SELECT coalesce(sum(n), 0) + 1 FROM t WHERE k = x) FROM a;

SELECT * FROM a WHERE y IN (SELECT d FROM t ORDER BY d DESC LIMIT 2);
SELECT y, x IN (SELECT n - 9 FROM t WHERE k = a.y) FROM a;
SELECT y, (SELECT count(*) FROM t WHERE k = a.x AND k = a.y), (SELECT count(DISTINCT n) FROM t WHERE k = y) FROM a;
SELECT y, (SELECT max(n) IS NULL FROM t WHERE k = a.x) FROM a;
SELECT a.y, b.y FROM a LEFT JOIN b ON a.y = b.y AND b.y < (SELECT min(x) + 1 FROM c);
SELECT y FROM a ORDER BY (SELECT 1) - y;
SELECT k, k, count(*) FROM t GROUP BY k, k, k + 1, k + 1;

-- Windows and grouping sets
SELECT k, d, rank() OVER (PARTITION BY k ORDER BY d), sum(n) OVER (ORDER BY k), count(*) OVER () FROM t;
SELECT y, dense_rank() OVER w, row_number() OVER w - 2, sum(y) OVER (ORDER BY y ROWS 1 PRECEDING) FROM a WINDOW w AS (ORDER BY y);
SELECT k, count(*) FROM t GROUP BY CUBE (k) HAVING k IS NULL ORDER BY 2 LIMIT 5 OFFSET 1;
SELECT count(*) FROM t HAVING now() < '2000-01-01';
SELECT count(*) FROM t OFFSET 1;

-- A constant is no longer one once it is padded
SELECT m, y FROM (SELECT max(x) AS m FROM a) p FULL JOIN b ON m = y ORDER BY 1, 2;
SELECT five, k FROM t LEFT JOIN (SELECT 5 AS five, x FROM b) s ON x < k - 1 ORDER BY 1, 2;
SELECT x, count(*) FROM t LEFT JOIN (SELECT x FROM a WHERE x = 3) s ON x = k GROUP BY x ORDER BY 1 DESC;
-- OFFSET hides the constant from PostgreSQL 15, which makes the same mistake here.
SELECT k, d, count(*) FROM (SELECT * FROM t WHERE k = 1 OFFSET 0) s GROUP BY CUBE (k, d) ORDER BY 1, 2;
SELECT * FROM (SELECT 2 AS v, y FROM a UNION ALL SELECT 1, y FROM b) s ORDER BY 1, 2;
SELECT * FROM (SELECT n, n FROM (SELECT DISTINCT count(*) AS n, max(x) FROM a) p UNION ALL SELECT y, y FROM b) s ORDER BY 1, 2;
