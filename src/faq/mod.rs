//! Answers from a sheet of questions and answers, word for word, where a wrong answer is worse than none.
//!
//! `sheet` holds the rows. `spelling` undoes how a message was typed, `questions` cuts it up, `signals`
//! compares each question with the rows near it, and `confidence` makes probabilities of that.
//! `differences` finds what forbids an answer, and `message` decides what the message gets.

mod confidence;
mod differences;
mod message;
mod questions;
mod reading;
mod sheet;
mod signals;
mod spelling;

pub use message::{FaqQuery, Outcome, Row};
pub use sheet::Faq;
pub use signals::Candidate;
