//! The HTTP server: routes, the API key, and a clean stop.

mod error;
mod reply;
mod telemetry;

use crate::bot::{self, Bot};
use anyhow::{Context, Result};
use axum::{
    Json, Router,
    extract::{DefaultBodyLimit, Request, State},
    http::header,
    middleware::{self, Next},
    response::Response,
    routing::{get, post},
    serve::ListenerExt,
};
use error::ApiError;
use metrics_exporter_prometheus::PrometheusHandle;
use serde_json::{Value, json};
use std::{net::TcpListener, sync::Arc, time::Duration};
use subtle::ConstantTimeEq;
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::Semaphore,
};
use tower_http::{
    request_id::{MakeRequestUuid, PropagateRequestIdLayer, SetRequestIdLayer},
    trace::TraceLayer,
};

const BODY_LIMIT: usize = 1 << 20;
/// Requests that may be waiting or running at once.
const PLACES: usize = 1024;

pub struct Settings {
    pub listen: String,
    pub explain: bool,
    pub api_key: Option<String>,
}

struct Service {
    bot: Bot,
    explain: bool,
    api_key: Option<String>,
    places: Semaphore,
    metrics: PrometheusHandle,
}

/// Serves until SIGINT or SIGTERM, then finishes the requests that it has accepted.
pub fn serve(settings: Settings, bot: bot::Settings) -> Result<()> {
    let listen = || {
        TcpListener::bind(&settings.listen)
            .with_context(|| format!("cannot listen on {}", settings.listen))
    };
    // A port in use is reported before the models load, but nobody is let in until they have.
    drop(listen()?);
    let metrics = telemetry::install()?;
    let bot = Bot::start(bot)?;
    let listener = listen()?;
    listener.set_nonblocking(true)?;
    let service = Arc::new(Service {
        bot,
        explain: settings.explain,
        api_key: settings.api_key,
        places: Semaphore::new(PLACES),
        metrics,
    });

    // Handlers only parse and wait, so one thread keeps up with many that compute.
    let workers = crate::kernels::threads().div_ceil(16);
    tokio::runtime::Builder::new_multi_thread()
        .worker_threads(workers)
        .enable_all()
        .build()?
        .block_on(async {
            let (mut interrupt, mut terminate) = (
                signal(SignalKind::interrupt())?,
                signal(SignalKind::terminate())?,
            );
            let stop = async move {
                tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
            };
            tokio::spawn(keep_up(service.metrics.clone()));
            tracing::info!(
                "listening on http://{} with {}",
                listener.local_addr()?,
                service.bot.info.engine
            );
            let listener = tokio::net::TcpListener::from_std(listener)?
                .tap_io(|stream| _ = stream.set_nodelay(true));
            Ok(axum::serve(listener, routes(service.clone()))
                .with_graceful_shutdown(stop)
                .await?)
        })
}

/// Histograms hold each sample until they are tidied, which must not wait for a scrape.
async fn keep_up(metrics: PrometheusHandle) {
    loop {
        tokio::time::sleep(Duration::from_secs(10)).await;
        metrics.run_upkeep();
    }
}

fn routes(service: Arc<Service>) -> Router {
    let log = TraceLayer::new_for_http()
        .make_span_with(telemetry::span)
        .on_failure(())
        .on_response(|response: &Response, time: Duration, _: &tracing::Span| {
            tracing::info!(status = response.status().as_u16(), ?time)
        });
    Router::new()
        .route("/reply", post(reply::reply))
        .route("/info", get(info))
        .route("/metrics", get(metrics))
        .route_layer(middleware::from_fn_with_state(service.clone(), authorise))
        .route("/health", get(health))
        .fallback(async || ApiError::NotFound)
        .method_not_allowed_fallback(async || ApiError::WrongMethod)
        .layer(DefaultBodyLimit::max(BODY_LIMIT))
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
    if let Some(key) = &service.api_key {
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

async fn health(State(service): State<Arc<Service>>) -> Result<Json<Value>, ApiError> {
    service
        .bot
        .is_running()
        .then(|| Json(json!({"status": "ready"})))
        .ok_or(ApiError::Stopped)
}

async fn info(State(service): State<Arc<Service>>) -> Json<Value> {
    let mut info = json!(service.bot.info);
    info["version"] = env!("CARGO_PKG_VERSION").into();
    info["explain"] = service.explain.into();
    Json(info)
}

async fn metrics(State(service): State<Arc<Service>>) -> String {
    let (accepted, running) = (
        PLACES - service.places.available_permits(),
        service.bot.running_requests(),
    );
    metrics::gauge!("malbeot_running_requests").set(running as f64);
    metrics::gauge!("malbeot_queue_depth").set(accepted.saturating_sub(running) as f64);
    service.metrics.render()
}
