//! The lanes and the integer products in AVX2 and AVX-512 instructions.

use super::{
    lanes::{LANES, Lanes},
    linear::{Block, PANEL, Sums},
};
use half::f16;
use std::{
    arch::x86_64::*,
    mem::transmute,
    ops::{Add, Div, Mul, Sub},
};

#[derive(Clone, Copy)]
pub struct Avx512(__m512);

#[derive(Clone, Copy)]
pub struct Avx2(__m256, __m256);

/// Inlined methods whose bodies are intrinsics.
macro_rules! intrinsics {
    ($(fn $name:ident($($args:tt)*) -> $out:ty $body:block)*) => {$(
        #[inline(always)]
        fn $name($($args)*) -> $out {
            // SAFETY: these types are used only under `dispatch!`, which has checked the CPU.
            // Memory is read only through references to arrays of the register's size.
            unsafe { $body }
        }
    )*};
}

macro_rules! operators {
    ($($operator:ident $method:ident $wide:ident $narrow:ident),*) => {$(
        impl $operator for Avx512 {
            type Output = Self;
            intrinsics! { fn $method(self, b: Self) -> Self { Self($wide(self.0, b.0)) } }
        }
        impl $operator for Avx2 {
            type Output = Self;
            intrinsics! {
                fn $method(self, b: Self) -> Self { Self($narrow(self.0, b.0), $narrow(self.1, b.1)) }
            }
        }
    )*};
}
operators!(
    Add add _mm512_add_ps _mm256_add_ps,
    Sub sub _mm512_sub_ps _mm256_sub_ps,
    Mul mul _mm512_mul_ps _mm256_mul_ps,
    Div div _mm512_div_ps _mm256_div_ps
);

const NEAREST: i32 = _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC;

impl Lanes for Avx512 {
    const ROOMY: bool = true;
    intrinsics! {
        fn splat(x: f32) -> Self { Self(_mm512_set1_ps(x)) }
        fn load(from: &[f32; LANES]) -> Self { Self(_mm512_loadu_ps(from.as_ptr())) }
        fn from_f16(from: &[f16; LANES]) -> Self {
            Self(_mm512_cvtph_ps(_mm256_loadu_si256(from.as_ptr().cast())))
        }
        fn from_i32(from: &[i32; LANES]) -> Self {
            Self(_mm512_cvtepi32_ps(_mm512_loadu_epi32(from.as_ptr())))
        }
        fn to_array(self) -> [f32; LANES] { transmute::<__m512, _>(self.0) }
        fn to_f16(self) -> [f16; LANES] {
            transmute::<__m256i, _>(_mm512_cvtps_ph::<NEAREST>(self.0))
        }
        fn to_u8(self) -> [u8; LANES] {
            let whole = _mm512_cvtps_epi32(self.max(Self::zero()).0);
            transmute::<__m128i, _>(_mm512_cvtusepi32_epi8(whole))
        }
        fn mul_add(self, by: Self, plus: Self) -> Self { Self(_mm512_fmadd_ps(self.0, by.0, plus.0)) }
        fn max(self, b: Self) -> Self { Self(_mm512_max_ps(self.0, b.0)) }
        fn min(self, b: Self) -> Self { Self(_mm512_min_ps(self.0, b.0)) }
        fn round(self) -> Self { Self(_mm512_roundscale_ps::<NEAREST>(self.0)) }
        fn power_of_two(self) -> Self { Self(_mm512_scalef_ps(_mm512_set1_ps(1.0), self.0)) }
        fn if_above(self, floor: Self, value: Self) -> Self {
            Self(_mm512_maskz_mov_ps(_mm512_cmp_ps_mask::<_CMP_GT_OQ>(self.0, floor.0), value.0))
        }
        fn sum(self) -> f32 { _mm512_reduce_add_ps(self.0) }
        fn highest(self) -> f32 { _mm512_reduce_max_ps(self.0) }
    }
}

/// Folds the sixteen lanes of an `Avx2` into one.
macro_rules! fold {
    ($lanes:expr, $wide:ident, $narrow:ident) => {{
        let eight = $wide($lanes.0, $lanes.1);
        let four = $narrow(
            _mm256_castps256_ps128(eight),
            _mm256_extractf128_ps::<1>(eight),
        );
        let two = $narrow(four, _mm_movehl_ps(four, four));
        _mm_cvtss_f32($narrow(two, _mm_movehdup_ps(two)))
    }};
}

/// Evaluates an expression for each half of an `Avx2`.
macro_rules! halves {
    ($($name:ident = $pair:expr),* => $body:expr) => {
        Avx2({ $(let $name = $pair.0;)* $body }, { $(let $name = $pair.1;)* $body })
    };
}

impl Lanes for Avx2 {
    const ROOMY: bool = false;
    intrinsics! {
        fn splat(x: f32) -> Self { Self(_mm256_set1_ps(x), _mm256_set1_ps(x)) }
        fn load(from: &[f32; LANES]) -> Self {
            halves!(x = (&from[..8], &from[8..]) => _mm256_loadu_ps(x.as_ptr()))
        }
        fn from_f16(from: &[f16; LANES]) -> Self {
            halves!(x = (&from[..8], &from[8..]) => _mm256_cvtph_ps(_mm_loadu_si128(x.as_ptr().cast())))
        }
        fn from_i32(from: &[i32; LANES]) -> Self {
            halves!(x = (&from[..8], &from[8..]) => _mm256_cvtepi32_ps(_mm256_loadu_si256(x.as_ptr().cast())))
        }
        fn to_array(self) -> [f32; LANES] { transmute::<[__m256; 2], _>([self.0, self.1]) }
        fn to_f16(self) -> [f16; LANES] {
            transmute::<[__m128i; 2], _>([_mm256_cvtps_ph::<0>(self.0), _mm256_cvtps_ph::<0>(self.1)])
        }
        fn to_u8(self) -> [u8; LANES] {
            let words = _mm256_packs_epi32(_mm256_cvtps_epi32(self.0), _mm256_cvtps_epi32(self.1));
            let words = _mm256_permute4x64_epi64::<0b11_01_10_00>(words);
            let high = _mm256_extracti128_si256::<1>(words);
            transmute::<__m128i, _>(_mm_packus_epi16(_mm256_castsi256_si128(words), high))
        }
        fn mul_add(self, by: Self, plus: Self) -> Self {
            halves!(a = self, b = by, c = plus => _mm256_fmadd_ps(a, b, c))
        }
        fn max(self, other: Self) -> Self { halves!(a = self, b = other => _mm256_max_ps(a, b)) }
        fn min(self, other: Self) -> Self { halves!(a = self, b = other => _mm256_min_ps(a, b)) }
        fn round(self) -> Self { halves!(x = self => _mm256_round_ps::<NEAREST>(x)) }
        fn power_of_two(self) -> Self {
            halves!(x = self + Self::splat(127.0) => {
                _mm256_castsi256_ps(_mm256_slli_epi32::<23>(_mm256_cvtps_epi32(x)))
            })
        }
        fn if_above(self, floor: Self, value: Self) -> Self {
            halves!(x = self, f = floor, v = value => _mm256_and_ps(_mm256_cmp_ps::<_CMP_GT_OQ>(x, f), v))
        }
        fn sum(self) -> f32 { fold!(self, _mm256_add_ps, _mm_add_ps) }
        fn highest(self) -> f32 { fold!(self, _mm256_max_ps, _mm_max_ps) }
    }
}

/// With few rows the product waits on memory: it asks for its own weights this many bytes early.
const NEAR: usize = 1024;

/// `ROWS` rows times a panel, one `vpdpbusd` for each 64 products.
///
/// # Safety
/// The CPU has AVX-512 VNNI, and `block` holds `ROWS` rows.
#[target_feature(enable = "avx512f,avx512vnni")]
pub unsafe fn vnni_product<const ROWS: usize>(block: &Block, sums: &mut Sums) {
    let (inputs, weights) = (block.inputs.as_ptr(), block.weights.as_ptr());
    let strip = block.depth * LANES;
    let mut totals = [[_mm512_setzero_si512(); 4]; ROWS];
    for quad in 0..block.depth / 4 {
        let mut lines = [_mm512_setzero_si512(); 4];
        for (at, line) in lines.iter_mut().enumerate() {
            let from = weights.wrapping_add(at * strip + quad * 64);
            // SAFETY: a panel is four strips of `depth / 4` lines.
            *line = unsafe { _mm512_loadu_epi32(from.cast()) };
            if block.first {
                _mm_prefetch::<_MM_HINT_T0>(from.wrapping_add(NEAR));
            }
        }
        _mm_prefetch::<_MM_HINT_T1>(block.upcoming.wrapping_add(quad * block.pace));
        for (row, totals) in totals.iter_mut().enumerate() {
            // SAFETY: each of the block's rows is `depth` bytes.
            let four = unsafe {
                inputs
                    .add(row * block.depth + quad * 4)
                    .cast::<i32>()
                    .read_unaligned()
            };
            let four = _mm512_set1_epi32(four);
            for (total, line) in totals.iter_mut().zip(lines) {
                *total = _mm512_dpbusd_epi32(*total, four, line);
            }
        }
    }
    for (sums, totals) in sums.iter_mut().zip(totals) {
        // SAFETY: both are 64 integers.
        *sums = unsafe { transmute::<[__m512i; 4], [i32; PANEL]>(totals) };
    }
}

/// `ROWS` rows times a panel, `STRIPS` strips at a time. `vpmaddubsw` adds two products in 16
/// bits; the packing has bounded each pair of weights so that this cannot saturate.
///
/// # Safety
/// The CPU has AVX2, and `block` holds `ROWS` rows.
#[target_feature(enable = "avx2")]
pub unsafe fn avx2_product<const ROWS: usize, const STRIPS: usize>(block: &Block, sums: &mut Sums) {
    let (inputs, weights) = (block.inputs.as_ptr(), block.weights.as_ptr());
    let (strip, quads) = (block.depth * LANES, block.depth / 4);
    let ones = _mm256_set1_epi16(1);
    for first in (0..4).step_by(STRIPS) {
        let mut totals = [[[_mm256_setzero_si256(); 2]; STRIPS]; ROWS];
        let upcoming = block.upcoming.wrapping_add(first * quads * block.pace / 4);
        for quad in 0..quads {
            _mm_prefetch::<_MM_HINT_T1>(upcoming.wrapping_add(quad * (block.pace * STRIPS / 4)));
            for at in 0..STRIPS {
                let from = weights.wrapping_add((first + at) * strip + quad * 64);
                if block.first {
                    _mm_prefetch::<_MM_HINT_T0>(from.wrapping_add(NEAR));
                }
                // SAFETY: a panel is four strips of `depth / 4` lines.
                let line = unsafe { from.cast::<[__m256i; 2]>().read_unaligned() };
                for (row, totals) in totals.iter_mut().enumerate() {
                    // SAFETY: each of the block's rows is `depth` bytes.
                    let four = unsafe {
                        inputs
                            .add(row * block.depth + quad * 4)
                            .cast::<i32>()
                            .read_unaligned()
                    };
                    let four = _mm256_set1_epi32(four);
                    for (total, half) in totals[at].iter_mut().zip(line) {
                        let pairs = _mm256_maddubs_epi16(four, half);
                        *total = _mm256_add_epi32(*total, _mm256_madd_epi16(pairs, ones));
                    }
                }
            }
        }
        for (sums, totals) in sums.iter_mut().zip(totals) {
            for (sums, total) in sums.as_chunks_mut().0[first..].iter_mut().zip(totals) {
                // SAFETY: both are 16 integers.
                *sums = unsafe { transmute::<[__m256i; 2], [i32; LANES]>(total) };
            }
        }
    }
}
