//! Nexmark's q0 to q22, over events that come in several transactions.

use chrono::DateTime;
use nexmark::EventGenerator;
use nexmark::config::NexmarkConfig;
use nexmark::event::Event;

use super::suite::{Suite, inserts};
use crate::support::Session;

const SCHEMA: &str = include_str!("../../queries/nexmark/schema.sql");
const WATERMARK: &str = ",\n    WATERMARK FOR date_time AS date_time - INTERVAL '4' SECOND";
const BIDS: &str = "bid (auction, bidder, price, channel, url, date_time, extra)";

const TRANSACTIONS: usize = 4;
const EVENTS_PER_TRANSACTION: usize = 1000;
/// Slow enough for many windows and sessions to end.
const EVENTS_PER_SECOND: usize = 40;
/// A minute before a midnight, so that there are two days.
const START_MILLISECONDS: u64 = 1_436_918_340_000;

/// Our window functions, and the same rows in PostgreSQL.
const WINDOWS: [(&str, &str); 6] = [
    (
        "tumble(person, date_time, INTERVAL '10' SECOND)",
        "person, tumble(date_time)",
    ),
    (
        "tumble(auction, date_time, INTERVAL '10' SECOND)",
        "auction, tumble(date_time)",
    ),
    (
        "tumble(bid, date_time, INTERVAL '10' SECOND)",
        "bid, tumble(date_time)",
    ),
    (
        "tumble(bid, ingested, INTERVAL '10' SECOND)",
        "bid, tumble(ingested)",
    ),
    (
        "hop(bid, date_time, INTERVAL '2' SECOND, INTERVAL '10' SECOND)",
        "bid, hop(date_time)",
    ),
    (
        "session(bid, date_time, INTERVAL '10' SECOND, bidder)",
        "sessions",
    ),
];

const WINDOW_DEFINITIONS: &str = "
    CREATE FUNCTION tumble(t anyelement, OUT window_start anyelement, OUT window_end anyelement) LANGUAGE sql
        AS $$ SELECT start, start + '10 s' FROM date_bin('10 s', t, 'epoch') start $$;
    CREATE FUNCTION hop(t timestamp) RETURNS TABLE (window_start timestamp, window_end timestamp) LANGUAGE sql
        AS $$ SELECT start, start + '10 s'
              FROM date_bin('2 s', t, 'epoch') newest, generate_series(newest - interval '8 s', newest, '2 s') start $$;
    CREATE VIEW sessions AS
        SELECT bidder, min(date_time) OVER session AS window_start, max(date_time) OVER session + '10 s' AS window_end
        FROM (SELECT *, count(*) FILTER (WHERE pause >= '10 s') OVER (PARTITION BY bidder ORDER BY date_time) AS number
              FROM (SELECT *, date_time - lag(date_time) OVER (PARTITION BY bidder ORDER BY date_time) AS pause FROM bid) a) b
        WINDOW session AS (PARTITION BY bidder, number)";

#[test]
fn all_queries_are_right_after_each_transaction() {
    let Some(mut suite) = Suite::start(include_str!("../../queries/nexmark/queries.sql")) else {
        return;
    };
    assert_eq!(suite.queries.len(), 23);
    suite.ours.execute_script(SCHEMA).unwrap();
    let schema = SCHEMA.replace(WATERMARK, "") + WINDOW_DEFINITIONS;
    suite.reference.client.batch_execute(&schema).unwrap();
    for query in &mut suite.queries {
        for (ours, theirs) in WINDOWS {
            query.postgres_text = query.postgres_text.replace(ours, theirs);
        }
    }
    suite.run_on_both(
        "INSERT INTO side_input SELECT n, 'side ' || n FROM generate_series(1000, 1300, 2) n",
    );

    let mut events = EventGenerator::new(NexmarkConfig {
        base_time: START_MILLISECONDS,
        first_rate: EVENTS_PER_SECOND,
        next_rate: EVENTS_PER_SECOND,
        // With a hot seller, too few new users open an auction.
        hot_seller_ratio: 1,
        out_of_order_group_size: 50,
        ..NexmarkConfig::default()
    });
    let mut modes = vec!["deferred"];
    suite.create_views("deferred");
    for number in 1..=TRANSACTIONS {
        insert(&mut suite, events.by_ref().take(EVENTS_PER_TRANSACTION));
        if number == 2 {
            suite.create_views("transactional");
            modes.push("transactional");
        }
        suite.check_views(&modes, &format!("after transaction {number}"));
    }
    suite.assert_all_results_changed();
    suite.check_one_off_queries();
    suite.verify_views("deferred");
}

fn insert(suite: &mut Suite, events: impl Iterator<Item = Event>) {
    macro_rules! row {
        ($($value:expr),*) => { vec![$($value.to_string()),*] };
    }
    let time = |milliseconds: u64| {
        let time = DateTime::from_timestamp_millis(milliseconds.cast_signed());
        time.unwrap().naive_utc()
    };
    let (mut people, mut auctions, mut bids) = (Vec::new(), Vec::new(), Vec::new());
    for event in events {
        match event {
            Event::Person(p) => people.push(row![
                p.id,
                p.name,
                p.email_address,
                p.credit_card,
                p.city,
                p.state,
                time(p.date_time),
                p.extra
            ]),
            Event::Auction(a) => auctions.push(row![
                a.id,
                a.item_name,
                a.description,
                a.initial_bid,
                a.reserve,
                time(a.date_time),
                time(a.expires),
                a.seller,
                a.category,
                a.extra
            ]),
            Event::Bid(b) => bids.push(row![
                b.auction,
                b.bidder,
                b.price,
                b.channel,
                b.url,
                time(b.date_time),
                b.extra
            ]),
        }
    }
    let statements =
        inserts("person", &people) + &inserts("auction", &auctions) + &inserts(BIDS, &bids);
    suite
        .ours
        .execute_script(&format!("BEGIN; {statements} COMMIT"))
        .unwrap();
    // PostgreSQL's copies of the bids get our time of ingestion, which is one for a transaction.
    let ingested = suite
        .ours
        .select("SELECT max(ingested) FROM bid")
        .concat()
        .remove(0)
        .unwrap();
    let default = format!("ALTER TABLE bid ALTER ingested SET DEFAULT '{ingested}';");
    suite
        .reference
        .client
        .batch_execute(&(default + &statements))
        .unwrap();
}
