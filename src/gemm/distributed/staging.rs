//! The memory that transfers use.

use kernsmith_runtime::memory::for_peers;

use crate::{Device, Result, Tensor};

/// It grows and is reused. NCCL before 2.24 writes straight to it from another GPU of the process, so it is not the pool's.
#[derive(Default)]
pub(super) struct Staging {
    current: Option<Tensor<u8>>,
    /// Freeing such memory may wait for a peer's kernel, which is waiting for this rank.
    outgrown: Vec<Tensor<u8>>,
}

impl Staging {
    /// At least this many bytes, which hold anything.
    pub fn reserve(&mut self, device: &Device, needed: usize) -> Result<&mut Tensor<u8>> {
        let held = self.current.as_ref().map_or(0, |memory| memory.shape()[0]);
        self.outgrown.extend(self.current.take_if(|_| held < needed));
        let memory = match self.current.take() {
            Some(memory) => memory,
            // Doubling keeps all that is outgrown smaller than what is in use.
            // SAFETY: a form reads only what it or a transfer has written.
            None => unsafe { for_peers(device, needed.max(2 * held))? },
        };
        Ok(self.current.insert(memory))
    }
}
