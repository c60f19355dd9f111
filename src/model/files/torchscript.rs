//! Generators that come as TorchScript: `forward(input_ids, attention_mask, decoder_input_ids)`.

use super::archive::Archive;
use crate::{
    kernels::Matrix,
    model::{
        backend::{Network, Torch, Weights, tensors},
        generator::{Feed, Generator, State},
        nets::bart::{self, Bart, Config},
    },
    storage,
};
use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use tch::{CModule, Device, IValue, Kind, Tensor};

/// The extra file in which `malbeot export` says what its constants are.
pub const CONSTANTS: &str = "constants.json";

/// An f32 tensor in the archive: the named parameters, each of `shape`, stacked.
#[derive(Serialize, Deserialize)]
pub struct Constant {
    pub entry: String,
    pub names: Vec<String>,
    pub shape: Vec<usize>,
}

/// The weights of a file that `malbeot export` wrote.
fn constants(archive: &Archive) -> Result<Option<Weights>> {
    let Some(list) = archive.extra_file(CONSTANTS)? else {
        return Ok(None);
    };
    let mut weights = Weights::default();
    for Constant {
        entry,
        names,
        shape,
    } in storage::parse_json::<Vec<_>>(CONSTANTS, &list)?
    {
        let bytes = archive
            .entry(&entry)?
            .with_context(|| format!("it has no {entry}"))?;
        let size = shape
            .iter()
            .fold(size_of::<f32>(), |size, &next| size.saturating_mul(next));
        ensure!(
            size > 0 && size.saturating_mul(names.len()) == bytes.len(),
            "its {entry} has the wrong size"
        );
        for (name, part) in names.iter().zip(bytes.chunks(size)) {
            weights.insert(name, &shape, bytemuck::pod_collect_to_vec(part));
        }
    }
    Ok(Some(weights))
}

/// A graph that is run as it is. It has no cache, so each step reads the whole reply again.
pub struct Graph {
    module: CModule,
    device: Device,
}

/// libtorch's errors go on for pages; the cause is on the last line of the message proper.
fn brief(error: tch::TchError) -> anyhow::Error {
    let text = error.to_string();
    let message = text
        .split("Exception raised from")
        .next()
        .unwrap_or_default();
    anyhow::anyhow!("{}", message.trim().lines().last().unwrap_or_default())
}

impl Graph {
    pub fn load(archive: &Archive, device: Device) -> Result<Self> {
        let mut module = CModule::load_on_device(&archive.path, device).map_err(brief)?;
        // A frozen graph has no training flag to clear.
        _ = module.f_set_eval();
        tch::jit::set_graph_executor_optimize(false);
        Ok(Self { module, device })
    }

    /// `[reply tokens, vocabulary]`
    fn logits(&self, prompt: &[u32], reply: &[u32]) -> Result<Tensor> {
        let row = |ids: &[u32]| {
            let ids: Vec<i64> = ids.iter().map(|&id| id.into()).collect();
            Tensor::from_slice(&ids).unsqueeze(0).to_device(self.device)
        };
        let inputs = [row(prompt), row(prompt).ones_like(), row(reply)].map(IValue::Tensor);
        let output = tch::no_grad(|| self.module.forward_is(&inputs)).map_err(brief);
        let output =
            match output.context("forward(input_ids, attention_mask, decoder_input_ids) fails")? {
                IValue::Tuple(values) => values.into_iter().next(),
                other => Some(other),
            };
        match output {
            Some(IValue::Tensor(logits)) if matches!(logits.size()[..], [1, len, _] if len == reply.len() as i64) => {
                Ok(logits.get(0).to_kind(Kind::Float))
            }
            _ => bail!(
                "forward must return logits of [batch, decoder length, vocabulary], or a tuple that starts with them"
            ),
        }
    }

    /// The graph's parameters, if our BART computes from them what the graph does. If not, the reason.
    pub fn lift(&self, archive: &Archive, config: &Config) -> Result<Result<Weights>> {
        let tokens = |len: usize, step: usize| -> Vec<u32> {
            (1..=len.min(config.max_position_embeddings))
                .map(|at| (at * step % config.vocab_size.max(1)) as u32)
                .collect()
        };
        let (prompt, reply) = (tokens(23, 7919), tokens(11, 104_729));
        let theirs = self.logits(&prompt, &reply)?;
        let vocabulary = theirs.size()[1] as usize;
        ensure!(
            vocabulary == config.vocab_size,
            "it gives {vocabulary} logits, but config.json has {} tokens",
            config.vocab_size
        );
        let constants = constants(archive)?;
        let agree = || {
            let weights = bart::canonical(constants.map_or_else(|| self.parameters(), Ok)?)?;
            let ours = Bart::load(Torch::new(self.device, Kind::Float), config, &weights)?;
            let logits = ours.logits(&[&prompt], &[&reply]);
            let gap = (logits - &theirs).abs().max().double_value(&[]);
            ensure!(
                gap <= 1e-4 * theirs.abs().max().double_value(&[]),
                "its logits differ from BART's by {gap:.2e}"
            );
            Ok(weights)
        };
        Ok(agree())
    }

    fn parameters(&self) -> Result<Weights> {
        let (mut weights, parameters) = (
            Weights::default(),
            self.module.named_parameters().map_err(brief)?,
        );
        ensure!(
            !parameters.is_empty(),
            "it is frozen, and has no named parameters"
        );
        parameters
            .iter()
            .for_each(|(name, tensor)| weights.insert_tensor(name, tensor));
        Ok(weights)
    }
}

#[derive(Clone)]
struct Tokens {
    prompt: Vec<u32>,
    reply: Vec<u32>,
}

impl Generator for Graph {
    fn start(&self, prompts: &[&[u32]]) -> Result<Vec<Box<dyn State>>> {
        Ok(prompts
            .iter()
            .map(|prompt| {
                Box::new(Tokens {
                    prompt: prompt.to_vec(),
                    reply: Vec::new(),
                }) as _
            })
            .collect())
    }

    fn step(&self, feeds: &mut [Feed]) -> Result<Matrix> {
        let logits = feeds.iter_mut().map(|feed| {
            let (position, tokens) = (feed.position, feed.tokens);
            let Tokens { prompt, reply } = feed.state();
            reply.truncate(position);
            reply.extend(tokens);
            Ok(self
                .logits(prompt, reply)?
                .narrow(0, position as i64, tokens.len() as i64))
        });
        Ok(tensors::to_matrix(&Tensor::cat(
            &logits.collect::<Result<Vec<_>>>()?,
            0,
        )))
    }
}
