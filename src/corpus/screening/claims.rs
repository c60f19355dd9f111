//! Finds the sentences that a bot must not say however common they are: those that are true only if
//! staff looked something up or did something, and those that say that the speaker is a person.

use crate::dialogue::{Courtesy, Syllable, classifier::Classifier, pattern};
use std::sync::LazyLock;

static CLASSIFIER: LazyLock<Classifier<1>> =
    LazyLock::new(|| Classifier::parse(include_str!("../../../models/classifiers/staff.weights")));

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Claim {
    /// Its grammar shows it.
    Plain,
    /// The classifier found it: a state or a schedule, which has no tense to go by.
    Likely,
}

pub fn claim(sentence: &str) -> Option<Claim> {
    if Courtesy::of(sentence).is_some() {
        return None;
    }
    let words = sentence.trim_end_matches(|c: char| Syllable::of(c).is_none());
    let words = words
        .trim_end_matches("고객님")
        .trim_end_matches([' ', ',']);
    let is_question = sentence.contains('?') || pattern!("(?:나요|까요|습니까)$").is_match(words);
    let by_grammar = is_past(words) || is_promise(words) || is_lookup(words);
    if says_person(words) || by_grammar && !is_question {
        return Some(Claim::Plain);
    }
    (!is_question && CLASSIFIER.logits(sentence)[0] > 0.0).then_some(Claim::Likely)
}

/// Whether a main clause is in the past tense, and is not about what the customer did or felt.
fn is_past(words: &str) -> bool {
    words.char_indices().any(|(at, c)| {
        let (before, after) = (&words[..at], &words[at + c.len_utf8()..]);
        let has_past_marker = Syllable::of(c).is_some_and(|syllable| syllable.coda == Some('ㅆ'))
            && !"있겠".contains(c);
        let honours_customer =
            c == '셨' && !before.ends_with(['되', '나']) && !before.ends_with("남으");
        has_past_marker
            && !honours_customer
            && pattern!(r"^(?:습니[다당]|슴다|어[요용여]|네요|답니다|[고구대]요|으니|[어다음네]$)")
                .is_match(after)
    })
}

/// Whether the speaker undertakes to do something more than explain.
fn is_promise(words: &str) -> bool {
    let undertakes = pattern!("(?:겠(?:습니[다당]|슴다|어요)$|[게께][요용여]?$)")
        .find(words)
        .is_some_and(|ending| {
            let before = words[..ending.start()]
                .chars()
                .next_back()
                .and_then(Syllable::of);
            ending.as_str().starts_with('겠')
                || before.is_some_and(|syllable| syllable.coda == Some('ㄹ'))
        });
    undertakes && !pattern!("(?:알|모르|좋|되|감사하|감사드리|고맙|노력하|시|셨|었|았)겠|(?:안내|설명|말씀)해? ?드[리릴]").is_match(words)
}

fn is_lookup(words: &str) -> bool {
    let always = pattern!(
        r"(?:확인|조회|알아|찾아|살펴)(?:해|을 해)? ?(?:보니|봤|본 결과)|(?:확인|조회)한? 결과[ ,]|로 (?:확인|조회)[되돼됩]|이번[만엔]|특별히|고객님[은께]만|(?:완료|접수됨|처리됨)(?:요|입니다|예요|되심)?$|(?:되어|돼|남아) ?있으[세십시]"
    );
    let unless_general = pattern!(
        r"\b(?:오늘|내일|모레|어제|금일|방금) .*(?:출고|발송|도착|입고|방문|배송|입금|환불|연락|수거)|(?:예정|상태|[송인리비사] ?중|품절)(?:입니다|이에요|예요|이세요|이십니다)$|(?:재고|자리|좌석)[가-힣]? .{{0,8}}[있없][가-힣]{{1,3}}$|남아 ?있[가-힣]{{1,3}}$"
    );
    let is_general =
        pattern!(r"면[ ,]|경우|\b시[ 에]|보통|기준|까지|이전|부터|마다").is_match(words);
    always.is_match(words) || !is_general && unless_general.is_match(words)
}

fn says_person(words: &str) -> bool {
    pattern!(
        r"(?xi) (?:봇|ai|기계|인공지능|자동\ ?응답|매크로)[이가]?\ ?아[니닙님녜]
          | (?:사람|상담[원사]|직원|담당자|매니저|사장|[원실점팀]장)\ ?(?:[가-힣]{{2,3}}|\[●\])?\ ?(?:입니다|이에요|예요|이야|맞[습아]|이?라고\ 합니다)
          | (?:실제|진짜)\ ?(?:사람|직원|상담)|(?:사람|직원|상담[원사])[이가]\ ?직접\ ?(?:답|쓰|응대|상담)"
    )
    .is_match(words)
}

#[cfg(test)]
mod tests {
    fn is_claim(sentence: &str) -> bool {
        super::claim(sentence).is_some()
    }

    #[test]
    fn deeds_promises_and_persons_are_claims_and_policy_is_not() {
        for claim in [
            "해지 완료되었습니다.",
            "전액 환불해 드리겠습니다",
            "오늘 보내드릴게요~",
            "내일 도착 예정입니다",
            "네 상담원 이지은입니다.",
            "재고 있습니다",
            "예약되셨어요",
        ] {
            assert!(is_claim(claim), "{claim}");
        }
        for policy in [
            "환불은 7일 안에 가능합니다.",
            "입금이 확인되면 발송됩니다",
            "주문번호 알려주시겠어요?",
            "이미 개봉하셨다면 반품이 어렵습니다",
            "네 알겠습니다",
        ] {
            assert!(!is_claim(policy), "{policy}");
        }
    }
}
