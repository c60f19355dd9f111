//! Recognises a table's header row.

use super::Format;
use crate::{
    corpus::{listed, sentences::SentenceRow},
    dialogue::normalise,
};

// Each list is in order of preference, for a table that has several of its names.
pub const QUESTION: &str =
    "question q 질문 questions 질문내용 문의내용 문의 질의 query prompt user 고객 사용자";
pub const ANSWER: &str = "answer a 답변 answers 답변내용 대답 응답 답 response reply completion assistant agent bot 상담원 상담사 챗봇";
const THREAD: &str = "dialogueid dialogid conversationid convid sessionid chatid threadid ticketid roomid \
    대화id 대화아이디 대화번호 상담id 상담번호 세션id dialogue dialog conversation session 대화 세션 id";
const SPEAKER: &str = "speaker 화자 발화자 role 역할 sender 보낸사람 발신자 speakerid author 작성자 from user name 이름 사용자";
const TEXT: &str = "text utterance message content 발화 발화문 발화내용 메시지 메세지 대화내용 내용 텍스트 문장 sentence";
const TIME: &str = "datetime timestamp date 일시 날짜 time 시간";
const CUSTOMER: &str = "customerid userid memberid 고객id 고객번호 고객아이디 회원id 회원번호 회원아이디 customername 고객명 고객이름 customer";
const STYLE: &str = "style 스타일 말투";

pub const ADVICE: &str = "A table needs the columns question and answer (or Q and A, 질문 and 답변), \
    or dialogue_id, speaker and text. For a table with no header, give --format pairs or turns";

/// Where a table keeps what.
#[derive(Clone, Copy)]
pub enum Layout {
    Pairs {
        question: usize,
        answer: usize,
    },
    Turns {
        thread: Option<usize>,
        speaker: usize,
        text: usize,
    },
    /// Messages with times and no dialogue ids, as KakaoTalk for macOS writes them.
    Timed {
        time: usize,
        speaker: usize,
        text: usize,
    },
    /// Rows for an embedder, whose columns go by name.
    Sentences,
}

pub struct Columns {
    pub layout: Layout,
    pub style: Option<usize>,
    pub customer: Option<usize>,
    /// Empty for a table with no header.
    pub header: Vec<String>,
}

/// A column's name, whatever its case, spacing and punctuation.
fn key(name: &str) -> String {
    let name = normalise(name).to_lowercase();
    name.chars().filter(|c| c.is_alphanumeric()).collect()
}

/// Which of `names` is the first of `list` to occur.
pub fn position<'a>(names: impl IntoIterator<Item = &'a String>, list: &str) -> Option<usize> {
    let keys: Vec<_> = names.into_iter().map(|name| key(name)).collect();
    list.split_ascii_whitespace()
        .find_map(|wanted| keys.iter().position(|key| key == wanted))
}

impl Columns {
    /// `None` unless `row` is a header, and that of `format` if one is given.
    pub fn recognise(row: &[String], format: Option<Format>) -> Option<Self> {
        let find = |list: &str| position(row, list);
        let sentences =
            || SentenceRow::fits(|name| find(name).is_some()).then_some(Layout::Sentences);
        let pairs = || {
            Some(Layout::Pairs {
                question: find(QUESTION)?,
                answer: find(ANSWER)?,
            })
        };
        let turns = || {
            let (speaker, text) = (find(SPEAKER)?, find(TEXT)?);
            Some(match (find(THREAD), find(TIME)) {
                (None, Some(time)) => Layout::Timed {
                    time,
                    speaker,
                    text,
                },
                (thread, _) => Layout::Turns {
                    thread,
                    speaker,
                    text,
                },
            })
        };
        let layout = match format {
            None => pairs().or_else(turns).or_else(sentences),
            Some(Format::Pairs) => pairs(),
            Some(Format::Turns | Format::Kakao) => turns(),
            Some(_) => None,
        }?;
        Some(Self {
            layout,
            style: find(STYLE),
            customer: find(CUSTOMER),
            header: row.to_vec(),
        })
    }

    /// The columns in their documented order.
    pub fn positional(format: Option<Format>) -> Self {
        let layout = match format {
            Some(Format::Turns) => Layout::Turns {
                thread: Some(0),
                speaker: 1,
                text: 2,
            },
            _ => Layout::Pairs {
                question: 0,
                answer: 1,
            },
        };
        Self {
            layout,
            style: None,
            customer: None,
            header: Vec::new(),
        }
    }

    /// The name of a column that we read and that the header has twice.
    pub fn repeated(&self) -> Option<&str> {
        let mut seen = std::collections::HashSet::new();
        let lists = match self.layout {
            Layout::Pairs { .. } => [QUESTION, ANSWER],
            _ => [SPEAKER, TEXT],
        };
        let read = |name: &&String| lists.iter().any(|list| listed(list, &key(name)));
        self.header
            .iter()
            .filter(read)
            .find(|name| !seen.insert(key(name)))
            .map(String::as_str)
    }
}
