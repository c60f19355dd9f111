//! A text's content words, in a form that is quick to compare and blind to spacing.

use xxhash_rust::xxh3::xxh3_64;

/// Two adjacent letters of a stem, hashed; or a whole stem of one letter, or of Latin letters.
pub type Piece = u32;

#[derive(Clone, Default)]
pub struct Terms {
    /// Each word's pieces, in order.
    pub words: Vec<Vec<Piece>>,
    /// All the pieces, sorted and distinct.
    pub pieces: Vec<Piece>,
}

impl Terms {
    pub fn new<'a>(stems: impl IntoIterator<Item = &'a String>) -> Self {
        let hash = |text: &str| xxh3_64(text.as_bytes()) as Piece;
        let split = |stem: &String| {
            let starts: Vec<_> = stem
                .char_indices()
                .map(|(at, _)| at)
                .chain([stem.len()])
                .collect();
            match stem.is_ascii() || starts.len() < 3 {
                true => vec![hash(stem)],
                false => starts
                    .windows(3)
                    .map(|bounds| hash(&stem[bounds[0]..bounds[2]]))
                    .collect(),
            }
        };
        let mut words: Vec<Vec<Piece>> = stems.into_iter().map(split).collect();
        words.sort_unstable();
        words.dedup();
        let mut pieces = words.concat();
        pieces.sort_unstable();
        pieces.dedup();
        Self { words, pieces }
    }

    pub fn has_piece(&self, piece: &Piece) -> bool {
        self.pieces.binary_search(piece).is_ok()
    }

    /// Whether every letter of `word` is in one of these pieces. So `무료배송` is in `무료 배송`.
    pub fn has_word(&self, word: &[Piece]) -> bool {
        let ends = [word.first(), word.last()]
            .into_iter()
            .flatten()
            .all(|piece| self.has_piece(piece));
        ends && word
            .windows(2)
            .all(|two| two.iter().any(|piece| self.has_piece(piece)))
    }

    /// The share of these pieces that `other` has.
    pub fn share_in(&self, other: &Self) -> f32 {
        let shared = self
            .pieces
            .iter()
            .filter(|piece| other.has_piece(piece))
            .count();
        if self.pieces.is_empty() {
            1.0
        } else {
            shared as f32 / self.pieces.len() as f32
        }
    }
}
