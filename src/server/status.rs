//! `/health`, `/info` and `/metrics`.

use super::{
    Service,
    error::{ApiError, ErrorBody},
};
use crate::bot;
use axum::{Json, extract::State};
use serde::Serialize;
use std::sync::Arc;
use utoipa::ToSchema;

#[derive(Serialize, ToSchema)]
pub struct Health {
    status: &'static str,
}

/// Whether the engine is running.
#[utoipa::path(get, path = "/health", security(()), responses((status = 200, body = Health), (status = 503, body = ErrorBody)))]
pub async fn health(State(service): State<Arc<Service>>) -> Result<Json<Health>, ApiError> {
    service
        .bot()
        .is_running()
        .then_some(Json(Health { status: "ready" }))
        .ok_or(ApiError::Stopped)
}

#[derive(Serialize, ToSchema)]
pub struct Served {
    version: &'static str,
    explain: bool,
    #[serde(flatten)]
    bot: bot::Info,
}

/// What is being served.
#[utoipa::path(get, path = "/info", responses((status = 200, body = Served), (status = "default", body = ErrorBody)))]
pub async fn info(State(service): State<Arc<Service>>) -> Json<Served> {
    Json(Served {
        version: env!("CARGO_PKG_VERSION"),
        explain: service.settings.explain,
        bot: service.bot().info.clone(),
    })
}

/// Prometheus metrics.
#[utoipa::path(get, path = "/metrics", responses((status = 200, body = String), (status = "default", body = ErrorBody)))]
pub async fn metrics(State(service): State<Arc<Service>>) -> String {
    let accepted = usize::from(service.settings.max_requests) - service.permits.available_permits();
    let running = service.bot().running_requests();
    metrics::gauge!("malbeot_running_requests").set(running as f64);
    metrics::gauge!("malbeot_queue_depth").set(accepted.saturating_sub(running) as f64);
    service.metrics.render()
}
