//! The flags that choose rows.

use clap::{Args, value_parser};
use sluicedb_pipe::{Filter, Until, filter};
use sluicedb_xlog::{RowType, VClock};

/// A row must pass every flag. Those that `tarantoolctl cat` has too mean what they do there.
#[derive(Args, Debug)]
#[command(next_help_heading = "Filters")]
pub(super) struct FilterFlags {
    /// Only rows with this LSN or a higher one
    #[arg(long, value_name = "LSN")]
    from: Option<u64>,

    /// Only rows with an LSN below this one
    #[arg(long, value_name = "LSN")]
    to: Option<u64>,

    /// Only rows that change this space; may be repeated
    #[arg(long = "space", value_name = "ID", value_delimiter = ',')]
    spaces: Vec<u32>,

    /// Only rows from this replica, or local rows for 0; may be repeated
    #[arg(long = "replica", value_name = "ID", value_delimiter = ',')]
    #[arg(value_parser = value_parser!(u32).range(..i64::from(VClock::REPLICAS)))]
    replicas: Vec<u32>,

    /// Also rows of system spaces, whose ids are below 512
    #[arg(long)]
    show_system: bool,

    /// Only rows of this type, such as insert or confirm; may be repeated
    #[arg(long = "type", value_name = "TYPE", value_delimiter = ',', value_parser = row_type)]
    types: Vec<RowType>,

    /// Only rows from this time on, or after this vclock
    #[arg(long, value_name = "TIME|VCLOCK")]
    since: Option<Until>,

    /// Only rows up to and including this point: '{1: 120}', or a time in UTC unless it has a zone
    #[arg(long, value_name = "TIME|VCLOCK")]
    until: Option<Until>,
}

impl FilterFlags {
    /// The rows that a listing shows. With no flag, those are all but the rows of system spaces.
    pub(super) fn listing_filter(&self) -> Box<dyn Filter> {
        let mut tests = Vec::new();
        tests.extend(self.from.map(|lsn| filter::lsns(lsn..).boxed()));
        tests.extend(self.to.map(|lsn| filter::lsns(..lsn).boxed()));
        if !self.replicas.is_empty() {
            tests.push(filter::replicas(self.replicas.clone()).boxed());
        }
        if !self.types.is_empty() {
            tests.push(filter::types(self.types.clone()).boxed());
        }
        tests.extend(self.since.clone().map(|point| filter::since(point).boxed()));
        tests.extend(self.until.clone().map(|point| filter::until(point).boxed()));
        if !self.spaces.is_empty() {
            tests.push(filter::spaces(self.spaces.clone()).boxed());
        } else if !self.show_system {
            tests.push(filter::system().not().boxed());
        }
        let all = tests.into_iter().reduce(|all, test| all.and(test).boxed());
        all.unwrap_or_else(|| filter::all().boxed())
    }
}

fn row_type(text: &str) -> Result<RowType, String> {
    let named = || (0..=u8::MAX.into()).filter_map(|code| Some((code, RowType(code).name()?)));
    // A listing spells the types of vinyl's files without the underscore.
    let plain = |name: &str| name.replace('_', "").to_lowercase();
    let found = named().find(|(_, name)| plain(name) == plain(text));
    let code = found.map(|(code, _)| code).or(text.parse().ok());
    code.map(RowType).ok_or_else(|| {
        let names: Vec<_> = named().map(|(_, name)| name.to_lowercase()).collect();
        format!("expected a number or one of {}", names.join(", "))
    })
}
