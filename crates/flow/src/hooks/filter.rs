/// Which names a hook is for. `None` stands for any.
#[derive(Clone, Debug, Default)]
pub(super) struct Filter {
    namespace: Option<String>,
    name: Option<String>,
}

impl Filter {
    pub(super) fn parse(text: &str) -> Option<Self> {
        let (namespace, rest) = split_part(text)?;
        let (name, rest) = match rest.strip_prefix('.') {
            Some(rest) => split_part(rest)?,
            None => (None, rest),
        };
        rest.is_empty().then_some(Self { namespace, name })
    }

    pub(super) fn passes(&self, namespace: &str, name: &str) -> bool {
        self.namespace.as_ref().is_none_or(|own| own == namespace)
            && self.name.as_ref().is_none_or(|own| own == name)
    }
}

/// The star or name that `text` starts with, and what follows it.
fn split_part(text: &str) -> Option<(Option<String>, &str)> {
    if let Some(rest) = text.strip_prefix('*') {
        return Some((None, rest));
    }
    let (name, rest) = match text.strip_prefix('"') {
        Some(quoted) => split_quoted(quoted)?,
        None => {
            let end = text.find(|c: char| matches!(c, '.' | '*' | '"') || c.is_whitespace());
            let (name, rest) = text.split_at(end.unwrap_or(text.len()));
            (name.to_owned(), rest)
        }
    };
    (!name.is_empty()).then_some((Some(name), rest))
}

/// Reads up to the closing quote. Two quotes in a row stand for one.
fn split_quoted(mut text: &str) -> Option<(String, &str)> {
    let mut name = String::new();
    loop {
        let (part, rest) = text.split_once('"')?;
        name.push_str(part);
        let Some(rest) = rest.strip_prefix('"') else {
            return Some((name, rest));
        };
        name.push('"');
        text = rest;
    }
}
