//! The settings of a connection. One that could change an answer takes only the value that is true.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use sluicedb_expr::TimeZone;
use sluicedb_sql::{Planner, parse_duration};

use crate::serving::Guest;
use crate::{Error, ErrorKind, Result};

pub(crate) const READ_ONLY_BY_DEFAULT: &str = "default_transaction_read_only";
const TIME_ZONE: &str = "TimeZone";
const MOST_SETTINGS: usize = 200;
const MOST_VALUE_BYTES: usize = 4096;

#[derive(Clone, Copy)]
enum Rule {
    /// It can't be set.
    Fixed,
    /// It takes only the spellings of its default that start with one of these, but for case and
    /// punctuation.
    Only(&'static [&'static str]),
    /// It is kept for whoever asks, and changes nothing.
    Kept,
    Switch,
    /// A server keeps to it.
    Limit,
    Zone,
    Path,
}

const ON: Rule = Rule::Only(&["on", "true", "yes", "1"]);
const ISOLATION: Rule = Rule::Only(&["read", "repeatableread", "snapshot"]);

#[rustfmt::skip]
const KNOWN: [(&str, &str, Rule); 33] = [
    ("DateStyle", "ISO, MDY", Rule::Only(&["iso"])),
    ("IntervalStyle", "postgres", Rule::Only(&[])),
    (TIME_ZONE, "UTC", Rule::Zone),
    ("application_name", "", Rule::Kept),
    ("bytea_output", "hex", Rule::Only(&[])),
    ("check_function_bodies", "on", Rule::Kept),
    // A client that says SQL_ASCII asks for no conversion.
    ("client_encoding", "UTF8", Rule::Only(&["unicode", "sqlascii"])),
    ("client_min_messages", "notice", Rule::Kept),
    ("default_table_access_method", "heap", Rule::Only(&[])),
    ("default_transaction_isolation", "repeatable read", ISOLATION),
    (READ_ONLY_BY_DEFAULT, "off", Rule::Switch),
    ("extra_float_digits", "1", Rule::Only(&["2", "3"])),
    ("idle_in_transaction_session_timeout", "0", Rule::Limit),
    ("in_hot_standby", "off", Rule::Fixed),
    ("integer_datetimes", "on", Rule::Fixed),
    ("is_superuser", "on", Rule::Fixed),
    ("jit", "off", Rule::Kept),
    ("lc_collate", "C", Rule::Fixed),
    ("lock_timeout", "0", Rule::Kept),
    ("max_connections", "0", Rule::Fixed),
    ("max_identifier_length", "63", Rule::Fixed),
    ("max_index_keys", "32", Rule::Fixed),
    ("password_encryption", "scram-sha-256", Rule::Only(&[])),
    ("search_path", "public", Rule::Path),
    ("server_encoding", "UTF8", Rule::Fixed),
    ("server_version", concat!("15.0 (SluiceDB ", env!("CARGO_PKG_VERSION"), ")"), Rule::Fixed),
    ("server_version_num", "150000", Rule::Fixed),
    ("session_authorization", "root", Rule::Fixed),
    ("standard_conforming_strings", "on", ON),
    ("statement_timeout", "0", Rule::Limit),
    ("synchronous_commit", "on", ON),
    ("transaction_isolation", "repeatable read", ISOLATION),
    ("transaction_read_only", "off", Rule::Fixed),
];

/// All that a connection has set, and whose it is. A change makes a new one.
#[derive(Clone)]
pub struct Settings {
    /// It has the time zone.
    pub(crate) planner: Arc<Planner>,
    values: BTreeMap<String, String>,
    /// What `RESET` goes back to.
    defaults: Arc<BTreeMap<String, String>>,
    pub(crate) guest: Option<Arc<Guest>>,
}

fn known(name: &str) -> Result<(&str, &'static str, Rule)> {
    match KNOWN.iter().find(|own| own.0.eq_ignore_ascii_case(name)) {
        Some(&own) => Ok(own),
        None if name.contains('.') => Ok((name, "", Rule::Kept)),
        None => Err(unknown(name)),
    }
}

fn unknown(name: &str) -> Error {
    Error::invalid(format_args!(
        "unrecognized configuration parameter \"{name}\""
    ))
}

fn plain(text: &str) -> String {
    let kept = text.chars().filter(char::is_ascii_alphanumeric);
    kept.map(|own| own.to_ascii_lowercase()).collect()
}

fn is_public_first(path: &str) -> bool {
    let names = path.split(',').map(|name| name.trim().trim_matches('"'));
    let mut names = names.filter(|name| !matches!(*name, "$user" | "pg_catalog" | "pg_temp"));
    names.next() == Some("public") && names.next().is_none()
}

impl Settings {
    pub(crate) fn new(planner: Arc<Planner>) -> Self {
        Self {
            planner,
            values: BTreeMap::new(),
            defaults: Arc::default(),
            guest: None,
        }
    }

    /// `facts` are what the server says, and `wishes` what its client does. Both become defaults.
    pub(crate) fn for_guest(
        &self,
        guest: Guest,
        facts: &[(&str, String)],
        wishes: &[(String, String)],
    ) -> Result<Self> {
        let fact = |(name, value): &(&str, String)| ((*name).to_owned(), value.clone());
        let mut settings = Self {
            values: facts.iter().map(fact).collect(),
            guest: Some(Arc::new(guest)),
            ..self.clone()
        };
        for (name, value) in wishes {
            settings.set(&name.to_lowercase(), Some(value))?;
        }
        settings.defaults = Arc::new(settings.values.clone());
        Ok(settings)
    }

    /// The value of a setting, with its name as it is spelled.
    pub fn get<'a>(&'a self, name: &'a str) -> Result<(&'a str, &'a str)> {
        let (name, default, _) = known(name)?;
        match self.values.get(name) {
            Some(value) => Ok((name, value)),
            None if name.contains('.') => Err(unknown(name)),
            None => Ok((name, default)),
        }
    }

    /// Every setting with its value.
    pub fn all(&self) -> impl Iterator<Item = (&str, &str)> {
        let own = (self.values.keys().map(String::as_str)).filter(|name| name.contains('.'));
        let names = KNOWN.iter().map(|own| own.0).chain(own);
        names.filter_map(|name| self.get(name).ok())
    }

    /// The value of a timeout; none if it is off.
    pub fn limit(&self, name: &str) -> Option<Duration> {
        parse_duration(self.values.get(name)?).filter(|own| !own.is_zero())
    }

    /// The zone in which times are read and shown.
    pub fn time_zone(&self) -> TimeZone {
        self.planner.time_zone()
    }

    pub(crate) fn user(&self) -> Option<u32> {
        self.guest.as_ref().map(|guest| guest.user)
    }

    pub(crate) fn is_read_only_by_default(&self) -> bool {
        (self.values.get(READ_ONLY_BY_DEFAULT)).is_some_and(|value| value == "on")
    }

    pub(crate) fn reset_all(&mut self) -> Result<()> {
        self.values = BTreeMap::clone(&self.defaults);
        self.set(TIME_ZONE, None)
    }

    /// No value stands for its default.
    pub(crate) fn set(&mut self, name: &str, value: Option<&str>) -> Result<()> {
        let (name, built_in, rule) = known(name)?;
        let defaults = self.defaults.clone();
        let value = value.unwrap_or(defaults.get(name).map_or(built_in, String::as_str));
        let wrong = |wanted: &str| {
            Error::invalid(format_args!(
                "invalid value for parameter \"{name}\": it takes {wanted}"
            ))
        };
        let unsupported = || {
            let message = format!("a {name} other than '{built_in}' is not supported");
            Err(Error::new(ErrorKind::Unsupported, message))
        };
        if value.len() > MOST_VALUE_BYTES {
            return Err(wrong(&format!("at most {MOST_VALUE_BYTES} bytes")));
        } else if self.values.len() >= MOST_SETTINGS && !self.values.contains_key(name) {
            let message = format!("a connection can have at most {MOST_SETTINGS} settings");
            return Err(Error::new(ErrorKind::TooLarge, message));
        }
        let kept = match rule {
            Rule::Fixed => {
                let message = format_args!("parameter \"{name}\" cannot be changed");
                return Err(Error::invalid(message));
            }
            Rule::Only(others) => {
                let given = plain(value);
                let is_same = |other: &&str| given.starts_with(other) && !value.starts_with('-');
                match given == plain(built_in) || others.iter().any(is_same) {
                    true => built_in.to_owned(),
                    false => return unsupported(),
                }
            }
            Rule::Path if !is_public_first(value) => return unsupported(),
            Rule::Kept | Rule::Path => value.to_owned(),
            Rule::Switch => match plain(value).as_str() {
                "on" | "true" | "yes" | "1" => "on".to_owned(),
                "off" | "false" | "no" | "0" => "off".to_owned(),
                _ => return Err(wrong("on or off")),
            },
            Rule::Limit => match parse_duration(value) {
                None => return Err(wrong("a time such as '500ms', '30s' or '5min'")),
                Some(limit) if self.guest.is_none() && !limit.is_zero() => {
                    let message = format!("{name} is not supported outside a server");
                    return Err(Error::new(ErrorKind::Unsupported, message));
                }
                Some(limit) => Self::limit_text(limit),
            },
            Rule::Zone => {
                let zone: TimeZone = value.parse().map_err(Error::invalid)?;
                if zone != self.planner.time_zone() {
                    self.planner = Arc::new(self.planner.in_zone(zone));
                }
                zone.to_string()
            }
        };
        self.values.insert(name.to_owned(), kept);
        Ok(())
    }

    /// A timeout in the largest unit that holds it whole.
    pub fn limit_text(limit: Duration) -> String {
        let (millis, units) = (
            limit.as_millis(),
            [("h", 3_600_000), ("min", 60_000), ("s", 1000)],
        );
        match units.iter().find(|(_, size)| millis.is_multiple_of(*size)) {
            _ if millis == 0 => "0".to_owned(),
            Some((unit, size)) => format!("{}{unit}", millis / size),
            None => format!("{millis}ms"),
        }
    }
}
