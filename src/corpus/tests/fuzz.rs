//! Seeded random KakaoTalk exports. `MALBEOT_FUZZ_ROUNDS` makes the run longer.

use super::{converted, preview, read};
use crate::dialogue::{Dialogue, normalise};
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};

const SPEAKERS: [&str; 5] = ["김민수", "하늘", "회원님", "Jia [VIP]", "준"];
const PIECES: &str = "민수|님|야|아|씨| | | |\n|\r\n|,|.|-|:| : |[|]|@|*|***|●|[●]|#@이름#|#@이모티콘#|&name&|name1|{emoji}|\
    010|1234|５６７８|2024|3|원|주문번호|서울 |강남구 |테헤란로|101동|호|a.com|사진|(이모티콘)|하늘|안녕|고객님|?|👍|\u{200d}|\u{fdd0}|\u{1100}|\u{301}|\
    님이 나갔습니다.|\n2024년 3월 1일 금요일\n|\n저장한 날짜 : 2024-03-02\n|\n--- 9999년 99월 99일 ---\n|[오후 99:99]";

fn seeds() -> impl Iterator<Item = (u64, StdRng)> {
    let rounds = std::env::var("MALBEOT_FUZZ_ROUNDS").map_or(200, |rounds| rounds.parse().unwrap());
    (0..rounds).map(|seed| (seed, StdRng::seed_from_u64(seed)))
}

/// The same messages as each of the four apps exports them.
fn exports(messages: &[(&str, String)]) -> [String; 4] {
    let title = "대화\n저장한 날짜 : 2024-03-02 09:00\n";
    let mut exports = [title, title, title, "Date,User,Message\n"].map(str::to_owned);
    for (at, (speaker, text)) in messages.iter().enumerate() {
        exports[0] += &format!("[{speaker}] [오후 1:{at:02}] {text}\n");
        exports[1] += &format!("2024년 3월 1일 오후 1:{at:02}, {speaker} : {text}\r\n");
        exports[2] += &format!("2024. 3. 1. 13:{at:02}, {speaker} : {text}\n");
        exports[3] += &format!("2024-03-01 13:{at:02}:00,\"{speaker}\",\"{text}\"\n");
    }
    exports
}

fn messages(rng: &mut StdRng, pieces: &[&str]) -> Vec<(&'static str, String)> {
    let message = |_| {
        let text = (0..rng.random_range(0..9))
            .map(|_| *pieces.choose(rng).unwrap())
            .collect();
        (*SPEAKERS.choose(rng).unwrap(), text)
    };
    (0..12).map(message).collect()
}

fn is_well_formed(dialogue: &Dialogue) -> bool {
    let clean = |text: &str| !text.is_empty() && text == normalise(text);
    dialogue.pairs(1).count() > 0
        && dialogue.turns.iter().all(|turn| clean(&turn.text))
        && dialogue
            .turns
            .windows(2)
            .all(|pair| pair[0].role != pair[1].role)
}

#[test]
fn damaged_exports_give_an_error_or_well_formed_dialogues() {
    let pieces: Vec<_> = PIECES.split('|').collect();
    for (seed, mut rng) in seeds() {
        let mut bytes = exports(&messages(&mut rng, &pieces))[seed as usize % 4]
            .clone()
            .into_bytes();
        for _ in 0..rng.random_range(0..4) {
            let at = rng.random_range(0..bytes.len());
            match rng.random_range(0..4) {
                0 => bytes[at] = rng.random(),
                1 => bytes.truncate(at + 1),
                _ if bytes[at].is_ascii() => {
                    drop(bytes.splice(at..at, pieces.choose(&mut rng).unwrap().bytes()))
                }
                _ => {}
            }
        }
        if let Ok((dialogues, _)) = read(bytes, &preview()) {
            assert!(
                dialogues.iter().all(is_well_formed),
                "seed {seed}: {dialogues:?}"
            );
            let again = read(converted(&dialogues), &preview()).unwrap().0;
            assert_eq!(converted(&again), converted(&dialogues), "seed {seed}");
        }
    }
}

#[test]
fn the_four_exports_of_a_chat_read_the_same_and_hide_planted_details() {
    let planted = [
        " 김민수 ",
        " 010-9876-5432 ",
        " secret@example.com ",
        " 판교역로235번길 77 ",
    ];
    let speech = PIECES
        .split('|')
        .filter(|piece| !piece.contains("나갔") && (piece.len() < 3 || !piece.contains('\n')));
    let pieces: Vec<_> = speech.chain(planted).collect();
    for (seed, mut rng) in seeds() {
        let mut messages = messages(&mut rng, &pieces);
        messages.extend(SPEAKERS.map(|speaker| (speaker, "끝".into())));
        let outputs = exports(&messages).map(|export| {
            read(export, &preview()).map_or(String::new(), |read| converted(&read.0))
        });
        assert!(
            outputs.iter().all(|output| *output == outputs[0]),
            "seed {seed}: {outputs:#?}"
        );
        for detail in ["김민수", "9876", "secret", "판교역로"] {
            assert!(!outputs[0].contains(detail), "seed {seed}: {}", outputs[0]);
        }
    }
}
