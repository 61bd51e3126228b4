//! Whole requests of the dense solver, and each phase of sparse QR. Times are medians, in milliseconds.

use std::collections::HashMap;
use std::time::Instant;

use kernsmith::linalg::{Status, Triangle};
use kernsmith::solver::{self, Field, Route, Solver, Vectors};
use kernsmith::sparse::{Analysis, Options, Ordering, Pattern};
use kernsmith::{DType, Result, View, catalog};
use kernsmith_python::{Call, Raise};
use pyo3::prelude::*;

use crate::Array;

const RUNS: usize = 7;

/// The result of `work` is dropped after the clock is read.
fn clocked<R>(work: impl FnOnce() -> Result<R>) -> Result<f64> {
    let start = Instant::now();
    work().map(|_result| 1e3 * start.elapsed().as_secs_f64())
}

fn median(runs: usize, time: impl FnMut() -> Result<f64>) -> Result<f64> {
    let mut times: Vec<f64> = std::iter::repeat_with(time).take(runs).collect::<Result<_>>()?;
    times.sort_by(f64::total_cmp);
    Ok(times[runs / 2])
}

/// The same, after a first run.
fn warm_median(mut time: impl FnMut() -> Result<f64>) -> Result<f64> {
    time()?;
    median(RUNS, time)
}

fn column_major<T: Field>(a: View) -> Result<solver::Array<T>> {
    let copy = catalog::copy(a.transpose(-2, -1)?.typed::<T>()?)?;
    a.device().synchronize()?;
    Ok(solver::Array::from(copy).transposed())
}

fn all_ok(statuses: &[Status]) {
    assert!(statuses.iter().all(|&status| status == Status::Ok), "{statuses:?}");
}

fn request<T: Field>(routine: &str, given: View, is_shared: bool) -> Result<f64> {
    let solver = Solver::new(given.device())?;
    warm_median(|| {
        let a = column_major::<T>(given)?;
        // A request cannot work in memory that the caller still shares.
        let _kept = is_shared.then(|| a.clone());
        match routine {
            "lu" => clocked(|| solver.lu(a).wait().inspect(|lu| all_ok(lu.statuses()))),
            "cholesky" => {
                clocked(|| solver.cholesky(a, Triangle::Lower).wait().inspect(|own| all_ok(own.statuses())))
            }
            "qr" => clocked(|| solver.qr(a, Vectors::None).wait().inspect(|qr| all_ok(&qr.statuses))),
            "eigh" => clocked(|| {
                solver.eigh(a, Triangle::Lower, Vectors::Full).wait().inspect(|own| all_ok(&own.statuses))
            }),
            _ => clocked(|| solver.svd(a, Vectors::Full).wait().inspect(|svd| all_ok(&svd.statuses))),
        }
    })
}

#[pyfunction]
pub fn time_request(routine: &str, a: Array, is_shared: bool) -> PyResult<f64> {
    let call = Call::new(a.py());
    let a = call.read(&a)?;
    call.run(|| {
        if a.dtype() == DType::F32 {
            request::<f32>(routine, a, is_shared)
        } else {
            request::<f64>(routine, a, is_shared)
        }
    })
}

/// Least squares in f64 on the library's route, for a matrix of this rank.
#[pyfunction]
pub fn time_library_fit<'py>(a: Array<'py>, b: Array<'py>, rank: usize) -> PyResult<f64> {
    let call = Call::new(a.py());
    let [a, b] = [call.read(&a)?, call.read(&b)?];
    call.run(|| {
        let solver = Solver::new(a.device())?;
        let b = solver::Array::from(catalog::copy(b.typed::<f64>()?)?);
        let a = column_major::<f64>(a)?;
        let check = |fit: &solver::Fit<f64>| {
            assert_eq!((&fit.rank[..], &fit.statuses[..]), (&[rank][..], &[Status::Ok][..]))
        };
        warm_median(|| clocked(|| solver.lstsq(&a, &b).route(Route::Library).wait().inspect(check)))
    })
}

/// The values and `b` are a batch in f64 on the GPU, and the pattern is in compressed columns. It gives x and some figures.
#[pyfunction]
pub fn time_sparse<'py>(
    pattern: ([usize; 2], Vec<u32>, Vec<u32>),
    values: Array<'py>,
    b: Array<'py>,
    ordering: &str,
    runs: usize,
) -> PyResult<(Array<'py>, HashMap<&'static str, f64>)> {
    let (shape, pointers, indices) = pattern;
    let options = Options::new().ordering(match ordering {
        "colamd" => Ordering::Colamd,
        "nested_dissection" => Ordering::NestedDissection,
        _ => Ordering::Automatic,
    });
    let call = Call::new(values.py());
    let [values, b] = [call.read(&values)?, call.read(&b)?];
    let device = values.device();
    let analyse = || Analysis::new(device, &Pattern::csc(shape, &pointers, &indices)?, &options);
    let solve = |analysis: &Analysis| {
        let qr = analysis.factor(values).run()?;
        let solution = qr.solve(b)?;
        device.synchronize()?;
        Ok((qr, solution))
    };

    let analysis = analyse().raise()?;
    let (_, solution) = solve(&analysis).raise()?;
    let figures = call.run(|| {
        Ok(HashMap::from([
            ("numeric", median(runs, || clocked(|| solve(&analysis)))?),
            ("whole", median(runs, || clocked(|| solve(&analyse()?)))?),
            (
                "factor",
                median(runs, || clocked(|| Ok((analysis.factor(values).run()?, device.synchronize()?))))?,
            ),
            ("bytes", analysis.memory(DType::F64, values.shape()[0]) as f64),
            ("levels", analysis.levels() as f64),
            ("rank", solution.rank.to_vec()?[0].into()),
        ]))
    })?;
    Ok((call.copy_of(solution.x.view(), solution.x.shape())?, figures))
}
