//! Masks the details that have a shape of their own: numbers, e-mail and street addresses.

use super::{
    addresses, identifiers,
    lexicon::{ALSO_WORDS, NAME_SYLLABLES, SURNAMES},
    numbers,
    spans::{self, Found},
    tail,
};
use crate::corpus::{Detail, Summary, listed, pattern};
use std::ops::Range;

/// A mask changes the context of its neighbours, so masking repeats, up to this many times.
const ROUNDS: usize = 4;

pub fn occur_in(text: &str) -> bool {
    !find(text, "").is_empty()
}

/// `asked` is the turn before, which may have asked for a number or an address.
pub fn mask(text: &mut String, asked: &str, summary: &mut Summary) {
    for _ in 0..ROUNDS {
        let found = find(text, tail(asked, 300));
        if found.is_empty() {
            return;
        }
        *text = spans::replace(text, found, &super::mask(), |detail| summary.mask(detail));
    }
}

pub fn emails(text: &str) -> impl Iterator<Item = Range<usize>> {
    let email = pattern!(
        r"(?x) [A-Za-z0-9._%+*-]+ (?: @ | \ @\ ? | @\  | \ ?(?:골뱅이|\(at\)|\[at\])\ ? )
          (?: [A-Za-z0-9-]+ (?:\.[A-Za-z0-9-]+)* \.[A-Za-z]{{2,}} | naver | gmail | daum | hanmail | 네이버 | 지메일 )"
    );
    email.find_iter(text).map(|found| found.range())
}

/// A character as the patterns spell it: ASCII for full-width forms and for every dash.
fn plain(c: char) -> char {
    match c {
        '！'..='～' => char::from_u32(c as u32 - 0xfee0).unwrap_or(c),
        '‐'..='―' | '−' | 'ㅡ' => '-',
        _ => c,
    }
}

fn find(text: &str, asked: &str) -> Found {
    if text.chars().all(|c| plain(c) == c) {
        return find_plain(text, asked);
    }
    let folded: String = text.chars().map(plain).collect();
    // For each byte of the folded text, where its character starts in the original.
    let starts = text
        .char_indices()
        .flat_map(|(at, c)| std::iter::repeat_n(at, plain(c).len_utf8()));
    let starts: Vec<_> = starts.chain([text.len()]).collect();
    let found = find_plain(&folded, asked).into_iter();
    found
        .map(|(range, detail)| (starts[range.start]..starts[range.end], detail))
        .collect()
}

fn find_plain(text: &str, asked: &str) -> Found {
    let mut found: Found = emails(text).map(|range| (range, Detail::Email)).collect();
    let stars = pattern!(r"\*{{3,}}").find_iter(text);
    found.extend(stars.map(|stars| (stars.range(), Detail::CorpusMask)));
    identifiers::find(text, asked, &mut found);
    let field = pattern!(
        "(?:(?:성함|성명|예금주|입금자|주문자|예약자|수령인|수취인|받는 ?분|받는 ?사람)명? ?: ?([{SURNAMES}][가-힣]{{1,2}}?)\
        |(?:성함|예금주|입금자명?|수령인|받는 ?분)[은는]? ([{SURNAMES}][{NAME_SYLLABLES}]{{2}}))(?:[^가-힣]|$|입니다|이?[에예]?요|으?로)"
    );
    for field in field.captures_iter(text) {
        // Without a colon, a word with a particle can look like a name: 예금주 정보가.
        let unmarked = field
            .get(2)
            .filter(|name| !listed(ALSO_WORDS, &name.as_str()[.."정보".len()]));
        found.extend(
            field
                .get(1)
                .or(unmarked)
                .map(|name| (name.range(), Detail::Name)),
        );
    }
    if text.contains(|c: char| c.is_ascii_digit()) {
        numbers::find(text, asked, &mut found);
        addresses::find(text, asked, &mut found);
    }
    found
}
