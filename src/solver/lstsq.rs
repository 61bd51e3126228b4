//! What the worker does for least squares. The library's route takes only its QR from the library.

use std::fmt::Debug;

use super::matrices::Matrices;
use super::route::Problem;
use super::workbench::{DeviceBatch, Workbench};
use super::{Array, Route};
use crate::linalg::{self, LeastSquares, Status};
use crate::{Element, Result, Tensor};

/// A request's weights, whichever their type.
pub(super) trait Weights: Debug + Send + Sync {
    /// As `[batch, rows, 1]`.
    fn input(&self, bench: &Workbench) -> Result<DeviceBatch>;
}

impl<T: Element> Weights for Array<T> {
    fn input(&self, bench: &Workbench) -> Result<DeviceBatch> {
        let (rows, batch) = self.shape().split_last().unwrap_or((&1, &[]));
        bench.input(self.clone(), [batch.iter().product(), *rows, 1], true)
    }
}

pub(super) struct Fitted {
    pub x: Matrices,
    pub residual: Matrices,
    pub rank: Tensor<i32>,
    pub condition: Tensor,
    pub statuses: Vec<Status>,
}

/// A request's operands, on the device.
struct Inputs<'a> {
    problem: &'a Problem,
    a: DeviceBatch,
    b: DeviceBatch,
    weights: Option<DeviceBatch>,
}

impl Inputs<'_> {
    fn call(&self) -> Result<LeastSquares<'_>> {
        let mut call = linalg::lstsq(self.a.view()?, self.b.view()?);
        if let Some(tolerance) = self.problem.tolerance {
            call = call.tolerance(tolerance);
        }
        if let Some(damping) = self.problem.damping {
            call = call.damping(damping);
        }
        if let Some(weights) = &self.weights {
            call = call.weights(weights.vectors()?);
        }
        Ok(call)
    }
}

/// The balanced problems, after the library's QR.
struct Factored {
    factors: Matrices,
    a_exponents: Tensor<i32>,
    c: Matrices,
    b_exponents: Tensor<i32>,
}

pub(super) fn fit(bench: &mut Workbench, problem: &Problem, [a, b]: [DeviceBatch; 2]) -> Result<Fitted> {
    let items = problem.items();
    let dtype = a.dtype();
    let unknowns = a.shape()[2];
    let nrhs = b.shape()[2];
    let weights = problem.weights.as_ref().map(|weights| weights.input(bench)).transpose()?;
    let inputs = Inputs { problem, a, b, weights };
    let factored = (bench.route == Route::Library).then(|| factor(bench, &inputs)).transpose()?;

    let mut x = bench.zeros(dtype, [items, unknowns, nrhs])?;
    let mut residual = bench.zeros(dtype.real_part(), [items, nrhs, 1])?;
    let mut rank = bench.device.zeros([items])?;
    let mut condition = bench.device.zeros_of(dtype.real_part(), [items])?;
    let statuses = bench.run_with_status(items, |bench, codes| {
        let mut call = inputs.call()?.condition(&mut condition);
        if let Some(Factored { factors, a_exponents, c, b_exponents }) = &factored {
            call = call.after_qr([
                factors.view()?.into(),
                a_exponents.into(),
                c.view()?.into(),
                b_exponents.into(),
            ]);
        }
        bench.run(call.to(x.view_mut()?, residual.vectors_mut()?, &mut rank, codes))
    })?;
    Ok(Fitted { x, residual, rank, condition, statuses })
}

fn factor(bench: &mut Workbench, inputs: &Inputs) -> Result<Factored> {
    let items = inputs.problem.items();
    let dtype = inputs.a.dtype();
    let [given_items, given_rows, unknowns] = inputs.a.shape();
    let nrhs = inputs.b.shape()[2];
    let matrices = inputs.weights.as_ref().map_or(1, |weights| weights.shape()[0]).max(given_items);
    let is_damped = inputs.problem.damping.is_some_and(|damping| damping > 0.0);
    let rows = given_rows + if is_damped { unknowns } else { 0 };

    // SAFETY: the job writes every element, or fails and they are dropped.
    let mut factors = unsafe { Matrices::uninitialized(&bench.device, dtype, [matrices, rows, unknowns])? };
    let mut c = bench.zeros(dtype, [items, rows, nrhs])?;
    let mut a_exponents = bench.device.zeros([matrices, unknowns])?;
    let mut b_exponents = bench.device.zeros([items, nrhs])?;
    let balanced = [
        factors.view_mut()?.into(),
        (&mut a_exponents).into(),
        c.view_mut()?.into(),
        (&mut b_exponents).into(),
    ];
    bench.run(inputs.call()?.before_qr(balanced))?;

    let mut tau = bench.zeros(dtype, [matrices, rows.min(unknowns), 1])?;
    // Balancing leaves nothing that is not finite, so no item is skipped.
    // SAFETY: the operands were made here, with the sizes that the routine needs.
    bench.for_each_good(&mut vec![Status::Ok; matrices], |library, workspace, i| unsafe {
        library.geqrf(workspace, factors.item_mut(i), tau.item_mut(i))?;
        // Under one A, all right-hand sides are the columns of one matrix.
        let c = if matrices == 1 { c.side_by_side() } else { c.item_mut(i) };
        library.ormqr(workspace, factors.item(i), tau.item(i), c)
    })?;
    Ok(Factored { factors, a_exponents, c, b_exponents })
}
