//! Removes a name that only addresses someone, which saves the reply, and masks any other.

use super::{NAME, is_syllable, lexicon::HONORIFICS, mask, tail};
use crate::corpus::{Detail, Summary, pattern};

/// Punctuation, which goes with the name before it.
fn is_trimming(c: char) -> bool {
    matches!(c, ' ' | ',' | '.' | '!' | '?' | '~' | '…')
}

/// Resolves every [`NAME`] in `text`.
pub fn resolve(text: String, summary: &mut Summary) -> String {
    if !text.contains(NAME) {
        return text;
    }
    let (mut out, mut rest) = (String::new(), text.as_str());
    while let Some((before, after)) = rest.split_once(NAME) {
        out.push_str(before);
        let mentioned = out.ends_with('@');
        if mentioned {
            out.pop();
        }
        rest = if pattern!("^ ?(?:고객|회원)님").is_match(after) {
            // The title can stand in the name's place, whatever follows.
            summary.mask(Detail::FormOfAddress);
            after.trim_start()
        } else if let Some(after) = past_address(tail(&out, 40), after, mentioned) {
            summary.mask(Detail::FormOfAddress);
            close_gap(&mut out, after)
        } else {
            summary.mask(Detail::Name);
            out.push_str(&mask());
            after
        };
    }
    out + rest
}

/// What follows the name and its 님 or 야, if the sentence is whole without them.
fn past_address<'a>(before: &str, after: &'a str, mentioned: bool) -> Option<&'a str> {
    let suffix = pattern!("^(?:이? ?(?:{HONORIFICS})|[아야])").find(after);
    let suffix = suffix
        .map(|suffix| suffix.as_str())
        .or(mentioned.then_some(""))?;
    let rest = &after[suffix.len()..];
    let between_sentences = pattern!(
        r"(?x) (?: ^ | [.!?~,…^ㄱ-ㅣ\p{{Extended_Pictographic}}]
            | [요죠] | 니다 | 니까 | [았었했겠있없]어 | 안녕 | 고마워 | 반가워 | (?:미안|축하|사랑|뭐\ ?)해 | 잘\ ?[자가] | 어디야
            | (?:^|\ ) (?:네|넵|네네|예|응|아|어|오|앗|야|헐|음|그래|저기|근데|그럼) ) \ *$"
    );
    let leans_on_name = pattern!(
        r"(?x) ^ \ (?: (?: [이가은는을를의도만과와랑께외및거꺼것건게] | 하고 | 이랑 | 또는 | 말고 | 대신 ) (?:[^가-힣]|$)
            | 것[은이을도] | [거꺼][예에야는랑] | 한테 | 에게 | 께[서는] | 입니 | 이[세에시신] | 맞[으나죠습] | 되[시세] | 계[신세시]
            | 아니[세신] | 앞으로 | 명의 | 본인 | 쪽 | 때문 | 처럼 | 보다 )"
    );
    // 아 can only be a vocative, while 야 is also "it is", as in 나 민수야.
    let free = suffix == "아" || between_sentences.is_match(before);
    let whole =
        !rest.starts_with(is_syllable) && !rest.starts_with(|c: char| c.is_ascii_alphanumeric());
    (free && whole && (suffix == "아" || suffix == "야" || !leans_on_name.is_match(rest)))
        .then_some(rest)
}

/// Joins the text around a removed name, with one set of punctuation. Returns what is left of `after`.
fn close_gap<'a>(out: &mut String, after: &'a str) -> &'a str {
    out.truncate(out.trim_end().len());
    let words = after.trim_start_matches(is_trimming);
    if out.ends_with(',') && !after.starts_with(' ') {
        out.pop();
    } else if out.is_empty() {
        return words;
    } else if out.ends_with(is_trimming) {
        out.push(' ');
        return words;
    }
    after
}
