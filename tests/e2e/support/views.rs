//! The views under test. The same text runs in the product and in PostgreSQL.
//!
//! Values are compared exactly, except in columns named `approx_…`: quotients, of which the two
//! keep different numbers of digits, and float sums, which PostgreSQL rounds at every step.

pub(crate) struct View {
    pub(crate) name: &'static str,
    pub(crate) query: &'static str,
}

impl View {
    pub(crate) fn create(&self) -> String {
        format!(
            "CREATE MATERIALIZED VIEW IF NOT EXISTS {} AS {}",
            self.name, self.query
        )
    }
}

const fn view(name: &'static str, query: &'static str) -> View {
    View { name, query }
}

/// A view comes after those that it reads. Only the last needs the vinyl space.
pub(crate) const VIEWS: &[View] = &[
    view(
        "projected",
        "SELECT id, token, amount * 1.25 AS gross, flags % 7 - 3 AS bucket,
                coalesce(discount, 0) - id AS shifted, status || ':' || note AS label,
                CASE WHEN discount > 0 THEN 'cut' WHEN discount < 0 THEN 'fee' END AS kind,
                amount / 3 AS approx_third
         FROM shop.orders",
    ),
    view(
        "filtered",
        "SELECT id, amount, note FROM shop.orders
         WHERE (status IN ('paid', 'sent') AND amount BETWEEN 10 AND 700.5 AND NOT discount > 5)
            OR (note LIKE '%xy%' AND customer_id IS NOT NULL)",
    ),
    view("duplicated", "SELECT region, tier FROM shop.customers"),
    view(
        "placed",
        "SELECT o.id, o.status, o.amount, c.id AS customer_id, c.name, c.region
         FROM shop.orders o JOIN shop.customers c ON c.id = o.customer_id",
    ),
    view(
        "orders_padded",
        "SELECT o.id, o.customer_id, c.email, c.tier
         FROM shop.orders o LEFT JOIN shop.customers c ON c.id = o.customer_id",
    ),
    view(
        "by_status",
        "SELECT status, count(*) AS n, count(discount) AS discounted, sum(amount) AS total,
                sum(discount) AS discounts, min(amount) AS smallest, max(amount) AS largest,
                avg(amount) AS approx_amount, avg(discount) AS approx_discount
         FROM shop.orders GROUP BY status",
    ),
    view(
        "by_customer",
        "SELECT customer_id, count(*) AS n, sum(discount) AS discounts, min(discount) AS smallest,
                max(note) AS last_note, sum(flags) AS flag_sum
         FROM shop.orders GROUP BY customer_id",
    ),
    view(
        "all_items",
        "SELECT count(*) AS n, sum(qty) AS units, min(cost) AS cheapest, max(sku) AS last_sku,
                avg(qty) AS approx_qty, sum(cost) AS approx_cost
         FROM shop.items",
    ),
    view(
        "three_way",
        "SELECT c.region, o.status, count(*) AS n, sum(i.qty * o.amount) AS total
         FROM shop.items i
         JOIN shop.orders o ON o.id = i.order_id
         JOIN shop.customers c ON c.id = o.customer_id
         GROUP BY c.region, o.status",
    ),
    view(
        "by_region",
        "SELECT region, count(*) AS n, sum(amount) AS total, min(name) AS first_name
         FROM placed GROUP BY region",
    ),
    view(
        "by_branch",
        "SELECT b.city, sum(a.balance) AS total, sum(a.moves) AS moves, min(a.balance) AS lowest
         FROM shop.accounts a JOIN shop.branches b ON b.id = a.branch GROUP BY b.city",
    ),
    view(
        "products_on_sale",
        "SELECT sku, title, price, weight * 2 AS doubled, active, weight IS NULL AS unweighed
         FROM shop.products WHERE active OR price > 100",
    ),
    view(
        "inner_unequal",
        "SELECT c.id, o.id AS order_id FROM shop.customers c
         JOIN shop.orders o ON o.customer_id = c.id AND o.discount < c.tier",
    ),
    view(
        "left_unequal",
        "SELECT c.id, c.tier, o.id AS order_id, o.amount FROM shop.customers c
         LEFT JOIN shop.orders o
           ON o.customer_id = c.id AND o.amount > c.tier * 100 AND c.region <> 'east'",
    ),
    view(
        "orphans",
        "SELECT i.order_id, i.line_no FROM shop.items i
         LEFT JOIN shop.orders o ON o.id = i.order_id WHERE o.id IS NULL",
    ),
    view(
        "referrals",
        "SELECT a.id, b.id AS referrer, b.name FROM shop.customers a
         LEFT JOIN shop.customers b ON b.id = a.referrer",
    ),
    view(
        "order_pairs",
        "SELECT a.id, b.id AS later, a.amount - b.amount AS difference
         FROM shop.orders a
         JOIN shop.orders b
           ON a.customer_id = b.customer_id AND a.status = b.status AND a.id < b.id",
    ),
    view(
        "lines_padded",
        "SELECT i.order_id, i.line_no, p.price * i.qty AS worth, o.status FROM shop.items i
         LEFT JOIN shop.products p ON p.sku = i.sku
         LEFT JOIN shop.orders o ON o.id = i.order_id AND p.active",
    ),
    view(
        "by_sku",
        "SELECT sku, qty > 3 AS bulk, count(cost) AS priced, max(cost) AS dearest,
                sum(cost) AS approx_total, avg(cost) AS approx_cost
         FROM shop.items GROUP BY sku, qty > 3",
    ),
    view(
        "regulars",
        "SELECT c.id, count(o.id) AS n, sum(o.amount) AS total
         FROM shop.customers c LEFT JOIN shop.orders o ON o.customer_id = c.id
         GROUP BY c.id HAVING count(o.id) <> 2 AND coalesce(max(o.amount), 0) < 800",
    ),
    view(
        "histogram",
        "SELECT n, count(*) AS customers, max(discounts) AS most FROM by_customer GROUP BY n",
    ),
    view(
        "share_of_region",
        "SELECT p.id, r.n, r.total - p.amount AS rest
         FROM placed p JOIN by_region r ON r.region = p.region WHERE p.status = 'paid'",
    ),
    view(
        "best_region",
        "SELECT count(*) AS regions, max(total) AS best, sum(n) AS n FROM by_region WHERE n > 3",
    ),
    view(
        "visits_by_region",
        "SELECT c.region, count(*) AS n, sum(v.hits) AS hits
         FROM shop.visits v LEFT JOIN shop.customers c ON c.id = v.customer_id GROUP BY c.region",
    ),
];
