use std::collections::VecDeque;
use std::mem;

/// Cuts SQL text into statements as it arrives.
///
/// A statement ends at a semicolon outside quotes and comments. Text may be pushed in pieces that
/// end anywhere, and each character is looked at once. Empty statements are passed over.
#[derive(Clone, Debug, Default)]
pub struct Script {
    complete: VecDeque<ScriptStatement>,
    /// The statement under way, from its first token on.
    current: ScriptStatement,
    state: State,
    /// Lines before the next character, and characters before it in its line.
    passed: (usize, usize),
    /// Whether `current` holds more than the start of a comment.
    has_tokens: bool,
    /// The opening of the dollar quote under way, such as `$tag$`.
    dollar_quote: String,
}

/// One statement of a [`Script`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ScriptStatement {
    text: String,
    line: usize,
    column: usize,
}

impl ScriptStatement {
    /// The statement, without the comments before it and the semicolon after it.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The line of the script on which it starts, from 1.
    pub fn line(&self) -> usize {
        self.line
    }

    /// The character of that line at which it starts, from 1.
    pub fn column(&self) -> usize {
        self.column
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum State {
    #[default]
    Between,
    Word,
    /// After an `E` that begins a word, and so may begin a string with escapes.
    LetterE,
    Dash,
    Slash,
    LineComment,
    BlockComment {
        depth: usize,
        previous: char,
    },
    /// A doubled quote needs no state: it reads as two quoted parts in a row.
    Quoted(char),
    EscapeString,
    Backslash,
    /// After a quote that ends a string with escapes, unless it is doubled.
    EscapeStringQuote,
    DollarTag,
    /// `matched` bytes of the closing quote have been seen.
    DollarQuoted {
        matched: usize,
    },
}

impl Script {
    /// An empty script.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds text at the end.
    pub fn push(&mut self, text: &str) {
        for character in text.chars() {
            self.read(character);
            self.passed = match character {
                '\n' => (self.passed.0 + 1, 0),
                _ => (self.passed.0, self.passed.1 + 1),
            };
        }
    }

    /// Takes the next statement whose semicolon has arrived.
    pub fn next_statement(&mut self) -> Option<ScriptStatement> {
        self.complete.pop_front()
    }

    /// Ends the text and takes the next statement. Once [`Self::next_statement`] has given all
    /// that it can, this is the last one, which has no semicolon.
    ///
    /// An unclosed quote or comment is part of that statement, so running it reports the fault.
    pub fn finish(&mut self) -> Option<ScriptStatement> {
        self.has_tokens = self.is_under_way();
        self.end_statement();
        self.state = State::Between;
        self.next_statement()
    }

    /// Whether nothing waits: no statement, no part of one, and no open comment.
    pub fn is_empty(&self) -> bool {
        self.complete.is_empty() && !self.is_under_way()
    }

    fn is_under_way(&self) -> bool {
        self.has_tokens || !matches!(self.state, State::Between | State::LineComment)
    }

    fn read(&mut self, character: char) {
        let inside = self.continue_token(character);
        if inside.is_none() {
            self.has_tokens |= matches!(self.state, State::Dash | State::Slash);
            if character == ';' {
                self.state = State::Between;
                return self.end_statement();
            }
            if !self.has_tokens {
                self.current.text.clear();
                self.current.line = self.passed.0 + 1;
                self.current.column = self.passed.1 + 1;
            }
        }
        self.state = inside.unwrap_or_else(|| self.begin_token(character));
        self.current.text.push(character);
    }

    /// The next state, if the character belongs to the token or comment under way.
    fn continue_token(&mut self, character: char) -> Option<State> {
        Some(match (self.state, character) {
            (State::LetterE, '\'') => State::EscapeString,
            (State::Word | State::LetterE, _) if is_word(character) || character == '$' => {
                State::Word
            }
            (State::Dash, '-') => State::LineComment,
            (State::Slash, '*') => State::BlockComment {
                depth: 1,
                previous: ' ',
            },
            (State::LineComment, '\n' | '\r') => State::Between,
            (State::BlockComment { depth, previous }, _) => {
                let (depth, previous) = match (previous, character) {
                    ('*', '/') if depth == 1 => return Some(State::Between),
                    ('*', '/') => (depth - 1, ' '),
                    ('/', '*') => (depth + 1, ' '),
                    _ => (depth, character),
                };
                State::BlockComment { depth, previous }
            }
            (State::Quoted(quote), _) if quote == character => State::Between,
            (State::EscapeString, '\\') => State::Backslash,
            (State::EscapeString, '\'') => State::EscapeStringQuote,
            (State::Backslash, _) | (State::EscapeStringQuote, '\'') => State::EscapeString,
            (State::LineComment | State::Quoted(_) | State::EscapeString, _) => self.state,
            (State::DollarTag, '$') => {
                self.dollar_quote.push('$');
                State::DollarQuoted { matched: 0 }
            }
            // `$1` is a parameter.
            (State::DollarTag, '0'..='9') if self.dollar_quote.len() == 1 => State::Between,
            (State::DollarTag, _) if is_word(character) => {
                self.dollar_quote.push(character);
                State::DollarTag
            }
            (State::DollarQuoted { matched }, _) => {
                // A tag holds no `$`, so a failed match can only start again at one.
                let matched = if self.dollar_quote[matched..].starts_with(character) {
                    matched + character.len_utf8()
                } else {
                    usize::from(character == '$')
                };
                if matched == self.dollar_quote.len() {
                    State::Between
                } else {
                    State::DollarQuoted { matched }
                }
            }
            _ => return None,
        })
    }

    fn begin_token(&mut self, character: char) -> State {
        let state = match character {
            '-' => return State::Dash,
            '/' => return State::Slash,
            _ if character.is_whitespace() => return State::Between,
            '\'' | '"' => State::Quoted(character),
            'e' | 'E' => State::LetterE,
            '$' => {
                self.dollar_quote = "$".to_owned();
                State::DollarTag
            }
            '0'..='9' => State::Between,
            _ if is_word(character) => State::Word,
            _ => State::Between,
        };
        self.has_tokens = true;
        state
    }

    fn end_statement(&mut self) {
        let mut statement = mem::take(&mut self.current);
        if mem::take(&mut self.has_tokens) {
            statement.text.truncate(statement.text.trim_end().len());
            self.complete.push_back(statement);
        }
    }
}

fn is_word(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_' || !character.is_ascii()
}
