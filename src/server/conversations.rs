//! The last turns of conversations whose callers send no history: in memory, or in Redis.

use super::ServerSettings;
use crate::dialogue::{Turn, window};
use anyhow::{Result, anyhow};
use moka::{policy::EvictionPolicy, sync::Cache};
use redis::aio::{ConnectionManager, ConnectionManagerConfig};
use std::{sync::Arc, time::Duration};

/// As many as any model or index can look at.
const TURNS: usize = 16;
const MEMORY_BYTES: u64 = 64 << 20;
const REDIS_TIMEOUT: Duration = Duration::from_millis(400);

/// The prefixes keep a caller of `/reply` from naming a KakaoTalk user's conversation.
pub struct Key(String);

impl Key {
    pub fn of_caller(id: &str) -> Self {
        Self(format!("malbeot:conversation:{id}"))
    }

    pub fn of_kakao(bot: &str, user: &str) -> Self {
        Self(format!("malbeot:kakao:{}:{bot}:{user}", bot.len()))
    }
}

pub enum Conversations {
    Memory(Cache<String, Arc<[Turn]>>),
    /// A list of turns in JSON for each, and the seconds for which it is kept.
    Redis(ConnectionManager, i64),
}

impl Conversations {
    /// Redis need not be up yet.
    pub fn new(settings: &ServerSettings) -> Result<Self> {
        if settings.conversations == "memory" {
            let weigh = |key: &String, turns: &Arc<[Turn]>| {
                (256 + key.len() + turns.iter().map(|turn| 64 + turn.text.len()).sum::<usize>())
                    as u32
            };
            let cache = Cache::builder()
                .max_capacity(MEMORY_BYTES)
                .weigher(weigh)
                .eviction_policy(EvictionPolicy::lru());
            return Ok(Self::Memory(
                cache
                    .time_to_live(Duration::from_secs(settings.conversation_ttl.into()))
                    .build(),
            ));
        }
        let client = redis::Client::open(&*settings.conversations).map_err(|error| {
            anyhow!("--conversations takes `memory` or a redis:// address ({error})")
        })?;
        let config = ConnectionManagerConfig::new()
            .set_number_of_retries(0)
            .set_connection_timeout(Some(REDIS_TIMEOUT))
            .set_response_timeout(Some(REDIS_TIMEOUT));
        Ok(Self::Redis(
            ConnectionManager::new_lazy_with_config(client, config)?,
            settings.conversation_ttl.into(),
        ))
    }

    pub async fn read(&self, Key(key): &Key) -> Result<Vec<Turn>> {
        match self {
            Self::Memory(cache) => Ok(cache.get(key).unwrap_or_default().to_vec()),
            Self::Redis(redis, _) => {
                let read = async || {
                    redis::cmd("LRANGE")
                        .arg(key)
                        .arg(0)
                        .arg(-1)
                        .query_async::<Vec<String>>(&mut redis.clone())
                        .await
                };
                // A connection that Redis has closed is found out, and opened again, only by using it.
                let turns = match read().await {
                    Err(error) if !error.is_timeout() => read().await,
                    outcome => outcome,
                };
                turns?
                    .iter()
                    .map(|turn| Ok(serde_json::from_str(turn)?))
                    .collect()
            }
        }
    }

    /// In one step, so that of two requests at once neither loses its turns.
    pub async fn append(&self, Key(key): &Key, turns: &[Turn]) -> Result<()> {
        let turns = window(turns, TURNS);
        match self {
            Self::Memory(cache) => {
                cache.entry_by_ref(key).and_upsert_with(|kept| {
                    let kept = kept.map(|kept| kept.into_value()).unwrap_or_default();
                    window(&[&kept, turns].concat(), TURNS).into()
                });
            }
            Self::Redis(redis, seconds) => {
                let turns = turns
                    .iter()
                    .map(serde_json::to_string)
                    .collect::<Result<Vec<_>, _>>()?;
                let mut commands = redis::pipe();
                commands
                    .atomic()
                    .rpush(key, turns)
                    .ltrim(key, -(TURNS as isize), -1)
                    .expire(key, *seconds);
                commands.exec_async(&mut redis.clone()).await?;
            }
        }
        Ok(())
    }

    /// Frees the conversations that have expired.
    pub fn tidy(&self) {
        if let Self::Memory(cache) = self {
            cache.run_pending_tasks();
        }
    }
}
