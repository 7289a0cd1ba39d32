-- Each must give PostgreSQL's rows both as a view and as a one-off query.

-- Joins
SELECT a.x, b.y FROM a JOIN b ON a.x = b.x;
SELECT a.y, b.y AS other FROM a LEFT JOIN b ON a.x = b.x AND a.y > 1;
SELECT a.y, b.y AS other FROM a LEFT JOIN b ON a.y = b.y AND b.x IS NULL;
SELECT a.y, b.y AS other FROM a RIGHT JOIN b ON a.x = b.x AND a.y > 1 WHERE b.y > 0;
SELECT a.y, b.y AS other FROM a FULL JOIN b ON a.x = b.x AND a.y > 0 AND b.y > 1;
SELECT a.y, b.y AS other FROM a FULL JOIN b ON a.x = b.x WHERE a.y > 1;
SELECT a.y FROM a LEFT JOIN b ON a.x = b.x WHERE b.y IS NULL;
SELECT a.y, b.x FROM a LEFT JOIN b ON false;
SELECT a.y, b.x FROM a RIGHT JOIN b ON true WHERE false;
SELECT a.y, b.x FROM a CROSS JOIN b;
SELECT a.y, b.x FROM a JOIN b ON a.y < b.y OR a.x = b.x;
SELECT a.y, b.x FROM a JOIN b ON a.x IS NOT DISTINCT FROM b.x AND a.y > 1;
SELECT a.y, b.x FROM a JOIN b ON a.x IS NOT DISTINCT FROM b.x AND a.y = b.y;
SELECT a.y, z, n FROM a, c, t WHERE a.x = k AND c.x = k AND n > 7;
SELECT a.y, z FROM a LEFT JOIN (b JOIN c ON b.x = c.x) ON a.y = b.y;
SELECT j.z, j.y FROM (b JOIN c USING (x)) j;
SELECT count(*) FROM a, b, none;
SELECT shop.orders.id, orders.total FROM shop.orders;
SELECT p, u.y FROM a u (p);

-- USING and NATURAL
SELECT * FROM a JOIN c USING (x);
SELECT * FROM b RIGHT JOIN c USING (x);
SELECT * FROM c FULL JOIN a USING (x);
SELECT x, a.x AS ax, c.x AS cx FROM a FULL JOIN c USING (x) WHERE x > 1;
SELECT x, count(*) FROM b FULL JOIN c USING (x) FULL JOIN m USING (x) GROUP BY x;
SELECT x / 2 AS half FROM a JOIN m USING (x);
SELECT * FROM a NATURAL JOIN b;
SELECT * FROM b NATURAL FULL JOIN a;
SELECT * FROM a NATURAL LEFT JOIN shop.orders;
SELECT * FROM a JOIN b USING (y, x);
SELECT c.* FROM a LEFT JOIN c USING (x);

-- Subqueries in FROM, and WITH
SELECT a.y, one, filled FROM a LEFT JOIN (SELECT y, 1 AS one, coalesce(x, 0) AS filled FROM b) s USING (y);
SELECT p.one, q.two FROM (SELECT x, 1 AS one FROM a) p FULL JOIN (SELECT x, 2 AS two FROM b) q ON p.x = q.x;
SELECT a.y FROM a LEFT JOIN (SELECT y, 1 AS one FROM b) s USING (y) WHERE one IS NULL;
SELECT q FROM (SELECT x, x, y FROM a) s (p, q);
SELECT y FROM (SELECT * FROM a JOIN c ON a.x = c.x ORDER BY z) s;
WITH w (p) AS (SELECT x, y FROM a) SELECT l.p, r.y FROM w l JOIN w r ON l.y < r.y;
WITH a AS (SELECT y AS x FROM a) SELECT * FROM (WITH a AS (SELECT x + 1 AS x FROM a) SELECT * FROM a) s;
SELECT nothing, count(*) FROM (SELECT NULL AS nothing FROM a) s GROUP BY 1;

-- Groups
SELECT k, count(*), count(n) AS known, sum(n), avg(n), min(s), max(d) FROM t GROUP BY k;
SELECT count(*), sum(x), min(x) FROM none;
SELECT count(*), sum(n) FROM t WHERE false;
SELECT count(*) FROM t HAVING false;
SELECT * FROM (SELECT 3 AS three, count(*) FROM t) s WHERE three + 1 < 2;
SELECT 1 AS one FROM t HAVING count(*) > 1;
SELECT 1 AS one FROM (SELECT count(*) FROM none) s;
SELECT 5 AS five, count(*) FROM none GROUP BY five;
SELECT 2 AS two, count(*) FROM t GROUP BY 1;
SELECT count(*) FROM none GROUP BY 1 + 1;
SELECT k % 2 AS odd, sum(n + d) FROM t GROUP BY odd HAVING sum(d) > 2 AND k % 2 = 1 IS NOT NULL;
SELECT k % 2 + 1 AS v FROM t GROUP BY k % 2;
SELECT k % 2 AS k, count(*) FROM t GROUP BY k;
SELECT k, k AS again, count(*) FROM t GROUP BY 1, 2, t.k;
SELECT k, d FROM t GROUP BY (k, d) HAVING k > 1;
SELECT k, k::text AS word, sum(n), sum(n::float8) AS f FROM t GROUP BY 1, 2;
SELECT count(*) AS p, count(*) AS q, count(1) AS r, count(NULL) AS s FROM t;
SELECT k, count(*) FILTER (WHERE d = 0), sum(n) FILTER (WHERE d > 1) FROM t GROUP BY k;
SELECT count(DISTINCT n) FROM t;
SELECT k, count(DISTINCT n), sum(DISTINCT n), avg(DISTINCT d), max(DISTINCT s), count(*) AS rows FROM t GROUP BY k;
SELECT count(DISTINCT x), count(DISTINCT 1) AS ones, sum(y) FROM none;
SELECT k, count(DISTINCT k), count(DISTINCT n) FILTER (WHERE d > 0) AS some FROM t GROUP BY k;
SELECT max(total) FROM (SELECT sum(n) AS total FROM t GROUP BY k) s WHERE total < 20;
SELECT DISTINCT k, n > 6 AS large FROM t;
SELECT count(*) FROM (SELECT DISTINCT k, d FROM t) s WHERE d = 0;
SELECT DISTINCT count(*) FROM t GROUP BY k;

-- Rows that are filtered out must not fail
SELECT n FROM t WHERE d <> 0 AND n / d > 1;
SELECT n FROM t WHERE n / d > 1 AND d <> 0;
SELECT n FROM t WHERE abs(d) > 0 AND n / d > 1 AND n / d < 8;
SELECT n FROM t WHERE d = 0 OR n / d > 1;
SELECT n FROM t WHERE (d <> 0 AND n / d > 1) OR k = 4;
SELECT n FROM (SELECT * FROM t WHERE s < 'a') s WHERE s::int > 6;
SELECT q FROM (SELECT n / d AS q, d FROM t) s WHERE d <> 0 AND q > 1;
SELECT n, y FROM t JOIN a ON n / d = y WHERE abs(d) > 0;
SELECT n, y FROM t JOIN a ON k = x AND d <> y - 1 AND n / (d - y + 1) > 0;
SELECT sum(n / d) FILTER (WHERE d <> 0) FROM t;
SELECT k FROM t GROUP BY k HAVING sum(d) <> 0 AND sum(n) / sum(d) > 2;

-- Precedence
SELECT y FROM a WHERE x IS DISTINCT FROM 1 AND y = 2 OR y = 1;
SELECT x ISNULL AS p, x NOTNULL AS q, -y ^ 2 AS r FROM a;

-- Set operations, subqueries and grouping sets
SELECT x FROM a UNION SELECT x FROM m;
SELECT x / 2 FROM (SELECT x FROM a UNION ALL SELECT x FROM m) s;
SELECT x FROM c EXCEPT SELECT x FROM b;
SELECT x FROM c INTERSECT SELECT x FROM a;
SELECT x / 2 FROM (SELECT x FROM a INTERSECT SELECT x FROM m) s;
SELECT * FROM a WHERE x IN (SELECT x FROM b);
SELECT * FROM a WHERE x IN (SELECT x FROM m) OR y = 2;
SELECT * FROM a WHERE x NOT IN (SELECT x FROM b);
SELECT * FROM a WHERE x NOT IN (SELECT y FROM b);
SELECT * FROM a WHERE x NOT IN (SELECT x FROM none);
SELECT * FROM a WHERE x NOT IN (SELECT x FROM b) OR y = 2;
SELECT * FROM a WHERE NOT (x IN (SELECT x FROM b));
SELECT * FROM a WHERE (x IN (SELECT x FROM b)) IS NULL;
SELECT * FROM a WHERE x NOT IN (SELECT x FROM b WHERE b.y = a.y);
SELECT * FROM a WHERE 2 NOT IN (SELECT x FROM b);
SELECT * FROM a WHERE 2 IN (SELECT y FROM b);
SELECT k FROM t GROUP BY k HAVING count(*) NOT IN (SELECT y FROM b);
SELECT * FROM a WHERE x = ANY (SELECT x FROM b);
SELECT * FROM a WHERE x <> ALL (SELECT y FROM b);
SELECT * FROM a WHERE x > ALL (SELECT y FROM b);
SELECT * FROM a WHERE NOT (x < ANY (SELECT x FROM b));
SELECT * FROM a WHERE x >= ALL (SELECT x FROM none);
SELECT * FROM a WHERE EXISTS (SELECT * FROM b WHERE b.x = a.x);
SELECT * FROM a WHERE NOT EXISTS (SELECT 1 FROM b WHERE b.y < a.y) OR x IS NULL;
SELECT * FROM a WHERE EXISTS (SELECT 1 FROM c WHERE x = y);
SELECT * FROM a WHERE EXISTS (SELECT 1 FROM none);
SELECT * FROM a WHERE (SELECT count(*) FROM b WHERE b.x = a.x) = 0;
SELECT * FROM t p WHERE n > (SELECT avg(n) FROM t WHERE k = p.k);
SELECT * FROM a WHERE x IN (SELECT x FROM c WHERE c.x >= a.y) OR y = 2;
SELECT * FROM a WHERE x IN (SELECT max(n) - 7 FROM t GROUP BY k);
SELECT * FROM a WHERE EXISTS (SELECT 1 FROM (SELECT n FROM t WHERE k = a.x) s WHERE n > 8);
SELECT * FROM a WHERE EXISTS (SELECT 1 FROM b WHERE b.y = a.y AND EXISTS (SELECT 1 FROM c WHERE c.x = b.x));
SELECT * FROM a WHERE NOT EXISTS (SELECT 1 FROM b WHERE b.x = a.x OR a.y = 3);
SELECT * FROM a WHERE NOT EXISTS (SELECT 1 FROM b WHERE a.y = 3);
SELECT * FROM a WHERE (x IN (SELECT y FROM b)) = (y IN (SELECT x FROM c));
SELECT k, d, count(*) FROM t GROUP BY ROLLUP (k, 2);
SELECT x, count(*) FROM none GROUP BY GROUPING SETS ((x), ());
SELECT * FROM (SELECT 3 AS three, k, count(*) FROM t GROUP BY ROLLUP (k)) s WHERE three + 1 < 2;
SELECT count(*) FROM t HAVING (SELECT count(*) FROM none) > 0;
SELECT k, bool_and(n > 7), bool_or(d = 0) FILTER (WHERE n > 1) FROM t GROUP BY k;
SELECT y, x IN (SELECT x FROM b) AS p, x NOT IN (SELECT y FROM b) AS q, EXISTS (SELECT 1 FROM b WHERE b.x = a.x) FROM a;
SELECT y, (SELECT max(x) FROM b), (SELECT x FROM none), (SELECT z FROM c WHERE c.x = a.y + 1) FROM a;
SELECT y, (SELECT coalesce(sum(n), 0) + 1 FROM t WHERE k = x) FROM a;
SELECT NULL AS nothing, z FROM c UNION SELECT NULL, s FROM t;
SELECT count(*) FROM (SELECT x FROM a UNION ALL SELECT x FROM b UNION ALL SELECT count(*) FROM none) s;
SELECT w FROM m WHERE w > ANY (SELECT x FROM m);
SELECT k, count(*) FROM t GROUP BY GROUPING SETS ((k), (k), (), ());
