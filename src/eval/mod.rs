//! Scores a model on held-out dialogues: as it is served, and under the paper's protocol.

pub mod faq;
pub mod metrics;

mod retrieval;
mod table;
mod unseen;

use crate::{
    bot::{Bot, BotSettings, IndexChoice, ReferenceMode, Reply, Request, Retriever},
    corpus::split::SplitOptions,
    dialogue::{Dialogue, History, Pair},
    model::{Embedder, ModelFolder},
    progress,
    retrieval::{Index, Miner},
};
use anyhow::{Result, ensure};

use serde::Serialize;
use std::{collections::HashMap, fmt};
use table::{Answers, Truth};
pub use table::{ScoreTable, TokenUnit};
pub use unseen::Unseen;

/// What is scored, besides the served replies.
pub struct EvalOptions<'a> {
    /// With this, the paper's protocol is scored too.
    pub mining_threshold: Option<f32>,
    /// Whether retrieval is also scored by itself, under each method.
    pub every_method: bool,
    pub units: &'a [TokenUnit<'a>],
    /// Whole dialogues are scored until there are this many replies.
    pub most_replies: usize,
    /// If it is by pair, all of the corpus's replies to a held-out history are BLEU references.
    pub split: &'a SplitOptions,
    pub corpus: &'a [Dialogue],
}

/// A running model, and what it is measured with.
pub struct Evaluator<'a> {
    pub bot: Bot,
    /// The paper's baseline: a model trained without references.
    baseline: Option<Bot>,
    /// Holds none of the dialogues to be scored. Its replies are the mining pool too.
    index: Option<(&'a Index, &'a dyn Embedder)>,
    options: EvalOptions<'a>,
}

/// Tables of the same rows, one for each unit.
#[derive(Debug, Serialize)]
pub struct Section {
    pub title: &'static str,
    pub replies: usize,
    pub tables: Vec<ScoreTable>,
}

#[derive(Debug, Serialize)]
pub struct Sample {
    pub history: Vec<String>,
    pub reference: Option<String>,
    pub reply: String,
    pub truth: String,
}

#[derive(Debug, Serialize)]
pub struct Evaluation {
    pub dialogues: usize,
    pub served: Section,
    /// Only the replies for which a reference can be mined, as in the paper's test set.
    pub paper: Option<Section>,
    pub retrieval: Option<retrieval::Comparison>,
    pub samples: Vec<Sample>,
}

/// A held-out reply.
#[derive(Clone, Copy)]
struct Case<'a> {
    pair: Pair<'a>,
    dialogue: usize,
}

/// The bot's reply to each pair's history, in the pair's style if the model knows it.
fn ask<'a>(
    bot: &Bot,
    label: &str,
    asked: impl Iterator<Item = (Pair<'a>, ReferenceMode)>,
) -> Result<Vec<Reply>> {
    let request = |(pair, reference_mode): (Pair, ReferenceMode)| {
        let history = History::new(pair.history.iter().map(|turn| (turn.role, &turn.text)))?;
        let style = pair
            .style
            .map(String::from)
            .filter(|style| bot.info.styles.contains(style));
        Ok(Request {
            style,
            reference_mode,
            ..Request::new(history)
        })
    };
    let requests = asked.map(request).collect::<Result<Vec<_>>>()?;
    let bar = progress::count(label, requests.len());
    Ok(bar
        .wrap_iter(bot.replies(requests))
        .collect::<Result<_, _>>()?)
}

/// Up to `count` served replies, spread over the pairs.
pub fn samples(bot: &Bot, pairs: &[Pair], count: usize) -> Result<Vec<Sample>> {
    let chosen = pairs.iter().step_by(pairs.len().div_ceil(count).max(1));
    let reference_mode = if bot.info.indexes.is_empty() {
        ReferenceMode::NoReference
    } else {
        ReferenceMode::Retrieve
    };
    let replies = ask(
        bot,
        "sampling",
        chosen.clone().map(|&pair| (pair, reference_mode.clone())),
    )?;
    let samples = chosen.zip(replies).map(|(pair, reply)| Sample {
        history: pair.shown_history(),
        reference: reply.reference.map(|reference| reference.text),
        reply: reply.text,
        truth: pair.reply.into(),
    });
    Ok(samples.collect())
}

fn generated(
    bot: &Bot,
    name: &'static str,
    cases: &[Case],
    reference_mode: impl Fn(usize) -> ReferenceMode,
) -> Result<Answers> {
    let replies = ask(
        bot,
        name,
        cases
            .iter()
            .enumerate()
            .map(|(at, case)| (case.pair, reference_mode(at))),
    )?;
    let copies: Vec<bool> = replies
        .iter()
        .filter_map(|reply| Some(reply.reference.as_ref()?.text == reply.text))
        .collect();
    let copied = (!copies.is_empty())
        .then(|| 100.0 * copies.iter().filter(|&&copy| copy).count() as f64 / copies.len() as f64);
    Ok(Answers {
        name,
        replies: replies.into_iter().map(|reply| reply.text).collect(),
        copied,
    })
}

impl<'a> Evaluator<'a> {
    /// Starts the model in `settings` on `retriever`'s index. For a model that takes no reference,
    /// the index only gives rows to compare with.
    pub fn start(
        settings: BotSettings,
        baseline: Option<&str>,
        retriever: Option<&'a Retriever>,
        mut options: EvalOptions<'a>,
    ) -> Result<Self> {
        let takes_reference = !ModelFolder::open(&settings.model)?.takes_no_reference();
        options.mining_threshold = options.mining_threshold.filter(|_| takes_reference);
        options.every_method &= takes_reference;
        let index = match retriever {
            Some(retriever) if takes_reference => IndexChoice::Built(retriever.index.clone()),
            _ => IndexChoice::None,
        };
        let baseline = baseline.map(|model| {
            Bot::start(BotSettings {
                public: settings.public,
                ..BotSettings::new(model, IndexChoice::None, settings.runtime)
            })
        });
        Ok(Self {
            baseline: baseline.transpose()?,
            bot: Bot::start(BotSettings { index, ..settings })?,
            index: retriever.map(|retriever| (&*retriever.index, &*retriever.embedder as _)),
            options,
        })
    }

    fn window(&self) -> usize {
        self.index
            .map_or(0, |(index, _)| index.settings.history_turns)
            .max(self.bot.info.history_turns)
    }

    pub fn run(&self, held_out: &[&Dialogue]) -> Result<Evaluation> {
        let (mut cases, mut dialogues) = (Vec::new(), held_out.to_vec());
        // Fingerprints are hashes, so the first dialogues in their order are a random sample.
        dialogues.sort_by_cached_key(|dialogue| dialogue.fingerprint());
        let window = self.window();
        for (dialogue, turns) in dialogues.iter().enumerate() {
            if cases.len() < self.options.most_replies {
                cases.extend(turns.pairs(window).map(|pair| Case { pair, dialogue }));
            }
        }
        ensure!(!cases.is_empty(), "there is no held-out reply to score");

        let mut unguided = Vec::new();
        for (bot, name) in [
            (self.baseline.as_ref(), "baseline model"),
            (Some(&self.bot), "no reference"),
        ] {
            unguided.extend(
                bot.map(|bot| generated(bot, name, &cases, |_| ReferenceMode::NoReference))
                    .transpose()?,
            );
        }
        let paper = self
            .index
            .zip(self.options.mining_threshold)
            .map(|(index, threshold)| self.paper(&cases, &unguided, index, threshold))
            .transpose()?;
        let mut answers = unguided;
        if let Some((index, embedder)) = self.index {
            let frequent = vec![index.most_frequent_reply().to_owned(); cases.len()];
            answers.insert(
                0,
                Answers {
                    name: "most frequent reply",
                    replies: frequent,
                    copied: None,
                },
            );
            let found = retrieval::search(index, embedder, &cases, false)?;
            answers.insert(1, retrieval::bare("bare retrieved reference", &found));
        }
        if !self.bot.info.indexes.is_empty() {
            answers.push(generated(&self.bot, "served", &cases, |_| {
                ReferenceMode::Retrieve
            })?);
        }
        Ok(Evaluation {
            dialogues: cases.last().map_or(0, |case| case.dialogue + 1),
            served: self.section("As served: the reference is retrieved from the history. Only this predicts real use.", &cases, &answers)?,
            paper: paper.flatten(),
            retrieval: self.index.filter(|_| self.options.every_method).map(|(index, embedder)| self.compare(index, embedder, &cases)).transpose()?,
            samples: samples(&self.bot, &cases.iter().map(|case| case.pair).collect::<Vec<_>>(), 10)?,
        })
    }

    fn paper(
        &self,
        cases: &[Case],
        unguided: &[Answers],
        (index, embedder): (&Index, &dyn Embedder),
        threshold: f32,
    ) -> Result<Option<Section>> {
        let truths: Vec<_> = cases.iter().map(|case| case.pair.reply).collect();
        let mined = Miner::new(index.replies(), embedder)?.mine(&truths, threshold, embedder)?;
        let kept = mined
            .into_iter()
            .enumerate()
            .filter_map(|(at, mined)| Some((at, mined.kept()?.to_owned())));
        let (places, references): (Vec<usize>, Vec<String>) = kept.unzip();
        if places.is_empty() {
            return Ok(None);
        }
        let cases: Vec<_> = places.iter().map(|&at| cases[at]).collect();
        let of_mined = |all: &Answers| Answers {
            replies: places.iter().map(|&at| all.replies[at].clone()).collect(),
            ..*all
        };
        let mut answers: Vec<_> = unguided.iter().map(of_mined).collect();
        let guided = generated(&self.bot, "paper's protocol", &cases, |at| {
            ReferenceMode::Reference(references[at].clone())
        })?;
        answers.extend([
            Answers {
                name: "bare mined reference",
                replies: references,
                copied: None,
            },
            guided,
        ]);
        self.section("The paper's protocol: the reference is mined from the true reply, which a server never has.", &cases, &answers).map(Some)
    }

    fn section(&self, title: &'static str, cases: &[Case], answers: &[Answers]) -> Result<Section> {
        let mut histories = HashMap::new();
        let truths = cases
            .iter()
            .enumerate()
            .map(|(at, &Case { pair, dialogue })| Truth {
                text: pair.reply,
                history: *histories.entry((pair.history, pair.style)).or_insert(at),
                dialogue,
            });
        let truths: Vec<_> = truths.collect();
        let others = self
            .options
            .corpus
            .iter()
            .filter(|_| self.options.split.by_pair())
            .flat_map(|dialogue| dialogue.pairs(self.window()));
        let others: Vec<_> = others
            .filter_map(|pair| Some((*histories.get(&(pair.history, pair.style))?, pair.reply)))
            .collect();
        let tables = self
            .options
            .units
            .iter()
            .map(|&unit| ScoreTable::new(unit, &truths, &others, answers));
        Ok(Section {
            title,
            replies: cases.len(),
            tables: tables.collect::<Result<_>>()?,
        })
    }
}

impl Evaluation {
    pub fn sections(&self) -> impl Iterator<Item = &Section> {
        [&self.served]
            .into_iter()
            .chain(&self.paper)
            .chain(self.retrieval.as_ref().map(|comparison| &comparison.scores))
    }
}

impl fmt::Display for Evaluation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(
            f,
            "{} held-out dialogues; ± is half of a 95% bootstrap interval over dialogues.",
            self.dialogues
        )?;
        for section in self.sections() {
            writeln!(f, "\n{} ({} replies)", section.title, section.replies)?;
            section
                .tables
                .iter()
                .try_for_each(|table| write!(f, "\n{table}"))?;
        }
        self.retrieval
            .iter()
            .try_for_each(|comparison| write!(f, "\n{comparison}"))
    }
}
