//! A chat room's endless run of messages: drops what is not speech, and cuts it into dialogues.

use crate::corpus::{
    Skip,
    conversation::{Collector, Conversation, Labels},
    pattern,
};
use anyhow::Result;
use jiff::civil::Date;

// In minutes. A silence ends a dialogue, unless what breaks it is an answer that was due.
const SILENCE: i64 = 3 * 60;
const NEXT_DAY: i64 = 24 * 60;
const OVER_A_WEEKEND: i64 = 3 * NEXT_DAY;

pub const DATE: &str = r"[0-9]{4}(?:년|[-./]) ?[0-9]{1,2}(?:월|[-./]) ?[0-9]{1,2}[일.]?";
pub const CLOCK: &str =
    r"(?:(?:오전|오후|AM|PM) ?)?[0-2]?[0-9]:[0-5][0-9](?::[0-9]{2})?(?: ?[AP]M)?";

fn numbers(text: &str) -> impl Iterator<Item = i64> {
    text.split(|c: char| !c.is_ascii_digit())
        .filter_map(|digits| digits.parse().ok())
}

/// The start of the first date in `text`, in minutes from a fixed day.
pub fn midnight(text: &str) -> Option<i64> {
    let mut parts = numbers(pattern!("{DATE}").find(text)?.as_str());
    let (year, month, day) = (parts.next()?, parts.next()?, parts.next()?);
    let date = Date::new(
        year.try_into().ok()?,
        month.try_into().ok()?,
        day.try_into().ok()?,
    )
    .ok()?;
    Some(date.duration_since(Date::ZERO).as_mins())
}

/// The first time of day in `text`, in minutes from midnight.
pub fn time_of_day(text: &str) -> Option<i64> {
    let clock = pattern!("{CLOCK}").find(text)?.as_str();
    let mut parts = numbers(clock);
    let hour = match parts.next()? {
        hour if clock.contains("오후") || clock.contains("PM") => hour % 12 + 12,
        hour if clock.contains("오전") || clock.contains("AM") => hour % 12,
        hour => hour,
    };
    Some(hour * 60 + parts.next()?)
}

/// A date with or without a time, in minutes from a fixed day.
pub fn minute(text: &str) -> Option<i64> {
    Some(midnight(text)? + time_of_day(text).unwrap_or(0))
}

/// Whether a line is the app's own, about who came or left.
pub fn is_notice(line: &str) -> bool {
    line.contains("니다") && pattern!(
        r"(?x) (?: 님이\ (?:들어왔|나갔) | 님을\ (?:초대했|내보냈|초대하였) | 님이\ 부?방장(?:이\ 되었|에서\ 해제되었) ) 습니다
            (?: \.? | \.\ ?(?:운영정책|타인|채팅방으로\ 초대).* ) $
        | ^ (?: 채팅방\ 관리자가\ 메시지를\ 가렸습니다 | 메시지가\ 삭제되었습니다 ) \.? $"
    )
    .is_match(line)
}

fn is_placeholder(text: &str) -> bool {
    pattern!(
        r"(?x) ^ (?: 사진(?:\ [0-9]+장)? | 동영상 | 이모티콘 | 음성\ ?메시지 | 삭제된\ 메시지입니다\.?
            | <(?:사진|동영상)\ 읽지\ 않음> | (?:파일|연락처|지도|샵검색):\ .* | [0-9a-f]{{32,}}\.[a-z0-9]{{3,4}}
            | (?:보이스톡|페이스톡)\ (?:해요|취소|부재중|응답\ ?없음|[0-9:]+)\.? )? $"
    )
    .is_match(text)
}

pub struct Room {
    current: Conversation,
    last_minute: i64,
}

impl Room {
    pub fn new() -> Self {
        Self {
            current: Conversation::new(Labels::Names),
            last_minute: 0,
        }
    }

    /// Takes a message whose text is normalised.
    pub fn say(
        &mut self,
        minute: i64,
        speaker: &str,
        text: &str,
        out: &mut dyn Collector,
    ) -> Result<()> {
        let text = text.replace("(이모티콘)", " ");
        if is_placeholder(text.trim()) {
            out.skip(Skip::Placeholder);
            self.add_bystander(speaker);
            return Ok(());
        }
        let gap = (minute - self.last_minute).abs();
        if self.current.is_full() || gap >= SILENCE && gap > self.longest_wait(speaker) {
            self.finish(out)?;
        }
        self.last_minute = minute;
        self.current.began.get_or_insert(minute);
        self.current.push(speaker, &text);
        Ok(())
    }

    /// How late a message from `speaker` can be, and still answer the turn before it.
    fn longest_wait(&self, speaker: &str) -> i64 {
        let messages = &self.current.messages;
        let (Some(first), Some(last)) = (messages.first(), messages.last()) else {
            return 0;
        };
        if last.speaker == speaker {
            return 0;
        }
        let turn = || {
            messages
                .iter()
                .rev()
                .take_while(|message| message.speaker == last.speaker)
        };
        let question = pattern!(
            r"[?？]|(?:나요|까요|[은인한건신]가요|니까|는지요|주세요|문의\S*|궁금\S*)[\s.!~ㅠㅜ]*$"
        );
        let farewell = pattern!(r"감사|고맙|고마|수고|알겠|잘 ?자|안녕히|^[네넵넹응ㅇㅋㅎ\s.!~]+$");
        if turn().any(|message| question.is_match(&message.text)) {
            OVER_A_WEEKEND
        } else if turn().count() == messages.len()
            || first.speaker == last.speaker && !farewell.is_match(&last.text)
        {
            NEXT_DAY
        } else {
            0
        }
    }

    pub fn notice(&mut self, text: &str, out: &mut dyn Collector) {
        out.skip(Skip::Notice);
        for name in pattern!(r"([^\s,][^,]*?) ?님[이을과,]").captures_iter(text) {
            self.add_bystander(&name[1]);
        }
    }

    fn add_bystander(&mut self, name: &str) {
        self.current
            .bystanders
            .push(crate::dialogue::normalise(name));
    }

    pub fn set_style(&mut self, style: Option<String>) {
        self.current.style = self.current.style.take().or(style);
    }

    pub fn finish(&mut self, out: &mut dyn Collector) -> Result<()> {
        self.current.finish(out)
    }
}
