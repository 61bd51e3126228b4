//! Transfers between the threads of one process, through the host's memory. It is for tests.
//!
//! Bytes leave as early as they could and arrive as late, so a GEMM that does not wait for them goes wrong.

use std::collections::VecDeque;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Duration;

use super::collectives::{Collectives, Span, Transfer};
use crate::{DType, Device, Error, Op, Result, catalog};

pub(super) struct Threads {
    /// To each rank, and from each.
    senders: Vec<Sender<Vec<u8>>>,
    receivers: Vec<Receiver<Vec<u8>>>,
    pending: VecDeque<(Device, Transfer)>,
    timeout: Duration,
}

impl Threads {
    pub fn connected(size: usize, timeout: Duration) -> Vec<Threads> {
        let alone = |_| Threads { senders: vec![], receivers: vec![], pending: VecDeque::new(), timeout };
        let mut ranks: Vec<Threads> = (0..size).map(alone).collect();
        for (from, to) in (0..size).flat_map(|from| (0..size).map(move |to| (from, to))) {
            let (sender, receiver) = channel();
            ranks[from].senders.push(sender);
            ranks[to].receivers.push(receiver);
        }
        ranks
    }

    /// Writes the next message from a rank to `span`, or adds it.
    fn receive(&self, device: &Device, (peer, span): (usize, Span), dtype: DType, adds: bool) -> Result<()> {
        let lost = |cause| Error::unreachable(format!("rank {peer}: {cause}"));
        let shape = [span.bytes / dtype.size()];
        let message = device.upload_bytes(
            &self.receivers[peer].recv_timeout(self.timeout).map_err(lost)?,
            dtype,
            shape,
        )?;
        // SAFETY: whoever started the transfer vouched for the memory.
        let own = || unsafe { span.view(device, dtype, shape) };
        match adds {
            true => {
                Op::run(&catalog::add::op(), &mut [own()?.view().into(), (&message).into(), own()?.into()])
            }
            false => Op::run(&catalog::copy::op(), &mut [(&message).into(), own()?.into()]),
        }
    }
}

impl Collectives for Threads {
    unsafe fn start(&mut self, device: &Device, transfer: Transfer) -> Result<()> {
        let sends = match &transfer {
            Transfer::Exchange { sends, .. } => sends.clone(),
            Transfer::Sum(span, _) => (0..self.senders.len()).map(|peer| (peer, *span)).collect(),
        };
        for (peer, span) in sends {
            // SAFETY: the caller vouches for the memory.
            let bytes = unsafe { span.view(device, DType::U8, [span.bytes]) }?.typed::<u8>()?;
            let sent = self.senders[peer].send(catalog::copy(&bytes)?.to_vec()?);
            sent.map_err(|_| Error::unreachable(format!("rank {peer} has gone")))?;
        }
        self.pending.push_back((device.clone(), transfer));
        Ok(())
    }

    fn finish(&mut self) -> Result<()> {
        match self.pending.pop_front() {
            Some((device, Transfer::Exchange { receives, .. })) => {
                receives.into_iter().try_for_each(|message| self.receive(&device, message, DType::U8, false))
            }
            Some((device, Transfer::Sum(span, dtype))) => (0..self.receivers.len())
                .try_for_each(|peer| self.receive(&device, (peer, span), dtype, peer > 0)),
            None => Ok(()),
        }
    }

    fn abandon(self: Box<Self>) -> bool {
        true
    }
}
