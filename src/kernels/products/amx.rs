//! The integer product on Intel's tile registers (AMX).

use super::block::{Block, PANEL, Sums};
use crate::kernels::lanes::LANES;
use std::{
    arch::{asm, x86_64::*},
    sync::LazyLock,
};

/// The rows of a tile, each of 64 bytes.
pub const TILE_ROWS: usize = 16;

/// Whether the CPU has int8 tiles, Linux lets us use them, and a trial product comes out right.
pub fn available() -> bool {
    static AVAILABLE: LazyLock<bool> = LazyLock::new(|| {
        const TILE_AND_INT8: u32 = 0b11 << 24;
        __cpuid_count(7, 0).edx & TILE_AND_INT8 == TILE_AND_INT8
            && permitted()
            // SAFETY: the CPU and the kernel have both just agreed.
            && unsafe { passes_trial(&mut Hardware) }
    });
    *AVAILABLE
}

fn permitted() -> bool {
    // SAFETY: ARCH_REQ_XCOMP_PERM for XFEATURE_XTILEDATA takes no pointer.
    #[cfg(target_os = "linux")]
    return unsafe { libc::syscall(libc::SYS_arch_prctl, 0x1023, 18) } == 0;
    #[cfg(not(target_os = "linux"))]
    false
}

/// The instructions that the product uses, so that a test can stand in for the hardware.
pub trait Tiles {
    /// Shapes all eight tiles, and zeroes them.
    unsafe fn begin(&mut self);
    unsafe fn load<const TILE: usize>(&mut self, from: *const u8, stride: usize);
    /// Adds unsigned `INPUTS` times signed `WEIGHTS` to `SUMS`.
    unsafe fn multiply<const SUMS: usize, const INPUTS: usize, const WEIGHTS: usize>(&mut self);
    /// Stores a tile, and zeroes it.
    unsafe fn take<const TILE: usize>(&mut self, to: *mut i32, stride: usize);
}

pub struct Hardware;

impl Tiles for Hardware {
    #[inline(always)]
    unsafe fn begin(&mut self) {
        let mut shape = [0u8; 64];
        shape[0] = 1; // palette
        for tile in 0..8 {
            shape[16 + 2 * tile] = 64;
            shape[48 + tile] = TILE_ROWS as u8;
        }
        // SAFETY: reads the 64 bytes of `shape`. It runs for every block because libtorch, on
        // the same thread, may have shaped the tiles otherwise.
        unsafe { asm!("ldtilecfg [{}]", in(reg) &shape, options(nostack, readonly)) }
    }

    #[inline(always)]
    unsafe fn load<const TILE: usize>(&mut self, from: *const u8, stride: usize) {
        // SAFETY: the caller gives 16 readable rows of 64 bytes.
        unsafe {
            asm!("tileloadd tmm{}, [{} + {}]", const TILE, in(reg) from, in(reg) stride, options(nostack, readonly));
        }
    }

    #[inline(always)]
    unsafe fn multiply<const SUMS: usize, const INPUTS: usize, const WEIGHTS: usize>(&mut self) {
        // SAFETY: touches tile registers only, which the compiler never uses.
        unsafe {
            asm!("tdpbusd tmm{}, tmm{}, tmm{}", const SUMS, const INPUTS, const WEIGHTS, options(nostack, nomem));
        }
    }

    #[inline(always)]
    unsafe fn take<const TILE: usize>(&mut self, to: *mut i32, stride: usize) {
        // SAFETY: the caller gives 16 writable rows of 64 bytes.
        unsafe {
            asm!("tilestored [{1} + {2}], tmm{0}", "tilezero tmm{0}", const TILE, in(reg) to, in(reg) stride, options(nostack));
        }
    }
}

/// One or two tiles of rows times a panel, two strips at a time.
///
/// # Safety
/// `tiles` works on this CPU, and `block` holds its rows rounded up to whole tiles.
pub unsafe fn product(tiles: &mut impl Tiles, block: &Block, sums: &mut Sums) {
    let (depth, two) = (block.depth, block.rows > TILE_ROWS);
    let (inputs, weights) = (block.inputs.as_ptr(), block.weights.as_ptr().cast::<u8>());
    let (out, stride) = (sums.as_mut_ptr().cast::<i32>(), size_of::<[i32; PANEL]>());
    let mut upcoming = block.upcoming;
    // SAFETY: `depth` is a multiple of 64; a strip holds a tile for each 64 inputs; `sums` has
    // two tiles of rows; a prefetch cannot fault.
    unsafe {
        tiles.begin();
        for strip in [0, 2] {
            for at in (0..depth).step_by(64) {
                tiles.load::<4>(inputs.add(at), depth);
                tiles.load::<6>(weights.add((strip * depth + at) * LANES), 64);
                tiles.multiply::<0, 4, 6>();
                tiles.load::<7>(weights.add(((strip + 1) * depth + at) * LANES), 64);
                tiles.multiply::<1, 4, 7>();
                if two {
                    tiles.load::<5>(inputs.add(TILE_ROWS * depth + at), depth);
                    tiles.multiply::<2, 5, 6>();
                    tiles.multiply::<3, 5, 7>();
                }
                for _ in 0..block.pace.div_ceil(8) {
                    _mm_prefetch::<_MM_HINT_T1>(upcoming);
                    upcoming = upcoming.wrapping_add(64);
                }
            }
            let out = out.add(strip * LANES);
            tiles.take::<0>(out, stride);
            tiles.take::<1>(out.add(LANES), stride);
            if two {
                tiles.take::<2>(out.add(TILE_ROWS * PANEL), stride);
                tiles.take::<3>(out.add(TILE_ROWS * PANEL + LANES), stride);
            }
        }
    }
}

/// Compares the tiles' product with the portable one.
///
/// # Safety
/// `tiles` works on this CPU.
unsafe fn passes_trial(tiles: &mut impl Tiles) -> bool {
    let depth = 192;
    let scatter = |i: usize| (i.wrapping_mul(2_654_435_761) >> 13) as u8;
    let inputs: Vec<u8> = (0..2 * TILE_ROWS * depth).map(scatter).collect();
    let weights: Vec<i8> = (0..PANEL * depth).map(|i| scatter(i + 7) as i8).collect();
    [5, 27].into_iter().all(|rows| {
        let upcoming = weights.as_ptr();
        let (inputs, weights) = (&inputs[..], &weights[..]);
        let block = Block {
            inputs,
            weights,
            rows,
            depth,
            first: true,
            upcoming,
            pace: 64,
        };
        let mut sums = [[[0; PANEL]; 2 * TILE_ROWS]; 2];
        block.portable_product(&mut sums[0]);
        // SAFETY: `inputs` holds two whole tiles of rows.
        unsafe { product(tiles, &block, &mut sums[1]) };
        sums[0][..rows] == sums[1][..rows]
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The instructions as Intel's manual defines them.
    struct Model([[[i32; 16]; TILE_ROWS]; 8]);

    impl Tiles for Model {
        unsafe fn begin(&mut self) {
            self.0 = Default::default();
        }
        unsafe fn load<const TILE: usize>(&mut self, from: *const u8, stride: usize) {
            for (at, row) in self.0[TILE].iter_mut().enumerate() {
                // SAFETY: as for the hardware.
                *row = unsafe { from.add(at * stride).cast::<[i32; 16]>().read_unaligned() };
            }
        }
        unsafe fn multiply<const S: usize, const I: usize, const W: usize>(&mut self) {
            for (m, k, n) in (0..4096).map(|i| (i / 256, i / 16 % 16, i % 16)) {
                let (inputs, weights) = (self.0[I][m][k], self.0[W][k][n]);
                for (a, b) in inputs.to_le_bytes().into_iter().zip(weights.to_le_bytes()) {
                    self.0[S][m][n] += i32::from(a) * i32::from(b as i8);
                }
            }
        }
        unsafe fn take<const TILE: usize>(&mut self, to: *mut i32, stride: usize) {
            for (at, row) in std::mem::take(&mut self.0[TILE]).into_iter().enumerate() {
                // SAFETY: as for the hardware.
                unsafe { to.byte_add(at * stride).cast::<[i32; 16]>().write(row) };
            }
        }
    }

    #[test]
    fn the_tile_product_is_right_on_a_model_of_the_instructions() {
        // SAFETY: the model runs anywhere.
        assert!(unsafe { passes_trial(&mut Model([[[1; 16]; TILE_ROWS]; 8])) });
    }

    /// Tiles that lose the weights' sign bits.
    struct Faulty(Model);

    impl Tiles for Faulty {
        unsafe fn begin(&mut self) {
            // SAFETY: the model runs anywhere.
            unsafe { self.0.begin() }
        }
        unsafe fn load<const TILE: usize>(&mut self, from: *const u8, stride: usize) {
            // SAFETY: as for the hardware.
            unsafe { self.0.load::<TILE>(from, stride) }
        }
        unsafe fn multiply<const S: usize, const I: usize, const W: usize>(&mut self) {
            self.0.0[W]
                .as_flattened_mut()
                .iter_mut()
                .for_each(|four| *four &= 0x7f7f_7f7f);
            // SAFETY: the model runs anywhere.
            unsafe { self.0.multiply::<S, I, W>() }
        }
        unsafe fn take<const TILE: usize>(&mut self, to: *mut i32, stride: usize) {
            // SAFETY: as for the hardware.
            unsafe { self.0.take::<TILE>(to, stride) }
        }
    }

    #[test]
    fn tiles_that_multiply_wrongly_fail_the_trial() {
        // SAFETY: the model runs anywhere.
        assert!(!unsafe { passes_trial(&mut Faulty(Model([[[1; 16]; TILE_ROWS]; 8]))) });
    }

    #[test]
    #[ignore = "needs a CPU with AMX"]
    fn the_hardware_passes_the_trial() {
        assert!(available());
    }
}
