//! The channel back to the caller: a reply's pieces, if they are wanted, and then the reply.

use super::{Error, Reply};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

pub enum Event {
    /// Joined, the pieces are the reply's text.
    Piece(String),
    Done(Box<Reply>),
}

/// Dropping it takes the request out of the batch.
pub type Events = UnboundedReceiver<Result<Event, Error>>;

pub(super) struct Caller {
    events: UnboundedSender<Result<Event, Error>>,
    /// How many bytes of the reply have gone out, if it is streamed.
    streamed: Option<usize>,
}

impl Caller {
    pub fn new(stream: bool) -> (Self, Events) {
        let (events, receiver) = unbounded_channel();
        (
            Self {
                events,
                streamed: stream.then_some(0),
            },
            receiver,
        )
    }

    pub fn has_left(&self) -> bool {
        self.events.is_closed()
    }

    pub fn is_streaming(&self) -> bool {
        self.streamed.is_some()
    }

    /// Sends the whole words of an unfinished text. Its last word may yet change: bytes become a
    /// character, jamo compose, and a marker that is spelt out is removed.
    pub fn show(&mut self, text: &str) {
        self.send_up_to(&text[..text.rfind(' ').unwrap_or(0)]);
    }

    fn send_up_to(&mut self, text: &str) {
        if let Some(piece) = self
            .streamed
            .and_then(|sent| text.get(sent..))
            .filter(|piece| !piece.is_empty())
        {
            _ = self.events.send(Ok(Event::Piece(piece.into())));
            self.streamed = Some(text.len());
        }
    }

    pub fn finish(mut self, outcome: anyhow::Result<Reply>) {
        outcome
            .iter()
            .for_each(|reply| self.send_up_to(&reply.text));
        _ = self.events.send(
            outcome
                .map(|reply| Event::Done(reply.into()))
                .map_err(Error::Failed),
        );
    }
}
