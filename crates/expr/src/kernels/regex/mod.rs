//! Regular expressions. Matching takes time in proportion to the text, whatever the pattern.

mod syntax;

use std::cell::RefCell;
use std::rc::Rc;

use datafusion::arrow::array::ArrayRef;
use regex_automata::meta::Regex;
use regex_automata::util::captures::Captures;
use regex_automata::{Anchored, Input, MatchKind};

use super::Call;
use super::string::grown;
use crate::function::RegexFunction::{self, *};
use crate::{Error, Result};

const PATTERN_BYTES_MAX: usize = 32 << 10;
const COMPILED_BYTES_MAX: usize = 10 << 20;
/// Compiling takes far longer than matching a small batch.
const REMEMBERED_MAX: usize = 16;

struct Compiled {
    source: String,
    ignores_case: bool,
    /// Finds where the first match starts.
    first: Regex,
    /// Finds the longest match from there, which PostgreSQL takes unless the pattern is lazy.
    longest: Option<Regex>,
    /// PostgreSQL's rules for a pattern that is both greedy and lazy are its own.
    is_mixed: bool,
}

impl Compiled {
    fn new(source: &str, ignores_case: bool) -> Result<Self> {
        let too_complex = || syntax::invalid("regular expression is too complex");
        if source.len() > PATTERN_BYTES_MAX {
            return Err(too_complex());
        }
        let translated = syntax::translate(source)?;
        let pattern = [if ignores_case { "(?i)" } else { "" }, &translated.pattern].concat();
        let build = |kind| {
            let config = Regex::config().match_kind(kind);
            let config = config.nfa_size_limit(Some(COMPILED_BYTES_MAX));
            let built = Regex::builder().configure(config).build(&pattern);
            built.map_err(|_| too_complex())
        };
        let longest = translated.is_greedy.then(|| build(MatchKind::All));
        Ok(Self {
            source: source.to_owned(),
            ignores_case,
            first: build(MatchKind::LeftmostFirst)?,
            longest: longest.transpose()?,
            is_mixed: translated.is_greedy && translated.is_lazy,
        })
    }

    fn remembered(source: &str, ignores_case: bool) -> Result<Rc<Self>> {
        thread_local!(static RECENT: RefCell<Vec<Rc<Compiled>>> = RefCell::default());
        RECENT.with_borrow_mut(|recent| {
            let is_it = |own: &Rc<Self>| own.source == source && own.ignores_case == ignores_case;
            match recent.iter().position(is_it) {
                Some(place) => recent[..=place].rotate_right(1),
                None => recent.insert(0, Rc::new(Self::new(source, ignores_case)?)),
            }
            recent.truncate(REMEMBERED_MAX);
            Ok(recent[0].clone())
        })
    }

    /// The first match that starts at `from` or later.
    fn find(&self, text: &str, from: usize) -> Result<Option<Captures>> {
        if self.is_mixed {
            return Err(syntax::refused(
                "a lazy quantifier beside a greedy one or |",
            ));
        }
        let Some(found) = self.first.search(&Input::new(text).range(from..)) else {
            return Ok(None);
        };
        let regex = self.longest.as_ref().unwrap_or(&self.first);
        let mut groups = regex.create_captures();
        let there = Input::new(text)
            .range(found.start()..)
            .anchored(Anchored::Yes);
        regex.search_captures(&there, &mut groups);
        Ok(Some(groups))
    }
}

pub(super) fn compute(function: RegexFunction, call: &Call) -> Result<ArrayRef> {
    let (text, pattern) = (call.values[0].texts(), call.values[1].texts());
    let flags = call.values.get(if function == Replace { 3 } else { 2 });
    let flags = flags.map(|flags| flags.texts());
    // The pattern of a row, and whether it is for all matches.
    let compile = |row| {
        let (mut ignores_case, mut is_global) = (function == MatchesAnyCase, false);
        for flag in flags.as_ref().map_or("", |flags| flags(row)).chars() {
            match flag {
                'i' | 'c' => ignores_case = flag == 'i',
                'g' if function == Replace => is_global = true,
                'g' => {
                    return Err(Error::new(
                        "regexp_match() does not support the \"global\" option",
                    ));
                }
                _ => return Err(syntax::refused(format_args!("the flag \"{flag}\""))),
            }
        }
        Ok((Compiled::remembered(pattern(row), ignores_case)?, is_global))
    };
    let find = |row| compile(row)?.0.find(text(row), 0);
    match function {
        Matches | MatchesAnyCase => {
            call.booleans(|row| Ok(compile(row)?.0.first.is_match(text(row))))
        }
        Groups => call.text_arrays(|row, out| {
            let found = find(row)?;
            out.extend(found.iter().flat_map(|groups| reported(groups, text(row))));
            Ok(found.is_some())
        }),
        Substring => call.optional_texts(|row, out| {
            let part = find(row)?.and_then(|groups| reported(&groups, text(row)).next()?);
            out.extend(part);
            Ok(part.is_some())
        }),
        Replace => {
            let replacement = call.values[2].texts();
            call.texts(|row, out| {
                let (regex, is_global) = compile(row)?;
                replace(&regex, text(row), replacement(row), is_global, out)
            })
        }
    }
}

/// The text of each group, or the whole match if the pattern has no groups.
fn reported<'t>(groups: &Captures, text: &'t str) -> impl Iterator<Item = Option<&'t str>> {
    let spans = groups.iter().skip(usize::from(groups.group_len() > 1));
    spans.map(move |span| Some(&text[span?.range()]))
}

fn replace(
    regex: &Compiled,
    text: &str,
    replacement: &str,
    is_global: bool,
    out: &mut String,
) -> Result<()> {
    let (start, mut copied, mut from) = (out.len(), 0, Some(0));
    while let Some(at) = from
        && let Some(groups) = regex.find(text, at)?
        && let Some(whole) = groups.get_match()
    {
        out.push_str(&text[copied..whole.start()]);
        let mut characters = replacement.chars().peekable();
        while let Some(character) = characters.next() {
            let is_escape =
                |next: &char| character == '\\' && matches!(next, '1'..='9' | '&' | '\\');
            match characters.next_if(is_escape) {
                None | Some('\\') => out.push(character),
                Some(name) => {
                    let span = groups.get_group(name.to_digit(10).unwrap_or(0) as usize);
                    out.extend(span.map(|span| &text[span.range()]));
                }
            }
            grown(1, out.len() - start)?;
        }
        copied = whole.end();
        from = match whole.is_empty() {
            _ if !is_global => None,
            true => text[copied..]
                .chars()
                .next()
                .map(|next| copied + next.len_utf8()),
            false => Some(copied),
        };
    }
    out.push_str(&text[copied..]);
    Ok(())
}
