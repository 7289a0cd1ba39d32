use sluicedb_sql::Script;

/// The statements of `text`, which must not depend on how it is cut into pieces.
fn split(text: &str) -> Vec<(String, usize, usize)> {
    let read = |pieces: Vec<String>| {
        let (mut script, mut found) = (Script::new(), Vec::new());
        for piece in pieces {
            script.push(&piece);
            found.extend(std::iter::from_fn(|| script.next_statement()));
        }
        found.extend(script.finish());
        assert!(script.is_empty());
        found
    };
    let whole = read(vec![text.to_owned()]);
    assert_eq!(whole, read(text.chars().map(String::from).collect()));
    whole
        .iter()
        .map(|s| (s.text().to_owned(), s.line(), s.column()))
        .collect()
}

#[test]
fn a_semicolon_in_quotes_or_comments_ends_nothing() {
    for statement in [
        "SELECT 'a;''b;'",
        r#"SELECT "a;""b;""#,
        r"SELECT E'a\';', e'''\';', E'\\'",
        r"SELECT 'a\', date'\'",
        "SELECT $$;'$$, $é1$ $$; $é$é1; $$é1$",
        "SELECT a$b$c, $1, $2$",
        "SELECT 1 -- ;'\n + 2",
        "SELECT 1 /* ; /* ; */ ; **/ / 2 - 1",
        "SELECT 1 /*/ ; */",
    ] {
        let found = split(&format!("{statement} ;next"));
        let texts: Vec<_> = found.iter().map(|(text, ..)| text).collect();
        assert_eq!(texts, [statement, "next"]);
    }
}

#[test]
fn a_statement_starts_at_its_first_token() {
    let found = split(";; -- é\n/* é */ one;two\n;\n\n  - 3; /;-- end");
    let expected = [("one", 2, 9), ("two", 2, 13), ("- 3", 5, 3), ("/", 5, 8)];
    assert_eq!(
        found,
        expected.map(|(text, line, column)| (text.to_owned(), line, column))
    );
}

#[test]
fn what_is_left_open_is_a_statement_that_fails() {
    for open in ["SELECT 'a;", "/* a; ", "SELECT $x$;", "-", "SELECT \"a;"] {
        let found = split(&format!("one; {open}"));
        assert_eq!(found[1], (open.trim().to_owned(), 1, 6));
        assert!(sluicedb_sql::parse(&found[1].0).is_err());
    }
}

#[test]
fn a_prompt_can_tell_whether_input_is_pending() {
    let mut script = Script::new();
    for (text, is_empty) in [
        (" -- a\n", true),
        ("/* a\n", false),
        ("*/\n", true),
        ("a\n", false),
        (";", false),
    ] {
        script.push(text);
        assert_eq!(script.is_empty(), is_empty, "after {text:?}");
    }
    script.next_statement().unwrap();
    assert!(script.is_empty());
}
