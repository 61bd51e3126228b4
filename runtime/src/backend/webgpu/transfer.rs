//! Copies to and from the host, and waits. Each wait also fetches the reports of bad indices.

use std::collections::HashMap;
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::atomic::Ordering;
use std::sync::{Arc, PoisonError, Weak, mpsc};

use wgpu::BufferUsages;

use super::batch::Command;
use super::buffers::{USAGES, WORD, words_around};
use super::gpu::{Gpu, buffer, catching, failure};
use crate::Result;
use crate::backend::{Mapped, Report};

/// A large copy goes in pieces, as each needs as much memory again on the way.
const PIECE_BYTES: usize = 64 << 20;
/// `Report` of interface.rs: whether it is claimed, the check, and the index.
const REPORT_BYTES: usize = 16;

/// The report that shaders write, and the one that the host reads.
struct Mirror {
    buffer: wgpu::Buffer,
    report: Report,
}

#[derive(Default)]
pub(super) struct Reports {
    /// By their addresses, which only number them.
    all: HashMap<u64, Weak<Mirror>>,
    made: u64,
    /// Those that a shader has been given since the last wait.
    watched: Vec<Arc<Mirror>>,
}

impl Reports {
    /// The buffer of a report that is about to be given to a shader.
    pub fn watch(&mut self, address: u64) -> Option<wgpu::Buffer> {
        let mirror = self.all.get(&address)?.upgrade()?;
        if !self.watched.iter().any(|known| Arc::ptr_eq(known, &mirror)) {
            self.watched.push(mirror.clone());
        }
        Some(mirror.buffer.clone())
    }
}

impl Mirror {
    fn publish(&self, written: [u8; REPORT_BYTES]) {
        let bits = u128::from_le_bytes(written);
        let check = (bits >> 32) as u32;
        if check != 0 && self.report.check.load(Ordering::Acquire) == 0 {
            self.report.index.store((bits >> 64) as i64, Ordering::Relaxed);
            self.report.check.store(check.into(), Ordering::Release);
        }
    }
}

impl Gpu {
    pub fn new_report(&self) -> Result<Mapped> {
        let buffer =
            catching(&self.device, || buffer(&self.device, REPORT_BYTES, USAGES)).map_err(failure)?;
        let mirror = Arc::new(Mirror { buffer, report: Report::default() });
        let reports = &mut self.state().reports;
        reports.made += 1;
        reports.all.retain(|_, known| known.strong_count() > 0);
        reports.all.insert(reports.made, Arc::downgrade(&mirror));
        Ok(Mapped {
            pointer: NonNull::from(&mirror.report).cast(),
            address: reports.made,
            owner: Some(mirror),
        })
    }

    pub fn wait(&self) -> Result<()> {
        self.read(0..0, &mut |_| ())
    }

    /// Gives `take` the bytes in order.
    pub fn download(&self, memory: Range<u64>, take: &mut dyn FnMut(&[u8])) -> Result<()> {
        let piece = |start: u64| start..memory.end.min(start + PIECE_BYTES as u64);
        memory.clone().step_by(PIECE_BYTES).try_for_each(|start| self.read(piece(start), take))
    }

    pub fn upload(&self, address: u64, contents: &[u8]) -> Result<()> {
        let head = (address.wrapping_neg() % WORD) as usize;
        let (head, rest) = contents.split_at(head.min(contents.len()));
        let (words, tail) = rest.split_at(rest.len() - rest.len() % WORD as usize);
        let mut start = address;
        for piece in [head]
            .into_iter()
            .chain(words.chunks(PIECE_BYTES))
            .chain([tail])
            .filter(|piece| !piece.is_empty())
        {
            let memory = start..start + piece.len() as u64;
            start = memory.end;
            if piece.len() >= WORD as usize {
                self.write(memory, piece)?;
                continue;
            }
            let word = words_around(&memory);
            let mut bytes = vec![];
            self.read(word.clone(), &mut |old| bytes.extend(old))?;
            bytes[(memory.start - word.start) as usize..][..piece.len()].copy_from_slice(piece);
            self.write(word, &bytes)?;
        }
        Ok(())
    }

    fn write(&self, words: Range<u64>, contents: &[u8]) -> Result<()> {
        {
            let mut state = self.state();
            // The queue puts a write before all that is yet to be submitted.
            if !state.batch.commands.is_empty() {
                self.submit(&mut state)?;
            }
            let (buffer, offset) = state.touch(&words)?;
            catching(&self.device, || self.queue.write_buffer(&buffer, offset, contents)).map_err(failure)?;
        }
        self.wait()
    }

    /// Waits for all that has been accepted. Only by mapping a buffer can one tell that a device is not lost.
    fn read(&self, memory: Range<u64>, take: &mut dyn FnMut(&[u8])) -> Result<()> {
        let _waiting = self.waiting.lock().unwrap_or_else(PoisonError::into_inner);
        let words = words_around(&memory);
        let bytes = words.end - words.start;
        let mut state = self.state();
        let size = bytes as usize + (state.reports.watched.len() + 1) * REPORT_BYTES;
        let create = || buffer(&self.device, size, BufferUsages::MAP_READ | BufferUsages::COPY_DST);
        let landing = catching(&self.device, create).map_err(failure)?;
        if bytes > 0 {
            let from = state.touch(&words)?;
            state.batch.commands.push(Command::Copy { from, to: (landing.clone(), 0), bytes });
        }
        let watched = std::mem::take(&mut state.reports.watched);
        for (mirror, offset) in watched.iter().zip((bytes..).step_by(REPORT_BYTES)) {
            let place = (mirror.buffer.clone(), 0);
            let bytes = REPORT_BYTES as u64;
            state.batch.commands.push(Command::Copy {
                from: place.clone(),
                to: (landing.clone(), offset),
                bytes,
            });
            state.batch.commands.push(Command::Clear { place, bytes });
        }
        self.submit(&mut state)?;
        drop(state);

        self.map(&landing)?;
        let mapped = landing.get_mapped_range(..).map_err(|error| self.lose(error))?;
        let (data, reports) = mapped.split_at(bytes as usize);
        watched.iter().zip(reports.as_chunks().0).for_each(|(mirror, &written)| mirror.publish(written));
        take(&data[(memory.start - words.start) as usize..][..(memory.end - memory.start) as usize]);
        Ok(())
    }

    fn map(&self, landing: &wgpu::Buffer) -> Result<()> {
        let (sender, outcome) = mpsc::channel();
        let ask = || landing.map_async(wgpu::MapMode::Read, .., move |mapped| _ = sender.send(mapped));
        catching(&self.device, ask).map_err(|error| self.lose(error))?;
        // A device that is known to be lost has answered already.
        let mapped = match outcome.try_recv() {
            Ok(mapped) => mapped,
            Err(_) => {
                self.poll()?;
                outcome.recv().map_err(|error| self.lose(error))?
            }
        };
        mapped.map_err(|error| self.lose(error))
    }

    /// wgpu's own `poll` panics if the device is lost meanwhile.
    fn poll(&self) -> Result<()> {
        let core = self.device.as_core().ok_or_else(|| failure("the device is not one of wgpu's own"))?;
        core.poll(wgpu::wgt::PollType::wait_indefinitely()).map(drop).map_err(|error| self.lose(error))
    }
}
