//! Rows that teach an embedder: pairs of sentences, and groups of sentences with one meaning.

use crate::dialogue::normalise;
use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;

/// How the two sentences of a pair relate.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum Relation {
    /// Higher is more alike. Only the order of a file's scores matters.
    Score(f32),
    Same,
    Different,
    /// Neither the same nor clearly different; such a pair teaches nothing.
    Neutral,
    /// The second is the first as a teacher model should read it, often in English.
    Translation,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub enum SentenceRow {
    Pair {
        a: String,
        b: String,
        relation: Relation,
    },
    /// The groups of one topic are near neighbours with different meanings.
    Member {
        topic: Option<String>,
        group: String,
        text: String,
    },
}

impl SentenceRow {
    /// Whether a table or JSON record with these columns holds such rows.
    pub(super) fn fits(has: impl Fn(&str) -> bool) -> bool {
        has("a") && has("b") || has("group") && has("text")
    }

    /// From a row that [`fits`](Self::fits). `cell` gives the text in a named column.
    pub(super) fn parse(cell: impl Fn(&str) -> Option<String>) -> Result<Self> {
        let optional = |name| {
            cell(name)
                .map(|text| normalise(&text))
                .filter(|text| !text.is_empty())
        };
        let required = |name| optional(name).with_context(|| format!("{name:?} is empty"));
        if cell("a").is_none() || cell("b").is_none() {
            return Ok(Self::Member {
                topic: optional("topic"),
                group: required("group")?,
                text: required("text")?,
            });
        }
        let label = optional("label").map(|label| label.to_lowercase());
        let relation = match (optional("score"), label.as_deref()) {
            (Some(score), _) => {
                let number = score.parse().ok().filter(|number: &f32| number.is_finite());
                Relation::Score(
                    number.with_context(|| {
                        format!("the score {score:?} is not a number such as 3.5")
                    })?,
                )
            }
            (None, None) => {
                ensure!(
                    cell("score").is_none() && cell("label").is_none(),
                    "the pair has no score and no label"
                );
                Relation::Same
            }
            (None, Some("paraphrase" | "entailment" | "definition")) => Relation::Same,
            (None, Some("different" | "contradiction")) => Relation::Different,
            (None, Some("neutral")) => Relation::Neutral,
            (None, Some("translation")) => Relation::Translation,
            (None, Some(other)) => bail!(
                "the label {other:?} is unknown; use paraphrase, entailment, definition, different, contradiction, neutral or translation"
            ),
        };
        Ok(Self::Pair {
            a: required("a")?,
            b: required("b")?,
            relation,
        })
    }
}
