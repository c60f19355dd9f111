//! The thread that owns the models. Between the engine's steps it retrieves for all the requests
//! that have come, in one batch, so the embedder and the generator never compete for the cores.

use super::{Call, Error, Guide, Info, Reference, Reply, Retriever, Settings, Source};
use crate::{
    dialogue::{prompt::Prompt, window},
    engine::{self, Completion, Engine, Job},
    kernels,
    model::{ModelFolder, tokenizer::Tokenizer},
    retrieval::{CachedEmbedder, Query},
};
use anyhow::{Context, Result, anyhow};
use std::{
    sync::{
        atomic::{AtomicUsize, Ordering},
        mpsc::Receiver,
    },
    time::{Duration, Instant},
};
use tokio::sync::oneshot;

/// Requests are retrieved for only this far ahead of the engine, as their callers may yet leave.
const LOOK_AHEAD: usize = 32;

/// What is kept of a request while the engine has it.
struct Ticket {
    caller: oneshot::Sender<Result<Reply, Error>>,
    reference: Option<Reference>,
    prompt: String,
    prompt_tokens: usize,
    sent: Instant,
    retrieving: Duration,
}

pub struct Worker {
    engine: Engine<Ticket>,
    tokenizer: Tokenizer,
    retriever: Option<Retriever>,
    fallback: String,
    info: Info,
}

impl Worker {
    pub fn load(settings: Settings) -> Result<(Self, Info)> {
        let load = || -> Result<_> {
            let model = ModelFolder::open(&settings.model)?;
            let tokenizer = Tokenizer::new(
                &model.files.required("tokenizer.json")?,
                model.config.vocab_size,
            )?;
            Ok((model.generator(&settings.runtime)?, tokenizer, model))
        };
        let ((generator, engine), tokenizer, model) =
            load().with_context(|| format!("cannot load the model {}", settings.model))?;
        let retriever = settings
            .index
            .load(&model, &settings.runtime, CachedEmbedder::SMALL)?;
        let info = Info {
            engine,
            threads: kernels::threads(),
            history_turns: model.history_turns(),
            styles: model.styles().to_vec(),
            max_prompt_tokens: model.config.max_position_embeddings,
            decoding: model.decoding,
            index: retriever
                .as_ref()
                .map(|retriever| retriever.info(settings.min_score)),
        };
        let engine = Engine::new(generator, model.special, settings.drafting);
        Ok((
            Self {
                engine,
                tokenizer,
                retriever,
                fallback: settings.fallback,
                info: info.clone(),
            },
            info,
        ))
    }

    /// Until every handle has gone. While there is nothing to do it sleeps.
    pub fn run(mut self, inbox: &Receiver<Call>, running: &AtomicUsize) {
        loop {
            self.engine.retain(|ticket| !ticket.caller.is_closed());
            running.store(self.engine.running(), Ordering::Relaxed);
            let mut calls = Vec::new();
            if self.engine.is_idle() {
                let Ok(call) = inbox.recv() else { return };
                calls.push(call);
            }
            calls.extend(
                inbox
                    .try_iter()
                    .take(LOOK_AHEAD.saturating_sub(self.engine.waiting())),
            );
            calls.retain(|call| !call.caller.is_closed());
            if !calls.is_empty() {
                self.accept(calls);
            }
            for (ticket, completion) in self.engine.step() {
                self.answer(ticket, completion);
            }
        }
    }

    fn accept(&mut self, calls: Vec<Call>) {
        let started = Instant::now();
        let asking = calls
            .iter()
            .map(|call| &call.request)
            .filter(|request| matches!(request.guide, Guide::Retrieve));
        let queries = asking.map(|request| Query {
            history: request.history.turns(),
            style: request.style.as_deref(),
            except: None,
        });
        let queries: Vec<_> = queries.collect();
        let retriever = self
            .retriever
            .as_ref()
            .zip(self.info.index.as_ref())
            .filter(|_| !queries.is_empty());
        let found = retriever.map_or(Ok(Vec::new()), |(retriever, index)| {
            engine::guarded(|| retriever.references(&queries, index.min_score))
        });
        let (mut found, retrieving) = (found.map(Vec::into_iter), started.elapsed());

        for Call {
            request,
            job,
            caller,
            sent,
        } in calls
        {
            let reference = match (request.guide, &mut found) {
                (Guide::Retrieve, Ok(found)) => found.next().flatten(),
                (Guide::Retrieve, Err(error)) => {
                    _ = caller.send(Err(Error::Failed(anyhow!("{error:#}"))));
                    continue;
                }
                (Guide::Reference(text), _) => Some(Reference {
                    text,
                    score: None,
                    context: Vec::new(),
                    private: false,
                }),
                (Guide::NoReference, _) => None,
            };
            let prompt = Prompt {
                style: request.style.as_deref(),
                history: window(request.history.turns(), self.info.history_turns),
                reference: reference.as_ref().map(|reference| &*reference.text),
            };
            match engine::guarded(|| {
                self.tokenizer
                    .encode_prompt(prompt, self.info.max_prompt_tokens)
            }) {
                Ok(encoded) => {
                    let (prompt, prompt_tokens) = (prompt.render(""), encoded.ids.len());
                    let job = Job {
                        prompt: encoded,
                        decoding: job.decoding,
                        seed: job.seed,
                    };
                    self.engine.add(
                        job,
                        Ticket {
                            caller,
                            reference,
                            prompt,
                            prompt_tokens,
                            sent,
                            retrieving,
                        },
                    );
                }
                Err(error) => _ = caller.send(Err(Error::Failed(error))),
            }
        }
    }

    fn answer(&self, ticket: Ticket, completion: Result<Completion>) {
        let reply = completion.and_then(|completion| {
            let text = self.tokenizer.decode(&completion.tokens)?;
            let (text, source) = if text.is_empty() {
                (self.fallback.clone(), Source::Fallback)
            } else {
                (text, Source::Generated)
            };
            Ok(Reply {
                text,
                source,
                reference: ticket.reference,
                prompt: ticket.prompt,
                finish: completion.finish,
                prompt_tokens: ticket.prompt_tokens,
                reply_tokens: completion.tokens.len(),
                retrieving: ticket.retrieving,
                queueing: (completion.started - ticket.sent).saturating_sub(ticket.retrieving),
                generating: completion.started.elapsed(),
            })
        });
        _ = ticket.caller.send(reply.map_err(Error::Failed));
    }
}
