//! History → reference → prompt → reply. The server, `chat`, `eval` and `train` all ask this.

mod caller;
mod choice;
mod crisis;
mod faithful;
mod options;
mod retriever;
mod worker;

use crate::{dialogue::History, engine::Finish, model::Runtime, retrieval::IndexKind};
use anyhow::{Result, anyhow};
use caller::Caller;
pub use caller::{Event, Events};
pub use crisis::Crisis;
pub use options::{OPTION_RANGES, Options};
pub use retriever::{IndexChoice, Retriever};
use serde::Serialize;
use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
        mpsc,
    },
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use utoipa::ToSchema;

pub const FALLBACK: &str = "죄송해요, 잘 이해하지 못했어요. 다시 한번 말씀해 주시겠어요?";
/// It does not say that anyone has been told, as nobody has.
pub const HANDOFF: &str = "이 문의는 담당자의 확인이 필요해요. 저는 자동 응답 챗봇이라 직접 확인하거나 처리할 수 없으니, 고객센터로 문의해 주세요.";

#[derive(Clone)]
pub struct BotSettings {
    /// A folder, a TorchScript file, a hub id or `starter`.
    pub model: String,
    pub index: IndexChoice,
    pub min_score: Option<f32>,
    /// Said when the bot has nothing else that it may say.
    pub fallback: String,
    pub handoff: String,
    /// The user's word that anyone may hear any reply of a model or index that was not screened.
    pub public: bool,
    pub runtime: Runtime,
    pub drafting: bool,
}

impl BotSettings {
    pub fn new(model: &str, index: IndexChoice, runtime: Runtime) -> Self {
        Self {
            model: model.into(),
            index,
            min_score: None,
            fallback: FALLBACK.into(),
            handoff: HANDOFF.into(),
            public: false,
            runtime,
            drafting: true,
        }
    }
}

#[derive(Clone, Debug, Default)]
pub enum ReferenceMode {
    #[default]
    Retrieve,
    NoReference,
    /// Normalised text.
    Reference(String),
}

#[derive(Clone, Debug)]
pub struct Request {
    pub history: History,
    pub style: Option<String>,
    pub reference_mode: ReferenceMode,
    pub options: Options,
    /// Whether the reply also comes in pieces, as it is written.
    pub stream: bool,
}

impl Request {
    pub fn new(history: History) -> Self {
        Self {
            history,
            style: None,
            reference_mode: ReferenceMode::Retrieve,
            options: Options::default(),
            stream: false,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Reference {
    pub text: String,
    /// None if the request gave it.
    pub score: Option<f32>,
    /// The turns that it followed in the corpus.
    pub context: Vec<String>,
    pub kind: IndexKind,
    /// Staff answered the context with a deed, so there is no text to go by.
    pub needs_staff: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Source {
    Generated,
    Faq,
    Fallback,
}

#[derive(Clone, Debug)]
pub struct Reply {
    pub text: String,
    pub source: Source,
    /// A person should take over.
    pub handoff: bool,
    /// The FAQ's question that was matched; one on each line if the message asked several.
    pub question: Option<String>,
    /// The FAQ's questions that are offered. `text` ends with them, one on each line.
    pub suggestions: Vec<String>,
    pub reference: Option<Reference>,
    /// What the generator was given, if anything, before any cut to fit the model.
    pub prompt: Option<String>,
    pub finish: Finish,
    pub prompt_tokens: usize,
    pub reply_tokens: usize,
    pub retrieving: Duration,
    pub queueing: Duration,
    pub generating: Duration,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{field}: {reason}")]
    Invalid { field: &'static str, reason: String },
    #[error("{0:#}")]
    Failed(anyhow::Error),
    #[error("the engine has stopped")]
    Stopped,
}

/// What is being served.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Info {
    pub engine: String,
    pub threads: usize,
    pub history_turns: usize,
    /// The model's and the indexes'.
    pub styles: Vec<String>,
    pub max_prompt_tokens: usize,
    #[schema(value_type = Object)]
    pub decoding: crate::model::Decoding,
    pub indexes: Vec<IndexInfo>,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct IndexInfo {
    pub contexts: usize,
    pub embedder: String,
    pub faq: bool,
    pub retrieval: &'static str,
    pub min_score: f32,
}

/// A request on its way to the worker.
struct Call {
    request: Request,
    job: options::Resolved,
    caller: Caller,
    sent: Instant,
}

/// A handle on the one thread that owns the models. Dropping it ends that thread.
pub struct Bot {
    pub info: Info,
    running: Arc<AtomicUsize>,
    calls: Option<mpsc::Sender<Call>>,
    worker: Option<JoinHandle<()>>,
}

impl Bot {
    /// Loads the models, and returns once they can answer.
    pub fn start(settings: BotSettings) -> Result<Self> {
        let ((calls, inbox), (loaded, loading)) = (mpsc::channel(), mpsc::channel());
        let running = Arc::new(AtomicUsize::new(0));
        let counter = running.clone();
        let worker = thread::Builder::new()
            .name("engine".into())
            .spawn(move || match worker::Worker::load(settings) {
                Ok(worker) => {
                    // Loading has freed far more than serving will ask for again.
                    mimalloc::collect(true);
                    _ = loaded.send(Ok(worker.info.clone()));
                    worker.run(&inbox, &counter);
                    mimalloc::collect(true);
                }
                Err(error) => _ = loaded.send(Err(error)),
            })?;
        let info = loading
            .recv()
            .map_err(|_| anyhow!("loading the models failed"))??;
        Ok(Self {
            info,
            running,
            calls: Some(calls),
            worker: Some(worker),
        })
    }

    pub fn is_running(&self) -> bool {
        self.worker
            .as_ref()
            .is_some_and(|worker| !worker.is_finished())
    }

    /// How many replies are being generated.
    pub fn running_requests(&self) -> usize {
        self.running.load(Ordering::Relaxed)
    }

    pub fn submit(&self, request: Request) -> Result<Events, Error> {
        if let Some(style) = request
            .style
            .as_ref()
            .filter(|style| !self.info.styles.contains(style))
        {
            let reason = format!(
                "{style:?} is not one of the styles here, {:?}",
                self.info.styles
            );
            return Err(Error::Invalid {
                field: "style",
                reason,
            });
        }
        let (job, (caller, answer)) = (
            request.options.resolve(&self.info)?,
            Caller::new(request.stream),
        );
        let call = Call {
            request,
            job,
            caller,
            sent: Instant::now(),
        };
        self.calls
            .as_ref()
            .and_then(|calls| calls.send(call).ok())
            .ok_or(Error::Stopped)?;
        Ok(answer)
    }

    /// Sends all the requests, which are batched, and waits for each reply in turn.
    pub fn replies(
        &self,
        requests: impl IntoIterator<Item = Request>,
    ) -> impl Iterator<Item = Result<Reply, Error>> {
        let answers: Vec<_> = requests
            .into_iter()
            .map(|request| self.submit(request))
            .collect();
        answers.into_iter().map(|events| {
            let mut events = events?;
            loop {
                if let Event::Done(reply) = events.blocking_recv().ok_or(Error::Stopped)?? {
                    return Ok(*reply);
                }
            }
        })
    }
}

impl Drop for Bot {
    /// Waits for the worker, so that libtorch is not torn down under it when the process ends.
    fn drop(&mut self) {
        self.calls = None;
        _ = self.worker.take().map(JoinHandle::join);
    }
}
