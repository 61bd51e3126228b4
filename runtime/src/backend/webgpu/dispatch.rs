//! Turns the windows among a shader's parameters into bindings.

use std::num::NonZero;
use std::ops::Range;

use kernsmith_codegen::kernel::{Geometry, MAX_PARAMETER_BYTES, Parameters};
use kernsmith_codegen::wgsl::{BINDING_ALIGNMENT, MEMORY_BINDINGS, SHARED_BINDING, Window};

use super::batch::Command;
use super::buffers::{Bound, offset_of, words_around};
use super::gpu::{Gpu, State, catching, failure};
use crate::{Error, Result};

const MAX_BIND_GROUPS: usize = 1024;

/// A window that has memory, and its offset among the parameters.
struct Placed {
    at: usize,
    memory: Range<u64>,
    binding: usize,
    is_written: bool,
}

/// Words that are copied to the shared binding before a dispatch, and back after it if it writes them.
struct Staged {
    words: Range<u64>,
    offset: u64,
    is_written: bool,
}

/// Lays out the windows that share a binding, if any do. Those that overlap stay so.
fn stage(windows: &[Placed]) -> Vec<Staged> {
    let mut sharing: Vec<&Placed> =
        windows.iter().filter(|window| window.binding == SHARED_BINDING).collect();
    if sharing.len() < 2 {
        return vec![];
    }
    sharing.sort_by_key(|window| window.memory.start);
    let mut staged: Vec<Staged> = vec![];
    // An input is kept apart from outputs, or copying it back could undo a write through another binding.
    for is_written in [false, true] {
        for window in sharing.iter().filter(|window| window.is_written == is_written) {
            let words = words_around(&window.memory);
            match staged.last_mut() {
                Some(last) if last.is_written == is_written && words.start < last.words.end => {
                    last.words.end = last.words.end.max(words.end);
                }
                _ => staged.push(Staged { words, offset: staged.last().map_or(0, Staged::end), is_written }),
            }
        }
    }
    staged
}

impl Staged {
    fn end(&self) -> u64 {
        self.offset + (self.words.end - self.words.start)
    }
}

impl Gpu {
    pub fn dispatch(
        &self,
        pipeline: &wgpu::ComputePipeline,
        geometry: &Geometry,
        parameters: &Parameters,
    ) -> Result<()> {
        let place = |(at, window): (usize, Window)| Placed {
            at,
            memory: window.address.0..window.address.0 + u64::from(window.bytes),
            binding: window.binding.into(),
            is_written: window.is_written != 0,
        };
        let windows: Vec<Placed> =
            Window::all_in(parameters.bytes()).filter(|(_, window)| window.bytes > 0).map(place).collect();
        let staged = stage(&windows);
        let Some(bytes) = staged.last().map(|last| last.end() as usize) else {
            return self.record(pipeline, geometry, parameters, &windows, &[], 0);
        };
        let scratch =
            self.allocate(bytes)?.ok_or(Error::OutOfMemory { device: "webgpu".to_owned(), bytes })?;
        let recorded = self.record(pipeline, geometry, parameters, &windows, &staged, scratch);
        self.release(scratch);
        recorded
    }

    fn record(
        &self,
        pipeline: &wgpu::ComputePipeline,
        geometry: &Geometry,
        parameters: &Parameters,
        windows: &[Placed],
        staged: &[Staged],
        scratch: u64,
    ) -> Result<()> {
        let mut state = self.state();
        let mut bytes = parameters.bytes().to_vec();
        let mut bindings: [Range<u64>; MEMORY_BINDINGS] = Default::default();
        for Placed { at, memory, binding, is_written } in windows {
            let holds = |part: &&Staged| part.is_written == *is_written && part.words.contains(&memory.start);
            let offset = match staged.iter().filter(|_| *binding == SHARED_BINDING).find(holds) {
                Some(part) => {
                    bindings[*binding] = scratch..scratch + staged.last().map_or(0, Staged::end);
                    part.offset + (memory.start - part.words.start)
                }
                None => {
                    let offset = memory.start % BINDING_ALIGNMENT as u64;
                    bindings[*binding] = memory.start - offset..words_around(memory).end;
                    offset
                }
            };
            state.touch(memory)?;
            bytes[*at..][..size_of::<u64>()].copy_from_slice(&offset.to_le_bytes());
        }
        let report = parameters.alarms().first().and_then(|&(at, _)| bytes[at.into()..].first_chunk());
        let bindings = self
            .bind_group(&mut state, (report.map_or(0, |&address| u64::from_le_bytes(address)), bindings))?;

        staged.iter().try_for_each(|part| state.copy(&part.words, scratch + part.offset))?;
        let parameters = state.batch.add_parameters(&bytes);
        let grid = [geometry.grid[0] as u32, geometry.grid[1] as u32];
        state.batch.commands.push(Command::Dispatch {
            pipeline: pipeline.clone(),
            bindings,
            parameters,
            grid,
        });
        for part in staged.iter().filter(|part| part.is_written) {
            state.copy(&(scratch + part.offset..scratch + part.end()), part.words.start)?;
        }
        self.submit_if_due(&mut state)
    }

    fn bind_group(&self, state: &mut State, bound: Bound) -> Result<wgpu::BindGroup> {
        let report = state.reports.watch(bound.0);
        if let Some(known) = state.buffers.bind_groups.get(&bound) {
            return Ok(known.clone());
        }
        let uniforms = wgpu::BufferBinding {
            buffer: &self.uniforms,
            offset: 0,
            size: NonZero::new(MAX_PARAMETER_BYTES as u64),
        };
        let mut buffers = vec![uniforms, report.as_ref().unwrap_or(&self.filler).as_entire_buffer_binding()];
        for memory in &bound.1 {
            buffers.push(match NonZero::new(memory.end - memory.start) {
                None => self.filler.as_entire_buffer_binding(),
                size => wgpu::BufferBinding {
                    buffer: &state.buffers.find(memory)?.buffer,
                    offset: offset_of(memory.start),
                    size,
                },
            });
        }
        let entry = |(binding, buffer)| wgpu::BindGroupEntry {
            binding,
            resource: wgpu::BindingResource::Buffer(buffer),
        };
        let entries: Vec<_> = (0..).zip(buffers).map(entry).collect();
        let descriptor = wgpu::BindGroupDescriptor { label: None, layout: &self.bindings, entries: &entries };
        let group = catching(&self.device, || self.device.create_bind_group(&descriptor)).map_err(failure)?;

        let known = &mut state.buffers.bind_groups;
        if known.len() == MAX_BIND_GROUPS {
            known.clear();
        }
        known.insert(bound, group.clone());
        Ok(group)
    }
}
