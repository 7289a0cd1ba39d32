use std::fs;
use std::io::{BufRead, BufReader, Write};

use tempfile::TempDir;

use crate::{Ran, run, run_with_stdin, sql};

/// Runs `script.sql` with the given contents.
fn run_file(contents: &[u8]) -> Ran {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("script.sql"), contents).unwrap();
    let mut command = sql(&["--format", "csv", "-f", "script.sql"]);
    command.current_dir(&folder).output().unwrap().into()
}

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(bytes).collect()
}

#[test]
fn files_and_commands_run_in_the_order_given() {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("b.sql");
    fs::write(&path, "SELECT 2 AS b; SELECT 3 AS c").unwrap();
    let path = path.to_str().unwrap();
    let (first, last) = ("-- first\nSELECT 1 AS a", "SELECT 5 AS e;");
    let arguments = [
        "--format=csv",
        "-c",
        first,
        "-f",
        path,
        "-f",
        "-",
        "-c",
        last,
    ];
    let output = run_with_stdin(&arguments, b"SELECT 4 AS d").clean();
    assert_eq!(output, "a\n1\nb\n2\nc\n3\nd\n4\ne\n5\n");
}

#[test]
fn status_goes_to_standard_error() {
    let ran = run(&["-c", "FLUSH"]);
    assert_eq!((ran.status, &*ran.stdout, &*ran.stderr), (0, "", "FLUSH\n"));
}

#[test]
fn the_first_failure_ends_a_script_and_is_placed() {
    for (failing, expected) in [
        ("SELECT 1 / 0", "script.sql:3: error: division by zero"),
        (
            "SELECT nope",
            "script.sql:3:10: error: column \"nope\" does not exist",
        ),
        ("SELECT 1,\n  2 +)", "script.sql:4:6: error: syntax error"),
        ("SELECT 'open", "script.sql:3:10: error: syntax error"),
    ] {
        let ran = run_file(format!("SELECT 1 AS a;\n-- next;\n  {failing};\nSELECT 2;").as_bytes());
        assert_eq!((ran.status, &*ran.stdout), (1, "a\n1\n"));
        assert!(ran.stderr.starts_with(expected), "{}", ran.stderr);
    }
    let ran = run(&["-c", "SELECT nope", "-c", "SELECT 1"]);
    assert_eq!((ran.status, &*ran.stdout), (1, ""));
}

#[test]
fn an_unreadable_file_is_named() {
    let folder = TempDir::new().unwrap();
    for path in [folder.path(), &folder.path().join("missing.sql")] {
        let ran = run(&["-f", path.to_str().unwrap()]);
        assert_eq!(ran.status, 1);
        let expected = format!("error: cannot read {}: ", path.display());
        assert!(ran.stderr.starts_with(&expected), "{}", ran.stderr);
    }
}

#[test]
fn marks_utf16_and_crlf_read_like_clean_text() {
    // Long enough for characters and line ends to straddle reads.
    let value = "é😀\n".repeat(9000);
    let clean = format!("-- comment\nSELECT '{value}' AS a;\n");
    let windows = clean.replace('\n', "\r\n");
    let marked = format!("\u{feff}{windows}");
    for contents in [
        clean.clone().into_bytes(),
        marked.clone().into_bytes(),
        utf16(&marked, u16::to_le_bytes),
        utf16(&marked, u16::to_be_bytes),
        utf16(&windows, u16::to_le_bytes),
        utf16(&clean, u16::to_be_bytes),
    ] {
        assert!(run_file(&contents).clean() == format!("a\n\"{value}\"\n"));
    }
    assert_eq!(run_file(b"").clean(), "");
}

#[test]
fn a_file_in_another_encoding_runs_nothing() {
    let utf32 = "\u{feff}SELECT 1;"
        .chars()
        .flat_map(|c| u32::from(c).to_le_bytes());
    let cut = [utf16("SELECT 1;", u16::to_le_bytes), vec![b' ']].concat();
    for (contents, expected) in [
        (
            b"SELECT 1;\nSELECT 'caf\xe9';".to_vec(),
            "script.sql:2: error: the text is not valid UTF-8",
        ),
        (
            b"SELECT 1; --\xc3".to_vec(),
            "script.sql:1: error: the text is not valid UTF-8",
        ),
        (utf32.collect(), "UTF-32"),
        (cut, "not valid UTF-16"),
    ] {
        let ran = run_file(&contents);
        assert_eq!((ran.status, &*ran.stdout), (1, ""));
        assert!(ran.stderr.contains(expected), "{}", ran.stderr);
    }
}

#[test]
fn standard_input_is_answered_statement_by_statement() {
    let mut child = sql(&["--format", "json"]).spawn().unwrap();
    let mut stdin = child.stdin.take().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    for number in 1..=2 {
        write!(stdin, "SELECT {number}\nAS a;").unwrap();
        assert_eq!(
            lines.next().unwrap().unwrap(),
            format!("{{\"a\":{number}}}")
        );
    }
    stdin.write_all(b"\nSELECT nope;").unwrap();
    let ran = Ran::from(child.wait_with_output().unwrap());
    assert_eq!(ran.status, 1);
    assert!(
        ran.stderr.starts_with("<stdin>:4:8: error: "),
        "{}",
        ran.stderr
    );
}

#[test]
fn a_relative_path_is_relative_to_its_file() {
    let folder = TempDir::new().unwrap();
    let statement = "CREATE SOURCE s WITH (connector = 'tarantool', dir = 'absent')";
    fs::create_dir(folder.path().join("pipelines")).unwrap();
    fs::write(folder.path().join("pipelines/a.sql"), statement).unwrap();
    fs::write(folder.path().join("pipelines/empty.sql"), "").unwrap();
    let complaint = |arguments: &[&str]| {
        Ran::from(sql(arguments).current_dir(&folder).output().unwrap()).stderr
    };
    let from_file = complaint(&["-f", "pipelines/a.sql"]);
    assert!(from_file.contains("pipelines/absent"), "{from_file}");
    let from_command = complaint(&["-f", "pipelines/empty.sql", "-c", statement]);
    assert!(
        from_command.contains("absent") && !from_command.contains("pipelines"),
        "{from_command}"
    );
}

#[test]
fn database_options_are_checked() {
    let folder = TempDir::new().unwrap();
    let data = folder.path().join("data");
    let path = data.to_str().unwrap();
    run(&[
        "--data",
        path,
        "--workers",
        "2",
        "--memory-limit",
        "0.5GiB",
        "-c",
        "SELECT 1",
    ])
    .clean();
    assert!(data.is_dir());
    for bad in [
        "--workers=0",
        "--memory-limit=lots",
        "--memory-limit=0",
        "--memory-limit=5XB",
        "--format=xml",
    ] {
        let ran = run(&[bad]);
        assert_eq!(ran.status, 2, "{bad}");
        assert!(ran.stderr.contains("invalid value"), "{}", ran.stderr);
    }
}
