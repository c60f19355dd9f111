//! The merging step of a very large Unigram vocabulary.
//!
//! The tokenizers crate keeps a hash map for each byte of each piece, which for the multilingual
//! MiniLM is 270 MB: as much as all a server's weights. So the crate gets only the letters, and
//! normalises and frames a text with those; the likeliest pieces are then found here.

use super::vocabulary::is_control;
use serde_json::{Value, json};
use std::collections::{BTreeSet, HashMap};

const LARGE: usize = 100_000;
/// As in SentencePiece, an unknown letter scores this far below the rarest piece.
const UNKNOWN_PENALTY: f64 = 10.0;
const WORD_START: char = '▁';

pub struct Unigram {
    pieces: HashMap<Box<str>, (u32, f64)>,
    /// In bytes.
    longest: usize,
    /// The crate's vocabulary is the control tokens that open the whole one, then these.
    letters: Vec<char>,
    controls: u32,
    unknown: (u32, f64),
}

impl Unigram {
    /// Takes the pieces out of a `tokenizer.json`, if it is large and of XLM-R's kind.
    pub fn take(json: &mut Value) -> Option<Self> {
        let (model, splitting) = (&json["model"], &json["pre_tokenizer"]);
        let entries = model["vocab"]
            .as_array()
            .filter(|entries| entries.len() > LARGE)?;
        let entries: Vec<_> = entries
            .iter()
            .map(|entry| entry[0].as_str().zip(entry[1].as_f64()))
            .collect::<Option<_>>()?;
        let controls = entries
            .iter()
            .take_while(|(piece, _)| is_control(piece))
            .count();
        let unknown = model["unk_id"]
            .as_u64()
            .filter(|&id| id < controls as u64)? as u32;
        let steps = splitting["pretokenizers"]
            .as_array()
            .map_or(std::slice::from_ref(splitting), Vec::as_slice);
        let added = json["added_tokens"]
            .as_array()?
            .iter()
            .map(|token| token["content"].as_str())
            .collect::<Option<Vec<_>>>()?;
        let framing = json["post_processor"].to_string();
        let opens = |token: &&str| entries[..controls].iter().any(|(piece, _)| piece == token);
        let plain = model["byte_fallback"] != true
            && steps
                .iter()
                .all(|step| step["type"] == "WhitespaceSplit" || step["type"] == "Metaspace")
            && steps.last()?["replacement"] == WORD_START.to_string()
            && added
                .iter()
                .all(|token| opens(token) || is_control(token) && !framing.contains(token));
        if !plain {
            return None;
        }
        let pieces = (0..)
            .zip(&entries)
            .skip(controls)
            .filter(|(_, (piece, _))| !added.contains(piece));
        let pieces: HashMap<Box<str>, _> = pieces
            .map(|(id, &(piece, score))| (piece.into(), (id, score)))
            .collect();
        let letters: BTreeSet<char> = pieces.keys().flat_map(|piece| piece.chars()).collect();
        let unigram = Self {
            longest: pieces.keys().map(|piece| piece.len()).max()?,
            unknown: (
                unknown,
                entries.iter().map(|entry| entry.1).fold(0.0, f64::min) - UNKNOWN_PENALTY,
            ),
            controls: controls as u32,
            letters: letters.into_iter().collect(),
            pieces,
        };
        let vocabulary = json["model"]["vocab"].as_array_mut()?;
        vocabulary.truncate(controls);
        vocabulary.extend(unigram.letters.iter().map(|letter| json!([letter, 0.0])));
        json["added_tokens"]
            .as_array_mut()?
            .retain(|token| token["id"].as_u64() < Some(controls as u64));
        Some(unigram)
    }

    /// From the crate's ids to the whole vocabulary's, cut to `limit` with the closing tokens kept.
    pub fn merge(&self, ids: &[u32], limit: usize) -> Vec<u32> {
        let letter = |id: &u32| {
            id.checked_sub(self.controls)
                .map(|at| self.letters[at as usize])
        };
        let mut merged = Vec::new();
        for word in
            ids.chunk_by(|a, b| letter(a).is_some() && letter(b).is_some_and(|b| b != WORD_START))
        {
            match word.iter().map(letter).collect::<Option<String>>() {
                Some(word) => merged.extend(self.likeliest(&word)),
                None => merged.extend(word),
            }
        }
        merged.dedup_by(|a, b| a == b && *a == self.unknown.0);
        let closing = merged
            .iter()
            .rev()
            .take_while(|&&id| id < self.controls && id != self.unknown.0)
            .count();
        let end = merged.len() - closing;
        merged.drain(end.min(limit.saturating_sub(closing))..end);
        merged
    }

    fn likeliest(&self, word: &str) -> impl Iterator<Item = u32> {
        // Viterbi. For each byte that ends a letter: the best score up to it, and its last piece's start and id.
        let mut best = vec![(f64::NEG_INFINITY, 0, 0); word.len() + 1];
        best[0].0 = 0.0;
        for (start, _) in word.char_indices() {
            let ends = word[start..]
                .char_indices()
                .map(|(at, c)| start + at + c.len_utf8());
            for (letters, end) in ends
                .take_while(|end| end - start <= self.longest)
                .enumerate()
            {
                let piece = self
                    .pieces
                    .get(&word[start..end])
                    .or((letters == 0).then_some(&self.unknown));
                if let Some(&(id, score)) =
                    piece.filter(|piece| best[start].0 + piece.1 > best[end].0)
                {
                    best[end] = (best[start].0 + score, start, id);
                }
            }
        }
        let backwards = std::iter::successors(Some(best[word.len()]), |last| {
            (last.1 > 0).then(|| best[last.1])
        });
        backwards
            .map(|piece| piece.2)
            .collect::<Vec<_>>()
            .into_iter()
            .rev()
    }
}

#[cfg(test)]
mod tests {
    use crate::{model::Files, retrieval::starter_corpus, tokens::Subwords};
    use rand::{RngExt, SeedableRng, rngs::StdRng};

    #[test]
    fn the_ids_are_the_crates_own_in_any_script() {
        let json = Files::open("sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2")
            .unwrap()
            .required("tokenizer.json")
            .unwrap();
        let [ours, theirs] =
            [Subwords::for_embedding, Subwords::new].map(|load| load(&json, usize::MAX).unwrap());
        let dialogues = starter_corpus::dialogues().unwrap();
        let turns = dialogues
            .iter()
            .flat_map(|dialogue| &dialogue.turns)
            .map(|turn| turn.text.clone());
        let mut rng = StdRng::seed_from_u64(0);
        let noise = (0..2000).map(|_| {
            let script = [
                0x20, 0x60, 0x430, 0x620, 0x915, 0xe01, 0x3131, 0x4e00, 0xff21, 0x1f600, 0x1fae0,
            ][rng.random_range(0..11)];
            (0..30)
                .filter_map(|_| {
                    char::from_u32(if rng.random_bool(0.1) {
                        0x20
                    } else {
                        script + rng.random_range(0..32)
                    })
                })
                .collect()
        });
        for text in turns
            .chain(noise)
            .chain(["a</s> <mask> ▁b▁".into(), "internationalisation".into()])
        {
            assert_eq!(
                ours.truncated(&text, 24).unwrap(),
                theirs.truncated(&text, 24).unwrap(),
                "{text}"
            );
        }
    }
}
