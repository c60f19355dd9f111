//! Which instructions this CPU has, and the dispatch of generic loops to them.

use anyhow::{Result, bail};
use std::sync::LazyLock;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Level {
    Portable,
    Avx2,
    Avx512Vnni,
    Amx,
}

const LEVELS: [(Level, &str); 4] = [
    (Level::Portable, "portable"),
    (Level::Avx2, "avx2"),
    (Level::Avx512Vnni, "avx512-vnni"),
    (Level::Amx, "amx"),
];

/// An instruction set. One that exists is supported by this CPU: the kernels' safety rests on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Isa(Level);

impl Isa {
    /// The best that the CPU has and `MALBEOT_MAX_ISA` allows.
    pub fn best() -> Self {
        static BEST: LazyLock<Isa> = LazyLock::new(|| {
            let limit = limit().unwrap_or(Level::Amx);
            let allowed = Isa::supported().filter(|isa| isa.0 <= limit);
            allowed.last().unwrap_or(Isa(Level::Portable))
        });
        *BEST
    }

    /// Refuses a misspelt `MALBEOT_MAX_ISA`, which [`Isa::best`] would pass over.
    pub fn check_limit() -> Result<()> {
        limit().map(drop)
    }

    /// Every instruction set of this CPU, worst first.
    pub fn supported() -> impl Iterator<Item = Self> {
        let levels = LEVELS.into_iter().map(|(level, _)| level);
        levels.take_while(|&level| detected(level)).map(Self)
    }

    /// Whether int8 products are faster here than libtorch's f32.
    pub fn has_int8(self) -> bool {
        self.0 > Level::Portable
    }

    /// Whether the CPU multiplies bf16 natively.
    pub fn has_bf16(self) -> bool {
        #[cfg(target_arch = "x86_64")]
        return self.0 >= Level::Avx512Vnni && is_x86_feature_detected!("avx512bf16");
        #[cfg(not(target_arch = "x86_64"))]
        false
    }

    pub fn name(self) -> &'static str {
        LEVELS[self.0 as usize].1
    }

    pub(super) fn level(self) -> Level {
        self.0
    }
}

fn limit() -> Result<Level> {
    let Ok(name) = std::env::var("MALBEOT_MAX_ISA") else {
        return Ok(Level::Amx);
    };
    let spelt = name.to_lowercase().replace('_', "-");
    match LEVELS.iter().find(|(_, known)| *known == spelt) {
        Some(&(level, _)) => Ok(level),
        None => bail!("MALBEOT_MAX_ISA is {name:?}; use amx, avx512-vnni, avx2 or portable"),
    }
}

#[cfg(target_arch = "x86_64")]
fn detected(level: Level) -> bool {
    macro_rules! has {
        ($($feature:tt),*) => { $(is_x86_feature_detected!($feature))&&* };
    }
    match level {
        Level::Portable => true,
        Level::Avx2 => has!("avx2", "fma", "f16c"),
        Level::Avx512Vnni => has!("avx512f", "avx512bw", "avx512dq", "avx512vl", "avx512vnni"),
        Level::Amx => super::products::amx::available(),
    }
}

#[cfg(not(target_arch = "x86_64"))]
fn detected(level: Level) -> bool {
    level == Level::Portable
}

/// Declares `fn name(isa, arguments)`, which runs `generic::<V>(arguments)` compiled for that
/// instruction set. `generic` and all it calls with `V` must be `#[inline(always)]`.
macro_rules! dispatch {
    ($visible:vis fn $name:ident($($arg:ident: $ty:ty),* $(,)?) $(-> $out:ty)? = $generic:ident) => {
        $visible fn $name(isa: super::Isa, $($arg: $ty),*) $(-> $out)? {
            #[cfg(target_arch = "x86_64")]
            {
                use super::{isa::Level, x86};
                #[target_feature(enable = "avx2,fma,f16c")]
                fn avx2($($arg: $ty),*) $(-> $out)? {
                    $generic::<x86::Avx2>($($arg),*)
                }
                #[target_feature(enable = "avx2,fma,f16c,avx512f,avx512bw,avx512dq,avx512vl,avx512vnni")]
                fn avx512($($arg: $ty),*) $(-> $out)? {
                    $generic::<x86::Avx512>($($arg),*)
                }
                match isa.level() {
                    Level::Portable => {}
                    // SAFETY: an `Isa` exists only if the CPU has its features.
                    Level::Avx2 => return unsafe { avx2($($arg),*) },
                    // SAFETY: as above; AMX is chosen only on top of AVX-512.
                    Level::Avx512Vnni | Level::Amx => return unsafe { avx512($($arg),*) },
                }
            }
            #[cfg(not(target_arch = "x86_64"))]
            let _ = isa;
            $generic::<super::lanes::Portable>($($arg),*)
        }
    };
}
