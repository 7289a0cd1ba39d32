-- Subqueries in unusual places, over three tables of (id, k, v).

-- q1: both sides in the ON of a left join
SELECT a.id, b.id AS other FROM a LEFT JOIN b ON EXISTS (SELECT FROM c WHERE c.k = a.k AND c.v = b.v);

-- q2: the same beside a key, where NULLs match
SELECT a.id, b.id AS other FROM a RIGHT JOIN b ON a.k = b.k AND NOT EXISTS (SELECT FROM c WHERE c.v = a.v + b.v);

-- q3: in a full join
SELECT a.id, b.id AS other, coalesce(b.v, -1) AS v
FROM a FULL JOIN b ON a.k = b.k AND a.v <= (SELECT min(c.v) FROM c WHERE c.k IS NOT DISTINCT FROM b.v AND c.id <> a.id);

-- q4: one side before IN, and the other in the subquery
SELECT a.id, s.w FROM a LEFT JOIN (SELECT k, coalesce(v, 9) AS w FROM b) s ON a.v IN (SELECT c.v + 1 FROM c WHERE c.k = s.k) OR s.w = 9;

-- q5: such a join inside a correlated subquery
SELECT id, (
    SELECT count(*) * 100 + count(b.id) FROM a FULL JOIN b ON a.k = b.k AND EXISTS (SELECT FROM c WHERE c.v = a.v + b.v - o.k)) AS n
FROM c o;

-- q6: over a lateral side
SELECT a.id, s.v FROM a LEFT JOIN LATERAL (SELECT v FROM b WHERE b.k = a.k) s ON s.v IN (SELECT v FROM c WHERE k = 1);

-- q7: a lateral subquery whose only outer column is folded away
SELECT a.id, s.v FROM a LEFT JOIN LATERAL (SELECT v FROM b WHERE b.k = a.k AND false) s ON true;

-- q8: an aggregate in a row before IN
SELECT k, (k, count(*)) IN (SELECT k, v FROM b) AS found FROM a GROUP BY k;

-- q9: the same in HAVING, with an order by what is not selected
SELECT 5 AS five, k FROM a GROUP BY 1, 2 HAVING (k, count(*) % 3) NOT IN (SELECT k, v FROM b WHERE k + v > 2)
ORDER BY sum(id) DESC, 2;

-- q10: a computed key in a row
SELECT v / 2 AS half, sum(id) AS total FROM a GROUP BY v / 2 HAVING (1, v / 2) IN (SELECT k, v FROM b);

-- q11: a window function in a row
SELECT id, (k, rank() OVER w) IN (SELECT k, v FROM b) AS found FROM a WINDOW w AS (PARTITION BY k ORDER BY v);

-- q12: an aggregate and a window function in a row
SELECT DISTINCT k, (max(v), rank() OVER (ORDER BY sum(id))) IN (SELECT k, v FROM b) AS found
FROM a GROUP BY ROLLUP (k) HAVING EXISTS (SELECT FROM c WHERE c.v <= max(a.v));

-- q13: an aggregate of the outer query
SELECT k, (SELECT count(*) FROM b WHERE b.v < max(a.v)) AS below FROM a GROUP BY k;

-- q14: one that alone makes its query a total
SELECT (SELECT sum(a.id) + min(b.id) FROM b) AS total FROM a;

-- q15: columns that follow from a key, beside such an aggregate
SELECT a.id, a.v, (SELECT min(c.id) FROM c WHERE c.v = a.v + count(b.id)) AS first FROM a LEFT JOIN b USING (k) GROUP BY a.id;

-- q16: the order of a DISTINCT aggregate
SELECT array_agg(DISTINCT (SELECT max(b.v) FROM b WHERE b.k = a.k) ORDER BY (SELECT max(b.v) FROM b WHERE b.k = a.k) DESC)::text AS tops FROM a;

-- q17: LIMIT and OFFSET
WITH few AS (SELECT * FROM c WHERE k = 1)
SELECT id FROM a
ORDER BY v, id LIMIT (SELECT count(*) FROM few) OFFSET (SELECT max(v) FROM few);

-- q18: a LIMIT of the outer row, which may be NULL
SELECT a.id, s.id AS other FROM a, LATERAL (SELECT id FROM b WHERE b.k = a.k ORDER BY id DESC LIMIT a.v) s;
