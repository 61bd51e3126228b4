//! What a form is prepared with.

use super::Options;
use super::collectives::Span;
use super::schedule::Ring;
use super::staging::Staging;
use crate::{Device, Result};

const ALIGNMENT: usize = 256;

pub(super) struct Context<'a> {
    pub device: &'a Device,
    pub ring: Ring,
    pub options: &'a Options,
    pub staging: &'a mut Staging,
}

impl Context<'_> {
    /// Staging memory of these sizes, which holds anything. It lasts until the next call.
    pub fn stage<const N: usize>(&mut self, sizes: [usize; N]) -> Result<[Span; N]> {
        let needed = sizes.iter().map(|bytes| bytes.next_multiple_of(ALIGNMENT)).sum();
        let mut next = self.staging.reserve(self.device, needed)?.view().buffer_address();
        Ok(sizes.map(|bytes| {
            let address = next;
            next += bytes.next_multiple_of(ALIGNMENT) as u64;
            Span { address, bytes }
        }))
    }
}
