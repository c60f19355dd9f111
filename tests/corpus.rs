//! Reads every corpus layout from files, folders and zips, as users bring them.

use malbeot::corpus::{self, Format, ReadOptions, Skip, Summary};
use malbeot::dialogue::{Dialogue, Role};
use std::io::{Cursor, Write};
use std::{fs, path::PathBuf};
use unicode_normalization::UnicodeNormalization;
use zip::{ZipWriter, write::SimpleFileOptions};

/// What every fixture says.
const TALK: [&str; 4] = [
    "배송은 언제 되나요?",
    "내일 도착해요, 조금만 기다려 주세요.",
    "배송비는 얼마예요?",
    "3,000원이에요.",
];

fn fixture(name: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "tests/fixtures/corpus", name]
        .iter()
        .collect()
}

/// These tests are of reading, so nothing is screened out.
fn public() -> ReadOptions {
    ReadOptions {
        public: true,
        ..ReadOptions::default()
    }
}

fn preview() -> ReadOptions {
    ReadOptions {
        preview: true,
        ..public()
    }
}

fn agent(name: &str) -> ReadOptions {
    ReadOptions {
        agent: vec![name.into()],
        ..public()
    }
}

type Outcome = Result<(Vec<Dialogue>, Summary), String>;

fn read(path: PathBuf, options: &ReadOptions) -> Outcome {
    let mut dialogues = Vec::new();
    let summary = corpus::read(&[path], options, &mut |dialogue| {
        dialogues.push(dialogue);
        Ok(())
    });
    Ok((dialogues, summary.map_err(|error| format!("{error:#}"))?))
}

fn read_as(name: &str, bytes: impl AsRef<[u8]>, options: &ReadOptions) -> Outcome {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join(name), bytes).unwrap();
    read(folder.path().join(name), options)
}

fn texts(outcome: Outcome) -> Vec<String> {
    let turns = outcome
        .unwrap()
        .0
        .into_iter()
        .flat_map(|dialogue| dialogue.turns);
    turns.map(|turn| turn.text).collect()
}

fn zip(entries: &[(&str, &[u8])]) -> Vec<u8> {
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in entries {
        zip.start_file(*name, SimpleFileOptions::default()).unwrap();
        zip.write_all(bytes).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

#[track_caller]
fn assert_refused(outcome: Outcome, expected: &str) {
    let error = outcome.unwrap_err();
    assert!(error.contains(expected), "{error}");
}

#[test]
fn every_layout_is_recognised_and_reads_the_same() {
    for entry in fs::read_dir(fixture("")).unwrap() {
        let path = entry.unwrap().path();
        let outcome = read(path.clone(), &preview());
        assert_eq!(
            outcome.clone().unwrap().0[0].turns[0].role,
            Role::User,
            "{path:?}"
        );
        assert_eq!(texts(outcome), TALK, "{path:?}");
    }
}

#[test]
fn encodings_and_line_ends_read_like_the_clean_file() {
    for name in [
        "pairs.csv",
        "chat.jsonl",
        "kakao-windows.txt",
        "kakao-macos.csv",
    ] {
        let text = fs::read_to_string(fixture(name)).unwrap();
        let marked = format!("\u{feff}{text}");
        for bytes in [
            encoding_rs::EUC_KR.encode(&text).0.into_owned(),
            marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            marked.replace('\n', "\r\n").into(),
            text.replace('\n', "\r").into(),
            text.nfd().collect::<String>().into(),
        ] {
            assert_eq!(texts(read_as(name, bytes, &preview())), TALK, "{name}");
        }
    }
}

#[test]
fn chat_lines_keep_their_labels_and_count_what_is_skipped() {
    let (dialogues, summary) = read(fixture("chat.jsonl"), &public()).unwrap();
    assert_eq!(dialogues[0].id.as_deref(), Some("a-1"));
    assert_eq!(dialogues[0].style.as_deref(), Some("polite"));
    assert_eq!(
        summary.to_string(),
        "Kept 1 dialogue with 2 replies from 1 file.\n\
         Skipped 1 dialogue with no reply to learn; 1 system message.\n\
         Read as public: the bot may say any of these replies to anyone."
    );
}

#[test]
fn a_table_may_have_titles_gaps_other_separators_and_a_style() {
    let table = "우리 가게 FAQ\n\n Answer ;STYLE;Question\n\n\"네; 돼요\"; casual; \"\"\"환불\"\" 돼요?\"\n;;\n;;답 없는 질문\n\"네\" 라고 하세요;;뭐라고 해요?";
    let outcome = read_as("faq.csv", table, &preview());
    let (dialogues, summary) = outcome.clone().unwrap();
    assert_eq!(
        texts(outcome),
        [
            "\"환불\" 돼요?",
            "네; 돼요",
            "뭐라고 해요?",
            "\"네\" 라고 하세요"
        ]
    );
    assert_eq!(dialogues[0].style.as_deref(), Some("casual"));
    assert_eq!(summary.skipped[&Skip::IncompleteRow], 1);
}

#[test]
fn rows_of_one_dialogue_are_joined_wherever_they_lie() {
    let table = "id,role,text\n1,user,하나\n2,user,셋\n1,agent,둘\n2,agent,넷\n,user,다섯";
    let (dialogues, _) = read_as("log.csv", table, &public()).unwrap();
    let words = |at: usize| {
        dialogues[at]
            .turns
            .iter()
            .map(|turn| &*turn.text)
            .collect::<Vec<_>>()
    };
    assert_eq!(
        [words(0), words(1)],
        [vec!["하나", "둘"], vec!["셋", "넷", "다섯"]]
    );
}

#[test]
fn format_reads_a_table_with_no_header_and_refuses_another_layout() {
    let options = |format| ReadOptions {
        format: Some(format),
        ..preview()
    };
    let table = "안녕, 친구\t반가워\n";
    assert_refused(read_as("a.txt", table, &preview()), "--format pairs");
    assert_eq!(
        texts(read_as("a.txt", table, &options(Format::Pairs))),
        ["안녕, 친구", "반가워"]
    );
    assert_refused(
        read(fixture("chat.jsonl"), &options(Format::Nikl)),
        "has \"utterance\"",
    );
}

#[test]
fn logs_without_roles_need_a_flag_that_matches_a_speaker() {
    let log = || fixture("kakao-ios.txt");
    let speakers = r#"Speakers found: "김민수" (2), "말벗샵" (2)"#;
    assert_refused(read(log(), &public()), speakers);
    assert_refused(
        read(log(), &agent("말벗숍")),
        &format!("matches nobody. {speakers}"),
    );
    assert_refused(read(fixture("aihub-sns.json"), &public()), r#""P01" (2)"#);
    assert_refused(
        read(fixture("aihub-sns.json"), &agent("P2")),
        "matches nobody",
    );

    let (dialogues, summary) = read(log(), &agent("김민수")).unwrap();
    let replies: Vec<_> = dialogues[0].pairs(1).map(|pair| pair.reply).collect();
    assert_eq!(replies, [TALK[2]]);
    assert!(!summary.roles_assumed && read(log(), &preview()).unwrap().1.roles_assumed);
}

#[test]
fn all_speakers_gives_each_dialogue_both_ways_round() {
    let options = ReadOptions {
        all_speakers: true,
        ..public()
    };
    let (dialogues, summary) = read(fixture("nikl.json"), &options).unwrap();
    let openers: Vec<_> = dialogues
        .iter()
        .map(|dialogue| dialogue.turns[0].role)
        .collect();
    assert_eq!(
        (openers, summary.replies),
        (vec![Role::User, Role::Agent], 3)
    );
    assert_eq!(dialogues[0].fingerprint(), dialogues[1].fingerprint());
}

#[test]
fn a_missing_file_is_an_error_with_its_name() {
    assert_refused(read(fixture("missing.csv"), &preview()), "missing.csv: ");
}

#[test]
fn folders_and_zips_are_read_in_order_without_their_clutter() {
    let pair = |text: &str| format!("Q,A\n{text},답").into_bytes();
    let workbook = fs::read(fixture("pairs.xlsx")).unwrap();
    let inner = zip(&[("x.csv", &pair("셋")), ("y.xlsx", &workbook)]);
    let outer = zip(&[
        ("z.zip", &inner),
        ("__MACOSX/a.csv", b"?"),
        ("d/.a.csv", b"?"),
        ("photo.jpg", b"?"),
        ("d/a.CSV", &pair("둘")),
    ]);
    let folder = tempfile::tempdir().unwrap();
    for (name, bytes) in [
        ("b.zip", outer),
        ("a.csv", pair("하나")),
        (".DS_Store", vec![0]),
        ("README.txt", vec![0]),
    ] {
        fs::write(folder.path().join(name), bytes).unwrap();
    }
    let outcome = read(folder.path().into(), &preview());
    let summary = outcome.clone().unwrap().1;
    assert_eq!(
        texts(outcome),
        [&["하나", "답", "둘", "답", "셋", "답"], &TALK[..]].concat()
    );
    assert_eq!((summary.files, summary.skipped[&Skip::OtherFile]), (4, 2));
}

#[test]
fn an_error_in_a_zip_names_the_entry_even_in_cp949() {
    let mut bytes = zip(&[("XXXX.csv", b"Q,A\na,b,c")]);
    while let Some(at) = bytes.windows(4).position(|window| window == b"XXXX") {
        bytes[at..at + 4].copy_from_slice(&encoding_rs::EUC_KR.encode("상담").0);
    }
    assert_refused(
        read_as("logs.zip", bytes, &preview()),
        "logs.zip: 상담.csv: line 2: ",
    );
}

#[test]
fn zip_bombs_and_damaged_zips_are_refused() {
    let honest = zip(&[("a.csv", format!("Q,A\n{}", "a,b\n".repeat(99)).as_bytes())]);
    let declaring = |size: u32| {
        let mut bytes = honest.clone();
        let at = bytes
            .windows(4)
            .rposition(|window| window == b"PK\x01\x02")
            .unwrap();
        bytes[at + 24..at + 28].copy_from_slice(&size.to_le_bytes());
        bytes
    };
    let nested = (0..3).fold(honest.clone(), |inner, _| zip(&[("a.zip", &inner)]));
    for (bytes, expected) in [
        (declaring(1 << 30), "over 200 times its size"),
        (declaring(8), "larger than the zip declares"),
        (nested, "nested more than 3 deep"),
        (honest[..honest.len() / 2].to_vec(), "damaged or cut short"),
    ] {
        assert_refused(read_as("a.zip", bytes, &preview()), expected);
    }
}

#[test]
fn an_error_of_the_sink_stops_the_reading_and_keeps_its_type() {
    let mut closed = |_| Err(std::io::Error::from(std::io::ErrorKind::BrokenPipe).into());
    for name in ["chat.jsonl", "pairs.csv", "kakao-ios.txt"] {
        let error = corpus::read(&[fixture(name)], &preview(), &mut closed).unwrap_err();
        assert!(error.downcast_ref::<std::io::Error>().is_some(), "{name}");
    }
}
