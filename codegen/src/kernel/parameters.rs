//! The bytes that a kernel is launched with, and the places in them that are filled in later.

use arrayvec::ArrayVec;

/// The most parameters that a kernel may have.
pub const MAX_PARAMETERS: usize = 64;
/// CUDA's limit on all of a kernel's parameters together.
pub const MAX_PARAMETER_BYTES: usize = 4096;
/// The size of a `CUtensorMap`.
pub const TENSOR_MAP_BYTES: usize = 128;
const TENSOR_MAP_ALIGNMENT: usize = 64;
/// As many as there is room for.
const MAX_ADDRESSES: usize = MAX_PARAMETER_BYTES / size_of::<u64>();
const MAX_TENSOR_MAPS: usize = 4;
const MAX_ALARMS: usize = 16;
/// Each parameter starts at a multiple of this, and is padded to one.
pub(crate) const PARAMETER_ALIGNMENT: usize = 16;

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
    /// Whether it holds `f32`s that a load rounds to TF32. A kernel then counts across it in those, not in bytes.
    pub rounds_to_tf32: bool,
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

/// A kernel's parameters as bytes, kept on the stack. Fields are padded as in a C struct.
///
/// Whatever depends on the operands' memory or on the device goes in by a method of its own. So a plan can bind
/// the same bytes to other operands, and only a back end encodes tensor maps.
#[derive(Default)]
pub struct Parameters {
    bytes: ArrayVec<u8, MAX_PARAMETER_BYTES>,
    starts: ArrayVec<u16, MAX_PARAMETERS>,
    addresses: ArrayVec<u16, MAX_ADDRESSES>,
    numbers: ArrayVec<NumberSlot, MAX_PARAMETERS>,
    tensor_maps: ArrayVec<(u16, TensorMap), MAX_TENSOR_MAPS>,
    alarms: ArrayVec<(u16, IndexCheck), MAX_ALARMS>,
    is_overfull: bool,
}

/// Where a plain number was put, and where its bytes came from.
#[derive(Clone, Copy, Debug)]
#[doc(hidden)]
pub struct NumberSlot {
    pub offset: u16,
    pub length: u8,
    pub source: usize,
}

impl Parameters {
    /// Starts the next parameter.
    #[inline]
    pub fn next(&mut self) {
        self.put_padding(self.bytes.len(), PARAMETER_ALIGNMENT);
        self.is_overfull |= self.starts.try_push(self.offset()).is_err();
    }

    /// Adds a field that is aligned to its own size. It must be no address.
    #[inline]
    pub fn put<const SIZE: usize>(&mut self, field: [u8; SIZE]) {
        self.pad_to(SIZE);
        self.put_bytes(&field);
    }

    /// Adds a pointer into an operand or the workspace, or 0 for a null one.
    #[inline]
    pub fn put_address(&mut self, address: u64) {
        self.pad_to(size_of::<u64>());
        self.is_overfull |= self.addresses.try_push(self.offset()).is_err();
        self.put_bytes(&address.to_ne_bytes());
    }

    /// Adds the first `length` bytes of an operand that is a plain number, with no padding before them.
    ///
    /// Pass the very reference that its `Place::Value` has. A plan takes a copy of the bytes for a constant.
    #[inline]
    pub fn put_number(&mut self, number: &[u8; 16], length: usize) {
        let length = length.min(number.len());
        let slot = NumberSlot { offset: self.offset(), length: length as u8, source: number.as_ptr().addr() };
        self.is_overfull |= self.numbers.try_push(slot).is_err();
        self.put_bytes(&number[..length]);
    }

    /// Adds a `CUtensorMap`, which the launch encodes.
    pub fn put_tensor_map(&mut self, map: TensorMap) {
        self.pad_to(TENSOR_MAP_ALIGNMENT);
        self.is_overfull |= self.tensor_maps.try_push((self.offset(), map)).is_err();
        self.put_zeros(TENSOR_MAP_BYTES);
    }

    /// Adds an `Alarm` of layout/alarm.cuh, which the launch ties to its stream.
    pub fn put_alarm(&mut self, check: IndexCheck) {
        self.pad_to(size_of::<u64>());
        self.is_overfull |= self.alarms.try_push((self.offset(), check)).is_err();
        self.put_zeros(2 * size_of::<u64>());
    }

    /// Pads the current parameter to a multiple of `alignment`, a power of two.
    #[inline]
    pub fn pad_to(&mut self, alignment: usize) {
        // Up to its own alignment, a parameter's start makes no difference.
        let start =
            self.starts.last().filter(|_| alignment > PARAMETER_ALIGNMENT).map_or(0, |&start| start.into());
        self.put_padding(self.bytes.len() - start, alignment);
    }

    /// Adds bytes with no padding before them.
    #[inline]
    pub fn put_bytes(&mut self, bytes: &[u8]) {
        self.is_overfull |= self.bytes.try_extend_from_slice(bytes).is_err();
    }

    /// Adds the zeros that take `length` bytes to a multiple of `alignment`.
    #[inline(always)]
    fn put_padding(&mut self, length: usize, alignment: usize) {
        let count = length.wrapping_neg() % alignment;
        if count == 0 {
            return;
        }
        let end = self.bytes.len() + count;
        // A copy of a constant length is a single store.
        match count <= PARAMETER_ALIGNMENT
            && self.bytes.try_extend_from_slice(&[0; PARAMETER_ALIGNMENT]).is_ok()
        {
            true => self.bytes.truncate(end),
            false => self.put_zeros(count),
        }
    }

    #[cold]
    fn put_zeros(&mut self, count: usize) {
        static ZEROS: [u8; MAX_PARAMETER_BYTES] = [0; _];
        match ZEROS.get(..count) {
            Some(zeros) => self.put_bytes(zeros),
            None => self.is_overfull = true,
        }
    }

    #[inline]
    fn offset(&self) -> u16 {
        self.bytes.len() as u16
    }
}

/// For plans and back ends.
#[doc(hidden)]
impl Parameters {
    /// Pads the last parameter, and says whether all that was put has fitted.
    #[inline]
    pub fn finish(&mut self) -> bool {
        self.put_padding(self.bytes.len(), PARAMETER_ALIGNMENT);
        !self.is_overfull
    }

    /// Where each parameter starts. They are not aligned in memory, so a reader must copy them.
    #[inline]
    pub fn pointers(&self) -> impl Iterator<Item = *const u8> {
        self.starts.iter().map(|&start| self.bytes.as_ptr().wrapping_add(start.into()))
    }

    /// All the parameters, one after another.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The bytes of each parameter, with its padding.
    #[inline]
    pub fn sizes(&self) -> impl Iterator<Item = usize> {
        let ends = self.starts.iter().skip(1).copied().chain([self.offset()]);
        self.starts.iter().zip(ends).map(|(start, end)| usize::from(end - start))
    }

    #[inline]
    pub fn overwrite(&mut self, offset: u16, bytes: &[u8]) {
        self.bytes[offset.into()..][..bytes.len()].copy_from_slice(bytes);
    }

    /// Replaces each address, also in the tensor maps, by what `moved` makes of it.
    #[inline]
    pub fn relocate(&mut self, moved: impl Fn(u64) -> u64) {
        relocate(&mut self.bytes, &self.addresses, &mut self.tensor_maps, moved);
    }

    pub fn numbers(&self) -> &[NumberSlot] {
        &self.numbers
    }

    #[inline]
    pub fn tensor_maps(&mut self) -> &mut [(u16, TensorMap)] {
        &mut self.tensor_maps
    }

    #[inline]
    pub fn alarms(&self) -> &[(u16, IndexCheck)] {
        &self.alarms
    }

    #[inline]
    pub fn clear(&mut self) {
        self.bytes.clear();
        self.starts.clear();
        self.addresses.clear();
        self.numbers.clear();
        self.tensor_maps.clear();
        self.alarms.clear();
        self.is_overfull = false;
    }

    pub fn save(&self) -> SavedParameters {
        SavedParameters {
            bytes: self.bytes[..].into(),
            starts: self.starts[..].into(),
            addresses: self.addresses[..].into(),
            tensor_maps: self.tensor_maps[..].into(),
            alarms: self.alarms[..].into(),
        }
    }

    /// Becomes what was saved, ready to launch, with each address replaced by what `moved` makes of it.
    #[inline]
    pub fn restore(&mut self, saved: &SavedParameters, moved: impl Fn(u64) -> u64) {
        self.clear();
        self.put_bytes(&saved.bytes);
        saved.starts.iter().for_each(|&start| self.starts.push(start));
        saved.tensor_maps.iter().for_each(|&map| self.tensor_maps.push(map));
        saved.alarms.iter().for_each(|&alarm| self.alarms.push(alarm));
        relocate(&mut self.bytes, &saved.addresses, &mut self.tensor_maps, moved);
    }
}

#[inline]
fn relocate(bytes: &mut [u8], addresses: &[u16], maps: &mut [(u16, TensorMap)], moved: impl Fn(u64) -> u64) {
    for &offset in addresses {
        if let Some(address) = bytes[offset.into()..].first_chunk_mut() {
            *address = moved(u64::from_ne_bytes(*address)).to_ne_bytes();
        }
    }
    for (_, map) in maps {
        map.address = moved(map.address);
    }
}

/// [`Parameters`] in no more room than they need.
#[derive(Clone)]
pub struct SavedParameters {
    bytes: Box<[u8]>,
    starts: Box<[u16]>,
    addresses: Box<[u16]>,
    tensor_maps: Box<[(u16, TensorMap)]>,
    alarms: Box<[(u16, IndexCheck)]>,
}
