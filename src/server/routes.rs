//! The routes, who may call them, and their OpenAPI description.

use super::{Service, body, error::ApiError, hosts, kakao, openai, page, reply, status, telemetry};
use crate::bot::OPTION_RANGES;
use axum::{
    Json, Router,
    extract::{DefaultBodyLimit, Request, State},
    http::{Method, header},
    middleware::{self, Next},
    response::Response,
    routing::{get, post},
};
use serde_json::{Value, json};
use std::{net::SocketAddr, sync::Arc};
use subtle::ConstantTimeEq;
use tower_http::{
    cors::CorsLayer,
    request_id::{MakeRequestUuid, PropagateRequestIdLayer, SetRequestIdLayer},
    trace::TraceLayer,
};
use utoipa::{
    OpenApi,
    openapi::security::{Http, HttpAuthScheme, SecurityRequirement, SecurityScheme},
};

#[derive(OpenApi)]
#[openapi(paths(
    reply::reply,
    openai::complete,
    openai::models,
    kakao::skill,
    status::health,
    status::info,
    status::metrics
))]
struct Api;

async fn describe(State(service): State<Arc<Service>>) -> Json<Value> {
    let mut api = Api::openapi();
    if service.settings.api_key.is_some() {
        let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
        api.components
            .get_or_insert_default()
            .add_security_scheme("key", bearer);
        api.security = Some(vec![SecurityRequirement::new("key", [""; 0])]);
    }
    let mut api = json!(api);
    for (field, range) in OPTION_RANGES {
        let schema = &mut api["components"]["schemas"]["Question"]["properties"][field];
        // Through its text, or an f32's 0.1 would be shown as 0.10000000149.
        let number = |limit: &f32| limit.to_string().parse::<Value>().unwrap_or_default();
        schema["minimum"] = number(range.start());
        schema["maximum"] = number(range.end());
    }
    Json(api)
}

pub fn all(service: Arc<Service>, address: SocketAddr) -> Router {
    let log = TraceLayer::new_for_http()
        .make_span_with(telemetry::span)
        .on_failure(())
        .on_response(telemetry::log);
    let mut routes = Router::new()
        .route("/reply", post(reply::reply))
        .route("/v1/chat/completions", post(openai::complete))
        .route("/v1/models", get(openai::models))
        .route("/kakao", post(kakao::skill))
        .route("/info", get(status::info))
        .route("/metrics", get(status::metrics))
        .route("/openapi.json", get(describe))
        .route_layer(middleware::from_fn_with_state(service.clone(), authorise))
        .merge(page::routes());
    if let Some(allowed) = service.settings.allowed_hosts(address) {
        routes = routes.route_layer(middleware::from_fn_with_state(
            Arc::new(allowed),
            hosts::check,
        ));
    }
    routes = routes
        .route("/health", get(status::health))
        .fallback(async || ApiError::NotFound)
        .method_not_allowed_fallback(async || ApiError::WrongMethod)
        .layer(middleware::map_response(openai::reshape_error))
        .layer(DefaultBodyLimit::max(body::MAX_BYTES));
    if !service.settings.cors_origin.is_empty() {
        let cors = CorsLayer::new()
            .allow_origin(service.settings.cors_origin.clone())
            .allow_methods([Method::GET, Method::POST]);
        routes = routes.layer(
            cors.allow_headers(tower_http::cors::AllowHeaders::mirror_request())
                .expose_headers([header::RETRY_AFTER]),
        );
    }
    routes
        .layer(log)
        .layer(PropagateRequestIdLayer::x_request_id())
        .layer(SetRequestIdLayer::x_request_id(MakeRequestUuid))
        .with_state(service)
}

async fn authorise(
    State(service): State<Arc<Service>>,
    request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    if let Some(key) = &service.settings.api_key {
        let value = request
            .headers()
            .get(header::AUTHORIZATION)
            .and_then(|value| value.to_str().ok());
        let given = value
            .and_then(|value| value.split_once(' '))
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        if !given.is_some_and(|(_, given)| given.as_bytes().ct_eq(key.as_bytes()).into()) {
            return Err(ApiError::Unauthorised);
        }
    }
    Ok(next.run(request).await)
}
