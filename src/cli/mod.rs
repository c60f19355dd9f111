//! The command line: a file for each subcommand. Results go to standard output, all else to standard error.

mod chat;
mod convert;
mod eval;
mod export;
mod flags;
mod index;
mod prepare;
mod serve;
mod train;

use clap::{CommandFactory, Parser};
use std::{
    io::{self, ErrorKind, IsTerminal, Write},
    process::ExitCode,
};
use tracing_subscriber::EnvFilter;

/// A Korean chatbot trained on your own chat logs.
#[derive(Parser)]
#[command(name = "malbeot", version, max_term_width = 100)]
enum Command {
    /// Answer over HTTP
    Serve(serve::Args),
    /// Talk in the terminal
    Chat(chat::Args),
    /// Print the cleaned dialogues as native JSON Lines
    Convert(convert::Args),
    /// Build an index of references
    Index(index::Args),
    /// Write the paper's U-R and UR*-R examples, and their statistics
    Prepare(prepare::Args),
    /// Fine-tune a generator, and write it with its index and a report; or fine-tune an embedder
    Train(train::Args),
    /// Score a model on held-out dialogues
    Eval(eval::Args),
    /// Write a model as one TorchScript file
    Export(export::Args),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
}

pub fn main() -> ExitCode {
    let command = Command::parse();
    let filter = EnvFilter::try_from_env("MALBEOT_LOG").unwrap_or_else(|_| "malbeot=info".into());
    let log = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_target(false)
        .log_internal_errors(false)
        .with_writer(io::stderr);
    match &command {
        Command::Serve(args) if args.log_json => log.json().with_span_list(false).init(),
        _ => log.with_ansi(io::stderr().is_terminal()).init(),
    }
    let outcome = match command {
        Command::Serve(args) => args.run(),
        Command::Chat(args) => args.run(),
        Command::Convert(args) => args.run(),
        Command::Index(args) => args.run(),
        Command::Prepare(args) => args.run(),
        Command::Train(args) => args.run(),
        Command::Eval(args) => args.run(),
        Command::Export(args) => args.run(),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Command::command(), "malbeot", &mut script);
            io::stdout().write_all(&script).map_err(Into::into)
        }
    };
    let Err(error) = outcome else {
        return ExitCode::SUCCESS;
    };
    // A reader such as `head` has had enough.
    if error
        .downcast_ref::<io::Error>()
        .is_some_and(|error| error.kind() == ErrorKind::BrokenPipe)
    {
        return ExitCode::SUCCESS;
    }
    // A message may quote a file, whose control characters must not reach the terminal.
    eprintln!(
        "error: {}",
        format!("{error:#}").replace(char::is_control, " ")
    );
    ExitCode::FAILURE
}

/// A path as one word of a shell command.
fn quoted(path: &std::path::Path) -> String {
    let path = path.to_string_lossy();
    shlex::try_quote(&path).map_or_else(|_| path.to_string(), String::from)
}
