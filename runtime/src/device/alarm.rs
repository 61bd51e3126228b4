//! How a kernel tells the host of a bad index: it sets a word that the host can read without waiting.

use std::ptr::{self, NonNull};
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, Weak};

use kernsmith_codegen::kernel::{IndexCheck, Parameters};

use crate::backend::{Mapped, Opaque, Report};
use crate::memory::Arg;
use crate::process::{Process, ProcessBound};
use crate::{Device, Error, Result};

enum Memory {
    Heap(Box<Report>),
    /// The host's memory, which a GPU reaches at `address`. A forked child may lack it.
    Mapped {
        report: NonNull<Report>,
        address: u64,
        process: Process,
        _owner: ProcessBound<Option<Arc<Opaque>>>,
    },
}

// SAFETY: the pointer is to atomics, which last as long as the context or their owner.
unsafe impl Send for Memory {}
// SAFETY: the same.
unsafe impl Sync for Memory {}

/// A stream's report.
#[derive(Default)]
pub(crate) struct Alarm {
    /// It is made for the first kernel that checks indices.
    memory: OnceLock<Memory>,
    checks: Mutex<Vec<IndexCheck>>,
    /// Those of the other streams whose results this one has used since its last wait.
    followed: Mutex<Vec<Weak<Alarm>>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Memory {
    fn new(device: &Device) -> Result<Memory> {
        Ok(match device.backend().allocate_mapped(size_of::<Report>())? {
            Some(Mapped { pointer, address, owner }) => Memory::Mapped {
                report: pointer.cast(),
                address,
                process: Process::current(),
                _owner: ProcessBound::new("a report", owner),
            },
            None => Memory::Heap(Box::default()),
        })
    }

    fn address(&self) -> u64 {
        match self {
            Memory::Heap(report) => ptr::from_ref(&**report).expose_provenance() as u64,
            Memory::Mapped { address, .. } => *address,
        }
    }
}

impl Alarm {
    /// The report, if a check has failed.
    #[inline]
    fn raised(&self) -> Option<&Report> {
        let report = match self.memory.get()? {
            Memory::Heap(report) => report,
            // SAFETY: an alarm is reached only through a device of its context, and this process has the mapping.
            Memory::Mapped { report, process, .. } if process.is_current() => unsafe { report.as_ref() },
            Memory::Mapped { .. } => return None,
        };
        (report.check.load(Ordering::Acquire) != 0).then_some(report)
    }

    /// Clears the report, and gives it as an error.
    fn take(&self) -> Result<()> {
        let Some(report) = self.raised() else { return Ok(()) };
        let index = report.index.load(Ordering::Relaxed);
        let number = report.check.swap(0, Ordering::AcqRel) as usize;
        // Another thread may have taken it.
        let check = number.checked_sub(1).and_then(|position| lock(&self.checks).get(position).copied());
        check.map_or(Ok(()), |IndexCheck { op, operand, rule }| {
            Err(Error::BadIndex { op: op.to_owned(), operand: operand.to_owned(), index, rule })
        })
    }

    fn number_of(&self, check: IndexCheck) -> u64 {
        let mut checks = lock(&self.checks);
        let position = checks.iter().position(|known| *known == check).unwrap_or_else(|| {
            checks.push(check);
            checks.len() - 1
        });
        position as u64 + 1
    }
}

impl Device {
    /// Points a kernel's `Alarm`s at this stream's report.
    #[inline]
    pub(super) fn tie_alarms(&self, parameters: &mut Parameters) -> Result<()> {
        (0..parameters.alarms().len()).try_for_each(|position| self.tie_alarm(parameters, position))
    }

    #[cold]
    fn tie_alarm(&self, parameters: &mut Parameters, position: usize) -> Result<()> {
        let (offset, check) = parameters.alarms()[position];
        let alarm = &self.0.alarm;
        let memory = match alarm.memory.get() {
            Some(memory) => memory,
            None => Memory::new(self).map(|memory| alarm.memory.get_or_init(|| memory))?,
        };
        let members = [memory.address(), alarm.number_of(check)].map(u64::to_ne_bytes);
        parameters.overwrite(offset, members.as_flattened());
        Ok(())
    }

    /// Reports a bad index that has been met by now, here or on an operand's stream. Every call starts with it.
    #[doc(hidden)]
    #[inline]
    pub fn check_alarms(&self, args: &[Arg]) -> Result<()> {
        self.check_alarm()?;
        args.iter().filter_map(Arg::region).try_for_each(|region| self.follow_alarm_of(region.device))
    }

    #[inline]
    pub(super) fn check_alarm(&self) -> Result<()> {
        if self.0.alarm.raised().is_some() { self.report_alarm() } else { Ok(()) }
    }

    #[cold]
    fn report_alarm(&self) -> Result<()> {
        // A kernel that is still running would raise it again.
        if !self.backend().is_captured()? {
            self.backend().synchronize()?;
        }
        self.0.alarm.take()
    }

    /// Says that this stream uses results of another, so that its next wait reports that one's bad indices too.
    #[inline]
    pub(crate) fn follow_alarm_of(&self, other: &Device) -> Result<()> {
        if Arc::ptr_eq(&self.0.alarm, &other.0.alarm) { Ok(()) } else { self.follow_foreign_alarm(other) }
    }

    fn follow_foreign_alarm(&self, other: &Device) -> Result<()> {
        other.check_alarm()?;
        let alarm = &other.0.alarm;
        let mut upstream = lock(&alarm.followed).clone();
        upstream.extend(alarm.memory.get().map(|_| Arc::downgrade(alarm)));
        for alarm in upstream {
            let mut followed = lock(&self.0.alarm.followed);
            followed.retain(|known| known.strong_count() > 0 && !known.ptr_eq(&alarm));
            followed.push(alarm);
        }
        Ok(())
    }

    /// Runs `wait`, which must wait for all that this stream has queued, and then reports any bad index of that work.
    pub(crate) fn wait_in<R, E: From<Error>>(&self, wait: impl FnOnce() -> Result<R, E>) -> Result<R, E> {
        let followed = std::mem::take(&mut *lock(&self.0.alarm.followed));
        let result = wait()?;
        followed.iter().filter_map(Weak::upgrade).try_for_each(|alarm| alarm.take())?;
        self.0.alarm.take()?;
        Ok(result)
    }
}
