//! Answers from a sheet of questions and answers, word for word, where a wrong answer is worse than none.
//!
//! `sheet` holds the rows, `spelling` undoes how a question was typed, `signals` compares it with
//! the rows near it, `confidence` makes probabilities of that, `differences` finds what forbids an
//! answer, and `message` decides between an answer, suggestions and nothing.

mod confidence;
mod differences;
mod message;
mod reading;
mod sheet;
mod signals;
mod spelling;

pub use message::{FaqQuery, Outcome, Row};
pub use sheet::Faq;
pub use signals::Candidate;
