//! The interactive prompt.

use std::path::PathBuf;
use std::{env, fs, mem};

use rustyline::Editor;
use rustyline::config::{Behavior, CompletionType, Config};
use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use sluicedb::{Script, TransactionStatus};

use super::completion::{Completion, NAMES};
use super::fail;
use super::session::{Session, Stop};
use crate::report;

const HISTORY_ENTRIES: usize = 1000;

pub(super) fn run(session: &mut Session) -> Result<(), Stop> {
    // The prompt goes to the terminal even when results go to a file.
    let config = (Config::builder().behavior(Behavior::PreferTerm))
        .completion_type(CompletionType::List)
        .max_history_size(HISTORY_ENTRIES);
    let config = config.map_err(Stop::failed)?.build();
    let mut editor =
        Editor::<Completion, FileHistory>::with_config(config).map_err(Stop::failed)?;
    let mut history = history_file();
    // At first there is none.
    history
        .iter()
        .for_each(|path| editor.load_history(path).unwrap_or_default());
    report(concat!(
        "SluiceDB ",
        env!("CARGO_PKG_VERSION"),
        ". End a statement with a semicolon; leave with \\q or Ctrl-D."
    ));
    let mut script = Script::new();
    // The lines of the statement under way, which the history keeps as one entry.
    let mut entry = String::new();
    let mut knows_names = false;
    loop {
        if !knows_names && session.transaction_status() == TransactionStatus::Idle {
            editor.set_helper(Some(Completion::learn(&session.look_up(NAMES))));
            knows_names = true;
        }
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
            if matches!(stop, Stop::OutputClosed | Stop::Lost(_)) {
                return Err(stop);
            }
            fail(&stop);
        }
        if script.is_empty() {
            let entry = mem::take(&mut entry);
            knows_names &= !["create", "alter", "drop"]
                .iter()
                .any(|own| entry.to_lowercase().contains(own));
            if !may_hold_password(&entry) {
                (editor.add_history_entry(entry.trim_end())).map_err(Stop::failed)?;
            }
            if let Some((path, Err(cause))) = history
                .as_ref()
                .map(|path| (path, editor.append_history(path)))
            {
                report(format_args!(
                    "warning: cannot keep the history in {}: {cause}",
                    path.display()
                ));
                history = None;
            }
        }
    }
    if !script.is_empty() {
        report("warning: the last statement had no semicolon and was not run");
    }
    Ok(())
}

/// None if none is to be kept.
fn history_file() -> Option<PathBuf> {
    if let Some(path) = env::var_os("SLUICEDB_HISTORY") {
        return (!path.is_empty()).then(|| path.into());
    }
    let state = env::var_os("XDG_STATE_HOME")
        .filter(|own| !own.is_empty())
        .map(PathBuf::from);
    let directory = state
        .or_else(|| Some(env::home_dir()?.join(".local/state")))?
        .join("sluicedb");
    fs::create_dir_all(&directory).ok()?;
    Some(directory.join("history"))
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
