//! What the benchmarks need beyond the Python package: ops in Rust, families that only Rust has, and faer.

mod peer;
mod routines;
mod solvers;

use kernsmith::catalog::{rms_norm, square};
use kernsmith::gemm::quantize;
use kernsmith::{Float, Row, ViewMut, index, op, reduce, sort};
use kernsmith_python::{Call, Op, Raise};
use pyo3::prelude::*;

type Array<'py> = Bound<'py, PyAny>;

#[op]
fn swiglu<T: Float>(gate: T, up: T) -> T {
    gate / (1.0 + (-gate).exp()) * up
}

#[op]
fn adam<T: Float>(p: &mut T, m: &mut T, v: &mut T, g: T, step_size: T, correction: T) {
    *m = 0.9 * *m + 0.1 * g;
    *v = 0.999 * *v + 0.001 * g * g;
    *p -= step_size * *m / (v.sqrt() * correction + 1e-8);
}

#[op]
fn add_rms_norm<T: Float>(x: Row<T>, residual: &mut Row<T>, gain: Row<T>) -> Row<T> {
    *residual += x;
    rms_norm(*residual, gain, 1e-6)
}

#[pyfunction]
fn add_rms_norm_quantized<'py>(
    x: Array<'py>,
    residual: Array<'py>,
    gain: Array<'py>,
    out: Array<'py>,
) -> PyResult<()> {
    let call = Call::new(x.py());
    let args = [call.read(&x)?.into(), call.write(&residual)?.into(), call.read(&gain)?.into()];
    call.run_job(quantize(add_rms_norm::op().lazy(args)).to(call.write_matrix(&out)?))
}

#[pyfunction]
fn sum<'py>(x: Array<'py>, axes: Vec<usize>, out: Array<'py>) -> PyResult<()> {
    let call = Call::new(x.py());
    call.run_job(reduce::sum(call.read(&x)?).over(axes).to(call.write(&out)?))
}

#[pyfunction]
fn take<'py>(table: Array<'py>, indices: Array<'py>, out: Array<'py>) -> PyResult<()> {
    let call = Call::new(table.py());
    call.run_job(index::take(call.read(&table)?, call.read(&indices)?, 0).to(call.write(&out)?))
}

#[pyfunction]
fn index_add<'py>(table: Array<'py>, indices: Array<'py>, source: Array<'py>) -> PyResult<()> {
    let call = Call::new(table.py());
    call.run_job(index::index_add(call.write(&table)?, call.read(&indices)?, call.read(&source)?, 0))
}

/// With no `k` it is a rising sort, which gives the positions too, as PyTorch's does.
#[pyfunction]
fn top_k<'py>(x: Array<'py>, k: Option<usize>, values: Array<'py>, positions: Array<'py>) -> PyResult<()> {
    let call = Call::new(x.py());
    let x = call.read(&x)?;
    let sort = k.map_or_else(|| sort::top_k(x, x.shape()[1]).ascending(), |k| sort::top_k(x, k));
    call.run_job(sort.to(call.write(&values)?, call.write(&positions)?))
}

#[derive(Clone, Copy)]
struct Adam {
    rate: f32,
    beta1: f32,
    beta2: f32,
    epsilon: f32,
    step: i32,
}

/// PyTorch's defaults, at the first step.
const ADAM: Adam = Adam { rate: 1e-3, beta1: 0.9, beta2: 0.999, epsilon: 1e-8, step: 1 };

#[op]
fn step(weight: &mut f32, mean: &mut f32, variance: &mut f32, gradient: f32, squares: f32, adam: Adam) {
    let gradient = gradient * squares.rsqrt().min(1.0);
    *mean += (1.0 - adam.beta1) * (gradient - *mean);
    *variance += (1.0 - adam.beta2) * (gradient * gradient - *variance);
    let rate = adam.rate / (1.0 - adam.beta1.powi(adam.step));
    let correction = (1.0 - adam.beta2.powi(adam.step)).rsqrt();
    *weight -= rate * *mean / (variance.sqrt() * correction + adam.epsilon);
}

/// Clips the gradients to a norm of 1. The lists are the weights, means, variances and gradients.
#[pyfunction]
fn clipped_adam<'py>(py: Python<'py>, lists: [Vec<Array<'py>>; 4]) -> PyResult<()> {
    let call = Call::new(py);
    let [updated @ .., gradients] = &lists;
    let written = |list: &Vec<Array<'py>>| list.iter().map(|own| call.write(own)?.typed().raise()).collect();
    let [weights, means, variances]: [PyResult<Vec<ViewMut<f32>>>; 3] = updated.each_ref().map(written);
    let [weights, means, variances] = [weights?, means?, variances?];
    let gradients =
        gradients.iter().map(|own| call.read(own)?.typed::<f32>().raise()).collect::<PyResult<Vec<_>>>()?;
    call.run(|| {
        let squares = reduce::sum(square::many(gradients.clone())).run()?;
        step::many(weights, means, variances, gradients, &squares, ADAM).run()
    })
}

#[pymodule]
fn benched(module: &Bound<PyModule>) -> PyResult<()> {
    // A kernel that is compiled meanwhile would change the times.
    kernsmith_python::configure(None, Some(false));
    module.add("swiglu", Op::from(swiglu::op()))?;
    module.add("adam", Op::from(adam::op()))?;
    let functions = [
        wrap_pyfunction!(add_rms_norm_quantized, module),
        wrap_pyfunction!(sum, module),
        wrap_pyfunction!(take, module),
        wrap_pyfunction!(index_add, module),
        wrap_pyfunction!(top_k, module),
        wrap_pyfunction!(clipped_adam, module),
        wrap_pyfunction!(routines::routine, module),
        wrap_pyfunction!(peer::faer_lstsq, module),
        wrap_pyfunction!(solvers::time_request, module),
        wrap_pyfunction!(solvers::time_library_fit, module),
        wrap_pyfunction!(solvers::time_sparse, module),
    ];
    functions.into_iter().try_for_each(|function| module.add_function(function?))
}
