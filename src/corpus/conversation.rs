//! What every reader produces: messages as the file has them, before roles and masking.

use super::{Skip, sentences::SentenceRow};
use anyhow::Result;

/// A log with no boundaries is cut into conversations of about this size, to bound memory.
const FULL_BYTES: usize = 1 << 20;

pub struct Message {
    pub speaker: String,
    pub text: String,
}

/// What the `speaker` of a message is.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Labels {
    /// `user`, `assistant` and the like.
    #[default]
    Roles,
    /// People's names, which are private, or roles.
    Names,
    /// The codes of a research corpus, whose text has that corpus's tags.
    Codes,
}

#[derive(Default)]
pub struct Conversation {
    pub id: Option<String>,
    pub style: Option<String>,
    pub labels: Labels,
    /// From a column or field of its own.
    pub customer: Option<String>,
    /// The minute of its first message, in a log with times.
    pub began: Option<i64>,
    pub messages: Vec<Message>,
    /// People whom the log's notices name.
    pub bystanders: Vec<String>,
    /// The same in all parts of a dialogue whose rows lie among those of others.
    pub thread: Option<u128>,
    bytes: usize,
}

impl Conversation {
    pub fn new(labels: Labels) -> Self {
        Self {
            labels,
            ..Self::default()
        }
    }

    pub fn exchange(question: &str, answer: &str) -> Self {
        let mut exchange = Self::new(Labels::Roles);
        exchange.push("user", question);
        exchange.push("assistant", answer);
        exchange
    }

    pub fn push(&mut self, speaker: &str, text: &str) {
        self.bytes += size_of::<Message>() + text.len();
        self.messages.push(Message {
            speaker: crate::dialogue::normalise(speaker),
            text: text.to_owned(),
        });
    }

    pub fn append(&mut self, rest: Self) {
        self.bytes += rest.bytes;
        self.messages.extend(rest.messages);
        self.style = self.style.take().or(rest.style);
        self.customer = self.customer.take().or(rest.customer);
    }

    pub fn is_full(&self) -> bool {
        self.bytes >= FULL_BYTES
    }

    /// Hands the conversation on, and starts the next.
    pub fn finish(&mut self, out: &mut dyn Collector) -> Result<()> {
        let done = std::mem::replace(self, Self::new(self.labels));
        if done.messages.is_empty() && done.bystanders.is_empty() {
            return Ok(());
        }
        out.keep(done)
    }
}

/// Where a reader puts what it finds.
pub trait Collector {
    /// Asked at each JSON file, which is passed over on `false`.
    fn wants_json(&mut self) -> bool;
    fn keep(&mut self, conversation: Conversation) -> Result<()>;
    /// A question whose answer's cell is empty.
    fn keep_unanswered(&mut self, _question: &str) -> Result<()> {
        self.skip(Skip::IncompleteRow);
        Ok(())
    }

    fn keep_sentences(&mut self, row: SentenceRow) -> Result<()>;
    fn skip(&mut self, reason: Skip);
}
