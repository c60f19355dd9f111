//! A KakaoTalk channel's skill (Kakao i Open Builder, response version 2.0).
//!
//! Kakao shows its user nothing useful for an error, or after five seconds, so every sound payload
//! gets a line in time. A payload's `callbackUrl` is never read.

use super::{
    Service,
    body::{self, Body},
    conversations::Key,
    error::{ApiError, ErrorBody},
};
use crate::{bot::Request, dialogue::History};
use axum::{Json, extract::State};
use serde::{Deserialize, Serialize};
use std::{sync::Arc, time::Duration};
use tokio::time::Instant;
use utoipa::ToSchema;

/// Leaves time to keep the turns, and for the network.
const DEADLINE: Duration = Duration::from_millis(3800);
/// Kakao's limits on a response.
const BUBBLES: usize = 3;
const BUBBLE_CHARS: usize = 1000;
const LABEL_CHARS: usize = 14;
const ID_BYTES: usize = 256;

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct SkillPayload {
    user_request: UserRequest,
    bot: Option<Party>,
}

#[derive(Deserialize, ToSchema)]
struct UserRequest {
    utterance: String,
    user: Option<Party>,
}

#[derive(Deserialize, ToSchema)]
struct Party {
    id: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct SkillResponse {
    version: &'static str,
    template: Template,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct Template {
    outputs: Vec<Output>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    quick_replies: Vec<QuickReply>,
}

/// A button that sends its message.
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct QuickReply {
    label: String,
    action: &'static str,
    message_text: String,
}

impl QuickReply {
    fn asking(question: String) -> Self {
        let label = match question.chars().nth(LABEL_CHARS) {
            Some(_) => question
                .chars()
                .take(LABEL_CHARS - 1)
                .chain(['…'])
                .collect(),
            None => question.clone(),
        };
        Self {
            label,
            action: "message",
            message_text: question,
        }
    }
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
enum Output {
    SimpleText { text: String },
}

impl SkillPayload {
    /// Without a user's id there is no history, since all such users would share one.
    fn key(&self) -> Option<Key> {
        let [bot, user] = [&self.bot, &self.user_request.user].map(|party| {
            party
                .as_ref()
                .and_then(|party| party.id.as_deref())
                .unwrap_or_default()
        });
        (!user.is_empty() && bot.len() + user.len() <= 2 * ID_BYTES)
            .then(|| Key::of_kakao(bot, user))
    }

    /// The text to show, and the questions to suggest.
    async fn answer(&self, service: &Arc<Service>) -> Result<(String, Vec<String>), ApiError> {
        let Ok(history) = body::history("utterance", 1, || {
            History::alternating(&[&self.user_request.utterance])
        }) else {
            return Ok((service.bot_settings.fallback.clone(), Vec::new()));
        };
        let (mut admitted, mut request) = (service.admit()?, Request::new(history));
        admitted.deadline = admitted.deadline.min(Instant::now() + DEADLINE);
        if let Some(key) = self.key() {
            // A reply to the last turn alone is better than none.
            _ = admitted.load_history(key, &mut request).await;
        }
        let message = request.history.message().to_owned();
        let reply = admitted.ask(request)?.reply().await?;
        let text = match reply.question.filter(|question| *question != message) {
            Some(question) => format!("Q. {question}\n\n{}", reply.text),
            None => reply.text,
        };
        Ok((text, reply.suggestions))
    }
}

/// Cuts a long text at line ends or spaces. What does not fit the last bubble gives way to `…`.
fn bubbles(mut text: &str) -> Vec<String> {
    let mut bubbles = Vec::new();
    while text.chars().nth(BUBBLE_CHARS).is_some() {
        let room: String = text.chars().take(BUBBLE_CHARS - 1).collect();
        if bubbles.len() + 1 == BUBBLES {
            bubbles.push(room + "…");
            return bubbles;
        }
        let late = |gap| room.rfind(gap).filter(|&at| at > room.len() / 2);
        let end = late('\n').or(late(' ')).unwrap_or(room.len());
        bubbles.push(text[..end].into());
        text = text[end..].trim_start();
    }
    bubbles.push(text.into());
    bubbles
}

/// A KakaoTalk channel's skill.
#[utoipa::path(post, path = "/kakao", request_body = SkillPayload, responses((status = 200, body = SkillResponse), (status = "default", body = ErrorBody)))]
pub async fn skill(
    State(service): State<Arc<Service>>,
    body: Body,
) -> Result<Json<SkillResponse>, ApiError> {
    let answer = body
        .parse::<SkillPayload>()?
        .answer(&service)
        .await
        .inspect_err(ApiError::count);
    let (text, suggestions) =
        answer.unwrap_or_else(|_| (service.settings.busy.clone(), Vec::new()));
    let outputs = bubbles(&text)
        .into_iter()
        .map(|text| Output::SimpleText { text })
        .collect();
    Ok(Json(SkillResponse {
        version: "2.0",
        template: Template {
            outputs,
            quick_replies: suggestions.into_iter().map(QuickReply::asking).collect(),
        },
    }))
}

#[cfg(test)]
mod tests {
    use super::bubbles;

    #[test]
    fn a_long_answer_is_cut_at_line_ends_within_kakaos_limits() {
        let (line, full) = ("가 ".repeat(349) + "끝", "가".repeat(1000));
        assert_eq!(bubbles(&full), [&*full]);
        assert_eq!(bubbles(&format!("{line}\n{line}")), [&*line, &line]);
        let cut = bubbles(&full.repeat(4));
        assert!(
            cut.len() == 3
                && cut[2].ends_with('…')
                && cut.iter().all(|bubble| bubble.chars().count() <= 1000)
        );
    }
}
