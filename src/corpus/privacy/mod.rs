//! Keeps private details, and other corpora's masks, out of dialogues.

mod addresses;
mod details;
mod identifiers;
mod lexicon;
mod marks;
mod names;
mod numbers;
mod spans;
mod vocative;

use super::{
    Detail, Skip, Summary,
    conversation::{Conversation, Labels},
    text::clean,
};
use crate::dialogue::{Dialogue, MASKED, Syllable, normalise};
use anyhow::Result;
use names::Names;
use std::collections::BTreeSet;

/// Stands for a name until it is removed or masked. Normalised text never holds it.
const NAME: char = '\u{fdd0}';

fn mask() -> String {
    MASKED.into()
}

/// The last `bytes` or so of `text`. Looking only so far keeps the cost linear.
fn tail(text: &str, bytes: usize) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(bytes))..]
}

fn is_syllable(c: char) -> bool {
    ('가'..='힣').contains(&c)
}

fn final_consonant(c: char) -> Option<char> {
    Syllable::of(c)?.coda
}

pub struct Masker {
    /// `None` for published wording.
    names: Option<Names>,
}

impl Masker {
    /// `names` are those of everyone in the corpus's logs.
    pub fn new(names: &BTreeSet<String>, published: bool) -> Result<Self> {
        Ok(Self {
            names: (!published).then(|| Names::new(names)).transpose()?,
        })
    }

    /// Takes names and tags out of each message, and drops the messages that leaves blank.
    pub fn clean_messages(&self, conversation: &mut Conversation, summary: &mut Summary) {
        let labels = conversation.labels;
        let Some(names) = self.names.as_ref().map(|names| names.among(conversation)) else {
            return;
        };
        conversation.messages.retain_mut(|message| {
            let text = clean(&message.text, || summary.skip(Skip::DamagedCharacter, 1));
            let text = marks::replace(text, labels == Labels::Codes, summary);
            let text = names.mark(marks::replace_bullets(text));
            message.text = vocative::resolve(text, summary);
            let blank = message.text.trim().is_empty();
            summary.skip(Skip::BlankMessage, usize::from(blank));
            !blank
        });
    }

    /// Masks numbers and addresses. This comes after messages are joined, as one can span several.
    pub fn mask_details(&self, dialogue: &mut Dialogue, summary: &mut Summary) {
        for label in [&mut dialogue.id, &mut dialogue.style] {
            *label = label
                .as_deref()
                .map(normalise)
                .filter(|label| !label.is_empty());
            if let (Some(names), Some(text)) = (&self.names, &label)
                && (details::occur_in(text) || names.occur_in(text))
            {
                summary.mask(Detail::Label);
                *label = None;
            }
        }
        if self.names.is_some() {
            for at in 0..dialogue.turns.len() {
                let (before, rest) = dialogue.turns.split_at_mut(at);
                let asked = before.last().map_or("", |turn| &turn.text);
                details::mask(&mut rest[0].text, asked, summary);
            }
        }
    }
}
