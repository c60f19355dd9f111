//! A Hugging Face tokenizer, of a generator or an embedder.

use super::{
    tokenizer::{ESCAPE, Scheme},
    unigram::Unigram,
    vocabulary::TokenizerJson,
};
use anyhow::{Result, anyhow, ensure};
use std::collections::HashSet;
use tokenizers::{DecodeOptions, EncodeOptions, TruncationParams};

/// In memory its control tokens are renamed to start with [`ESCAPE`]; the ids stay as they were trained.
pub struct Subwords {
    inner: tokenizers::Tokenizer,
    /// Each control token's id and unescaped text.
    control: Vec<(u32, String)>,
    /// Added tokens that are ordinary text, such as KoBART's emoticons.
    added: HashSet<u32>,
    unigram: Option<Unigram>,
}

impl Subwords {
    /// From a `tokenizer.json`, for a model with `vocabulary` embeddings.
    pub fn new(json: &[u8], vocabulary: usize) -> Result<Self> {
        Self::load(json, vocabulary, |_| None)
    }

    /// Good only for [`Subwords::truncated`], and smaller if the vocabulary is large.
    pub fn for_embedding(json: &[u8], vocabulary: usize) -> Result<Self> {
        Self::load(json, vocabulary, Unigram::take)
    }

    fn load(
        json: &[u8],
        vocabulary: usize,
        take: fn(&mut serde_json::Value) -> Option<Unigram>,
    ) -> Result<Self> {
        let mut json = TokenizerJson::parse(json)?;
        let (control, added): (Vec<_>, Vec<_>) = json
            .added()
            .partition(|(_, text)| super::vocabulary::is_control(text));
        let size = json.size();
        ensure!(
            size <= vocabulary,
            "tokenizer.json has {size} tokens, but the model has only {vocabulary}"
        );
        let unigram = take(&mut json.0);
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
            unigram,
            added: added.into_iter().map(|(id, _)| id).collect(),
        })
    }

    fn ids(&self, text: &str, options: EncodeOptions) -> Result<Vec<u32>> {
        let mut tokens = Vec::new();
        let encoded = self
            .inner
            .encode_into(text, &options.without_padding(), &mut tokens);
        encoded.map_err(|error| anyhow!("cannot tokenise: {error}"))?;
        Ok(tokens.into_iter().map(|token| token.id()).collect())
    }

    /// With the model's opening and closing tokens, and cut to `limit`.
    pub fn truncated(&self, text: &str, limit: usize) -> Result<Vec<u32>> {
        if let Some(unigram) = &self.unigram {
            return Ok(unigram.merge(
                &self.ids(text, EncodeOptions::default().without_truncation())?,
                limit,
            ));
        }
        let mut truncation = TruncationParams::default();
        truncation.max_length = limit;
        self.ids(text, EncodeOptions::default().with_truncation(truncation))
    }
}

impl Scheme for Subwords {
    fn control(&self) -> &[(u32, String)] {
        &self.control
    }

    fn encode(&self, text: &str, framed: bool) -> Result<Vec<u32>> {
        let options = if framed {
            EncodeOptions::default()
        } else {
            EncodeOptions::no_specials()
        };
        self.ids(text, options.without_truncation())
    }

    fn decode(&self, ids: &[u32]) -> Result<String> {
        let decode = |ids: &[u32]| {
            let text = self.inner.decode(ids, &DecodeOptions::keep_specials());
            text.map_err(|error| anyhow!("cannot decode: {error}"))
        };
        let known = |id: &u32| self.inner.id_to_token(*id).is_some();
        let ids: Vec<u32> = ids.iter().copied().filter(known).collect();
        let mut text = decode(&ids)?;
        // Encoding puts a space after an added token, which splits a word such as `BI`+`G`.
        for at in (1..ids.len())
            .rev()
            .filter(|&at| self.added.contains(&ids[at - 1]))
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
        Ok(text)
    }
}
