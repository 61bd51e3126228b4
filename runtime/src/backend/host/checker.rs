//! Checks each access of a checked kernel before it happens.

use std::collections::HashMap;
use std::ops::Range;

use super::fault::{FaultKind, Stop};
use super::frame::{Entry, Event, WARP_SIZE};
use super::image::Image;
use crate::memory::Arg;
use crate::{Error, Result};

const MAX_BLOCK_THREADS: usize = 1024;
/// This many threads of a warp are enough to race with any other, which keeps a byte's history short.
const REMEMBERED_PER_WARP: usize = 2;

/// One thread's use of some memory.
#[derive(Clone, Copy)]
pub(super) struct Access {
    pub event: Event,
    pub thread: usize,
    pub site: usize,
}

/// The bytes that an argument spans.
#[derive(Clone)]
pub(crate) struct Extent {
    bytes: Range<usize>,
    is_writable: bool,
}

impl Extent {
    pub fn of_each(args: &[Arg]) -> impl Iterator<Item = Extent> {
        args.iter().filter_map(|arg| {
            let bytes = arg.bytes()?;
            Some(Extent { bytes: bytes.start as usize..bytes.end as usize, is_writable: arg.is_writable() })
        })
    }
}

pub(super) struct Checker {
    entry: Entry,
    image: Image,
    buffers: Vec<Extent>,
    dynamic_shared: Range<usize>,
    /// Who has used each byte of shared memory since the block's last barrier, and in which epoch of their warp.
    history: HashMap<usize, Vec<(Access, u32)>>,
    /// How many barriers and shuffles each warp has passed.
    warp_epochs: [u32; MAX_BLOCK_THREADS / WARP_SIZE],
}

impl Checker {
    pub fn new(entry: Entry, buffers: Vec<Extent>) -> Result<Checker> {
        let image = Image::containing(entry as usize)
            .ok_or_else(|| Error::unsupported("the checked host device needs Linux"))?;
        Ok(Checker {
            entry,
            image,
            buffers,
            dynamic_shared: 0..0,
            history: HashMap::new(),
            warp_epochs: [0; _],
        })
    }

    pub fn begin_block(&mut self, dynamic_shared: usize, bytes: usize) {
        self.dynamic_shared = dynamic_shared..dynamic_shared + bytes;
        self.pass_block_barrier();
        self.poison_static_shared();
    }

    /// A block finds anything there, as on a GPU. This also sets the flags by which g++ would have the first thread
    /// construct an array of complex numbers, which would look like a race.
    fn poison_static_shared(&self) {
        let bytes = &self.image.thread_locals;
        if !bytes.is_empty() {
            // SAFETY: they are this thread's, hold only the kernel's shared memory, and the block has not used them yet.
            unsafe {
                std::ptr::with_exposed_provenance_mut::<u8>(bytes.start).write_bytes(u8::MAX, bytes.len())
            };
        }
    }

    pub fn pass_block_barrier(&mut self) {
        self.history.clear();
    }

    pub fn pass_warp_barrier(&mut self, warp: usize) {
        self.warp_epochs[warp] += 1;
    }

    pub fn check(&mut self, access: Access, address: usize, bytes: usize) -> Result<(), Stop> {
        let stop = |kind, message| Err(Stop::new(kind, access.thread, access.site, message));
        let verb = match access.event {
            Event::Misaligned => {
                return stop(
                    FaultKind::Misaligned,
                    format!("it accesses {address:#x}, which is not a multiple of {bytes}"),
                );
            }
            Event::BadIndex => {
                return stop(
                    FaultKind::OutOfBounds,
                    format!("its index {} is outside the array", address as i32),
                );
            }
            event => verb(event),
        };
        let within =
            |range: &Range<usize>| range.start <= address && address.saturating_add(bytes) <= range.end;
        let mut holders = self.buffers.iter().filter(|buffer| within(&buffer.bytes)).peekable();
        if holders.peek().is_some() {
            return match access.event == Event::Read || holders.any(|buffer| buffer.is_writable) {
                true => Ok(()),
                false => {
                    stop(FaultKind::OutOfBounds, format!("it {verb} an argument that is only to be read"))
                }
            };
        }
        if within(&self.image.loaded) {
            return Ok(());
        }
        if self.image.thread_locals.is_empty() && !within(&self.dynamic_shared) {
            // The loader allocates them at their first use. Asking it walks every loaded library.
            self.image = Image::containing(self.entry as usize).unwrap_or_else(|| self.image.clone());
            self.poison_static_shared();
        }
        if within(&self.dynamic_shared) || within(&self.image.thread_locals) {
            return (address..address + bytes).try_for_each(|byte| self.check_shared(access, byte));
        }
        stop(FaultKind::OutOfBounds, format!("it {verb} {bytes} bytes {}", self.locate(address)))
    }

    /// Notes a use of one byte of shared memory, unless it races with an earlier one.
    fn check_shared(&mut self, access: Access, byte: usize) -> Result<(), Stop> {
        let warp = access.thread / WARP_SIZE;
        let epoch = self.warp_epochs[warp];
        let uses = self.history.entry(byte).or_default();
        let races = |&&(earlier, then): &&(Access, u32)| {
            let ordered =
                earlier.thread == access.thread || (earlier.thread / WARP_SIZE == warp && then < epoch);
            !ordered && (earlier.event != access.event || access.event == Event::Write)
        };
        if let Some((earlier, _)) = uses.iter().find(races) {
            let now = verb(access.event);
            let then = verb(earlier.event);
            let message = format!(
                "it {now} shared memory that thread {} {then}, with no barrier between",
                earlier.thread
            );
            return Err(Stop {
                other_site: Some(earlier.site),
                ..Stop::new(FaultKind::Race, access.thread, access.site, message)
            });
        }
        let alike = |&(earlier, _): &(Access, u32)| {
            earlier.event == access.event && earlier.thread / WARP_SIZE == warp
        };
        let still_matters =
            |&(earlier, then): &(Access, u32)| earlier.thread != access.thread && then == epoch;
        uses.retain(|entry| !alike(entry) || still_matters(entry));
        if uses.iter().filter(|entry| alike(entry)).count() < REMEMBERED_PER_WARP {
            uses.push((access, epoch));
        }
        Ok(())
    }

    /// Where a stray address is, from the nearest memory that the kernel has.
    fn locate(&self, address: usize) -> String {
        let buffers = self
            .buffers
            .iter()
            .enumerate()
            .map(|(number, buffer)| (&buffer.bytes, format!("buffer {number}")));
        let shared = [(&self.dynamic_shared, "dynamic"), (&self.image.thread_locals, "static")];
        let known = buffers.chain(shared.map(|(range, kind)| (range, format!("{kind} shared memory"))));
        match known.min_by_key(|(range, _)| address.abs_diff(range.start).min(address.abs_diff(range.end))) {
            Some((range, name)) => format!(
                "at byte {} of {name}, which has {}",
                address.wrapping_sub(range.start) as isize,
                range.len()
            ),
            None => format!("at {address:#x}"),
        }
    }
}

fn verb(event: Event) -> &'static str {
    match event {
        Event::Write => "writes",
        Event::Atomic => "atomically updates",
        _ => "reads",
    }
}
