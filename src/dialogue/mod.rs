//! Turns, histories and dialogues, and the prompt that the generator reads. No tensors.

pub mod classifier;
mod courtesy;
pub mod keyboard;
mod korean;
pub mod numbers;
mod patterns;
pub mod prompt;
mod sentences;
pub mod words;

pub use courtesy::Courtesy;
pub use korean::{Syllable, by_sound, compatibility_jamo, normalise};
pub(crate) use patterns::{listed, pattern};
pub use sentences::sentences;
use serde::{Deserialize, Serialize};

/// What stands in a corpus's text where a private detail was. A turn that holds it is context
/// only: it is never a reply to learn, nor a reference.
pub const MASKED: &str = "[●]";
/// The brackets around it tell it from a bullet.
pub const MASK: char = '●';

/// What stands in private chat where staff did something for a customer. A message that matches the
/// turns before it is handed to a person.
pub const HANDED_OFF: &str = "[●] (staff)";

/// The turns of history that the paper's examples have.
pub const HISTORY_TURNS: usize = 3;

/// Who speaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Role {
    #[serde(rename = "user")]
    User,
    #[serde(rename = "assistant", alias = "agent")]
    Agent,
}

/// All that one side says before the other speaks.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Turn {
    pub role: Role,
    #[serde(rename = "content")]
    pub text: String,
}

/// Normalises messages, drops the blank ones, and joins those of one role into turns.
pub fn turns<T: AsRef<str>>(messages: impl IntoIterator<Item = (Role, T)>) -> Vec<Turn> {
    join(messages, false)
}

/// Like [`turns`], but the agent's keep their lines and spacing, as an FAQ's answers must.
pub fn turns_word_for_word<T: AsRef<str>>(
    messages: impl IntoIterator<Item = (Role, T)>,
) -> Vec<Turn> {
    join(messages, true)
}

fn join<T: AsRef<str>>(messages: impl IntoIterator<Item = (Role, T)>, exact: bool) -> Vec<Turn> {
    let mut turns: Vec<Turn> = Vec::new();
    for (role, text) in messages {
        let (text, gap) = match role {
            Role::Agent if exact => (korean::tidy(text.as_ref()), '\n'),
            _ => (normalise(text.as_ref()), ' '),
        };
        match turns.last_mut() {
            _ if text.is_empty() => {}
            Some(last) if last.role == role => {
                last.text.push(gap);
                last.text.push_str(&text);
            }
            _ => turns.push(Turn { role, text }),
        }
    }
    turns
}

/// The last `count` turns, or all of them if there are fewer.
pub fn window(turns: &[Turn], count: usize) -> &[Turn] {
    &turns[turns.len().saturating_sub(count)..]
}

/// Why messages do not make a [`History`].
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum HistoryError {
    #[error("is empty; give at least the user's message")]
    Empty,
    #[error("must end with a message from the user that is not blank")]
    EndsWithAgent,
}

/// What a reply answers: normalised, alternating turns, at least one, the last from the user.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct History(Vec<Turn>);

impl History {
    pub fn new<T: AsRef<str>>(
        messages: impl IntoIterator<Item = (Role, T)>,
    ) -> Result<Self, HistoryError> {
        let turns = turns(messages);
        match turns.last().map(|turn| turn.role) {
            None => Err(HistoryError::Empty),
            Some(Role::Agent) => Err(HistoryError::EndsWithAgent),
            Some(Role::User) => Ok(Self(turns)),
        }
    }

    /// From messages that alternate and end with the user.
    pub fn alternating<T: AsRef<str>>(texts: &[T]) -> Result<Self, HistoryError> {
        let role = |at: usize| [Role::Agent, Role::User][(texts.len() - at) % 2];
        Self::new(texts.iter().enumerate().map(|(at, text)| (role(at), text)))
    }

    pub fn prepend(&mut self, earlier: Vec<Turn>) {
        self.0 = turns(
            earlier
                .iter()
                .chain(&self.0)
                .map(|turn| (turn.role, &turn.text)),
        );
    }

    /// The user's last turn.
    pub fn message(&self) -> &str {
        &self.0[self.0.len() - 1].text
    }

    pub fn turns(&self) -> &[Turn] {
        &self.0
    }
}

/// One conversation of a corpus. It serialises as a line of the native JSON Lines form.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Dialogue {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub style: Option<String>,
    /// A pseudonym, if the corpus says who the customer is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub customer: Option<String>,
    /// Set for private chat, whose replies have been screened, to the fingerprint from before that.
    #[serde(skip)]
    pub screened_from: Option<u64>,
    /// Normalised and alternating, as [`turns`] makes them. Either side may open or close.
    #[serde(rename = "messages")]
    pub turns: Vec<Turn>,
}

/// The paper's U-R pair: a history, and the agent's reply to it.
#[derive(Clone, Copy, Debug)]
pub struct Pair<'a> {
    pub history: &'a [Turn],
    pub reply: &'a str,
    pub style: Option<&'a str>,
    /// The history is a customer's own words, and must not be shown.
    pub is_private: bool,
}

impl Pair<'_> {
    /// The history, for a report or a terminal; nothing of private chat.
    pub fn shown_history(&self) -> Vec<String> {
        let shown = self.history.iter().filter(|_| !self.is_private);
        shown.map(|turn| turn.text.clone()).collect()
    }
}

impl Dialogue {
    /// Every reply that a bot may learn, each with up to `history_turns` turns before it.
    pub fn pairs(&self, history_turns: usize) -> impl Iterator<Item = Pair<'_>> {
        self.exchanges(history_turns)
            .filter(|pair| !pair.reply.contains(MASKED))
    }

    /// The [`pairs`](Self::pairs), and those whose reply is [`HANDED_OFF`].
    pub fn pairs_and_handoffs(&self, history_turns: usize) -> impl Iterator<Item = Pair<'_>> {
        self.exchanges(history_turns)
            .filter(|pair| pair.reply == HANDED_OFF || !pair.reply.contains(MASKED))
    }

    pub fn is_private(&self) -> bool {
        self.screened_from.is_some()
    }

    fn exchanges(&self, history_turns: usize) -> impl Iterator<Item = Pair<'_>> {
        let replies = self.turns.iter().enumerate().skip(1);
        replies
            .filter(|(_, turn)| turn.role == Role::Agent)
            .map(move |(at, turn)| Pair {
                history: window(&self.turns[..at], history_turns),
                reply: &turn.text,
                style: self.style.as_deref(),
                is_private: self.is_private(),
            })
    }

    /// Tells dialogues apart by their words alone, so that copies of one, with either side as the
    /// agent, fall on the same side of a split. Model and index folders store it.
    pub fn fingerprint(&self) -> u64 {
        if let Some(fingerprint) = self.screened_from {
            return fingerprint;
        }
        let mut hasher = xxhash_rust::xxh3::Xxh3Default::new();
        for turn in &self.turns {
            hasher.update(turn.text.as_bytes());
            hasher.update(b"\n");
        }
        hasher.digest()
    }
}

#[cfg(test)]
mod tests {
    use super::Role::{Agent, User};
    use super::*;

    #[test]
    fn messages_of_one_role_are_one_turn() {
        let messages = [(User, "안녕"), (Agent, " "), (User, "뭐\n해?")];
        let history = History::new(messages).unwrap();
        assert_eq!(history, History::alternating(&["안녕 뭐 해?"]).unwrap());
    }

    #[test]
    fn strings_take_their_roles_from_the_end() {
        let history = History::alternating(&["어서 오세요", "안녕"]).unwrap();
        let roles: Vec<_> = history.turns().iter().map(|turn| turn.role).collect();
        assert_eq!(roles, [Agent, User]);
    }

    #[test]
    fn a_history_needs_a_last_word_from_the_user() {
        assert_eq!(History::alternating(&[" "]), Err(HistoryError::Empty));
        let blank_last = History::alternating(&["안녕", "응", "\u{200b}"]);
        assert_eq!(blank_last, Err(HistoryError::EndsWithAgent));
    }

    #[test]
    fn pairs_are_the_agents_unmasked_replies_with_their_windows() {
        let texts = ["a0", "u1", "a2", "u3", "a4 [●]", "u5", "a6", "u7"];
        let dialogue = Dialogue {
            turns: turns([Agent, User].into_iter().cycle().zip(texts)),
            ..Dialogue::default()
        };
        let pairs: Vec<_> = dialogue
            .pairs(3)
            .map(|pair| (&*pair.history[0].text, pair.history.len(), pair.reply))
            .collect();
        assert_eq!(pairs, [("a0", 2, "a2"), ("u3", 3, "a6")]);
    }
}
