//! A file that cannot be read whole is refused, with the place and the cause.

use super::{preview, read_bytes};

#[track_caller]
fn assert_refused(name: &str, bytes: &[u8], expected: &str) {
    let error = read_bytes(name, bytes, &preview(), &mut |_| Ok(())).unwrap_err();
    assert!(format!("{error:#}").contains(expected), "{error:#}");
}

#[test]
fn a_bad_file_is_an_error_with_its_name_line_and_cause() {
    let good = r#"{"messages":[{"role":"user","content":"a"},{"role":"assistant","content":"b"}]}"#;
    for (name, text, expected) in [
        (
            "a.jsonl",
            format!("{good}\n{{\"messages\":[}}"),
            "a.jsonl: line 2, column 14: invalid JSON",
        ),
        (
            "a.jsonl",
            format!("{good}\n{}", &good[..30]),
            "a.jsonl: line 2: the JSON is cut short",
        ),
        (
            "a.jsonl",
            format!("{good}\n{{\"text\":1}}"),
            "a.jsonl: line 2: expected a dialogue",
        ),
        (
            "a.jsonl",
            good.replace("user", "usr"),
            "line 1: in \"messages\": message 1: the role \"usr\"",
        ),
        (
            "a.jsonl",
            good.replace("content", "text"),
            "message 1: \"content\" is missing",
        ),
        (
            "a.json",
            format!("{{\"data\":[{good},\n{{}}]}}"),
            "a.json: line 2: expected a dialogue",
        ),
        ("a.json", "[".repeat(10_000), "recursion limit"),
        (
            "a.csv",
            "Q,A\n가,나\n다,\"라\n마,바\n".into(),
            "a.csv: line 3: a quote opens a cell",
        ),
        (
            "a.csv",
            "Q,A\n다,\"라\n마,\"바\"\n".into(),
            "a.csv: line 2: a quote opens a cell",
        ),
        (
            "a.csv",
            "Q,A\r\n가,나\r\n얼마?,3,000원\r\n".into(),
            "a.csv: line 3: the row has 3 cells",
        ),
        (
            "a.csv",
            "Q,A,A\n가,나,다\n".into(),
            "two columns are named \"A\"",
        ),
        ("a.csv", "Q,A\n".into(), "no dialogue"),
        ("a.csv", String::new(), "a.csv: the file is empty"),
        (
            "a.csv",
            "Date,User,Message\n어제,민수,안녕\n".into(),
            "line 2: the time \"어제\"",
        ),
        (
            "a.csv",
            format!("Q,A\n{}", "a".repeat(17 << 20)),
            "line 2: a single line",
        ),
        (
            "a.json",
            format!("[\"{}\"]", "a".repeat(17 << 20)),
            "limit of 16 MiB",
        ),
    ] {
        assert_refused(name, text.as_bytes(), expected);
    }
}

#[test]
fn a_bad_byte_is_an_error_wherever_it_lies() {
    for rows in [1, 10_000] {
        let mut table = format!("Q,A\n{}", "안녕,반가워\n".repeat(rows)).into_bytes();
        table.extend(b"a,\xff\n");
        assert_refused(
            "a.csv",
            &table,
            &format!("line {}: the text is damaged", rows + 2),
        );
    }
}
