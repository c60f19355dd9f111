//! Counts of what was kept, skipped and masked. They hold no text from the corpus.

use serde::Serialize;
use std::{collections::BTreeMap, fmt};

/// Why something was left out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Skip {
    OtherFile,
    OtherSheet,
    NoReply,
    MaskedReply,
    IncompleteRow,
    SystemMessage,
    Notice,
    Placeholder,
    BlankMessage,
    StrayLine,
    DamagedCharacter,
}

impl Skip {
    fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::OtherFile => ("file", " of another type"),
            Self::OtherSheet => ("sheet", " hidden or with no known header"),
            Self::NoReply => ("dialogue", " with no reply to learn"),
            Self::MaskedReply => ("agent turn", " with a mask (context only)"),
            Self::IncompleteRow => ("row", " with no question or no answer"),
            Self::SystemMessage => ("system message", ""),
            Self::Notice => ("notice", ""),
            Self::Placeholder => ("placeholder", " for media or deleted text"),
            Self::BlankMessage => ("message", " with no words left"),
            Self::StrayLine => ("line", " outside any message"),
            Self::DamagedCharacter => ("damaged character", ""),
        }
    }
}

/// Why a reply of private chat may not be repeated.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Withheld {
    Uncommon,
    Deed,
    LostCondition,
}

impl Withheld {
    fn words(self) -> &'static str {
        match self {
            Self::Uncommon => "not told to three customers who asked alike",
            Self::Deed => "with a deed or promise of staff, which the bot will hand off",
            Self::LostCondition => "with a condition that was not told to three customers",
        }
    }
}

/// A kind of private detail.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Detail {
    Name,
    FormOfAddress,
    Phone,
    ResidentNumber,
    OtherNumber,
    Secret,
    Birthday,
    Email,
    Address,
    CorpusMask,
    Label,
}

impl Detail {
    fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::Name => ("name", ""),
            Self::FormOfAddress => ("name", " used to address someone (removed)"),
            Self::Phone => ("phone number", ""),
            Self::ResidentNumber => ("resident registration number", ""),
            Self::OtherNumber => ("card, account, order, passport or plate number", ""),
            Self::Secret => ("password", " or the like"),
            Self::Birthday => ("birthday", ""),
            Self::Email => ("e-mail", ""),
            Self::Address => ("street location", ""),
            Self::CorpusMask => ("mask", " of the corpus's own"),
            Self::Label => ("id or style label", " with a private detail (removed)"),
        }
    }
}

/// What reading a corpus came to.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Summary {
    pub files: u64,
    pub dialogues: u64,
    /// Agent turns that a bot may learn.
    pub replies: u64,
    /// Sentence pairs and members of groups, for an embedder.
    pub sentence_rows: u64,
    pub skipped: BTreeMap<Skip, u64>,
    pub withheld: BTreeMap<Withheld, u64>,
    /// Replies that were kept without a sentence that may not be repeated.
    pub shortened: u64,
    /// Some of the corpus is private chat, and was screened.
    pub screened: bool,
    pub masked: BTreeMap<Detail, u64>,
    /// Nothing was masked, as the text is published wording.
    pub published: bool,
    /// Some dialogues had no roles, and whoever opened them was taken as the user.
    pub roles_assumed: bool,
}

impl Summary {
    pub(super) fn skip(&mut self, reason: Skip, count: usize) {
        if count > 0 {
            *self.skipped.entry(reason).or_default() += count as u64;
        }
    }

    pub(super) fn mask(&mut self, detail: Detail) {
        *self.masked.entry(detail).or_default() += 1;
    }
}

fn counted(count: u64, (noun, rest): (&str, &str)) -> String {
    format!("{count} {noun}{}{rest}", if count == 1 { "" } else { "s" })
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let replies = if self.replies == 1 {
            "reply"
        } else {
            "replies"
        };
        write!(
            f,
            "Kept {} with {} {replies} from {}.",
            counted(self.dialogues, ("dialogue", "")),
            self.replies,
            counted(self.files, ("file", "")),
        )?;
        if self.sentence_rows > 0 {
            write!(
                f,
                "\nKept {}.",
                counted(self.sentence_rows, ("row", " of sentence pairs and groups"))
            )?;
        }
        let skipped = self.skipped.iter().map(|(why, &n)| counted(n, why.words()));
        let masked = self
            .masked
            .iter()
            .map(|(kind, &n)| counted(n, kind.words()));
        let lists: [(_, Vec<_>); 2] =
            [("Skipped", skipped.collect()), ("Masked", masked.collect())];
        for (verb, items) in lists.iter().filter(|(_, items)| !items.is_empty()) {
            write!(f, "\n{verb} {}.", items.join("; "))?;
        }
        if self.screened {
            let withheld: u64 = self.withheld.values().sum();
            write!(
                f,
                "\nRead as private chat: withheld {withheld} of {} replies",
                withheld + self.replies
            )?;
            let reasons: Vec<_> = self
                .withheld
                .iter()
                .map(|(why, count)| format!("{count} {}", why.words()))
                .collect();
            if withheld > 0 {
                write!(f, " ({})", reasons.join("; "))?;
            }
            write!(f, ", and cut a remark from {}.", self.shortened)?;
        } else if !self.published && self.dialogues > 0 {
            write!(
                f,
                "\nRead as public: the bot may say any of these replies to anyone."
            )?;
        }
        if self.published {
            write!(
                f,
                "\nRead as published wording: private details are not masked."
            )?;
        }
        if self.roles_assumed {
            write!(
                f,
                "\nSome logs have no roles, so the first speaker of each dialogue is shown as the \
                 user. Choose with --agent NAME or --all-speakers."
            )?;
        }
        Ok(())
    }
}
