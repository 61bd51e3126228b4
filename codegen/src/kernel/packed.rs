//! A parameter whose Rust type has been forgotten, so that different kernels' launches can have one type.

use smallvec::{Array, SmallVec};

use super::{IndexCheck, Parameter, Parameters, Sink, TensorMap};

const WORD: usize = size_of::<u64>();

/// The bytes of a struct, and which of them are addresses. It allocates only if they outgrow `Words`.
#[derive(Clone, Debug)]
pub(crate) struct Packed<Words: Array<Item = u64>> {
    words: SmallVec<Words>,
    /// In bytes. The rest of the last word is zero.
    length: usize,
    /// A bit for each word, up to the last that is an address.
    is_address: SmallVec<[u64; 2]>,
    /// Each with its first word.
    alarms: SmallVec<[(usize, IndexCheck); 1]>,
}

impl<Words: Array<Item = u64>> Packed<Words> {
    #[inline]
    pub fn new() -> Self {
        Packed { words: SmallVec::new(), length: 0, is_address: SmallVec::new(), alarms: SmallVec::new() }
    }

    /// Adds a member, or all the members of a struct.
    #[inline]
    pub fn push<P: Parameter>(&mut self, member: &P) {
        const { assert!(P::ALIGNMENT <= WORD, "a tensor map cannot be packed") };
        member.write(self);
    }

    /// The bytes that it adds to a kernel's parameters.
    #[cfg(feature = "gemm")]
    pub fn size(&self) -> usize {
        self.words.len() * WORD
    }

    /// Adds it as the kernel's next parameter.
    pub fn put_into(&self, parameters: &mut Parameters) {
        parameters.next();
        let mut words = self.words.iter().enumerate();
        while let Some((position, &word)) = words.next() {
            let is_address =
                self.is_address.get(position / 64).is_some_and(|bits| bits >> (position % 64) & 1 == 1);
            match self.alarms.iter().find(|&&(first_word, _)| first_word == position) {
                Some(&(_, check)) => {
                    parameters.put_alarm(check);
                    words.next();
                }
                _ if is_address => parameters.put_address(word),
                _ => parameters.put_bytes(&word.to_ne_bytes()),
            }
        }
    }
}

impl<Words: Array<Item = u64>> Sink for Packed<Words> {
    #[inline]
    fn pad_to(&mut self, alignment: usize) {
        self.length = self.length.next_multiple_of(alignment);
    }

    #[inline]
    fn put<const SIZE: usize>(&mut self, number: [u8; SIZE]) {
        self.pad_to(SIZE);
        let start = self.length % WORD;
        let mut bytes = [0; WORD];
        bytes[start..][..SIZE].copy_from_slice(&number);
        match self.words.last_mut() {
            Some(last) if start > 0 => *last |= u64::from_ne_bytes(bytes),
            _ => self.words.push(u64::from_ne_bytes(bytes)),
        }
        self.length += SIZE;
    }

    #[inline]
    fn put_address(&mut self, address: u64) {
        let position = self.words.len();
        self.put(address.to_ne_bytes());
        while self.is_address.len() <= position / 64 {
            self.is_address.push(0);
        }
        self.is_address[position / 64] |= 1 << (position % 64);
    }

    fn put_tensor_map(&mut self, _: TensorMap) {
        unreachable!("`push` does not compile for what holds one");
    }

    fn put_alarm(&mut self, check: IndexCheck) {
        self.alarms.push((self.words.len(), check));
        [0u64; 2].write(self);
    }
}
