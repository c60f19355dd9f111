//! Random text for the generator to copy. A small model garbles names, numbers and rare syllables
//! unless it has met every token in a place where only copying can get it right.

use crate::{dialogue::normalise, tokens::Tokenizer};
use rand::{
    Rng, RngExt,
    seq::{IndexedRandom, IteratorRandom},
};
use std::ops::RangeInclusive;

pub struct CopyTask<'a> {
    /// The corpus's words.
    words: Vec<&'a str>,
    /// The text of each token.
    pieces: Vec<String>,
}

fn pick(rng: &mut impl Rng, choices: &'static str) -> &'static str {
    choices.split('|').choose(rng).unwrap_or_default()
}

fn repeat<R: Rng>(
    rng: &mut R,
    times: RangeInclusive<usize>,
    mut part: impl FnMut(&mut R) -> String,
) -> String {
    (0..rng.random_range(times)).map(|_| part(rng)).collect()
}

/// Zeros and repeats are common in real numbers, and the hardest to count.
fn digits(rng: &mut impl Rng, count: RangeInclusive<usize>) -> String {
    let (usual, chance) = (
        if rng.random_bool(0.8) {
            0
        } else {
            rng.random_range(1..10)
        },
        [0.0, 0.5, 0.9][rng.random_range(0..3)],
    );
    repeat(rng, count, |rng| {
        if rng.random_bool(chance) {
            usual
        } else {
            rng.random_range(0..10)
        }
        .to_string()
    })
}

fn number(rng: &mut impl Rng) -> String {
    let lead = format!("{}{}", rng.random_range(1..10), digits(rng, 0..=2));
    let mark = pick(rng, "-|-|.|:|/|~");
    match rng.random_range(0..8) {
        0..3 => {
            lead + &repeat(rng, 1..=3, |rng| {
                format!(
                    ",{}",
                    if rng.random_bool(0.6) {
                        "000".into()
                    } else {
                        digits(rng, 3..=3)
                    }
                )
            })
        }
        3 | 4 => lead,
        5 => digits(rng, 3..=9),
        _ => {
            digits(rng, 1..=4) + &repeat(rng, 1..=2, |rng| format!("{mark}{}", digits(rng, 1..=4)))
        }
    }
}

fn latin(rng: &mut impl Rng) -> String {
    let word = repeat(rng, 1..=9, |rng| {
        let letter = rng.random_range('a'..='z').to_string();
        letter.repeat(1 + usize::from(rng.random_bool(0.08)))
    });
    match rng.random_range(0..6) {
        0 => word.to_uppercase(),
        1 | 2 => word[..1].to_uppercase() + &word[1..],
        3 => format!(
            "{word}{}{}",
            pick(rng, "|.|-|_|@|/"),
            if rng.random() {
                latin(rng)
            } else {
                digits(rng, 1..=3)
            }
        ),
        _ => word,
    }
}

/// Mostly one of the 2,350 syllables in everyday use, which are those of EUC-KR.
fn syllable(rng: &mut impl Rng) -> String {
    if rng.random_bool(0.03) {
        return rng.random_range('가'..='힣').into();
    }
    encoding_rs::EUC_KR
        .decode(&[rng.random_range(0xb0..=0xc8), rng.random_range(0xa1..=0xfe)])
        .0
        .into()
}

impl<'a> CopyTask<'a> {
    pub fn new(
        texts: impl Iterator<Item = &'a str>,
        tokenizer: &Tokenizer,
        vocabulary: usize,
    ) -> Self {
        let pieces = (0..vocabulary as u32).filter_map(|id| tokenizer.decode(&[id]).ok());
        Self {
            words: texts.flat_map(str::split_whitespace).collect(),
            pieces: pieces.filter(|piece| !piece.is_empty()).collect(),
        }
    }

    fn word(&self, rng: &mut impl Rng) -> String {
        let word = match rng.random_range(0..20) {
            0..6 => repeat(rng, 1..=3, |rng| {
                self.pieces.choose(rng).cloned().unwrap_or_default()
            }),
            6..9 => repeat(rng, 1..=3, syllable),
            9..14 => number(rng) + pick(rng, "|원|원|원|개|시|분|일|월|년|명|호|번|%|kg|GB|만"),
            14..17 => latin(rng),
            _ => return self.words.choose(rng).copied().unwrap_or_default().into(),
        };
        word + pick(
            rng,
            "||||||은|는|이|가|을|를|에|에서|으로|님|이에요.|입니다.|,|.|!|?",
        )
    }

    /// `reply`, with some or all of its words changed and others put in.
    pub fn text(&self, reply: &str, rng: &mut impl Rng) -> String {
        let changed = [0.1, 0.3, 0.9][rng.random_range(0..3)];
        let mut words: Vec<String> = reply
            .split(' ')
            .map(|word| {
                if rng.random_bool(changed) {
                    self.word(rng)
                } else {
                    word.into()
                }
            })
            .collect();
        if rng.random_bool(0.4) {
            let more = self
                .words
                .iter()
                .skip(rng.random_range(0..=self.words.len()))
                .take(rng.random_range(2..12));
            words.extend(more.map(|&word| word.to_owned()));
        }
        for _ in 0..rng.random_range(1..=4) {
            // A word that comes twice must be told apart by its place.
            let again = words.choose(rng).filter(|_| rng.random_bool(0.15)).cloned();
            words.insert(
                rng.random_range(0..=words.len()),
                again.unwrap_or_else(|| self.word(rng)),
            );
        }
        normalise(&words.join(" "))
    }
}
