-- Nexmark's queries. Where rows could tie under row_number, more columns settle the order.
-- A column named approx_… is a quotient, of which PostgreSQL may keep more decimals.

-- q0: pass through
SELECT auction, bidder, price, date_time, extra FROM bid;

-- q1: currency conversion
SELECT auction, bidder, 0.908 * price AS price, date_time, extra FROM bid;

-- q2: selection
SELECT auction, price FROM bid WHERE mod(auction, 123) = 0;

-- q3: local item suggestion
SELECT p.name, p.city, p.state, a.id
FROM auction a JOIN person p ON a.seller = p.id
WHERE a.category = 10 AND p.state IN ('or', 'id', 'ca');

-- q4: average winning price of a category
SELECT category, avg(final) AS approx_price
FROM (
    SELECT a.category, max(b.price) AS final
    FROM auction a JOIN bid b ON a.id = b.auction AND b.date_time BETWEEN a.date_time AND a.expires
    GROUP BY a.id, a.category) winning
GROUP BY category;

-- q5: hot items
WITH counted AS (
    SELECT auction, window_start, window_end, count(*) AS bids
    FROM hop(bid, date_time, INTERVAL '2' SECOND, INTERVAL '10' SECOND)
    GROUP BY auction, window_start, window_end)
SELECT c.auction, c.bids
FROM counted c
JOIN (SELECT window_start, window_end, max(bids) AS bids FROM counted GROUP BY window_start, window_end) most
    ON c.window_start = most.window_start AND c.window_end = most.window_end AND c.bids >= most.bids;

-- q6: average price of a seller's last ten auctions
SELECT seller,
    avg(price) OVER (PARTITION BY seller ORDER BY date_time, id ROWS BETWEEN 9 PRECEDING AND CURRENT ROW) AS approx_price
FROM (
    SELECT a.id, a.seller, b.price, b.date_time,
        row_number() OVER (PARTITION BY a.id, a.seller ORDER BY b.price DESC, b.date_time) AS place
    FROM auction a JOIN bid b ON a.id = b.auction AND b.date_time BETWEEN a.date_time AND a.expires) ranked
WHERE place = 1;

-- q7: highest bid of each period
SELECT b.auction, b.price, b.bidder, b.date_time, b.extra
FROM bid b
JOIN (
    SELECT window_end, max(price) AS price FROM tumble(bid, date_time, INTERVAL '10' SECOND)
    GROUP BY window_start, window_end) highest
    ON b.price = highest.price AND b.date_time BETWEEN highest.window_end - INTERVAL '10' SECOND AND highest.window_end;

-- q8: new users who opened an auction in the same period
SELECT p.id, p.name, p.window_start
FROM (
    SELECT id, name, window_start, window_end FROM tumble(person, date_time, INTERVAL '10' SECOND)
    GROUP BY id, name, window_start, window_end) p
JOIN (
    SELECT seller, window_start, window_end FROM tumble(auction, date_time, INTERVAL '10' SECOND)
    GROUP BY seller, window_start, window_end) a
    ON p.id = a.seller AND p.window_start = a.window_start AND p.window_end = a.window_end;

-- q9: winning bids
SELECT id, item_name, description, initial_bid, reserve, date_time, expires, seller, category, extra,
    auction, bidder, price, bid_date_time, bid_extra
FROM (
    SELECT a.*, b.auction, b.bidder, b.price, b.date_time AS bid_date_time, b.extra AS bid_extra,
        row_number() OVER (PARTITION BY a.id ORDER BY b.price DESC, b.date_time, b.bidder, b.extra) AS place
    FROM auction a JOIN bid b ON a.id = b.auction AND b.date_time BETWEEN a.date_time AND a.expires) ranked
WHERE place = 1;

-- q10: the log of bids, with the day and minute to file each under
SELECT auction, bidder, price, date_time, extra, to_char(date_time, 'YYYY-MM-DD') AS day, to_char(date_time, 'HH24:MI') AS minute
FROM bid;

-- q11: bids in each session of a user
SELECT bidder, count(*) AS bids, window_start, window_end
FROM session(bid, date_time, INTERVAL '10' SECOND, bidder)
GROUP BY bidder, window_start, window_end;

-- q12: bids of a user in each period of ingestion time
SELECT bidder, count(*) AS bids, window_start, window_end
FROM tumble(bid, ingested, INTERVAL '10' SECOND)
GROUP BY bidder, window_start, window_end;

-- q13: join with a side input
SELECT b.auction, b.bidder, b.price, b.date_time, s.value
FROM bid b JOIN side_input s ON mod(b.auction, 10000) = s.key;

-- q14: calculation
SELECT auction, bidder, 0.908 * price AS price,
    CASE WHEN extract(hour FROM date_time) BETWEEN 8 AND 18 THEN 'dayTime'
        WHEN extract(hour FROM date_time) <= 6 OR extract(hour FROM date_time) >= 20 THEN 'nightTime'
        ELSE 'otherTime' END AS time_of_day,
    date_time, extra, length(extra) - length(replace(extra, 'c', '')) AS letters_c
FROM bid
WHERE 0.908 * price > 1000000 AND 0.908 * price < 50000000;

-- q15: bidding statistics of each day
SELECT to_char(date_time, 'YYYY-MM-DD') AS day,
    count(*) AS bids,
    count(*) FILTER (WHERE price < 10000) AS low_bids,
    count(*) FILTER (WHERE price >= 10000 AND price < 1000000) AS middle_bids,
    count(*) FILTER (WHERE price >= 1000000) AS high_bids,
    count(DISTINCT bidder) AS bidders,
    count(DISTINCT bidder) FILTER (WHERE price < 10000) AS low_bidders,
    count(DISTINCT bidder) FILTER (WHERE price >= 10000 AND price < 1000000) AS middle_bidders,
    count(DISTINCT bidder) FILTER (WHERE price >= 1000000) AS high_bidders,
    count(DISTINCT auction) AS auctions,
    count(DISTINCT auction) FILTER (WHERE price < 10000) AS low_auctions,
    count(DISTINCT auction) FILTER (WHERE price >= 10000 AND price < 1000000) AS middle_auctions,
    count(DISTINCT auction) FILTER (WHERE price >= 1000000) AS high_auctions
FROM bid
GROUP BY to_char(date_time, 'YYYY-MM-DD');

-- q16: bidding statistics of each channel and day
SELECT channel, to_char(date_time, 'YYYY-MM-DD') AS day, max(to_char(date_time, 'HH24:MI')) AS minute,
    count(*) AS bids,
    count(*) FILTER (WHERE price < 10000) AS low_bids,
    count(*) FILTER (WHERE price >= 10000 AND price < 1000000) AS middle_bids,
    count(*) FILTER (WHERE price >= 1000000) AS high_bids,
    count(DISTINCT bidder) AS bidders,
    count(DISTINCT bidder) FILTER (WHERE price < 10000) AS low_bidders,
    count(DISTINCT bidder) FILTER (WHERE price >= 10000 AND price < 1000000) AS middle_bidders,
    count(DISTINCT bidder) FILTER (WHERE price >= 1000000) AS high_bidders,
    count(DISTINCT auction) AS auctions,
    count(DISTINCT auction) FILTER (WHERE price < 10000) AS low_auctions,
    count(DISTINCT auction) FILTER (WHERE price >= 10000 AND price < 1000000) AS middle_auctions,
    count(DISTINCT auction) FILTER (WHERE price >= 1000000) AS high_auctions
FROM bid
GROUP BY channel, to_char(date_time, 'YYYY-MM-DD');

-- q17: bidding statistics of each auction and day
SELECT auction, to_char(date_time, 'YYYY-MM-DD') AS day,
    count(*) AS bids,
    count(*) FILTER (WHERE price < 10000) AS low_bids,
    count(*) FILTER (WHERE price >= 10000 AND price < 1000000) AS middle_bids,
    count(*) FILTER (WHERE price >= 1000000) AS high_bids,
    min(price) AS lowest, max(price) AS highest, avg(price) AS approx_price, sum(price) AS total
FROM bid
GROUP BY auction, to_char(date_time, 'YYYY-MM-DD');

-- q18: each bidder's last bid in each auction
SELECT auction, bidder, price, channel, url, date_time, extra
FROM (SELECT *, row_number() OVER (PARTITION BY bidder, auction ORDER BY date_time DESC, price, extra) AS place FROM bid) ranked
WHERE place = 1;

-- q19: the ten highest bids of each auction
SELECT auction, bidder, price, channel, url, date_time, extra, place
FROM (SELECT *, row_number() OVER (PARTITION BY auction ORDER BY price DESC, date_time, extra) AS place FROM bid) ranked
WHERE place <= 10;

-- q20: bids with their auctions
SELECT b.auction, b.bidder, b.price, b.channel, b.url, b.date_time, b.extra,
    a.item_name, a.description, a.initial_bid, a.reserve, a.date_time AS auction_date_time, a.expires, a.seller, a.category,
    a.extra AS auction_extra
FROM bid b JOIN auction a ON b.auction = a.id
WHERE a.category = 10;

-- q21: channel ids
SELECT auction, bidder, price, channel,
    CASE lower(channel) WHEN 'apple' THEN '0' WHEN 'google' THEN '1' WHEN 'facebook' THEN '2' WHEN 'baidu' THEN '3'
        ELSE (regexp_match(url, '(&|^)channel_id=([^&]*)'))[2] END AS channel_id
FROM bid
WHERE url ~ '(&|^)channel_id=' OR lower(channel) IN ('apple', 'google', 'facebook', 'baidu');

-- q22: directories of the URL
SELECT auction, bidder, price, channel,
    split_part(url, '/', 4) AS first_dir, split_part(url, '/', 5) AS second_dir, split_part(url, '/', 6) AS third_dir
FROM bid;
