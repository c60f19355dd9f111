//! Opens the library to the Python tests and benchmarks: a line of JSON in, a line of JSON out.

use anyhow::{Context, Result};
use clap::Parser;
use malbeot::{
    bot::Crisis,
    corpus::screening::claim,
    dialogue::{Dialogue, History, Role, classifier, prompt::Prompt, turns},
    engine::{Engine, Job},
    eval::metrics::{self, BleuCounts, Tokens},
    faq::{Faq, FaqQuery},
    kernels,
    model::{
        Decoding, Embedder, Feed, Generator, ModelFolder, Runtime, backend::tensors::floats,
        load_embedder,
    },
    retrieval::{CachedEmbedder, Index, SearchQuery},
    tokens::EncodedPrompt,
    train::generator::{Base, TrainableGenerator, examples::Encoded},
};
use serde::Deserialize;
use serde_json::{Value, json};
use std::{fs, io, path::PathBuf, time::Instant};

#[derive(Parser)]
struct Probe {
    /// A generator, an embedder or an index, as the questions need
    name: String,
    #[command(flatten)]
    runtime: Runtime,
    #[arg(skip)]
    embedder: Option<Box<dyn Embedder>>,
    #[arg(skip)]
    cached: Option<CachedEmbedder>,
}

/// A prompt's tokens, and the decoder's.
type Example = (Vec<u32>, Vec<u32>);

#[derive(Deserialize)]
#[serde(tag = "op", rename_all = "snake_case")]
enum Question {
    /// The prompt's and the reply's tokens, and the reply decoded again.
    Tokens {
        history: Vec<String>,
        reference: Option<String>,
        reply: String,
    },
    /// Each text's tokens, and those decoded again.
    Texts { texts: Vec<String> },
    /// Writes each position's logits to `out` as f32.
    Logits {
        examples: Vec<Example>,
        out: PathBuf,
    },
    /// At each position, the likeliest token and the log probability of the true one.
    Score { examples: Vec<Example> },
    Generate {
        prompts: Vec<Vec<u32>>,
        decoding: Decoding,
    },
    /// The loss, and each parameter's gradient.
    Gradients { examples: Vec<Example> },
    /// The seconds taken, and the vectors unless `discard`.
    Embed {
        texts: Vec<String>,
        #[serde(default)]
        discard: bool,
    },
    /// Each history's match, and the seconds that it took with its turns already embedded.
    Search {
        histories: Vec<Vec<String>>,
        #[serde(default)]
        exact: bool,
    },
    /// Indexes these questions and answers. For each of `questions`, its outcome; or with `signals`, its candidates.
    Faq {
        rows: Vec<(String, String)>,
        questions: Vec<String>,
        #[serde(default)]
        signals: bool,
    },
    /// Writes the texts' vectors to `out` as the index stores them.
    Records { texts: Vec<String>, out: PathBuf },
    /// Each text's features, as the n-gram classifiers see them.
    Ngrams { texts: Vec<String> },
    /// For each text, the crisis that it tells of, and whether staff would claim something by it.
    Safety { texts: Vec<String> },
    /// Each reply's ROUGE against its first truth, and the BLEU of all.
    Metrics { replies: Vec<(Tokens, Vec<Tokens>)> },
}

/// Feeds one token at a time, through the cache, and calls `row` with its logits and the next token.
fn read(
    generator: &dyn Generator,
    (prompt, reply): &Example,
    mut row: impl FnMut(&[f32], u32),
) -> Result<()> {
    let mut state = generator.start(&[prompt])?.remove(0);
    for (position, pair) in reply.windows(2).enumerate() {
        let feed = Feed {
            state: &mut *state,
            position,
            tokens: &pair[..1],
        };
        row(generator.step(&mut [feed])?.row(0), pair[1]);
    }
    Ok(())
}

impl Probe {
    fn embedder(&mut self) -> Result<&dyn Embedder> {
        if self.embedder.is_none() {
            self.embedder = Some(load_embedder(&self.name, &self.runtime)?);
        }
        self.embedder.as_deref().context("no embedder")
    }

    fn faq(
        &mut self,
        rows: &[(String, String)],
        questions: &[String],
        signals: bool,
    ) -> Result<Value> {
        let embedder = match &mut self.cached {
            Some(embedder) => embedder,
            empty => empty.insert(CachedEmbedder::load(
                &self.name,
                &self.runtime,
                CachedEmbedder::LARGE,
            )?),
        };
        let dialogues: Vec<_> = rows
            .iter()
            .map(|(question, answer)| Dialogue {
                turns: turns([(Role::User, question), (Role::Agent, answer)]),
                ..Dialogue::default()
            })
            .collect();
        let faq = Faq::new(Faq::build_index(&dialogues, self.name.clone(), embedder)?.into());
        if signals {
            let texts: Vec<_> = questions.iter().map(String::as_str).collect();
            let (records, answers) = (
                faq.index.records(&texts, embedder)?,
                Vec::from_iter(faq.rows().map(|row| row.1)),
            );
            let work: Vec<_> = texts
                .iter()
                .zip(records.chunks(records.len() / texts.len()))
                .collect();
            return Ok(json!(kernels::map(&work, |(text, record)| {
                let candidates = faq.candidates(text, record, None).into_iter();
                Vec::from_iter(
                    candidates.map(|candidate| (answers[candidate.wording], candidate.signals)),
                )
            })));
        }
        let histories: Vec<_> = questions
            .iter()
            .map(|text| turns([(Role::User, text)]))
            .collect();
        let queries: Vec<_> = histories
            .iter()
            .map(|history| FaqQuery {
                history,
                style: None,
                except: None,
            })
            .collect();
        Ok(json!(faq.answer(
            &queries,
            faq.index.settings.min_score(),
            embedder
        )?))
    }

    fn answer(&mut self, question: Question) -> Result<Value> {
        let model = || ModelFolder::open(&self.name);
        let generator = || anyhow::Ok(model()?.generator(&self.runtime)?.0);
        let index = || {
            let index = Index::load(self.name.as_ref())?;
            let embedder = CachedEmbedder::load(
                &index.settings.embedder,
                &self.runtime,
                CachedEmbedder::LARGE,
            )?;
            anyhow::Ok((index, embedder))
        };
        Ok(match question {
            Question::Tokens {
                history,
                reference,
                reply,
            } => {
                let (tokenizer, history) = (model()?.tokenizer()?, History::alternating(&history)?);
                let prompt = Prompt {
                    style: None,
                    history: history.turns(),
                    reference: reference.as_deref(),
                };
                let reply = tokenizer.encode_reply(&reply)?;
                json!({"prompt": tokenizer.encode_prompt(prompt, 512)?.ids, "text": tokenizer.decode(&reply)?, "reply": reply})
            }
            Question::Texts { texts } => {
                let (tokenizer, mut answers) = (model()?.tokenizer()?, Vec::new());
                for text in &texts {
                    let ids = tokenizer.encode_reply(text)?;
                    answers.push(json!([ids, tokenizer.decode(&ids)?]));
                }
                answers.into()
            }
            Question::Logits { examples, out } => {
                let (generator, mut logits) = (generator()?, Vec::new());
                for example in &examples {
                    read(&*generator, example, |row, _| logits.extend_from_slice(row))?;
                }
                fs::write(out, bytemuck::cast_slice(&logits))?;
                Value::Null
            }
            Question::Score { examples } => {
                let (generator, mut scores) = (generator()?, Vec::new());
                for example in &examples {
                    read(&*generator, example, |row, next| {
                        scores.push((
                            kernels::top_k(row, 1)[0].0,
                            row[next as usize] - kernels::log_sum_exp(row),
                        ));
                    })?;
                }
                json!(scores)
            }
            Question::Generate { prompts, decoding } => {
                let (mut engine, mut replies) = (
                    Engine::new(generator()?, model()?.special, true),
                    vec![Vec::new(); prompts.len()],
                );
                for (at, ids) in prompts.into_iter().enumerate() {
                    let prompt = EncodedPrompt {
                        ids,
                        reference: 0..0,
                    };
                    engine.add(
                        Job {
                            prompt,
                            start: None,
                            decoding: decoding.clone(),
                            seed: 0,
                        },
                        at,
                    );
                }
                while !engine.is_idle() {
                    for (at, completion) in engine.step() {
                        replies[at] = completion?.tokens;
                    }
                }
                json!(replies)
            }
            Question::Gradients { examples } => {
                let (model, optimiser) =
                    TrainableGenerator::new(Base::new(model()?, 0)?, &self.runtime)?;
                let batch: Vec<_> = examples
                    .into_iter()
                    .map(|(prompt, reply)| Encoded { prompt, reply })
                    .collect();
                let loss = model.loss(&batch).mean;
                let named = optimiser.named(&optimiser.gradients(model.backend(), &loss)?);
                let gradients: serde_json::Map<_, _> = named
                    .into_iter()
                    .map(|(name, gradient)| (name, json!(floats(&gradient))))
                    .collect();
                json!({"loss": loss.double_value(&[]), "gradients": gradients})
            }
            Question::Embed { texts, discard } => {
                let (embedder, texts) = (
                    self.embedder()?,
                    texts.iter().map(String::as_str).collect::<Vec<_>>(),
                );
                let started = Instant::now();
                let vectors = embedder.embed(&texts)?;
                json!({"seconds": started.elapsed().as_secs_f64(), "vectors": (!discard).then_some(vectors)})
            }
            Question::Search { histories, exact } => {
                let (index, embedder) = index()?;
                let histories = histories
                    .iter()
                    .map(|texts| History::alternating(texts))
                    .collect::<Result<Vec<_>, _>>()?;
                embedder.embed(
                    &histories
                        .iter()
                        .flat_map(History::turns)
                        .map(|turn| &*turn.text)
                        .collect::<Vec<_>>(),
                )?;
                let mut answers = Vec::new();
                for history in &histories {
                    let started = Instant::now();
                    let found = index
                        .search(
                            &[SearchQuery {
                                exact,
                                ..SearchQuery::new(history.turns(), None)
                            }],
                            &embedder,
                        )?
                        .remove(0);
                    let mut answer = json!(found);
                    answer["seconds"] = started.elapsed().as_secs_f64().into();
                    answer["used"] = found
                        .is_some_and(|found| found.score >= index.settings.min_score())
                        .into();
                    answers.push(answer);
                }
                answers.into()
            }
            Question::Faq {
                rows,
                questions,
                signals,
            } => self.faq(&rows, &questions, signals)?,
            Question::Records { texts, out } => {
                let (index, embedder) = index()?;
                fs::write(
                    out,
                    index.records(
                        &texts.iter().map(String::as_str).collect::<Vec<_>>(),
                        &embedder,
                    )?,
                )?;
                Value::Null
            }
            Question::Ngrams { texts } => json!(
                texts
                    .iter()
                    .map(|text| classifier::ngrams(text))
                    .collect::<Vec<_>>()
            ),
            Question::Safety { texts } => texts
                .iter()
                .map(|text| json!({"crisis": Crisis::of(text), "claim": claim(text).is_some()}))
                .collect(),
            Question::Metrics { replies } => {
                let mut bleu = BleuCounts::default();
                for (reply, truths) in &replies {
                    bleu.add(&BleuCounts::new(
                        reply,
                        &truths.iter().map(Vec::as_slice).collect::<Vec<_>>(),
                    ));
                }
                let rouge: Vec<_> = replies
                    .iter()
                    .map(|(reply, truths)| metrics::rouge(reply, &truths[0]))
                    .collect();
                json!({"rouge": rouge, "bleu": bleu.scores()})
            }
        })
    }
}

fn main() -> Result<()> {
    let mut probe = Probe::parse();
    for line in io::stdin().lines() {
        println!("{}", probe.answer(serde_json::from_str(&line?)?)?);
    }
    Ok(())
}
