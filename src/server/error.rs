//! Every failure as `{"error": {"code", "message"}}`, with its status.

use crate::bot;
use axum::{
    Json,
    http::{HeaderValue, StatusCode, header},
    response::{IntoResponse, Response},
};
use serde::Serialize;
use utoipa::ToSchema;

#[derive(Clone, Debug, thiserror::Error)]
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
    #[error(
        "the {0} header names another site, and this server has no key; start it with --allow-host for that name, or with --api-key"
    )]
    ForeignHost(&'static str),
    #[error("there is no such route")]
    NotFound,
    #[error("this route does not take that method")]
    WrongMethod,
    #[error("too many requests are waiting; try again shortly")]
    Overloaded,
    #[error("the body came too slowly")]
    SlowClient,
    #[error("the reply was not ready by the server's deadline")]
    Late,
    #[error("the kept conversations cannot be reached; send the whole history instead")]
    NoConversations,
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

#[derive(Serialize, ToSchema)]
pub struct ErrorBody {
    error: Problem,
}

#[derive(Serialize, ToSchema)]
struct Problem {
    code: &'static str,
    message: String,
}

impl ApiError {
    pub fn status_and_code(&self) -> (StatusCode, &'static str) {
        match self {
            Self::SlowClient => (StatusCode::REQUEST_TIMEOUT, "slow_client"),
            Self::Late => (StatusCode::GATEWAY_TIMEOUT, "deadline_exceeded"),
            Self::NoConversations => (StatusCode::SERVICE_UNAVAILABLE, "conversations_unavailable"),
            Self::BrokenJson(_) => (StatusCode::BAD_REQUEST, "broken_json"),
            Self::Invalid(_) => (StatusCode::UNPROCESSABLE_ENTITY, "invalid_request"),
            Self::TooLarge(_) => (StatusCode::PAYLOAD_TOO_LARGE, "too_large"),
            Self::NeedsExplain(_) => (StatusCode::FORBIDDEN, "needs_explain"),
            Self::Unauthorised => (StatusCode::UNAUTHORIZED, "unauthorized"),
            Self::ForeignHost(_) => (StatusCode::FORBIDDEN, "foreign_host"),
            Self::NotFound => (StatusCode::NOT_FOUND, "not_found"),
            Self::WrongMethod => (StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed"),
            Self::Overloaded => (StatusCode::TOO_MANY_REQUESTS, "overloaded"),
            Self::Stopped => (StatusCode::SERVICE_UNAVAILABLE, "unavailable"),
            Self::Failed => (StatusCode::INTERNAL_SERVER_ERROR, "internal"),
        }
    }

    pub fn count(&self) {
        metrics::counter!("malbeot_errors_total", "code" => self.status_and_code().1).increment(1);
    }

    pub fn body(&self) -> ErrorBody {
        ErrorBody {
            error: Problem {
                code: self.status_and_code().1,
                message: self.to_string(),
            },
        }
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        self.count();
        let mut response = (self.status_and_code().0, Json(self.body())).into_response();
        match self {
            Self::Overloaded => response
                .headers_mut()
                .insert(header::RETRY_AFTER, HeaderValue::from(1)),
            Self::Unauthorised => response
                .headers_mut()
                .insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer")),
            _ => None,
        };
        // For a protocol whose errors have another shape.
        response.extensions_mut().insert(self);
        response
    }
}
