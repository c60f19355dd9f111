//! An FAQ's answers, its suggestions, and `eval --faq`.

use crate::common::{FIXTURES, Place, Server};
use serde_json::json;
use std::fs;

const DELIVERY: &str = "배송비는 3000원입니다.";
const REFUND: &str = "환불은 마이페이지에서 신청하세요.";

fn serve(place: &Place, sheet: &str) -> Server {
    place.run(&format!(
        "index --faq {FIXTURES}/faq/{sheet} --out {sheet}.index"
    ));
    place.serve(&format!("--index {sheet}.index"))
}

#[test]
fn a_question_one_word_away_is_not_the_row_and_a_retyped_one_is() {
    let (place, cases) = (
        Place::new(),
        fs::read_to_string(format!("{FIXTURES}/faq/questions.tsv")).unwrap(),
    );
    let cases: Vec<Vec<_>> = cases
        .lines()
        .skip(1)
        .map(|line| line.split('\t').collect())
        .collect();
    for of_sheet in cases.chunk_by(|a, b| a[0] == b[0]) {
        let server = serve(&place, of_sheet[0][0]);
        for case in of_sheet {
            let answer = server.ask(&[case[1]]);
            assert_eq!(
                answer["question"].as_str().unwrap_or_default(),
                case[2],
                "{answer}"
            );
            assert_eq!(answer["source"] == "faq", !case[2].is_empty(), "{answer}");
        }
    }
}

#[test]
fn every_channel_shows_suggestions_and_each_gets_its_answer() {
    let place = Place::new();
    let (server, asked, row) = (
        serve(&place, "shop.csv"),
        "일요일에도 영업하나요?",
        "토요일에도 영업하나요?",
    );
    let answer = server.ask(&[asked]);
    let suggestions = answer["suggestions"].as_array().unwrap();
    assert!(
        suggestions.contains(&json!(row)) && answer["source"] == "fallback",
        "{answer}"
    );
    for suggestion in suggestions {
        assert_eq!(
            server.ask(&[suggestion.as_str().unwrap()])["question"],
            *suggestion
        );
    }
    let chat = server
        .post(
            "/v1/chat/completions",
            json!({"messages": [{"role": "user", "content": asked}]}),
        )
        .1;
    assert!(
        chat["choices"][0]["message"]["content"]
            .as_str()
            .unwrap()
            .contains(row)
    );
    let kakao = |text: &str| {
        server
            .post("/kakao", json!({"userRequest": {"utterance": text}}))
            .1["template"]
            .take()
    };
    let buttons = kakao(asked)["quickReplies"].take();
    assert!(
        buttons
            .as_array()
            .unwrap()
            .contains(&json!({"label": row, "action": "message", "messageText": row}))
    );
    assert_eq!(
        kakao("배송비 얼마야"),
        json!({"outputs": [{"simpleText": {"text": format!("Q. 배송비는 얼마인가요?\n\n{DELIVERY}")}}]})
    );
}

#[test]
fn two_questions_get_both_answers_and_a_greeting_gets_none() {
    let place = Place::new();
    let server = serve(&place, "shop.csv");
    for message in [
        "배송비 얼마예요? 그리고 환불은 어떻게 해요?",
        "배송비랑 환불 방법 알려주세요",
    ] {
        assert_eq!(
            server.ask(&[message])["reply"],
            format!("{DELIVERY}\n\n{REFUND}")
        );
    }
    let greeting = server.ask(&["안녕하세요~"]);
    assert!(
        greeting["reply"]
            .as_str()
            .unwrap()
            .starts_with("안녕하세요")
            && greeting["suggestions"] == json!([])
    );
}

#[test]
fn a_question_about_two_things_is_one_question_if_a_row_has_both() {
    let place = Place::new();
    place.write("faq.csv", "질문,답변\n쿠폰은 어떻게 쓰나요?,결제 화면에서요.\n포인트는 어떻게 쓰나요?,천 점부터요.\n쿠폰과 포인트를 같이 쓸 수 있나요?,함께 됩니다.\n");
    place.run("index --faq faq.csv --out faq");
    assert_eq!(
        place
            .serve("--index faq")
            .ask(&["쿠폰이랑 포인트 같이 써도 돼요?"])["reply"],
        "함께 됩니다."
    );
}

#[test]
fn a_follow_up_is_read_with_the_question_before_it() {
    let place = Place::new();
    place.write(
        "campus.csv",
        "질문,답변\n복수전공 신청 기간이 언제예요?,3월입니다.\n부전공 신청 기간이 언제예요?,9월입니다.\n\
         복수전공 이수 학점은 몇 점인가요?,36학점입니다.\n부전공 이수 학점은 몇 점인가요?,21학점입니다.\n안녕,학사팀입니다.\n",
    );
    place.run("index --faq campus.csv --out faq");
    let server = place.serve("--index faq");
    for (first, reply) in [
        ("복수전공 신청 기간이 언제예요?", "9월입니다."),
        ("복수전공 이수 학점은 몇 점인가요", "21학점입니다."),
    ] {
        assert_eq!(
            server.ask(&[first, "네", "그럼 부전공은요?"])["reply"],
            reply
        );
        assert_eq!(
            server.ask(&[first, "네", "그럼 교직은요?"])["source"],
            "fallback"
        );
    }
    assert_eq!(server.ask(&["그럼 부전공은요?"])["source"], "fallback");
    assert_eq!(server.ask(&["안녕하세요!"])["reply"], "학사팀입니다.");
}

#[test]
fn a_slot_that_varies_among_an_answers_wordings_is_free() {
    let place = Place::new();
    let fixed = "질문,답변\n배송비는 얼마인가요?,무료입니다.\n3번 좌석을 예약하고 싶어요,앱에서 고르세요.\n";
    let varied = format!(
        "{fixed}12번 좌석을 예약하고 싶어요,앱에서 고르세요.\n40번 좌석 예약할게요,앱에서 고르세요.\n"
    );
    for (sheet, source) in [(fixed, "fallback"), (&varied, "faq")] {
        place.write("faq.csv", sheet);
        place.run("index --faq faq.csv --out faq --force");
        assert_eq!(
            place
                .serve("--index faq")
                .ask(&["7번 좌석을 예약하고 싶어요"])["source"],
            source
        );
    }
}

#[test]
fn eval_lists_each_question_and_fails_on_a_wrong_answer() {
    let place = Place::new();
    place.run(&format!("index --faq {FIXTURES}/faq/shop.csv --out faq"));
    let questions = format!(
        "질문,답변\n배송비 얼마야,{DELIVERY}\n환불 어떻게 해요,환불은 어떻게 하나요?\n오늘 날씨 어때,\n그거요,{REFUND}\n"
    );
    place.write("questions.csv", &questions);
    let (listed, _) = place.run("eval --faq questions.csv --index faq");
    assert!(
        listed.contains("missed   그거요") && listed.ends_with("3 right, 0 wrong, 1 missed\n"),
        "{listed}"
    );
    place.write(
        "questions.csv",
        format!("{questions}배송비는 얼마인가요,\n"),
    );
    let failed = place
        .command("eval --faq questions.csv --index faq")
        .output()
        .unwrap();
    assert!(
        !failed.status.success()
            && String::from_utf8_lossy(&failed.stdout).contains("wrong    배송비는 얼마인가요")
    );
    place.write("questions.csv", format!("{questions}배송비,없는 답\n"));
    place.refuses(
        "eval --faq questions.csv --index faq",
        "\"없는 답\" is neither",
    );

    place.write(
        "twice.csv",
        "질문,답변\n배송비는 얼마인가요?,무료\n배송비 얼마예요,3000원\n영업시간 알려주세요,9시\n",
    );
    place.run("index --faq twice.csv --out twice");
    let (listed, _) = place.run("eval --faq --index twice");
    assert!(
        listed.contains("confused 배송비 얼마예요") && !listed.contains("confused 영업시간"),
        "{listed}"
    );
}
