//! A model's decoding defaults, and how they are read from a `generation_config.json`.

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

/// When beam search stops, as `early_stopping` in transformers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EarlyStopping {
    /// As soon as there are as many finished replies as beams.
    WhenFull,
    /// When no live beam is likely to do better.
    WhenUnlikely,
    /// When no live beam can do better.
    Never,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Decoding {
    /// Counts the end token, as transformers does.
    pub max_tokens: usize,
    pub min_tokens: usize,
    pub beams: usize,
    /// Zero takes the likeliest token; more samples.
    pub temperature: f32,
    pub top_p: f32,
    /// Zero for no limit.
    pub top_k: usize,
    pub repetition_penalty: f32,
    /// No run of this many tokens comes twice; zero for no limit.
    pub no_repeat_ngram: usize,
    /// The same, but a run may come as often as the reference has it, so that `10,000,000원`
    /// can still be copied.
    pub loop_ngram: usize,
    /// Added to the logit of the reference's next token for as long as the reply has followed it.
    /// It is for a model too small to count `ㅋ`s and zeros, and taught only to copy.
    pub copy_bias: f32,
    pub length_penalty: f32,
    pub early_stopping: EarlyStopping,
}

impl Default for Decoding {
    fn default() -> Self {
        Self {
            max_tokens: 128,
            min_tokens: 0,
            beams: 1,
            temperature: 0.0,
            top_p: 1.0,
            top_k: 0,
            repetition_penalty: 1.0,
            no_repeat_ngram: 0,
            loop_ngram: 4,
            copy_bias: 0.0,
            length_penalty: 1.0,
            early_stopping: EarlyStopping::WhenUnlikely,
        }
    }
}

/// The tokens that open and close a reply, and those it may not hold.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SpecialTokens {
    /// The decoder's start token, then the forced first token if there is one.
    pub opening: Vec<u32>,
    pub ends: Vec<u32>,
    /// Forced as the last token of a reply that reaches its limit.
    pub forced_end: Option<u32>,
    /// Runs of tokens that may not be completed.
    pub banned: Vec<Vec<u32>>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Ids {
    One(u32),
    Many(Vec<u32>),
}

impl Ids {
    fn all(&self) -> &[u32] {
        match self {
            Self::One(id) => std::slice::from_ref(id),
            Self::Many(ids) => ids,
        }
    }
}

/// `generation_config.json`; older models have these keys in `config.json`.
#[derive(Deserialize)]
pub struct GenerationConfig {
    decoder_start_token_id: Option<u32>,
    bos_token_id: Option<u32>,
    eos_token_id: Option<Ids>,
    forced_bos_token_id: Option<u32>,
    forced_eos_token_id: Option<Ids>,
    suppress_tokens: Option<Vec<u32>>,
    bad_words_ids: Option<Vec<Vec<u32>>>,
    max_length: Option<usize>,
    max_new_tokens: Option<usize>,
    min_length: Option<usize>,
    min_new_tokens: Option<usize>,
    num_beams: Option<usize>,
    do_sample: Option<bool>,
    temperature: Option<f32>,
    top_p: Option<f32>,
    top_k: Option<usize>,
    repetition_penalty: Option<f32>,
    no_repeat_ngram_size: Option<usize>,
    length_penalty: Option<f32>,
    early_stopping: Option<serde_json::Value>,
}

impl GenerationConfig {
    /// A start or end token that is not given here comes from `config`.
    pub fn special_tokens(&self, config: &Self, vocabulary: usize) -> Result<SpecialTokens> {
        let start = self
            .decoder_start_token_id
            .or(config.decoder_start_token_id)
            .or(self.bos_token_id);
        let ends = self
            .eos_token_id
            .as_ref()
            .or(config.eos_token_id.as_ref())
            .map(Ids::all);
        let suppressed = self.suppress_tokens.iter().flatten().map(|&id| vec![id]);
        let bad_words = self
            .bad_words_ids
            .iter()
            .flatten()
            .filter(|run| !run.is_empty())
            .cloned();
        let tokens = SpecialTokens {
            opening: [start.context("it names no decoder_start_token_id")?]
                .into_iter()
                .chain(self.forced_bos_token_id)
                .collect(),
            ends: ends
                .filter(|ends| !ends.is_empty())
                .context("it names no eos_token_id")?
                .to_vec(),
            forced_end: self
                .forced_eos_token_id
                .as_ref()
                .and_then(|ids| ids.all().first().copied()),
            banned: suppressed.chain(bad_words).collect(),
        };
        let mut ids = tokens
            .opening
            .iter()
            .chain(&tokens.ends)
            .chain(&tokens.forced_end)
            .chain(tokens.banned.iter().flatten());
        ensure!(
            ids.all(|&id| (id as usize) < vocabulary),
            "its generation settings name a token outside the vocabulary"
        );
        Ok(tokens)
    }

    /// What transformers would do, except that a reply with no stated limit may pass 20 tokens.
    pub fn decoding(&self) -> Decoding {
        let usual = Decoding::default();
        let sample = self.do_sample == Some(true);
        // The lengths count the decoder's start token.
        let new = |length: Option<usize>| length.map(|length| length.saturating_sub(1));
        Decoding {
            max_tokens: self
                .max_new_tokens
                .or(new(self.max_length))
                .unwrap_or(usual.max_tokens),
            min_tokens: self.min_new_tokens.or(new(self.min_length)).unwrap_or(0),
            beams: self.num_beams.filter(|_| !sample).unwrap_or(1),
            temperature: if sample {
                self.temperature.unwrap_or(1.0)
            } else {
                0.0
            },
            top_p: self.top_p.unwrap_or(1.0),
            top_k: self.top_k.unwrap_or(if sample { 50 } else { 0 }),
            repetition_penalty: self.repetition_penalty.unwrap_or(1.0),
            no_repeat_ngram: self.no_repeat_ngram_size.unwrap_or(0),
            loop_ngram: 0,
            copy_bias: 0.0,
            length_penalty: self.length_penalty.unwrap_or(1.0),
            early_stopping: match &self.early_stopping {
                Some(value) if value == true => EarlyStopping::WhenFull,
                Some(value) if value == "never" => EarlyStopping::Never,
                _ => EarlyStopping::WhenUnlikely,
            },
        }
    }
}
