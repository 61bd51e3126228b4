//! The steps that work on whole items, as CUDA's kernels or as WebGPU's shaders.

use kernsmith_codegen::linalg::Batch;
use kernsmith_codegen::linalg::sparse::{self, Criteria, Given, Threshold, Values, Verdicts};
use kernsmith_codegen::wgsl::linalg::{check_dtype, sparse::Shaders};

use super::symbolic::Placed;
use crate::Result;
use crate::family::Recorder;

/// For one matrix's tables and values. `kernsmith_codegen::linalg::sparse` explains each step.
#[derive(Clone, Copy)]
pub(super) struct Kernels {
    pub tables: Placed,
    pub values: Values,
}

impl Kernels {
    /// There are none unless the device is WebGPU.
    pub fn shaders(&self, recorder: &Recorder) -> Option<Shaders> {
        let Placed { tree, pattern, tasks, bytes } = self.tables;
        recorder.is_for_webgpu().then_some(Shaders {
            tree,
            pattern,
            tasks,
            table_bytes: bytes,
            values: self.values,
        })
    }

    pub fn gather_values(&self, recorder: &mut Recorder, given: &Given) -> Result<()> {
        let Some(shaders) = self.shaders(recorder) else {
            return recorder.launch(&sparse::gather_values(self.tables.pattern, &self.values, given));
        };
        check_dtype(given.values.dtype)?;
        shaders.gather_values(recorder, given)
    }

    pub fn assess(
        &self,
        recorder: &mut Recorder,
        operands: [Batch; 2],
        verdicts: &Verdicts,
        criteria: Criteria,
    ) -> Result<()> {
        match self.shaders(recorder) {
            Some(shaders) => shaders.assess(recorder, operands, verdicts, criteria),
            None => recorder.launch(&sparse::assess(
                self.tables.pattern,
                &self.values,
                operands,
                verdicts,
                criteria,
            )),
        }
    }

    pub fn sum_dead(&self, recorder: &mut Recorder, operands: [Batch; 2], dead: Threshold) -> Result<()> {
        match self.shaders(recorder) {
            Some(shaders) => shaders.sum_dead(recorder, operands, dead),
            None => recorder.launch(&sparse::sum_dead(self.tables.pattern, &self.values, operands, dead)),
        }
    }

    pub fn confirm(
        &self,
        recorder: &mut Recorder,
        operands: [Batch; 4],
        dead: Threshold,
        most_gain: f64,
    ) -> Result<()> {
        match self.shaders(recorder) {
            Some(shaders) => shaders.confirm(recorder, operands, dead, most_gain),
            None => recorder.launch(&sparse::confirm(&self.values, operands, dead, most_gain)),
        }
    }

    pub fn scale_sides(&self, recorder: &mut Recorder, operands: [Batch; 3]) -> Result<()> {
        match self.shaders(recorder) {
            Some(shaders) => shaders.scale_sides(recorder, operands),
            None => recorder.launch(&sparse::scale_sides(self.tables.pattern, &self.values, operands)),
        }
    }

    pub fn unscale_solutions(
        &self,
        recorder: &mut Recorder,
        operands: [Batch; 3],
        verdicts: [&Verdicts; 2],
    ) -> Result<()> {
        match self.shaders(recorder) {
            Some(shaders) => shaders.unscale_solutions(recorder, operands, verdicts),
            None => recorder.launch(&sparse::unscale_solutions(
                self.tables.pattern,
                &self.values,
                operands,
                verdicts,
            )),
        }
    }

    pub fn residual(
        &self,
        recorder: &mut Recorder,
        operands: [Batch; 3],
        residual: Batch,
        status: Batch,
    ) -> Result<()> {
        let [b, x, _] = operands;
        match self.shaders(recorder) {
            Some(shaders) => shaders.residual(recorder, [b, x, residual], status),
            None => recorder.launch(&sparse::residual(
                self.tables.pattern,
                &self.values,
                operands,
                residual,
                status,
            )),
        }
    }
}
