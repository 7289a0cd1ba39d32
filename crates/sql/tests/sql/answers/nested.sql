-- Each must give PostgreSQL's rows as a view. One-off queries refuse most of them.
SELECT x, (SELECT count(*) FROM b WHERE b.x < a.x) FROM a;
SELECT y, (SELECT sum(n * a.y) + a.y FROM t) FROM a;
SELECT y, x > ALL (SELECT x FROM b) AS p, x = ALL (SELECT x FROM b WHERE b.y <= a.y) AS q, x <> ANY (SELECT x FROM c) AS r FROM a;
SELECT y, (SELECT count(*) FROM t WHERE k = a.y HAVING count(*) < 3) FROM a;
SELECT y, (SELECT max(n) FROM t WHERE k = a.y GROUP BY k) FROM a;
SELECT y FROM a WHERE EXISTS (SELECT max(n) FROM t WHERE k = a.x);
SELECT y FROM a WHERE EXISTS (SELECT 1 FROM t WHERE k = a.y GROUP BY n HAVING count(*) > 1);
SELECT y FROM a WHERE EXISTS (SELECT 1 FROM b WHERE EXISTS (SELECT 1 FROM c WHERE c.x = a.y AND c.x > b.y));
SELECT y, (SELECT count(*) FROM (SELECT x FROM b UNION SELECT a.x FROM c EXCEPT SELECT a.y FROM b) s) FROM a;
SELECT y, (SELECT count(k) FROM b LEFT JOIN t ON k = b.y AND k = a.y) FROM a;
SELECT y, (SELECT count(*) FROM (SELECT * FROM t WHERE k = a.y) s RIGHT JOIN b ON k = b.y) FROM a;
SELECT k, (SELECT count(*) FROM a WHERE x = k) FROM t GROUP BY k HAVING sum(n) > ALL (SELECT 4 * y FROM a WHERE y <= k);
SELECT sum((SELECT max(y) FROM b WHERE b.y <= a.y)) FROM a;
SELECT a.y, b.y AS other FROM a JOIN b ON a.y >= b.y AND b.y IN (SELECT x FROM c WHERE c.x < a.y);
SELECT CASE WHEN x = 3 THEN (SELECT n FROM t WHERE k = a.x) END FROM a;
SELECT n FROM t WHERE d <> 0 AND EXISTS (SELECT 1 FROM a WHERE y = n / d);
SELECT n FROM t WHERE CASE WHEN d IN (SELECT y FROM a WHERE y <> 0) THEN n / d > 1 END;
