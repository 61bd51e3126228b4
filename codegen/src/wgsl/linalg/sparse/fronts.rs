//! The passes over the tree. A level's fronts go through their strips together, a dispatch for each step.

use super::{Shaders, with_threshold};
use crate::dtype::DType;
use crate::linalg::Batch;
use crate::linalg::sparse::{Factoring, Factors, Group, STRIP};
use crate::wgsl::Encoder;
use crate::wgsl::interface::Usage;
use crate::wgsl::linalg::arrays::Arrays;
use crate::wgsl::linalg::{STEPS_AT_ONCE, threads_for};

/// Fronts of one depth and one height.
#[derive(Clone, Debug)]
pub struct Level {
    /// Its tasks are sorted by how far into their fronts they lie.
    pub group: Group,
    /// The most that one of them has.
    pub strips: usize,
    /// For each step of the factoring, the first task that is not done by then.
    pub step_starts: Vec<usize>,
}

fn enter(arrays: &mut Arrays, level: &Level, encoder: &impl Encoder) {
    arrays.threads = threads_for(level.group.height, encoder.limits());
    arrays.set("first_front", level.group.fronts.start);
}

/// Has this many workgroups for each front go through its strips.
fn walk<'l, E: Encoder>(
    encoder: &mut E,
    mut arrays: Arrays,
    function: &str,
    levels: impl IntoIterator<Item = &'l Level>,
    groups_of_front: usize,
) -> Result<(), E::Error> {
    arrays.set("steps", STEPS_AT_ONCE);
    for level in levels {
        enter(&mut arrays, level, encoder);
        for step in (0..level.strips).step_by(STEPS_AT_ONCE) {
            arrays.set("step", step).run(encoder, function, level.group.fronts.len() * groups_of_front)?;
        }
    }
    Ok(())
}

impl Shaders {
    fn with_factors(&self, factors: &Factors, usage: Usage) -> Arrays {
        let Factors { reflectors, r, outcomes, panels, rows, pivot_rows } = *factors;
        let own = [
            ("v", reflectors),
            ("t", reflectors),
            ("r", r),
            ("outcomes", outcomes),
            ("panels", panels),
            ("rows", rows),
            ("pivot_rows", pivot_rows),
        ];
        self.arrays(Usage::Read).window(usage, &own)
    }

    /// Fills the `factors`. Here and below, the `levels` go from the leaves up.
    pub fn factor<E: Encoder>(
        &self,
        encoder: &mut E,
        factors: &Factors,
        levels: &[Level],
        with: &Factoring,
    ) -> Result<(), E::Error> {
        let items = self.values.entries.items;
        let [chosen, wanted] = [with.chosen, with.is_wanted].map(|flags| Batch { dtype: DType::U8, ..flags });
        let arrays = self
            .with_factors(factors, Usage::Written)
            .written([("a", with.work), ("counts", with.counts), ("places", with.places)])
            .read([("chosen", chosen), ("wanted", wanted)]);
        let mut arrays =
            with_threshold(with_threshold(arrays, "dead", with.dead), "dead_if_chosen", with.dead_if_chosen);
        arrays.set("step", 0).set("first_task", 0);
        for level in levels {
            enter(&mut arrays, level, encoder);
            arrays.run(encoder, "place_rows", level.group.fronts.len() * items)?;
            for (step, &first) in level.step_starts.iter().enumerate() {
                arrays.set("step", step).set("first_task", first);
                arrays.run(encoder, "factor_fronts", (level.group.tasks.end - first) * items)?;
            }
        }
        Ok(())
    }

    /// Multiplies `c` by Q, or by its transpose.
    pub fn reflect<E: Encoder>(
        &self,
        encoder: &mut E,
        factors: &Factors,
        levels: &[Level],
        [c, gathered]: [Batch; 2],
        is_transposed: bool,
    ) -> Result<(), E::Error> {
        let arrays = self.with_factors(factors, Usage::Read).written([("c", c)]).written([("a", gathered)]);
        let arrays = arrays.integer("is_adjoint", is_transposed.into());
        let groups = c.items * c.columns.div_ceil(STRIP);
        match is_transposed {
            true => walk(encoder, arrays, "reflect_fronts", levels, groups),
            false => walk(encoder, arrays, "reflect_fronts", levels.iter().rev(), groups),
        }
    }

    /// Solves with R. The columns of `x` past those of `b` solve for probes.
    pub fn back_substitute<E: Encoder>(
        &self,
        encoder: &mut E,
        factors: &Factors,
        levels: &[Level],
        [b, x]: [Batch; 2],
    ) -> Result<(), E::Error> {
        let arrays = self.with_factors(factors, Usage::Read).read([("b", b)]).written([("x", x)]);
        walk(encoder, arrays, "back_substitute", levels.iter().rev(), x.items * x.columns)
    }

    /// Solves with R's transpose.
    pub fn forward_substitute<E: Encoder>(
        &self,
        encoder: &mut E,
        factors: &Factors,
        levels: &[Level],
        [b, x, carried]: [Batch; 3],
    ) -> Result<(), E::Error> {
        let arrays = self
            .with_factors(factors, Usage::Read)
            .read([("b", b)])
            .written([("x", x)])
            .written([("carried", carried)]);
        walk(encoder, arrays, "forward_substitute", levels, x.items * x.columns)
    }
}
