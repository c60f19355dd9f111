//! The JSON layouts: reads one record of each as a conversation.

use super::{Format, columns};
use crate::corpus::{
    conversation::{Conversation, Labels},
    pattern,
    sentences::SentenceRow,
    speakers,
};
use anyhow::{Context, Result, bail, ensure};
use serde_json::{Map, Value};
use std::borrow::Cow;

type Record = Map<String, Value>;
type Reader = fn(&Value) -> Result<Conversation>;

/// Each layout, by the field that holds its messages.
const LAYOUTS: [(Format, &str, Reader); 6] = [
    (Format::Chat, "messages", |list| {
        chat(list, "role", "content")
    }),
    (Format::Sharegpt, "conversations", |list| {
        chat(list, "from", "value")
    }),
    (Format::Nikl, "utterance", nikl),
    (Format::Aihub, "body", sns),
    (Format::Aihub, "annotations", daily),
    (Format::Aihub, "talk", emotional),
];

fn layouts(format: Option<Format>) -> impl Iterator<Item = (Format, &'static str, Reader)> {
    LAYOUTS
        .into_iter()
        .filter(move |layout| format.is_none_or(|format| format == layout.0))
}

/// The error for a value that is no record.
pub fn expected(format: Option<Format>) -> String {
    let mut fields: Vec<_> = layouts(format)
        .map(|(_, field, _)| format!("{field:?}"))
        .collect();
    if matches!(format, None | Some(Format::Pairs)) {
        fields.push(r#""question" with "answer""#.into());
    }
    format!(
        "expected a dialogue: an object that has {}",
        fields.join(" or ")
    )
}

/// `None` if the record has no known layout.
pub fn conversation(record: &Record, format: Option<Format>) -> Result<Option<Conversation>> {
    let layout = layouts(format).find(|(_, field, _)| record.contains_key(*field));
    let mut conversation = match layout {
        Some((_, field, read)) => read(&record[field]).with_context(|| format!("in {field:?}"))?,
        None => {
            let find = |names| {
                record
                    .values()
                    .nth(columns::position(record.keys(), names)?)
            };
            match (format, find(columns::QUESTION), find(columns::ANSWER)) {
                (None | Some(Format::Pairs), Some(question), Some(answer)) => {
                    Conversation::exchange(&text(question)?, &text(answer)?)
                }
                _ => return Ok(None),
            }
        }
    };
    if conversation.labels == Labels::Roles {
        let label = |name| {
            record
                .get(name)
                .map(|value| text(value).map(Cow::into_owned))
                .transpose()
        };
        conversation.id = label("id").context("in \"id\"")?;
        conversation.customer = label("customer").ok().flatten();
        conversation.style = label("style").context("in \"style\"")?;
    }
    Ok(Some(conversation))
}

/// `None` if the record is not a row for an embedder.
pub fn sentences(record: &Record) -> Result<Option<SentenceRow>> {
    let cell = |name: &str| Some(text(record.get(name)?).unwrap_or_default().into_owned());
    SentenceRow::fits(|name| record.contains_key(name))
        .then(|| SentenceRow::parse(cell))
        .transpose()
}

/// A string, a number, nothing, or the text among a list of parts.
fn text(value: &Value) -> Result<Cow<'_, str>> {
    Ok(match value {
        Value::String(text) => text.into(),
        Value::Number(number) => number.to_string().into(),
        Value::Null => "".into(),
        Value::Array(parts) => {
            let parts = parts.iter().map(|part| {
                text(if part.is_object() {
                    &part["text"]
                } else {
                    part
                })
            });
            parts.collect::<Result<Vec<_>>>()?.join(" ").into()
        }
        Value::Bool(_) | Value::Object(_) => bail!("expected text"),
    })
}

fn field<'a>(item: &'a Value, name: &str) -> Result<Cow<'a, str>> {
    let value = item
        .get(name)
        .with_context(|| format!("{name:?} is missing"))?;
    text(value).with_context(|| format!("in {name:?}"))
}

/// Reads a list of messages with `read`, which gives the speaker and text of one.
fn messages(
    list: &Value,
    labels: Labels,
    read: impl Fn(&Value) -> Result<[Cow<str>; 2]>,
) -> Result<Conversation> {
    let mut conversation = Conversation::new(labels);
    for (at, item) in list
        .as_array()
        .context("expected a list of messages")?
        .iter()
        .enumerate()
    {
        let [speaker, text] = read(item).with_context(|| format!("message {}", at + 1))?;
        conversation.push(&speaker, &text);
    }
    Ok(conversation)
}

fn chat(list: &Value, role: &str, content: &str) -> Result<Conversation> {
    messages(list, Labels::Roles, |item| {
        let label = crate::dialogue::normalise(&field(item, role)?);
        ensure!(
            speakers::role(&label).is_some() || speakers::is_system(&label),
            "the role {label:?} is unknown; use user, assistant or system"
        );
        let calls_tool = item.get(content).is_none() && item.get("tool_calls").is_some();
        Ok([
            label.into(),
            if calls_tool {
                "".into()
            } else {
                field(item, content)?
            },
        ])
    })
}

fn nikl(list: &Value) -> Result<Conversation> {
    messages(list, Labels::Codes, |item| {
        // `form` is the cleaner text, but only `original_form` marks a mask as one.
        let original = text(&item["original_form"])?;
        let form = match field(item, "form") {
            _ if original.contains('&') => original,
            Err(_) if !original.is_empty() => original,
            form => form?,
        };
        Ok([field(item, "speaker_id")?, form])
    })
}

/// AI Hub 한국어 SNS.
fn sns(list: &Value) -> Result<Conversation> {
    messages(list, Labels::Codes, |item| {
        Ok([field(item, "participantID")?, field(item, "utterance")?])
    })
}

/// AI Hub 주제별 텍스트 일상 대화.
fn daily(annotations: &Value) -> Result<Conversation> {
    let read = messages(&annotations["lines"], Labels::Codes, |item| {
        let mut words = text(&item["norm_text"])?;
        if words.is_empty() && (item.get("text").is_some() || item.get("norm_text").is_none()) {
            words = pattern!(r"^\s*[0-9]+ ?: ?")
                .replace(&field(item, "text")?, "")
                .into_owned()
                .into();
        }
        Ok([
            field(&item["speaker"], "id").context("in \"speaker\"")?,
            words,
        ])
    });
    read.context("in \"lines\"")
}

/// AI Hub 감성 대화, where `HS01` is the person's first turn and `SS01` the system's.
fn emotional(talk: &Value) -> Result<Conversation> {
    let content = talk["content"]
        .as_object()
        .context("\"content\" is missing")?;
    let mut turns = Vec::new();
    for (name, value) in content {
        if let Some(found) = pattern!("^([HS])S([0-9]{{1,4}})$").captures(name) {
            let words = text(value).with_context(|| format!("in {name:?}"))?;
            turns.push((found[2].parse::<u32>()?, &found[1] == "S", words));
        }
    }
    ensure!(!turns.is_empty(), "\"content\" has no \"HS01\"");
    turns.sort();
    let mut conversation = Conversation::new(Labels::Codes);
    for (_, system, words) in turns.iter().filter(|turn| !turn.2.is_empty()) {
        conversation.push(if *system { "assistant" } else { "user" }, words);
    }
    Ok(conversation)
}
