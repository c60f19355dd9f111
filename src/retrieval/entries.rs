//! An index's text: each distinct context once, with all the replies that followed it.

use crate::dialogue::Dialogue;
use serde::{Deserialize, Serialize};
use std::{collections::HashMap, hash::Hash};

#[derive(Default, Serialize, Deserialize)]
pub struct Entries {
    /// Every distinct turn of a context. A turn's number is its place here and among the records.
    pub turns: Vec<Box<str>>,
    pub contexts: Vec<Context>,
    /// The fingerprints of the dialogues.
    pub dialogues: Vec<u64>,
}

#[derive(Serialize, Deserialize)]
pub struct Context {
    /// The last turn first.
    pub turns: Box<[u32]>,
    /// The most frequent first.
    pub replies: Box<[Reply]>,
}

#[derive(Serialize, Deserialize)]
pub struct Reply {
    pub text: Box<str>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub style: Option<Box<str>>,
    /// How many different dialogues have it, and the place of the last among `dialogues`.
    pub count: u32,
    pub dialogue: u32,
}

/// A reply to be entered.
pub struct Row<'a> {
    /// The last turn first.
    pub context: Vec<&'a str>,
    pub reply: &'a str,
    pub style: Option<&'a str>,
    pub dialogue: u64,
}

pub fn rows(dialogue: &Dialogue, window: usize) -> impl Iterator<Item = Row<'_>> {
    let fingerprint = dialogue.fingerprint();
    dialogue.pairs_and_handoffs(window).map(move |pair| Row {
        context: pair.history.iter().rev().map(|turn| &*turn.text).collect(),
        reply: pair.reply,
        style: pair.style,
        dialogue: fingerprint,
    })
}

/// The place of `key` in `list`, to which `make` adds it if it is new.
fn place<K: Hash + Eq, T>(
    places: &mut HashMap<K, usize>,
    list: &mut Vec<T>,
    key: K,
    make: impl FnOnce() -> T,
) -> usize {
    *places.entry(key).or_insert_with(|| {
        list.push(make());
        list.len() - 1
    })
}

impl Entries {
    pub fn collect<'a>(rows: impl Iterator<Item = Row<'a>>) -> Self {
        let (mut all, mut lists) = (Self::default(), Vec::new());
        let (mut seen, mut turns, mut contexts, mut replies) = Default::default();
        for row in rows {
            let dialogue =
                place(&mut seen, &mut all.dialogues, row.dialogue, || row.dialogue) as u32;
            let listed: Box<[u32]> = row
                .context
                .into_iter()
                .map(|text| place(&mut turns, &mut all.turns, text, || text.into()) as u32)
                .collect();
            let context = place(&mut contexts, &mut lists, listed.clone(), || {
                (listed, Vec::with_capacity(1))
            });
            let known = &mut lists[context].1;
            let new = || Reply {
                text: row.reply.into(),
                style: row.style.map(Into::into),
                count: 1,
                dialogue,
            };
            let reply = place(&mut replies, known, (context, row.reply, row.style), new);
            known[reply].count += u32::from(known[reply].dialogue != dialogue);
            known[reply].dialogue = dialogue;
        }
        all.contexts
            .extend(lists.into_iter().map(|(turns, mut replies)| {
                replies.sort_by_key(|reply| std::cmp::Reverse(reply.count));
                Context {
                    turns,
                    replies: replies.into(),
                }
            }));
        all
    }

    pub fn context_turns(&self) -> impl Iterator<Item = &[u32]> {
        self.contexts.iter().map(|context| &*context.turns)
    }

    /// What was entered, with the contexts cut to `window` turns.
    pub fn rows(&self, window: usize) -> impl Iterator<Item = Row<'_>> {
        self.contexts.iter().flat_map(move |context| {
            context.replies.iter().map(move |reply| Row {
                context: context
                    .turns
                    .iter()
                    .take(window)
                    .map(|&turn| &*self.turns[turn as usize])
                    .collect(),
                reply: &reply.text,
                style: reply.style.as_deref(),
                dialogue: self.dialogues[reply.dialogue as usize],
            })
        })
    }
}
