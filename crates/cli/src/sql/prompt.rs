//! The interactive prompt.

use std::mem;

use rustyline::DefaultEditor;
use rustyline::config::{Behavior, Config};
use rustyline::error::ReadlineError;
use sluicedb::Script;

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
        let prompt = if script.is_empty() {
            "sluicedb> "
        } else {
            "       -> "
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
            editor
                .add_history_entry(entry.trim_end())
                .map_err(Stop::failed)?;
        }
    }
    if !script.is_empty() {
        report("warning: the last statement had no semicolon and was not run");
    }
    Ok(())
}
