//! Whole requests of the solver, as `solver.py` asks for them.

use std::error::Error;
use std::ffi::{CStr, c_char};
use std::time::Instant;

use kernsmith::linalg::{Status, Triangle};
use kernsmith::solver::{Array, Field, Route, Solver, Vectors};
use kernsmith::{DType, View, catalog};

use crate::DEVICES;

const RUNS: usize = 8;

fn time<T: Field>(routine: &str, transposed: View, is_shared: bool) -> Result<f64, Box<dyn Error>> {
    let solver = Solver::new(&DEVICES[0])?;
    let mut times = vec![];
    for _ in 0..RUNS {
        let a = Array::from(catalog::copy(transposed.typed::<T>()?)?).transposed();
        // A request cannot work in memory that the caller still shares.
        let _kept = is_shared.then(|| a.clone());
        DEVICES[0].synchronize()?;
        let start = Instant::now();
        // The answer is dropped after the clock is read.
        let mut end = |statuses: &[Status]| {
            times.push(1e3 * start.elapsed().as_secs_f64());
            statuses.to_vec()
        };
        let statuses = match routine {
            "lu" => end(solver.lu(a).wait()?.statuses()),
            "cholesky" => end(solver.cholesky(a, Triangle::Lower).wait()?.statuses()),
            "qr" => end(&solver.qr(a, Vectors::None).wait()?.statuses),
            "eigh" => end(&solver.eigh(a, Triangle::Lower, Vectors::Full).wait()?.statuses),
            _ => end(&solver.svd(a, Vectors::Full).wait()?.statuses),
        };
        if let Some(bad) = statuses.iter().find(|&&status| status != Status::Ok) {
            return Err(format!("an item is {bad}").into());
        }
    }
    times[1..].sort_by(f64::total_cmp);
    Ok(times[RUNS / 2])
}

fn time_library_fit(transposed: View<f64>, b: View<f64>, rank: usize) -> Result<f64, Box<dyn Error>> {
    let solver = Solver::new(&DEVICES[0])?;
    let a = Array::from(catalog::copy(transposed)?).transposed();
    let b = Array::from(catalog::copy(b)?);
    let mut times = vec![];
    for _ in 0..RUNS {
        DEVICES[0].synchronize()?;
        let start = Instant::now();
        let fit = solver.lstsq(&a, &b).route(Route::Library).wait()?;
        times.push(1e3 * start.elapsed().as_secs_f64());
        if fit.rank != [rank] || fit.statuses != [Status::Ok] {
            return Err(format!("the rank is {:?}, and the status {:?}", fit.rank, fit.statuses).into());
        }
    }
    times[1..].sort_by(f64::total_cmp);
    Ok(times[RUNS / 2])
}

/// The median milliseconds of least squares on the library's route, for a matrix of this rank. If it fails, it prints
/// why and returns NaN.
///
/// # Safety
/// `a` must be the address of a column-major matrix of f64, and `b` of a vector with as many rows.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kernsmith_time_library_fit(
    a: u64,
    b: u64,
    rows: usize,
    columns: usize,
    rank: usize,
) -> f64 {
    let attempt = || {
        // SAFETY: the caller vouches for the matrix.
        let a = unsafe { DEVICES[0].view_raw(a, DType::F64, rows * columns) }?.reshape([columns, rows])?;
        // SAFETY: and for the vector.
        let b = unsafe { DEVICES[0].view_raw(b, DType::F64, rows) }?;
        time_library_fit(a.typed()?, b.typed()?, rank)
    };
    attempt().inspect_err(|error| eprintln!("{error}")).unwrap_or(f64::NAN)
}

/// The median milliseconds of a request, after the first. If it fails, it prints why and returns NaN.
///
/// # Safety
/// The first two must be C strings, and `address` must be that of `items` column-major matrices of that dtype.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kernsmith_time_request(
    routine: *const c_char,
    dtype: *const c_char,
    address: u64,
    items: usize,
    order: usize,
    is_shared: bool,
) -> f64 {
    // SAFETY: the caller vouches for the strings.
    let [routine, dtype] = [routine, dtype].map(|text| unsafe { CStr::from_ptr(text) }.to_string_lossy());
    let attempt = || {
        let dtype: DType = dtype.parse()?;
        // SAFETY: and for the memory.
        let view = unsafe { DEVICES[0].view_raw(address, dtype, items * order * order) }?
            .reshape([items, order, order])?;
        if dtype == DType::F32 {
            time::<f32>(&routine, view, is_shared)
        } else {
            time::<f64>(&routine, view, is_shared)
        }
    };
    attempt().inspect_err(|error| eprintln!("{error}")).unwrap_or(f64::NAN)
}
