//! The thread that owns the models. Between the engine's steps it retrieves for all the requests
//! that have come, in one batch, so the embedder and the generator never compete for the cores.

use super::{
    BotSettings, Call, Caller, Info, Reference, ReferenceMode, Reply, Retriever, Source,
    choice::{Choice, Policy, choose},
    faithful::{keeps_to, stock_reference},
    retriever::{self, Found},
};
use crate::{
    dialogue::{prompt::Prompt, window},
    engine::{self, Completion, Engine, Finish, Job},
    kernels,
    model::ModelFolder,
    retrieval::{CachedEmbedder, IndexKind, SearchQuery},
    tokens::Tokenizer,
};
use anyhow::{Context, Result, anyhow, ensure};
use std::{
    collections::BTreeSet,
    sync::{
        atomic::{AtomicUsize, Ordering},
        mpsc::Receiver,
    },
    time::{Duration, Instant},
};

/// Requests are retrieved for only this far ahead of the engine, as their callers may yet leave.
const LOOK_AHEAD: usize = 32;

const DID_YOU_MEAN: &str = "혹시 이 중에 찾으시는 질문이 있나요?";

/// What is kept of a request while the engine has it.
struct Ticket {
    caller: Caller,
    /// What is given if the generator adds nothing.
    reply: Reply,
    sent: Instant,
}

pub struct Worker {
    engine: Engine<Ticket>,
    tokenizer: Tokenizer,
    /// Those that the generator was trained on.
    styles: Vec<String>,
    retrievers: Vec<Retriever>,
    fallback: String,
    handoff: String,
    policy: Policy,
    pub info: Info,
}

impl Worker {
    pub fn load(settings: BotSettings) -> Result<Self> {
        let load = || -> Result<_> {
            let model = ModelFolder::open(&settings.model)?;
            Ok((
                model.tokenizer()?,
                model.generator(&settings.runtime)?,
                model,
            ))
        };
        let (tokenizer, (generator, engine), model) =
            load().with_context(|| format!("cannot load the model {}", settings.model))?;
        let mut retrievers =
            settings
                .index
                .load(&model, &settings.runtime, CachedEmbedder::SMALL)?;
        let kinds: Vec<_> = retrievers
            .iter()
            .map(|retriever| retriever.index.settings.kind)
            .collect();
        ensure!(
            settings.public || !model.is_unscreened() && !kinds.contains(&IndexKind::Unscreened),
            "the {} was made by malbeot 0.1, which kept every reply, so it may tell one customer's chat to another. \
             Build it again from your logs; or pass --public if anyone who talks to this bot may hear any of its replies",
            if model.is_unscreened() {
                "model"
            } else {
                "index"
            }
        );
        retrievers.iter_mut().try_for_each(Retriever::prepare)?;
        let is_private = model.is_private() || kinds.contains(&IndexKind::Screened);
        if is_private && kinds.is_empty() {
            tracing::warn!(
                "this model learnt from private chat and has no index, so it answers only requests with \"reference\": false"
            );
        }
        let policy = Policy {
            serves_customers: is_private || kinds.contains(&IndexKind::Faq),
            has_only_faqs: !kinds.is_empty() && kinds.iter().all(|kind| *kind == IndexKind::Faq),
            is_private,
        };
        let styles = model.styles().to_vec();
        let indexed = retrievers
            .iter()
            .flat_map(|retriever| retriever.index.styles());
        let all_styles: BTreeSet<_> = styles.iter().map(String::as_str).chain(indexed).collect();
        let info = Info {
            engine,
            threads: kernels::threads(),
            history_turns: model.history_turns(),
            styles: all_styles.into_iter().map(String::from).collect(),
            max_prompt_tokens: model.config.max_tokens(),
            decoding: model.decoding,
            indexes: retrievers
                .iter()
                .map(|retriever| retriever.info(settings.min_score))
                .collect(),
        };
        Ok(Self {
            engine: Engine::new(generator, model.special, settings.drafting),
            tokenizer,
            styles,
            retrievers,
            fallback: settings.fallback,
            handoff: settings.handoff,
            policy,
            info,
        })
    }

    /// Until every handle has gone. While there is nothing to do it sleeps.
    pub fn run(mut self, inbox: &Receiver<Call>, running: &AtomicUsize) {
        loop {
            self.engine.retain(|ticket| !ticket.caller.has_left());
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
            calls.retain(|call| !call.caller.has_left());
            if !calls.is_empty() {
                self.retrieve(calls);
            }
            for (ticket, completion) in self.engine.step() {
                let reply = completion
                    .and_then(|completion| self.complete(ticket.reply, ticket.sent, completion));
                ticket.caller.finish(reply);
            }
            for (ticket, tokens) in self
                .engine
                .progress()
                // A reply that may yet give way to its reference goes out whole.
                .filter(|(ticket, _)| {
                    ticket.caller.is_streaming() && stock_reference(&ticket.reply).is_none()
                })
            {
                ticket
                    .caller
                    .show(&engine::guarded(|| self.tokenizer.decode(tokens)).unwrap_or_default());
            }
        }
    }

    fn retrieve(&mut self, calls: Vec<Call>) {
        let started = Instant::now();
        let asking = calls
            .iter()
            .map(|call| &call.request)
            .filter(|request| matches!(request.reference_mode, ReferenceMode::Retrieve));
        let queries: Vec<_> = asking
            .map(|request| SearchQuery::new(request.history.turns(), request.style.as_deref()))
            .collect();
        let found =
            engine::guarded(|| retriever::find(&self.retrievers, &self.info.indexes, &queries));
        let (mut found, retrieving) = (found.map(Vec::into_iter), started.elapsed());
        let mut generated = Vec::new();
        for call in calls {
            let Found {
                reference,
                suggestions,
            } = match (&call.request.reference_mode, &mut found) {
                (ReferenceMode::Retrieve, Ok(found)) => found.next().unwrap_or_default(),
                (ReferenceMode::Retrieve, Err(error)) => {
                    call.caller.finish(Err(anyhow!("{error:#}")));
                    continue;
                }
                (ReferenceMode::Reference(text), _) => Found {
                    reference: Some(Reference {
                        text: text.clone(),
                        score: None,
                        context: Vec::new(),
                        kind: IndexKind::Public,
                        needs_staff: false,
                    }),
                    suggestions: Vec::new(),
                },
                (ReferenceMode::NoReference, _) => Found::default(),
            };
            let reply = Reply {
                text: self.fallback.clone(),
                source: Source::Fallback,
                handoff: false,
                question: None,
                suggestions,
                reference,
                prompt: None,
                finish: Finish::Stop,
                prompt_tokens: 0,
                reply_tokens: 0,
                retrieving,
                queueing: started - call.sent,
                generating: Duration::ZERO,
            };
            generated.extend(self.route(call, reply));
        }
        self.generate(generated);
    }

    /// Answers at once, or gives the request back for the generator.
    fn route(&self, call: Call, mut reply: Reply) -> Option<(Call, Reply)> {
        let request = &call.request;
        match choose(
            request.history.message(),
            &request.reference_mode,
            &reply,
            self.policy,
        ) {
            Choice::Generate => return Some((call, reply)),
            Choice::FaqAnswer => {
                reply.text = reply.reference.iter().map(|answer| &*answer.text).collect();
                reply.question = reply
                    .reference
                    .as_ref()
                    .map(|answer| answer.context.join("\n"));
                reply.source = Source::Faq;
                reply.suggestions.clear();
            }
            Choice::Helpline(crisis) => {
                (reply.text, reply.reference) = (crisis.helpline().into(), None);
                reply.suggestions.clear();
            }
            Choice::Handoff => {
                (reply.text, reply.reference, reply.handoff) = (self.handoff.clone(), None, true)
            }
            Choice::Suggest => (reply.text, reply.reference) = (DID_YOU_MEAN.into(), None),
            Choice::Courtesy(line) => reply.text = line.into(),
            Choice::Fallback => {}
        }
        reply.text.extend(
            reply
                .suggestions
                .iter()
                .flat_map(|question| ["\n· ", question]),
        );
        call.caller.finish(Ok(reply));
        None
    }

    /// Tokenises the prompts on all threads, and gives them to the engine.
    fn generate(&mut self, calls: Vec<(Call, Reply)>) {
        let (tokenizer, styles, info) = (&self.tokenizer, &self.styles, &self.info);
        let prepared = kernels::map(&calls, |(Call { request, job, .. }, reply)| {
            let style = request.style.as_ref().filter(|name| styles.contains(name));
            let prompt = Prompt {
                style: style.map(String::as_str),
                history: window(request.history.turns(), info.history_turns),
                reference: reply.reference.as_ref().map(|reference| &*reference.text),
            };
            let encode = || tokenizer.encode_prompt(prompt, info.max_prompt_tokens);
            let job = Job {
                prompt: engine::guarded(encode)?,
                start: style.and_then(|style| tokenizer.style_start(styles, style)),
                decoding: job.decoding.clone(),
                seed: job.seed,
            };
            Ok((prompt.render(""), job))
        });
        for ((Call { caller, sent, .. }, mut reply), prepared) in calls.into_iter().zip(prepared) {
            match prepared {
                Ok((prompt, job)) => {
                    (reply.prompt, reply.prompt_tokens) = (Some(prompt), job.prompt.ids.len());
                    let ticket = Ticket {
                        caller,
                        reply,
                        sent,
                    };
                    self.engine.add(job, ticket);
                }
                Err(error) => caller.finish(Err(error)),
            }
        }
    }

    fn complete(&self, mut reply: Reply, sent: Instant, completion: Completion) -> Result<Reply> {
        let text = engine::guarded(|| self.tokenizer.decode(&completion.tokens))?;
        let text = match stock_reference(&reply) {
            Some(reference) if !keeps_to(&text, &reference.text) => reference.text.clone(),
            _ => text,
        };
        if !text.is_empty() {
            (reply.text, reply.source) = (text, Source::Generated);
        }
        Ok(Reply {
            finish: completion.finish,
            reply_tokens: completion.tokens.len(),
            queueing: (completion.started - sent).saturating_sub(reply.retrieving),
            generating: completion.started.elapsed(),
            ..reply
        })
    }
}
