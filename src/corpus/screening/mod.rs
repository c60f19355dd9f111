//! Screens private chat, so that a bot repeats only what staff have told at least three different
//! customers who asked alike, and nothing that is true only if staff acted.

mod askers;
mod claims;
mod customers;
mod stock;
mod terms;

use super::summary::{Summary, Withheld};
use crate::dialogue::{
    Courtesy, Dialogue, HANDED_OFF, MASKED, Role, pattern, sentences, words::Meaning,
};
use anyhow::Result;
pub use askers::Embed;
use askers::Question;
pub use claims::{Claim, claim};
use customers::{Customers, Hearer};
use std::{collections::HashMap, hash::Hash};
use stock::Telling;
use terms::Terms;
use xxhash_rust::xxh3::{Xxh3Default, xxh3_64};

/// A dialogue that is yet to be screened.
pub struct PrivateChat {
    pub dialogue: Dialogue,
    /// The minute at which it began, in a log with times. Two chats in the same words at different
    /// times are not copies.
    pub began: Option<i64>,
}

/// What became of a reply.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    Answer,
    Courtesy,
    Withheld(Withheld),
}

/// What a sentence is, whoever it was said to.
enum Sentence {
    /// A bare `네` or `아니요`.
    YesOrNo(Meaning),
    Courtesy,
    Claim(Claim),
    Masked,
    Statement(Meaning),
}

impl Sentence {
    fn classify(text: &str) -> Self {
        if let Some(claim) = claim(text) {
            Self::Claim(claim)
        } else if text.contains(MASKED) {
            Self::Masked
        } else if Courtesy::of(text).is_some() {
            Self::Courtesy
        } else if without_yes_or_no(text).is_empty() {
            Self::YesOrNo(Meaning {
                is_negative: text.starts_with('아'),
                ..Meaning::of("")
            })
        } else {
            Self::Statement(Meaning::of(text))
        }
    }
}

/// `네` and `아니요` answer one customer's way of asking, and would mislead the next.
fn without_yes_or_no(sentence: &str) -> &str {
    let opening = pattern!(
        r"^(?:(?:[네넵넹예]+|아니[요오]|아뇨|그럼요)(?:[ ,.!~^ㄱ-ㅣ:)]+|$))+(?:고객님(?:[ ,.!~]+|$))?"
    );
    &sentence[opening.find(sentence).map_or(0, |found| found.end())..]
}

/// Whether a sentence limits what the others say, so that they are not true without it.
fn is_condition(sentence: &str) -> bool {
    let limits = pattern!(
        r"^\W*(?:단[ ,]|다만|단지|하지만|그러나|그런데|근데|대신)|※|때만|경우|한[해하정]|제외|예외|조건|이번만|[가-힣]만[ 요이]|[어아여해셔]야|면[ ,요]|별도|추가|유[료상]|불가|어렵|어려[우워]|안 ?[되돼됩]|빼고"
    );
    limits.is_match(&pattern!("면 좋겠|오랜만|잠시만").replace_all(sentence, ""))
}

/// An agent's turn, cut into sentences.
struct Reply<'a> {
    chat: usize,
    turn: usize,
    asked: &'a str,
    question: Question<'a>,
    hearer: Hearer,
    sentences: Vec<&'a str>,
}

fn letters(text: &str) -> String {
    text.chars().filter(|c| c.is_alphanumeric()).collect()
}

/// A sentence without its `네`, its numbers and its punctuation.
fn gist(sentence: &str) -> String {
    without_yes_or_no(sentence)
        .chars()
        .filter(|c| c.is_alphabetic())
        .collect()
}

fn replies_of<'a>(number: usize, chat: &'a PrivateChat) -> impl Iterator<Item = Reply<'a>> {
    let dialogue = &chat.dialogue;
    let named = dialogue
        .customer
        .as_ref()
        .map(|name| xxh3_64(name.as_bytes()));
    let customer = named.unwrap_or_else(|| dialogue.fingerprint());
    let mut so_far = Xxh3Default::new();
    chat.began.filter(|_| named.is_some()).hash(&mut so_far);
    dialogue
        .turns
        .iter()
        .enumerate()
        .filter_map(move |(at, turn)| {
            letters(&turn.text).hash(&mut so_far);
            let asked = at
                .checked_sub(1)
                .map_or("", |before| &dialogue.turns[before].text);
            (turn.role == Role::Agent).then(|| Reply {
                chat: number,
                turn: at,
                asked,
                question: Question::new(asked),
                hearer: Hearer {
                    customer,
                    conversation: so_far.digest(),
                },
                sentences: if turn.text == HANDED_OFF {
                    vec![HANDED_OFF]
                } else {
                    sentences(&turn.text)
                },
            })
        })
}

/// Rewrites each agent's turn as what may be repeated of it, or else as [`MASKED`] or [`HANDED_OFF`].
/// Gives the outcome of each chat's replies.
pub fn screen(
    chats: &mut [PrivateChat],
    embed: Option<Embed>,
    summary: &mut Summary,
) -> Result<Vec<Vec<Outcome>>> {
    let replies: Vec<_> = chats
        .iter()
        .enumerate()
        .flat_map(|(number, chat)| replies_of(number, chat))
        .collect();
    let mut kinds: HashMap<&str, Sentence> =
        HashMap::from([(HANDED_OFF, Sentence::Claim(Claim::Plain))]);
    for &text in replies.iter().flat_map(|reply| &reply.sentences) {
        kinds
            .entry(text)
            .or_insert_with(|| Sentence::classify(text));
    }

    // Staff say in two sentences what they said in one before, so each two in a row are tried as one.
    let is_statement = |text: &&str| matches!(kinds[text], Sentence::Statement(_));
    let joined: Vec<Vec<Option<(String, Meaning)>>> = replies
        .iter()
        .map(|reply| {
            let join = |two: &[&str]| {
                two.iter().all(is_statement).then(|| {
                    let text = format!("{} {}", without_yes_or_no(two[0]), two[1]);
                    let meaning = Meaning::of(&text);
                    (text, meaning)
                })
            };
            reply.sentences.windows(2).map(join).collect()
        })
        .collect();

    let mut tellings = Vec::new();
    // Who heard each courtesy and each likely claim.
    let mut heard: HashMap<String, Customers> = HashMap::new();
    for (reply, joined) in replies.iter().zip(&joined) {
        let tell = |text, meaning| Telling {
            text,
            meaning,
            question: &reply.question,
            hearer: reply.hearer,
        };
        tellings.extend(
            joined
                .iter()
                .flatten()
                .map(|(text, meaning)| tell(text, meaning)),
        );
        for &text in &reply.sentences {
            match &kinds[text] {
                Sentence::Statement(meaning) | Sentence::YesOrNo(meaning) => {
                    let is_bare = meaning.stems.is_empty() && meaning.numbers.is_empty();
                    let text = if is_bare {
                        text
                    } else {
                        without_yes_or_no(text)
                    };
                    tellings.push(tell(text, meaning));
                }
                Sentence::Courtesy | Sentence::Claim(Claim::Likely) => {
                    heard.entry(gist(text)).or_default().add(reply.hearer)
                }
                Sentence::Claim(Claim::Plain) | Sentence::Masked => {}
            }
        }
    }
    let mut approved = stock::approve(&tellings, embed)?.into_iter();

    let mut rewritten = Vec::new();
    for (reply, joined) in replies.iter().zip(&joined) {
        let together: Vec<_> = joined
            .iter()
            .map(|two| two.as_ref().and_then(|_| approved.next().flatten()))
            .collect();
        let mut judged: Vec<_> = reply
            .sentences
            .iter()
            .map(|&text| {
                let kind = &kinds[text];
                let kept = match kind {
                    Sentence::Statement(_) | Sentence::YesOrNo(_) => approved.next().flatten(),
                    Sentence::Courtesy => Some(text).filter(|text| heard[&gist(text)].are_enough()),
                    Sentence::Claim(_) | Sentence::Masked => None,
                };
                let is_deed = match kind {
                    Sentence::Claim(Claim::Plain) => true,
                    // The classifier also flags personal remarks, but those are not said again and again.
                    Sentence::Claim(Claim::Likely) => heard[&gist(text)].are_enough(),
                    _ => false,
                };
                Judged {
                    text,
                    kind,
                    kept,
                    is_deed,
                }
            })
            .collect();
        keep_together(&mut judged, &together);
        let (outcome, text) = rewrite(&judged, reply.asked);
        let is_shortened = judged.iter().any(|sentence| {
            sentence.kept.is_none()
                && !matches!(sentence.kind, Sentence::YesOrNo(_) | Sentence::Courtesy)
        });
        summary.shortened +=
            u64::from(outcome == Outcome::Answer && is_shortened && reply.turn > 0);
        rewritten.push((reply.chat, reply.turn, outcome, text));
    }

    let mut outcomes = vec![Vec::new(); chats.len()];
    for chat in chats.iter_mut() {
        chat.dialogue.screened_from = Some(chat.dialogue.fingerprint());
    }
    for (chat, turn, outcome, text) in rewritten {
        chats[chat].dialogue.turns[turn].text = text;
        // An agent's opening turn answers nothing.
        outcomes[chat].extend((turn > 0).then_some(outcome));
    }
    Ok(outcomes)
}

struct Judged<'a> {
    text: &'a str,
    kind: &'a Sentence,
    /// What may be said in its place.
    kept: Option<&'a str>,
    is_deed: bool,
}

/// Where two sentences are approved only as one, puts that wording in their place.
fn keep_together<'a>(sentences: &mut [Judged<'a>], together: &[Option<&'a str>]) {
    let mut at = 0;
    while let Some(wording) = together.get(at) {
        let two = &mut sentences[at..at + 2];
        let says = |wording: &str, sentence: &Judged| {
            let [whole, part] =
                [wording, sentence.text].map(|text| Terms::new(&Meaning::of(text).stems));
            part.share_in(&whole) >= stock::OVERLAP
        };
        at += 1;
        if let Some(wording) = *wording
            && two.iter().any(|sentence| sentence.kept.is_none())
            && two.iter().all(|sentence| says(wording, sentence))
        {
            two[0].kept = Some(wording);
            two[1].kept = Some("");
            at += 1;
        }
    }
}

fn rewrite(sentences: &[Judged], asked: &str) -> (Outcome, String) {
    let withheld = |reason| (Outcome::Withheld(reason), MASKED.to_owned());
    let is_content = |sentence: &&Judged| {
        matches!(
            sentence.kind,
            Sentence::Statement(_) | Sentence::Masked | Sentence::Claim(_)
        )
    };
    let content: Vec<_> = sentences.iter().filter(is_content).collect();
    let first_kept = content.iter().position(|sentence| sentence.kept.is_some());
    // What follows a deed takes it for granted: `취소했습니다. 카드 취소는 3일 걸려요.`
    if content[..first_kept.unwrap_or(content.len())]
        .iter()
        .any(|sentence| sentence.is_deed)
    {
        return (Outcome::Withheld(Withheld::Deed), HANDED_OFF.into());
    }
    let is_courtesy = content.is_empty();
    let says = |sentence: &&Judged| is_courtesy || !matches!(sentence.kind, Sentence::YesOrNo(_));
    let kept: Vec<_> = sentences
        .iter()
        .filter(says)
        .filter_map(|sentence| sentence.kept)
        .filter(|text| !text.is_empty())
        .collect();
    let has_yes_or_no = sentences
        .iter()
        .any(|sentence| matches!(sentence.kind, Sentence::YesOrNo(_)) && sentence.kept.is_some());
    if is_courtesy {
        // `죄송합니다` is no answer to a question, however often it was given.
        let fits =
            has_yes_or_no || Meaning::of(asked).stems.is_empty() || Courtesy::of(asked).is_some();
        return if fits && !kept.is_empty() {
            (Outcome::Courtesy, kept.join(" "))
        } else {
            withheld(Withheld::Uncommon)
        };
    }
    // `단, 등록해 주셔야 해요` says nothing without the sentence that it limits.
    let is_left_hanging =
        |at: usize| at > 0 && pattern!("^(?:단[ ,]|다만|하지만|대신)").is_match(content[at].text);
    if first_kept.is_none_or(is_left_hanging) {
        withheld(Withheld::Uncommon)
    } else if content
        .iter()
        .any(|sentence| sentence.kept.is_none() && is_condition(sentence.text))
    {
        withheld(Withheld::LostCondition)
    } else if Courtesy::of(asked).is_some() {
        (Outcome::Courtesy, kept.join(" "))
    } else {
        (Outcome::Answer, kept.join(" "))
    }
}
