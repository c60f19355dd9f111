//! What is left of private chat.

use super::{converted, read};
use crate::{corpus::ReadOptions, dialogue::HANDED_OFF};

const STOCK: &str = "
가|주차 되나요|주차는 2시간 무료입니다.
나|주차 가능해요?|주차는 2시간 무료입니다.
다|주차장 있나요|주차는 2시간 무료입니다.";

fn options() -> ReadOptions {
    ReadOptions {
        private: true,
        ..ReadOptions::default()
    }
}

/// The replies left of lines of `customer|question|reply`, read beside some stock exchanges.
fn kept(lines: &str) -> Vec<String> {
    let table = format!("고객명|질문|답변\n{lines}{STOCK}");
    let dialogues = read(table, &options()).unwrap().0;
    let replies = dialogues
        .iter()
        .flat_map(|dialogue| dialogue.pairs_and_handoffs(1));
    replies
        .map(|pair| pair.reply.to_owned())
        .filter(|reply| !reply.starts_with("주차"))
        .collect()
}

#[test]
fn a_stock_sentence_survives_without_the_remark_beside_it() {
    let replies = kept(
        "갑|환불 되나요|환불은 7일 안에 가능합니다. 어머님 수술 잘 되시길 바라요.
        을|환불 기간이요|네 환불은 7일 이내 가능해요~
        병|환불 언제까지죠|환불 일주일 안에 가능하세요",
    );
    assert_eq!(replies, ["환불은 7일 안에 가능합니다."; 3]);
}

#[test]
fn two_customers_a_regular_and_copies_are_too_few() {
    let told = |customers: [&str; 3], questions: [&str; 3]| {
        let lines = customers.iter().zip(questions).map(|(customer, question)| {
            format!("{customer}|{question}|갑상선 약은 공복에 드세요\n")
        });
        kept(&lines.collect::<String>()).len()
    };
    let questions = [
        "갑상선 약 언제 먹어요",
        "갑상선 약이요",
        "갑상선 약 식후인가요",
    ];
    assert_eq!(told(["갑", "을", "병"], questions), 3);
    assert_eq!(told(["", "", ""], questions), 3);
    assert_eq!(told(["갑", "을", "을"], questions), 0);
    assert_eq!(told(["", "", ""], [questions[0]; 3]), 0);
    assert_eq!(told(["갑", "을", "병"], [questions[0]; 3]), 0);
}

#[test]
fn another_number_name_or_polarity_is_another_sentence() {
    for third in [
        "정기배송 신청하시면 매달 30% 할인됩니다",
        "정기배송 신청하시면 박순자 매달 10% 할인됩니다",
        "정기배송 신청하시면 매달 10% 할인 안 됩니다",
    ] {
        let replies = kept(&format!(
            "갑|정기배송 할인요|정기배송 신청하시면 매달 10% 할인됩니다
            을|정기배송 혜택은요|정기배송 신청하시면 매달 10% 할인됩니다
            병|정기배송 싸요?|정기배송 신청하시면 매달 10% 할인됩니다
            정|정기배송 문의|{third}"
        ));
        assert!(
            replies.len() >= 3
                && replies
                    .iter()
                    .all(|reply| reply == "정기배송 신청하시면 매달 10% 할인됩니다"),
            "{replies:?}"
        );
    }
    assert_eq!(
        kept(
            "갑|쿠폰 주세요|쿠폰 코드 APPLE 입력하세요\n을|쿠폰 있나요|쿠폰 MANGO 입력하세요\n병|쿠폰요|쿠폰 LEMON 입력하세요"
        ),
        [""; 0]
    );
}

#[test]
fn a_reply_goes_with_its_lost_condition() {
    let replies = kept(
        "갑|반품 되나요|반품은 7일 안에 가능합니다.
        을|반품 기간이요|반품은 7일 안에 가능합니다.
        병|반품 할래요|반품은 7일 안에 가능합니다. 단, 미개봉일 때만요",
    );
    assert_eq!(replies.len(), 2);
}

#[test]
fn a_bare_yes_is_kept_only_for_one_question() {
    assert_eq!(
        kept(
            "갑|임신 중인데 먹어도 돼요?|네 가능합니다\n을|30% 할인 되나요|네 가능합니다\n병|카드 되나요|네 가능합니다"
        ),
        [""; 0]
    );
    assert_eq!(kept("갑|카드 돼요?|네 가능합니다\n을|혹시 카드도 되나요|네 가능합니다\n병|카드 되나요|네 가능합니다").len(), 3);
}

#[test]
fn a_deed_is_handed_off_however_common_with_what_follows_it() {
    let lines = ["갑|취소해 주세요", "을|주문 취소요", "병|취소할게요"]
        .map(|asked| format!("{asked}|취소 완료되었습니다. 카드 취소는 3일 걸립니다.\n"));
    assert_eq!(kept(&lines.concat()), [HANDED_OFF; 3]);
}

#[test]
fn converted_output_still_knows_a_regular_customer() {
    let regular = ["약 언제 먹죠", "그 약이요", "약 식후예요?"]
        .map(|asked| format!("\n갑|{asked}|갑상선 약은 공복에 드세요"))
        .concat();
    let public = ReadOptions {
        public: true,
        ..ReadOptions::default()
    };
    let lines = converted(
        &read(format!("고객명|질문|답변{regular}{STOCK}"), &public)
            .unwrap()
            .0,
    );
    assert!(
        lines.contains("갑상선")
            && !converted(&read(lines, &options()).unwrap().0).contains("갑상선")
    );
}
