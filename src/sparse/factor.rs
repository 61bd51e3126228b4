//! The numeric factorisation: what it needs, and its launches.

use kernsmith_codegen::linalg::sparse::{self, Factoring};
use kernsmith_codegen::linalg::{Application, Batch, Form, Operands};
use kernsmith_runtime::memory::check_room;

use super::Qr;
use super::analysis::{Addresses, Analysis, Symbolic};
use super::arrays::{Arrays, Need, bytes, described};
use super::qr::{call_on, operand, run};
use super::schedule::FEW_BLOCKS;
use super::solve::Pass;
use crate::planning::SkuSet;
use crate::sequence::Sequence;
use crate::{Arg, DType, Layout, OpError, Result, Sku, Target};

/// How many arrays a [`Qr`] keeps: those of `Factors` in tree.cuh, the values, the longest column, and the rank.
pub(super) const KEPT: usize = 9;

impl Analysis {
    /// The bytes of device memory that [`Analysis::factor`] needs at its peak, for a batch of `items`.
    ///
    /// It allows for any rank. A solve then needs a few vectors' worth for each right-hand side.
    pub fn memory(&self, dtype: DType, items: usize) -> usize {
        self.0.array_bytes(dtype, items).saturating_add(self.0.table_bytes())
    }

    /// The kernels that factor any batch, apply its Q and [solve](Qr::solve) with it, on any target.
    pub fn skus(&self, dtype: DType, target: Target) -> Result<Vec<Sku>> {
        // So many that no launches are merged.
        let items = FEW_BLOCKS + 1;
        let values = Arg::described(dtype, Layout::contiguous([items, 1])?);
        let [given] =
            Operands { call: "skus", operands: &[operand("values", &values)] }.batches([Form::Vector])?;
        let (symbolic, mut listed) = (&*self.0, SkuSet::default());
        let (kept, scratch) =
            (described(symbolic.kept(dtype), items), described(symbolic.scratch(dtype), items));
        let mut sequence = Sequence::listing(&mut listed, target);
        let tables = Addresses::default();
        symbolic.factor(&mut sequence, target, tables, given, (kept, scratch), 0.0)?;

        let pass = Pass { symbolic, target, tables, kept };
        let (scratch, answers) = pass.needs(1);
        let (b, scratch) = (given.until(1, 1), described(scratch, items));
        pass.solve(&mut sequence, b, scratch, described(answers, items))?;
        pass.reflect(&mut sequence, [b, scratch[1]], Application::PLAIN)?;
        drop(sequence);
        Ok(listed.skus)
    }

    /// Factors the matrix that has these `values`, or each of a batch.
    ///
    /// `values` is `[entries]` or `[items, entries]`, in the pattern's order, and is left as it is.
    pub fn factor<'a>(&'a self, values: impl Into<Arg<'a>>) -> Factor<'a> {
        Factor { analysis: self, values: values.into(), tolerance: None, repeated: None }
    }
}

/// Values that are about to be factored.
#[derive(Debug)]
#[must_use = "it does nothing until it is run"]
pub struct Factor<'a> {
    analysis: &'a Analysis,
    values: Arg<'a>,
    tolerance: Option<f64>,
    /// An option that was given twice, which running refuses.
    repeated: Option<&'static str>,
}

impl Factor<'_> {
    /// A column is dead, and adds nothing to the rank, if what the columns before it leave of it is no longer than
    /// this fraction of the longest column. It must be at least 0, and under 1.
    ///
    /// By default it is the dtype's epsilon times 4 (m + n), or in 32 bits times 8 sqrt(m + n).
    pub fn tolerance(self, tolerance: f64) -> Self {
        Factor { tolerance: Some(tolerance), repeated: self.tolerance.and(Some("tolerance")), ..self }
    }

    /// Runs it, without waiting for the device. If [`Analysis::memory`] is more than the device has to spare,
    /// nothing is allocated.
    pub fn run(self) -> Result<Qr> {
        let Factor { analysis, mut values, tolerance, repeated } = self;
        if let Some(option) = repeated {
            return Err(OpError::repeated("factor", option).into());
        }
        let symbolic = &*analysis.0;
        let call = Operands { call: "factor", operands: &[operand("values", &values)] };
        call.check_tolerance(tolerance)?;
        let ([given], entries) = (call.batches([Form::Vector])?, symbolic.origins.items.len());
        call.require(0, given.rows == entries, || format!("have the pattern's {entries} entries"))?;
        let (device, Batch { dtype, items, .. }) = (call_on(call.call, &symbolic.device, &values)?, given);
        let tolerance = tolerance.unwrap_or_else(|| symbolic.default_tolerance(dtype));
        let is_batch = call.shape(0).len() == 2;

        // A `Qr` is trusted to hold factors, which a recorded one would not until its graph had run.
        device.refuse_in_capture("factor a sparse matrix")?;
        check_room(device, analysis.memory(dtype, items))?;
        let (uploaded, tables) = symbolic.upload()?;
        // SAFETY: each launch reads only what it or an earlier one wrote, and so does everything that a `Qr` does.
        let (mut kept, mut scratch) = unsafe {
            (
                Arrays::new(device, symbolic.kept(dtype), items)?,
                Arrays::new(device, symbolic.scratch(dtype), items)?,
            )
        };
        let written = kept.tensors.iter_mut().chain(&mut scratch.tensors).map(Arg::from);
        let args: Vec<Arg> =
            written.chain(uploaded.iter().map(Arg::from)).chain([values.reborrow()]).collect();
        let arrays = (kept.batches, scratch.batches);
        // SAFETY: the tables were made from checked indices, and allow for any pivots to be dead.
        unsafe {
            run(device, &args, |sequence| {
                symbolic.factor(sequence, device.target(), tables, given, arrays, tolerance)
            })?
        };
        Ok(Qr { analysis: analysis.clone(), kept, is_batch, tolerance })
    }
}

impl Symbolic {
    /// Rounding grows as it passes through small pivots, so f64 leaves a wide margin. f32 has none to spare.
    fn default_tolerance(&self, dtype: DType) -> f64 {
        let size = (self.shape[0] + self.shape[1]) as f64;
        match dtype.real_part() {
            DType::F32 => 8.0 * size.sqrt() * f64::from(f32::EPSILON),
            _ => 4.0 * size * f64::EPSILON,
        }
    }

    fn array_bytes(&self, dtype: DType, items: usize) -> usize {
        bytes(&[&self.kept(dtype)[..], &self.scratch(dtype)].concat(), items)
    }

    fn kept(&self, dtype: DType) -> [Need; KEPT] {
        let tables = &self.tables;
        [
            Need::vector(dtype, tables.reflectors),
            Need::vector(dtype, tables.r),
            Need::matrix(DType::I32, 2, tables.fronts.len()),
            Need::matrix(DType::I32, 3, tables.strips.len()),
            Need::vector(DType::I32, tables.sources.len()),
            Need::vector(DType::I32, self.shape[1]),
            Need::vector(dtype, self.origins.count()),
            Need::vector(DType::F64, 1).zeroed(),
            Need::vector(DType::I32, 1).zeroed(),
        ]
    }

    fn scratch(&self, dtype: DType) -> [Need; 5] {
        let (tables, most_launches) =
            (&self.tables, self.schedule.levels.iter().map(Vec::len).sum::<usize>());
        [
            Need::vector(dtype.real_part(), self.shape[1]),
            Need::vector(dtype, tables.work),
            Need::vector(DType::I32, tables.sources.len()),
            Need::vector(DType::I32, tables.columns.len()),
            // Each front's progress, and then each launch's tickets.
            Need::vector(DType::I32, tables.fronts.len() + most_launches).zeroed(),
        ]
    }

    fn factor(
        &self,
        sequence: &mut Sequence,
        target: Target,
        tables: Addresses,
        given: Batch,
        (kept, scratch): ([Batch; KEPT], [Batch; 5]),
        tolerance: f64,
    ) -> Result<()> {
        let ([factors @ .., values, longest, ranks], [scales, work, counts, places, progress]) =
            (kept, scratch);
        sequence.launch(&sparse::gather_values([given, values, scales], tables.origins, longest.address))?;
        let factoring = Factoring {
            values,
            scales,
            longest: longest.address,
            work,
            counts,
            places,
            progress,
            ranks: ranks.address,
            tasks: tables.tasks,
            tolerance,
            conjugates: self.is_adjoint,
        };
        self.schedule.groups(given.items).iter().zip(self.tables.fronts.len()..).try_for_each(
            |(group, counter)| {
                let tickets = progress.from(counter, 0).address;
                sequence.launch(&sparse::factor_fronts(
                    &tables.factors(factors),
                    &factoring,
                    group,
                    tickets,
                    target,
                ))
            },
        )
    }
}
