//! Where a KakaoTalk export's messages and dialogues begin and end.

use super::{preview, read, shown};
use crate::corpus::Skip;

/// Two exchanges in February 2024: the first at 22:00 on the 28th, with `third` at `time`.
fn log(second: &str, time: &str, third: &str) -> Vec<String> {
    shown(&format!(
        "2024. 2. 28. 22:00, 지아 : 하나\n2024. 2. 28. 22:01, 가게 : 둘\n2024. 2. 28. 22:02, 지아 : {second}\n\
         {time}, {third} : 넷\n{time}, 서준 : 다섯"
    ))
}

#[test]
fn a_long_silence_ends_a_dialogue() {
    assert_eq!(
        log("감사합니다", "2024. 2. 29. 오전 9:00", "가게"),
        ["하나 | 둘 | 감사합니다", "넷 | 다섯"]
    );
    assert_eq!(
        log("되나요?", "2024. 2. 29. 09:00", "지아"),
        ["하나 | 둘 | 되나요?", "넷 | 다섯"]
    );
    assert_eq!(log("되나요?", "2024. 3. 9. 09:00", "가게").len(), 2);
    assert_eq!(
        log("감사합니다", "2024. 2. 29. 오전 12:10", "가게").len(),
        1
    );
}

#[test]
fn a_late_answer_stays_with_its_question() {
    assert_eq!(
        log("물건이 안 왔어요", "2024. 2. 29. 09:00", "가게"),
        ["하나 | 둘 | 물건이 안 왔어요 | 넷 다섯"]
    );
    assert_eq!(log("환불 되나요", "2024. 3. 2. 09:00", "가게").len(), 1);
}

#[test]
fn dates_and_pasted_chat_within_a_message_are_its_text() {
    let log = "2024. 3. 1. 13:01, 지아 : 예약일 : 아래\n2024년 3월 9일 토요일\n[누구] [오후 1:01] 네\n\
               2024년 3월 2일 토요일\n2024. 3. 2. 09:00, 가게 : 기사님이 나갔습니다.";
    assert_eq!(
        shown(log),
        ["예약일 : 아래 2024년 3월 9일 토요일 [누구] [오후 1:01] 네 | 기사님이 나갔습니다."]
    );
}

#[test]
fn notices_and_placeholders_are_not_speech() {
    let log = "[지아] [오후 1:01] 사진 3장\n[지아] [오후 1:01] (이모티콘)사진 보냈어요\n서준님이 들어왔습니다.\n\
               [가게] [오후 1:02] 삭제된 메시지입니다.\n[가게] [오후 1:02] 서준이가 볼게요\n[지아] [오후 1:03] 네\n[가게] [오후 1:03] 끝";
    assert_eq!(shown(log), ["사진 보냈어요 | _이가 볼게요 | 네 | 끝"]);
    let skipped: Vec<_> = read(log, &preview())
        .unwrap()
        .1
        .skipped
        .into_iter()
        .collect();
    assert_eq!(
        skipped,
        [
            (Skip::MaskedReply, 1),
            (Skip::Notice, 1),
            (Skip::Placeholder, 2)
        ]
    );
}

#[test]
fn joined_exports_lose_their_titles() {
    let export = "지아 님과 카카오톡 대화\n저장한 날짜 : 2024-03-02 09:00:00\n[지아] [오후 1:01] 하나\n[가게] [오후 1:02] 둘\n";
    assert_eq!(shown(&export.repeat(2)), ["하나 | 둘", "하나 | 둘"]);
}

#[test]
fn an_export_with_no_known_line_is_an_error() {
    let error = read(
        "대화\n저장한 날짜 : 2024-03-02\n\n지아: 안녕\n가게: 네",
        &preview(),
    )
    .unwrap_err();
    assert!(
        format!("{error:#}").starts_with("log: line 4: "),
        "{error:#}"
    );
}
