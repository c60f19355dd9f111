//! Every failure as `{"error": {"code", "message"}}`, with its status.

use crate::bot;
use axum::{
    Json,
    http::{HeaderValue, StatusCode, header},
    response::{IntoResponse, Response},
};
use serde_json::json;

#[derive(Debug, thiserror::Error)]
pub enum ApiError {
    #[error("the body is not valid JSON: {0}")]
    BrokenJson(String),
    /// Opens with the field's name.
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    TooLarge(String),
    #[error("{0}: needs a server started with --explain")]
    NeedsExplain(&'static str),
    #[error("send the API key as `Authorization: Bearer KEY`")]
    Unauthorised,
    #[error("there is no such route")]
    NotFound,
    #[error("this route does not take that method")]
    WrongMethod,
    #[error("too many requests are waiting; try again shortly")]
    Overloaded,
    #[error("the engine has stopped")]
    Stopped,
    #[error("the reply could not be made; the server's log has the cause")]
    Failed,
}

impl From<bot::Error> for ApiError {
    fn from(error: bot::Error) -> Self {
        match error {
            bot::Error::Invalid { .. } => Self::Invalid(error.to_string()),
            bot::Error::Stopped => Self::Stopped,
            bot::Error::Failed(_) => {
                tracing::error!("{error}");
                Self::Failed
            }
        }
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let (status, code) = match self {
            Self::BrokenJson(_) => (StatusCode::BAD_REQUEST, "broken_json"),
            Self::Invalid(_) => (StatusCode::UNPROCESSABLE_ENTITY, "invalid_request"),
            Self::TooLarge(_) => (StatusCode::PAYLOAD_TOO_LARGE, "too_large"),
            Self::NeedsExplain(_) => (StatusCode::FORBIDDEN, "needs_explain"),
            Self::Unauthorised => (StatusCode::UNAUTHORIZED, "unauthorized"),
            Self::NotFound => (StatusCode::NOT_FOUND, "not_found"),
            Self::WrongMethod => (StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed"),
            Self::Overloaded => (StatusCode::TOO_MANY_REQUESTS, "overloaded"),
            Self::Stopped => (StatusCode::SERVICE_UNAVAILABLE, "unavailable"),
            Self::Failed => (StatusCode::INTERNAL_SERVER_ERROR, "internal"),
        };
        metrics::counter!("malbeot_errors_total", "code" => code).increment(1);
        let mut response = (
            status,
            Json(json!({"error": {"code": code, "message": self.to_string()}})),
        )
            .into_response();
        match self {
            Self::Overloaded => response
                .headers_mut()
                .insert(header::RETRY_AFTER, HeaderValue::from(1)),
            Self::Unauthorised => response
                .headers_mut()
                .insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer")),
            _ => None,
        };
        response
    }
}
