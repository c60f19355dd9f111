//! Prometheus metrics, and a log line for each request. Neither ever holds a message's text.

use crate::bot::{Reply, Source};
use anyhow::Result;
use axum::{
    extract::MatchedPath,
    http::{Request, StatusCode},
    response::Response,
};
use metrics::{counter, describe_counter, describe_gauge, describe_histogram, histogram};
use metrics_exporter_prometheus::{Matcher, PrometheusBuilder, PrometheusHandle};
use std::time::Duration;
use tracing::Span;

pub fn install() -> Result<PrometheusHandle> {
    let seconds = [
        0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0,
    ];
    let handle = PrometheusBuilder::new()
        .set_buckets(&seconds)?
        .set_buckets_for_metric(
            Matcher::Full("malbeot_batch_size".into()),
            &[1.0, 2.0, 4.0, 8.0, 16.0, 32.0, 64.0, 128.0],
        )?
        .install_recorder()?;
    describe_histogram!(
        "malbeot_stage_seconds",
        "Time that a reply spent in each stage"
    );
    describe_histogram!(
        "malbeot_batch_size",
        "Requests in each step of the generator"
    );
    describe_gauge!(
        "malbeot_queue_depth",
        "Requests accepted but not yet being generated"
    );
    describe_gauge!("malbeot_running_requests", "Requests being generated");
    describe_counter!("malbeot_replies_total", "Replies, by source");
    describe_counter!("malbeot_tokens_total", "Tokens read and written");
    describe_counter!(
        "malbeot_references_total",
        "Searches of the index, by whether they found a reference"
    );
    describe_counter!(
        "malbeot_errors_total",
        "Refused and failed requests, by error code"
    );
    describe_counter!("malbeot_reloads_total", "Reloads after SIGHUP, by result");
    describe_counter!(
        "malbeot_conversation_failures_total",
        "Failures to read or write a kept conversation"
    );
    // A rate needs its series to exist before the first event.
    counter!("malbeot_errors_total", "code" => "internal").increment(0);
    for source in ["generated", "faq", "fallback"] {
        counter!("malbeot_replies_total", "source" => source).increment(0);
    }
    for result in ["hit", "miss"] {
        counter!("malbeot_references_total", "result" => result).increment(0);
    }
    Ok(handle)
}

pub fn record(reply: &Reply) {
    for (stage, time) in [
        ("retrieve", reply.retrieving),
        ("queue", reply.queueing),
        ("generate", reply.generating),
    ] {
        histogram!("malbeot_stage_seconds", "stage" => stage).record(time);
    }
    for (kind, tokens) in [
        ("prompt", reply.prompt_tokens),
        ("reply", reply.reply_tokens),
    ] {
        counter!("malbeot_tokens_total", "kind" => kind).increment(tokens as u64);
    }
    let source = match reply.source {
        Source::Generated => "generated",
        Source::Faq => "faq",
        Source::Fallback => "fallback",
    };
    counter!("malbeot_replies_total", "source" => source).increment(1);
}

/// Names the route, not the address, whose path and query are the caller's own text.
pub fn span<B>(request: &Request<B>) -> Span {
    let route = request
        .extensions()
        .get::<MatchedPath>()
        .map_or("unknown", MatchedPath::as_str);
    let id = request
        .headers()
        .get("x-request-id")
        .and_then(|id| id.to_str().ok())
        .unwrap_or_default();
    tracing::info_span!("request", id = &id[..id.len().min(64)], route)
}

/// Refusals under overload are only counted: a line for each would add to the load.
pub fn log(response: &Response, time: Duration, _: &Span) {
    if response.status() != StatusCode::TOO_MANY_REQUESTS {
        tracing::info!(
            status = response.status().as_u16(),
            ms = time.as_micros() as f64 / 1e3,
            "answered"
        );
    }
}
