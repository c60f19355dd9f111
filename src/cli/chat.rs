//! `malbeot chat`

use super::flags::{Model, Public};
use crate::{
    bot::{Bot, Request},
    dialogue::{History, normalise},
};
use anyhow::Result;
use rustyline::{DefaultEditor, error::ReadlineError};
use std::io::{self, IsTerminal, Write};

#[derive(clap::Args)]
pub struct Args {
    /// One of the model's styles
    #[arg(long)]
    style: Option<String>,
    /// Show each reply's reference and its score
    #[arg(long)]
    explain: bool,
    #[command(flatten)]
    model: Model,
    #[command(flatten)]
    audience: Public,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let bot = Bot::start(self.model.settings(self.audience.public))?;
        let (mut editor, mut messages) = (DefaultEditor::new()?, Vec::new());
        // In a pipe there is a line out for each line in, and nothing else.
        let (you, me) = if io::stdin().is_terminal() {
            ("나> ", "말벗> ")
        } else {
            ("", "")
        };
        if !you.is_empty() {
            eprintln!("/reset starts a new conversation, and Ctrl-D leaves.");
        }
        loop {
            let line = match editor.readline(you) {
                Err(ReadlineError::Eof | ReadlineError::Interrupted) => return Ok(()),
                line => normalise(&line?),
            };
            editor.add_history_entry(&line)?;
            match &*line {
                "" => {}
                "/reset" => messages.clear(),
                _ => {
                    messages.push(line);
                    let request = Request {
                        style: self.style.clone(),
                        ..Request::new(History::alternating(&messages)?)
                    };
                    for reply in bot.replies([request]) {
                        let reply = reply?;
                        if let Some(reference) = reply.reference.filter(|_| self.explain) {
                            eprintln!(
                                "  [{:.2}] {}",
                                reference.score.unwrap_or_default(),
                                reference.text
                            );
                        }
                        let is_one_line = me.is_empty() && !reply.suggestions.is_empty();
                        let shown = if is_one_line {
                            &normalise(&reply.text)
                        } else {
                            &reply.text
                        };
                        writeln!(io::stdout(), "{me}{shown}")?;
                        messages.push(reply.text);
                    }
                }
            }
        }
    }
}
