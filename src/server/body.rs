//! Reads a request's JSON and its messages, within the limits.

use super::{connections::CLIENT_TIMEOUT, error::ApiError};
use crate::dialogue::{History, HistoryError};
use axum::{
    body::Bytes,
    extract::{FromRequest, Request},
    http::StatusCode,
};
use serde::de::DeserializeOwned;
use serde_json::Value;

pub const MAX_BYTES: usize = 1 << 20;
const MAX_MESSAGES: usize = 1000;
/// Of one turn or a reference.
const MAX_CHARS: usize = 10_000;

/// Not yet parsed, so that a request for which there is no room costs little.
pub struct Body(Bytes);

impl<S: Send + Sync> FromRequest<S> for Body {
    type Rejection = ApiError;

    async fn from_request(request: Request, state: &S) -> Result<Self, ApiError> {
        let read = tokio::time::timeout(CLIENT_TIMEOUT, Bytes::from_request(request, state)).await;
        read.map_err(|_| ApiError::SlowClient)?
            .map(Self)
            .map_err(|rejection| match rejection.status() {
                StatusCode::PAYLOAD_TOO_LARGE => {
                    ApiError::TooLarge(format!("the body may have at most {MAX_BYTES} bytes"))
                }
                _ => ApiError::BrokenJson("it was cut short".into()),
            })
    }
}

impl Body {
    pub fn parse<T: DeserializeOwned>(self) -> Result<T, ApiError> {
        // Syntax first, so that a broken body is not reported as a wrong field.
        let json: Value = serde_json::from_slice(&self.0)
            .map_err(|error| ApiError::BrokenJson(error.to_string()))?;
        if !json.is_object() {
            return Err(ApiError::Invalid("the body must be a JSON object".into()));
        }
        serde_path_to_error::deserialize(json).map_err(|error| ApiError::Invalid(error.to_string()))
    }
}

pub fn within_limit(field: &str, text: &str) -> Result<(), ApiError> {
    match text.chars().nth(MAX_CHARS) {
        Some(_) => Err(ApiError::TooLarge(format!(
            "{field}: a turn may have at most {MAX_CHARS} characters"
        ))),
        None => Ok(()),
    }
}

/// What `make` makes of the `count` messages in `field`.
pub fn history(
    field: &str,
    count: usize,
    make: impl FnOnce() -> Result<History, HistoryError>,
) -> Result<History, ApiError> {
    if count > MAX_MESSAGES {
        return Err(ApiError::TooLarge(format!(
            "{field}: may have at most {MAX_MESSAGES} messages"
        )));
    }
    let history = make().map_err(|error| ApiError::Invalid(format!("{field}: {error}")))?;
    history
        .turns()
        .iter()
        .try_for_each(|turn| within_limit(field, &turn.text))?;
    Ok(history)
}
