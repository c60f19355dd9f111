//! An index's text: each distinct context once, with all the replies that followed it.

use crate::dialogue::Dialogue;
use serde::{Deserialize, Serialize};
use std::{collections::HashMap, hash::Hash};

#[derive(Default, Serialize, Deserialize)]
pub struct Entries {
    /// Every distinct turn of a context. A turn's number is its place here and among the records.
    pub turns: Vec<String>,
    pub contexts: Vec<Context>,
    /// The fingerprints of the dialogues.
    pub dialogues: Vec<u64>,
}

#[derive(Serialize, Deserialize)]
pub struct Context {
    /// The last turn first.
    pub turns: Vec<u32>,
    /// The most frequent first.
    pub replies: Vec<Reply>,
}

#[derive(Serialize, Deserialize)]
pub struct Reply {
    pub text: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub style: Option<String>,
    /// How many different dialogues have it, and the place of the last among `dialogues`.
    pub count: u32,
    pub dialogue: u32,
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
    pub fn collect<'a>(dialogues: impl IntoIterator<Item = &'a Dialogue>, window: usize) -> Self {
        let mut all = Self::default();
        let (mut seen, mut turns, mut contexts, mut replies) = (
            HashMap::new(),
            HashMap::new(),
            HashMap::new(),
            HashMap::new(),
        );
        for dialogue in dialogues {
            let fingerprint = dialogue.fingerprint();
            let number = place(&mut seen, &mut all.dialogues, fingerprint, || fingerprint) as u32;
            for pair in dialogue.pairs(window) {
                let texts = pair.history.iter().rev().map(|turn| &turn.text);
                let listed: Vec<u32> = texts
                    .map(|text| place(&mut turns, &mut all.turns, text, || text.clone()) as u32)
                    .collect();
                let context = place(&mut contexts, &mut all.contexts, listed.clone(), || {
                    Context {
                        turns: listed,
                        replies: Vec::new(),
                    }
                });
                let known = &mut all.contexts[context].replies;
                let new = || Reply {
                    text: pair.reply.into(),
                    style: dialogue.style.clone(),
                    count: 1,
                    dialogue: number,
                };
                let reply = place(&mut replies, known, (context, pair.reply, pair.style), new);
                known[reply].count += u32::from(known[reply].dialogue != number);
                known[reply].dialogue = number;
            }
        }
        for context in &mut all.contexts {
            context
                .replies
                .sort_by_key(|reply| std::cmp::Reverse(reply.count));
        }
        all
    }
}
