//! One rank's end of a group of GPUs.

use std::ffi::{c_int, c_void};
use std::fmt;

use kernsmith_runtime::process::{ExitDelay, ProcessBound};

use super::all_gather::AllGather;
use super::collectives::Collectives;
use super::context::Context;
use super::handshake::{self, describe};
use super::nccl::{Nccl, UniqueId};
use super::reduce::Reduce;
use super::schedule::Ring;
use super::staging::Staging;
use super::threads::Threads;
use super::{Options, World, rendezvous};
use crate::gemm::Job;
use crate::{Device, Error, Result};

/// How the ranks share `out = a bᵀ`, where `a` is `[M, K]` and `b` is `[N, K]`. Each of P has an equal, contiguous part.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Form {
    /// A rank has `[M / P, K]` of `a` and `[N / P, K]` of `b`. It gathers `a`, and gets `[M, N / P]`.
    AllGather,
    /// A rank has `[M, K / P]` of `a` and `[N, K / P]` of `b`, and gets `[M / P, N]` of the sum.
    ReduceScatter,
    /// The same parts, and each gets all `[M, N]` of the sum.
    AllReduce,
}

/// One rank of a group that makes GEMMs together.
pub struct Communicator {
    /// Until it has failed. It is dropped before the memory that its transfers use.
    link: ProcessBound<Option<Box<dyn Collectives>>>,
    device: Device,
    /// For the handshake, which need not wait for the device's own work.
    handshake_stream: Device,
    ring: Ring,
    options: Options,
    handshake_staging: Staging,
    /// Transfers touch nothing of the caller's, only this.
    staging: Staging,
}

/// A form that has only its launches and its transfers left.
enum Prepared<'a> {
    AllGather(AllGather<'a>),
    Reduce(Reduce<'a>),
}

impl Communicator {
    /// Joins the ranks that call this with the same `id`, and waits for them all.
    pub fn new(
        device: &Device,
        id: &UniqueId,
        rank: usize,
        size: usize,
        options: &Options,
    ) -> Result<Communicator> {
        let ring = Ring { rank, size };
        options.check(device, ring)?;
        let _delay = ExitDelay::begin();
        let numbers = [rank, size, options.spared].map(|number| number as c_int);
        let nccl = Nccl::create(device, id, numbers, options.timeout)?;
        Communicator::over(Box::new(nccl), device, ring, options)
    }

    /// Joins the processes that a launcher started. Rank 0 hands them the id over TCP.
    pub fn from_world(device: &Device, world: &World, options: &Options) -> Result<Communicator> {
        options.check(device, Ring { rank: world.rank, size: world.size })?;
        let id = rendezvous::share(world, options.timeout, || UniqueId::new().map(|id| id.to_bytes()))?;
        Communicator::new(device, &UniqueId::from_bytes(id), world.rank, world.size, options)
    }

    /// Borrows an `ncclComm_t`, which is never aborted or destroyed here.
    ///
    /// If it is a blocking one, NCCL itself may wait for ever for a peer that it has not connected to yet. After a
    /// failure, abort it; the memory of the transfers that were under way is leaked.
    ///
    /// # Safety
    /// It must be a communicator on `device`'s GPU, of the `libnccl.so.2` that the process has loaded. It must
    /// outlive this, and be used by nothing else during a call.
    pub unsafe fn from_raw(
        device: &Device,
        communicator: *mut c_void,
        options: &Options,
    ) -> Result<Communicator> {
        // SAFETY: the caller vouches for it.
        let (nccl, [rank, size]) = unsafe { Nccl::borrow(device, communicator, options.timeout)? };
        options.check(device, Ring { rank, size })?;
        Communicator::over(Box::new(nccl), device, Ring { rank, size }, options)
    }

    /// All the ranks of a group on one device, with no NCCL, for tests. Each must be run on a thread of its own.
    pub fn threads(device: &Device, size: usize, options: &Options) -> Result<Vec<Communicator>> {
        options.check(device, Ring { rank: 0, size })?;
        let links = Threads::connected(size, options.timeout).into_iter().enumerate();
        links
            .map(|(rank, link)| Communicator::over(Box::new(link), device, Ring { rank, size }, options))
            .collect()
    }

    fn over(
        link: Box<dyn Collectives>,
        device: &Device,
        ring: Ring,
        options: &Options,
    ) -> Result<Communicator> {
        Ok(Communicator {
            link: ProcessBound::new("the communicator", Some(link)),
            device: device.clone(),
            handshake_stream: device.on_new_stream()?,
            ring,
            options: options.clone(),
            handshake_staging: Staging::default(),
            staging: Staging::default(),
        })
    }

    /// Its number, from 0.
    pub fn rank(&self) -> usize {
        self.ring.rank
    }

    /// How many ranks there are.
    pub fn size(&self) -> usize {
        self.ring.size
    }

    /// Runs this rank's part of a GEMM: a [`matmul`](crate::gemm::matmul) with no batch, whose output is on this
    /// communicator's device and stream. Every rank must call it, with the same form, formats and shapes.
    ///
    /// The epilogue is that of the rank's own output, and sees the whole sum. The call returns when the transfers
    /// have ended, with the last launch still queued. With one rank it is [`Job::run`]; with more it
    /// cannot be captured in a graph, and uses no lent workspace.
    pub fn run(&mut self, form: Form, job: Job) -> Result<()> {
        if self.ring.size == 1 && self.options.is_plain_alone {
            return describe(form, &job, &self.device, &self.options).and_then(|_| job.run());
        }
        self.device.refuse_in_capture("wait for other ranks")?;
        let _delay = ExitDelay::begin();
        let Communicator { link, device, handshake_stream, ring, options, handshake_staging, staging } = self;
        let link = link.get_mut()?;
        let open = link.as_deref_mut().ok_or_else(|| Error::unreachable("an earlier call failed"))?;
        let prepared = describe(form, &job, device, options).and_then(|description| {
            let context = Context { device, ring: *ring, options, staging };
            Ok(match form {
                Form::AllGather => (description, Prepared::AllGather(AllGather::prepare(job, context)?)),
                _ => (description, Prepared::Reduce(Reduce::prepare(job, form, context)?)),
            })
        });
        let own = match &prepared {
            Ok((description, _)) => description.clone(),
            Err(error) => format!("nothing, as {error}"),
        };

        let descriptions = handshake::exchange(open, handshake_stream, *ring, handshake_staging, &own);
        let outcome = descriptions.and_then(|all| {
            let prepared = match prepared {
                Ok((_, prepared)) => prepared,
                Err(error) => return Ok(Err(error)),
            };
            if let Some(other) = all.iter().position(|description| *description != all[ring.rank]) {
                let reason = format!("rank {} runs {own}; rank {other} runs {}", ring.rank, all[other]);
                return Ok(Err(Error::disagreement(reason)));
            }
            match prepared {
                // SAFETY: the staging memory stays until the transfers have finished or been abandoned.
                Prepared::AllGather(form) => unsafe { form.launch(open) }.map(Ok),
                // SAFETY: the same.
                Prepared::Reduce(form) => unsafe { form.launch(open) }.map(Ok),
            }
        });
        // An error within leaves the ranks in step. Any other may have left transfers half done.
        outcome.unwrap_or_else(|error| {
            if link.take().is_some_and(|link| !link.abandon()) {
                std::mem::forget([handshake_staging, staging].map(std::mem::take));
            }
            Err(error)
        })
    }
}

impl fmt::Debug for Communicator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Communicator(rank {} of {} on {})", self.ring.rank, self.ring.size, self.device)
    }
}
