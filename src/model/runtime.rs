//! Where and how precisely the models run.

use super::backend::Torch;
use crate::kernels::{self, Isa};
use anyhow::{Result, bail, ensure};
use tch::{Cuda, Device, Kind};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Precision {
    #[default]
    Auto,
    F32,
    Bf16,
    Int8,
}

#[derive(Clone, Copy, Debug, clap::Args)]
pub struct Runtime {
    /// Number format. Auto serves in int8 on an x86 CPU, and trains in bf16 where the hardware has it
    #[arg(long, env = "MALBEOT_PRECISION", value_enum, default_value_t)]
    pub precision: Precision,
    /// cpu, cuda or cuda:N
    #[arg(long, env = "MALBEOT_DEVICE", value_parser = parse_device, default_value = "cpu")]
    pub device: Device,
    /// Compute threads [default: the cores that the process may use]
    #[arg(long, env = "MALBEOT_THREADS", value_parser = clap::value_parser!(u16).range(1..=1024))]
    pub threads: Option<u16>,
}

pub fn parse_device(name: &str) -> Result<Device> {
    match (name, name.strip_prefix("cuda:").map(str::parse)) {
        ("cpu", _) => Ok(Device::Cpu),
        ("cuda", _) => Ok(Device::Cuda(0)),
        (_, Some(Ok(index))) => Ok(Device::Cuda(index)),
        _ => bail!("use cpu, cuda or cuda:N"),
    }
}

pub(super) enum BackendChoice {
    Int8(Isa),
    Torch(Torch),
}

impl Runtime {
    /// For a model that only helps, and runs as a server would run it whatever `--precision` says.
    pub fn with_auto_precision(&self) -> Self {
        Self {
            precision: Precision::Auto,
            ..*self
        }
    }

    /// Checks the device, and sets the threads. libtorch keeps their number for each calling thread.
    fn enter(&self) -> Result<()> {
        Isa::check_limit()?;
        if let Device::Cuda(index) = self.device {
            let count = Cuda::device_count();
            ensure!(
                (index as i64) < count,
                "--device cuda:{index}: libtorch sees {count} GPUs; it must be a CUDA build (make build TORCH=cuda), with a driver"
            );
        }
        if let Some(threads) = self.threads {
            kernels::set_threads(threads.into());
        }
        tch::set_num_threads(kernels::threads() as i32);
        Ok(())
    }

    /// The back end for inference.
    pub(super) fn choose(&self) -> Result<BackendChoice> {
        self.enter()?;
        let (isa, cpu) = (Isa::best(), self.device == Device::Cpu);
        Ok(match self.precision {
            Precision::Int8 | Precision::Auto if cpu && isa.has_int8() => BackendChoice::Int8(isa),
            Precision::Int8 => {
                bail!("--precision int8 needs --device cpu, on x86 with AVX2 or better")
            }
            Precision::Bf16 => BackendChoice::Torch(Torch::new(self.device, Kind::BFloat16)),
            Precision::Auto | Precision::F32 => {
                BackendChoice::Torch(Torch::new(self.device, Kind::Float))
            }
        })
    }

    /// The back end for training.
    pub fn for_training(&self) -> Result<Torch> {
        self.enter()?;
        let kind = match self.precision {
            Precision::Int8 => {
                bail!("--precision int8 is for serving; train with auto, bf16 or f32")
            }
            Precision::Auto if self.device == Device::Cpu && !Isa::best().has_bf16() => Kind::Float,
            Precision::Auto | Precision::Bf16 => Kind::BFloat16,
            Precision::F32 => Kind::Float,
        };
        Ok(Torch::new(self.device, kind))
    }
}

impl BackendChoice {
    pub fn name(&self) -> String {
        match self {
            Self::Int8(isa) => format!("int8 ({})", isa.name()),
            Self::Torch(Torch {
                kind: Kind::BFloat16,
                ..
            }) => "bf16 (libtorch)".into(),
            Self::Torch(_) => "f32 (libtorch)".into(),
        }
    }
}
