//! Which kinds of reference the generator is shown, and how often.

use rand::{Rng, seq::IndexedRandom};
use serde::Serialize;
use std::str::FromStr;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum ReferenceKind {
    /// The paper's R*. A reply that has none gets the retrieved one, if the mix has any, or none.
    Mined,
    /// What a server would find for this history among the other dialogues.
    Retrieved,
    /// Any reply of the corpus, which the generator must learn to ignore.
    Misleading,
    /// The reply itself.
    True,
    /// Random words and numbers, which are then the reply too: practice in exact copying.
    Random,
    None,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Mix(Vec<(ReferenceKind, u16)>);

impl Mix {
    pub fn robust() -> Self {
        Self(vec![
            (ReferenceKind::Retrieved, 55),
            (ReferenceKind::Mined, 25),
            (ReferenceKind::Misleading, 10),
            (ReferenceKind::None, 10),
        ])
    }

    pub fn only(kind: ReferenceKind) -> Self {
        Self(vec![(kind, 1)])
    }

    pub fn shows_any(&self) -> bool {
        self.0
            .iter()
            .any(|&(kind, share)| kind != ReferenceKind::None && share > 0)
    }

    pub fn has(&self, kind: ReferenceKind) -> bool {
        self.0
            .iter()
            .any(|&(known, share)| known == kind && share > 0)
    }

    pub fn draw(&self, rng: &mut impl Rng) -> ReferenceKind {
        self.0
            .choose_weighted(rng, |&(_, share)| u32::from(share))
            .map_or(ReferenceKind::None, |&(kind, _)| kind)
    }
}

impl FromStr for Mix {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let shares = match text {
            "robust" => return Ok(Self::robust()),
            "paper" => return Ok(Self::only(ReferenceKind::Mined)),
            "none" => return Ok(Self::only(ReferenceKind::None)),
            shares => shares,
        };
        let share = |part: &str| {
            let (kind, share) = part.split_once('=')?;
            Some((
                clap::ValueEnum::from_str(kind.trim(), true).ok()?,
                share.trim().parse().ok()?,
            ))
        };
        let shares: Option<Vec<(ReferenceKind, u16)>> = shares.split(',').map(share).collect();
        let usage = "use robust, paper, none, or whole shares such as retrieved=3,none=1 of mined, retrieved, misleading, true, random and none";
        shares
            .filter(|shares| shares.iter().any(|&(_, share)| share > 0))
            .map(Self)
            .ok_or(usage.into())
    }
}
