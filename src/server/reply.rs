//! `POST /reply`.

use super::{BODY_LIMIT, Service, error::ApiError, telemetry};
use crate::{
    bot::{Guide, Options, Reply, Request},
    dialogue::{History, Role, normalise},
};
use axum::{
    Json,
    body::Bytes,
    extract::{State, rejection::BytesRejection},
    http::StatusCode,
};
use serde::Deserialize;
use serde_json::{Value, json};
use std::{sync::Arc, time::Duration};

const MAX_MESSAGES: usize = 1000;
/// Of one turn or a reference.
const MAX_CHARS: usize = 10_000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with a history")]
struct Body {
    history: Vec<Message>,
    style: Option<String>,
    reference: Option<Wanted>,
    max_tokens: Option<usize>,
    min_tokens: Option<usize>,
    beams: Option<usize>,
    temperature: Option<f32>,
    top_p: Option<f32>,
    top_k: Option<usize>,
    seed: Option<u64>,
    repetition_penalty: Option<f32>,
    no_repeat_ngram: Option<usize>,
}

#[derive(Deserialize)]
#[serde(
    untagged,
    deny_unknown_fields,
    expecting = r#"expected a string, or an object with only "role" ("user", "agent" or "assistant") and a string "content""#
)]
enum Message {
    Text(String),
    Spoken { role: Role, content: String },
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected true, false or a string")]
enum Wanted {
    Retrieved(bool),
    Given(String),
}

fn parse(bytes: &[u8]) -> Result<Body, ApiError> {
    // Syntax first, so that a broken body is not reported as a wrong field.
    let json: Value =
        serde_json::from_slice(bytes).map_err(|error| ApiError::BrokenJson(error.to_string()))?;
    if !json.is_object() {
        return Err(ApiError::Invalid(
            "the body must be an object with a history".into(),
        ));
    }
    serde_path_to_error::deserialize(json).map_err(|error| ApiError::Invalid(error.to_string()))
}

fn within_limit(field: &str, text: &str) -> Result<(), ApiError> {
    match text.chars().nth(MAX_CHARS) {
        Some(_) => Err(ApiError::TooLarge(format!(
            "{field}: a turn may have at most {MAX_CHARS} characters"
        ))),
        None => Ok(()),
    }
}

fn history(messages: Vec<Message>) -> Result<History, ApiError> {
    if messages.len() > MAX_MESSAGES {
        return Err(ApiError::TooLarge(format!(
            "history: may have at most {MAX_MESSAGES} messages"
        )));
    }
    let (mut texts, mut spoken) = (Vec::new(), Vec::new());
    for message in messages {
        match message {
            Message::Text(text) => texts.push(text),
            Message::Spoken { role, content } => spoken.push((role, content)),
        }
    }
    let history = match (texts.is_empty(), spoken.is_empty()) {
        (true, _) => History::new(spoken),
        (_, true) => History::alternating(&texts),
        _ => {
            return Err(ApiError::Invalid(
                "history: must hold only strings or only objects".into(),
            ));
        }
    };
    let history = history.map_err(|error| ApiError::Invalid(format!("history: {error}")))?;
    history
        .turns()
        .iter()
        .try_for_each(|turn| within_limit("history", &turn.text))?;
    Ok(history)
}

impl Body {
    fn into_request(self, explain: bool) -> Result<Request, ApiError> {
        let guide = match self.reference {
            None | Some(Wanted::Retrieved(true)) => Guide::Retrieve,
            Some(Wanted::Retrieved(false)) => Guide::NoReference,
            Some(Wanted::Given(_)) if !explain => return Err(ApiError::NeedsExplain("reference")),
            Some(Wanted::Given(text)) => {
                within_limit("reference", &text)?;
                Some(normalise(&text))
                    .filter(|text| !text.is_empty())
                    .map_or(Guide::NoReference, Guide::Reference)
            }
        };
        let Self {
            max_tokens,
            min_tokens,
            beams,
            temperature,
            top_p,
            top_k,
            seed,
            repetition_penalty,
            no_repeat_ngram,
            ..
        } = self;
        let options = Options {
            max_tokens,
            min_tokens,
            beams,
            temperature,
            top_p,
            top_k,
            seed,
            repetition_penalty,
            no_repeat_ngram,
        };
        Ok(Request {
            history: history(self.history)?,
            style: self.style.as_deref().map(normalise),
            guide,
            options,
        })
    }
}

fn rounded(value: f64, decimals: i32) -> f64 {
    (value * 10f64.powi(decimals)).round() / 10f64.powi(decimals)
}

fn response(reply: Reply, explain: bool) -> Value {
    let reference = reply.reference.map(|reference| {
        let mut shown = json!({});
        if explain || !reference.private {
            shown["text"] = reference.text.into();
        }
        shown["score"] = reference.score.map(|score| rounded(score.into(), 3)).into();
        if explain {
            shown["dialogue"] = reference.context.into();
        }
        shown
    });
    let ms = |time: Duration| rounded(time.as_secs_f64() * 1e3, 2);
    let mut body = json!({
        "reply": reply.text,
        "source": reply.source,
        "reference": reference,
        "finish_reason": reply.finish,
        "usage": {"prompt_tokens": reply.prompt_tokens, "reply_tokens": reply.reply_tokens},
        "timings_ms": {"retrieve": ms(reply.retrieving), "queue": ms(reply.queueing), "generate": ms(reply.generating)},
    });
    if explain {
        body["prompt"] = reply.prompt.into();
    }
    body
}

pub async fn reply(
    State(service): State<Arc<Service>>,
    body: Result<Bytes, BytesRejection>,
) -> Result<Json<Value>, ApiError> {
    let body = body.map_err(|rejection| match rejection.status() {
        StatusCode::PAYLOAD_TOO_LARGE => {
            ApiError::TooLarge(format!("the body may have at most {BODY_LIMIT} bytes"))
        }
        _ => ApiError::BrokenJson("it was cut short".into()),
    })?;
    let _place = service
        .places
        .try_acquire()
        .map_err(|_| ApiError::Overloaded)?;
    let request = parse(&body)?.into_request(service.explain)?;
    let reply = service.bot.reply(request).await?;
    telemetry::record(&reply);
    Ok(Json(response(reply, service.explain)))
}
