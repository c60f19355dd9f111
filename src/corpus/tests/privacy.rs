//! What is masked, what is removed and what must stay.

use super::{converted, preview, read, shown};
use crate::{corpus::ReadOptions, dialogue::MASK};

/// Checks lines of `said => kept`, or of text that must stay as it is, as `speaker` says them.
#[track_caller]
fn check(speaker: &str, cases: &str) {
    let mut wrong = Vec::new();
    for case in cases.lines().map(str::trim) {
        let (said, kept) = case.split_once(" => ").unwrap_or((case, case));
        let got = shown(&format!(
            "[{speaker}] [오후 1:01] {said}\n[상담원] [오후 1:02] 끝"
        ));
        if got != [format!("{kept} | 끝")] {
            wrong.push(format!("{case}, but got {got:?}"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn identifying_numbers_are_masked_however_they_are_typed() {
    check(
        "고객",
        "010-1234-5678로 주세요 => _로 주세요
        01012345678 원래 번호예요 => _ 원래 번호예요
        010.1234.5678 / 010 1234 5678 / 010 - 1234 - 5678 => _ / _ / _
        +82 10-1234-5678, +821012345678, +1 415 555 0132 => _, _, _
        ０１０－１２３４－５６７８입니다 => _입니다
        (02) 123-4567, 031)123-4567, 1588-1234, 2345-6789 => _, _, _, _
        공일공 일이삼사 오육칠팔이요 => _이요
        010-****-5678 => _
        900101-1234567, 9001011234567, 900101-1****** => _, _, _
        카드 1234-5678-9012-3456 1234 5678 9012 3456 => 카드 _
        카드 5365 1000 2000 3000 => 카드 _
        국민 123456-01-123456, 신한 110 123 456789 => 국민 _, 신한 _
        3333-01-1234567 일단 여기로 => _ 일단 여기로
        주문번호는 4821이에요 => 주문번호는 _이에요
        주문 20240301-0001234 확인요 => 주문 _ 확인요
        ORD-20240301-001, A12345678, EE123456789KR => _, _, _
        송장 612345678901 2개요 => 송장 _ 2개요
        612345678901이에요 => _이에요
        min.su+shop@mail.example.co.kr로요 => _로요
        예금주 홍길동입니다, 예금주 정보가 달라요 => 예금주 _입니다, 예금주 정보가 달라요
        전화 9876 5432 => 전화 _
        받는 분: 홍길동 => 받는 분: _",
    );
}

#[test]
fn what_follows_a_label_for_a_secret_or_an_identifier_is_masked() {
    check(
        "고객",
        "비번은 lion2024!이고 아이디: happy_cat 이에요 => 비번은 _이고 아이디: _ 이에요
        PW=abcd1234, 인증번호 482913 => PW=_, 인증번호 _
        도어락은 *0912* 예요 => 도어락은 _ 예요
        생일은 3월 17일이고 88년생이에요 => 생일은 _이고 _생이에요
        차는 123허 4567 이에요 => 차는 _ 이에요
        여권 S12345678 => 여권 _
        영일영-1234-오육칠팔, o1o 1234 5678 => _, _
        비밀번호는 8자 이상이고 생일 쿠폰은 5000원, 코드 100개, 카톡 ID 알려 주세요",
    );
}

#[test]
fn addresses_are_masked_with_their_region_and_flat() {
    check(
        "고객",
        "서울특별시 강남구 테헤란로 152, 101동 1203호로 보내 주세요 => _로 보내 주세요
        경기도 성남시 분당구 판교역로235번길 12-3 (삼평동) 입니다 => _ 입니다
        부산 해운대구 우동 1408-5 햇빛아파트 3동 201호예요 => _예요
        마포구 와우산로 94 2층이요 => _이요
        주소는 도산대로 45길 6이에요 => 주소는 _이에요
        테헤란로 152로 와 주세요 => _로 와 주세요
        (04550) 서울 중구 을지로3가 295-4 => _
        역삼동 123-45번지요 => _요
        양평군 양서면 목왕리 산 12 => _
        햇빛아파트 101동 1203호요 => _요",
    );
}

#[test]
fn prices_dates_times_and_models_stay() {
    check(
        "고객",
        "10,000,000원 1500000원 123456789원 1234567 원입니다 ₩1234500 10.000.000원
        가격은 1500000 이고 15000-25000 사이예요, 12900 15900 19900원
        2024-03-01 13:01:05, 2024.03.01-2024.03.05, 20240301, 2024년 3월 1일, 1592-1598
        2021 2022 2023 2024 중 09:00-18:00, 1000-2000개
        SM-G991N, RF85A9103AP, KQ65QNA85AFXKR, i7-13700K, RTX 4090, 1920x1080, v10.2.1234
        카드로 3개월 하면 바로 2번 출구 앞으로 3 걸음, 최대로 10
        결제시 카드로 3, 남자친구 차로 2, 퇴근길 30분, 운동 10-20회, 배터리 20-80%
        주소 변경은 마이페이지로 1 번, 230 240 250 1000, 20240301 1300
        2호선 3층, 사이즈 95 100 105 110, 원주율 3.14159265
        **굵게** 3*4 {name} username1",
    );
}

#[test]
fn a_number_is_private_if_it_was_asked_for_or_spans_messages() {
    let log = "[고객] [오후 1:01] 010-1234\n[고객] [오후 1:01] 5678\n[상담원] [오후 1:02] 주문번호 알려 주세요\n[고객] [오후 1:03] 48213이요";
    assert_eq!(shown(log), ["_ | 주문번호 알려 주세요 | _이요"]);
}

#[test]
fn a_form_of_address_is_removed_and_leaves_a_whole_sentence() {
    check(
        "김민수",
        "민수님 안녕하세요 => 안녕하세요
        안녕하세요, 김민수 님! => 안녕하세요!
        안녕하세요 민수님 무엇을 도와드릴까요? => 안녕하세요 무엇을 도와드릴까요?
        네 민수씨, 확인했어요 => 네, 확인했어요
        확인했어요. 민수님, 또 오세요 => 확인했어요. 또 오세요
        민수야 밥 먹자 => 밥 먹자
        고마워 민수야~ => 고마워~
        @김민수 확인 부탁해요 => 확인 부탁해요
        김민수 고객님께서 주문하셨어요 => 고객님께서 주문하셨어요",
    );
}

#[test]
fn a_name_that_the_sentence_needs_is_masked() {
    check(
        "김민수 대리(서울)",
        "저는김민수입니다 => 저는_입니다
        나 민수야 => 나 _야
        민수가 민수한테 민수님은요? => _가 _한테 _님은요?
        민수님 맞으세요? => _님 맞으세요?
        담당은 민수님 입니다 => 담당은 _님 입니다
        서울 대리점의 국민수첩",
    );
    check(
        "Minsu Kim",
        "I am MINSU, kimchi fan, minsu1@example.com => I am _, kimchi fan, _",
    );
    check("남궁서준", "서준이가 왔어 서준아 => _이가 왔어");
}

#[test]
fn a_name_that_is_also_a_word_counts_only_where_it_is_a_name() {
    check(
        "김하늘",
        "하늘이 맑고 하늘색이 예뻐요
        하늘아 뭐 해 => 뭐 해
        하늘님 안녕하세요 => 안녕하세요
        하늘이가 김하늘이에요 => _이가 _이에요
        저는 하늘입니다 => 저는 _입니다",
    );
    check(
        "사랑",
        "사랑해 이건 사랑이야\n사랑씨가 왔어요 => _씨가 왔어요",
    );
    check(
        "준",
        "준비한 걸 준 사람\n준아 안녕 => 안녕\n준님이 왔어요 => _님이 왔어요",
    );
    check("회원님", "회원님 안녕하세요");
}

#[test]
fn a_name_is_masked_before_its_owner_speaks_and_among_thousands() {
    let mut table = "id,speaker,text\n0,고객,최서윤 있나요 재고는요\n0,상담원,네\n".to_owned();
    for at in 1..3000 {
        let name = match at {
            1 => "최서윤".into(),
            2 => "박재고".into(),
            _ => format!("김{}수", char::from_u32('가' as u32 + at).unwrap()),
        };
        table += &format!("{at},{name},서윤이에요\n{at},상담원,네\n");
    }
    assert_eq!(
        shown(&table)[..2],
        ["_ 있나요 재고는요 | 네", "_이에요 | 네"]
    );
}

#[test]
fn masks_and_tags_of_other_corpora_never_survive() {
    check(
        "고객",
        "name1님은요? &name2&가 &tel-num& => _님은요? _가 _
        #@이름#아 #@이모티콘#흑흑# 번호는 #@전번#{emoji} => 번호는 _
        #@이모티콘#안녕#@이름#이랑 *** 갔어 => 안녕_이랑 _ 갔어
        \u{1b}[32m초록\u{1b}[0m => 초록
        ***강조*** 했어 => 강조 했어
        OO님 안녕 => 안녕",
    );
}

#[test]
fn bullets_are_not_masks_and_converted_output_reads_back_the_same() {
    let table = format!("Q,A\n010-1234-5678 이에요,{MASK} 배송 {MASK} 반품");
    assert_eq!(shown(&table), ["_ 이에요 | • 배송 • 반품"]);
    let dialogues = read(table, &preview()).unwrap().0;
    assert_eq!(
        read(converted(&dialogues), &preview()).unwrap().0,
        dialogues
    );
}

#[test]
fn published_wording_is_not_masked() {
    let answer = "테헤란로 152, 02-123-4567, name1@example.com";
    let options = ReadOptions {
        published: true,
        ..preview()
    };
    let (dialogues, _) = read(format!("Q\tA\n어디예요?\t{answer}"), &options).unwrap();
    assert_eq!(dialogues[0].turns[1].text, answer);
}

#[test]
fn an_id_with_a_private_detail_is_dropped() {
    let line = r#"{"id":"call-01012345678","question":"안녕","answer":"네"}"#;
    assert_eq!(read(line, &preview()).unwrap().0[0].id, None);
}
