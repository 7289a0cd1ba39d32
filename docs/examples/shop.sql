-- Views over the journal of a small shop. shop.lua is the Tarantool program that wrote it.
--
--     cargo run -- sql -f docs/examples/shop.sql
--
-- Point `dir` at the folder of a running Tarantool, and the views follow it as it writes.

-- Each space becomes a table: shop.customers, shop.products, shop.orders and shop.order_lines.
CREATE SOURCE IF NOT EXISTS shop WITH (connector = 'tarantool', dir = 'journal');

CREATE MATERIALIZED VIEW IF NOT EXISTS revenue_by_country AS
SELECT c.country, count(*) AS orders, sum(o.amount) AS revenue, max(o.amount) AS largest
FROM shop.orders o
JOIN shop.customers c ON c.id = o.customer_id
WHERE o.status = 'paid'
GROUP BY c.country;

CREATE MATERIALIZED VIEW IF NOT EXISTS product_sales AS
SELECT p.title, p.stock, sum(l.quantity) AS sold, sum(l.quantity * l.price) AS takings
FROM shop.order_lines l
JOIN shop.products p ON p.sku = l.sku
GROUP BY p.title, p.stock;

-- The left join keeps customers who have not ordered yet.
CREATE MATERIALIZED VIEW IF NOT EXISTS customer_totals AS
SELECT c.id, c.name, count(o.id) AS orders, round(avg(o.amount), 2) AS average
FROM shop.customers c
LEFT JOIN shop.orders o ON o.customer_id = c.id
GROUP BY c.id, c.name;

-- A view can read another view.
CREATE MATERIALIZED VIEW IF NOT EXISTS overview AS
SELECT count(*) AS countries, sum(orders) AS paid_orders, sum(revenue) AS revenue
FROM revenue_by_country;

-- Waits until everything in the journal has reached every view.
FLUSH;

SELECT * FROM revenue_by_country ORDER BY revenue DESC;
SELECT * FROM product_sales ORDER BY takings DESC;
SELECT name, orders, average FROM customer_totals ORDER BY orders DESC, name;
SELECT * FROM overview;
