//! Transfers by NCCL, on a stream of their own.

use std::collections::VecDeque;
use std::ffi::c_int;
use std::fmt;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use cudarc::driver::{CudaEvent, CudaStream};
use kernsmith_runtime::failed_to;

use super::collectives::{Collectives, Span, Transfer};
use super::library::{
    BFLOAT16, FLOAT32, FLOAT64, Handle, INT32, NcclConfig, NcclLibrary, RawId, SUCCESS, SUM, Status, UINT8,
};
use crate::{DType, Device, Error, Result};

/// The name of a communicator that is being made. One rank makes it, and gets its bytes to the others.
#[derive(Clone, PartialEq, Eq)]
pub struct UniqueId([u8; 128]);

impl UniqueId {
    /// A new one, which serves one communicator while this process lives.
    pub fn new() -> Result<UniqueId> {
        let library = NcclLibrary::get()?;
        let mut id = RawId([0; _]);
        // SAFETY: the pointer is to a local.
        library.check(unsafe { (library.unique_id)(&mut id) })?;
        Ok(UniqueId(id.0))
    }

    /// An `ncclUniqueId` from another rank.
    pub fn from_bytes(bytes: [u8; 128]) -> UniqueId {
        UniqueId(bytes)
    }

    /// As an `ncclUniqueId`.
    pub fn to_bytes(&self) -> [u8; 128] {
        self.0
    }
}

impl fmt::Debug for UniqueId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("UniqueId")
    }
}

pub(super) struct Nccl {
    library: &'static NcclLibrary,
    /// Null once it has been aborted.
    handle: Handle,
    is_owned: bool,
    stream: Arc<CudaStream>,
    /// The end of each transfer that has not finished.
    pending: VecDeque<CudaEvent>,
    timeout: Duration,
}

// SAFETY: a communicator may be used from any one thread at a time.
unsafe impl Send for Nccl {}

impl Nccl {
    fn new(device: &Device, handle: Handle, is_owned: bool, timeout: Duration) -> Result<Nccl> {
        let context = device.stream().ok_or_else(|| Error::unsupported("NCCL needs a GPU"))?.context();
        // The highest priority, so that its blocks go before those of a product that are still waiting.
        let stream = context.new_stream_with_priority(c_int::MIN).map_err(failed_to("create a stream"))?;
        Ok(Nccl { library: NcclLibrary::get()?, handle, is_owned, stream, pending: VecDeque::new(), timeout })
    }

    pub fn create(
        device: &Device,
        id: &UniqueId,
        [rank, size, blocks]: [c_int; 3],
        timeout: Duration,
    ) -> Result<Nccl> {
        let mut nccl = Nccl::new(device, std::ptr::null_mut(), true, timeout)?;
        let mut settings = NcclConfig::nonblocking(blocks);
        // SAFETY: making the stream made its context current, and the pointers are to locals that outlive the wait.
        let status =
            unsafe { (nccl.library.create)(&mut nccl.handle, size, RawId(id.0), rank, &mut settings) };
        nccl.settle(status, "the other ranks to join").inspect_err(|_| nccl.abort())?;
        Ok(nccl)
    }

    /// Returns its rank and size too.
    ///
    /// # Safety
    /// As for [`Communicator::from_raw`](super::Communicator::from_raw).
    pub unsafe fn borrow(device: &Device, handle: Handle, timeout: Duration) -> Result<(Nccl, [usize; 2])> {
        let nccl = Nccl::new(device, handle, false, timeout)?;
        let mut numbers = [0; 2];
        for (ask, number) in [nccl.library.rank, nccl.library.count].into_iter().zip(&mut numbers) {
            // SAFETY: the caller vouches for the handle, and NCCL refuses a null one.
            nccl.library.check(unsafe { ask(handle, number) })?;
        }
        Ok((nccl, numbers.map(|number| number as usize)))
    }

    /// Polls until `is_done`, which is told whether NCCL has dealt with every call.
    fn wait(&self, what: &str, mut is_done: impl FnMut(bool) -> Result<bool>) -> Result<()> {
        /// A longer wait is not worth a core.
        const MAX_SPIN: Duration = Duration::from_millis(50);
        let start = Instant::now();
        loop {
            let mut state = SUCCESS;
            // SAFETY: the communicator is alive, and the pointer is to a local.
            self.library.check(unsafe { (self.library.state)(self.handle, &mut state) })?;
            self.library.check(state)?;
            match start.elapsed() {
                _ if is_done(state == SUCCESS)? => return Ok(()),
                waited if waited > self.timeout => {
                    return Err(Error::unreachable(format!("it waited {:?} for {what}", self.timeout)));
                }
                waited if waited > MAX_SPIN => std::thread::sleep(Duration::from_millis(1)),
                _ => std::thread::yield_now(),
            }
        }
    }

    /// Waits until a call has taken effect. One that queues a kernel has then queued it.
    fn settle(&self, status: Status, what: &str) -> Result<()> {
        self.library.check(status)?;
        self.wait(what, Ok)
    }

    /// # Safety
    /// As for [`Collectives::start`], and a group must be open.
    unsafe fn queue(&self, transfer: &Transfer) -> Result<()> {
        let Nccl { library, handle, .. } = self;
        let stream = self.stream.cu_stream().cast();
        match transfer {
            Transfer::Exchange { sends, receives } => {
                let sends = sends.iter().map(|message| (library.send, message));
                let all = sends.chain(receives.iter().map(|message| (library.receive, message)));
                all.filter(|(_, (_, span))| span.bytes > 0).try_for_each(
                    |(call, &(peer, Span { address, bytes }))| {
                        // SAFETY: the caller vouches for the memory.
                        library.check(unsafe { call(address, bytes, UINT8, peer as c_int, *handle, stream) })
                    },
                )
            }
            &Transfer::Sum(Span { address, bytes }, dtype) => {
                let count = bytes / dtype.size();
                let kind = match dtype {
                    DType::I32 => INT32,
                    DType::F32 => FLOAT32,
                    DType::F64 => FLOAT64,
                    _ => BFLOAT16,
                };
                // SAFETY: the same.
                library.check(unsafe {
                    (library.all_reduce)(address, address, count, kind, SUM, *handle, stream)
                })
            }
        }
    }

    /// Stops its kernels, if it is ours to stop.
    fn abort(&mut self) {
        let handle = std::mem::replace(&mut self.handle, std::ptr::null_mut());
        if self.is_owned && !handle.is_null() {
            // SAFETY: the communicator is alive, and is not used again.
            unsafe { (self.library.abort)(handle) };
            _ = self.stream.synchronize();
        }
    }
}

impl Collectives for Nccl {
    unsafe fn start(&mut self, device: &Device, transfer: Transfer) -> Result<()> {
        let joined = device.stream().map_or(Ok(()), |queued| self.stream.join(queued));
        joined.map_err(failed_to("order streams"))?;
        // SAFETY: the caller vouches for the memory, and the group is closed whatever happens in it.
        let (queued, status) = unsafe {
            self.library.check((self.library.group_start)())?;
            (self.queue(&transfer), (self.library.group_end)())
        };
        queued?;
        self.settle(status, "the other ranks to connect")?;
        self.pending.push_back(self.stream.record_event(None).map_err(failed_to("record an event"))?);
        Ok(())
    }

    fn finish(&mut self) -> Result<()> {
        let Some(end) = self.pending.front() else { return Ok(()) };
        self.wait("a transfer", |_| end.try_is_complete().map_err(failed_to("finish a transfer")))?;
        self.pending.pop_front();
        Ok(())
    }

    fn abandon(mut self: Box<Self>) -> bool {
        self.abort();
        // NCCL may yet launch what it was asked to.
        std::mem::forget((!self.is_owned).then(|| self.stream.clone()));
        self.is_owned
    }
}

impl Drop for Nccl {
    /// A peer may still be waiting for bytes that this rank has sent, so it is not just aborted.
    fn drop(&mut self) {
        let is_idle = self.is_owned && !self.handle.is_null() && self.pending.is_empty();
        // SAFETY: the communicator is alive.
        let finalize = || unsafe { (self.library.finalize)(self.handle) };
        if !is_idle || self.settle(finalize(), "the last transfers").is_err() {
            return self.abort();
        }
        // Destroying may wait for peers, and cannot be polled.
        let (ended, end) = mpsc::channel();
        let destroy = self.library.destroy;
        let handle = self.handle.expose_provenance();
        // SAFETY: the communicator is alive, and is not used again.
        let destroy = move || ended.send(unsafe { destroy(std::ptr::with_exposed_provenance_mut(handle)) });
        let thread = std::thread::Builder::new().spawn(destroy);
        // A thread that has used CUDA must be gone before the process exits.
        _ = thread.map(|thread| end.recv_timeout(self.timeout).map(|_| thread.join()));
    }
}
