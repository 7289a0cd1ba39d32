//! Turns one of PostgreSQL's regular expressions into the `regex` crate's syntax.
//!
//! Every character is either known here or written out as a literal, so the engine never gets to
//! read something in a way of its own.

use crate::{Error, Result};

const REPEATS_MAX: u32 = 255;
const WORD: &str = r"\p{Alphabetic}\p{Nd}_";
/// Spaces that don't break a line are not spaces to PostgreSQL.
const SPACE: &str = r"[\s--[\x{85}\x{a0}\x{2007}\x{202f}]]";

#[derive(Default)]
pub(super) struct Translated {
    pub(super) pattern: String,
    /// Whether it has an alternation, or a quantifier that takes as much as it can.
    pub(super) is_greedy: bool,
    /// Whether it has a quantifier that takes as little as it can.
    is_lazy: bool,
    /// Whether a capturing group can match more than once.
    repeats_group: bool,
}

impl Translated {
    /// PostgreSQL divides a text among the repeats in a way of its own.
    pub(super) fn check_groups(&self) -> Result<()> {
        match self.repeats_group {
            true => Err(refused("taking the text of a repeated group")),
            false => Ok(()),
        }
    }

    /// Which match PostgreSQL takes of a pattern that is both greedy and lazy is a rule of its own.
    pub(super) fn check_extent(&self) -> Result<()> {
        match self.is_greedy && self.is_lazy {
            true => Err(refused("a lazy quantifier beside a greedy one or |")),
            false => Ok(()),
        }
    }
}

enum Item {
    Character(char),
    /// Anything else that a quantifier may follow.
    Operand(String),
    /// An assertion or a piece of structure, which none may follow.
    Mark(&'static str),
}

pub(super) fn invalid(why: impl std::fmt::Display) -> Error {
    Error::new(format!("invalid regular expression: {why}"))
}

pub(super) fn refused(what: impl std::fmt::Display) -> Error {
    Error::unsupported(format_args!("{what} in a regular expression"))
}

pub(super) fn translate(pattern: &str) -> Result<Translated> {
    let mut reader = Reader {
        rest: pattern,
        out: Translated::default(),
    };
    if reader.eat("(?i)") {
        reader.out.pattern += "(?i)";
    } else if reader.eat("***") {
        return Err(refused("a prefix of ***"));
    }
    reader.read().map(|()| reader.out)
}

struct Reader<'a> {
    rest: &'a str,
    out: Translated,
}

impl Reader<'_> {
    fn eat(&mut self, start: &str) -> bool {
        self.rest
            .strip_prefix(start)
            .map(|rest| self.rest = rest)
            .is_some()
    }

    fn next(&mut self) -> Option<char> {
        let character = self.rest.chars().next()?;
        self.rest = &self.rest[character.len_utf8()..];
        Some(character)
    }

    fn read(&mut self) -> Result<()> {
        // For each open group, how many capturing groups came before it.
        let (mut open_groups, mut captures) = (Vec::new(), 0);
        let (mut has_operand, mut operand_captures) = (false, false);
        let unbalanced = || invalid("parentheses () not balanced");
        while let Some(character) = self.next() {
            let is_bound = character == '{' && self.rest.starts_with(|c: char| c.is_ascii_digit());
            let follows_capture = std::mem::take(&mut operand_captures);
            let item = match character {
                _ if is_bound || matches!(character, '*' | '+' | '?') => {
                    if !std::mem::take(&mut has_operand) {
                        return Err(invalid("quantifier operand invalid"));
                    }
                    self.out.repeats_group |= follows_capture && character != '?';
                    self.quantifier(character)?;
                    continue;
                }
                '(' => {
                    let opening = self.group()?;
                    open_groups.push(captures);
                    captures += usize::from(opening == "(");
                    Item::Mark(opening)
                }
                ')' => {
                    operand_captures = open_groups.pop().ok_or_else(unbalanced)? < captures;
                    Item::Operand(")".to_owned())
                }
                '|' => {
                    self.out.is_greedy = true;
                    Item::Mark("|")
                }
                '^' => Item::Mark("^"),
                '$' => Item::Mark("$"),
                '.' => Item::Operand("(?s:.)".to_owned()),
                '[' => Item::Operand(self.brackets()?),
                '\\' => self.escape()?,
                other => Item::Character(other),
            };
            has_operand = !matches!(item, Item::Mark(_));
            write(&item, &mut self.out.pattern);
        }
        if !open_groups.is_empty() {
            return Err(unbalanced());
        }
        Ok(())
    }

    fn group(&mut self) -> Result<&'static str> {
        if self.eat("?:") {
            Ok("(?:")
        } else if ["?=", "?!", "?<=", "?<!"]
            .iter()
            .any(|start| self.eat(start))
        {
            Err(refused("a lookahead or lookbehind"))
        } else if self.eat("?") {
            Err(refused("an option or comment other than a leading (?i)"))
        } else {
            Ok("(")
        }
    }

    fn quantifier(&mut self, first: char) -> Result<()> {
        self.out.pattern.push(first);
        if first == '{' {
            let bound;
            (bound, self.rest) =
                (self.rest.split_once('}')).ok_or_else(|| invalid("braces {} not balanced"))?;
            let count = |digits: &str| {
                let count = digits.parse().ok().filter(|_| !digits.starts_with('+'));
                count.filter(|&count: &u32| count <= REPEATS_MAX)
            };
            let (least, most) = bound.split_once(',').unwrap_or((bound, bound));
            let most = if most.is_empty() {
                Some(REPEATS_MAX)
            } else {
                count(most)
            };
            if count(least)
                .zip(most)
                .is_none_or(|(least, most)| least > most)
            {
                return Err(invalid("invalid repetition count(s)"));
            }
            self.out.pattern.extend([bound, "}"]);
            // A fixed count has no preference.
            if !bound.contains(',') {
                self.eat("?");
                return Ok(());
            }
        }
        if self.eat("?") {
            self.out.pattern.push('?');
            self.out.is_lazy = true;
        } else {
            self.out.is_greedy = true;
        }
        Ok(())
    }

    fn escape(&mut self) -> Result<Item> {
        let invalid_escape = || invalid("invalid escape \\ sequence");
        let letter = self.next().ok_or_else(invalid_escape)?;
        let class = |members: &str| {
            let negation = if letter.is_uppercase() { "^" } else { "" };
            Item::Operand(format!("[{negation}{members}]"))
        };
        Ok(match letter {
            'd' | 'D' => class("0-9"),
            's' | 'S' => class(SPACE),
            'w' | 'W' => class(WORD),
            'A' => Item::Mark(r"\A"),
            'Z' => Item::Mark(r"\z"),
            'm' => Item::Mark(r"\b{start}"),
            'M' => Item::Mark(r"\b{end}"),
            'y' => Item::Mark(r"\b"),
            'Y' => Item::Mark(r"\B"),
            'a' => Item::Character('\x07'),
            'b' => Item::Character('\x08'),
            'B' => Item::Character('\\'),
            'e' => Item::Character('\x1b'),
            'f' => Item::Character('\x0c'),
            'n' => Item::Character('\n'),
            'r' => Item::Character('\r'),
            't' => Item::Character('\t'),
            'v' => Item::Character('\x0b'),
            'u' | 'U' | 'x' => {
                let available = self.rest.bytes().take_while(u8::is_ascii_hexdigit).count();
                let length = match letter {
                    'u' => 4,
                    'U' => 8,
                    _ => available,
                };
                let digits = self.rest[..available]
                    .get(..length)
                    .ok_or_else(invalid_escape)?;
                self.rest = &self.rest[length..];
                let code = u32::from_str_radix(digits, 16).ok();
                Item::Character(code.and_then(char::from_u32).ok_or_else(invalid_escape)?)
            }
            '1'..='9' => return Err(refused("a back reference")),
            '0' => return Err(refused("an octal escape")),
            'c' => Item::Character((self.next().ok_or_else(invalid_escape)? as u8 & 31).into()),
            other if other.is_ascii_alphanumeric() => return Err(invalid_escape()),
            other => Item::Character(other),
        })
    }

    fn brackets(&mut self) -> Result<String> {
        let mut class = if self.eat("^") { "[^" } else { "[" }.to_owned();
        let at_range = |rest: &str| rest.starts_with('-') && !rest.starts_with("-]");
        loop {
            let first = self.member()?;
            write(&first, &mut class);
            if at_range(self.rest) {
                self.eat("-");
                let last = self.member()?;
                let is_range =
                    matches!((&first, &last), (Item::Character(a), Item::Character(b)) if a <= b);
                if !is_range || at_range(self.rest) {
                    return Err(invalid("invalid character range"));
                }
                class.push('-');
                write(&last, &mut class);
            }
            if self.eat("]") {
                return Ok(class + "]");
            }
        }
    }

    fn member(&mut self) -> Result<Item> {
        let unbalanced = || invalid("brackets [] not balanced");
        if self.eat("[.") || self.eat("[=") {
            return Err(refused("a collating element"));
        }
        if self.eat("[:") {
            let name;
            (name, self.rest) = self.rest.split_once(":]").ok_or_else(unbalanced)?;
            let members = match name {
                "alpha" => r"\p{Alphabetic}",
                "alnum" => r"\p{Alphabetic}\p{Nd}",
                "upper" => r"\p{Uppercase}",
                "lower" => r"\p{Lowercase}",
                "punct" => r"\p{P}\p{S}",
                "digit" => "0-9",
                "xdigit" => "0-9a-fA-F",
                "ascii" => r"\x00-\x7f",
                "blank" => r" \t",
                "space" => SPACE,
                "word" => WORD,
                _ => return Err(refused(format_args!("the class [:{name}:]"))),
            };
            return Ok(Item::Operand(format!("[{members}]")));
        }
        match self.next().ok_or_else(unbalanced)? {
            '\\' => match self.escape()? {
                Item::Mark(_) => Err(invalid("invalid escape \\ sequence")),
                item => Ok(item),
            },
            other => Ok(Item::Character(other)),
        }
    }
}

fn write(item: &Item, out: &mut String) {
    match item {
        Item::Character(plain) if plain.is_alphanumeric() => out.push(*plain),
        Item::Character(other) => out.push_str(&format!(r"\x{{{:x}}}", u32::from(*other))),
        Item::Operand(text) => out.push_str(text),
        Item::Mark(text) => out.push_str(text),
    }
}
