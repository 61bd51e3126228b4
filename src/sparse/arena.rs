//! Arrays that share one allocation. Each set is described once, so that it can be counted or allocated.

use std::ops::Deref;

use kernsmith_codegen::linalg::Batch;
use kernsmith_runtime::memory::{check_room, uninitialized};

use crate::family::Recorder;
use crate::steps::{self, Memory};
use crate::{DType, Device, Layout, Result, Tensor};

/// Each array starts on a cache line.
const ALIGNMENT: usize = 128;

/// Hands out an array for each item of a batch.
pub(super) struct Arena {
    address: u64,
    items: usize,
    used: usize,
}

impl Arena {
    /// The bytes that `lay_out` takes.
    pub fn bytes<L>(items: usize, lay_out: impl Fn(&mut Arena) -> L) -> usize {
        let mut arena = Arena { address: 0, items, used: 0 };
        lay_out(&mut arena);
        arena.used
    }

    /// Lays arrays out in a part of a job's workspace. They hold anything.
    pub fn in_workspace<L>(recorder: &mut Recorder, items: usize, lay_out: impl Fn(&mut Arena) -> L) -> L {
        let address = recorder.allocate(Arena::bytes(items, &lay_out));
        lay_out(&mut Arena { address, items, used: 0 })
    }

    /// The same, with a launch that clears them.
    pub fn zeroed_in_workspace<L>(
        recorder: &mut Recorder,
        items: usize,
        lay_out: impl Fn(&mut Arena) -> L,
    ) -> Result<L> {
        let bytes = Arena::bytes(items, &lay_out);
        let layout = Layout::contiguous([bytes])?;
        let address = recorder.allocate(bytes);
        steps::clear(recorder, &Memory { dtype: DType::U8, address, layout })?;
        Ok(lay_out(&mut Arena { address, items, used: 0 }))
    }

    /// Column-major.
    pub fn matrix(&mut self, dtype: DType, rows: usize, columns: usize) -> Batch {
        let elements = rows.saturating_mul(columns);
        let bytes = elements.saturating_mul(dtype.size()).saturating_mul(self.items);
        let start = self.used.checked_next_multiple_of(ALIGNMENT).unwrap_or(usize::MAX);
        self.used = start.saturating_add(bytes);
        let address = self.address.wrapping_add(start as u64);
        Batch { dtype, address, items: self.items, rows, columns, strides: [elements as i64, 1, rows as i64] }
    }

    pub fn vector(&mut self, dtype: DType, length: usize) -> Batch {
        self.matrix(dtype, length, 1)
    }
}

/// Arrays on a device, as `L` names them.
#[derive(Debug)]
pub(super) struct Arrays<L> {
    pub memory: Tensor<u8>,
    layout: L,
}

impl<L> Arrays<L> {
    /// # Safety
    /// An element must be written before it is read.
    pub unsafe fn new(device: &Device, items: usize, lay_out: impl Fn(&mut Arena) -> L) -> Result<Arrays<L>> {
        let bytes = Arena::bytes(items, &lay_out);
        // SAFETY: the caller vouches for it.
        Ok(Arrays::in_memory(unsafe { uninitialized(device, DType::U8, &[bytes])? }, items, lay_out))
    }

    pub fn zeroed(device: &Device, items: usize, lay_out: impl Fn(&mut Arena) -> L) -> Result<Arrays<L>> {
        let bytes = Arena::bytes(items, &lay_out);
        check_room(device, bytes)?;
        Ok(Arrays::in_memory(device.zeros([bytes])?, items, lay_out))
    }

    fn in_memory(memory: Tensor<u8>, items: usize, lay_out: impl Fn(&mut Arena) -> L) -> Arrays<L> {
        let address = memory.view().buffer_address();
        Arrays { memory, layout: lay_out(&mut Arena { address, items, used: 0 }) }
    }

    /// Waits, and copies out the bytes of one of its arrays, or of one item's.
    pub fn read(&self, array: Batch) -> Result<Vec<u8>> {
        let start = self.offset(array);
        self.memory.read_bytes(start..start + array.items * array.rows * array.columns * array.dtype.size())
    }

    /// Does [`Arrays::read`] for an array of `i32`s.
    pub fn read_integers(&self, array: Batch) -> Result<Vec<i32>> {
        Ok(self.read(array)?.chunks_exact(size_of::<i32>()).map(bytemuck::pod_read_unaligned).collect())
    }

    pub fn write(&mut self, array: Batch, bytes: &[u8]) -> Result<()> {
        self.memory.write_bytes(self.offset(array), bytes)
    }

    fn offset(&self, array: Batch) -> usize {
        (array.address - self.memory.view().buffer_address()) as usize
    }
}

impl<L> Deref for Arrays<L> {
    type Target = L;

    fn deref(&self) -> &L {
        &self.layout
    }
}

/// The items that a launch is for.
#[derive(Clone, Copy)]
pub(super) enum Items {
    /// This many, which a single item's array serves alike.
    All(usize),
    One(usize),
}

impl Items {
    pub fn count(self) -> usize {
        if let Items::All(count) = self { count } else { 1 }
    }

    pub fn of(self, array: Batch) -> Batch {
        match self {
            Items::All(count) if count == array.items => array,
            Items::All(count) => array.repeated(count),
            Items::One(index) => {
                let skipped = index * array.strides[0] as usize * array.dtype.size();
                Batch { address: array.address + skipped as u64, items: 1, ..array }
            }
        }
    }
}
