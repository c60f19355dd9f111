//! Reads the text that KakaoTalk exports on Windows, Android and iOS.

use super::room::{self, CLOCK, DATE, Room};
use crate::{
    corpus::{
        Skip,
        conversation::Collector,
        pattern,
        text::{Lines, check_size, clean},
    },
    dialogue::normalise,
};
use anyhow::{Context, Result, bail};

/// How an export marks a message. One file keeps to one way, so the other is pasted text.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Prefix {
    /// `[민수] [오후 1:01] `, on Windows.
    Bracketed,
    /// `2024. 3. 1. 13:01, 민수 : `, on phones.
    Stamped,
}

enum Line<'a> {
    /// `저장한 날짜 : …`, which follows the title.
    Saved,
    /// The date between dashes, on Windows.
    Rule,
    /// A date alone, on phones. It may also be a line of a message.
    Date,
    Message {
        prefix: Prefix,
        time: &'a str,
        speaker: &'a str,
        text: &'a str,
    },
    Notice {
        text: &'a str,
        stamped: bool,
    },
    Text,
}

fn classify(line: &str, known: Option<Prefix>) -> Line<'_> {
    if known != Some(Prefix::Stamped) {
        if let Some(found) = pattern!(r"^\[(.{{1,100}}?)\] ?\[({CLOCK})\] ?").captures(line) {
            let (whole, [speaker, time]) = found.extract();
            let (prefix, text) = (Prefix::Bracketed, &line[whole.len()..]);
            return Line::Message {
                prefix,
                time,
                speaker,
                text,
            };
        } else if pattern!(r"^-{{3,}} ?{DATE}(?: \S요일)? ?-{{3,}}$").is_match(line) {
            return Line::Rule;
        }
    }
    if known != Some(Prefix::Bracketed) {
        if pattern!(r"^{DATE} (?:\S요일|{CLOCK})$").is_match(line) {
            return Line::Date;
        } else if let Some(stamp) = pattern!(r"^{DATE} {CLOCK}(?:,|: )").find(line) {
            let (time, rest) = (stamp.as_str(), line[stamp.end()..].trim_start());
            let parts = rest
                .split_once(" : ")
                .or_else(|| Some((rest.strip_suffix(" :")?, "")));
            return match parts.filter(|_| time.ends_with(',')) {
                Some((speaker, text)) => Line::Message {
                    prefix: Prefix::Stamped,
                    time,
                    speaker,
                    text,
                },
                None => Line::Notice {
                    text: rest,
                    stamped: true,
                },
            };
        }
    }
    if pattern!(r"^저장한 날짜 ?: ?{DATE}").is_match(line) {
        Line::Saved
    } else if known != Some(Prefix::Stamped) && room::is_notice(line) {
        Line::Notice {
            text: line,
            stamped: false,
        }
    } else {
        Line::Text
    }
}

fn opens_with(head: &str, lines: usize, wanted: fn(Line) -> bool) -> bool {
    let head = head
        .split(['\n', '\r'])
        .map(normalise)
        .filter(|line| !line.is_empty());
    head.take(lines).any(|line| wanted(classify(&line, None)))
}

pub fn has_title(head: &str) -> bool {
    opens_with(head, 3, |line| matches!(line, Line::Saved))
}

pub fn has_message(head: &str) -> bool {
    opens_with(head, 30, |line| matches!(line, Line::Message { .. }))
}

pub fn read(lines: &mut Lines, out: &mut dyn Collector) -> Result<()> {
    let mut export = Export {
        room: Room::new(),
        prefix: None,
        midnight: 0,
        open: None,
        date: None,
        stray: 0,
        out,
    };
    let mut first_stray = None;
    while let Some(line) = lines.read()? {
        let line = clean(&line, || export.out.skip(Skip::DamagedCharacter));
        export
            .push(&line)
            .with_context(|| format!("line {}", lines.number))?;
        first_stray = (export.stray > 0).then(|| first_stray.unwrap_or(lines.number));
    }
    if let (None, Some(line)) = (export.prefix, first_stray) {
        bail!(
            "line {line}: no line from here on is a KakaoTalk message; export the chat with the app set to Korean"
        );
    }
    export.finish()
}

/// A message that later lines may add to.
struct Open {
    minute: i64,
    speaker: String,
    text: String,
    /// Where the last added line starts.
    last_line: usize,
}

struct Export<'a> {
    room: Room,
    prefix: Option<Prefix>,
    midnight: i64,
    open: Option<Open>,
    /// A line with only a date, until the next line shows whether a new day began with it.
    date: Option<String>,
    /// Lines that belong to no message.
    stray: usize,
    out: &'a mut dyn Collector,
}

impl Export<'_> {
    fn push(&mut self, line: &str) -> Result<()> {
        if line.is_empty() {
            return Ok(());
        }
        let kind = classify(line, self.prefix);
        if let Some(date) = self.date.take() {
            let same_day = room::midnight(&date) == room::midnight(line);
            if self.open.is_some() && (matches!(kind, Line::Text) || !same_day) {
                self.extend(&date)?;
            }
        }
        match kind {
            Line::Saved => {
                // Another export begins, and the line before was its title.
                match &mut self.open {
                    Some(open) => open.text.truncate(open.last_line),
                    None => self.stray = self.stray.saturating_sub(1),
                }
                self.finish()?;
                self.prefix = None;
            }
            Line::Rule => self.midnight = room::midnight(line).unwrap_or(self.midnight),
            Line::Date => self.date = Some(line.to_owned()),
            Line::Message {
                prefix,
                time,
                speaker,
                text,
            } => {
                self.close()?;
                self.prefix = Some(prefix);
                let midnight = room::midnight(time).unwrap_or(self.midnight);
                self.open = Some(Open {
                    minute: midnight + room::time_of_day(time).unwrap_or(0),
                    speaker: speaker.to_owned(),
                    text: text.to_owned(),
                    last_line: text.len(),
                });
            }
            Line::Notice { text, stamped } => {
                if stamped {
                    self.close()?;
                }
                self.room.notice(text, self.out);
            }
            Line::Text => self.extend(line)?,
        }
        Ok(())
    }

    fn extend(&mut self, line: &str) -> Result<()> {
        let Some(open) = &mut self.open else {
            self.stray += 1;
            return Ok(());
        };
        open.last_line = open.text.len();
        open.text.push(' ');
        open.text.push_str(line);
        Ok(check_size(open.text.len())?)
    }

    fn close(&mut self) -> Result<()> {
        match self.open.take() {
            Some(open) => self
                .room
                .say(open.minute, &open.speaker, &open.text, self.out),
            None => Ok(()),
        }
    }

    fn finish(&mut self) -> Result<()> {
        for _ in 0..std::mem::take(&mut self.stray) {
            self.out.skip(Skip::StrayLine);
        }
        self.close()?;
        self.room.finish(self.out)
    }
}
