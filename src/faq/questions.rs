//! Finds the questions in a message that has several, and completes one that leans on the last.

use super::spelling::question_proper;
use crate::dialogue::{Courtesy, Role, Turn, pattern, sentences, words::Meaning};

/// A message is read as at most this many questions, and a follow-up in at most this many ways.
const MOST_PARTS: usize = 4;
const MOST_REWRITES: usize = 6;

/// The questions of a message that has several.
pub fn parts(message: &str) -> Vec<&str> {
    let mut parts: Vec<_> = sentences(message)
        .into_iter()
        .flat_map(|sentence| pattern!(r"(?:^| )(?:그리고|그리구|또|글고),? ").split(sentence))
        .collect();
    if let [only] = parts[..] {
        let joint = pattern!(r"(?:\w\w(?:이?랑|[와과,])|\w[고며구],?| 및) ").find(only);
        parts = joint.map_or(Vec::new(), |joint| {
            vec![only[..joint.end()].trim_end(), &only[joint.end()..]]
        });
    }
    parts.retain(|part| Courtesy::of(part).is_none() && !Meaning::of(part).stems.is_empty());
    if (2..=MOST_PARTS).contains(&parts.len()) {
        parts
    } else {
        Vec::new()
    }
}

/// What a short follow-up such as `그럼 부전공은요?` asks about.
pub fn follow_up_topic(message: &str) -> Option<&str> {
    let found = pattern!(r"^(?:아 ?)?(?:(?:그럼|그러면|그리고|아니면|혹시),? ?)?(\w+?(?: \w+?)??)(?:[은는도]|이?면)(?:요|여|용)?\W*$|^(?:그럼|그러면),? ?(\w{{1,8}}?)요?\W*$").captures(message)?;
    Some(found.extract::<1>().1[0]).filter(|topic| topic.chars().count() <= 12)
}

/// The question before a follow-up, with the follow-up's topic in place of each of its words in turn.
pub fn follow_ups(history: &[Turn]) -> Vec<String> {
    let mut asked = history
        .iter()
        .rev()
        .filter(|turn| turn.role == Role::User)
        .map(|turn| &*turn.text);
    let (Some(topic), Some(earlier)) = (
        asked.next().and_then(follow_up_topic),
        asked.find(|text| !text.starts_with('그') || follow_up_topic(text).is_none()),
    ) else {
        return Vec::new();
    };
    let words: Vec<_> = question_proper(earlier).split(' ').collect();
    let width = topic.split(' ').count();
    let places =
        (0..words.len()).flat_map(|start| (1..=width).map(move |width| start..start + width));
    let rewrites = places.filter(|place| place.end < words.len()).map(|place| {
        let particle =
            pattern!("..(에서|에도|까지|[은는이가을를에도])$").captures(words[place.end - 1]);
        let word = topic.to_owned() + particle.map_or("", |found| found.extract::<1>().1[0]);
        [&words[..place.start], &[&*word], &words[place.end..]]
            .concat()
            .join(" ")
    });
    rewrites.take(MOST_REWRITES).collect()
}
