//! The two passes over a corpus: a survey of who speaks, then the reading proper.
//!
//! A name can be said long before its owner speaks, or in another file, so all names must be known
//! before the first dialogue goes out. JSON layouts have no names, and are read only once.

use super::{
    Extras, ReadOptions, Skip, Summary,
    conversation::{Collector, Conversation, Labels},
    formats,
    privacy::Masker,
    screening::{self, Outcome, PrivateChat},
    sentences::SentenceRow,
    sources::{Content, Input, Visit},
    speakers::{self, RoleSource, Speakers},
};
use crate::dialogue::{self, Dialogue, HANDED_OFF, Role};
use anyhow::{Context, Result, bail, ensure};
use std::collections::{BTreeSet, HashMap};

pub fn run(
    inputs: &[Input],
    options: &ReadOptions,
    extras: Extras,
    sink: &mut dyn FnMut(Dialogue) -> Result<()>,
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
        options,
        files: Vec::new(),
        private: Vec::new(),
        sink,
        sentences: extras.sentences,
    };
    files = 0;
    walk(inputs, &mut |name, content| {
        files += 1;
        reading
            .sentences
            .iter_mut()
            .for_each(|files| files.push(Vec::new()));
        reading.files.push(FileChats {
            name: name.into(),
            first: reading.private.len(),
        });
        reading.summary.files += u64::from(!matches!(content, Content::Other));
        formats::read(files, name, content, options.format, &mut reading)
    })?;
    ensure!(
        reading.held.is_empty(),
        "a table changed while it was being read"
    );
    reading.speakers.check_agents()?;
    let summary = reading.finish(extras.embed)?;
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
        self.needs_roles |= self.speakers.role_source(&conversation).is_none();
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

/// A file, and where its chats start among the private ones.
struct FileChats {
    name: String,
    first: usize,
}

struct Reading<'a> {
    options: &'a ReadOptions,
    files: Vec<FileChats>,
    /// Held until the whole corpus is read, as screening compares them all.
    private: Vec<PrivateChat>,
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

    fn keep_unanswered(&mut self, question: &str) -> Result<()> {
        let Some(answer) = self.options.blank_answer else {
            self.skip(Skip::IncompleteRow);
            return Ok(());
        };
        self.keep(Conversation::exchange(question, answer))
    }

    fn keep(&mut self, part: Conversation) -> Result<()> {
        let Some(mut conversation) = self.assemble(part).filter(|all| !all.messages.is_empty())
        else {
            return Ok(());
        };
        if conversation.labels != Labels::Names {
            self.speakers.count(&conversation);
        }
        let role_source = self.speakers.role_source(&conversation);
        let role_source = role_source.ok_or_else(|| self.speakers.no_roles())?;
        self.summary.roles_assumed |= role_source == RoleSource::Preview;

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
        let roles = self.speakers.roles(role_source, &speakers);
        let customer_on = |side: Role| {
            let on_side = speakers
                .iter()
                .zip(&roles)
                .filter(|(_, role)| **role == side);
            let named = on_side.map(|(speaker, _)| *speaker).find(|speaker| {
                conversation.labels == Labels::Names && speakers::role(speaker).is_none()
            });
            let given = conversation
                .customer
                .as_deref()
                .filter(|customer| !customer.is_empty());
            given
                .or(named)
                .filter(|_| !self.options.published)
                .map(speakers::pseudonym)
        };
        let [customer, other_side] = [Role::User, Role::Agent].map(customer_on);
        let is_public = self.options.published
            || self.options.public
            || conversation.labels == Labels::Codes && !self.options.private;
        let began = conversation.began;
        let texts = conversation.messages.iter().map(|message| &message.text);
        let mut dialogue = Dialogue {
            id: conversation.id,
            style: conversation.style,
            customer,
            screened_from: None,
            turns: match self.summary.published {
                true => dialogue::turns_word_for_word(roles.into_iter().zip(texts)),
                false => dialogue::turns(roles.into_iter().zip(texts)),
            },
        };
        self.masker.mask_details(&mut dialogue, &mut self.summary);

        let swapped = (role_source == RoleSource::Everyone).then(|| Dialogue {
            customer: other_side,
            ..with_roles_swapped(&dialogue)
        });
        let mut kept = false;
        for dialogue in [dialogue].into_iter().chain(swapped) {
            if is_public {
                kept |= self.emit(dialogue)?;
            } else if dialogue
                .turns
                .iter()
                .skip(1)
                .any(|turn| turn.role == Role::Agent)
            {
                self.private.push(PrivateChat { dialogue, began });
                kept = true;
            }
        }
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

fn with_roles_swapped(dialogue: &Dialogue) -> Dialogue {
    let mut swapped = dialogue.clone();
    for turn in &mut swapped.turns {
        turn.role = if turn.role == Role::User {
            Role::Agent
        } else {
            Role::User
        };
    }
    swapped
}

impl Reading<'_> {
    /// Screens the private chats, and sends on those of which anything is left.
    fn finish(mut self, embed: Option<screening::Embed>) -> Result<Summary> {
        if self.private.is_empty() {
            return Ok(self.summary);
        }
        let outcomes = screening::screen(&mut self.private, embed, &mut self.summary)?;
        if !self.options.private {
            self.check_files_are_chat(&outcomes)?;
        }
        let has_public = self.summary.replies + self.summary.sentence_rows > 0;
        self.summary.screened = true;
        for outcome in outcomes.iter().flatten() {
            match *outcome {
                Outcome::Withheld(reason) => *self.summary.withheld.entry(reason).or_default() += 1,
                Outcome::Answer | Outcome::Courtesy => self.summary.replies += 1,
            }
        }
        self.private
            .retain(|chat| chat.dialogue.pairs_and_handoffs(1).next().is_some());
        self.summary.dialogues += self.private.len() as u64;
        ensure!(
            has_public
                || outcomes
                    .iter()
                    .flatten()
                    .any(|outcome| *outcome == Outcome::Answer),
            "{} Nothing but courtesies was told to three customers who asked alike, so a bot would have nothing to answer with. \
             Add more logs; or write the answers in a sheet, for `malbeot index --faq`; or, if anyone who talks to the bot may hear any of these replies, pass --public",
            self.summary
        );
        self.private
            .into_iter()
            .try_for_each(|chat| (self.sink)(chat.dialogue))?;
        Ok(self.summary)
    }

    /// A file that names nobody may be a script or a published data set, most of which screening would drop.
    fn check_files_are_chat(&self, outcomes: &[Vec<Outcome>]) -> Result<()> {
        let ends = self
            .files
            .iter()
            .skip(1)
            .map(|file| file.first)
            .chain([outcomes.len()]);
        for (file, end) in self.files.iter().zip(ends) {
            let replies = outcomes[file.first..end].iter().flatten();
            let total = replies.clone().count();
            let kept = replies
                .filter(|outcome| !matches!(outcome, Outcome::Withheld(_)))
                .count();
            if 2 * kept < total
                && self.private[file.first..end]
                    .iter()
                    .all(|chat| chat.dialogue.customer.is_none())
            {
                bail!(
                    "{}: it names no speakers, and only {kept} of its {total} replies were told to three people who asked alike. \
                     Pass --public if anyone who talks to the bot may hear any of them, or --private if they are customers' chat",
                    file.name
                );
            }
        }
        Ok(())
    }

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
            .filter(|turn| turn.role == Role::Agent && turn.text != HANDED_OFF);
        self.summary
            .skip(Skip::MaskedReply, answers.count() - replies);
        let is_kept = dialogue.pairs_and_handoffs(1).next().is_some();
        if is_kept {
            self.summary.dialogues += 1;
            self.summary.replies += replies as u64;
            (self.sink)(dialogue)?;
        }
        Ok(is_kept)
    }
}
