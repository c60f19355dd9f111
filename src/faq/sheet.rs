//! An FAQ's rows, grouped by their answers, on top of the index that stores them.

use super::reading::{Bigram, Reading, bigrams, letters};
use crate::{
    dialogue::{Courtesy, Dialogue, HANDED_OFF, normalise},
    model::Embedder,
    retrieval::{
        Index, IndexKind, IndexSettings, Method,
        entries::{self, Context, Entries},
        ngrams::Sparse,
    },
};
use anyhow::Result;
use std::{
    collections::HashMap,
    sync::{Arc, OnceLock},
};

/// One way to ask for an answer. Its number is that of its context in the index.
pub(super) struct Wording {
    pub answer: usize,
    reading: OnceLock<Reading>,
    ngrams: OnceLock<Sparse>,
    /// Its two cosines with every earlier wording, in a sheet that is small enough to keep them.
    pub cosines: OnceLock<Vec<[f32; 2]>>,
}

#[derive(Default)]
pub(super) struct Answer {
    pub wordings: Vec<usize>,
    read: OnceLock<(Reading, Sparse)>,
}

pub struct Faq {
    pub index: Arc<Index>,
    pub(super) wordings: Vec<Wording>,
    pub(super) answers: Vec<Answer>,
    /// Each answer's record, if the index does not hold each question with its answer.
    pub(super) answer_records: Option<Vec<u8>>,
    /// The wordings that have these letters.
    by_letters: HashMap<Vec<char>, Vec<usize>>,
    /// How many wordings have each pair of letters.
    bigrams: HashMap<Bigram, u32>,
    /// The sheet's own rows for greetings, thanks and goodbyes.
    pub(super) courtesies: Vec<(Courtesy, usize)>,
}

impl Faq {
    /// Each context has two turns: the question, and the question with its answer, since customers
    /// often ask about a detail that only the answer names.
    pub fn build_index(
        dialogues: &[Dialogue],
        embedder_name: String,
        embedder: &dyn Embedder,
    ) -> Result<Index> {
        let rows: Vec<_> = dialogues
            .iter()
            .flat_map(|dialogue| entries::rows(dialogue, 1))
            .collect();
        let (mut wholes, mut answers, mut unused) = (HashMap::new(), HashMap::new(), 0);
        for row in &rows {
            let question = row.context[0];
            wholes
                .entry(question)
                .or_insert_with(|| normalise(&format!("{question} {}", row.reply)));
            unused += usize::from(
                *answers.entry((question, row.style)).or_insert(row.reply) != row.reply,
            );
        }
        if unused > 0 {
            tracing::warn!(
                "{unused} rows give another answer to an earlier row's question; the first answer is used"
            );
        }
        let first = rows
            .iter()
            .filter(|row| answers[&(row.context[0], row.style)] == row.reply);
        let entries = Entries::collect(first.map(|row| entries::Row {
            context: vec![row.context[0], &wholes[row.context[0]]],
            ..*row
        }));
        let settings = IndexSettings {
            embedder: embedder_name,
            method: Method::Tuned,
            history_turns: 1,
            kind: IndexKind::Faq,
        };
        Index::of(entries, settings, embedder, false)
    }

    /// Reads screened chat as a sheet: each stock reply is an answer, and the turns just before it are
    /// its wordings. Those are customers' words, so a row's question must not be shown.
    pub fn of_stock_replies(index: Arc<Index>, embedder: &dyn Embedder) -> Result<Self> {
        let mut faq = Self::new(index);
        let answers: Vec<_> = faq
            .answers
            .iter()
            .map(|answer| faq.answer_to(answer.wordings[0], None))
            .collect();
        faq.answer_records = Some(faq.index.records(&answers, embedder)?);
        Ok(faq)
    }

    pub fn new(index: Arc<Index>) -> Self {
        let mut faq = Self {
            index: index.clone(),
            wordings: Vec::new(),
            answers: Vec::new(),
            by_letters: HashMap::new(),
            bigrams: HashMap::new(),
            courtesies: Vec::new(),
            answer_records: None,
        };
        let mut numbers = HashMap::new();
        for (wording, context) in index.entries.contexts.iter().enumerate() {
            let next = numbers.len();
            // Requests that staff dealt with have one mark for a reply, and nothing else in common.
            let text = &*context.replies[0].text;
            let answer = *numbers
                .entry((text, (text == HANDED_OFF).then_some(wording)))
                .or_insert(next);
            faq.answers.resize_with(numbers.len(), Answer::default);
            faq.answers[answer].wordings.push(wording);
            faq.wordings.push(Wording {
                answer,
                reading: OnceLock::new(),
                ngrams: OnceLock::new(),
                cosines: OnceLock::new(),
            });
            let question = &index.entries.turns[context.turns[0] as usize];
            let letters = letters(question);
            bigrams(&letters).for_each(|pair| *faq.bigrams.entry(pair).or_default() += 1);
            faq.by_letters.entry(letters).or_default().push(wording);
            faq.courtesies
                .extend(Courtesy::of(question).map(|kind| (kind, wording)));
        }
        faq
    }

    pub(super) fn context(&self, wording: usize) -> &Context {
        &self.index.entries.contexts[wording]
    }

    pub(super) fn question(&self, wording: usize) -> &str {
        &self.index.entries.turns[self.context(wording).turns[0] as usize]
    }

    /// In `style`, if the sheet has it so.
    pub(super) fn answer_to(&self, wording: usize, style: Option<&str>) -> &str {
        let replies = &self.context(wording).replies;
        let styled = replies
            .iter()
            .find(|reply| style.is_some() && reply.style.as_deref() == style);
        &styled.unwrap_or(&replies[0]).text
    }

    /// Every question, with its answer.
    pub fn rows(&self) -> impl Iterator<Item = (&str, &str)> {
        (0..self.wordings.len())
            .map(|wording| (self.question(wording), self.answer_to(wording, None)))
    }

    pub(super) fn reading(&self, wording: usize) -> &Reading {
        self.wordings[wording]
            .reading
            .get_or_init(|| Reading::of(self.question(wording)))
    }

    pub(super) fn ngrams(&self, wording: usize) -> &Sparse {
        self.wordings[wording]
            .ngrams
            .get_or_init(|| self.index.space.ngrams(self.question(wording)))
    }

    pub(super) fn read_answer(&self, answer: usize) -> &(Reading, Sparse) {
        let Answer { wordings, read } = &self.answers[answer];
        let text = self.answer_to(wordings[0], None);
        read.get_or_init(|| (Reading::of(text), self.index.space.ngrams(text)))
    }

    pub(super) fn has_bigram(&self, pair: &Bigram) -> bool {
        self.bigrams.contains_key(pair)
    }

    /// From 0 to 1: the share of the wordings that have this pair of letters.
    pub(super) fn share_with(&self, pair: &Bigram) -> f32 {
        self.bigrams.get(pair).map_or(0.0, |&count| {
            (count as f32 / (self.wordings.len() + 3) as f32).min(1.0)
        })
    }

    /// The wording that is this text but for spacing, punctuation and spelling by sound, unless
    /// several answers have one.
    pub(super) fn retyped(&self, text: &str, except: Option<usize>) -> Option<usize> {
        let letters = letters(text);
        let same: Vec<_> = self
            .by_letters
            .get(&letters)?
            .iter()
            .copied()
            .filter(|&wording| Some(wording) != except)
            .collect();
        let exact = same.iter().find(|&&wording| self.question(wording) == text);
        let is_plain = |first: &&usize| {
            !letters.is_empty()
                && same
                    .iter()
                    .all(|&other| self.wordings[other].answer == self.wordings[**first].answer)
        };
        exact.or(same.first().filter(is_plain)).copied()
    }
}
