//! The server's own flags.

use super::hosts::{self, AllowedHosts};
use anyhow::{Context, Result, ensure};
use axum::http::HeaderValue;
use clap::{builder::BoolishValueParser, value_parser};
use std::net::{SocketAddr, ToSocketAddrs};

const BUSY: &str = "지금 문의가 많아 답변이 늦어지고 있어요. 잠시 후에 다시 말씀해 주세요.";

#[derive(clap::Args)]
#[group(id = "server")]
pub struct ServerSettings {
    /// The address and port
    #[arg(
        long,
        env = "MALBEOT_LISTEN",
        value_name = "ADDRESS",
        default_value = "127.0.0.1:8080"
    )]
    listen: String,
    /// Require `Authorization: Bearer KEY` on every route but /health and the chat page
    #[arg(long, env = "MALBEOT_API_KEY", value_name = "KEY", hide_env_values = true, value_parser = key)]
    pub api_key: Option<String>,
    /// Listen beyond this machine with no key
    #[arg(long, env = "MALBEOT_NO_AUTH", value_parser = BoolishValueParser::new())]
    no_auth: bool,
    /// With no key: a name besides localhost by which the server is reached, as through a proxy (repeatable)
    #[arg(long, env = "MALBEOT_ALLOW_HOST", value_name = "HOST", value_delimiter = ',', value_parser = hosts::host_name)]
    allow_host: Vec<String>,
    /// A site whose pages may call the API, such as https://shop.example.com (repeatable)
    #[arg(long, env = "MALBEOT_CORS_ORIGIN", value_name = "ORIGIN", value_delimiter = ',', value_parser = origin)]
    pub cors_origin: Vec<HeaderValue>,
    /// For research: show prompts and matched dialogues, and let requests give their own reference
    #[arg(long, env = "MALBEOT_EXPLAIN", value_parser = BoolishValueParser::new())]
    pub explain: bool,
    /// Requests that may be waiting or running at once; more get 429
    #[arg(long, env = "MALBEOT_MAX_REQUESTS", value_name = "N", default_value_t = 128, value_parser = value_parser!(u16).range(1..))]
    pub max_requests: u16,
    /// Seconds after which a request is given up
    #[arg(long, env = "MALBEOT_DEADLINE", value_name = "SECONDS", default_value_t = 60, value_parser = value_parser!(u16).range(1..))]
    pub deadline: u16,
    /// Where conversations are kept: `memory`, or redis://[:PASSWORD@]HOST[:PORT][/DB]
    #[arg(
        long,
        env = "MALBEOT_CONVERSATIONS",
        value_name = "memory|URL",
        default_value = "memory",
        hide_env_values = true
    )]
    pub conversations: String,
    /// Seconds of silence after which a conversation is forgotten
    #[arg(long, env = "MALBEOT_CONVERSATION_TTL", value_name = "SECONDS", default_value_t = 1800, value_parser = value_parser!(u32).range(1..))]
    pub conversation_ttl: u32,
    /// What KakaoTalk users are told when no reply can be made in time
    #[arg(long, env = "MALBEOT_BUSY", value_name = "TEXT", default_value = BUSY)]
    pub busy: String,
}

/// A key read from a file often ends with a line break, which no header could match.
fn key(text: &str) -> Result<String, &'static str> {
    let key = text.trim();
    let sound = !key.is_empty() && key.bytes().all(|byte| byte.is_ascii_graphic());
    sound
        .then(|| key.into())
        .ok_or("use ASCII letters, digits and signs, with no space")
}

fn origin(text: &str) -> Result<HeaderValue, &'static str> {
    let url = reqwest::Url::parse(text.trim())
        .ok()
        .filter(|url| url.origin().is_tuple() && url.path() == "/");
    url.and_then(|url| url.origin().ascii_serialization().parse().ok())
        .ok_or("name a site as https://host[:port], with no path or wildcard")
}

impl ServerSettings {
    /// `None` if any will do: there is a key, or `--no-auth` has opened the server to its network.
    pub(super) fn allowed_hosts(&self, address: SocketAddr) -> Option<AllowedHosts> {
        let is_guarded =
            self.api_key.is_none() && (address.ip().is_loopback() || !self.allow_host.is_empty());
        is_guarded.then(|| AllowedHosts {
            names: self.allow_host.clone(),
            origins: self.cors_origin.clone(),
        })
    }

    pub(super) fn address(&self) -> Result<SocketAddr> {
        let found = self
            .listen
            .to_socket_addrs()
            .with_context(|| format!("cannot listen on {}", self.listen))?;
        let address = found
            .min_by_key(SocketAddr::is_ipv6)
            .context("--listen names no address")?;
        ensure!(
            address.ip().is_loopback() || self.api_key.is_some() || self.no_auth,
            "{address} is open to other machines; set --api-key, or pass --no-auth if anyone there may use the bot"
        );
        Ok(address)
    }
}
