//! The shaders that work on whole items. Each does what CUDA's kernel of its name does.

use super::{Shaders, with_threshold};
use crate::linalg::Batch;
use crate::linalg::sparse::{Criteria, Given, Threshold, Verdicts};
use crate::wgsl::Encoder;
use crate::wgsl::interface::Usage;
use crate::wgsl::shader::THREADS;

/// `MEASURING_THREADS` of values.wgsl share each.
const COLUMNS_OF_GROUP: usize = THREADS / 8;

fn named(verdicts: &Verdicts) -> [(&'static str, Batch); 3] {
    [("rank", verdicts.rank), ("status", verdicts.status), ("condition", verdicts.condition)]
}

#[allow(missing_docs)]
impl Shaders {
    pub fn gather_values<E: Encoder>(&self, encoder: &mut E, given: &Given) -> Result<(), E::Error> {
        let Batch { items, rows: entries, .. } = self.values.entries;
        let arrays =
            self.arrays(Usage::Written).read([("given", given.values)]).read([("weights", given.weights)]);
        arrays.run(encoder, "gather_entries", items * entries.max(given.weights.rows).div_ceil(THREADS))?;
        arrays.run(
            encoder,
            "measure_columns",
            items * self.values.lengths.rows.div_ceil(COLUMNS_OF_GROUP),
        )?;
        arrays.run(encoder, "find_longest", items)
    }

    pub fn assess<E: Encoder>(
        &self,
        encoder: &mut E,
        [pivot_rows, probes]: [Batch; 2],
        verdicts: &Verdicts,
        criteria: Criteria,
    ) -> Result<(), E::Error> {
        with_threshold(self.arrays(Usage::Read), "doubtful", criteria.doubtful)
            .read([("pivot_rows", pivot_rows)])
            .written([("probes", probes)])
            .written(named(verdicts))
            .float("doubtful_growth", criteria.doubtful_growth)
            .float("least_damping", criteria.least_damping)
            .integer("revived", criteria.revived as i32)
            .run(encoder, "assess", probes.items)
    }

    pub fn sum_dead<E: Encoder>(
        &self,
        encoder: &mut E,
        [pivot_rows, sums]: [Batch; 2],
        dead: Threshold,
    ) -> Result<(), E::Error> {
        with_threshold(self.arrays(Usage::Read), "dead", dead)
            .read([("pivot_rows", pivot_rows)])
            .written([("sums", sums)])
            .run(encoder, "sum_dead", sums.items * sums.rows.div_ceil(THREADS))
    }

    pub fn confirm<E: Encoder>(
        &self,
        encoder: &mut E,
        [pivot_rows, reflected, multiples, status]: [Batch; 4],
        dead: Threshold,
        most_gain: f64,
    ) -> Result<(), E::Error> {
        with_threshold(self.arrays(Usage::Read), "dead", dead)
            .read([("pivot_rows", pivot_rows)])
            .written([("sums", reflected)])
            .read([("multiples", multiples)])
            .written([("status", status)])
            .float("most_gain", most_gain)
            .run(encoder, "confirm", reflected.items)
    }

    pub fn scale_sides<E: Encoder>(
        &self,
        encoder: &mut E,
        [b, scaled, side_scales]: [Batch; 3],
    ) -> Result<(), E::Error> {
        self.arrays(Usage::Read)
            .read([("b", b)])
            .written([("scaled", scaled), ("side_scales", side_scales)])
            .run(encoder, "scale_sides", b.items * b.columns)
    }

    pub fn unscale_solutions<E: Encoder>(
        &self,
        encoder: &mut E,
        [scaled, x, side_scales]: [Batch; 3],
        [known, told]: [&Verdicts; 2],
    ) -> Result<(), E::Error> {
        self.arrays(Usage::Read)
            .read([("scaled", scaled), ("side_scales", side_scales)])
            .written([("x", x)])
            .run(encoder, "unscale_solutions", x.items * (x.rows * x.columns).div_ceil(THREADS))?;
        self.arrays(Usage::Read)
            .read(named(known))
            .written([("told_rank", told.rank)])
            .written([("told_status", told.status)])
            .written([("told_condition", told.condition)])
            .run(encoder, "tell_verdicts", told.rank.items.div_ceil(THREADS))
    }

    pub fn residual<E: Encoder>(
        &self,
        encoder: &mut E,
        [b, x, residual]: [Batch; 3],
        status: Batch,
    ) -> Result<(), E::Error> {
        self.arrays(Usage::Read)
            .read([("b", b)])
            .written([("x", x)])
            .written([("residual", residual)])
            .written([("status", status)])
            .run(encoder, "measure_residual", x.items * x.columns)
    }
}
