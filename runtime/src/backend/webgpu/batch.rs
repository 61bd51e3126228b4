//! Commands that have been accepted, and wait to be submitted together.

use std::ops::Range;

use kernsmith_codegen::wgsl::BINDING_ALIGNMENT;

use super::buffers::{offset_of, words_around};
use super::gpu::{Gpu, State, catching};
use crate::Result;
use crate::process::ExitDelay;

/// Room for the parameters of a batch's dispatches.
pub(super) const UNIFORM_BYTES: usize = 64 << 10;
/// A batch is submitted when it has this many commands or touches this many bytes, so that the GPU does not idle.
const MOST_COMMANDS: usize = 128;
const MOST_BYTES: u64 = 1 << 30;

/// A buffer, and an offset in it.
pub(super) type Place = (wgpu::Buffer, u64);

pub(super) enum Command {
    Dispatch { pipeline: wgpu::ComputePipeline, bindings: wgpu::BindGroup, parameters: u32, grid: [u32; 2] },
    Copy { from: Place, to: Place, bytes: u64 },
    Clear { place: Place, bytes: u64 },
}

#[derive(Default)]
pub(super) struct Batch {
    pub commands: Vec<Command>,
    uniforms: Vec<u8>,
    /// How many its commands touch.
    pub bytes: u64,
    /// Whether it touches a buffer that the caller has too.
    pub is_urgent: bool,
    pub submissions: u64,
}

impl Batch {
    /// Gives their offset among the uniforms.
    pub fn add_parameters(&mut self, parameters: &[u8]) -> u32 {
        let offset = self.uniforms.len();
        self.uniforms.extend(parameters);
        self.uniforms.resize(self.uniforms.len().next_multiple_of(BINDING_ALIGNMENT), 0);
        offset as u32
    }

    fn is_due(&self) -> bool {
        self.is_urgent
            || self.commands.len() >= MOST_COMMANDS
            || self.bytes >= MOST_BYTES
            || self.uniforms.len() >= UNIFORM_BYTES
    }

    fn encode(&self, encoder: &mut wgpu::CommandEncoder) {
        let is_dispatch = |command: &Command| matches!(command, Command::Dispatch { .. });
        for run in self.commands.chunk_by(|a, b| is_dispatch(a) && is_dispatch(b)) {
            match &run[0] {
                Command::Copy { from, to, bytes } => {
                    encoder.copy_buffer_to_buffer(&from.0, from.1, &to.0, to.1, *bytes)
                }
                Command::Clear { place, bytes } => encoder.clear_buffer(&place.0, place.1, Some(*bytes)),
                Command::Dispatch { .. } => {
                    let mut pass = encoder.begin_compute_pass(&Default::default());
                    for command in run {
                        let Command::Dispatch { pipeline, bindings, parameters, grid } = command else {
                            continue;
                        };
                        pass.set_pipeline(pipeline);
                        pass.set_bind_group(0, bindings, &[*parameters]);
                        pass.dispatch_workgroups(grid[0], grid[1], 1);
                    }
                }
            }
        }
    }
}

impl State {
    /// Where some memory starts, for a command that is about to touch it.
    pub fn touch(&mut self, memory: &Range<u64>) -> Result<Place> {
        let entry = self.buffers.find(memory)?;
        self.batch.bytes += memory.end - memory.start;
        self.batch.is_urgent |= entry.is_shared;
        Ok((entry.buffer.clone(), offset_of(memory.start)))
    }

    /// Adds a copy of whole words.
    pub fn copy(&mut self, from: &Range<u64>, to: u64) -> Result<()> {
        let bytes = from.end - from.start;
        let command = Command::Copy { from: self.touch(from)?, to: self.touch(&(to..to + bytes))?, bytes };
        self.batch.commands.push(command);
        Ok(())
    }
}

impl Gpu {
    pub fn submit_if_due(&self, state: &mut State) -> Result<()> {
        if state.batch.is_due() { self.submit(state) } else { Ok(()) }
    }

    pub fn submit(&self, state: &mut State) -> Result<()> {
        let _delay = ExitDelay::begin();
        let next = Batch { submissions: state.batch.submissions + 1, ..Batch::default() };
        let batch = std::mem::replace(&mut state.batch, next);
        let submit = || {
            self.queue.write_buffer(&self.uniforms, 0, &batch.uniforms);
            let mut encoder = self.device.create_command_encoder(&Default::default());
            batch.encode(&mut encoder);
            self.queue.submit([encoder.finish()]);
        };
        catching(&self.device, submit).map_err(|error| self.lose(error))
    }

    /// Of a whole tensor, which has the rest of its last word too.
    pub fn clear(&self, memory: Range<u64>) -> Result<()> {
        let words = words_around(&memory);
        let mut state = self.state();
        let place = state.touch(&words)?;
        state.batch.commands.push(Command::Clear { place, bytes: words.end - words.start });
        self.submit_if_due(&mut state)
    }
}
