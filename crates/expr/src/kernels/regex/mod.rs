//! Regular expressions. Matching takes time in proportion to the text, whatever the pattern.

mod syntax;

use std::cell::RefCell;
use std::rc::Rc;

use datafusion::arrow::array::ArrayRef;
use regex_automata::meta::Regex;
use regex_automata::util::captures::Captures;
use regex_automata::{Anchored, Input, Match, MatchKind};

use super::Call;
use super::string::grown;
use crate::coercion::Operand;
use crate::function::Function;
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
    translated: syntax::Translated,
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
            translated,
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
        self.translated.check_extent()?;
        let Some(found) = self.first.search(&Input::new(text).range(from..)) else {
            return Ok(None);
        };
        let there = Input::new(text)
            .range(found.start()..)
            .anchored(Anchored::Yes);
        // The longest match is slow to tell its groups, and mostly the same as the first.
        let is_longer = |own: &&Regex| {
            own.search_half(&there)
                .is_some_and(|end| end.offset() > found.end())
        };
        let regex = self
            .longest
            .as_ref()
            .filter(is_longer)
            .unwrap_or(&self.first);
        let mut groups = regex.create_captures();
        regex.search_captures(&there, &mut groups);
        Ok(Some(groups))
    }
}

fn flags_place(function: RegexFunction) -> usize {
    if function == Replace { 3 } else { 2 }
}

/// Whether case is ignored, and whether all matches are wanted.
fn read_flags(function: RegexFunction, flags: &str) -> Result<(bool, bool)> {
    let (mut ignores_case, mut is_global) = (function == MatchesAnyCase, false);
    for flag in flags.chars() {
        match flag {
            'i' | 'c' => ignores_case = flag == 'i',
            'g' if function == Replace => is_global = true,
            'g' => {
                let name = Function::Regex(function).name();
                return Err(Error::new(format!(
                    "{name}() does not support the \"global\" option"
                )));
            }
            _ => return Err(syntax::refused(format_args!("the flag \"{flag}\""))),
        }
    }
    Ok((ignores_case, is_global))
}

/// Refuses what is not supported while planning, so that no view is made of it. What is wrong in
/// PostgreSQL too fails as it does there, for the rows that reach it.
pub(crate) fn check_literals(function: RegexFunction, operands: &[Operand]) -> Result<()> {
    let literal = |place: usize| operands.get(place).and_then(|own| own.text()).unwrap_or("");
    let checked = read_flags(function, literal(flags_place(function))).and_then(|_| {
        let translated = syntax::translate(literal(1))?;
        match function {
            Matches | MatchesAnyCase => Ok(()),
            Split => translated.check_extent(),
            Replace if !names_group(literal(2)) => translated.check_extent(),
            _ => translated.check_extent().and(translated.check_groups()),
        }
    });
    match checked {
        Err(refusal @ Error::Unsupported(_)) => Err(refusal),
        _ => Ok(()),
    }
}

pub(super) fn compute(function: RegexFunction, call: &Call) -> Result<ArrayRef> {
    let (text, pattern) = (call.values[0].texts(), call.values[1].texts());
    let flags = call.values.get(flags_place(function));
    let flags = flags.map(|flags| flags.texts());
    // The pattern of a row, and whether it is for all matches.
    let compile = |row| -> Result<_> {
        let (ignores_case, is_global) =
            read_flags(function, flags.as_ref().map_or("", |flags| flags(row)))?;
        Ok((Compiled::remembered(pattern(row), ignores_case)?, is_global))
    };
    let find = |row| {
        let (regex, _) = compile(row)?;
        regex.translated.check_groups()?;
        regex.find(text(row), 0)
    };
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
        Split => {
            call.text_arrays(|row, out| split(&compile(row)?.0, text(row), out).map(|()| true))
        }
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

fn names_group(replacement: &str) -> bool {
    let mut escaped = replacement.split('\\').skip(1);
    escaped.any(|rest| matches!(rest.chars().next(), Some('1'..='9')))
}

fn replace(
    regex: &Compiled,
    text: &str,
    replacement: &str,
    is_global: bool,
    out: &mut String,
) -> Result<()> {
    if names_group(replacement) {
        regex.translated.check_groups()?;
    }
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
        from = next_start(text, whole).filter(|_| is_global);
    }
    out.push_str(&text[copied..]);
    Ok(())
}

/// A match of nothing splits only between two characters that no other match touches.
fn split<'t>(regex: &Compiled, text: &'t str, parts: &mut Vec<Option<&'t str>>) -> Result<()> {
    let (mut copied, mut from) = (0, Some(0));
    while let Some(at) = from
        && let Some(found) = regex.find(text, at)?.and_then(|groups| groups.get_match())
    {
        if found.start() < text.len() && found.end() > copied {
            parts.push(Some(&text[copied..found.start()]));
            copied = found.end();
        }
        from = next_start(text, found);
    }
    parts.push(Some(&text[copied..]));
    Ok(())
}

/// Where to look for the next match.
fn next_start(text: &str, found: Match) -> Option<usize> {
    match found.is_empty() {
        true => Some(found.end() + text[found.end()..].chars().next()?.len_utf8()),
        false => Some(found.end()),
    }
}
