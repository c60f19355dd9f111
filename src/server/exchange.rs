//! What happens to a request, whatever its protocol: its place in the queue, its kept
//! history, its deadline, and its reply, whole or as events.

use super::{Service, conversations::Key, error::ApiError, telemetry};
use crate::{
    bot::{Bot, Event, Events, Reply, Request},
    dialogue::{Role, Turn, normalise},
};
use axum::response::{IntoResponse, Response, Sse, sse};
use futures_util::{StreamExt, stream};
use std::{convert::Infallible, sync::Arc, time::Duration};
use tokio::{
    sync::OwnedSemaphorePermit,
    time::{Instant, timeout_at},
};

/// A request that has a place in the queue.
pub struct Admitted {
    pub service: Arc<Service>,
    pub bot: Arc<Bot>,
    pub deadline: Instant,
    /// The kept conversation, and the turns that this request adds to it.
    kept: Option<(Key, Vec<Turn>)>,
    _permit: OwnedSemaphorePermit,
}

impl Service {
    pub(super) fn admit(self: &Arc<Self>) -> Result<Admitted, ApiError> {
        Ok(Admitted {
            _permit: self
                .permits
                .clone()
                .try_acquire_owned()
                .map_err(|_| ApiError::Overloaded)?,
            service: self.clone(),
            bot: self.bot(),
            deadline: Instant::now() + Duration::from_secs(self.settings.deadline.into()),
            kept: None,
        })
    }
}

fn store_failed(error: anyhow::Error) -> ApiError {
    tracing::error!("cannot reach the kept conversations: {error}");
    metrics::counter!("malbeot_conversation_failures_total").increment(1);
    ApiError::NoConversations
}

impl Admitted {
    /// Puts the kept turns before the request's, which will be kept too, with the reply.
    pub async fn load_history(&mut self, key: Key, request: &mut Request) -> Result<(), ApiError> {
        let earlier = self
            .service
            .conversations
            .read(&key)
            .await
            .map_err(store_failed)?;
        self.kept = Some((key, request.history.turns().to_vec()));
        request.history.prepend(earlier);
        Ok(())
    }

    pub fn ask(self, request: Request) -> Result<Exchange, ApiError> {
        Ok(Exchange {
            events: self.bot.submit(request)?,
            admitted: self,
        })
    }
}

/// Dropping it takes the request out of the batch. `events` goes first, as dropping the last hold
/// on a replaced bot waits for its requests.
pub struct Exchange {
    events: Events,
    admitted: Admitted,
}

impl Exchange {
    async fn next(&mut self) -> Result<Event, ApiError> {
        let event = timeout_at(self.admitted.deadline, self.events.recv())
            .await
            .map_err(|_| ApiError::Late)?;
        let event = event.ok_or(ApiError::Stopped)??;
        if let Event::Done(reply) = &event {
            telemetry::record(reply);
            if let Some((key, mut turns)) = self.admitted.kept.take() {
                turns.push(Turn {
                    role: Role::Agent,
                    text: normalise(&reply.text),
                });
                // The reply is made, and is worth more to the caller than an error.
                _ = self
                    .admitted
                    .service
                    .conversations
                    .append(&key, &turns)
                    .await
                    .map_err(store_failed);
            }
        }
        Ok(event)
    }

    pub async fn reply(mut self) -> Result<Reply, ApiError> {
        loop {
            if let Event::Done(reply) = self.next().await? {
                return Ok(*reply);
            }
        }
    }

    /// Server-sent events: those that `render` makes of each piece, and then of the reply or the error.
    pub fn stream(
        self,
        mut render: impl FnMut(Result<Event, ApiError>) -> Vec<sse::Event> + Send + 'static,
    ) -> Response {
        let events = stream::unfold(Some(self), async |exchange| {
            let mut exchange = exchange?;
            let event = exchange.next().await.inspect_err(ApiError::count);
            let more = matches!(event, Ok(Event::Piece(_)));
            Some((event, more.then_some(exchange)))
        });
        let events = events
            .flat_map(move |event| stream::iter(render(event)))
            .map(Ok::<_, Infallible>);
        // The header keeps nginx from holding the pieces back.
        ([("x-accel-buffering", "no")], Sse::new(events)).into_response()
    }
}
