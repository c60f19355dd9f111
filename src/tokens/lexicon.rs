//! The recurrent generators' tokens: morphemes with their parts of speech, such as `당연/XR`.
//!
//! A token keeps the space before it and the form that it has in the text, so joining restores the
//! text. A morpheme that is not listed is spelt in characters, and a character in bytes.

use super::{
    morphemes::Morphemes,
    tokenizer::{ESCAPE, Scheme},
};
use crate::dialogue::prompt::{MARKERS, STYLE};
use anyhow::{Result, ensure};
use std::collections::HashMap;

/// A JSON list of the tokens that follow the control tokens and the bytes. A character has no tag.
pub const FILE: &str = "morphemes.json";
/// Opens and ends a reply.
pub const END: u32 = 0;
const FIRST_BYTE: u32 = 2 + MARKERS.len() as u32;
pub const FIRST_LISTED: usize = FIRST_BYTE as usize + 256;
const MOST: usize = 30_000;

pub struct Lexicon {
    morphemes: Morphemes,
    control: Vec<(u32, String)>,
    tokens: Vec<String>,
    ids: HashMap<String, u32>,
}

/// The tokens to list for a corpus. A morpheme met once is left to teach the model spelling.
pub fn learn<'a>(texts: impl Iterator<Item = &'a str>) -> Result<Vec<String>> {
    let (morphemes, mut counts) = (Morphemes::load()?, HashMap::new());
    for text in texts {
        for (surface, tag) in morphemes.tagged(&format!(" {text}"))? {
            let spelt = surface.chars().map(|c| format!("{c}/"));
            spelt
                .chain([format!("{surface}/{tag}")])
                .for_each(|token| *counts.entry(token).or_insert(0i64) += 1);
        }
    }
    let mut ranked: Vec<_> = counts
        .into_iter()
        .filter(|&(_, count)| count > 1)
        .map(|(token, count)| (-count, token))
        .collect();
    ranked.sort_unstable();
    Ok(ranked
        .into_iter()
        .take(MOST)
        .map(|(_, token)| token)
        .collect())
}

impl Lexicon {
    pub fn new(tokens: Vec<String>, vocabulary: usize) -> Result<Self> {
        ensure!(
            FIRST_LISTED + tokens.len() == vocabulary,
            "{FILE} does not have the number of tokens that config.json gives"
        );
        let control = ["</s>", STYLE].into_iter().chain(MARKERS).map(String::from);
        Ok(Self {
            morphemes: Morphemes::load()?,
            control: (END..).zip(control).collect(),
            ids: tokens.iter().cloned().zip(FIRST_LISTED as u32..).collect(),
            tokens,
        })
    }

    fn spell(&self, c: char) -> Vec<u32> {
        let bytes = || {
            c.to_string()
                .bytes()
                .map(|byte| FIRST_BYTE + u32::from(byte))
                .collect()
        };
        self.ids
            .get(&format!("{c}/"))
            .map_or_else(bytes, |&id| vec![id])
    }
}

impl Scheme for Lexicon {
    fn control(&self) -> &[(u32, String)] {
        &self.control
    }

    fn encode(&self, text: &str, _: bool) -> Result<Vec<u32>> {
        let mut ids = Vec::new();
        for (at, part) in text.split(ESCAPE).enumerate() {
            let marker = self
                .control
                .iter()
                .find(|(_, marker)| at > 0 && part.starts_with(marker));
            ids.extend(marker.map(|&(id, _)| id));
            for (surface, tag) in self
                .morphemes
                .tagged(&part[marker.map_or(0, |(_, marker)| marker.len())..])?
            {
                match self.ids.get(&format!("{surface}/{tag}")) {
                    Some(&id) => ids.push(id),
                    None => ids.extend(surface.chars().flat_map(|c| self.spell(c))),
                }
            }
        }
        Ok(ids)
    }

    fn decode(&self, ids: &[u32]) -> Result<String> {
        let mut bytes = Vec::new();
        for &id in ids {
            match (id as usize)
                .checked_sub(FIRST_LISTED)
                .map(|at| &self.tokens[at])
            {
                Some(token) => bytes.extend(token.rsplit_once('/').unwrap_or_default().0.bytes()),
                None => bytes.push((id - FIRST_BYTE) as u8),
            }
        }
        Ok(String::from_utf8_lossy(&bytes).into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::retrieval::starter_corpus;

    #[test]
    fn every_turn_of_the_starters_corpus_is_restored_from_a_small_lexicon() {
        let tokens = learn(["당연한 일이야", "당연한 말"].into_iter()).unwrap();
        assert!(tokens.contains(&" 당연/XR".into()), "{tokens:?}");
        let size = FIRST_LISTED + tokens.len();
        let (lexicon, dialogues) = (
            Lexicon::new(tokens, size).unwrap(),
            starter_corpus::dialogues().unwrap(),
        );
        let turns = dialogues
            .iter()
            .flat_map(|dialogue| &dialogue.turns)
            .map(|turn| &*turn.text);
        for text in turns.chain(["a/b 🫠 <user> 뷁!"]) {
            assert_eq!(
                lexicon
                    .decode(&lexicon.encode(text, false).unwrap())
                    .unwrap(),
                text
            );
        }
    }
}
