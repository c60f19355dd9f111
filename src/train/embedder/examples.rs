//! An embedder's training data, and how it is drawn into batches.
//!
//! A batch comes from one file and has one loss. Its other texts are then of the same field, which
//! makes them hard negatives, and two files may give one meaning different groups.

use crate::{
    corpus::{Relation, SentenceRow},
    dialogue::Dialogue,
};
use rand::{
    Rng, RngExt,
    seq::{IndexedRandom, SliceRandom},
};
use std::collections::HashMap;

/// The probability that a text loses its spaces, as it does when people type in a hurry.
const UNSPACED: f64 = 0.12;
/// The probability that a text loses its closing punctuation.
const UNPUNCTUATED: f64 = 0.3;
/// A larger group gives each epoch a sample of this size.
const MOST_OF_A_GROUP: usize = 5;

/// What a text is trained towards.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Target {
    /// The batch's other texts with this group number, and away from the rest.
    Group(usize),
    /// This likeness to the other text of its pair, which is next to it in the batch.
    Score(f32),
    /// The teacher's vector for the translation with this number.
    Teacher(usize),
}

/// Texts that must share a batch.
enum Item<'a> {
    /// Groups of one meaning each.
    Topic(Vec<Vec<&'a str>>),
    Scored {
        texts: [&'a str; 2],
        score: f32,
    },
    Translated {
        text: &'a str,
        number: usize,
    },
}

/// Items of one kind from one file.
pub struct Source<'a>(Vec<Item<'a>>);

pub struct Translation<'a> {
    pub text: &'a str,
    pub for_teacher: &'a str,
}

#[derive(Default)]
pub struct Dataset<'a> {
    pub sources: Vec<Source<'a>>,
    pub translations: Vec<Translation<'a>>,
}

/// Texts by topic and group, in the order of their first appearance.
#[derive(Default)]
struct Topics<'a> {
    topics: Vec<Vec<Vec<&'a str>>>,
    topic_numbers: HashMap<&'a str, usize>,
    group_numbers: HashMap<[&'a str; 2], usize>,
}

impl<'a> Topics<'a> {
    fn add(&mut self, topic: &'a str, group: &'a str, text: &'a str) {
        let number = *self.topic_numbers.entry(topic).or_insert_with(|| {
            self.topics.push(Vec::new());
            self.topics.len() - 1
        });
        let groups = &mut self.topics[number];
        let number = *self.group_numbers.entry([topic, group]).or_insert_with(|| {
            groups.push(Vec::new());
            groups.len() - 1
        });
        groups[number].push(text);
    }

    fn into_items(self) -> Vec<Item<'a>> {
        let distinct = |mut texts: Vec<&'a str>| {
            texts.sort_unstable();
            texts.dedup();
            texts
        };
        let topic = |groups: Vec<_>| Item::Topic(groups.into_iter().map(distinct).collect());
        self.topics.into_iter().map(topic).collect()
    }
}

impl<'a> Dataset<'a> {
    pub fn new(files: &'a [Vec<SentenceRow>], dialogues: &'a [Dialogue]) -> Self {
        let mut dataset = Self::default();
        files.iter().for_each(|rows| dataset.add_file(rows));
        // A reply and the messages that it answered are one group.
        let mut exchanges = Topics::default();
        for pair in dialogues.iter().flat_map(|dialogue| dialogue.pairs(1)) {
            exchanges.add(pair.reply, pair.reply, pair.reply);
            exchanges.add(pair.reply, pair.reply, &pair.history[0].text);
        }
        dataset.sources.push(Source(exchanges.into_items()));
        dataset.sources.retain(|source| !source.0.is_empty());
        dataset
    }

    fn add_file(&mut self, rows: &'a [SentenceRow]) {
        let (mut topics, mut scored, mut translated) = (Topics::default(), Vec::new(), Vec::new());
        for row in rows {
            match row {
                SentenceRow::Member { topic, group, text } => {
                    topics.add(topic.as_ref().unwrap_or(group), group, text)
                }
                SentenceRow::Pair { a, b, relation } => match *relation {
                    Relation::Score(score) => scored.push(Item::Scored {
                        texts: [a, b],
                        score,
                    }),
                    Relation::Same => [a, b].into_iter().for_each(|text| topics.add(a, a, text)),
                    Relation::Different => [a, b]
                        .into_iter()
                        .for_each(|text| topics.add(a, text, text)),
                    Relation::Neutral => {}
                    Relation::Translation => {
                        translated.push(Item::Translated {
                            text: a,
                            number: self.translations.len(),
                        });
                        self.translations.push(Translation {
                            text: a,
                            for_teacher: b,
                        });
                    }
                },
            }
        }
        self.sources
            .extend([topics.into_items(), scored, translated].map(Source));
    }
}

impl<'a> Source<'a> {
    /// Takes out `count(items)` random items.
    pub fn hold_out(&mut self, count: impl Fn(usize) -> usize, rng: &mut impl Rng) -> Self {
        self.0.shuffle(rng);
        Self(self.0.split_off(self.0.len() - count(self.0.len())))
    }

    /// Every item once, in batches of about `size` texts. Their number is the same in every epoch.
    pub fn batches(&self, size: usize, rng: &mut impl Rng) -> Vec<Vec<(&'a str, Target)>> {
        let mut items: Vec<_> = self.0.iter().collect();
        items.shuffle(rng);
        // Each run of texts stays whole.
        let mut runs: Vec<Vec<_>> = Vec::new();
        for item in items {
            match *item {
                Item::Scored { texts, score } => {
                    runs.push(texts.map(|text| (text, Target::Score(score))).into())
                }
                Item::Translated { text, number } => {
                    runs.push(vec![(text, Target::Teacher(number))])
                }
                Item::Topic(ref groups) => {
                    let mut groups: Vec<_> = groups.iter().collect();
                    groups.shuffle(rng);
                    for texts in groups {
                        let target = Target::Group(runs.len());
                        runs.push(
                            texts
                                .sample(rng, MOST_OF_A_GROUP)
                                .map(|&text| (text, target))
                                .collect(),
                        );
                    }
                }
            }
        }
        let total: usize = runs.iter().map(Vec::len).sum();
        let count = total.div_ceil(size);
        let (mut batches, mut taken) = (vec![Vec::new(); count], 0);
        for run in runs {
            let batch = &mut batches[taken * count / total];
            taken += run.len();
            batch.extend(run);
        }
        batches
    }
}

/// A text as someone in a hurry might type it.
pub fn retyped(text: &str, rng: &mut impl Rng) -> String {
    let bare = text.trim_end_matches(['.', '?', '!']);
    let text = if rng.random_bool(UNPUNCTUATED) && !bare.is_empty() {
        bare
    } else {
        text
    };
    // English with no spaces is not something that people type.
    match rng.random_bool(UNSPACED) && !text.is_ascii() {
        true => text.replace(' ', ""),
        false => text.into(),
    }
}
