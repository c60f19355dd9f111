//! Text to tokens and back, such that what a user types is never a control token.

use crate::dialogue::{
    normalise,
    prompt::{self, Prompt},
};
use anyhow::{Result, anyhow, ensure};
use std::{collections::HashSet, ops::Range};

/// A noncharacter that comes before each control token in what is encoded. `normalise` removes it
/// from all text, so only we can spell such a token.
pub(super) const ESCAPE: &str = "\u{fdd0}";

/// A way of cutting text into tokens.
pub trait Scheme: Send + Sync {
    /// Each control token's id and text.
    fn control(&self) -> &[(u32, String)];
    /// If `framed`, with whatever the model wants around its input.
    fn encode(&self, text: &str, framed: bool) -> Result<Vec<u32>>;
    /// `ids` holds no control token.
    fn decode(&self, ids: &[u32]) -> Result<String>;
}

/// A prompt's tokens, and which of them are the reference's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EncodedPrompt {
    pub ids: Vec<u32>,
    pub reference: Range<usize>,
}

/// A generator's tokenizer.
pub struct Tokenizer {
    scheme: Box<dyn Scheme>,
    /// The prompt is the last turn alone, with no marker.
    bare: bool,
    is_control: HashSet<u32>,
    /// The ids of `<user>` and `<refer>`.
    user: u32,
    refer: u32,
}

impl Tokenizer {
    pub fn new(scheme: Box<dyn Scheme>, bare: bool) -> Result<Self> {
        let id = |marker: &str| {
            let token = scheme.control().iter().find(|(_, text)| text == marker);
            token.map(|&(id, _)| id).ok_or_else(|| {
                anyhow!("its tokenizer has no {marker} marker, so it was not trained on this prompt; fine-tune it first with `malbeot train --base`")
            })
        };
        prompt::MARKERS
            .iter()
            .try_for_each(|marker| id(marker).map(drop))?;
        let is_control = scheme.control().iter().map(|&(id, _)| id).collect();
        Ok(Self {
            user: id(prompt::USER)?,
            refer: id(prompt::REFER)?,
            is_control,
            scheme,
            bare,
        })
    }

    /// The ids of the markers, of padding and of the like.
    pub fn control_ids(&self) -> impl Iterator<Item = u32> {
        self.scheme.control().iter().map(|&(id, _)| id)
    }

    /// Where the decoder starts for one of the model's `styles`, if that has a token.
    pub fn style_start(&self, styles: &[String], style: &str) -> Option<u32> {
        let marker = prompt::style_start(styles.iter().position(|known| known == style)?);
        self.scheme
            .control()
            .iter()
            .find(|(_, text)| *text == marker)
            .map(|&(id, _)| id)
    }

    pub fn control_text(&self, id: u32) -> Option<&str> {
        self.scheme
            .control()
            .iter()
            .find(|(known, _)| *known == id)
            .map(|(_, text)| &**text)
    }

    /// The ids that transformers gives for the prompt's string, in at most `limit` tokens. A prompt
    /// that is too long loses its oldest turns. If the last turn and the reference are too long by
    /// themselves, the turn loses its start and the reference its end, the longer of them first.
    pub fn encode_prompt(&self, mut prompt: Prompt, limit: usize) -> Result<EncodedPrompt> {
        if let Some(last) = prompt.history.last().filter(|_| self.bare) {
            let ids = self.encode_reply(&last.text)?;
            return Ok(EncodedPrompt {
                ids: ids[ids.len().saturating_sub(limit)..].into(),
                reference: 0..0,
            });
        }
        let ids = loop {
            let ids = self.scheme.encode(&prompt.render(ESCAPE), true)?;
            if ids.len() <= limit || prompt.history.len() <= 1 {
                break ids;
            }
            prompt.history = &prompt.history[1..];
        };
        // The ids end with: <user> last turn <refer> reference, then any closing tokens.
        let after = |marker: u32| ids.iter().rposition(|&id| id == marker).map(|at| at + 1);
        let (Some(turn_start), Some(reference_start)) = (after(self.user), after(self.refer))
        else {
            return Err(anyhow!("the tokenizer does not keep the markers whole"));
        };
        let closing = ids[reference_start..]
            .iter()
            .rev()
            .take_while(|id| self.is_control.contains(id))
            .count();
        let reference_end = if prompt.reference.is_some() {
            ids.len() - closing
        } else {
            reference_start
        };
        shorten(
            ids,
            turn_start..reference_start - 1,
            reference_start..reference_end,
            limit,
        )
    }

    /// A reply's tokens. It opens with a space, as a reference does, so that the two match.
    pub fn encode_reply(&self, text: &str) -> Result<Vec<u32>> {
        self.scheme.encode(&format!(" {text}"), false)
    }

    /// Text fit to show: no control token, even spelt out, and no damaged character.
    pub fn decode(&self, ids: &[u32]) -> Result<String> {
        let ids: Vec<u32> = ids
            .iter()
            .copied()
            .filter(|id| !self.is_control.contains(id))
            .collect();
        let mut text = normalise(&self.scheme.decode(&ids)?);
        let markers = || self.scheme.control().iter().map(|(_, marker)| marker);
        while text.contains(['<', '['])
            && let Some(marker) = markers().find(|marker| text.contains(*marker))
        {
            text = normalise(&text.replace(marker, ""));
        }
        Ok(text)
    }
}

/// Cuts `ids` to `limit` by dropping the start of the last turn and the end of the reference. Each
/// may keep half of the room that they share, and more if the other needs less.
fn shorten(
    mut ids: Vec<u32>,
    turn: Range<usize>,
    reference: Range<usize>,
    limit: usize,
) -> Result<EncodedPrompt> {
    let excess = ids.len().saturating_sub(limit);
    let room = (turn.len() + reference.len()).saturating_sub(excess);
    ensure!(
        excess == 0 || room >= 2,
        "the model has no room for a prompt"
    );
    let reference_share = (room / 2).max(room.saturating_sub(turn.len()));
    let reference_kept = reference.len().min(reference_share);
    let turn_dropped = turn.len() - (room - reference_kept);

    ids.drain(reference.start + reference_kept..reference.end);
    ids.drain(turn.start..turn.start + turn_dropped);
    let reference_start = reference.start - turn_dropped;
    Ok(EncodedPrompt {
        ids,
        reference: reference_start..reference_start + reference_kept,
    })
}
