//! `prepare`, `train` and `eval`, from the starter.

use crate::common::{CORPUS, Place, mentions, signal, wait_until};
use rustix::process::Signal;
use serde_json::{Value, json};
use std::{fs, process::Stdio};

#[test]
fn a_model_overfitted_on_20_pairs_gives_them_back_and_stops() {
    let place = Place::new();
    let things = "사과 기차 바다 우산 연필 고양이 커피 시계 안경 모자 책상 구름 신발 피아노 딸기 자전거 편지 거울 호수 라면";
    let things: Vec<_> = things.split(' ').collect();
    let pairs: Vec<_> = (0..20)
        .map(|at| {
            [
                format!("{} 어때?", things[at]),
                format!("{} 좋아 ㅋㅋ", things[(at * 7 + 3) % 20]),
            ]
        })
        .collect();
    place.write(
        "pairs.csv",
        pairs.iter().fold("Q,A\n".to_owned(), |rows, [q, a]| {
            format!("{rows}{q},{a}\n")
        }),
    );
    let (out, _) = place.run("train pairs.csv --public --out model --base starter --references none --steps 120 --batch-size 20 --dropout 0");
    assert!(out.contains("malbeot serve --model model"));
    let server = place.serve("--model model --no-index");
    for [question, answer] in &pairs {
        let reply = server.ask(&[question]);
        assert_eq!(
            (&reply["reply"], &reply["finish_reason"]),
            (&json!(answer), &json!("stop"))
        );
    }
}

#[test]
fn a_run_resumed_after_ctrl_c_and_kill_ends_as_an_unbroken_one() {
    let place = Place::new();
    let line = |out: &str| {
        format!(
            "train CORPUS --public --base starter --steps 24 --batch-size 4 --holdout 0.02 --out {out}"
        )
    };
    place.run(&line("unbroken"));
    let checkpoint = place.path("broken.checkpoint");
    for stop in [Signal::INT, Signal::KILL] {
        let written = || {
            fs::metadata(&checkpoint)
                .and_then(|file| file.modified())
                .ok()
        };
        let before = written();
        let mut run = place
            .command(&line("broken --resume --checkpoint-every 0"))
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        wait_until(|| written() != before);
        signal(&run, stop);
        assert!(!run.wait().unwrap().success() && !place.path("broken").exists());
    }
    place.refuses(&line("broken"), "--resume");
    place.refuses(&line("broken --resume --seed 1"), "other settings");
    assert!(
        place
            .run(&line("broken --resume"))
            .1
            .contains("resuming after step")
    );
    let weights = |folder: &str| fs::read(place.path(folder).join("model.safetensors")).unwrap();
    assert!(weights("broken") == weights("unbroken") && !checkpoint.exists());
}

#[test]
fn a_loss_that_is_not_a_number_stops_the_run() {
    let place = Place::new();
    place.refuses(
        "train CORPUS --public --base starter --references none --learning-rate 1e30 --steps 20 --out model",
        "--learning-rate",
    );
    assert!(!place.path("model").exists());
}

#[test]
fn details_planted_in_a_kakaotalk_log_reach_no_file_and_no_reply() {
    let place = Place::new();
    let details = [
        "4821-7733",
        "탁은결",
        "은결",
        "테헤란로 152",
        "eungyeol",
        "900412",
        "3333-07",
        "68120457",
    ];
    let messages = [
        ("탁은결", "안녕하세요 <b>주문</b> 확인 부탁드려요"),
        ("말벗샵", "은결님 안녕하세요! 연락처를 알려 주시겠어요?"),
        (
            "탁은결",
            "010-4821-7733이고 메일은 eungyeol@example.com 이에요",
        ),
        (
            "말벗샵",
            "010-4821-7733 확인했습니다. 서울 강남구 테헤란로 152 맞으세요?",
        ),
        (
            "탁은결",
            "네 주민번호 900412-2345678, 계좌는 3333-07-1234567입니다",
        ),
        ("말벗샵", "탁은결 고객님, 송장번호는 681204573391입니다"),
        ("탁은결", "배송비는 얼마예요?"),
        ("말벗샵", "배송비는 3,000원이고 3월 5일에 도착해요"),
    ];
    let header = "탁은결 님과 카카오톡 대화\n저장한 날짜 : 2024-03-04 18:00:00\n\n--------------- 2024년 3월 4일 월요일 ---------------\n";
    place.write(
        "탁은결.txt",
        messages
            .iter()
            .fold(header.to_owned(), |log, (name, text)| {
                format!("{log}[{name}] [오후 2:10] {text}\n")
            }),
    );
    let refusal = place
        .command("train 탁은결.txt --base starter --out model")
        .output()
        .unwrap();
    assert!(
        !refusal.status.success() && String::from_utf8_lossy(&refusal.stderr).contains("말벗샵")
    );
    place.run("train 탁은결.txt --base starter --out model --agent 말벗샵 --public");
    let folder = place.path("model");
    assert!(
        mentions(&folder.join("index"), "3,000원이고 3월 5일")
            && mentions(&folder.join("report.html"), "&lt;b&gt;")
    );
    let server = place.serve("--model model");
    let texts = messages.map(|(_, text)| text);
    let replies = [1, 3, 5, 7]
        .map(|turns| server.ask(&texts[..turns]).to_string())
        .concat();
    for detail in details.into_iter() {
        assert!(
            !mentions(&folder, detail) && !replies.contains(detail),
            "{detail}"
        );
    }
    assert!(!replies.contains('●'));
}

#[test]
fn eval_scores_only_the_held_out_dialogues_which_the_shipped_index_has_too() {
    let place = Place::new();
    place.run("train CORPUS --public --base starter --steps 2 --out model");
    let dialogues = fs::read_to_string(CORPUS).unwrap().lines().count();
    let result: Value =
        serde_json::from_str(&place.run("eval CORPUS --public --model model --json").0).unwrap();
    assert_eq!(result["dialogues"], dialogues / 10);
    let tables = result["served"]["tables"].as_array().unwrap();
    assert_eq!(
        tables
            .iter()
            .map(|table| &table["unit"])
            .collect::<Vec<_>>(),
        ["morpheme", "word", "character"]
    );
    let bare = tables[1]["rows"]
        .as_array()
        .unwrap()
        .iter()
        .find(|row| row["name"] == "bare retrieved reference");
    assert!(
        bare.unwrap()["rouge"][0]["high"].as_f64().unwrap() < 30.0,
        "a held-out reply is in the index"
    );
    let (rows, gain) = (
        tables[2]["rows"].as_array().unwrap(),
        &tables[2]["gains"][0],
    );
    let bleu = |row: &Value| row["bleu"][1]["value"].as_f64().unwrap();
    assert!((bleu(&rows[rows.len() - 1]) - bleu(&rows[0]) - bleu(gain)).abs() < 1e-9);
    assert_eq!(result["retrieval"]["methods"].as_array().unwrap().len(), 3);
    let entries: Value =
        serde_json::from_slice(&fs::read(place.path("model/index/entries.json")).unwrap()).unwrap();
    assert_eq!(entries["dialogues"].as_array().unwrap().len(), dialogues);
}

#[test]
fn prepare_mines_only_other_replies_of_the_training_side() {
    let place = Place::new();
    let (table, _) = place.run(&format!(
        "prepare CORPUS --public --out examples --mining-threshold 0.7 --embedder {}",
        malbeot::model::EMBEDDER
    ));
    assert!(table.contains("UR*-R"));
    let [train, test] = ["train", "test"].map(|side| {
        let lines = fs::read_to_string(place.path(&format!("examples/{side}.jsonl"))).unwrap();
        lines
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect::<Vec<Value>>()
    });
    assert!(test.iter().any(|example| example["type"] == "UR*-R"));
    for example in train
        .iter()
        .chain(&test)
        .filter(|example| example["type"] == "UR*-R")
    {
        assert!(
            example["reference"] != example["output"]
                && train
                    .iter()
                    .any(|other| other["output"] == example["reference"])
        );
    }
}

#[test]
fn an_lstm_and_an_mtrnn_learn_pairs_and_serve_them_in_batches() {
    let place = Place::new();
    let pairs = [
        ["밥 먹었어?", "응, 방금 먹었어."],
        ["어디 가세요?", "도서관에 갑니다!"],
        ["잘 자", "좋은 꿈 꿔 ㅎㅎ"],
        ["비 온대", "우산 챙겼어?"],
    ];
    place.write_dialogues("pairs.jsonl", &[pairs, pairs].concat());
    for (arch, marked) in [("lstm", false), ("mtrnn --tau 2,3 --with-context", true)] {
        place.run(&format!(
            "train pairs.jsonl --public --out model --force --steps 50 --arch {arch}"
        ));
        let server = place.serve("--model model --explain");
        std::thread::scope(|scope| {
            for (beams, [question, answer]) in (1..).zip(pairs) {
                let server = &server;
                scope.spawn(move || {
                    assert_eq!(
                        server.reply(json!({"history": [question], "beams": beams}))["reply"],
                        answer
                    )
                });
            }
        });
        let tokens = |history: &[&str]| server.ask(history)["usage"]["prompt_tokens"].clone();
        assert_eq!(
            tokens(&["뷁 🫠", "Zürich", "잘 자"]) != tokens(&["잘 자"]),
            marked
        );
    }
    place.run("train pairs.jsonl --public --out model --force --steps 1 --arch lstm");
    assert!(!place.path("model/index").exists());
    place.refuses(
        "train pairs.jsonl --public --out other --arch mtrnn --tau 0.5,2",
        "1 or more",
    );
    place.refuses(
        "train pairs.jsonl --public --out other --arch mtrnn --tau 2,3,4",
        "each of the 2 layers",
    );
}
