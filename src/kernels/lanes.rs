//! Sixteen floats at a time: what each float loop is written over, once for all instruction sets.

use half::f16;
use std::{
    array::from_fn,
    ops::{Add, Div, Mul, Sub},
};

pub const LANES: usize = 16;

/// Only `dispatch!` names an implementation, after checking the CPU; so the methods are safe.
pub trait Lanes:
    Copy + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + Div<Output = Self>
{
    /// Whether sixteen of these fit the registers with room to spare.
    const ROOMY: bool;
    fn splat(x: f32) -> Self;
    fn load(from: &[f32; LANES]) -> Self;
    fn from_f16(from: &[f16; LANES]) -> Self;
    fn from_i32(from: &[i32; LANES]) -> Self;
    fn to_array(self) -> [f32; LANES];
    fn to_f16(self) -> [f16; LANES];
    /// Rounds to the nearest integer within 0..=255.
    fn to_u8(self) -> [u8; LANES];
    /// `self * by + plus`
    fn mul_add(self, by: Self, plus: Self) -> Self;
    fn max(self, other: Self) -> Self;
    fn min(self, other: Self) -> Self;
    fn round(self) -> Self;
    /// Two to the power of `self`, an integer within -126..=127.
    fn power_of_two(self) -> Self;
    /// `value` where `self > floor`, and zero elsewhere.
    fn if_above(self, floor: Self, value: Self) -> Self;
    fn sum(self) -> f32;
    fn highest(self) -> f32;

    #[inline(always)]
    fn zero() -> Self {
        Self::splat(0.0)
    }

    #[inline(always)]
    fn abs(self) -> Self {
        self.max(Self::zero() - self)
    }

    /// For `self <= 0`, within 1e-6 of the result. Exactly zero below -80.
    #[inline(always)]
    fn exp(self) -> Self {
        let floor = Self::splat(-80.0);
        let x = self.max(floor);
        let whole = (x * Self::splat(std::f32::consts::LOG2_E)).round();
        let rest = whole.mul_add(Self::splat(-std::f32::consts::LN_2), x);
        let series = rest.polynomial([1. / 720., 1. / 120., 1. / 24., 1. / 6., 0.5, 1., 1.]);
        self.if_above(floor, series * whole.power_of_two())
    }

    /// GELU with the error function (Abramowitz and Stegun's formula 7.1.28).
    #[inline(always)]
    fn gelu(self) -> Self {
        const ERF: [f32; 7] = [
            4.30638e-5,
            2.765672e-4,
            1.520143e-4,
            9.270527e-3,
            4.228201e-2,
            7.052308e-2,
            1.,
        ];
        let size = self.abs().min(Self::splat(8.0));
        let mut power = (size * Self::splat(std::f32::consts::FRAC_1_SQRT_2)).polynomial(ERF);
        for _ in 0..4 {
            power = power * power;
        }
        self.max(Self::zero()) - size * Self::splat(0.5) / power
    }

    /// Coefficients come highest power first.
    #[inline(always)]
    fn polynomial<const N: usize>(self, coefficients: [f32; N]) -> Self {
        let mut value = Self::splat(coefficients[0]);
        for &coefficient in &coefficients[1..] {
            value = value.mul_add(self, Self::splat(coefficient));
        }
        value
    }
}

/// The whole groups of lanes in a slice.
#[inline(always)]
pub fn groups<T>(values: &[T]) -> &[[T; LANES]] {
    values.as_chunks().0
}

#[inline(always)]
pub fn groups_mut<T>(values: &mut [T]) -> &mut [[T; LANES]] {
    values.as_chunks_mut().0
}

/// Plain arrays, for a CPU that has no kernel of its own.
#[derive(Clone, Copy)]
pub struct Portable([f32; LANES]);

macro_rules! portable_operator {
    ($($operator:ident $method:ident),*) => {$(
        impl $operator for Portable {
            type Output = Self;
            fn $method(self, other: Self) -> Self {
                Self(from_fn(|i| self.0[i].$method(other.0[i])))
            }
        }
    )*};
}
portable_operator!(Add add, Sub sub, Mul mul, Div div);

impl Lanes for Portable {
    const ROOMY: bool = false;
    fn splat(x: f32) -> Self {
        Self([x; LANES])
    }
    fn load(from: &[f32; LANES]) -> Self {
        Self(*from)
    }
    fn from_f16(from: &[f16; LANES]) -> Self {
        Self(from.map(f16::to_f32))
    }
    fn from_i32(from: &[i32; LANES]) -> Self {
        Self(from.map(|x| x as f32))
    }
    fn to_array(self) -> [f32; LANES] {
        self.0
    }
    fn to_f16(self) -> [f16; LANES] {
        self.0.map(f16::from_f32)
    }
    fn to_u8(self) -> [u8; LANES] {
        self.0.map(|x| x.round_ties_even() as u8)
    }
    fn mul_add(self, by: Self, plus: Self) -> Self {
        self * by + plus
    }
    fn max(self, other: Self) -> Self {
        Self(from_fn(|i| self.0[i].max(other.0[i])))
    }
    fn min(self, other: Self) -> Self {
        Self(from_fn(|i| self.0[i].min(other.0[i])))
    }
    fn round(self) -> Self {
        Self(self.0.map(f32::round_ties_even))
    }
    fn power_of_two(self) -> Self {
        Self(
            self.0
                .map(|x| f32::from_bits(((x as i32 + 127) as u32) << 23)),
        )
    }
    fn if_above(self, floor: Self, value: Self) -> Self {
        Self(from_fn(|i| {
            if self.0[i] > floor.0[i] {
                value.0[i]
            } else {
                0.0
            }
        }))
    }
    fn sum(self) -> f32 {
        self.0.iter().sum()
    }
    fn highest(self) -> f32 {
        self.0.into_iter().fold(f32::NEG_INFINITY, f32::max)
    }
}
