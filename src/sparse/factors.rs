//! A batch's values and factors on the device, and the launches that make them.

use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard};

use kernsmith_codegen::linalg::Batch;
use kernsmith_codegen::linalg::sparse::{self, Given, Values};
use kernsmith_runtime::memory::check_room;

use super::arena::{Arena, Arrays, Items};
use super::kernels::Kernels;
use super::pass::{Pass, launch_all};
use super::rule::Rule;
use super::storage::{factors_in, progress_in, scratch_in, values_in};
use super::symbolic::Symbolic;
use crate::family::Recorder;
use crate::{Arg, DType, Result};

pub(super) struct Factors {
    pub symbolic: Arc<Symbolic>,
    pub values: Arc<Arrays<Values>>,
    pub rule: Rule,
    /// A repair factors an item again, in place.
    arrays: RwLock<Arrays<sparse::Factors>>,
}

/// Which items to factor again, and which of their columns may be live.
struct Choice {
    is_live: Batch,
    is_wanted: Batch,
}

fn factoring_bytes(symbolic: &Symbolic, dtype: DType, items: usize) -> usize {
    let lay_out = |arena: &mut Arena| {
        factors_in(arena, symbolic, dtype);
        scratch_in(arena, symbolic, dtype);
        progress_in(arena, symbolic);
    };
    Arena::bytes(items, lay_out).saturating_add(symbolic.table_bytes())
}

impl Factors {
    pub fn peak_bytes(symbolic: &Symbolic, dtype: DType, items: usize, weights: usize) -> usize {
        let values = Arena::bytes(items, |arena| values_in(arena, symbolic, dtype, weights, 0.0));
        factoring_bytes(symbolic, dtype, items).saturating_add(values)
    }

    /// Factors by Heath's method, which takes the columns in order and leaves out those that are dead.
    ///
    /// # Safety
    /// `given` must lie in `args`, with a weight for each row of A or none.
    pub unsafe fn new(
        symbolic: Arc<Symbolic>,
        given: &Given,
        args: Vec<Arg>,
        tolerance: Option<f64>,
    ) -> Result<Factors> {
        let Batch { dtype, items, .. } = given.values;
        let device = &symbolic.device;
        let weights = given.weights.rows;
        check_room(device, Factors::peak_bytes(&symbolic, dtype, items, weights))?;
        let uploaded = symbolic.uploaded()?;
        let mut values = Arrays::zeroed(device, items, |arena| {
            values_in(arena, &symbolic, dtype, weights, given.damping)
        })?;

        let kernels = Kernels { tables: uploaded.placed, values: *values };
        let mut args = args;
        args.push((&mut values.memory).into());
        // SAFETY: the tables were made from checked indices, and the caller vouches for the operands.
        unsafe { launch_all(&symbolic, args, |recorder| kernels.gather_values(recorder, given))? };
        let rule = Rule::new(&symbolic, dtype, tolerance);
        Factors::of_values(symbolic, Arc::new(values), rule)
    }

    /// The same values, factored by another tree of the same pattern.
    pub fn with_tree(&self, symbolic: Arc<Symbolic>) -> Result<Factors> {
        check_room(&symbolic.device, factoring_bytes(&symbolic, self.dtype(), self.items()))?;
        Factors::of_values(symbolic, self.values.clone(), self.rule)
    }

    fn of_values(symbolic: Arc<Symbolic>, values: Arc<Arrays<Values>>, rule: Rule) -> Result<Factors> {
        let Batch { dtype, items, .. } = values.entries;
        // SAFETY: factoring writes all that any pass reads.
        let arrays =
            unsafe { Arrays::new(&symbolic.device, items, |arena| factors_in(arena, &symbolic, dtype))? };
        let factors = Factors { symbolic, values, rule, arrays: RwLock::new(arrays) };
        factors.factor(Items::All(items), None)?;
        Ok(factors)
    }

    pub fn dtype(&self) -> DType {
        self.values.entries.dtype
    }

    pub fn items(&self) -> usize {
        self.values.entries.items
    }

    pub fn arrays(&self) -> RwLockReadGuard<'_, Arrays<sparse::Factors>> {
        self.arrays.read().unwrap_or_else(PoisonError::into_inner)
    }

    /// Waits, and gives the row that each column of an item has used up. A dead one's is negative.
    pub fn pivot_rows(&self, index: usize) -> Result<Vec<i32>> {
        let arrays = self.arrays();
        arrays.read_integers(Items::One(index).of(arrays.pivot_rows))
    }

    pub fn live(&self, index: usize) -> Result<Vec<bool>> {
        Ok(self.pivot_rows(index)?.into_iter().map(|row| row >= 0).collect())
    }

    /// Factors again each of some `items` that `is_wanted`, with these columns live and no others.
    pub fn refactor(&self, items: Items, is_live: &[bool], is_wanted: &[bool]) -> Result<()> {
        let lay_out = |arena: &mut Arena| Choice {
            is_live: arena.vector(DType::U8, self.symbolic.shape[1]),
            is_wanted: arena.vector(DType::U8, items.count()),
        };
        let mut choice = Arrays::zeroed(&self.symbolic.device, 1, lay_out)?;
        choice.write(choice.is_live, bytemuck::cast_slice(is_live))?;
        choice.write(choice.is_wanted, bytemuck::cast_slice(is_wanted))?;
        self.factor(items, Some(&choice))
    }

    fn factor(&self, items: Items, choice: Option<&Arrays<Choice>>) -> Result<()> {
        let symbolic = &*self.symbolic;
        let device = &symbolic.device;
        let count = items.count();
        // SAFETY: each launch reads only what it or an earlier one wrote.
        let mut scratch =
            unsafe { Arrays::new(device, count, |arena| scratch_in(arena, symbolic, self.dtype()))? };
        let mut progress = Arrays::zeroed(device, count, |arena| progress_in(arena, symbolic))?;
        let mut arrays = self.arrays.write().unwrap_or_else(PoisonError::into_inner);

        let pass = self.pass(&arrays, items)?;
        let mut factoring = scratch.factoring(&pass, &self.rule, *progress);
        if let Some(choice) = choice {
            factoring.chosen = choice.is_live.repeated(count);
            factoring.is_wanted = choice.is_wanted;
        }
        let written = [&mut arrays.memory, &mut scratch.memory, &mut progress.memory].map(Arg::from);
        let read = [&self.values.memory].into_iter().chain(choice.map(|choice| &choice.memory));
        let args = written.into_iter().chain(read.map(Arg::from)).collect();
        // SAFETY: the tables were made from checked indices, and allow for any pivots to be dead.
        unsafe { launch_all(symbolic, args, |recorder| pass.factor(recorder, &factoring)) }
    }

    fn pass(&self, arrays: &sparse::Factors, items: Items) -> Result<Pass> {
        let symbolic = &self.symbolic;
        Ok(Pass::new(
            symbolic,
            symbolic.uploaded()?.placed,
            &self.values,
            arrays,
            items,
            symbolic.device.target(),
        ))
    }

    /// Runs launches that read the factors.
    ///
    /// # Safety
    /// They may touch only those, the values and `args`, and must be free of undefined behaviour.
    pub unsafe fn run(
        &self,
        items: Items,
        args: Vec<Arg>,
        describe: impl Fn(&Pass, &mut Recorder) -> Result<()>,
    ) -> Result<()> {
        let arrays = self.arrays();
        let pass = self.pass(&arrays, items)?;
        let mut args = args;
        args.extend([&arrays.memory, &self.values.memory].map(Arg::from));
        // SAFETY: the caller vouches for the launches.
        unsafe { launch_all(&self.symbolic, args, |recorder| describe(&pass, recorder)) }
    }
}
