//! The chat page's static files.

use axum::{Router, http::header, routing::get};

/// Nothing from outside, and no script or style but these files'.
const POLICY: &str = "default-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

pub fn routes<S: Clone + Send + Sync + 'static>() -> Router<S> {
    let files = [
        ("/", "text/html; charset=utf-8", include_str!("index.html")),
        (
            "/chat.css",
            "text/css; charset=utf-8",
            include_str!("chat.css"),
        ),
        (
            "/chat.js",
            "text/javascript; charset=utf-8",
            include_str!("chat.js"),
        ),
    ];
    files
        .into_iter()
        .fold(Router::new(), |routes, (path, kind, text)| {
            let headers = [
                (header::CONTENT_TYPE, kind),
                (header::CONTENT_SECURITY_POLICY, POLICY),
                (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
                (header::CACHE_CONTROL, "no-cache"),
            ];
            routes.route(path, get(async move || (headers, text)))
        })
}
