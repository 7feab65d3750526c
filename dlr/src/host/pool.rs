//! The pooled and the naive allocator.
//!
//! The pool is one arena in which freed neighbours merge, so a buffer of any size lands on memory
//! that is still in the cache. A run that outgrows the arena gets separate buffers for the excess,
//! while the pool works out where each would have gone; the next arena is just large enough for
//! that. The pool is therefore bounded by the largest run.
#![forbid(unsafe_code)]

use std::ops::Range;
use std::ptr;
use std::sync::Arc;

use super::allocator::Allocator;
use super::budget::{Allocation, Budget, Reservation};
use crate::value::{ALIGNMENT, EMPTY, Result, error};

/// Shapes and scalars come and go by the thousand, so sizes up to this many units skip the search.
const SMALL_UNITS: usize = 8;
/// Small blocks are cut from pages of this size.
const PAGE: usize = 8 << 10;

/// Aligned, initialised memory that is valid until it is freed or its pool is reset.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Block {
    pub start: *mut u8,
    /// Rounded up to the alignment.
    len: usize,
    place: Place,
}

#[derive(Clone, Copy, Debug)]
enum Place {
    Nowhere,
    Small,
    Arena { offset: usize },
    Separate { offset: usize, slot: u32 },
}

impl Block {
    pub const EMPTY: Self = Self { start: EMPTY.as_ptr(), len: 0, place: Place::Nowhere };
}

#[derive(Debug)]
pub(crate) struct Pool {
    kind: Allocator,
    budget: Arc<Budget>,
    arena: Option<Allocation>,
    /// The arena for the next run. The present one may still hold outputs.
    successor: Option<Allocation>,
    /// The size that the arena should have.
    wanted: usize,
    plan: Plan,
    separate: Vec<Option<Allocation>>,
    free_slots: Vec<u32>,
    small: [SmallClass; SMALL_UNITS],
    /// The addresses that are left in the current page.
    page: Range<usize>,
    table_memory: Reservation,
}

#[derive(Debug, Default)]
struct SmallClass {
    free: Vec<usize>,
    /// How many blocks exist, which `free` always has room for.
    count: usize,
}

impl Pool {
    pub fn new(kind: Allocator, budget: &Arc<Budget>) -> Self {
        Self {
            kind,
            budget: Arc::clone(budget),
            arena: None,
            successor: None,
            wanted: 0,
            plan: Plan::default(),
            separate: Vec::new(),
            free_slots: Vec::new(),
            small: Default::default(),
            page: 0..0,
            table_memory: Reservation::new(budget),
        }
    }

    pub fn pooled_bytes(&self) -> usize {
        self.arena.iter().chain(&self.successor).map(|arena| arena.len()).sum()
    }

    /// The size of the smallest arena that would have served since the last reset.
    pub fn high_water(&self) -> usize {
        self.plan.high_water
    }

    #[inline]
    pub fn allocate(&mut self, len: usize) -> Result<Block> {
        let units = len.max(1).div_ceil(ALIGNMENT);
        if self.kind == Allocator::Pooled && units <= SMALL_UNITS {
            let address = match self.small[units - 1].free.pop() {
                Some(address) => address,
                None => self.cut_small(units)?,
            };
            return Ok(Block {
                start: ptr::with_exposed_provenance_mut(address),
                len: units * ALIGNMENT,
                place: Place::Small,
            });
        }
        self.allocate_span(len)
    }

    fn cut_small(&mut self, units: usize) -> Result<usize> {
        if self.page.len() < units * ALIGNMENT {
            let start = self.allocate_span(PAGE)?.start.expose_provenance();
            self.page = start..start + PAGE;
        }
        let class = &mut self.small[units - 1];
        class.count += 1;
        self.table_memory.reserve(&mut class.free, class.count)?;
        self.page.start += units * ALIGNMENT;
        Ok(self.page.start - units * ALIGNMENT)
    }

    /// Allocates without the lists of small blocks, whose first use would itself allocate.
    #[inline]
    pub fn allocate_span(&mut self, len: usize) -> Result<Block> {
        let too_large = || error!(OutOfMemory, "cannot allocate {len} bytes");
        // TVM's scans write their first element even when there is none.
        let len = len.max(1).checked_next_multiple_of(ALIGNMENT).ok_or_else(too_large)?;
        if self.kind == Allocator::Naive {
            return self.allocate_separately(0, len);
        }
        self.reserve(self.plan.spans + 1)?;
        let offset = self.plan.take(len).ok_or_else(too_large)?;
        match &self.arena {
            Some(arena) if offset + len <= arena.len() => Ok(Block {
                start: arena.start().as_ptr().wrapping_add(offset),
                len,
                place: Place::Arena { offset },
            }),
            _ => self
                .allocate_separately(offset, len)
                .inspect_err(|_| self.plan.give_back(offset..offset + len)),
        }
    }

    /// Makes room to keep track of that many spans at once.
    #[inline]
    pub fn reserve(&mut self, spans: usize) -> Result<()> {
        let more = spans.saturating_sub(self.plan.holes.len());
        self.table_memory.reserve(&mut self.plan.holes, more)
    }

    #[inline(never)]
    fn allocate_separately(&mut self, offset: usize, len: usize) -> Result<Block> {
        if self.free_slots.is_empty() {
            let slot =
                u32::try_from(self.separate.len()).map_err(|_| error!(OutOfMemory, "too many buffers"))?;
            self.table_memory.reserve(&mut self.free_slots, self.separate.len() + 1)?;
            self.table_memory.push(&mut self.separate, None)?;
            self.free_slots.push(slot);
        }
        let allocation = self.budget.allocate(len)?;
        let start = allocation.start().as_ptr();
        let slot = self.free_slots.pop().expect("one was just added");
        self.separate[slot as usize] = Some(allocation);
        Ok(Block { start, len, place: Place::Separate { offset, slot } })
    }

    #[inline]
    pub fn free(&mut self, Block { start, len, place }: Block) {
        match place {
            Place::Nowhere => {}
            Place::Small => self.small[len / ALIGNMENT - 1].free.push(start.addr()),
            Place::Arena { offset } => self.plan.give_back(offset..offset + len),
            Place::Separate { offset, slot } => self.free_separate(offset..offset + len, slot),
        }
    }

    fn free_separate(&mut self, span: Range<usize>, slot: u32) {
        self.separate[slot as usize] = None;
        self.free_slots.push(slot);
        if self.kind == Allocator::Pooled {
            self.plan.give_back(span);
        }
    }

    /// Has an arena of `size` bytes ready for the next reset, if memory allows.
    #[inline]
    pub fn plan_for(&mut self, size: usize) {
        if size > self.wanted {
            // Pages that are never touched cost nothing, and spare a slightly larger run another arena.
            self.wanted = size.saturating_add(if self.budget.limit().is_some() { 0 } else { size / 8 });
            self.successor = None;
            self.successor = self.budget.allocate(self.wanted).ok();
        }
    }

    /// Gives up the arena that is ready for the next reset, which will then ask for one itself.
    pub fn release_reserve(&mut self) {
        self.successor = None;
    }

    /// Frees every block.
    #[inline]
    pub fn reset(&mut self) {
        self.separate.clear();
        self.free_slots.clear();
        self.plan.clear();
        for class in &mut self.small {
            class.free.clear();
            class.count = 0;
        }
        self.page = 0..0;
        if self.arena.as_ref().map_or(0, |arena| arena.len()) < self.wanted {
            self.replace_arena();
        }
    }

    #[cold]
    fn replace_arena(&mut self) {
        self.arena = None;
        self.arena = self.successor.take().or_else(|| self.budget.allocate(self.wanted).ok());
        if self.arena.is_none() {
            self.wanted = 0;
        }
    }
}

/// Which offsets of an arena without end are in use.
#[derive(Debug, Default)]
struct Plan {
    /// The gaps below `top`, in order. No two touch.
    holes: Vec<Range<usize>>,
    top: usize,
    high_water: usize,
    spans: usize,
}

impl Plan {
    #[inline]
    fn take(&mut self, len: usize) -> Option<usize> {
        let fitting = self.holes.iter().enumerate().filter(|(_, hole)| hole.len() >= len);
        let offset = match fitting.min_by_key(|(_, hole)| hole.len()) {
            Some((index, hole)) if hole.len() == len => self.holes.remove(index).start,
            Some((index, _)) => {
                self.holes[index].start += len;
                self.holes[index].start - len
            }
            None => {
                self.top = self.top.checked_add(len)?;
                self.high_water = self.high_water.max(self.top);
                self.top - len
            }
        };
        self.spans += 1;
        Some(offset)
    }

    #[inline]
    fn give_back(&mut self, mut span: Range<usize>) {
        self.spans -= 1;
        // Workspaces in a kernel's loops come and go at the top.
        if span.end == self.top && self.holes.last().is_none_or(|hole| hole.end < span.start) {
            self.top = span.start;
            return;
        }
        let mut index = self.holes.partition_point(|hole| hole.start < span.start);
        if self.holes.get(index).is_some_and(|next| next.start == span.end) {
            span.end = self.holes.remove(index).end;
        }
        if index > 0 && self.holes[index - 1].end == span.start {
            index -= 1;
            span.start = self.holes.remove(index).start;
        }
        if span.end == self.top { self.top = span.start } else { self.holes.insert(index, span) }
    }

    fn clear(&mut self) {
        self.holes.clear();
        self.top = 0;
        self.high_water = 0;
        self.spans = 0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Allocates and frees at random, checks every block, and returns the most bytes that were live.
    fn exercise(pool: &mut Pool, seed: u64) -> usize {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut live = Vec::<(Block, usize)>::new();
        let mut most = 0;
        pool.reset();
        for _ in 0..300 {
            if !live.is_empty() && random.bool() {
                pool.free(live.swap_remove(random.usize(..live.len())).0);
                continue;
            }
            let scale = random.u32(0..19);
            let len = random.usize(..=1 << scale);
            let block = pool.allocate(len).unwrap();
            let start = block.start.addr();
            assert!(start != 0 && start.is_multiple_of(ALIGNMENT), "seed {seed}");
            let overlaps = |(other, size): &(Block, usize)| {
                start.max(other.start.addr()) < (start + len).min(other.start.addr() + size)
            };
            assert!(!live.iter().any(overlaps), "seed {seed}");
            live.push((block, len));
            most = most.max(live.iter().map(|(_, len)| len).sum());
        }
        pool.plan_for(pool.high_water());
        most
    }

    #[test]
    fn blocks_are_aligned_and_apart_and_all_memory_returns() {
        for kind in [Allocator::Pooled, Allocator::Naive] {
            let budget = Budget::new(None);
            let mut pool = Pool::new(kind, &budget);
            let most = (0..60).map(|seed| exercise(&mut pool, seed)).max().unwrap();
            pool.reset();
            assert!(pool.pooled_bytes() <= if kind == Allocator::Pooled { 2 * most } else { 0 });
            drop(pool);
            assert_eq!(budget.held(), 0);
        }
    }

    #[test]
    fn a_repeated_run_allocates_nothing() {
        for seed in 0..60 {
            let budget = Budget::new(None);
            let mut pool = Pool::new(Allocator::Pooled, &budget);
            exercise(&mut pool, seed);
            let after_warm_up = budget.allocations();
            exercise(&mut pool, seed);
            assert_eq!(budget.allocations(), after_warm_up, "seed {seed}");
        }
    }

    #[test]
    fn a_refused_block_leaves_the_pool_usable() {
        let budget = Budget::new(Some(1 << 20));
        let mut pool = Pool::new(Allocator::Pooled, &budget);
        for len in [2 << 20, usize::MAX / 2, usize::MAX] {
            assert_eq!(pool.allocate(len).unwrap_err().kind(), crate::value::ErrorKind::OutOfMemory);
        }
        pool.allocate(1 << 19).unwrap();
        assert!((1 << 19..=1 << 20).contains(&budget.peak()));
    }
}
