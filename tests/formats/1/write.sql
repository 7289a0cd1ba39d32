-- Changes every table in a way that depends on what it holds, so that this can be run again and again.
INSERT INTO kinds.types (whole, words, colour) SELECT 7, 'row ' || count(*), 'colour ' || count(*) FROM kinds.types;
INSERT INTO kinds.recent (shop) VALUES (1), (1), (2);
INSERT INTO kinds.ticks (note) VALUES ('tick');
INSERT INTO kinds.keyless VALUES (1), (1);
BEGIN;
DELETE FROM orders WHERE amount = (SELECT max(amount) FROM orders);
UPDATE orders SET shop = (shop + 1) % 4, amount = amount + 1 WHERE id % 3 = 0;
INSERT INTO orders (shop, amount, weight, note, placed) SELECT 9, count(*), 0.1, 'n1', max(placed) + INTERVAL '1 day' FROM orders;
UPDATE shops SET name = name || '+' WHERE shop = 1;
COMMIT;
INSERT INTO clicks SELECT shop, n + 2, ts + INTERVAL '15 seconds' FROM clicks ORDER BY n DESC LIMIT 2;
INSERT INTO clicks VALUES (0, -1, '2024-01-01');
DELETE FROM bulk WHERE id = (SELECT min(id) + 100 FROM bulk) OR id = (SELECT min(id) FROM bulk);
INSERT INTO meters (ts, entity, kwh, state) SELECT min(ts) - INTERVAL '5 days', 'cellar', count(*), 'on' FROM meters;
