//! The paper's prompt: `<user> … <agent> … <user> … <refer> …`.

use super::{Role, Turn};

pub const USER: &str = "<user>";
pub const AGENT: &str = "<agent>";
pub const REFER: &str = "<refer>";
pub const EMPTY: &str = "<empty>";
/// Opens the prompt of a model that was trained on styles.
pub const STYLE: &str = "<style>";

/// The token that the decoder starts from for a model's style of this number. A name in the prompt
/// is too faint a signal by itself.
pub fn style_start(number: usize) -> String {
    format!("<style{number}>")
}

/// The paper's four markers, which every generator's tokenizer must have.
pub const MARKERS: [&str; 4] = [USER, AGENT, REFER, EMPTY];

/// All that the generator is told.
#[derive(Clone, Copy, Debug)]
pub struct Prompt<'a> {
    pub style: Option<&'a str>,
    pub history: &'a [Turn],
    pub reference: Option<&'a str>,
}

impl Prompt<'_> {
    /// The prompt as one string, with `escape` before each marker. The tokenizer uses that to tell
    /// our markers from a user's text that spells one.
    pub fn render(&self, escape: &str) -> String {
        let style = self.style.map(|style| format!("{escape}{STYLE} {style} "));
        let mut out = style.unwrap_or_default();
        for turn in self.history {
            let marker = match turn.role {
                Role::User => USER,
                Role::Agent => AGENT,
            };
            out.extend([escape, marker, " ", &turn.text, " "]);
        }
        out.extend([escape, REFER, " "]);
        match self.reference {
            Some(reference) => out.push_str(reference),
            None => out.extend([escape, EMPTY]),
        }
        out
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::dialogue::History;

    #[test]
    fn renders_the_papers_table_2() {
        let texts = [
            "안녕 반가워!",
            "응 안녕 만나서 반가워",
            "오늘 점심 뭐먹었어?",
        ];
        let history = History::alternating(&texts).unwrap();
        let render = |reference| {
            let history = history.turns();
            Prompt {
                style: None,
                history,
                reference,
            }
            .render("")
        };
        let turns = "<user> 안녕 반가워! <agent> 응 안녕 만나서 반가워 <user> 오늘 점심 뭐먹었어?";
        assert_eq!(render(None), format!("{turns} <refer> <empty>"));
        assert_eq!(
            render(Some("응, 나는 김치찌개 먹었어!")),
            format!("{turns} <refer> 응, 나는 김치찌개 먹었어!")
        );
    }
}
