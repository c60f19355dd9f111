//! Text to tokens and back, such that what a user types is never a control token.

use super::vocabulary::TokenizerJson;
use crate::dialogue::{
    normalise,
    prompt::{self, Prompt},
};
use anyhow::{Result, anyhow, ensure};
use std::{collections::HashSet, ops::Range};
use tokenizers::{DecodeOptions, EncodeOptions, TruncationParams};

/// In memory, each control token is renamed to start with this noncharacter. `normalise` removes
/// it from all text, so only we can spell such a token; the ids stay as they were trained.
const ESCAPE: &str = "\u{fdd0}";

/// A tokenizer, of a generator or an embedder, whose control tokens are escaped.
pub struct TextEncoder {
    inner: tokenizers::Tokenizer,
    /// Each control token's id and unescaped text.
    control: Vec<(u32, String)>,
    /// Added tokens that are ordinary text, such as KoBART's emoticons.
    added: HashSet<u32>,
}

impl TextEncoder {
    /// From a `tokenizer.json`, for a model with `vocabulary` embeddings.
    pub fn new(json: &[u8], vocabulary: usize) -> Result<Self> {
        let mut json = TokenizerJson::parse(json)?;
        let (control, added): (Vec<_>, Vec<_>) = json
            .added()
            .partition(|(_, text)| super::vocabulary::is_control(text));
        let size = json.size();
        ensure!(
            size <= vocabulary,
            "tokenizer.json has {size} tokens, but the model has only {vocabulary}"
        );
        json.rename(
            &control
                .iter()
                .map(|(_, text)| (text.clone(), format!("{ESCAPE}{text}")))
                .collect(),
        );
        let inner = tokenizers::from_str(&json.into_string())
            .map_err(|error| anyhow!("tokenizer.json: {error}"))?;
        Ok(Self {
            inner,
            control,
            added: added.into_iter().map(|(id, _)| id).collect(),
        })
    }

    fn encode(&self, text: &str, options: EncodeOptions) -> Result<Vec<u32>> {
        let mut tokens = Vec::new();
        let encoded = self
            .inner
            .encode_into(text, &options.without_padding(), &mut tokens);
        encoded.map_err(|error| anyhow!("cannot tokenise: {error}"))?;
        Ok(tokens.into_iter().map(|token| token.id()).collect())
    }

    /// With the model's opening and closing tokens, and cut to `limit`.
    pub fn truncated(&self, text: &str, limit: usize) -> Result<Vec<u32>> {
        let mut truncation = TruncationParams::default();
        truncation.max_length = limit;
        self.encode(text, EncodeOptions::default().with_truncation(truncation))
    }
}

/// A prompt's tokens, and which of them are the reference's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EncodedPrompt {
    pub ids: Vec<u32>,
    pub reference: Range<usize>,
}

/// A generator's tokenizer.
pub struct Tokenizer {
    encoder: TextEncoder,
    is_control: HashSet<u32>,
    /// The ids of `<user>` and `<refer>`.
    user: u32,
    refer: u32,
}

impl Tokenizer {
    pub fn new(json: &[u8], vocabulary: usize) -> Result<Self> {
        let encoder = TextEncoder::new(json, vocabulary)?;
        let id = |marker: &str| {
            let token = encoder.control.iter().find(|(_, text)| text == marker);
            token.map(|&(id, _)| id).ok_or_else(|| {
                anyhow!("its tokenizer has no {marker} marker, so it was not trained on this prompt; fine-tune it first with `malbeot train --base`")
            })
        };
        prompt::MARKERS
            .iter()
            .try_for_each(|marker| id(marker).map(drop))?;
        let is_control = encoder.control.iter().map(|&(id, _)| id).collect();
        Ok(Self {
            user: id(prompt::USER)?,
            refer: id(prompt::REFER)?,
            is_control,
            encoder,
        })
    }

    /// The ids of the markers, of padding and of the like.
    pub fn control_ids(&self) -> impl Iterator<Item = u32> {
        self.encoder.control.iter().map(|&(id, _)| id)
    }

    pub fn control_text(&self, id: u32) -> Option<&str> {
        self.encoder
            .control
            .iter()
            .find(|token| token.0 == id)
            .map(|token| &*token.1)
    }

    /// The ids that transformers gives for the prompt's string, in at most `limit` tokens. A prompt
    /// that is too long loses its oldest turns. If the last turn and the reference are too long by
    /// themselves, the turn loses its start and the reference its end, the longer of them first.
    pub fn encode_prompt(&self, mut prompt: Prompt, limit: usize) -> Result<EncodedPrompt> {
        let mut ids = loop {
            let ids = self.encoder.encode(
                &prompt.render(ESCAPE),
                EncodeOptions::default().without_truncation(),
            )?;
            if ids.len() <= limit || prompt.history.len() <= 1 {
                break ids;
            }
            prompt.history = &prompt.history[1..];
        };
        let after = |marker: u32| ids.iter().rposition(|&id| id == marker).map(|at| at + 1);
        let (Some(turn_start), Some(start)) = (after(self.user), after(self.refer)) else {
            return Err(anyhow!("the tokenizer does not keep the markers whole"));
        };
        let closing = ids[start..]
            .iter()
            .rev()
            .take_while(|id| self.is_control.contains(id))
            .count();
        let len = if prompt.reference.is_some() {
            ids.len() - closing - start
        } else {
            0
        };
        let turn = start - 1 - turn_start;
        let room = (turn + len).saturating_sub(ids.len().saturating_sub(limit));
        ensure!(
            ids.len() <= limit || room >= 2,
            "the model has no room for a prompt"
        );
        let kept = len.min((room / 2).max(room.saturating_sub(turn)));
        let cut = turn - (room - kept);
        ids.drain(start + kept..start + len);
        ids.drain(turn_start..turn_start + cut);
        Ok(EncodedPrompt {
            ids,
            reference: start - cut..start - cut + kept,
        })
    }

    /// A reply's tokens. It opens with a space, as a reference does, so that the two match.
    pub fn encode_reply(&self, text: &str) -> Result<Vec<u32>> {
        self.encoder.encode(
            &format!(" {text}"),
            EncodeOptions::no_specials().without_truncation(),
        )
    }

    /// Text fit to show: no control token, even spelt out, and no damaged character.
    pub fn decode(&self, ids: &[u32]) -> Result<String> {
        let decode = |ids: &[u32]| {
            let text = self
                .encoder
                .inner
                .decode(ids, &DecodeOptions::keep_specials());
            text.map_err(|error| anyhow!("cannot decode: {error}"))
        };
        let known = |id: &u32| {
            !self.is_control.contains(id) && self.encoder.inner.id_to_token(*id).is_some()
        };
        let ids: Vec<u32> = ids.iter().copied().filter(known).collect();
        let mut text = decode(&ids)?;
        // Encoding puts a space after an added token, which splits a word such as `BI`+`G`.
        for at in (1..ids.len())
            .rev()
            .filter(|&at| self.encoder.added.contains(&ids[at - 1]))
        {
            let before = decode(&ids[..at])?;
            let latin = |c: char| c.is_ascii_alphabetic();
            let after = text
                .strip_prefix(&before)
                .and_then(|rest| rest.strip_prefix(' '));
            if before.ends_with(latin) && after.is_some_and(|after| after.starts_with(latin)) {
                text.remove(before.len());
            }
        }
        text = normalise(&text);
        let markers = || self.encoder.control.iter().map(|(_, marker)| marker);
        while text.contains(['<', '['])
            && let Some(marker) = markers().find(|marker| text.contains(*marker))
        {
            text = normalise(&text.replace(marker, ""));
        }
        Ok(text)
    }
}
