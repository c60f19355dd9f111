//! OpenAI's chat completions and model list. Parameters that mean nothing here are passed over.

use super::{
    Service,
    body::{self, Body},
    error::{ApiError, ErrorBody},
};
use crate::{
    bot::{Event, Info, Options, Reply, Request},
    dialogue::{History, Role},
    engine::Finish,
};
use axum::{
    Json,
    extract::State,
    http::{StatusCode, Uri, header},
    response::{IntoResponse, Response, sse},
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::{sync::Arc, time::SystemTime};
use utoipa::ToSchema;

/// The model's id; `malbeot:STYLE` chooses a style.
const MODEL: &str = "malbeot";

#[derive(Deserialize, ToSchema)]
pub struct ChatRequest {
    model: Option<String>,
    #[schema(min_items = 1, max_items = 1000)]
    messages: Vec<ChatMessage>,
    max_tokens: Option<usize>,
    max_completion_tokens: Option<usize>,
    temperature: Option<f32>,
    top_p: Option<f32>,
    seed: Option<i64>,
    #[schema(minimum = 1, maximum = 1)]
    n: Option<u32>,
    stream: Option<bool>,
    stream_options: Option<StreamOptions>,
}

#[derive(Deserialize, ToSchema)]
struct StreamOptions {
    include_usage: Option<bool>,
}

#[derive(Deserialize, ToSchema)]
struct ChatMessage {
    role: Speaker,
    content: Option<Content>,
}

/// Only the user's and the assistant's messages are read.
#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
enum Speaker {
    User,
    Assistant,
    System,
    Developer,
    Tool,
    Function,
}

#[derive(Deserialize, ToSchema)]
#[serde(untagged, expecting = "expected a string, or parts that are all text")]
enum Content {
    Text(String),
    Parts(Vec<Part>),
}

#[derive(Deserialize, ToSchema)]
struct Part {
    text: String,
}

impl ChatRequest {
    fn into_request(self, info: &Info) -> Result<Request, ApiError> {
        if self.n.is_some_and(|n| n != 1) {
            return Err(ApiError::Invalid("n: must be 1".into()));
        }
        let count = self.messages.len();
        let spoken = self.messages.into_iter().filter_map(|message| {
            let role = match message.role {
                Speaker::User => Role::User,
                Speaker::Assistant => Role::Agent,
                _ => return None,
            };
            Some(match message.content? {
                Content::Text(text) => (role, text),
                Content::Parts(parts) => (
                    role,
                    parts.into_iter().map(|part| part.text + " ").collect(),
                ),
            })
        });
        let style = self
            .model
            .as_deref()
            .and_then(|model| model.strip_prefix(MODEL)?.strip_prefix(':'));
        // Front ends send limits and settings that are meant for far larger models.
        let options = Options {
            max_tokens: self
                .max_completion_tokens
                .or(self.max_tokens)
                .map(|limit| limit.min(info.max_prompt_tokens - 1)),
            temperature: self.temperature,
            top_p: self.top_p.map(|p| if p == 0.0 { 1e-6 } else { p }),
            seed: self.seed.map(i64::cast_unsigned),
            ..Options::default()
        };
        Ok(Request {
            style: style.map(String::from),
            options,
            stream: self.stream == Some(true),
            ..Request::new(body::history("messages", count, || History::new(spoken))?)
        })
    }
}

/// What a completion and each of its chunks open with.
#[derive(Serialize, ToSchema)]
struct Heading {
    id: String,
    object: &'static str,
    created: u64,
    model: String,
}

#[derive(Serialize, ToSchema)]
pub struct Completion {
    #[serde(flatten)]
    heading: Heading,
    choices: Vec<Choice>,
    usage: TokenCounts,
}

#[derive(Serialize, ToSchema)]
struct Choice {
    index: u32,
    message: Said,
    finish_reason: Finish,
}

#[derive(Serialize, ToSchema)]
struct Said {
    role: &'static str,
    content: String,
}

#[derive(Serialize, ToSchema)]
struct TokenCounts {
    prompt_tokens: usize,
    completion_tokens: usize,
    total_tokens: usize,
}

fn counts(reply: &Reply) -> TokenCounts {
    TokenCounts {
        prompt_tokens: reply.prompt_tokens,
        completion_tokens: reply.reply_tokens,
        total_tokens: reply.prompt_tokens + reply.reply_tokens,
    }
}

fn now() -> u64 {
    SystemTime::UNIX_EPOCH
        .elapsed()
        .unwrap_or_default()
        .as_secs()
}

/// OpenAI's chat completions.
#[utoipa::path(post, path = "/v1/chat/completions", request_body = ChatRequest, responses(
    (status = 200, content((Completion = "application/json"), ("text/event-stream"))),
    (status = "default", body = ErrorBody),
))]
pub async fn complete(
    State(service): State<Arc<Service>>,
    body: Body,
) -> Result<Response, ApiError> {
    let (admitted, chat) = (service.admit()?, body.parse::<ChatRequest>()?);
    let with_usage = chat
        .stream_options
        .as_ref()
        .is_some_and(|options| options.include_usage == Some(true));
    let request = chat.into_request(&admitted.bot.info)?;
    let heading = Heading {
        id: format!("chatcmpl-{:032x}", rand::random::<u128>()),
        object: if request.stream {
            "chat.completion.chunk"
        } else {
            "chat.completion"
        },
        created: now(),
        model: model_id(request.style.as_ref()),
    };
    let (stream, exchange) = (request.stream, admitted.ask(request)?);
    if !stream {
        let reply = exchange.reply().await?;
        let usage = counts(&reply);
        let choice = Choice {
            index: 0,
            message: Said {
                role: "assistant",
                content: reply.text,
            },
            finish_reason: reply.finish,
        };
        return Ok(Json(Completion {
            heading,
            choices: vec![choice],
            usage,
        })
        .into_response());
    }
    let mut role = Some("assistant");
    Ok(exchange.stream(move |event| {
        let chunk = |choices: Value, usage: Option<TokenCounts>| {
            let mut chunk = json!(heading);
            (chunk["choices"], chunk["usage"]) = (choices, json!(usage));
            chunk.to_string()
        };
        let delta = |delta: Value, finish: Option<Finish>| {
            chunk(
                json!([{"index": 0, "delta": delta, "finish_reason": finish}]),
                None,
            )
        };
        let mut data = Vec::from_iter(
            role.take()
                .map(|role| delta(json!({"role": role, "content": ""}), None)),
        );
        match event {
            Ok(Event::Piece(piece)) => data.push(delta(json!({"content": piece}), None)),
            Ok(Event::Done(reply)) => {
                data.push(delta(json!({}), Some(reply.finish)));
                data.extend(with_usage.then(|| chunk(json!([]), Some(counts(&reply)))));
                data.push("[DONE]".into());
            }
            Err(error) => data.push(error_body(&error).to_string()),
        }
        data.into_iter()
            .map(|data| sse::Event::default().data(data))
            .collect()
    }))
}

fn model_id(style: Option<&String>) -> String {
    style.map_or(MODEL.into(), |style| format!("{MODEL}:{style}"))
}

#[derive(Serialize, ToSchema)]
pub struct Models {
    object: &'static str,
    data: Vec<Model>,
}

#[derive(Serialize, ToSchema)]
struct Model {
    id: String,
    object: &'static str,
    created: u64,
    owned_by: &'static str,
}

/// The model, and one more for each style.
#[utoipa::path(get, path = "/v1/models", responses((status = 200, body = Models), (status = "default", body = ErrorBody)))]
pub async fn models(State(service): State<Arc<Service>>) -> Json<Models> {
    let bot = service.bot();
    let styles = [None].into_iter().chain(bot.info.styles.iter().map(Some));
    let data = styles.map(|style| Model {
        id: model_id(style),
        object: "model",
        created: 0,
        owned_by: MODEL,
    });
    Json(Models {
        object: "list",
        data: data.collect(),
    })
}

fn error_body(error: &ApiError) -> Value {
    let mut body = json!(error.body());
    body["error"]["type"] = match error.status_and_code().0 {
        StatusCode::TOO_MANY_REQUESTS => "rate_limit_error",
        status if status.is_server_error() => "server_error",
        _ => "invalid_request_error",
    }
    .into();
    let named = if let ApiError::Invalid(message) = error {
        message.split_once(": ")
    } else {
        None
    };
    body["error"]["param"] = named.map(|(field, _)| field).into();
    body
}

/// Under `/v1`, errors have OpenAI's further fields, and its 400 for a wrong parameter.
pub async fn reshape_error(uri: Uri, mut response: Response) -> Response {
    if let Some(error) = response
        .extensions_mut()
        .remove::<ApiError>()
        .filter(|_| uri.path().starts_with("/v1/"))
    {
        if matches!(error, ApiError::Invalid(_)) {
            *response.status_mut() = StatusCode::BAD_REQUEST;
        }
        response.headers_mut().remove(header::CONTENT_LENGTH);
        *response.body_mut() = error_body(&error).to_string().into();
    }
    response
}
