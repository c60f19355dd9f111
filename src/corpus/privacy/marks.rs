//! Replaces the masks and tags that a corpus came with, so that a bot cannot learn to say them.

use super::{NAME, mask};
use crate::{
    corpus::{Detail, Summary, pattern},
    dialogue::MASK,
};
use regex::{Captures, Regex};
use std::borrow::Cow;

/// NIKL's masks other than names, between their ampersands.
const KINDS: &str = "account|social-security-num|tel-num|card-num|num|address|affiliation|others|(?:company|brand|product)-name";

fn rewrite(text: String, pattern: &Regex, with: impl FnMut(&Captures) -> String) -> String {
    match pattern.replace_all(&text, with) {
        Cow::Owned(changed) => changed,
        Cow::Borrowed(_) => text,
    }
}

/// Drops tags, and turns masks into ours. In a `research` corpus every brace and star is a mark;
/// elsewhere they can be a template or Markdown.
pub fn replace(mut text: String, research: bool, summary: &mut Summary) -> String {
    let mut masked = |is_name: bool| {
        if is_name {
            return NAME.to_string();
        }
        summary.mask(Detail::CorpusMask);
        mask()
    };
    text = rewrite(
        text,
        pattern!(r"#@([^#@\s]{{1,12}})#"),
        |found| match &found[1] {
            "이모티콘" | "시스템" => found[0].to_owned(),
            kind => masked(kind == "이름"),
        },
    );
    let tags = pattern!(
        r"#@(?:이모티콘|시스템)#(?:[^#\s]{{1,20}}#)?|\{{(?:emoji|share|system|laughing|clearing|singing|applauding)(?::[^{{}}]{{0,40}})?\}}"
    );
    text = rewrite(text, tags, |_| " ".into());
    let words = pattern!(
        r"&(?:name|{KINDS})[0-9]*&|(?<word>[A-Za-z_]+?)??(?:(?:name|company-name|affiliation)[0-9]+|(?:tel|card|social-security)-num(?:[0-9]+|(?-u:\b)))"
    );
    text = rewrite(text, words, |found| match found.name("word") {
        // As in username1.
        Some(_) => found[0].to_owned(),
        None => masked(found[0].trim_start_matches('&').starts_with("name")),
    });
    text = rewrite(
        text,
        pattern!(r"(?:[{MASK}○]{{2,3}}|OOO?|\*{{3}})( ?고객님|님|씨)"),
        |found| format!("{NAME}{}", &found[1]),
    );
    if research {
        let rest = pattern!(r"\{{[a-z_-]+(?::[^{{}}]{{0,40}})?\}}|\(\(x*\)\)");
        text = rewrite(text, rest, |_| " ".into());
        text = rewrite(
            text,
            pattern!(r"&[a-z-]+[0-9]*&|(?-u:\b)(?:address|account|others)[0-9]+"),
            |_| masked(false),
        );
        // A star between digits is a product.
        rewrite(
            text,
            pattern!(r"([0-9](?:\*[0-9]+)+)|\*+"),
            |found| match found.get(1) {
                Some(product) => product.as_str().to_owned(),
                None => masked(true),
            },
        )
    } else {
        // Any other three stars are a mask, which `details` finds along with the digits around it.
        let emphasis = pattern!(r"(^|\s)\*{{3}}([^*\s-](?:[^*]{{0,80}}[^*\s-])?)\*{{3}}");
        rewrite(text, emphasis, |found| {
            format!("{}{}", &found[1], &found[2])
        })
    }
}

/// Gives another bullet to text that uses the mask's character as one.
pub fn replace_bullets(text: String) -> String {
    rewrite(
        text,
        pattern!(r"(\[{MASK}\])|{MASK}"),
        |found| match found.get(1) {
            Some(_) => mask(),
            None => "•".into(),
        },
    )
}
