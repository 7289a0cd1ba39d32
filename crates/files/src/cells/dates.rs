//! Dates and times in other spellings than ISO's.

use serde::{Deserialize, Serialize};

use super::{Misfit, Spelling};

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
const WEEKDAYS: [&str; 7] = [
    "monday",
    "tuesday",
    "wednesday",
    "thursday",
    "friday",
    "saturday",
    "sunday",
];
/// A year of two digits lies from this one to 99 years later.
const FIRST_SHORT_YEAR: u32 = 1970;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum DateOrder {
    Dmy,
    Mdy,
    Ymd,
}

#[derive(Clone, Copy)]
enum Part {
    /// With the number of its digits.
    Number(u32, usize),
    Month(u32),
}

/// Three parts, whether points stand between them, and what follows.
fn split(text: &str) -> Option<([Part; 3], bool, &str)> {
    let is_mark = |own: char| matches!(own, '/' | '-' | '.' | ',') || own.is_whitespace();
    let starts =
        |full: &str, word: &str| word.len() >= 3 && full.starts_with(&word.to_ascii_lowercase());
    let (mut rest, mut parts) = (text, Vec::new());
    while parts.len() < 3 {
        let is_number = rest.starts_with(|own: char| own.is_ascii_digit());
        let is_alike = |own: &u8| {
            if is_number {
                own.is_ascii_digit()
            } else {
                own.is_ascii_alphabetic()
            }
        };
        let word;
        (word, rest) = rest.split_at(rest.bytes().take_while(is_alike).count());
        if is_number {
            parts.push(Part::Number(word.parse().ok()?, word.len()));
            let ordinal = ["st", "nd", "rd", "th"]
                .iter()
                .find_map(|own| rest.strip_prefix(own));
            rest = ordinal.unwrap_or(rest);
        } else if let Some(month) = MONTHS.iter().position(|own| starts(own, word)) {
            parts.push(Part::Month(month as u32 + 1));
        } else if !parts.is_empty() || !WEEKDAYS.iter().any(|own| starts(own, word)) {
            return None;
        }
        if parts.len() < 3 {
            rest = rest.trim_start_matches(is_mark);
        }
    }
    let has_points = text[..text.len() - rest.len()].matches('.').count() == 2;
    Some((parts.try_into().ok()?, has_points, rest))
}

/// The order that a date must have been written in, if only one fits.
pub(super) fn order_shown(text: &str) -> Option<DateOrder> {
    match split(text)?.0 {
        [
            Part::Number(13..=31, _),
            Part::Number(1..=12, _),
            Part::Number(_, 4),
        ] => Some(DateOrder::Dmy),
        [
            Part::Number(1..=12, _),
            Part::Number(13..=31, _),
            Part::Number(_, 4),
        ] => Some(DateOrder::Mdy),
        _ => None,
    }
}

/// Whether two neighbours among the parts can be a day and a month.
fn is_possible(parts: [Part; 3]) -> bool {
    let [a, b, c] = parts.map(|(Part::Number(own, _) | Part::Month(own))| own);
    let is_date = |(day, month): (u32, u32)| (1..=31).contains(&day) && (1..=12).contains(&month);
    [(a, b), (b, a), (c, b)].into_iter().any(is_date)
}

/// A date, perhaps with a time, as ISO spells it. None if the text is no date.
pub(crate) fn iso_moment(text: &str, spelling: &Spelling) -> Result<Option<String>, Misfit> {
    use Part::{Month, Number};
    if text.len() == 8 && text.bytes().all(|own| own.is_ascii_digit()) {
        return Ok(Some(format!(
            "{}-{}-{}",
            &text[..4],
            &text[4..6],
            &text[6..]
        )));
    }
    let Some((parts, has_points, rest)) = split(text) else {
        return Ok(None);
    };
    let time = rest.trim_start_matches(|own: char| own == ',' || own == 'T' || own.is_whitespace());
    let time = time.strip_prefix("at ").unwrap_or(time);
    let ambiguous = |what: &str, orders: &str| {
        // Addresses and telephone numbers start as dates do.
        if !is_possible(parts) || !time.is_empty() && iso_time(time).is_none() {
            return Ok(None);
        }
        Err(Misfit::Ambiguous(format!(
            "\"{text}\" is ambiguous: {what}; set date_order = {orders}"
        )))
    };
    let given = spelling.date_order.filter(|_| spelling.takes_short_years);
    let in_full = |short: u32| FIRST_SHORT_YEAR + (short + 100 - FIRST_SHORT_YEAR % 100) % 100;
    let (year, month, day) = match (parts, given) {
        (
            [
                Number(year, 4),
                Number(month, ..=2) | Month(month),
                Number(day, ..=2),
            ],
            _,
        )
        | ([Number(day, ..=2), Month(month), Number(year, 4)], _)
        | ([Month(month), Number(day, ..=2), Number(year, 4)], _) => (year, month, day),
        ([Number(first, ..=2), Number(second, ..=2), Number(year, 4)], _) => {
            // Nobody who writes points puts the month first.
            match spelling
                .date_order
                .or(order_shown(text))
                .or(has_points.then_some(DateOrder::Dmy))
            {
                Some(DateOrder::Dmy) => (year, second, first),
                Some(DateOrder::Mdy) => (year, first, second),
                _ if first == second => (year, first, first),
                _ => return ambiguous("the day or the month may come first", "'dmy' or 'mdy'"),
            }
        }
        (
            [
                Number(year, 2),
                Number(month, ..=2) | Month(month),
                Number(day, ..=2),
            ],
            Some(DateOrder::Ymd),
        )
        | ([Number(day, ..=2), Number(month, ..=2), Number(year, 2)], Some(DateOrder::Dmy))
        | ([Number(day, ..=2), Month(month), Number(year, 2)], Some(_))
        | ([Number(month, ..=2), Number(day, ..=2), Number(year, 2)], Some(DateOrder::Mdy))
        | ([Month(month), Number(day, ..=2), Number(year, 2)], Some(_)) => {
            (in_full(year), month, day)
        }
        (
            [
                Number(_, ..=2) | Month(_),
                Number(_, ..=2) | Month(_),
                Number(_, 2),
            ],
            None,
        ) => {
            return ambiguous("its year has two digits", "'dmy', 'mdy' or 'ymd'");
        }
        _ => return Ok(None),
    };
    let time = iso_time(time).unwrap_or_else(|| time.to_owned());
    Ok(Some(
        format!("{year:04}-{month:02}-{day:02} {time}")
            .trim_end()
            .to_owned(),
    ))
}

/// A time of day, and any zone after it, without AM, PM or a decimal comma.
pub(super) fn iso_time(text: &str) -> Option<String> {
    let end = text.find(|own: char| !own.is_ascii_digit() && !matches!(own, ':' | '.' | ','));
    let (clock, rest) = text.split_at(end.unwrap_or(text.len()));
    let (hours, minutes) = clock.split_once(':').unwrap_or((clock, "00"));
    let (mut hours, rest): (u32, &str) = (hours.parse().ok()?, rest.trim_start());
    let (word, after) = rest.split_once(' ').unwrap_or((rest, ""));
    let zone = match &*word.to_ascii_lowercase().replace('.', "") {
        half @ ("am" | "pm") if (1..=12).contains(&hours) => {
            hours = hours % 12 + if half == "pm" { 12 } else { 0 };
            after
        }
        _ if clock.contains(':') => rest,
        _ => return None,
    };
    Some(
        format!("{hours:02}:{} {zone}", minutes.replace(',', "."))
            .trim_end()
            .to_owned(),
    )
}
