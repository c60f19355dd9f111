//! Decides who the agent is, and says who spoke when that cannot be decided.

use super::{ReadOptions, conversation::Conversation, listed, pattern};
use crate::dialogue::{Role, normalise};
use anyhow::{Result, bail};
use std::collections::HashMap;

const USERS: &str = "user human customer client 사용자 유저 고객 고객님 손님 질문자";
const AGENTS: &str = "assistant agent gpt chatgpt bot chatbot model 상담원 상담사 챗봇 봇 답변자";
const SYSTEM: &str = "system developer tool function function_call observation 시스템";
const MOST_LISTED: usize = 20;

/// The role that a label such as `human` or `상담원` stands for.
pub fn role(label: &str) -> Option<Role> {
    let label = label.to_lowercase();
    let roles = [(USERS, Role::User), (AGENTS, Role::Agent)];
    roles
        .into_iter()
        .find(|(list, _)| listed(list, &label))
        .map(|(_, role)| role)
}

pub fn is_system(label: &str) -> bool {
    listed(SYSTEM, &label.to_lowercase())
}

/// Stands for a customer's name or id. It is the same in every file, and too short to be traced back
/// to one name. Two people who share one only count as fewer.
pub fn pseudonym(customer: &str) -> String {
    match pattern!("^c-[0-9a-f]{{5}}$").is_match(customer) {
        true => customer.into(),
        false => format!(
            "c-{:05x}",
            xxhash_rust::xxh3::xxh3_64(normalise(customer).as_bytes()) >> 44
        ),
    }
}

/// How the speakers of one conversation get their roles.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RoleSource {
    /// Their labels are roles.
    Labelled,
    /// `--agent` names the agents.
    Named,
    /// Roles change with each change of speaker, and the dialogue is kept both ways round.
    Everyone,
    /// Whoever opens is the user.
    Preview,
}

/// The flags, and the speakers met so far.
pub struct Speakers<'a> {
    options: &'a ReadOptions,
    agents: Vec<String>,
    messages: HashMap<String, u64>,
}

impl<'a> Speakers<'a> {
    pub fn new(options: &'a ReadOptions) -> Self {
        let agents = options.agent.iter().map(|name| normalise(name)).collect();
        Self {
            options,
            agents,
            messages: HashMap::new(),
        }
    }

    pub fn count(&mut self, conversation: &Conversation) {
        for message in &conversation.messages {
            *self.messages.entry(message.speaker.clone()).or_default() += 1;
        }
    }

    fn is_agent(&self, speaker: &str) -> bool {
        self.agents.iter().any(|agent| agent == speaker)
    }

    /// Whether a message is neither side's. Some tables call their agent `system`.
    pub fn is_system(&self, speaker: &str) -> bool {
        is_system(speaker) && !self.is_agent(speaker)
    }

    /// `None` if the conversation has no roles and no flag gives them.
    pub fn role_source(&self, conversation: &Conversation) -> Option<RoleSource> {
        let mut speakers = conversation.messages.iter().map(|message| &message.speaker);
        if speakers.clone().any(|speaker| self.is_agent(speaker)) {
            Some(RoleSource::Named)
        } else if speakers.all(|speaker| role(speaker).is_some() || is_system(speaker)) {
            Some(RoleSource::Labelled)
        } else if !self.agents.is_empty() {
            Some(RoleSource::Named)
        } else if self.options.all_speakers {
            Some(RoleSource::Everyone)
        } else {
            self.options.preview.then_some(RoleSource::Preview)
        }
    }

    /// The role of each message, given who sent it.
    pub fn roles(&self, role_source: RoleSource, speakers: &[&str]) -> Vec<Role> {
        let mut agent = false;
        let roles = speakers.iter().enumerate().map(|(at, &speaker)| {
            agent = match role_source {
                RoleSource::Labelled => role(speaker) == Some(Role::Agent),
                RoleSource::Named => self.is_agent(speaker),
                RoleSource::Everyone => agent ^ (at > 0 && speakers[at - 1] != speaker),
                RoleSource::Preview => speaker != speakers[0],
            };
            if agent { Role::Agent } else { Role::User }
        });
        roles.collect()
    }

    pub fn no_roles(&self) -> anyhow::Error {
        anyhow::anyhow!(
            "the logs do not say who the agent is. Give --agent NAME for each speaker whom the bot \
             should learn from, or --all-speakers. Speakers found: {}",
            self.list()
        )
    }

    /// Fails if an `--agent` is none of the speakers.
    pub fn check_agents(&self) -> Result<()> {
        match self
            .agents
            .iter()
            .find(|agent| !self.messages.contains_key(*agent))
        {
            Some(agent) if !self.messages.is_empty() => {
                bail!(
                    "--agent {agent:?} matches nobody. Speakers found: {}",
                    self.list()
                )
            }
            _ => Ok(()),
        }
    }

    /// The most talkative speakers, each with a count of messages.
    fn list(&self) -> String {
        let mut speakers: Vec<_> = self.messages.iter().collect();
        speakers.sort_by_key(|&(name, &count)| (std::cmp::Reverse(count), name));
        let shown = speakers.iter().take(MOST_LISTED);
        let mut shown: Vec<_> = shown
            .map(|(name, count)| format!("{name:?} ({count})"))
            .collect();
        if speakers.len() > MOST_LISTED {
            shown.push(format!("and {} more", speakers.len() - MOST_LISTED));
        }
        shown.join(", ")
    }
}
