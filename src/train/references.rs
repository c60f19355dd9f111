//! Which kinds of reference the generator is shown, and how often.

use rand::{Rng, seq::IndexedRandom};
use serde::Serialize;
use std::str::FromStr;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// The paper's R*. A reply that has none gets the retrieved one, if the mix has any, or none.
    Mined,
    /// What a server would find for this history among the other dialogues.
    Retrieved,
    /// Any reply of the corpus, which the generator must learn to ignore.
    Misleading,
    /// The reply itself.
    True,
    /// Random words and numbers, which are then the reply too: a drill in exact copying.
    Random,
    None,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Mix(Vec<(Kind, u16)>);

impl Mix {
    pub fn robust() -> Self {
        Self(vec![
            (Kind::Retrieved, 55),
            (Kind::Mined, 25),
            (Kind::Misleading, 10),
            (Kind::None, 10),
        ])
    }

    pub fn only(kind: Kind) -> Self {
        Self(vec![(kind, 1)])
    }

    pub fn shows_any(&self) -> bool {
        self.0
            .iter()
            .any(|&(kind, share)| kind != Kind::None && share > 0)
    }

    pub fn has(&self, kind: Kind) -> bool {
        self.0
            .iter()
            .any(|&(known, share)| known == kind && share > 0)
    }

    pub fn draw(&self, rng: &mut impl Rng) -> Kind {
        self.0
            .choose_weighted(rng, |&(_, share)| u32::from(share))
            .map_or(Kind::None, |&(kind, _)| kind)
    }
}

impl FromStr for Mix {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let shares = match text {
            "robust" => return Ok(Self::robust()),
            "paper" => return Ok(Self::only(Kind::Mined)),
            "none" => return Ok(Self::only(Kind::None)),
            shares => shares,
        };
        let share = |part: &str| {
            let (kind, share) = part.split_once('=')?;
            Some((
                clap::ValueEnum::from_str(kind.trim(), true).ok()?,
                share.trim().parse().ok()?,
            ))
        };
        let shares: Option<Vec<(Kind, u16)>> = shares.split(',').map(share).collect();
        let usage = "use robust, paper, none, or whole shares such as retrieved=3,none=1 of mined, retrieved, misleading, true, random and none";
        shares
            .filter(|shares| shares.iter().any(|&(_, share)| share > 0))
            .map(Self)
            .ok_or(usage.into())
    }
}
