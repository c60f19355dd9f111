//! Training examples: U-R pairs with their references, drawn into batches of tokens.

use super::copy_task::CopyTask;
use crate::{
    dialogue::{Dialogue, Pair, prompt::Prompt},
    kernels,
    model::{Embedder, SpecialTokens},
    progress,
    retrieval::{Index, Miner, Mining, SearchQuery},
    tokens::Tokenizer,
    train::references::{Mix, ReferenceKind},
};
use anyhow::Result;
use rand::{
    RngExt, SeedableRng,
    rngs::Xoshiro256PlusPlus,
    seq::{IndexedRandom, SliceRandom},
};

use std::collections::HashMap;

/// The probability that the style is left out, so that a request need not name one.
const UNSTYLED: f64 = 0.2;
/// A history is mostly in its reply's style, so a model would read the style there and ignore the one
/// asked for. This is the probability that a reply gets the history of its twin in another style.
const TWINNED: f64 = 0.6;
/// The probability that a reply with no twin gets a random history, if that is in another style.
const MISMATCHED: f64 = 0.4;
/// The probability that the reference is the reply itself instead of its twin. Without it a model
/// would learn to change every reference's style.
const SAME_STYLE: f64 = 0.3;
/// Examples are sorted by length within groups of this many batches, to pad less.
const GROUPED_BATCHES: usize = 16;

pub struct Example<'a> {
    pub pair: Pair<'a>,
    dialogue: u64,
    pub mined: Mining<'a>,
    /// The pair whose reply was mined, if it is in another style.
    twin: Option<Pair<'a>>,
    retrieved: Option<String>,
}

pub fn collect<'a>(dialogues: &[&'a Dialogue], history_turns: usize) -> Vec<Example<'a>> {
    let examples = dialogues.iter().flat_map(|dialogue| {
        let fingerprint = dialogue.fingerprint();
        let example = move |pair| Example {
            pair,
            dialogue: fingerprint,
            mined: Mining::NotSimilar,
            twin: None,
            retrieved: None,
        };
        dialogue.pairs(history_turns).map(example)
    });
    examples.collect()
}

/// Mines references for both sides of a split, from the training replies alone.
pub fn mine<'a>(
    training: &mut [Example<'a>],
    held_out: &mut [Example<'a>],
    threshold: f32,
    embedder: &dyn Embedder,
) -> Result<()> {
    let miner = Miner::new(training.iter().map(|example| example.pair.reply), embedder)?;
    let pairs: HashMap<_, _> = training
        .iter()
        .map(|example| (example.pair.reply, example.pair))
        .collect();
    let replies: Vec<_> = training
        .iter()
        .chain(&*held_out)
        .map(|example| example.pair.reply)
        .collect();
    for (example, mined) in training
        .iter_mut()
        .chain(held_out)
        .zip(miner.mine(&replies, threshold, embedder)?)
    {
        example.mined = mined;
        example.twin = mined
            .kept()
            .map(|reply| pairs[reply])
            .filter(|twin| twin.style != example.pair.style);
    }
    Ok(())
}

/// Gives each example the reference that a server would, had it never seen the example's dialogue.
pub fn retrieve(examples: &mut [Example], index: &Index, embedder: &dyn Embedder) -> Result<()> {
    let bar = progress::count("retrieving", examples.len());
    for examples in examples.chunks_mut(512) {
        let query = |&Example { pair, dialogue, .. }| SearchQuery {
            except: Some(dialogue),
            ..SearchQuery::new(pair.history, pair.style)
        };
        let found = index.search(&examples.iter().map(query).collect::<Vec<_>>(), embedder)?;
        for (example, found) in examples.iter_mut().zip(found) {
            example.retrieved = found
                .filter(|found| found.score >= index.settings.min_score() && !found.needs_staff())
                .map(|found| found.reply);
            bar.inc(1);
        }
    }
    Ok(())
}

/// An example as tokens. The reply runs from the decoder's start token to the end token.
pub struct Encoded {
    pub prompt: Vec<u32>,
    pub reply: Vec<u32>,
}

/// Turns examples into batches. What it gives depends only on the seed and the epoch, so a resumed
/// run meets the same batches.
pub struct Batcher<'a> {
    pub tokenizer: &'a Tokenizer,
    pub special: &'a SpecialTokens,
    pub max_tokens: usize,
    pub styles: &'a [String],
    pub mix: &'a Mix,
    pub copy_task: Option<CopyTask<'a>>,
    pub size: usize,
    pub seed: u64,
}

impl Batcher<'_> {
    pub fn epoch(&self, examples: &[Example], epoch: usize) -> Result<Vec<Vec<Encoded>>> {
        let mut rng =
            Xoshiro256PlusPlus::seed_from_u64(self.seed ^ (epoch as u64).rotate_right(16));
        let mut order: Vec<_> = examples
            .iter()
            .map(|example| (example, rng.random::<u64>()))
            .collect();
        order.shuffle(&mut rng);
        let encoded = kernels::map(&order, |&(example, seed)| {
            self.encode(example, examples, seed)
        });
        let mut encoded = encoded.into_iter().collect::<Result<Vec<_>>>()?;
        for group in encoded.chunks_mut(self.size * GROUPED_BATCHES) {
            group.sort_by_key(|example| example.prompt.len() + example.reply.len());
        }
        let (count, mut encoded) = (encoded.len().div_ceil(self.size), encoded.into_iter());
        let mut batches: Vec<Vec<_>> = (0..count)
            .map(|_| encoded.by_ref().take(self.size).collect())
            .collect();
        batches.shuffle(&mut rng);
        Ok(batches)
    }

    fn encode(&self, example: &Example, all: &[Example], seed: u64) -> Result<Encoded> {
        let (pair, mut rng) = (example.pair, Xoshiro256PlusPlus::seed_from_u64(seed));
        let kind = self.mix.draw(&mut rng);
        let random_text = self
            .copy_task
            .as_ref()
            .filter(|_| kind == ReferenceKind::Random)
            .map(|copy_task| copy_task.text(pair.reply, &mut rng));
        let reply = random_text.as_deref().unwrap_or(pair.reply);
        let reference = match kind {
            ReferenceKind::Mined if example.twin.is_some() && rng.random_bool(SAME_STYLE) => {
                Some(reply)
            }
            ReferenceKind::Mined => example.mined.kept().or(example.retrieved.as_deref()),
            ReferenceKind::Retrieved => example.retrieved.as_deref(),
            ReferenceKind::Misleading => all.choose(&mut rng).map(|other| other.pair.reply),
            ReferenceKind::True | ReferenceKind::Random => Some(reply),
            ReferenceKind::None => None,
        };
        let style = pair.style.filter(|_| !rng.random_bool(UNSTYLED));
        let other = match (style, example.twin) {
            (None, _) => None,
            (_, Some(twin)) => rng.random_bool(TWINNED).then_some(twin),
            (_, None) => all
                .choose(&mut rng)
                .map(|other| other.pair)
                .filter(|other| other.style != style && rng.random_bool(MISMATCHED)),
        };
        let prompt = self
            .tokenizer
            .encode_prompt(
                Prompt {
                    style,
                    history: other.unwrap_or(pair).history,
                    reference,
                },
                self.max_tokens,
            )?
            .ids;
        let mut reply = [
            &self.special.opening[..],
            &self.tokenizer.encode_reply(reply)?,
            &self.special.ends[..1],
        ]
        .concat();
        reply[0] = style
            .and_then(|style| self.tokenizer.style_start(self.styles, style))
            .unwrap_or(reply[0]);
        reply.truncate(self.max_tokens);
        Ok(Encoded { prompt, reply })
    }
}
