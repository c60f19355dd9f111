//! The two passes over a corpus: a survey of who speaks, then the reading proper.
//!
//! A name can be said long before its owner speaks, or in another file, so all names must be known
//! before the first dialogue goes out. JSON layouts have no names, and are read only once.

use super::{
    ReadOptions, Skip, Summary,
    conversation::{Collector, Conversation, Labels},
    formats,
    privacy::Masker,
    sentences::SentenceRow,
    sources::{Content, Input, Visit},
    speakers::{Casting, Speakers},
};
use crate::dialogue::{self, Dialogue, Role};
use anyhow::{Context, Result, ensure};
use std::collections::{BTreeSet, HashMap};

pub fn run(
    inputs: &[Input],
    options: &ReadOptions,
    sink: &mut dyn FnMut(Dialogue) -> Result<()>,
    sentences: Option<&mut Vec<Vec<SentenceRow>>>,
) -> Result<Summary> {
    let mut survey = Survey {
        speakers: Speakers::new(options),
        names: BTreeSet::new(),
        threads: HashMap::new(),
        needs_roles: false,
        complete: true,
    };
    let mut files = 0;
    walk(inputs, &mut |name, content| {
        files += 1;
        formats::read(files, name, content, options.format, &mut survey)
    })?;
    if survey.needs_roles {
        return Err(survey.speakers.no_roles());
    } else if survey.complete {
        survey.speakers.check_agents()?;
    }

    let mut reading = Reading {
        masker: Masker::new(&survey.names, options.published)?,
        speakers: survey.speakers,
        threads: survey.threads,
        held: HashMap::new(),
        summary: Summary {
            published: options.published,
            ..Summary::default()
        },
        sink,
        sentences,
    };
    files = 0;
    walk(inputs, &mut |name, content| {
        files += 1;
        reading
            .sentences
            .iter_mut()
            .for_each(|files| files.push(Vec::new()));
        reading.summary.files += u64::from(!matches!(content, Content::Other));
        formats::read(files, name, content, options.format, &mut reading)
    })?;
    ensure!(
        reading.held.is_empty(),
        "a table changed while it was being read"
    );
    reading.speakers.check_agents()?;
    let summary = reading.summary;
    ensure!(
        summary.dialogues + summary.sentence_rows > 0,
        "the corpus has no dialogue with a reply to learn.\n{summary}"
    );
    Ok(summary)
}

fn walk(inputs: &[Input], visit: &mut Visit) -> Result<()> {
    inputs.iter().try_for_each(|input| input.walk(visit))
}

struct Survey<'a> {
    speakers: Speakers<'a>,
    names: BTreeSet<String>,
    /// How many parts each thread has.
    threads: HashMap<u128, u64>,
    needs_roles: bool,
    /// No file was left for the second pass.
    complete: bool,
}

impl Collector for Survey<'_> {
    fn wants_json(&mut self) -> bool {
        self.complete = false;
        false
    }

    fn keep(&mut self, conversation: Conversation) -> Result<()> {
        self.needs_roles |= self.speakers.casting(&conversation).is_none();
        if let Some(thread) = conversation.thread {
            *self.threads.entry(thread).or_default() += 1;
        }
        if conversation.labels == Labels::Names {
            self.speakers.count(&conversation);
            let speakers = conversation
                .messages
                .into_iter()
                .map(|message| message.speaker);
            self.names.extend(speakers.chain(conversation.bystanders));
        }
        Ok(())
    }

    fn keep_sentences(&mut self, _: SentenceRow) -> Result<()> {
        Ok(())
    }

    fn skip(&mut self, _: Skip) {}
}

struct Reading<'a> {
    speakers: Speakers<'a>,
    masker: Masker,
    /// How many parts of each thread are still to come, and those that have come.
    threads: HashMap<u128, u64>,
    held: HashMap<u128, Conversation>,
    summary: Summary,
    sink: &'a mut dyn FnMut(Dialogue) -> Result<()>,
    /// Each file's rows for an embedder; `None` if the caller takes only dialogues.
    sentences: Option<&'a mut Vec<Vec<SentenceRow>>>,
}

impl Collector for Reading<'_> {
    fn wants_json(&mut self) -> bool {
        true
    }

    fn keep(&mut self, part: Conversation) -> Result<()> {
        let Some(mut conversation) = self.assemble(part).filter(|all| !all.messages.is_empty())
        else {
            return Ok(());
        };
        if conversation.labels != Labels::Names {
            self.speakers.count(&conversation);
        }
        let casting = self.speakers.casting(&conversation);
        let casting = casting.ok_or_else(|| self.speakers.no_roles())?;
        self.summary.roles_assumed |= casting == Casting::Preview;

        let count = conversation.messages.len();
        conversation
            .messages
            .retain(|message| !self.speakers.is_system(&message.speaker));
        self.summary
            .skip(Skip::SystemMessage, count - conversation.messages.len());
        self.masker
            .clean_messages(&mut conversation, &mut self.summary);

        let speakers: Vec<_> = conversation
            .messages
            .iter()
            .map(|message| &*message.speaker)
            .collect();
        let roles = self.speakers.roles(casting, &speakers);
        let texts = conversation.messages.iter().map(|message| &message.text);
        let mut dialogue = Dialogue {
            id: conversation.id,
            style: conversation.style,
            turns: match self.summary.published {
                true => dialogue::turns_word_for_word(roles.into_iter().zip(texts)),
                false => dialogue::turns(roles.into_iter().zip(texts)),
            },
        };
        self.masker.mask_details(&mut dialogue, &mut self.summary);

        let mut kept = false;
        if casting == Casting::Everyone {
            kept = self.emit(dialogue.clone())?;
            for turn in &mut dialogue.turns {
                turn.role = if turn.role == Role::User {
                    Role::Agent
                } else {
                    Role::User
                };
            }
        }
        kept |= self.emit(dialogue)?;
        self.summary.skip(Skip::NoReply, usize::from(!kept));
        Ok(())
    }

    fn keep_sentences(&mut self, row: SentenceRow) -> Result<()> {
        let rows = self.sentences.as_mut().and_then(|files| files.last_mut());
        rows.context("these are sentence pairs or groups, which only `train --arch sbert` reads")?
            .push(row);
        self.summary.sentence_rows += 1;
        Ok(())
    }

    fn skip(&mut self, reason: Skip) {
        self.summary.skip(reason, 1);
    }
}

impl Reading<'_> {
    /// The whole conversation, once its last part has come.
    fn assemble(&mut self, mut part: Conversation) -> Option<Conversation> {
        let Some(thread) = part.thread else {
            return Some(part);
        };
        if let Some(mut start) = self.held.remove(&thread) {
            start.append(part);
            part = start;
        }
        let left = self.threads.entry(thread).or_default();
        *left = left.saturating_sub(1);
        if *left == 0 || part.is_full() {
            return Some(part);
        }
        self.held.insert(thread, part);
        None
    }

    /// Whether the dialogue had a reply to learn, and so went to the sink.
    fn emit(&mut self, dialogue: Dialogue) -> Result<bool> {
        let replies = dialogue.pairs(1).count();
        let answers = dialogue
            .turns
            .iter()
            .skip(1)
            .filter(|turn| turn.role == Role::Agent);
        self.summary
            .skip(Skip::MaskedReply, answers.count() - replies);
        if replies > 0 {
            self.summary.dialogues += 1;
            self.summary.replies += replies as u64;
            (self.sink)(dialogue)?;
        }
        Ok(replies > 0)
    }
}
