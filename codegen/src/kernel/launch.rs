//! The shape of a launch, and its parameters.

use arrayvec::ArrayVec;

use super::Spec;

/// Sizes along x, y and z.
pub type Dims = [usize; 3];

/// How a kernel is launched.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Geometry {
    pub grid: Dims,
    pub block: Dims,
    pub cluster: Dims,
    pub shared_bytes: usize,
    /// Whether it may start before the previous kernel ends. It must then call `await_previous_kernel`.
    pub overlaps_previous: bool,
}

impl Geometry {
    /// A plain launch.
    #[inline]
    pub fn new(grid: Dims, block: Dims) -> Geometry {
        Geometry { grid, block, cluster: [1; 3], shared_bytes: 0, overlaps_previous: false }
    }
}

/// Describes `[items, rows, bytes]` in memory to Hopper's TMA, which moves it in swizzled boxes.
#[derive(Clone, Copy, Debug)]
pub struct TensorMap {
    #[allow(missing_docs)]
    pub address: u64,
    /// Bytes, rows and items.
    pub sizes: [u64; 3],
    /// Of a row and of an item, in bytes.
    pub strides: [u64; 2],
    /// 32, 64 or 128 bytes, and rows.
    pub box_sizes: [u32; 2],
}

/// Indices that a kernel reads from memory, in the words of the error that a bad one becomes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct IndexCheck {
    /// The call that is given them.
    pub op: &'static str,
    /// The operand that holds them.
    pub operand: &'static str,
    /// What each must be.
    pub rule: &'static str,
}

/// A kernel that knows its operands. It calls `await_previous_kernel` before it touches them.
pub trait Launchable: Spec {
    /// The launch's shape.
    fn geometry(&self) -> Geometry;

    /// What the first parameter starts with, once the driver has encoded it.
    fn tensor_maps(&self) -> ArrayVec<TensorMap, 3> {
        ArrayVec::new()
    }

    /// Writes the rest of the first parameter, and any others.
    fn put_parameters(&self, parameters: &mut Parameters);

    /// What it checks, if its last parameter ends with an `Alarm` of layout/alarm.cuh. The launch adds that.
    fn index_check(&self) -> Option<IndexCheck> {
        None
    }
}

/// The most parameters that a kernel may have.
pub const MAX_PARAMETERS: usize = 64;

const ALIGNMENT: usize = 16;

/// A kernel's parameters as bytes, kept on the stack. Fields are padded as in a C struct.
#[derive(Clone, Default)]
pub struct Parameters {
    bytes: ArrayVec<u8, 4096>,
    starts: ArrayVec<u16, MAX_PARAMETERS>,
}

impl Parameters {
    /// Starts the next parameter.
    #[inline]
    pub fn next(&mut self) {
        self.pad_to(ALIGNMENT);
        self.starts.push(self.bytes.len() as u16);
    }

    /// Adds a field that is aligned to its own size.
    #[inline]
    pub fn put<const SIZE: usize>(&mut self, field: [u8; SIZE]) {
        self.pad_to(SIZE);
        self.put_bytes(&field);
    }

    /// Adds bytes with no padding before them.
    #[inline]
    pub fn put_bytes(&mut self, bytes: &[u8]) {
        self.bytes
            .try_extend_from_slice(bytes)
            .expect("the limits on operands and ranks keep parameters under 4 KiB");
    }

    #[inline]
    pub(crate) fn pad_to(&mut self, alignment: usize) {
        let padded = self.bytes.len().next_multiple_of(alignment);
        if padded != self.bytes.len() {
            self.put_bytes(&[0; ALIGNMENT]);
            self.bytes.truncate(padded);
        }
    }

    /// Where each parameter starts. They are not aligned in memory, so a reader must copy them.
    #[inline]
    pub fn pointers(&mut self) -> impl Iterator<Item = *const u8> {
        self.pad_to(ALIGNMENT);
        self.starts.iter().map(|&start| self.bytes.as_ptr().wrapping_add(start.into()))
    }
}
