//! Stand-in addresses, by which launches are recorded before it is known where their memory will be.
//!
//! One is a tag that no real address has, the number of a buffer, and an offset in that buffer.

/// All that a family's rules may know of an address is its remainder by this.
pub(super) const ALIGNMENT: u64 = 256;
/// The number of the workspace. Operands follow it.
pub(super) const WORKSPACE: usize = 0;
pub(super) const MAX_BUFFERS: usize = 1 << (TAG_SHIFT - BUFFER_SHIFT);

const TAG: u64 = 0x7;
const TAG_SHIFT: u32 = 60;
const BUFFER_SHIFT: u32 = 48;
/// An offset counts from the middle of its range, as a kernel may be given an address before an operand's start.
const ZERO_OFFSET: u64 = 1 << (BUFFER_SHIFT - 1);

/// Stands for the start of a buffer that is as aligned as `like`.
pub(super) fn stand_in(buffer: usize, like: u64) -> u64 {
    TAG << TAG_SHIFT | (buffer as u64) << BUFFER_SHIFT | ZERO_OFFSET | (like % ALIGNMENT)
}

/// What an address stands for, given where each buffer starts. A real one, or a null one, stays as it is.
#[inline]
pub(super) fn resolve(address: u64, start_of: impl Fn(usize) -> u64) -> u64 {
    if address >> TAG_SHIFT != TAG {
        return address;
    }
    let buffer = (address >> BUFFER_SHIFT) as usize % MAX_BUFFERS;
    let start = start_of(buffer);
    start.wrapping_add(address.wrapping_sub(stand_in(buffer, start)))
}

#[cfg(test)]
mod tests {
    use super::{resolve, stand_in};

    #[test]
    fn an_offset_either_way_survives_and_other_addresses_are_left() {
        let starts = [0x7f00_0000_1000, 0x5500_0000_2034];
        let resolved = |address| resolve(address, |buffer| starts[buffer]);
        assert_eq!(resolved(stand_in(0, 0) + (5 << 32)), starts[0] + (5 << 32));
        assert_eq!(resolved(stand_in(1, 0x34) - 0x40), starts[1] - 0x40);
        assert_eq!([0, starts[1]].map(resolved), [0, starts[1]]);
    }
}
