-- A view computes a subquery's columns only for the rows that its joins keep.
SELECT q FROM (SELECT n / d AS q, d FROM t) s JOIN a ON d = y;
SELECT y, q FROM a LEFT JOIN (SELECT n / d AS q, d FROM t) s ON d = y;
