//! All that a GEMM asks of the other ranks.

use super::schedule::Ring;
use crate::{DType, Device, Result, ViewMut};

/// Bytes on a rank's device.
#[derive(Clone, Copy, Debug)]
pub(super) struct Span {
    pub address: u64,
    pub bytes: usize,
}

/// Every rank makes the same transfers, in the same order.
#[derive(Debug)]
pub(super) enum Transfer {
    /// Messages to and from other ranks. Those between two ranks arrive in order.
    Exchange { sends: Vec<(usize, Span)>, receives: Vec<(usize, Span)> },
    /// Replaces each element by its sum over the ranks, with the same bits on all.
    Sum(Span, DType),
}

pub(super) trait Collectives: Send {
    /// Starts a transfer, after the work that `device` has queued and beside what it queues next.
    ///
    /// # Safety
    /// Until the transfer has finished, its memory must stay allocated and not be written.
    unsafe fn start(&mut self, device: &Device, transfer: Transfer) -> Result<()>;

    /// Waits for the oldest transfer that has not finished, but no longer than the timeout.
    fn finish(&mut self) -> Result<()>;

    /// Gives up for good, and says whether the transfers' memory can now be freed.
    fn abandon(self: Box<Self>) -> bool;
}

impl Span {
    /// The parts from `first` up to `end`, if it is cut into `count` equal ones.
    pub fn parts(self, first: usize, end: usize, count: usize) -> Span {
        let each = self.bytes.checked_div(count).unwrap_or(0);
        Span { address: self.address + (first * each) as u64, bytes: (end - first) * each }
    }

    pub fn part(self, number: usize, count: usize) -> Span {
        self.parts(number, number + 1, count)
    }

    /// # Safety
    /// As for [`Device::view_raw_mut`].
    pub unsafe fn view(
        self,
        device: &Device,
        dtype: DType,
        shape: impl AsRef<[usize]>,
    ) -> Result<ViewMut<'_>> {
        // SAFETY: the caller vouches for the memory.
        unsafe { device.view_raw_mut(self.address, dtype, self.bytes / dtype.size()) }?.reshape(shape)
    }
}

impl Ring {
    /// The steps of an all-gather, in place, of each of these spans. It brings the parts at these distances ahead.
    pub fn gather(self, spans: &[Span], distances: impl Iterator<Item = usize> + Clone) -> Transfer {
        let messages =
            || spans.iter().flat_map(|span| distances.clone().map(move |distance| (span, distance)));
        let send =
            |(span, distance): (&Span, usize)| (self.behind(distance), span.part(self.rank, self.size));
        let receive = |(span, distance): (&Span, usize)| {
            (self.ahead(distance), span.part(self.ahead(distance), self.size))
        };
        Transfer::Exchange {
            sends: messages().map(send).collect(),
            receives: messages().map(receive).collect(),
        }
    }
}
