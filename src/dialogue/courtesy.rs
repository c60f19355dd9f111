//! Greetings, thanks and goodbyes, which say nothing else.

use super::pattern;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Courtesy {
    Greeting,
    Thanks,
    Goodbye,
    /// An apology, a good wish, or "I see".
    Other,
}

const GREETING: &str = "안녕(?:하세[요여용염]|하십니까|하신가요|요)?|안뇽|하이[요용]?|헬로|반[갑가](?:습니다|워요?)|여보세요|계세요|실례합니다|어서오세요|좋은아침(?:이에요|입니다)?|수고(?:가)?많으(?:십니다|세요)|수고하십니다|hi|hello|hey|ㅎㅇ";
const THANKS: &str = "(?:[가-힣]{0,8}주셔서|답변|안내|문의|친절한답변)?(?:감사(?:합니[다당]|해[요용]|드[려립](?:요|니다)|했습니다|요)?|고[맙마](?:습니다|워요?|다))|땡큐|thanks|thankyou|ㄱㅅ|ㄳ";
const GOODBYE: &str = "안녕히[계가]세요|수고(?:하세[요용]|하셨(?:습니다|어요)|하십시오|해요?|요)?|(?:오늘도)?(?:좋은|즐거운|행복한|편안한)(?:하루|주말|밤|저녁)(?:보내|되)(?:세[요용]|십시오)|잘[가있]어?요?|[바빠]이|또올게요|bye|goodbye|ㅂㅂ";
const OTHER: &str = "(?:(?:불편을?드려|늦어)서?)?(?:죄송|미안)(?:합니다|해요)|알겠(?:습니다|어[요용]?)|별말씀을요|다행(?:입니다|이에요|이네요)|건강하세요|새해복많이받으세요|(?:무엇을|뭘|어떻게)도와드릴까요|오케이|ok|ㅇㅋ|그렇군요";
/// May stand beside a courtesy.
const FILLER: &str =
    "[네넵넹예아오앗응와]|아하|저기요?|정말|진짜|너무|늘|항상|그럼|고객님도?|사장님|선생님|[ㄱ-ㅣ]";

impl Courtesy {
    /// `None` if the text says anything more.
    pub fn of(text: &str) -> Option<Self> {
        let letters: String = text
            .to_lowercase()
            .chars()
            .filter(|c| c.is_alphanumeric())
            .collect();
        let any =
            pattern!("^(?:{FILLER})*(?:(?:{GREETING}|{THANKS}|{GOODBYE}|{OTHER})(?:{FILLER})*)+$");
        any.is_match(&letters).then(|| {
            [
                (pattern!("{THANKS}"), Self::Thanks),
                (
                    pattern!("^(?:{FILLER})*(?:(?:{GREETING})(?:{FILLER})*)+$"),
                    Self::Greeting,
                ),
                (pattern!("{GOODBYE}"), Self::Goodbye),
            ]
            .into_iter()
            .find_map(|(pattern, kind)| pattern.is_match(&letters).then_some(kind))
            .unwrap_or(Self::Other)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::Courtesy::{self, *};

    #[test]
    fn only_a_message_that_asks_nothing_is_a_courtesy() {
        let texts = [
            "안녕하세요~ ^^",
            "네 정말 감사합니다ㅎㅎ",
            "안녕히 계세요",
            "알겠어요",
            "안녕하세요 배송비요",
            "감사 쿠폰",
            "네",
        ];
        assert_eq!(
            texts.map(Courtesy::of),
            [
                Some(Greeting),
                Some(Thanks),
                Some(Goodbye),
                Some(Other),
                None,
                None,
                None
            ]
        );
    }
}
