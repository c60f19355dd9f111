//! The HTTP server: its start, its signals, and what its routes share.

mod body;
mod connections;
mod conversations;
mod error;
mod exchange;
mod hosts;
mod kakao;
mod openai;
mod page;
mod reply;
mod routes;
mod settings;
mod status;
mod telemetry;

use crate::bot::{self, Bot};
use anyhow::{Context, Result};
use conversations::Conversations;
use metrics_exporter_prometheus::PrometheusHandle;
pub use settings::ServerSettings;
use std::{
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};
use tokio::{
    signal::unix::{Signal, SignalKind, signal},
    sync::Semaphore,
};

struct Service {
    settings: ServerSettings,
    bot_settings: bot::BotSettings,
    /// A request keeps the bot that it began with, whatever replaces it here.
    bot: Mutex<Arc<Bot>>,
    conversations: Conversations,
    permits: Arc<Semaphore>,
    metrics: PrometheusHandle,
}

impl Service {
    fn bot(&self) -> Arc<Bot> {
        self.bot
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .clone()
    }

    fn reload(&self) {
        let outcome = Bot::start(self.bot_settings.clone()).map(|new| {
            std::mem::replace(
                &mut *self.bot.lock().unwrap_or_else(PoisonError::into_inner),
                new.into(),
            )
        });
        match &outcome {
            Ok(_) => tracing::info!("reloaded the model and the indexes"),
            Err(error) => tracing::error!("still serving the old model and indexes: {error:#}"),
        }
        let result = if outcome.is_ok() { "done" } else { "failed" };
        metrics::counter!("malbeot_reloads_total", "result" => result).increment(1);
    }
}

/// Serves until SIGINT or SIGTERM, then finishes the requests that it has accepted.
pub fn serve(settings: ServerSettings, bot_settings: bot::BotSettings) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    runtime.block_on(async {
        let address = settings.address()?;
        let listen =
            || connections::listen(address).with_context(|| format!("cannot listen on {address}"));
        // A port in use is reported before the models load, but nobody is let in until they have.
        drop(listen()?);
        let hang_up = signal(SignalKind::hangup())?;
        let service = Arc::new(Service {
            conversations: Conversations::new(&settings)?,
            metrics: telemetry::install()?,
            bot: Mutex::new(Bot::start(bot_settings.clone())?.into()),
            permits: Semaphore::new(settings.max_requests.into()).into(),
            settings,
            bot_settings,
        });
        let (mut interrupt, mut terminate) = (
            signal(SignalKind::interrupt())?,
            signal(SignalKind::terminate())?,
        );
        let stop = async {
            tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
            tracing::info!("stopping, once the accepted requests are answered");
        };
        tokio::spawn(keep_up(service.clone(), hang_up));
        let listener = listen()?;
        tracing::info!(
            "listening on http://{} with {}",
            listener.local_addr()?,
            service.bot().info.engine
        );
        connections::serve(listener, routes::all(service, address), stop).await;
        Ok(())
    })
}

/// Reloads on SIGHUP. Between times it tidies histograms and conversations, which must not wait for traffic.
async fn keep_up(service: Arc<Service>, mut hang_up: Signal) {
    loop {
        if tokio::time::timeout(Duration::from_secs(10), hang_up.recv())
            .await
            .is_ok()
        {
            let service = service.clone();
            _ = tokio::task::spawn_blocking(move || service.reload()).await;
        }
        service.metrics.run_upkeep();
        service.conversations.tidy();
    }
}
