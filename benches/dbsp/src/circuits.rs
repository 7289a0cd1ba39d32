//! The queries of `tests/queries/nexmark`. Each sums up its changes on the workers.

use std::cmp::Ordering;

use chrono::DateTime;
use dbsp::operator::{CmpFunc, Max, Min};
use dbsp::typed_batch::IndexedZSetReader;
use dbsp::utils::{Tup2, Tup3, Tup4, Tup5, Tup6, Tup9};
use dbsp::{DBData, DBSPHandle, OrdIndexedZSet, RootCircuit, Runtime, Stream};

use crate::Result;
use crate::checksum::{self, Row};
use crate::events::{Feed, Input};

const WORKERS: usize = 2;
const SECOND: i64 = 1_000_000;
const DAY: i64 = 86_400 * SECOND;

type Ready = Result<(DBSPHandle, Vec<Feed>)>;

fn sum_up<K: DBData, V: DBData>(
    changes: &Stream<RootCircuit, OrdIndexedZSet<K, V>>,
    row: fn(K, V) -> Row,
) {
    changes.inspect(move |batch| {
        checksum::add(
            batch
                .iter()
                .map(|(key, value, weight)| (row(key, value), weight)),
        )
    });
}

pub(crate) fn q3(input: &Input) -> Ready {
    let (circuit, (auctions, people)) = Runtime::init_circuit(WORKERS, |circuit| {
        let (auctions, first) = circuit.add_input_indexed_zset::<i64, Tup2<i64, i64>>();
        let (people, second) =
            circuit.add_input_indexed_zset::<i64, Tup3<String, String, String>>();
        let pairs = auctions.join_index(&people, |_, Tup2(id, _), person| {
            Some((*id, person.clone()))
        });
        sum_up(&pairs, |id, Tup3(name, city, state)| {
            Row::default().texts([&name, &city, &state]).numbers([id])
        });
        Ok((first, second))
    })?;
    let feeds = vec![
        input.feed_where(
            "auction",
            auctions,
            |own| (own.number(7), Tup2(own.number(0), own.number(8))),
            |own| own.1 == 10,
        )?,
        input.feed_where(
            "person",
            people,
            |own| (own.number(0), Tup3(own.text(1), own.text(4), own.text(5))),
            |own| matches!(&*own.2, "or" | "id" | "ca"),
        )?,
    ];
    Ok((circuit, feeds))
}

pub(crate) fn q4(input: &Input) -> Ready {
    let (circuit, (auctions, bids)) = Runtime::init_circuit(WORKERS, |circuit| {
        let (auctions, first) = circuit.add_input_indexed_zset::<i64, Tup3<i64, i64, i64>>();
        let (bids, second) = circuit.add_input_indexed_zset::<i64, Tup2<i64, i64>>();
        let prices = auctions.join_index(
            &bids,
            |&id, &Tup3(category, opens, expires), &Tup2(price, time)| {
                (opens..=expires)
                    .contains(&time)
                    .then_some((Tup2(id, category), price))
            },
        );
        let winning =
            (prices.aggregate(Max)).map_index(|(&Tup2(_, category), &price)| (category, price));
        sum_up(
            &winning.aggregate_linear(|&price| Tup2(price, 1_i64)),
            |category, Tup2(sum, count)| Row::default().numbers([category]).average(sum, count),
        );
        Ok((first, second))
    })?;
    let feeds = vec![
        input.feed("auction", auctions, |own| {
            (
                own.number(0),
                Tup3(own.number(8), own.micros(5), own.micros(6)),
            )
        })?,
        input.feed("bid", bids, |own| {
            (own.number(0), Tup2(own.number(2), own.micros(5)))
        })?,
    ];
    Ok((circuit, feeds))
}

/// Bids are counted by slide before they are spread over their windows.
pub(crate) fn q5(input: &Input) -> Ready {
    let (circuit, bids) = Runtime::init_circuit(WORKERS, |circuit| {
        let (bids, handle) = circuit.add_input_indexed_zset::<i64, i64>();
        let slides = bids.map_index(|(&auction, time)| (auction, time.div_euclid(2 * SECOND)));
        let windows = slides.flat_map_index(|(&auction, &slide)| {
            (slide - 4..=slide).map(move |start| (Tup2(start, auction), 1_i64))
        });
        let counts = windows.aggregate_linear(|&one| one);
        let most = (counts.map_index(|(&Tup2(start, _), &count)| (start, count))).aggregate(Max);
        let most = most.map_index(|(&start, &count)| (Tup2(start, count), 0_i64));
        let hot = counts
            .map_index(|(&Tup2(start, auction), &count)| (Tup2(start, count), auction))
            .join_index(&most, |&Tup2(_, count), &auction, _| Some((auction, count)));
        sum_up(&hot, |auction, count| {
            Row::default().numbers([auction, count])
        });
        Ok(handle)
    })?;
    let feed = input.feed("bid", bids, |own| (own.number(0), own.micros(5)))?;
    Ok((circuit, vec![feed]))
}

type Auction = Tup9<String, String, i64, i64, i64, i64, i64, i64, String>;

/// Only the winner is given its auction's columns. A price is negated, so that the best bid is the least.
pub(crate) fn q9(input: &Input) -> Ready {
    let (circuit, (auctions, bids)) = Runtime::init_circuit(WORKERS, |circuit| {
        let (auctions, first) = circuit.add_input_indexed_zset::<i64, Auction>();
        let (bids, second) = circuit.add_input_indexed_zset::<i64, Tup4<i64, i64, i64, String>>();
        let in_time = auctions.join_index(&bids, |&id, auction, bid| {
            (auction.4..=auction.5)
                .contains(&bid.1)
                .then(|| (id, bid.clone()))
        });
        let winners = auctions.join_index(&in_time.topk_asc(1), |&id, auction, bid| {
            Some((id, Tup2(auction.clone(), bid.clone())))
        });
        sum_up(
            &winners,
            |id, Tup2(own, Tup4(price, time, bidder, extra))| {
                let row = Row::default().numbers([id]).texts([&own.0, &own.1]);
                let row = row
                    .numbers([own.2, own.3, own.4, own.5, own.6, own.7])
                    .texts([&own.8]);
                row.numbers([id, bidder, -price, time]).texts([&extra])
            },
        );
        Ok((first, second))
    })?;
    let feeds = vec![
        input.feed("auction", auctions, |own| {
            let [id, initial, reserve, seller, category] = [0, 3, 4, 7, 8].map(|at| own.number(at));
            let (name, description, extra) = (own.text(1), own.text(2), own.text(9));
            (
                id,
                Tup9(
                    name,
                    description,
                    initial,
                    reserve,
                    own.micros(5),
                    own.micros(6),
                    seller,
                    category,
                    extra,
                ),
            )
        })?,
        input.feed("bid", bids, |own| {
            (
                own.number(0),
                Tup4(-own.number(2), own.micros(5), own.number(1), own.text(6)),
            )
        })?,
    ];
    Ok((circuit, feeds))
}

pub(crate) fn q17(input: &Input) -> Ready {
    let (circuit, bids) = Runtime::init_circuit(WORKERS, |circuit| {
        let (bids, handle) = circuit.add_input_indexed_zset::<i64, Tup2<i64, i64>>();
        let prices = bids.map_index(|(&auction, &Tup2(time, price))| {
            (Tup2(auction, time.div_euclid(DAY)), price)
        });
        let totals = prices.aggregate_linear(|&price| {
            let [low, high] = [price < 10_000, price >= 1_000_000].map(i64::from);
            Tup5(1_i64, low, 1 - low - high, high, price)
        });
        let extremes = (prices.aggregate(Min))
            .join_index(&prices.aggregate(Max), |&key, &least, &most| {
                Some((key, Tup2(least, most)))
            });
        let all = totals.join_index(&extremes, |&key, &totals, &extremes| {
            Some((key, Tup2(totals, extremes)))
        });
        sum_up(
            &all,
            |Tup2(auction, day), Tup2(Tup5(count, low, middle, high, sum), Tup2(least, most))| {
                let day = DateTime::from_timestamp_micros(day * DAY).expect("it is a time");
                let row = Row::default()
                    .numbers([auction])
                    .texts([&day.date_naive().to_string()]);
                row.numbers([count, low, middle, high, least, most])
                    .average(sum, count)
                    .sum(sum)
            },
        );
        Ok(handle)
    })?;
    let feed = input.feed("bid", bids, |own| {
        (own.number(0), Tup2(own.micros(5), own.number(2)))
    })?;
    Ok((circuit, vec![feed]))
}

struct Ascending;

impl<T: Ord> CmpFunc<T> for Ascending {
    fn cmp(left: &T, right: &T) -> Ordering {
        left.cmp(right)
    }
}

pub(crate) fn q19(input: &Input) -> Ready {
    let (circuit, bids) = Runtime::init_circuit(WORKERS, |circuit| {
        let (bids, handle) =
            circuit.add_input_indexed_zset::<i64, Tup6<i64, i64, String, i64, String, String>>();
        let best = bids.topk_row_number_custom_order::<Ascending, _, _>(10, |place, bid| {
            Tup2(place, bid.clone())
        });
        sum_up(
            &best,
            |auction, Tup2(place, Tup6(price, time, extra, bidder, channel, url))| {
                let row = Row::default()
                    .numbers([auction, bidder, -price])
                    .texts([&channel, &url]);
                row.numbers([time]).texts([&extra]).numbers([place])
            },
        );
        Ok(handle)
    })?;
    let feed = input.feed("bid", bids, |own| {
        let (extra, channel, url) = (own.text(6), own.text(3), own.text(4));
        (
            own.number(0),
            Tup6(
                -own.number(2),
                own.micros(5),
                extra,
                own.number(1),
                channel,
                url,
            ),
        )
    })?;
    Ok((circuit, vec![feed]))
}
