//! What a Korean sentence says, apart from how: its stems, its numbers and whether it is negative.
//!
//! Particles and endings are stripped by rule, as the morphological dictionary is an optional
//! download. A word that the rules do not know stays whole, so it errs towards "different".

use super::{korean::Syllable, numbers, pattern};
use std::{collections::HashSet, sync::LazyLock};

/// Stems that say nothing by themselves: interjections, pronouns, light verbs, bound nouns, hedges.
const LIGHT: &str = "네 넵 넹 예 아 앗 음 응 어 오 아뇨 그럼 그리 그래 그런데 근데 혹시 저기 일단 우선 참고 그냥 좀 꼭 잘 또 및 등 다 더 \
    제 저 저희 내 나 우리 고객 고객님 손님 님 이 그 이거 그거 해당 것 거 건 게 걸 수 때 시 경우 분 점 중 후 뒤 간 동안 이때 나중 앞으로 각 매 기준 이내 내 안 당 씩 \
    하 해 합 할 한 되 돼 된 될 됨 있 주 드리 드려 보 싶 같 가능 정도 쯤 약 보통 대략 바로 모두 전부 항상 최소 원 퍼 퍼센트 \
    부탁 양해 바라 안내 문의 질문 궁금 알리 알 어떻 어떡 어케 어찌 뭐 뭔 무엇 무슨 어느 어떤 얼마 몇 단 다만 입 이용 사용 진행";

pub struct Meaning {
    /// Of the words that carry meaning, in lower case.
    pub stems: Vec<String>,
    /// Those of the stems that were verbs or adjectives.
    pub predicates: Vec<String>,
    /// In order.
    pub numbers: Vec<f64>,
    pub is_negative: bool,
}

impl Meaning {
    pub fn of(text: &str) -> Self {
        let text = text.to_lowercase();
        let numbers = numbers::find(&text);
        let (mut stems, mut predicates, mut start) = (Vec::new(), Vec::new(), 0);
        let end = text.len()..text.len();
        for number in numbers.iter().map(|number| &number.range).chain([&end]) {
            let words = pattern!(r"[\p{{Alphabetic}}--[a-zㄱ-ㅣ]]+|[a-z]+(?:/[a-z]\b)?")
                .find_iter(&text[start..number.start]);
            let words = words.map(|word| match start > 0 && word.start() == 0 {
                true => without_counter_suffix(word.as_str()),
                false => word.as_str(),
            });
            let words = words.filter(|word| !is_negation(word));
            for stem in words.map(Stem::of).filter(|stem| !is_light(&stem.text)) {
                predicates.extend(stem.is_predicate.then(|| stem.text.clone()));
                stems.push(stem.text);
            }
            start = number.end;
        }
        stems.extend(
            numbers
                .iter()
                .filter(|number| number.counts_days)
                .map(|_| "일".to_owned()),
        );
        Self {
            stems,
            predicates,
            numbers: numbers.iter().map(|number| number.value).collect(),
            is_negative: is_negative(&text),
        }
    }
}

pub fn is_light(stem: &str) -> bool {
    static STEMS: LazyLock<HashSet<&str>> = LazyLock::new(|| LIGHT.split_whitespace().collect());
    stem.is_empty() || STEMS.contains(stem)
}

/// Of the word right after a number: `일간` and `일쯤` are 일, and `프로` is a per cent sign.
fn without_counter_suffix(word: &str) -> &str {
    let word = word.trim_start_matches("프로");
    let counter = pattern!(
        "^(개월|시간|주일|[일주년회분시층번종개명장권원])(?:[간쯤씩째당이가에도만로까부으은는을를의]|정도|동안|입니|예요)"
    );
    counter
        .captures(word)
        .map_or(word, |found| found.extract::<1>().1[0])
}

/// Whether the whole word only negates.
fn is_negation(word: &str) -> bool {
    pattern!("^(?:안|못)$|^(?:안|못)[되돼됩된하해합]|^(?:않|없|불가|어렵|어려[우워운]|아니|아닙|아닌|마세요|말[아고])").is_match(word)
}

/// Whether a text holds a negation. The answer `아니요` is not one.
pub fn is_negative(text: &str) -> bool {
    pattern!(r"\b안 |안[되돼됩된됨될와]|\b안[하해합한할오가들나받보열먹]|(?:^|[^잘])못|않|없|불가|어렵|어려[우워운]|아니[^요오]|아닙|아닌|지 ?(?:마(?:세|십|시|요|라|\b)|말[고아라것자 ])|금지|\b미[가-힣][가-힣--[은는이가을를의에도만과와로]](?:[은는이인시 ]|$)|\b(?:not|no|never|cannot)\b|n't").is_match(text)
}

/// A word without its particles and endings: `신청하실` gives 신청, and `걸려요` and `걸립니다` 걸리.
pub struct Stem {
    pub text: String,
    /// It was a verb or an adjective.
    pub is_predicate: bool,
}

impl Stem {
    pub fn of(word: &str) -> Self {
        let noun = |text: &str| Self {
            text: text.into(),
            is_predicate: false,
        };

        const PARTICLE: &str = "에서|에게|한테|으로|까지|부터|마다|보다|처럼|이나|이랑|께서|[은는이가을를의에도만과와로랑께엔들님요]";
        /// The syllables that endings and auxiliary verbs are made of.
        const TAIL: &str = "[시실셔셨신세십습니다요어아여야면고구죠는은을던도서게기나네데며려라랍답까겠주줘드리립릴렸있었았싶되돼됩만으용욤가래러인지]";
        const ENDING: &str = "습니[다까]|으?(?:세요|셔[야도서]|시[면고는기]|실|신)|으?니까|으?려[고면는]데?요?|으?면|[어아]?요|[어아](?:야|도|서)|[어아]|(?:으?시)?[나네고구]요|는데요?|[은을][가까래]요?|죠|고|는";
        if word.is_ascii() {
            return noun(&word.replace('/', ""));
        }
        // A particle or copula alone, as after a number or a Latin word.
        if pattern!(
            "^(?:{PARTICLE})*(?:(?:입니|이[에고며세라어면야죠랍]|예요|인[가데지]){TAIL}*)?$"
        )
        .is_match(word)
        {
            return noun("");
        }
        let with_light_verb = pattern!(
            "^(.{{2,}}?|.)(?:{PARTICLE})*(?:입니|이[에고며세라어면야죠랍]|예요|인[가데지]){TAIL}*$|^(.{{2,}}?)(?:하|해[^지]|합니|했|되|돼|됩니|됐|드[리려립릴렸]|가능[하해합한]){TAIL}*$|^(.{{2,}}?)[할된될됨해]$"
        );
        if let Some(found) = with_light_verb.captures(word) {
            return Self {
                text: found
                    .iter()
                    .skip(1)
                    .flatten()
                    .map(|stem| stem.as_str())
                    .collect(),
                is_predicate: found.get(1).is_none(),
            };
        }
        let verb = pattern!(
            "^(.+?)(?:(?:[어아]?(?:주|줘|드[리려립릴렸]){TAIL}+)|니[다까]|(?:[었았겠]?(?:{ENDING}))|(?:[었았겠]?(?:습니다|[어아]요)))$"
        );
        let particles =
            pattern!("^(.)(?:[은는을를에]|에서|으로|까지|부터|마다)+$|^(.{{2,}}?)(?:{PARTICLE})+$");
        let is_plainly_verb =
            pattern!("(?:니[다까]|[어아나네가까래세려워와겨쳐져줘봐써돼해라러]요|[시으]면|[시하되있없었았][고구]요)$")
                .is_match(word);
        let as_noun = particles
            .captures(word)
            .and_then(|found| found.get(1).or(found.get(2)));
        let as_verb = verb.captures(word).and_then(|found| found.get(1));
        match (as_noun, as_verb) {
            (Some(stem), _) if !is_plainly_verb => noun(stem.as_str()),
            // 재고 and 후기 end as verbs do, so a word of two syllables is a verb only if its stem is light.
            (_, Some(verb))
                if is_plainly_verb || word.chars().count() > 2 || is_light(verb.as_str()) =>
            {
                Self {
                    text: uncontracted(verb.as_str(), word.contains('니')),
                    is_predicate: true,
                }
            }
            _ => noun(word),
        }
    }
}

/// Undoes what an ending did to a verb stem's last syllable: 걸려 and 걸립 are 걸리.
fn uncontracted(stem: &str, before_nida: bool) -> String {
    let mut letters: Vec<char> = stem.chars().collect();
    if let Some(last) = letters.last_mut().filter(|last| **last != '있')
        && let Some(mut syllable) = Syllable::of(*last)
    {
        if syllable.coda == Some('ㅆ') || before_nida && syllable.coda == Some('ㅂ') {
            syllable.coda = None;
        }
        if syllable.coda.is_none() {
            syllable.vowel = match syllable.vowel {
                'ㅕ' => 'ㅣ',
                'ㅝ' => 'ㅜ',
                'ㅘ' => 'ㅗ',
                'ㅙ' => 'ㅚ',
                other => other,
            };
        }
        *last = syllable.compose().unwrap_or(*last);
    }
    letters.into_iter().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn endings_particles_and_fillers_do_not_change_the_meaning() {
        for text in [
            "반품은 7일 이내에 신청하실 수 있고 배송은 오래 걸립니다.",
            "네 고객님~ 반품 일주일 안에 신청 가능해요 배송이 좀 오래 걸려요ㅠ",
        ] {
            let meaning = Meaning::of(text);
            let stems: Vec<_> = meaning.stems.iter().filter(|stem| *stem != "일").collect();
            assert_eq!(stems, ["반품", "신청", "배송", "오래", "걸리"], "{text}");
            assert_eq!((meaning.numbers, meaning.is_negative), (vec![7.0], false));
        }
    }

    #[test]
    fn a_noun_keeps_a_last_syllable_that_looks_like_a_particle() {
        assert_eq!(
            ["별도입니다", "미만이면", "앞으로", "앞이에요"].map(|word| Stem::of(word).text),
            ["별도", "미만", "앞", "앞"]
        );
    }

    #[test]
    fn a_negation_is_told_from_words_that_hold_its_letters() {
        assert!(
            ["반품 안 돼요", "불가능합니다", "취소하지 마세요", "안돼요"]
                .into_iter()
                .all(is_negative)
        );
        assert!(
            ![
                "안녕하세요",
                "7일 안에",
                "잘못 샀어요",
                "아니요 무료예요",
                "안내",
                "홈페이지 마이페이지",
                "미팅은 3시"
            ]
            .into_iter()
            .any(is_negative)
        );
    }
}
