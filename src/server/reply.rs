//! `POST /reply`.

use super::{
    Service,
    body::{self, Body},
    conversations::Key,
    error::{ApiError, ErrorBody},
};
use crate::{
    bot::{Event, Options, ReferenceMode, Reply, Request, Source},
    dialogue::{History, Role, normalise},
    engine::Finish,
};
use axum::{
    Json,
    extract::State,
    response::{IntoResponse, Response, sse},
};
use serde::{Deserialize, Serialize};
use serde_json::json;
use std::{sync::Arc, time::Duration};
use utoipa::ToSchema;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Question {
    /// Strings that alternate and end with the user's, or objects.
    #[schema(min_items = 1, max_items = 1000, example = json!(["오늘 점심 뭐 먹었어?"]))]
    history: Vec<Message>,
    /// A random id, under which the server keeps the history.
    #[schema(min_length = 16, max_length = 128)]
    conversation: Option<String>,
    stream: Option<bool>,
    style: Option<String>,
    reference: Option<Wanted>,
    #[schema(minimum = 1)]
    max_tokens: Option<usize>,
    min_tokens: Option<usize>,
    beams: Option<usize>,
    temperature: Option<f32>,
    top_p: Option<f32>,
    #[schema(format = "uint64")]
    top_k: Option<usize>,
    #[schema(format = "uint64")]
    seed: Option<u64>,
    repetition_penalty: Option<f32>,
    no_repeat_ngram: Option<usize>,
}

#[derive(Deserialize, ToSchema)]
#[serde(
    untagged,
    deny_unknown_fields,
    expecting = r#"expected a string, or an object with only "role" ("user", "agent" or "assistant") and a string "content""#
)]
enum Message {
    Text(String),
    Spoken {
        #[schema(value_type = String, pattern = "^(user|agent|assistant)$")]
        role: Role,
        content: String,
    },
}

/// `false` for none; with `--explain`, the text of one.
#[derive(Deserialize, ToSchema)]
#[serde(untagged, expecting = "expected true, false or a string")]
enum Wanted {
    Retrieved(bool),
    Given(String),
}

fn history(messages: Vec<Message>) -> Result<History, ApiError> {
    let (count, mut texts, mut spoken) = (messages.len(), Vec::new(), Vec::new());
    for message in messages {
        match message {
            Message::Text(text) => texts.push(text),
            Message::Spoken { role, content } => spoken.push((role, content)),
        }
    }
    match (texts.is_empty(), spoken.is_empty()) {
        (true, _) => body::history("history", count, || History::new(spoken)),
        (_, true) => body::history("history", count, || History::alternating(&texts)),
        _ => Err(ApiError::Invalid(
            "history: must hold only strings or only objects".into(),
        )),
    }
}

impl Question {
    fn key(&self) -> Result<Option<Key>, ApiError> {
        match self.conversation.as_deref() {
            Some(id) if !(16..=128).contains(&id.chars().count()) => Err(ApiError::Invalid(
                "conversation: must be a random id of 16 to 128 characters".into(),
            )),
            id => Ok(id.map(Key::of_caller)),
        }
    }

    fn into_request(self, explain: bool) -> Result<Request, ApiError> {
        let reference_mode = match self.reference {
            None | Some(Wanted::Retrieved(true)) => ReferenceMode::Retrieve,
            Some(Wanted::Retrieved(false)) => ReferenceMode::NoReference,
            Some(Wanted::Given(_)) if !explain => return Err(ApiError::NeedsExplain("reference")),
            Some(Wanted::Given(text)) => {
                body::within_limit("reference", &text)?;
                Some(normalise(&text))
                    .filter(|text| !text.is_empty())
                    .map_or(ReferenceMode::NoReference, ReferenceMode::Reference)
            }
        };
        Ok(Request {
            history: history(self.history)?,
            style: self.style.as_deref().map(normalise),
            reference_mode,
            stream: self.stream == Some(true),
            options: Options {
                max_tokens: self.max_tokens,
                min_tokens: self.min_tokens,
                beams: self.beams,
                temperature: self.temperature,
                top_p: self.top_p,
                top_k: self.top_k,
                seed: self.seed,
                repetition_penalty: self.repetition_penalty,
                no_repeat_ngram: self.no_repeat_ngram,
            },
        })
    }
}

#[derive(Serialize, ToSchema)]
pub struct Answer {
    reply: String,
    source: Source,
    /// A person should take over.
    handoff: bool,
    /// The FAQ's question that was matched; one on each line if the message asked several.
    question: Option<String>,
    /// The FAQ's questions to offer as buttons. `reply` ends with them, one on each line.
    suggestions: Vec<String>,
    reference: Option<Reference>,
    finish_reason: Finish,
    usage: Usage,
    timings_ms: Timings,
    /// Only with `--explain`.
    #[serde(skip_serializing_if = "Option::is_none")]
    prompt: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct Reference {
    text: String,
    score: Option<f64>,
    /// The turns that it followed; only with `--explain`, and empty for private chat.
    #[serde(skip_serializing_if = "Option::is_none")]
    dialogue: Option<Vec<String>>,
}

#[derive(Serialize, ToSchema)]
struct Usage {
    prompt_tokens: usize,
    reply_tokens: usize,
}

#[derive(Serialize, ToSchema)]
struct Timings {
    retrieve: f64,
    queue: f64,
    generate: f64,
}

impl Answer {
    fn new(reply: Reply, explain: bool) -> Self {
        let ms = |time: Duration| (time.as_secs_f64() * 1e5).round() / 1e2;
        Self {
            reply: reply.text,
            source: reply.source,
            handoff: reply.handoff,
            question: reply.question,
            suggestions: reply.suggestions,
            reference: reply.reference.map(|reference| Reference {
                text: reference.text,
                score: reference
                    .score
                    .map(|score| (f64::from(score) * 1e3).round() / 1e3),
                dialogue: explain.then_some(reference.context),
            }),
            finish_reason: reply.finish,
            usage: Usage {
                prompt_tokens: reply.prompt_tokens,
                reply_tokens: reply.reply_tokens,
            },
            timings_ms: Timings {
                retrieve: ms(reply.retrieving),
                queue: ms(reply.queueing),
                generate: ms(reply.generating),
            },
            prompt: reply.prompt.filter(|_| explain),
        }
    }
}

/// Answers a dialogue.
///
/// With `stream`, `delta` events hold the reply's pieces, and a `done` or `error` event the usual body.
#[utoipa::path(post, path = "/reply", request_body = Question, responses(
    (status = 200, content((Answer = "application/json"), ("text/event-stream"))),
    (status = "default", body = ErrorBody),
))]
pub async fn reply(State(service): State<Arc<Service>>, body: Body) -> Result<Response, ApiError> {
    let (mut admitted, question) = (service.admit()?, body.parse::<Question>()?);
    let (key, explain) = (question.key()?, service.settings.explain);
    let mut request = question.into_request(explain)?;
    if let Some(key) = key {
        admitted.load_history(key, &mut request).await?;
    }
    let (stream, exchange) = (request.stream, admitted.ask(request)?);
    if !stream {
        return Ok(Json(Answer::new(exchange.reply().await?, explain)).into_response());
    }
    Ok(exchange.stream(move |event| {
        let (name, data) = match event {
            Ok(Event::Piece(piece)) => ("delta", json!({"delta": piece})),
            Ok(Event::Done(reply)) => ("done", json!(Answer::new(*reply, explain))),
            Err(error) => ("error", json!(error.body())),
        };
        vec![sse::Event::default().event(name).data(data.to_string())]
    }))
}
