//! Recognises a file's layout and hands the file to its reader.

mod columns;
mod delimited;
mod json;
mod kakao;
mod records;
mod room;
mod table;
mod workbook;

use super::{
    Skip,
    conversation::Collector,
    listed, pattern,
    sources::{Content, extension},
    text::{self, Lines},
};
use anyhow::{Result, bail, ensure};
use std::io::Read;
use table::TableReader;

/// A corpus layout.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// Chat JSON Lines or JSON, with "messages"
    #[value(alias = "jsonl", alias = "native")]
    Chat,
    /// ShareGPT, with "conversations"
    Sharegpt,
    /// A table with a question and an answer in each row
    Pairs,
    /// A table with a dialogue id, a speaker and a message in each row
    Turns,
    /// NIKL 모두의 말뭉치
    Nikl,
    /// AI Hub 한국어 SNS, 주제별 텍스트 일상 대화 or 감성 대화
    Aihub,
    /// A KakaoTalk export from Windows, Android, iOS or macOS
    #[value(alias = "kakaotalk")]
    Kakao,
}

/// Reads one file. `file` is a number that no other file of the corpus has.
pub fn read(
    file: u64,
    name: &str,
    content: Content,
    format: Option<Format>,
    out: &mut dyn Collector,
) -> Result<()> {
    match content {
        Content::Text(bytes) => read_text(file, name, bytes, format, out),
        Content::Workbook(bytes) => workbook::read(file, bytes, format, out),
        Content::Other => {
            out.skip(Skip::OtherFile);
            Ok(())
        }
    }
}

fn read_text(
    file: u64,
    name: &str,
    bytes: &mut dyn Read,
    format: Option<Format>,
    out: &mut dyn Collector,
) -> Result<()> {
    let named_json = match format {
        None | Some(Format::Pairs) => listed("json jsonl ndjson", &extension(name)),
        Some(format) => !matches!(format, Format::Turns | Format::Kakao),
    };
    if named_json && !out.wants_json() {
        return Ok(());
    }
    let (head, mut text) = text::peek(text::decode(bytes)?)?;
    ensure!(!head.is_empty(), "the file is empty");
    let head = String::from_utf8_lossy(&head);
    if named_json || (format.is_none() && pattern!(r#"^[\s\[]*\{{\s*""#).is_match(&head)) {
        return if out.wants_json() {
            json::read(&mut text, format, out)
        } else {
            Ok(())
        };
    }

    let mut lines = Lines::new(&mut text);
    let separator = delimited::separator(&head, format);
    let may_be_kakao = matches!(format, None | Some(Format::Kakao));
    let is_kakao = kakao::has_title(&head)
        || separator.is_none() && (format.is_some() || kakao::has_message(&head));
    match separator {
        _ if may_be_kakao && is_kakao => kakao::read(&mut lines, out),
        Some(separator) => delimited::read(
            &mut lines,
            separator,
            TableReader::new([file, 0], format, out),
        ),
        None if format.is_some() => {
            let separator = delimited::commonest_separator(&head);
            delimited::read(
                &mut lines,
                separator,
                TableReader::headless(file, format, out),
            )
        }
        None => bail!(
            "line 1: this is not JSON, a KakaoTalk export or a table with a known header. {}",
            columns::ADVICE
        ),
    }
}
