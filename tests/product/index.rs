//! `index`, and serving with indexes and FAQs.

use crate::common::{LOGS, Place, mentions};
use serde_json::json;
use std::{fs, os::unix::process::ExitStatusExt, process::Command};

pub const FILM: [&str; 4] = [
    "지금 만나러 갑니다 보고 왔어",
    "진짜 그거 슬픈데 어땠어?",
    "너무 슬퍼 ㅠㅠ",
    "그치.. 정말 명작이야",
];
pub const EXAM: [&str; 4] = [
    "오늘 시험 망했어..",
    "아 진짜...? 괜찮아 ??",
    "너무 슬퍼 ㅠㅠ",
    "힘내.. 다음엔 잘 볼 수 있을 거야!",
];
const RETURNS: &str = "반품 배송비 안내\n● 단순 변심:  3,000원\n● 문의: 02-1234-5678, https://shop.example.com/returns?a=1&b=2";

fn write_faq(place: &Place) {
    let rows = format!(
        "질문,답변\n배송비는 얼마인가요?,\"기본 3,000원입니다.\"\n반품 배송비,\"{RETURNS}\"\n비밀번호를 잊어버렸어요,로그인 화면에서 재설정해 주세요.\n"
    );
    place.write("faq.csv", rows.replace('\n', "\r\n"));
    place.run("index --faq faq.csv --out faq");
}

#[test]
fn the_papers_table_1_gets_each_context_its_own_reference() {
    let place = Place::new();
    place.write_dialogues("table.jsonl", &[FILM, EXAM]);
    for method in ["tuned", "paper"] {
        place.run(&format!(
            "index table.jsonl --public --out index --force --retrieval {method}"
        ));
        let server = place.serve("--index index --explain");
        for dialogue in [FILM, EXAM] {
            assert_eq!(server.ask(&dialogue[..3])["reference"]["text"], dialogue[3]);
            assert_eq!(server.ask(&dialogue[..1])["reference"]["text"], dialogue[1]);
        }
        assert_eq!(
            server.ask(&["나 이번 시험 망쳤어", "헐 괜찮아?", "너무 슬퍼 ㅠㅠ"])["reference"]["text"],
            EXAM[3]
        );
        assert!(
            server.ask(&["프린터 드라이버 설치 방법"])["prompt"]
                .as_str()
                .unwrap()
                .ends_with("<refer> <empty>")
        );
    }
    let unexplained = place.serve("--index index").ask(&FILM[..3]);
    assert_eq!(
        unexplained["reference"],
        json!({"text": FILM[3], "score": 1.0})
    );
}

#[test]
fn an_faq_answers_word_for_word_and_makes_nothing_up() {
    let place = Place::new();
    write_faq(&place);
    let server = place.serve("--index faq --fallback 모르겠어요");
    let question = "반품 택배비 얼마에요";
    for history in [
        &[question][..],
        &[FILM[0], FILM[1], question],
        &[question, RETURNS, question],
    ] {
        let answer = server.ask(history);
        assert_eq!(
            (&answer["reply"], &answer["source"]),
            (&json!(RETURNS), &json!("faq"))
        );
    }
    assert_eq!(
        server.ask(&["배송비 얼마야"])["reply"],
        "기본 3,000원입니다."
    );
    let miss = server.ask(&["오늘 날씨 어때?"]);
    assert_eq!(
        (&miss["reply"], &miss["source"]),
        (&json!("모르겠어요"), &json!("fallback"))
    );
    assert_eq!(
        server.metric(r#"malbeot_replies_total{source="fallback"}"#),
        1.0
    );
}

#[test]
fn an_faq_wins_over_old_logs_which_answer_the_rest() {
    let place = Place::new();
    write_faq(&place);
    place.write_dialogues(
        "logs.jsonl",
        &[&["배송비 얼마야", "2,500원이에요"][..], &EXAM],
    );
    place.run("index logs.jsonl --public --out logs");
    let server = place.serve("--index logs --index faq");
    assert_eq!(
        server.ask(&["배송비 얼마야"])["reply"],
        "기본 3,000원입니다."
    );
    assert_eq!(server.ask(&EXAM[..3])["reply"], EXAM[3]);
}

#[test]
fn a_style_is_preferred_and_a_reply_is_not_repeated() {
    let place = Place::new();
    place.write(
        "pairs.csv",
        "question,answer,style\n뭐 해?,그냥 쉬고 있어,casual\n뭐 해?,책을 읽고 있어요,polite\n",
    );
    place.run("index pairs.csv --public --out index");
    let server = place.serve("--index index --explain");
    assert_eq!(
        server.ask(&["뭐 해?"])["reference"]["text"],
        "그냥 쉬고 있어"
    );
    assert_eq!(
        server.reply(json!({"history": ["뭐 해?"], "style": "polite"}))["reference"]["text"],
        "책을 읽고 있어요"
    );
    assert_eq!(
        server.ask(&["뭐 해?", "그냥 쉬고 있어", "뭐 해?"])["reference"]["text"],
        "책을 읽고 있어요"
    );
}

#[test]
fn a_rebuild_embeds_only_new_turns_and_forgets_deleted_ones() {
    let place = Place::new();
    place.write_dialogues("logs.jsonl", &[FILM, EXAM]);
    place.run("index logs.jsonl --public --out index");
    place.write_dialogues("logs.jsonl", &[&FILM[..], &["새 질문", "새 답"]]);
    place.refuses("index logs.jsonl --public --out index", "--force");
    assert!(mentions(&place.path("index"), "시험"));
    assert!(
        place
            .run("index logs.jsonl --public --out index --force")
            .1
            .contains("embedded 1 new turns")
    );
    assert!(!mentions(&place.path("index"), "시험"));
    place.run("index logs.jsonl --public --out fresh");
    for file in ["index.json", "embeddings.bin"] {
        assert!(
            fs::read(place.path("index").join(file)).unwrap()
                == fs::read(place.path("fresh").join(file)).unwrap()
        );
    }
}

#[test]
fn a_damaged_index_is_refused_and_a_killed_rebuild_leaves_the_old_one() {
    let place = Place::new();
    place.write_dialogues("logs.jsonl", &[FILM, EXAM]);
    place.run("index logs.jsonl --public --out index");
    for name in ["entries.json", "turns.bin", "space.bin", "graph.bin"] {
        let (file, bytes) = (
            format!("index/{name}"),
            fs::read(place.path("index").join(name)).unwrap(),
        );
        let mut flipped = bytes.clone();
        flipped[bytes.len() / 2] ^= 1;
        for damaged in [&flipped, &bytes[..bytes.len() - 1]] {
            place.write(&file, damaged);
            place.refuses(
                "chat --index index",
                &format!("{name} does not match its checksum"),
            );
        }
        place.write(&file, bytes);
    }
    // A limit on file size has the system kill the rebuild while it writes its third file.
    place.write_dialogues("new.jsonl", &[[FILM[0], "새 답"]]);
    let rebuild = "index new.jsonl --public --out index --force";
    let script = format!(
        "ulimit -c 0 -f 200; exec {} {rebuild}",
        env!("CARGO_BIN_EXE_malbeot")
    );
    let killed = Command::new("bash")
        .args(["-c", &script])
        .current_dir(place.path(""))
        .status()
        .unwrap();
    assert!(killed.signal().is_some());
    let hidden = || -> Vec<_> {
        let entries = fs::read_dir(place.path("")).unwrap().map(Result::unwrap);
        entries
            .filter(|entry| entry.file_name().to_string_lossy().starts_with('.'))
            .collect()
    };
    assert!(
        mentions(&hidden()[0].path(), "새 답"),
        "it was killed before it wrote"
    );
    assert_eq!(
        place.serve("--index index").ask(&EXAM[..3])["reply"],
        EXAM[3]
    );
    place.run(rebuild);
    assert!(hidden().is_empty());
}

/// Folders that a release wrote open in every later one.
#[test]
fn folders_of_format_1_open() {
    let place = Place::new();
    let archive = fs::File::open(concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/tests/fixtures/format-1.tar.gz"
    ))
    .unwrap();
    tar::Archive::new(flate2::read::GzDecoder::new(archive))
        .unpack(place.path(""))
        .unwrap();
    for flags in ["--model model", "--index model/index", "--model mtrnn"] {
        place.refuses(
            &format!("serve --listen 127.0.0.1:0 {flags}"),
            "Build it again from your logs; or pass --public",
        );
    }
    place.refuses(
        &format!("train {LOGS}/pet-shop/chats.tsv --agent 멍냥상점 --base model --out new"),
        "the base model was trained by malbeot 0.1",
    );
    let server = place.serve("--model model --explain --public");
    let answer = server.ask(&EXAM[..3]);
    assert_eq!(
        (&answer["reference"]["text"], &answer["reply"]),
        (&json!(EXAM[3]), &json!(EXAM[3]))
    );
    assert_eq!(
        place.serve("--model mtrnn --public").ask(&FILM[..1])["reply"],
        FILM[1]
    );
    let server = place.serve("--index faq");
    assert!(
        server
            .get("/info")
            .contains("paraphrase-multilingual-MiniLM-L12-v2")
    );
    assert_eq!(
        server.ask(&["비밀번호 잊어버림"])["reply"],
        "로그인 화면에서 재설정해 주세요."
    );
}
