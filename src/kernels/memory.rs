//! Memory for the kernels: aligned buffers that threads fill together, and mapped files.

use std::{
    alloc::{Layout, alloc, alloc_zeroed, dealloc, handle_alloc_error},
    fs::File,
    io,
    ops::{Deref, DerefMut},
    path::Path,
    ptr::NonNull,
    slice,
};

/// Plain numbers, aligned to a cache line.
pub struct Buffer<T: bytemuck::Pod> {
    start: NonNull<T>,
    len: usize,
}

// SAFETY: a buffer owns plain numbers, as a `Vec` would.
unsafe impl<T: bytemuck::Pod> Send for Buffer<T> {}
// SAFETY: as above; writing through `&self` takes the unsafe `write` or `part`.
unsafe impl<T: bytemuck::Pod> Sync for Buffer<T> {}

impl<T: bytemuck::Pod> Buffer<T> {
    pub fn zeroed(len: usize) -> Self {
        // SAFETY: the layout is not empty, and zeros are a valid `Pod`.
        Self::own(unsafe { alloc_zeroed(Self::layout(len)) }, len)
    }

    /// # Safety
    /// Every element must be written, with [`Buffer::write`], before the buffer is read.
    pub unsafe fn uninit(len: usize) -> Self {
        // SAFETY: the layout is not empty.
        Self::own(unsafe { alloc(Self::layout(len)) }, len)
    }

    /// # Safety
    /// No other thread reads or writes these elements meanwhile.
    #[inline(always)]
    pub unsafe fn write(&self, at: usize, values: &[T]) {
        assert!(at + values.len() <= self.len);
        // SAFETY: in bounds by the assertion, and exclusive by the contract.
        unsafe {
            self.start
                .as_ptr()
                .add(at)
                .copy_from_nonoverlapping(values.as_ptr(), values.len())
        }
    }

    /// # Safety
    /// These elements are initialised, and nothing else uses them while the slice lives.
    #[allow(clippy::mut_from_ref)]
    #[inline(always)]
    pub unsafe fn part(&self, at: usize, len: usize) -> &mut [T] {
        assert!(at + len <= self.len);
        // SAFETY: in bounds by the assertion, and exclusive by the contract.
        unsafe { slice::from_raw_parts_mut(self.start.as_ptr().add(at), len) }
    }

    fn layout(len: usize) -> Layout {
        let layout = Layout::array::<T>(len.max(1)).and_then(|layout| layout.align_to(64));
        layout.expect("a buffer fits the address space")
    }

    fn own(start: *mut u8, len: usize) -> Self {
        let start =
            NonNull::new(start.cast()).unwrap_or_else(|| handle_alloc_error(Self::layout(len)));
        Self { start, len }
    }
}

impl<T: bytemuck::Pod> Deref for Buffer<T> {
    type Target = [T];
    fn deref(&self) -> &[T] {
        // SAFETY: we own `len` elements, initialised by the constructors' contracts.
        unsafe { slice::from_raw_parts(self.start.as_ptr(), self.len) }
    }
}

impl<T: bytemuck::Pod> DerefMut for Buffer<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: `&mut self` is exclusive.
        unsafe { self.part(0, self.len) }
    }
}

impl<T: bytemuck::Pod> Clone for Buffer<T> {
    fn clone(&self) -> Self {
        // SAFETY: the copy is new, and is written whole.
        unsafe {
            let copy = Self::uninit(self.len);
            copy.write(0, self);
            copy
        }
    }
}

impl<T: bytemuck::Pod> Drop for Buffer<T> {
    fn drop(&mut self) {
        // SAFETY: allocated with this layout.
        unsafe { dealloc(self.start.as_ptr().cast(), Self::layout(self.len)) }
    }
}

/// Maps a file for reading.
pub fn map_file(path: &Path) -> io::Result<memmap2::Mmap> {
    // SAFETY: a map lives only while a model loads, and our own writers replace files by renaming.
    unsafe { memmap2::Mmap::map(&File::open(path)?) }
}

/// Activations come and go at every layer; mimalloc reuses them, and backs weights with huge pages.
/// It stands in for `malloc` too: glibc maps each of libtorch's gradients anew at every step.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Asks for `values` to be brought into the cache.
#[inline]
pub fn prefetch<T>(values: &[T]) {
    #[cfg(target_arch = "x86_64")]
    for offset in (0..size_of_val(values)).step_by(64) {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        // SAFETY: every x86-64 CPU has the instruction, and it cannot fault.
        unsafe { _mm_prefetch::<_MM_HINT_T1>(values.as_ptr().wrapping_byte_add(offset).cast()) }
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = values;
}

/// Ends the process without tearing libtorch down under the threads that are still using it.
pub fn exit_now(status: i32) -> ! {
    // SAFETY: `_exit` runs none of the process's code.
    unsafe { libc::_exit(status) }
}
