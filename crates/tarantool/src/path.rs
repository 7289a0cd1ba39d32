//! Tarantool's JSON paths, such as `a.b[2]` or `[3]["k"]`.

/// One step into an array or a map.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Step<'a> {
    /// A position in an array, from 0. In a map it finds the integer key that is one higher.
    Index(u32),
    Key(&'a [u8]),
    /// `[*]`: every element, in a multikey index.
    Each,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct BadPath;

/// The steps of a path. It ends after the first error.
#[derive(Clone)]
pub(crate) struct Steps<'a> {
    rest: &'a str,
    at_start: bool,
}

impl<'a> Steps<'a> {
    pub(crate) fn new(path: &'a str) -> Self {
        Self {
            rest: path,
            at_start: true,
        }
    }

    fn split(&self) -> Option<(Step<'a>, &'a str)> {
        if let Some(inner) = self.rest.strip_prefix('[') {
            let (step, rest) = bracketed(inner)?;
            return Some((step, rest.strip_prefix(']')?));
        }
        let name = (self.rest.strip_prefix('.')).or(self.at_start.then_some(self.rest))?;
        let end = name.find(|symbol: char| !symbol.is_alphanumeric() && symbol != '_');
        let (name, rest) = name.split_at(end.unwrap_or(name.len()));
        name.starts_with(|symbol: char| symbol.is_alphabetic() || symbol == '_')
            .then_some((Step::Key(name.as_bytes()), rest))
    }
}

fn bracketed(text: &str) -> Option<(Step<'_>, &str)> {
    match text.chars().next()? {
        '*' => Some((Step::Each, &text[1..])),
        quote @ ('"' | '\'') => {
            let (key, rest) = text[1..].split_once(quote)?;
            (!key.is_empty()).then_some((Step::Key(key.as_bytes()), rest))
        }
        _ => {
            let (digits, rest) = text.split_at(text.find(|symbol: char| !symbol.is_ascii_digit())?);
            let index = digits.parse::<u32>().ok()?.checked_sub(1)?;
            Some((Step::Index(index), rest))
        }
    }
}

impl<'a> Iterator for Steps<'a> {
    type Item = Result<Step<'a>, BadPath>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        if self.rest.is_empty() {
            return None;
        }
        let split = self.split();
        self.at_start = false;
        self.rest = split.map_or("", |(_, rest)| rest);
        Some(split.map(|(step, _)| step).ok_or(BadPath))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_every_kind_of_step() {
        let steps: Result<Vec<_>, _> = Steps::new("é1._b[2]['x.y'][\"'\"][*]").collect();
        let key = |text: &'static str| Step::Key(text.as_bytes());
        let expected = [
            key("é1"),
            key("_b"),
            Step::Index(1),
            key("x.y"),
            key("'"),
            Step::Each,
        ];
        assert_eq!(steps.unwrap(), expected);
    }

    #[test]
    fn refuses_what_tarantool_refuses() {
        for path in [
            "[0]", "[-1]", "[1", "[", "a.", "a..b", "[1]b", "1a", "['']", "['a]", "a b",
        ] {
            assert_eq!(Steps::new(path).last(), Some(Err(BadPath)), "{path}");
        }
    }
}
