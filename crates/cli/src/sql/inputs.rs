//! Where statements come from: `-f`, `-c` and standard input.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};

use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches, value_parser};
use sluicedb::Script;

use super::decode::Decoder;
use super::session::{Session, Stop};

/// The `-f` and `-c` options. Derived parsing would lose the order between the two.
pub(super) struct Inputs(Vec<Input>);

pub(super) enum Input {
    File(PathBuf),
    Command(String),
    Stdin,
}

impl Inputs {
    pub(super) fn in_order(&self) -> &[Input] {
        &self.0
    }
}

impl Args for Inputs {
    fn augment_args(command: Command) -> Command {
        let file = Arg::new("file")
            .short('f')
            .long("file")
            .value_name("FILE")
            .value_parser(value_parser!(PathBuf))
            .action(ArgAction::Append)
            .help("Run the statements in this file; - is standard input");
        let text = Arg::new("command")
            .short('c')
            .long("command")
            .value_name("SQL")
            // It may begin with a comment.
            .allow_hyphen_values(true)
            .action(ArgAction::Append)
            .help("Run these statements. -f and -c may be repeated, and run in the order given");
        command.arg(file).arg(text)
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for Inputs {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let positions = |id| matches.indices_of(id).into_iter().flatten();
        let files = matches.get_many::<PathBuf>("file").into_iter().flatten();
        let files = files.map(|path| match path.to_str() {
            Some("-") => Input::Stdin,
            _ => Input::File(path.clone()),
        });
        let commands = matches.get_many::<String>("command").into_iter().flatten();
        let commands = commands.cloned().map(Input::Command);
        let mut inputs: Vec<_> = (positions("file").zip(files))
            .chain(positions("command").zip(commands))
            .collect();
        inputs.sort_by_key(|(position, _)| *position);
        Ok(Self(inputs.into_iter().map(|(_, input)| input).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}

impl Input {
    /// Runs every statement, up to the first that fails.
    pub(super) fn run(&self, session: &mut Session) -> Result<(), Stop> {
        let mut script = Script::new();
        let (name, directory) = match self {
            Self::File(path) => (path.display().to_string(), path.parent()),
            Self::Command(_) => ("<command>".to_owned(), None),
            Self::Stdin => ("<stdin>".to_owned(), None),
        };
        session.set_base_dir(&Path::new(".").join(directory.unwrap_or(Path::new(""))));
        match self {
            Self::Command(text) => script.push(text),
            // All of a file is read first, so that none of it runs if its encoding is wrong.
            Self::File(path) => {
                let file = File::open(path).map_err(|cause| unreadable(&name, &cause))?;
                read(BufReader::new(file), &name, |text| {
                    script.push(text);
                    Ok(())
                })?;
            }
            Self::Stdin => read(io::stdin().lock(), &name, |text| {
                script.push(text);
                session.run_complete(&mut script, Some(&name))
            })?,
        }
        session.run_rest(&mut script, Some(&name))
    }
}

/// Passes on text as it arrives, up to the first bytes that are not text.
fn read(
    mut reader: impl BufRead,
    name: &str,
    mut consume: impl FnMut(&str) -> Result<(), Stop>,
) -> Result<(), Stop> {
    let mut decoder = Decoder::default();
    loop {
        let bytes = match reader.fill_buf() {
            Ok(bytes) => bytes,
            Err(cause) if cause.kind() == io::ErrorKind::Interrupted => continue,
            Err(cause) => return Err(unreadable(name, &cause)),
        };
        let (length, mut text) = (bytes.len(), String::new());
        let decoded = decoder.decode(bytes, &mut text);
        reader.consume(length);
        consume(&text)?;
        decoded.map_err(|fault| Stop::Failed {
            place: Some(format!("{name}:{}", decoder.line())),
            message: fault.to_owned(),
        })?;
        if length == 0 {
            return Ok(());
        }
    }
}

fn unreadable(name: &str, cause: &io::Error) -> Stop {
    Stop::failed(format_args!("cannot read {name}: {cause}"))
}
