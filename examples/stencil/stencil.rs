//! A family of kernels: five-point stencils over a matrix, by any op, for any number of steps.

use kernsmith::family::{Family, Job, Program, Recorder, Role, Strided, check_operands};
use kernsmith::{Arg, Op, OpError, Precision, Result};

use super::kernel::{Kernel, Step, Tile};

const NAME: &str = "stencil";
/// An element and its four neighbours.
const POINTS: usize = 5;
/// The default comes first.
const TILES: [Tile; 3] =
    [Tile { rows: 8, columns: 32 }, Tile { rows: 2, columns: 128 }, Tile { rows: 16, columns: 16 }];

/// Writes to `out` what `steps` sweeps of `update(centre, north, south, west, east)` make of the matrix `x`.
pub fn stencil<'a>(
    update: Op,
    steps: usize,
    x: impl Into<Arg<'a>>,
    out: impl Into<Arg<'a>>,
) -> Job<'a, Stencil> {
    Job::new(Stencil { update, steps }, [x.into(), out.into()])
}

#[derive(Clone, Debug, PartialEq)]
pub struct Stencil {
    update: Op,
    steps: usize,
}

// SAFETY: a step stays within two matrices of one shape and dtype, which are apart, and writes all of the second.
unsafe impl Family for Stencil {
    fn name(&self) -> &str {
        NAME
    }

    fn record(&self, args: &[Arg], recorder: &mut Recorder) -> Result<Precision> {
        let checked = self.check(args)?;
        let [rows, columns] = checked.out.shape;
        let default = checked.kernel(TILES[0], checked.x, checked.out);
        // A trial has its own scratch memory for `out`.
        let trial = |tile, args: &[Arg], recorder: &mut Recorder| self.check(args)?.record(tile, 1, recorder);
        let tile = recorder.tune(&default, rows * columns, args, &TILES, trial)?.unwrap_or(TILES[0]);
        checked.record(tile, self.steps, recorder)?;
        Ok(Precision::of(checked.update.compute_dtype()))
    }

    /// One kernel serves every size.
    fn settled_size(&self, start: usize) -> usize {
        start
    }
}

struct Checked<'a> {
    update: &'a Program,
    x: Strided<2>,
    out: Strided<2>,
}

impl Stencil {
    fn check(&self, args: &[Arg]) -> Result<Checked<'_>> {
        let operands = check_operands(NAME, args, &[("x", Role::Read), ("out", Role::Write)])?;
        let x = Strided::of(NAME, &operands[0])?;
        let out = Strided::broadcast(NAME, &operands[1], x.shape)?;
        if self.steps == 0 {
            return Err(OpError::misuse(NAME, "it takes at least one step").into());
        }

        let dtype = operands[0].dtype;
        OpError::check_dtype(NAME, "out", dtype, operands[1].dtype)?;
        let update = self.update.program(&[dtype; POINTS])?;
        let wanted = [Role::Read; POINTS].into_iter().chain([Role::Write]).map(|role| (dtype, role));
        if !update.slots.iter().map(|slot| (slot.dtype, slot.role)).eq(wanted) {
            return Err(
                OpError::misuse(NAME, format!("its op must take five of {dtype} and return one")).into()
            );
        }
        Ok(Checked { update, x, out })
    }
}

impl Checked<'_> {
    fn kernel(&self, tile: Tile, from: Strided<2>, to: Strided<2>) -> Kernel<'_> {
        Kernel { update: self.update, dtype: self.update.slots[0].dtype, tile, step: Step { from, to } }
    }

    /// The steps write to `out` and to the workspace in turn, and the last to `out`.
    fn record(&self, tile: Tile, steps: usize, recorder: &mut Recorder) -> Result<()> {
        let [rows, columns] = self.out.shape;
        let bytes = if steps > 1 { rows * columns * self.update.slots[0].dtype.size() } else { 0 };
        let spare = Strided::contiguous(recorder.allocate(bytes), self.out.shape)?;
        let mut from = self.x;
        for remaining in (0..steps).rev() {
            let to = if remaining % 2 == 0 { self.out } else { spare };
            recorder.launch(&self.kernel(tile, from, to))?;
            from = to;
        }
        Ok(())
    }
}
