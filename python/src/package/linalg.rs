//! The solver's requests, on arrays with any batch axes. `kernsmith/linalg.py` checks them as NumPy does.

use std::sync::{Mutex, PoisonError};

use kernsmith::linalg::{Status, Transpose, Triangle, geqrf};
use kernsmith::solver::{Array, Field, Request, Route, Solver, Vectors};
use kernsmith::{Complex32, Complex64, DType, Device, Element, Error, Target, Tensor, View, catalog, op};
use pyo3::prelude::*;

use super::converted;
use crate::{Call, Raise};

/// Each has one batch axis.
struct Answer {
    parts: Vec<Part>,
    statuses: Vec<Status>,
}

enum Part {
    Tensor(Tensor),
    Array(Box<dyn Viewed>),
}

trait Viewed: Send + Sync {
    fn viewed(&self) -> Option<View<'_>>;
}

impl<T: Element> Viewed for Array<T> {
    fn viewed(&self) -> Option<View<'_>> {
        self.view().map(View::into_dyn)
    }
}

impl<T: Element> From<Array<T>> for Part {
    fn from(array: Array<T>) -> Part {
        Part::Array(Box::new(array))
    }
}

impl<T> From<Tensor<T>> for Part {
    fn from(tensor: Tensor<T>) -> Part {
        Part::Tensor(tensor.into_dyn())
    }
}

impl Part {
    fn view(&self) -> kernsmith::Result<View<'_>> {
        match self {
            Part::Tensor(tensor) => Ok(tensor.view()),
            Part::Array(array) => {
                array.viewed().ok_or_else(|| Error::unsupported("an answer has left its device"))
            }
        }
    }
}

#[op]
fn spoiled<T: kernsmith::Inexact>(x: T, is_bad: bool) -> T {
    if is_bad { T::unrounded(f32::NAN) } else { x }
}

/// Runs a routine in `dtype` on some arrays, whose batch axes broadcast to `batch`.
///
/// It gives the answers with those axes, and what went wrong with any matrix. The answers for one that is not finite are NaN.
#[pyfunction]
pub fn solver_call<'py>(
    py: Python<'py>,
    routine: &str,
    arrays: Vec<Bound<'py, PyAny>>,
    batch: Vec<usize>,
    dtype: &str,
) -> PyResult<(Vec<Bound<'py, PyAny>>, Vec<&'static str>)> {
    let call = Call::new(py);
    let views = arrays.iter().map(|array| call.read(array)).collect::<PyResult<Vec<View>>>()?;
    let device = call.device()?;
    device.refuse_in_capture("call `linalg`, which waits").raise()?;
    let solver = solver_on(call.own_device()?)?;
    let asked: DType = dtype.parse().raise()?;
    // NumPy works in double precision. But a rank must be judged in that of the data.
    let is_widened =
        device.target() == Target::HOST && routine != "lstsq" && matches!(asked, DType::F32 | DType::C32);
    let dtype = if is_widened { in_precision(asked, DType::F64, DType::C64) } else { asked };

    let Answer { parts, statuses } = call.run(|| {
        let inputs = views
            .iter()
            .map(|&view| stacked(view, &batch, dtype))
            .collect::<kernsmith::Result<Vec<Tensor>>>()?;
        match dtype {
            DType::F32 => answer::<f32>(&solver, routine, inputs),
            DType::C32 => answer::<Complex32>(&solver, routine, inputs),
            DType::C64 => answer::<Complex64>(&solver, routine, inputs),
            _ => answer::<f64>(&solver, routine, inputs),
        }
    })?;

    let are_bad: Vec<bool> = statuses.iter().map(|&status| status == Status::NotFinite).collect();
    let mut results = vec![];
    for part in &parts {
        let view = part.view().raise()?;
        let single = in_precision(view.dtype(), DType::F32, DType::C32);
        let rounded = call.run(|| is_widened.then(|| converted(view, single)).transpose())?;
        let view = rounded.as_ref().map_or(view, Tensor::view);
        let needs_nan = are_bad.contains(&true) && view.dtype().is_inexact();
        let with_nan = call.run(|| needs_nan.then(|| spoil(view, &are_bad)).transpose())?;
        let shape = [&batch, &view.shape()[1..]].concat();
        results.push(call.copy_of(with_nan.as_ref().map_or(view, Tensor::view), &shape)?);
    }
    let mut faults: Vec<&str> = statuses.iter().filter_map(fault).collect();
    faults.sort_unstable();
    faults.dedup();
    Ok((results, faults))
}

fn in_precision(dtype: DType, real: DType, complex: DType) -> DType {
    if matches!(dtype, DType::C32 | DType::C64) { complex } else { real }
}

pub(super) fn fault(status: &Status) -> Option<&'static str> {
    match status {
        Status::Ok => None,
        Status::NotFinite => Some("not finite"),
        Status::Singular { .. } => Some("singular"),
        Status::NotPositiveDefinite { .. } => Some("not positive definite"),
        _ => Some("not converged"),
    }
}

/// A child of a fork has no worker, and starts its own.
fn solver_on(device: Device) -> PyResult<Solver> {
    // It is locked only with the GIL, so never across a fork.
    static STARTED: Mutex<Vec<((u32, String), Solver)>> = Mutex::new(vec![]);
    let key = (std::process::id(), device.to_string());
    let mut started = STARTED.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some((_, solver)) = started.iter().find(|(own, _)| *own == key) {
        return Ok(solver.clone());
    }
    let solver = Solver::new(&device).raise()?;
    started.push((key, solver.clone()));
    Ok(solver)
}

/// A copy with one batch axis. A lone matrix is not repeated.
fn stacked(view: View, batch: &[usize], dtype: DType) -> kernsmith::Result<Tensor> {
    let (own, sizes) = view.shape().split_at(view.shape().len().saturating_sub(2));
    let count: usize = batch.iter().product();
    let is_lone = own.iter().all(|&size| size == 1) && count > 0;
    let all = if is_lone { view } else { view.expand([batch, sizes].concat())? };
    converted(all, dtype)?.reshape([&[if is_lone { 1 } else { count }], sizes].concat())
}

fn spoil(part: View, are_bad: &[bool]) -> kernsmith::Result<Tensor> {
    let mut shape = vec![1; part.shape().len()];
    shape[0] = are_bad.len();
    let are_bad = part.device().upload(are_bad, shape)?;
    Ok(spoiled::op().call([part.into(), (&are_bad).into()])?.remove(0))
}

fn answer<T: Field>(solver: &Solver, routine: &str, inputs: Vec<Tensor>) -> kernsmith::Result<Answer> {
    let on_host = inputs.iter().all(|input| input.device().target() == Target::HOST);
    let mut inputs = inputs.into_iter().map(Tensor::typed::<T>);
    let mut next = || inputs.next().unwrap_or_else(|| Err(Error::unsupported("an array is missing")));
    // The host would run a GPU's threads one by one.
    fn wait<A: Send + 'static>(request: Request<A>, on_host: bool) -> kernsmith::Result<A> {
        if on_host { request.route(Route::Library) } else { request }.wait()
    }
    let has = |word: &str| routine.split(' ').any(|own| own == word);
    let triangle = if has("upper") { Triangle::Upper } else { Triangle::Lower };
    let vectors = [("full", Vectors::Full), ("thin", Vectors::Thin)].into_iter().find(|(word, _)| has(word));
    let vectors = vectors.map_or(Vectors::None, |(_, vectors)| vectors);

    let (parts, statuses): (Vec<Option<Part>>, Vec<Status>) = match routine.split(' ').next() {
        Some("qr") => {
            let qr = wait(solver.qr(next()?, vectors), on_host)?;
            (vec![qr.q.map(Part::from), Some(qr.r.into())], qr.statuses)
        }
        Some("geqrf") => {
            let mut a = next()?;
            let mut tau = a.device().zeros::<T>([a.shape()[0], a.shape()[1].min(a.shape()[2])])?;
            geqrf(&mut a, &mut tau).run()?;
            (vec![Some(Array::from(a).transposed().into()), Some(tau.into())], vec![])
        }
        Some("svd") => {
            let svd = wait(solver.svd(next()?, vectors), on_host)?;
            (vec![svd.u.map(Part::from), Some(svd.s.into()), svd.vh.map(Part::from)], svd.statuses)
        }
        Some("eigh") => {
            let eigh = wait(solver.eigh(next()?, triangle, vectors), on_host)?;
            (vec![Some(eigh.values.into()), eigh.vectors.map(Part::from)], eigh.statuses)
        }
        Some("cholesky") => {
            let cholesky = wait(solver.cholesky(next()?, triangle), on_host)?;
            (vec![Some(cholesky.factor().clone().into())], cholesky.statuses().to_vec())
        }
        Some("lu") => {
            let lu = wait(solver.lu(next()?), on_host)?;
            let unpacked = lu.unpack()?;
            let p = catalog::cast::<T::Real, T>(&unpacked.p()?)?;
            (vec![Some(p.into()), Some(unpacked.l.into()), Some(unpacked.u.into())], lu.statuses().to_vec())
        }
        Some("solve") => {
            let lu = wait(solver.lu(next()?), on_host)?;
            let solved = wait(solver.lu_solve(&lu, Transpose::No, next()?), on_host)?;
            // A right-hand side that is not finite spoils only its own solution.
            let statuses = lu.statuses().iter().copied().cycle().take(solved.statuses.len());
            (vec![Some(solved.x.into())], statuses.collect())
        }
        Some("lstsq") => {
            let a = next()?;
            let device = a.device().clone();
            let fit = solver.lstsq(a, next()?).wait()?;
            let ranks: Vec<i32> = fit.rank.iter().map(|&rank| rank as i32).collect();
            let ranks = device.upload(&ranks, [ranks.len()])?;
            (vec![Some(fit.x.into()), Some(fit.residual.into()), Some(ranks.into())], fit.statuses)
        }
        _ => return Err(Error::unsupported(format!("there is no routine `{routine}`"))),
    };
    Ok(Answer { parts: parts.into_iter().flatten().collect(), statuses })
}
