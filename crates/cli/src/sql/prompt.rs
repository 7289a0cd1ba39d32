//! The interactive prompt.

use std::mem;

use rustyline::DefaultEditor;
use rustyline::config::{Behavior, Config};
use rustyline::error::ReadlineError;
use sluicedb::{Script, TransactionStatus};

use super::fail;
use super::session::{Session, Stop};
use crate::report;

pub(super) fn run(session: &mut Session) -> Result<(), Stop> {
    // The prompt goes to the terminal even when results go to a file.
    let config = Config::builder().behavior(Behavior::PreferTerm).build();
    let mut editor = DefaultEditor::with_config(config).map_err(Stop::failed)?;
    report(concat!(
        "SluiceDB ",
        env!("CARGO_PKG_VERSION"),
        ". End a statement with a semicolon; leave with \\q or Ctrl-D."
    ));
    let mut script = Script::new();
    // The lines of the statement under way, which the history keeps as one entry.
    let mut entry = String::new();
    loop {
        let prompt = match session.transaction_status() {
            _ if !script.is_empty() => "       -> ",
            TransactionStatus::Idle => "sluicedb> ",
            TransactionStatus::Active => "sluicedb*> ",
            TransactionStatus::Aborted => "sluicedb!> ",
        };
        let line = match editor.readline(prompt) {
            Ok(line) => line + "\n",
            Err(ReadlineError::Interrupted) => {
                (script, entry) = (Script::new(), String::new());
                continue;
            }
            Err(ReadlineError::Eof) => break,
            Err(cause) => return Err(Stop::failed(cause)),
        };
        if script.is_empty() && matches!(line.trim().trim_end_matches(';'), "\\q" | "quit" | "exit")
        {
            break;
        }
        entry.push_str(&line);
        script.push(&line);
        while let Err(stop) = session.run_complete(&mut script, None) {
            if matches!(stop, Stop::OutputClosed) {
                return Err(stop);
            }
            fail(&stop);
        }
        if script.is_empty() {
            let entry = mem::take(&mut entry);
            if !may_hold_password(&entry) {
                (editor.add_history_entry(entry.trim_end())).map_err(Stop::failed)?;
            }
        }
    }
    if !script.is_empty() {
        report("warning: the last statement had no semicolon and was not run");
    }
    Ok(())
}

/// Goes by words, not by grammar, since a mistyped statement holds the password too.
fn may_hold_password(entry: &str) -> bool {
    let entry = entry.to_lowercase();
    let has_word = |wanted: [&str; 2]| {
        let mut words = entry.split(|c: char| !c.is_alphanumeric() && c != '_');
        words.any(|word| wanted.contains(&word))
    };
    let has_text = entry.contains(['\'', '"', '$']);
    let has_login = entry.split("://").skip(1).any(|rest| rest.contains('@'));
    entry.contains("password") || has_login || (has_text && has_word(["user", "role"]))
}

#[cfg(test)]
mod tests {
    use super::may_hold_password;

    #[test]
    fn history_leaves_out_what_may_hold_a_password() {
        for entry in [
            "CREATE USER ada PASSWORD 'secret';",
            "SELECT 1; alter role ada\nwith Password $$secret$$;",
            "CREATE USER ada PASWORD 'secret';",
            "CRATE USR ada PASSWORD secret;",
            "ALTER ARCHIVE m SET (url = 'postgresql://ada:secret@db/metrics');",
        ] {
            assert!(may_hold_password(entry), "{entry}");
        }
        for entry in [
            "CREATE USER ada;",
            "SELECT user_id FROM users WHERE a = 'b';",
        ] {
            assert!(!may_hold_password(entry), "{entry}");
        }
    }
}
