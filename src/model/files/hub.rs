//! Files from the Hugging Face hub, through its usual cache. A cached file needs no network.

use crate::{progress, storage};
use anyhow::{Context, Result, bail};
use hf_hub::{
    HFClientSync, HFError,
    progress::{DownloadEvent, ProgressEvent, ProgressHandler},
};
use indicatif::ProgressBar;
use std::{fs, path::PathBuf, sync::OnceLock};

pub struct Repository {
    id: String,
    client: HFClientSync,
}

impl Repository {
    pub fn new(id: &str) -> Result<Self> {
        Ok(Self {
            id: id.into(),
            client: HFClientSync::new().context("cannot set up the hub's client")?,
        })
    }

    /// `None` if the repository has no such file.
    pub fn fetch(&self, file: &str) -> Result<Option<PathBuf>> {
        let (owner, name) = hf_hub::split_id(&self.id);
        let repository = self.client.model(owner, name);
        // The hub's cache notes an absent file only if the answer names a commit; a mirror's may not.
        let absent = storage::cache().join("absent").join(&self.id).join(file);
        match repository
            .download_file()
            .filename(file)
            .local_files_only(true)
            .send()
        {
            Ok(path) => return Ok(Some(path)),
            Err(HFError::EntryNotFound { .. }) => return Ok(None),
            Err(_) if absent.exists() => return Ok(None),
            Err(_) => {}
        }
        let download = Download {
            label: format!("downloading {}/{file}", self.id),
            bar: OnceLock::new(),
        };
        match repository
            .download_file()
            .filename(file)
            .progress(download)
            .send()
        {
            Ok(path) => Ok(Some(path)),
            // Every model has a config.json, so its absence means a wrong id, which is not remembered.
            Err(HFError::EntryNotFound { .. }) if file != "config.json" => {
                _ = fs::create_dir_all(&absent);
                Ok(None)
            }
            Err(error @ HFError::Request { .. }) => bail!(
                "cannot reach the hub at {} ({}); check the network or HF_ENDPOINT, or give a local folder",
                self.client_endpoint(),
                anyhow::Error::from(error).root_cause()
            ),
            Err(error) => bail!(
                "it is not a folder here, and the hub does not give its {file} ({error}); check the name, or set HF_TOKEN for a private model"
            ),
        }
    }

    fn client_endpoint(&self) -> String {
        std::env::var("HF_ENDPOINT").unwrap_or_else(|_| "https://huggingface.co".into())
    }
}

struct Download {
    label: String,
    bar: OnceLock<ProgressBar>,
}

impl ProgressHandler for Download {
    fn on_progress(&self, event: &ProgressEvent) {
        let ProgressEvent::Download(event) = event else {
            return;
        };
        let (done, total) = match event {
            DownloadEvent::Progress { files } => files
                .first()
                .map_or((0, 0), |file| (file.bytes_completed, file.total_bytes)),
            DownloadEvent::AggregateProgress {
                bytes_completed,
                total_bytes,
                ..
            } => (*bytes_completed, *total_bytes),
            DownloadEvent::Start { .. } | DownloadEvent::Complete => return,
        };
        if total > 1 << 20 {
            self.bar
                .get_or_init(|| progress::bytes(&self.label, total))
                .set_position(done);
        }
    }
}
