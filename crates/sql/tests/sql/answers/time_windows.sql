-- Each query of ours comes before one that gives the same rows in PostgreSQL.

WITH e AS (SELECT k, TIMESTAMP '1969-12-31 23:59:55' + n * INTERVAL '1 second' AS ts FROM t)
SELECT * FROM tumble(e, ts, INTERVAL '4' SECOND);
WITH e AS (SELECT k, TIMESTAMP '1969-12-31 23:59:55' + n * INTERVAL '1 second' AS ts FROM t)
SELECT e.*, window_start, window_start + '4 s' AS window_end
FROM e JOIN generate_series(TIMESTAMP '1969-12-31 23:59:00', '1970-01-01 00:01:00', '4 s') window_start ON ts >= window_start AND ts < window_start + '4 s';

WITH e AS (SELECT k, TIMESTAMP '1969-12-31 23:59:55' + n * INTERVAL '1 second' AS ts FROM t)
SELECT h.* FROM hop(e, e.ts, INTERVAL '2 seconds', INTERVAL '5 seconds') h;
WITH e AS (SELECT k, TIMESTAMP '1969-12-31 23:59:55' + n * INTERVAL '1 second' AS ts FROM t)
SELECT e.*, window_start, window_start + '5 s' AS window_end
FROM e JOIN generate_series(TIMESTAMP '1969-12-31 23:59:00', '1970-01-01 00:01:00', '2 s') window_start ON ts >= window_start AND ts < window_start + '5 s';

SELECT * FROM hop((SELECT k, TIMESTAMP '1969-12-31 23:59:55' + n * INTERVAL '1 second' AS ts FROM t), ts, '3 seconds', '1 second');
WITH e AS (SELECT k, TIMESTAMP '1969-12-31 23:59:55' + n * INTERVAL '1 second' AS ts FROM t)
SELECT e.*, window_start, window_start + '1 s' AS window_end
FROM e JOIN generate_series(TIMESTAMP '1969-12-31 23:59:00', '1970-01-01 00:01:00', '3 s') window_start ON ts >= window_start AND ts < window_start + '1 s';

WITH e AS (SELECT k, TIMESTAMP '1969-12-31 23:59:55' + n * INTERVAL '1 second' AS ts FROM t)
SELECT * FROM session(e, ts, INTERVAL '3 seconds', k);
WITH e AS (SELECT k, TIMESTAMP '1969-12-31 23:59:55' + n * INTERVAL '1 second' AS ts FROM t),
opens AS (SELECT * FROM e WHERE NOT EXISTS (SELECT FROM e o WHERE o.ts < e.ts AND o.ts + '3 s' > e.ts AND o.k IS NOT DISTINCT FROM e.k)),
closes AS (SELECT * FROM e WHERE NOT EXISTS (SELECT FROM e o WHERE o.ts > e.ts AND o.ts < e.ts + '3 s' AND o.k IS NOT DISTINCT FROM e.k))
SELECT *, (SELECT max(ts) FROM opens o WHERE o.ts <= e.ts AND o.k IS NOT DISTINCT FROM e.k) AS window_start,
  (SELECT min(ts) + '3 s' FROM closes o WHERE o.ts >= e.ts AND o.k IS NOT DISTINCT FROM e.k) AS window_end
FROM e WHERE ts IS NOT NULL;

WITH e AS (SELECT k, TIMESTAMP '1969-12-31 23:59:55' + n * INTERVAL '1 second' AS ts FROM t)
SELECT * FROM session(e, ts, INTERVAL '3 seconds');
WITH e AS (SELECT k, TIMESTAMP '1969-12-31 23:59:55' + n * INTERVAL '1 second' AS ts FROM t),
opens AS (SELECT * FROM e WHERE NOT EXISTS (SELECT FROM e o WHERE o.ts < e.ts AND o.ts + '3 s' > e.ts)),
closes AS (SELECT * FROM e WHERE NOT EXISTS (SELECT FROM e o WHERE o.ts > e.ts AND o.ts < e.ts + '3 s'))
SELECT *, (SELECT max(ts) FROM opens o WHERE o.ts <= e.ts) AS window_start,
  (SELECT min(ts) + '3 s' FROM closes o WHERE o.ts >= e.ts) AS window_end
FROM e WHERE ts IS NOT NULL;

WITH e AS (SELECT k, TIMESTAMPTZ '2020-01-01 23:59:55+00' + n * INTERVAL '1 second' AS ts FROM t)
SELECT * FROM tumble(e, ts, INTERVAL '4' SECOND);
WITH e AS (SELECT k, TIMESTAMPTZ '2020-01-01 23:59:55+00' + n * INTERVAL '1 second' AS ts FROM t)
SELECT e.*, window_start, window_start + '4 s' AS window_end
FROM e JOIN generate_series(TIMESTAMPTZ '2020-01-01 23:59:00+00', '2020-01-02 00:01:00+00', '4 s') window_start ON ts >= window_start AND ts < window_start + '4 s';

WITH e AS (SELECT k, TIMESTAMPTZ '2020-01-01 23:59:55+00' + n * INTERVAL '1 second' AS ts FROM t)
SELECT h.* FROM hop(e, e.ts, INTERVAL '2 seconds', INTERVAL '5 seconds') h;
WITH e AS (SELECT k, TIMESTAMPTZ '2020-01-01 23:59:55+00' + n * INTERVAL '1 second' AS ts FROM t)
SELECT e.*, window_start, window_start + '5 s' AS window_end
FROM e JOIN generate_series(TIMESTAMPTZ '2020-01-01 23:59:00+00', '2020-01-02 00:01:00+00', '2 s') window_start ON ts >= window_start AND ts < window_start + '5 s';

WITH e AS (SELECT TIMESTAMP '2020-01-01' + n * INTERVAL '1 hour' AS ts FROM t WHERE n IS NOT NULL)
SELECT window_start, sum(c) AS c
FROM tumble((SELECT window_start, count(*) AS c FROM tumble(e, ts, INTERVAL '1 hour') GROUP BY 1), window_start, INTERVAL '1 day') GROUP BY 1;
WITH e AS (SELECT TIMESTAMP '2020-01-01' + n * INTERVAL '1 hour' AS ts FROM t WHERE n IS NOT NULL)
SELECT date_trunc('day', ts) AS window_start, count(*) AS c FROM e GROUP BY 1;
