//! Sparse QR as `sparse.py` asks for it, in f64.

use std::error::Error;
use std::slice::{from_raw_parts, from_raw_parts_mut};
use std::time::Instant;

use kernsmith::DType;
use kernsmith::sparse::{Analysis, Options, Ordering, Pattern};

use crate::DEVICES;

const ORDERINGS: [Ordering; 3] = [Ordering::Automatic, Ordering::Colamd, Ordering::NestedDissection];

/// A matrix in sorted compressed columns, and a right-hand side, in the host's memory.
#[repr(C)]
pub struct Problem {
    rows: usize,
    columns: usize,
    pointers: *const u32,
    indices: *const u32,
    values: *const f64,
    b: *const f64,
    x: *mut f64,
}

/// Times are medians, in milliseconds.
#[repr(C)]
#[derive(Default)]
pub struct Figures {
    /// Factoring and solving.
    numeric: f64,
    /// The same after a new analysis.
    whole: f64,
    factor: f64,
    bytes: usize,
    levels: usize,
    rank: usize,
}

struct Slices<'a> {
    pointers: &'a [u32],
    indices: &'a [u32],
    values: &'a [f64],
    b: &'a [f64],
    x: &'a mut [f64],
}

impl Problem {
    /// # Safety
    /// Each pointer must be to as many elements as the matrix implies.
    unsafe fn slices(&mut self) -> Slices<'_> {
        // SAFETY: the caller vouches for them.
        unsafe {
            let pointers = from_raw_parts(self.pointers, self.columns + 1);
            let entries = pointers[self.columns] as usize;
            Slices {
                pointers,
                indices: from_raw_parts(self.indices, entries),
                values: from_raw_parts(self.values, entries),
                b: from_raw_parts(self.b, self.rows),
                x: from_raw_parts_mut(self.x, self.columns),
            }
        }
    }
}

type Outcome<T> = Result<T, Box<dyn Error>>;

/// The result of `work` is dropped after the clock is read.
fn clocked<R>(work: impl FnOnce() -> Outcome<R>) -> Outcome<f64> {
    let start = Instant::now();
    work().map(|_result| 1e3 * start.elapsed().as_secs_f64())
}

fn median(runs: usize, time: impl FnMut() -> Outcome<f64>) -> Outcome<f64> {
    let mut times: Vec<f64> = std::iter::repeat_with(time).take(runs).collect::<Outcome<_>>()?;
    times.sort_by(f64::total_cmp);
    Ok(times[runs / 2])
}

fn time(shape: [usize; 2], given: Slices, items: usize, ordering: usize, runs: usize) -> Outcome<Figures> {
    let ordering = ORDERINGS.get(ordering).ok_or("no ordering has that number")?;
    let options = Options::new().ordering(ordering.clone());
    let device = &DEVICES[0];
    let values = device.upload(&given.values.repeat(items), [items, given.values.len()])?;
    let b = device.upload(&given.b.repeat(items), [items, shape[0]])?;
    let analyse = || Analysis::new(device, &Pattern::csc(shape, given.pointers, given.indices)?, &options);
    let factor = |analysis: &Analysis| analysis.factor(&values).run();
    let solve = |analysis: &Analysis| {
        let qr = factor(analysis)?;
        let solution = qr.solve(&b)?;
        device.synchronize()?;
        Ok((qr, solution))
    };

    let analysis = analyse()?;
    let (_, solution) = solve(&analysis)?;
    given.x.copy_from_slice(&solution.x.typed::<f64>()?.to_vec()?[(items - 1) * shape[1]..]);
    Ok(Figures {
        numeric: median(runs, || clocked(|| solve(&analysis)))?,
        whole: median(runs, || clocked(|| solve(&analyse()?)))?,
        factor: median(runs, || clocked(|| Ok((factor(&analysis)?, device.synchronize()?))))?,
        bytes: analysis.memory(DType::F64, items),
        levels: analysis.levels(),
        rank: solution.rank.to_vec()?[0] as usize,
    })
}

/// Solves a batch of `items` copies, by one of [`ORDERINGS`]. If it fails, it prints why and returns false.
///
/// # Safety
/// Each of the problem's pointers must be to as many elements as the matrix implies.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn time_sparse(
    problem: &mut Problem,
    items: usize,
    ordering: usize,
    runs: usize,
    figures: &mut Figures,
) -> bool {
    let shape = [problem.rows, problem.columns];
    // SAFETY: the caller vouches for it.
    let given = unsafe { problem.slices() };
    let outcome = time(shape, given, items, ordering, runs);
    outcome.map(|found| *figures = found).inspect_err(|error| eprintln!("{error}")).is_ok()
}
