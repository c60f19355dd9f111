//! A generator's architecture, as its `config.json` gives it.

use super::{
    bart::{self, Bart},
    rnn::{self, Rnn},
};
use crate::model::{
    backend::{Dropout, Network, Recurrent, Torch, Weights},
    generator::Generator,
};
use anyhow::{Result, bail};

#[derive(Clone, Debug)]
pub enum GeneratorConfig {
    Bart(bart::Config),
    Rnn(rnn::Config),
}

impl GeneratorConfig {
    pub fn bart(&self) -> Result<&bart::Config> {
        match self {
            Self::Bart(config) => Ok(config),
            Self::Rnn(_) => bail!("only a BART goes with TorchScript"),
        }
    }

    pub fn vocabulary(&self) -> usize {
        match self {
            Self::Bart(config) => config.vocab_size,
            Self::Rnn(config) => config.vocab_size,
        }
    }

    /// Of a prompt, and of a reply with its start token.
    pub fn max_tokens(&self) -> usize {
        match self {
            Self::Bart(config) => config.max_position_embeddings,
            Self::Rnn(config) => config.max_position_embeddings,
        }
    }

    pub fn dropout(&self) -> Dropout {
        match self {
            Self::Bart(config) => config.dropout(),
            Self::Rnn(config) => Dropout {
                hidden: config.dropout,
                ..Dropout::default()
            },
        }
    }

    pub fn generator(
        &self,
        backend: impl Recurrent,
        weights: &Weights,
    ) -> Result<Box<dyn Generator>> {
        Ok(match self {
            Self::Bart(config) => Box::new(Bart::load(backend, config, weights)?),
            Self::Rnn(config) => Box::new(Rnn::load(backend, config, weights)?),
        })
    }

    pub fn network(&self, torch: Torch, weights: &Weights) -> Result<Box<dyn Network>> {
        Ok(match self {
            Self::Bart(config) => Box::new(Bart::load(torch, config, weights)?),
            Self::Rnn(config) => Box::new(Rnn::load(torch, config, weights)?),
        })
    }
}
