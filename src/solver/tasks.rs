//! What the worker does for each request, by either route. Inputs are `[batch, rows, columns]`.

use super::lifting::Scales;
use super::matrices::Matrices;
use super::workbench::{DeviceBatch, Workbench};
use super::{Route, Vectors};
use crate::linalg::{self, Status, Transpose, Triangle};
use crate::{DType, Result, View, catalog};

/// Some matrices, and how each batch entry fared.
pub(super) type Outcome<const N: usize> = Result<([Matrices; N], Vec<Status>)>;

fn finite(max_abs: &[f64]) -> Vec<Status> {
    max_abs.iter().map(|max| if max.is_finite() { Status::Ok } else { Status::NotFinite }).collect()
}

fn first_bad(earlier: Vec<Status>, later: Vec<Status>) -> Vec<Status> {
    earlier
        .into_iter()
        .zip(later)
        .map(|(earlier, later)| if earlier == Status::Ok { later } else { earlier })
        .collect()
}

/// How many vectors a factor of this order has, beside `count` singular values or reflectors.
fn wanted(vectors: Vectors, order: usize, count: usize) -> usize {
    match vectors {
        Vectors::None => 0,
        Vectors::Thin => count,
        Vectors::Full => order,
    }
}

/// Gives q and r.
pub(super) fn qr(bench: &mut Workbench, a: DeviceBatch, vectors: Vectors) -> Outcome<2> {
    let [items, m, n] = a.shape();
    let dtype = a.dtype();
    let count = m.min(n);
    let inner = wanted(vectors, m, count);
    let mut q = bench.zeros(dtype, [items, m, inner])?;
    let mut r = bench.zeros(dtype, [items, inner.max(count), n])?;
    let (mut factors, max_abs) = bench.take(a, None)?;
    let mut tau = bench.zeros(dtype, [items, count, 1])?;
    let mut statuses = finite(&max_abs.to_vec()?);
    if bench.route == Route::Generated {
        bench.run(linalg::geqrf(factors.view_mut()?, tau.vectors_mut()?))?;
        bench.run(linalg::orgqr(factors.view()?, tau.vectors_mut()?, q.view_mut()?))?;
    } else {
        // SAFETY: the operands were made here, with the sizes that the routine needs.
        bench.for_each_good(&mut statuses, |library, workspace, i| unsafe {
            library.geqrf(workspace, factors.item_mut(i), tau.item_mut(i))
        })?;
        if inner > 0 {
            bench.run(linalg::extract_v(factors.view()?, q.view_mut()?.slice(2, ..count)?))?;
            // SAFETY: the operands were made here, with the sizes that the routine needs.
            bench.for_each_good(&mut statuses, |library, workspace, i| unsafe {
                library.orgqr(workspace, q.item_mut(i), tau.item(i))
            })?;
        }
    }
    bench.run(linalg::extract_r(factors.view()?, r.view_mut()?))?;
    bench.check_finite(&mut r, &mut statuses)?;
    Ok(([q, r], statuses))
}

/// Gives the packed factors and the pivots.
pub(super) fn lu(bench: &mut Workbench, a: DeviceBatch) -> Outcome<2> {
    let [items, m, n] = a.shape();
    let (mut factors, max_abs) = bench.take(a, None)?;
    if bench.route == Route::Library {
        let undo = Scales::lift_columns(bench, &mut factors)?;
        let mut statuses = finite(&max_abs.to_vec()?);
        let mut pivots = bench.zeros(DType::I64, [items, m.min(n), 1])?;
        // An item that is skipped must still have pivots that name rows.
        catalog::fill::into(1i64, pivots.view_mut()?.typed::<i64>()?)?;
        // SAFETY: the operands were made here, with the sizes that the routine needs.
        bench.for_each_good(&mut statuses, |library, workspace, i| unsafe {
            library.getrf(workspace, factors.item_mut(i), pivots.item_mut(i))
        })?;
        undo.scale_upper(&mut factors)?;
        bench.check_finite(&mut factors, &mut statuses)?;
        return Ok(([factors, bench.cast(pivots.view()?, DType::I32)?], statuses));
    }
    let mut pivots = bench.zeros(DType::I32, [items, m.min(n), 1])?;
    if pivots.shape().contains(&0) {
        return Ok(([factors, pivots], vec![Status::Ok; items]));
    }
    let statuses = bench.run_with_status(items, |bench, codes| {
        bench.run(linalg::getrf(factors.view_mut()?, pivots.vectors_mut()?, codes))
    })?;
    Ok(([factors, pivots], statuses))
}

pub(super) fn cholesky(bench: &mut Workbench, a: DeviceBatch, triangle: Triangle) -> Outcome<1> {
    let items = a.shape()[0];
    let (mut factor, max_abs) = bench.take(a, Some(triangle))?;
    let mut statuses = vec![Status::Ok; items];
    if bench.route == Route::Library {
        // SAFETY: the matrices are the worker's own, and square.
        bench.for_each_good(&mut statuses, |library, workspace, i| unsafe {
            library.potrf(workspace, triangle, factor.item_mut(i))
        })?;
        // NaN does it no harm, and it is so quick that waiting for `max_abs` first would show.
        statuses = first_bad(finite(&max_abs.to_vec()?), statuses);
    } else if items > 0 {
        statuses = bench.run_with_status(items, |bench, codes| {
            bench.run(linalg::potrf(triangle, factor.view_mut()?, codes))
        })?;
    }
    Ok(([factor], statuses))
}

/// How factors solve a system.
#[derive(Clone, Copy)]
pub(super) enum System<'a> {
    /// With its pivots.
    Lu(Transpose, &'a DeviceBatch),
    Cholesky(Triangle),
}

/// `factored` is the status of each of `factors`, which are column-major.
pub(super) fn solve(
    bench: &mut Workbench,
    system: System,
    [factors, b]: [View; 2],
    factored: &[Status],
    items: usize,
) -> Outcome<1> {
    let (mut x, _) = bench.copy(b, items, None)?;
    let mut statuses: Vec<Status> = factored.iter().copied().cycle().take(items).collect();
    match (bench.route, system) {
        _ if x.shape().contains(&0) => {}
        (Route::Generated, System::Lu(transpose, pivots)) => bench.run(linalg::getrs(
            transpose,
            factors,
            pivots.view()?.reshape(&pivots.shape()[..2])?,
            x.view_mut()?,
        ))?,
        (Route::Generated, System::Cholesky(triangle)) => {
            bench.run(linalg::potrs(triangle, factors, x.view_mut()?))?
        }
        (Route::Library, _) => {
            // They may belong to another stream, which a library would not wait for.
            let (mut factors, _) = bench.copy(factors, factored.len(), None)?;
            match system {
                System::Lu(transpose, pivots) => {
                    solve_by_library_lu(bench, transpose, &mut factors, pivots, &mut x, &mut statuses)
                }
                // SAFETY: the operands were made here, with the sizes that the routine needs.
                System::Cholesky(triangle) => bench.for_each_good(&mut statuses, |library, _, i| unsafe {
                    library.potrs(triangle, factors.item(i), x.item_mut(i))
                }),
            }?
        }
    }
    let before = statuses.clone();
    bench.check_finite(&mut x, &mut statuses)?;
    Ok(([x], first_bad(before, statuses)))
}

/// With the columns of U lifted, the solutions come out lowered. A transposed system needs its right-hand sides lifted.
fn solve_by_library_lu(
    bench: &mut Workbench,
    transpose: Transpose,
    factors: &mut Matrices,
    pivots: &DeviceBatch,
    x: &mut Matrices,
    statuses: &mut [Status],
) -> Result<()> {
    let lifts = Scales::of_pivots(bench, factors)?;
    lifts.scale_upper(factors)?;
    if transpose != Transpose::No {
        lifts.scale_rows(x)?;
    }
    let pivots = bench.cast(pivots.view()?, DType::I64)?;
    // SAFETY: the sizes have been checked, and nobody can change the pivots of an `Lu`.
    bench.for_each_good(statuses, |library, _, i| unsafe {
        library.getrs(transpose, factors.item(i), pivots.item(i), x.item_mut(i))
    })?;
    if transpose == Transpose::No {
        lifts.scale_rows(x)?;
    }
    Ok(())
}

/// Matrices for an iterative library routine, each scaled to near 1: those routines square elements.
struct Balanced {
    matrices: Matrices,
    statuses: Vec<Status>,
    /// For each matrix, the power of two that undoes its scaling.
    undo: Vec<f64>,
}

fn balance(bench: &mut Workbench, a: DeviceBatch, triangle: Option<Triangle>) -> Result<Balanced> {
    // Within this, a power of two and its reciprocal are both normal numbers.
    let min_exp = if a.dtype().real_part() == DType::F32 { f32::MIN_EXP } else { f64::MIN_EXP };
    let max_exponent = f64::from(1 - min_exp);
    let power_of_two_near = |magnitude: &f64| match magnitude.log2() {
        exponent if exponent.is_finite() => 2f64.powi(exponent.clamp(-max_exponent, max_exponent) as i32),
        _ => 1.0,
    };
    let (mut matrices, max_abs) = bench.take(a, triangle)?;
    let max_abs = max_abs.to_vec()?;
    let undo: Vec<f64> = max_abs.iter().map(power_of_two_near).collect();
    let factors: Vec<f64> = undo.iter().map(|factor| factor.recip()).collect();
    bench.scale(&mut matrices, &factors)?;
    Ok(Balanced { matrices, statuses: finite(&max_abs), undo })
}

/// Gives u, s and vh.
pub(super) fn svd(bench: &mut Workbench, a: DeviceBatch, vectors: Vectors) -> Outcome<3> {
    let [items, m, n] = a.shape();
    let dtype = a.dtype();
    if bench.route == Route::Library && m < n {
        // The libraries want no more columns than rows. The transpose has the same factors, transposed and swapped.
        let ([u, s, vh], statuses) = svd(bench, a.transposed()?, vectors)?;
        let mut transpose = |factor: Matrices| -> Result<Matrices> {
            let (copy, _) = bench.copy(factor.view()?.permute([0, 2, 1])?, items, None)?;
            Ok(copy)
        };
        return Ok(([transpose(vh)?, s, transpose(u)?], statuses));
    }
    let count = m.min(n);
    let mut u = bench.zeros(dtype, [items, m, wanted(vectors, m, count)])?;
    let mut vh = bench.zeros(dtype, [items, wanted(vectors, n, count), n])?;
    let mut s = bench.zeros(dtype.real_part(), [items, count, 1])?;
    if bench.route == Route::Generated {
        let statuses = bench.run_with_status(items, |bench, codes| match vectors {
            Vectors::None => bench.run(linalg::svdvals(a.view()?, s.vectors_mut()?, codes)),
            _ => bench.run(linalg::svd(a.view()?, u.view_mut()?, s.vectors_mut()?, vh.view_mut()?, codes)),
        })?;
        return Ok(([u, s, vh], statuses));
    }
    let Balanced { matrices: mut a, mut statuses, undo } = balance(bench, a, None)?;
    // SAFETY: the operands were made here, with the sizes that the routine needs.
    bench.for_each_good(&mut statuses, |library, workspace, i| unsafe {
        library.gesvd(workspace, a.item_mut(i), [u.item_mut(i), s.item_mut(i), vh.item_mut(i)])
    })?;
    bench.scale(&mut s, &undo)?;
    bench.check_finite(&mut s, &mut statuses)?;
    Ok(([u, s, vh], statuses))
}

/// Gives the values, and the vectors if they are wanted.
pub(super) fn eigh(
    bench: &mut Workbench,
    a: DeviceBatch,
    triangle: Triangle,
    has_vectors: bool,
) -> Outcome<2> {
    let [items, n, _] = a.shape();
    let dtype = a.dtype();
    let mut values = bench.zeros(dtype.real_part(), [items, n, 1])?;
    if bench.route == Route::Generated {
        let mut vectors = bench.zeros(dtype, [items, n, if has_vectors { n } else { 0 }])?;
        let statuses = bench.run_with_status(items, |bench, codes| match has_vectors {
            _ if items == 0 => Ok(()),
            true => bench.run(linalg::eigh(
                triangle,
                a.view()?,
                values.vectors_mut()?,
                vectors.view_mut()?,
                codes,
            )),
            false => bench.run(linalg::eigvalsh(triangle, a.view()?, values.vectors_mut()?, codes)),
        })?;
        return Ok(([values, vectors], statuses));
    }
    let Balanced { matrices: mut a, mut statuses, undo } = balance(bench, a, Some(triangle))?;
    // SAFETY: the operands were made here, with the sizes that the routine needs.
    bench.for_each_good(&mut statuses, |library, workspace, i| unsafe {
        library.heevd(workspace, triangle, has_vectors, a.item_mut(i), values.item_mut(i))
    })?;
    bench.scale(&mut values, &undo)?;
    bench.check_finite(&mut values, &mut statuses)?;
    Ok(([values, a], statuses))
}
