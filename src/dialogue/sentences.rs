//! Cuts a turn into sentences.

use super::pattern;

/// Chat often has no full stops, so a polite ending closes a sentence too. Emoticons stay with the
/// sentence before them.
pub fn sentences(text: &str) -> Vec<&str> {
    const DECORATION: &str = r"[.!?~…^;♡♥ㄱ-ㅣ\p{Extended_Pictographic}\u{fe0f}]|:[)D]";
    let end = pattern!(
        r"(?:니[다당까]|[가-힣--[필중소주수개강]]요|죠|[^0-9 ][.!?]|[0-9][!?]|[가-힣](?:~|\^\^|[ㅎㅋㅠㅜ]+))(?: ?(?:{DECORATION}))*(?: |$)|(?:니다|요)[.!?~]+"
    );
    let mut start = 0;
    let ends = end
        .find_iter(text)
        .map(|found| found.end())
        .chain([text.len()]);
    let parts = ends.map(|end| text[std::mem::replace(&mut start, end)..end].trim());
    parts.filter(|part| !part.is_empty()).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn sentences_end_at_stops_and_polite_endings_but_not_inside_numbers_or_nouns() {
        assert_eq!(
            super::sentences(
                "네~ 1.5kg은 2~3일 소요 예정이에요 :) 단, 제주는 빼고요 감사합니다.또 오세요"
            ),
            [
                "네~",
                "1.5kg은 2~3일 소요 예정이에요 :)",
                "단, 제주는 빼고요",
                "감사합니다.",
                "또 오세요"
            ]
        );
    }
}
