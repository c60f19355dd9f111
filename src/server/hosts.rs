//! Keeps web pages away from a server that has no key.
//!
//! Any page that the user opens can send requests to loopback. Its own site then shows in `Origin`;
//! or in `Host`, if it has pointed its own name at this machine (DNS rebinding).

use super::error::ApiError;
use axum::{
    extract::{Request, State},
    http::{HeaderValue, header},
    middleware::Next,
    response::Response,
};
use reqwest::Url;
use std::{net::IpAddr, sync::Arc};

pub struct AllowedHosts {
    /// As [`host_name`] gives them.
    pub names: Vec<String>,
    /// Sites that `--cors-origin` lets in.
    pub origins: Vec<HeaderValue>,
}

/// The host of `name`, `name:port` or a URL, in lower case.
pub fn host_name(text: &str) -> Result<String, &'static str> {
    let text = text.trim();
    let url = Url::parse(&if text.contains("://") {
        text.into()
    } else {
        format!("http://{text}")
    });
    let url = url
        .ok()
        .filter(|url| url.username().is_empty() && url.path() == "/" && !text.contains('*'));
    url.and_then(|url| Some(url.host_str()?.trim_end_matches('.').to_owned()))
        .ok_or("name a host such as chat.example.com, with no path or wildcard")
}

impl AllowedHosts {
    fn allows(&self, value: &HeaderValue) -> bool {
        let Some(name) = value.to_str().ok().and_then(|text| host_name(text).ok()) else {
            return false;
        };
        let address = name.trim_matches(['[', ']']).parse::<IpAddr>();
        name == "localhost"
            || address.is_ok_and(|address| address.is_loopback())
            || self.names.contains(&name)
    }
}

pub async fn check(
    State(allowed): State<Arc<AllowedHosts>>,
    request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    let headers = request.headers();
    if !headers
        .get_all(header::HOST)
        .iter()
        .all(|host| allowed.allows(host))
    {
        return Err(ApiError::ForeignHost("Host"));
    }
    if !headers
        .get_all(header::ORIGIN)
        .iter()
        .all(|origin| allowed.allows(origin) || allowed.origins.contains(origin))
    {
        return Err(ApiError::ForeignHost("Origin"));
    }
    Ok(next.run(request).await)
}
