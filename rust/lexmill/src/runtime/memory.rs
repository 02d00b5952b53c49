//! Hints to the memory system: huge pages, alignment and prefetching.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::ops::{Deref, DerefMut, Range};
use std::sync::Mutex;

use super::{Result, invalid};

/// The system allocator, asking for huge pages behind large blocks as NumPy does.
///
/// Tables that are probed at random otherwise spend much of their time on page faults and TLB
/// misses. Install it with `#[global_allocator]`.
pub struct HugePages;

#[cfg(target_os = "linux")]
fn advise(block: *mut u8, size: usize) -> *mut u8 {
    if size >= HUGE_PAGE && !block.is_null() {
        // Rounded outwards: advising part of a mapping would split it and defeat `mremap`.
        let lead = block.addr() % PAGE;
        // SAFETY: MADV_HUGEPAGE changes neither the contents nor the validity of any page, and a
        // failure only leaves the pages small.
        unsafe { libc::madvise(block.wrapping_sub(lead).cast(), lead + size, libc::MADV_HUGEPAGE) };
    }
    block
}

#[cfg(not(target_os = "linux"))]
fn advise(block: *mut u8, _size: usize) -> *mut u8 {
    block
}

// SAFETY: every call goes to `System` unchanged, and its block is returned unchanged.
unsafe impl GlobalAlloc for HugePages {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller upholds the same contract.
        advise(unsafe { System.alloc(layout) }, layout.size())
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller upholds the same contract.
        advise(unsafe { System.alloc_zeroed(layout) }, layout.size())
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller upholds the same contract.
        advise(unsafe { System.realloc(block, layout, size) }, size)
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller upholds the same contract.
        unsafe { System.dealloc(block, layout) }
    }
}

/// Starts loading the cache line at `address`, which need not be valid.
#[inline(always)]
pub fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults, and SSE is part of x86-64.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: PRFM never faults and changes no register or memory.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
    let _ = address;
}

/// As [`prefetch`], and also takes the line from any other core that shares it.
#[inline(always)]
pub fn prefetch_to_write<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: PREFETCHW never faults, and changes no register or memory. A CPU that lacks it takes
    // it for a no-op.
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
    #[cfg(not(target_arch = "x86_64"))]
    prefetch(address);
}

/// Maps a whole file for reading.
pub(crate) fn map(file: &std::fs::File) -> std::io::Result<memmap2::Mmap> {
    // SAFETY: the mapping is sound while nobody rewrites the file in place. lexmill replaces files
    // by renaming, which leaves mapped ones whole; the manual asks the same of users.
    unsafe { memmap2::Mmap::map(file) }
}

/// A copy in pages of its own, which are huge if it is large enough.
pub(crate) fn copy_to_pages(bytes: &[u8]) -> std::io::Result<memmap2::Mmap> {
    let mut pages = memmap2::MmapMut::map_anon(bytes.len())?;
    advise(pages.as_mut_ptr(), pages.len());
    pages.copy_from_slice(bytes);
    pages.make_read_only()
}

pub const CACHE_LINE: usize = 64;
pub const PAGE: usize = 4096;
pub const HUGE_PAGE: usize = 2 << 20;

/// A zeroed vector, or an error where a plain allocation would abort the process.
pub fn try_zeroed<T: bytemuck::Zeroable>(len: usize) -> Result<Vec<T>> {
    bytemuck::allocation::try_zeroed_vec(len).map_err(|()| {
        let gigabytes = len as f64 * size_of::<T>() as f64 / 1e9;
        invalid!("cannot allocate {gigabytes:.1} GB; choose a smaller model or input")
    })
}

/// Appends `values[range]`. A short range is copied as whole vectors, with no call.
#[inline(always)]
pub fn extend_short<T: Copy>(out: &mut Vec<T>, values: &[T], range: Range<usize>) {
    let end = out.len() + (range.end - range.start);
    match values[range.start..].first_chunk::<32>().filter(|window| range.len() <= window.len()) {
        Some(window) => out.extend_from_slice(window),
        None => out.extend_from_slice(&values[range]),
    }
    out.truncate(end);
}

/// Makes room for `more` values. A vector that is no longer small gets much more address space at
/// once: that is free until it is touched, whereas each move would break up its huge pages.
pub fn reserve_ahead<T>(values: &mut Vec<T>, more: usize) {
    const SMALL_BYTES: usize = 1 << 20;
    const AHEAD_BYTES: usize = 256 << 20;
    let len = values.len() + more;
    if len > values.capacity().max(SMALL_BYTES / size_of::<T>()) {
        // Under a limit on address space, the vector just grows as usual.
        values.try_reserve(more.max(AHEAD_BYTES / size_of::<T>())).ok();
    }
}

/// Lets any thread fault in the pages that one thread is about to append to. Left to that one, fresh
/// memory can take longer than all the threads take to fill it.
#[derive(Default)]
pub struct Runway {
    addresses: Mutex<Range<usize>>,
}

impl Runway {
    /// Offers some of the room after `values`, but little in proportion, as it may go unused.
    pub fn offer<T>(&self, values: &Vec<T>, threads: usize) {
        let (start, len) = (values.as_ptr().addr(), size_of_val(&values[..]));
        let room = values.capacity() * size_of::<T>() - len;
        let first = (start + len).next_multiple_of(HUGE_PAGE);
        let end = start + len + room.min(len / 2).min((threads + 1) * HUGE_PAGE);
        let mut offered = self.addresses.lock().unwrap();
        let is_under_way = (first..=end).contains(&offered.start);
        *offered = if is_under_way { offered.start } else { first }..end;
    }

    /// Faults in one huge page, if one is on offer.
    pub fn prepare(&self) {
        let mut offered = self.addresses.lock().unwrap();
        if offered.len() >= HUGE_PAGE {
            let page = offered.start;
            offered.start += HUGE_PAGE;
            drop(offered);
            populate(page);
        }
    }
}

fn populate(huge_page: usize) {
    let start = std::ptr::without_provenance_mut::<std::ffi::c_void>(huge_page);
    #[cfg(target_os = "linux")]
    // SAFETY: MADV_POPULATE_WRITE changes neither the contents nor the validity of any page. It
    // fails harmlessly on an old kernel, or if the range is no longer mapped.
    unsafe {
        libc::madvise(start, HUGE_PAGE, libc::MADV_POPULATE_WRITE);
    }
    let _ = start;
}

/// Zeroed values that start on a cache line. Pages are not touched until they are used.
#[derive(Default)]
pub struct Aligned<T> {
    storage: Vec<T>,
    start: usize,
}

impl<T: bytemuck::Zeroable> Aligned<T> {
    pub fn zeroed(len: usize) -> Self {
        Self::within(bytemuck::zeroed_vec(len + CACHE_LINE / size_of::<T>()), len)
    }

    pub fn try_zeroed(len: usize) -> Result<Self> {
        Ok(Self::within(try_zeroed(len.saturating_add(CACHE_LINE / size_of::<T>()))?, len))
    }

    fn within(mut storage: Vec<T>, len: usize) -> Self {
        let start = storage.as_ptr().addr().wrapping_neg() % CACHE_LINE / size_of::<T>();
        storage.truncate(start + len);
        Self { storage, start }
    }

    /// The first `len` values, after growing if need be. For scratch space: growing forgets them.
    #[inline]
    pub fn scratch(&mut self, len: usize) -> &mut [T] {
        if self.len() < len {
            *self = Self::zeroed(len.max(2 * self.len()));
        }
        &mut self[..len]
    }

    /// As [`Self::scratch`], for a size that the input sets.
    pub fn try_scratch(&mut self, len: usize) -> Result<&mut [T]> {
        if self.len() < len {
            *self = Self::try_zeroed(len.max(2 * self.len()))?;
        }
        Ok(&mut self[..len])
    }

    /// Drops the padding of rows in place, leaving `columns` of every `stride` values.
    pub fn into_unpadded(mut self, stride: usize, columns: usize) -> Vec<T>
    where
        T: Copy,
    {
        let rows = self.len() / stride;
        for row in 0..rows {
            let from = self.start + row * stride;
            self.storage.copy_within(from..from + columns, row * columns);
        }
        self.storage.truncate(rows * columns);
        self.storage.shrink_to_fit();
        self.storage
    }
}

impl<T: bytemuck::Pod> From<&[T]> for Aligned<T> {
    fn from(values: &[T]) -> Self {
        let mut aligned = Self::zeroed(values.len());
        aligned.copy_from_slice(values);
        aligned
    }
}

impl<T> Deref for Aligned<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        &self.storage[self.start..]
    }
}

impl<T> DerefMut for Aligned<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.storage[self.start..]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_runway_offers_only_spare_room_and_changes_no_value() {
        let (runway, mut values) = (Runway::default(), Vec::with_capacity(3 * HUGE_PAGE));
        let mut pages = 0;
        while values.len() < values.capacity() {
            values.extend((values.len() as u32..).take(HUGE_PAGE / 8));
            runway.offer(&values, 4);
            let (offered, room) = (
                runway.addresses.lock().unwrap().clone(),
                values.spare_capacity_mut().as_ptr_range(),
            );
            if offered.len() >= HUGE_PAGE {
                assert!(room.start.addr() <= offered.start && offered.end <= room.end.addr());
                pages += 1;
            }
            runway.prepare();
        }
        assert!(pages > 0 && values.into_iter().eq(0..3 * HUGE_PAGE as u32));
    }
}
