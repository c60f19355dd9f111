//! The lanes in AVX2 and AVX-512 instructions.

use super::lanes::{LANES, Lanes};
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
