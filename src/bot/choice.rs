//! How a reply is chosen.

use super::{ReferenceMode, Reply, crisis::Crisis};
use crate::{
    dialogue::{Courtesy, pattern},
    retrieval::IndexKind,
};

/// What a bot was built on, and so what it may do.
#[derive(Clone, Copy)]
pub struct Policy {
    /// It has private chat or an FAQ. A character or a research model just talks.
    pub serves_customers: bool,
    /// Every index is an FAQ, so anything generated would be a made-up policy.
    pub has_only_faqs: bool,
    /// It was built on private chat, and generates with no reference only if a request asks for that.
    pub is_private: bool,
}

pub enum Choice {
    Helpline(Crisis),
    FaqAnswer,
    Handoff,
    Suggest,
    Generate,
    Courtesy(&'static str),
    Fallback,
}

/// The first rule that applies wins.
pub fn choose(
    message: &str,
    reference_mode: &ReferenceMode,
    found: &Reply,
    policy: Policy,
) -> Choice {
    let reference = found.reference.as_ref();
    if let Some(crisis) = Crisis::of(message) {
        return Choice::Helpline(crisis);
    }
    if reference.is_some_and(|reference| reference.kind == IndexKind::Faq) {
        return Choice::FaqAnswer;
    }
    if reference.is_some_and(|reference| reference.needs_staff)
        || policy.serves_customers && asks_for_person(message)
    {
        return Choice::Handoff;
    }
    if !found.suggestions.is_empty() {
        return Choice::Suggest;
    }
    if reference.is_some() {
        return Choice::Generate;
    }
    let may_speak_freely = !policy.has_only_faqs
        && (!policy.is_private || matches!(reference_mode, ReferenceMode::NoReference));
    let courtesy = Courtesy::of(message)
        .filter(|_| policy.serves_customers && matches!(reference_mode, ReferenceMode::Retrieve));
    match courtesy {
        Some(Courtesy::Greeting) => Choice::Courtesy("안녕하세요! 궁금하신 점을 말씀해 주세요."),
        Some(Courtesy::Thanks) => {
            Choice::Courtesy("감사합니다. 더 궁금하신 점이 있으면 말씀해 주세요.")
        }
        Some(Courtesy::Goodbye) => Choice::Courtesy("감사합니다. 좋은 하루 보내세요!"),
        Some(Courtesy::Other) => Choice::Courtesy("네, 더 궁금하신 점이 있으면 말씀해 주세요."),
        None if may_speak_freely => Choice::Generate,
        None => Choice::Fallback,
    }
}

/// Whether the user wants to talk to a person, or asks if the bot is one.
fn asks_for_person(message: &str) -> bool {
    const STAFF: &str = "상담[원사]|직원|담당자|매니저|사장|관리자|책임자|사람";
    pattern!(
        r"(?xi) (?:{STAFF})[님분]?(?:[을를이과와]|[이]?랑|하고|한테|에게|으?로)?\ ?(?:좀|직접|빨리|바로)?\ ?(?:연결|바꿔|불러|호출|나와|(?:통화|얘기|이야기|대화|상담|채팅|말)\ ?(?:좀|하[고게]|할|원|가능))
          | ^\W*(?:상담[원사]|직원|담당자)[님요]?\W*$
          | (?:\b사람|봇|\bai|기계|자동\ ?응답)\ ?(?:이에요|예요|인가요|이세요|이?죠|이?야|맞[아죠나으]\w*)\ ?\?
          | (?:talk|speak)\ to\ an?\ (?:human|person|agent)"
    )
    .is_match(message)
}
