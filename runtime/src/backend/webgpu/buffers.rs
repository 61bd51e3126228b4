//! Buffers by their made-up addresses, and a pool of those that are free.

use std::collections::{HashMap, VecDeque};
use std::ops::Range;

use kernsmith_codegen::wgsl::{BINDING_ALIGNMENT, MEMORY_BINDINGS};
use wgpu::BufferUsages;

use super::gpu::{Gpu, buffer, catching, failure};
use crate::{Error, Result};

pub(super) const USAGES: BufferUsages =
    BufferUsages::STORAGE.union(BufferUsages::COPY_SRC).union(BufferUsages::COPY_DST);
/// Copies and bindings are of whole words.
pub(super) const WORD: u64 = wgpu::COPY_BUFFER_ALIGNMENT;

/// An address is a buffer's number, from 1, above an offset of this many bits.
const OFFSET_BITS: u32 = 36;
/// The bits above these mark the addresses that a plan has only described.
const MAX_BUFFERS: usize = (1 << 24) - 1;
/// The pool keeps this many bytes, or as many as are in use if that is more.
const LEAST_POOL_BYTES: u64 = 256 << 20;
const MAX_POOLED: usize = 256;
/// How many sizes of buffer there are to each doubling.
const SIZE_STEPS: usize = 16;

/// What a bind group has: the report's address, and the addresses of each binding.
pub(super) type Bound = (u64, [Range<u64>; MEMORY_BINDINGS]);

pub(super) struct Entry {
    pub buffer: wgpu::Buffer,
    /// The tensors that have it. With none, it is in the pool.
    users: usize,
    /// Whether the caller has it too, and may submit work of their own for it at any time.
    pub is_shared: bool,
}

#[derive(Default)]
pub(super) struct Buffers {
    entries: Vec<Option<Entry>>,
    vacancies: Vec<usize>,
    /// Each with its size, the oldest first.
    pool: VecDeque<(usize, u64)>,
    used_bytes: u64,
    /// They keep their buffers alive, so they go when one does.
    pub bind_groups: HashMap<Bound, wgpu::BindGroup>,
}

fn address_of(position: usize) -> u64 {
    (position as u64 + 1) << OFFSET_BITS
}

fn position_of(address: u64) -> usize {
    ((address >> OFFSET_BITS) as usize).wrapping_sub(1)
}

pub(super) fn offset_of(address: u64) -> u64 {
    address % (1 << OFFSET_BITS)
}

/// The words that hold some bytes.
pub(super) fn words_around(memory: &Range<u64>) -> Range<u64> {
    memory.start / WORD * WORD..memory.end.next_multiple_of(WORD)
}

impl Buffers {
    /// The one that holds this memory.
    pub fn find(&self, memory: &Range<u64>) -> Result<&Entry> {
        let entry = self.entries.get(position_of(memory.start)).and_then(Option::as_ref);
        let holds =
            |entry: &&Entry| offset_of(memory.start) + (memory.end - memory.start) <= entry.buffer.size();
        entry
            .filter(holds)
            .ok_or_else(|| Error::unsupported("on WebGPU, an operand must lie in a tensor's buffer"))
    }

    /// The address of the caller's buffer. It is the same each time, so that overlaps are found.
    pub fn adopt(&mut self, buffer: &wgpu::Buffer) -> Option<u64> {
        let is_same = |entry: &Option<Entry>| entry.as_ref().is_some_and(|entry| entry.buffer == *buffer);
        let position = self.entries.iter().position(is_same).or_else(|| self.insert(buffer.clone()))?;
        self.share(address_of(position));
        Some(self.add_user(position))
    }

    pub fn share(&mut self, address: u64) -> Option<wgpu::Buffer> {
        let entry = self.entries.get_mut(position_of(address))?.as_mut()?;
        entry.is_shared = true;
        Some(entry.buffer.clone())
    }

    fn insert(&mut self, buffer: wgpu::Buffer) -> Option<usize> {
        if self.vacancies.is_empty() && self.entries.len() < MAX_BUFFERS {
            self.vacancies.push(self.entries.len());
            self.entries.push(None);
        }
        let position = self.vacancies.pop()?;
        self.entries[position] = Some(Entry { buffer, users: 0, is_shared: false });
        Some(position)
    }

    fn add_user(&mut self, position: usize) -> u64 {
        if let Some(entry) = &mut self.entries[position] {
            entry.users += 1;
            self.used_bytes += entry.buffer.size();
        }
        address_of(position)
    }

    fn reuse(&mut self, size: u64) -> Option<u64> {
        let newest = self.pool.iter().rposition(|&(_, own)| own == size)?;
        self.pool.remove(newest).map(|(position, _)| self.add_user(position))
    }

    /// Work that has been recorded keeps what it needs, and comes before that of the next user.
    pub fn release(&mut self, address: u64) {
        let position = position_of(address);
        let Some(Some(entry)) = self.entries.get_mut(position) else { return };
        entry.users -= 1;
        self.used_bytes -= entry.buffer.size();
        match (entry.users, entry.is_shared) {
            (0, false) => self.pool.push_back((position, entry.buffer.size())),
            (0, true) => self.remove(position),
            _ => {}
        }
        self.trim_pool(self.used_bytes.max(LEAST_POOL_BYTES));
    }

    fn trim_pool(&mut self, bytes: u64) {
        let mut pooled: u64 = self.pool.iter().map(|(_, size)| size).sum();
        while (pooled > bytes || self.pool.len() > MAX_POOLED)
            && let Some((oldest, size)) = self.pool.pop_front()
        {
            pooled -= size;
            self.remove(oldest);
        }
    }

    fn remove(&mut self, position: usize) {
        self.entries[position] = None;
        self.vacancies.push(position);
        self.bind_groups
            .retain(|(_, bindings), _| bindings.iter().all(|bound| position_of(bound.start) != position));
    }
}

impl Gpu {
    pub fn largest_buffer(&self) -> usize {
        self.device.limits().max_buffer_size.min((1 << OFFSET_BITS) - 1) as usize / BINDING_ALIGNMENT
            * BINDING_ALIGNMENT
    }

    pub fn allocate(&self, bytes: usize) -> Result<Option<u64>> {
        if bytes > self.largest_buffer() {
            return Ok(None);
        }
        let step = (bytes.next_power_of_two() / (2 * SIZE_STEPS)).max(BINDING_ALIGNMENT);
        let size = bytes.next_multiple_of(step).min(self.largest_buffer());
        if let Some(address) = self.state().buffers.reuse(size as u64) {
            return Ok(Some(address));
        }
        if let Some(address) = self.create(size)? {
            return Ok(Some(address));
        }
        self.state().buffers.trim_pool(0);
        self.wait()?;
        self.create(size)
    }

    fn create(&self, size: usize) -> Result<Option<u64>> {
        match catching(&self.device, || buffer(&self.device, size, USAGES)) {
            Ok(new) => {
                let buffers = &mut self.state().buffers;
                Ok(buffers.insert(new).map(|position| buffers.add_user(position)))
            }
            Err(wgpu::Error::OutOfMemory { .. }) => Ok(None),
            Err(other) => Err(failure(other)),
        }
    }

    pub fn release(&self, address: u64) {
        self.state().buffers.release(address);
    }
}
