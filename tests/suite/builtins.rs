//! CUDA's built-in functions mean the same on the host and on every GPU.

use kernsmith::{
    Complex32, Integer, Launch, Real, Result, Sku, Target, bf16, catalog, e4m3, e5m2, f16, kernel,
};
use rayon::prelude::*;

use crate::support::{checked, compiler, cpp_device};

kernel! {
    unsafe fn count_atomically<T: Real>(cells: &mut [T]) = "kernels/builtins.cuh";
    unsafe fn set_bits_atomically<T: Integer>(cells: &mut [T]) = "kernels/builtins.cuh";
    unsafe fn other_atomics(sum: &mut [Complex32], nan: &mut [f32], counters: &mut [u32]) = "kernels/builtins.cuh";
    unsafe fn mixed_types(x: &[bf16], out: &mut [f64]) = "kernels/builtins.cuh";
}

/// `count` threads work on each cell, and `T` must hold every number up to that.
fn check_counting<T: Real>(count: u8) -> Result<()> {
    let all = f32::from(count);
    let before = [0.0, all, 0.0, all, 0.0, 0.0, 0.0, 0.0].map(|cell| [cell; 2]);
    let after = [all, 0.0, all - 1.0, 1.0, 1.0, all - 1.0, 7.0, 1.0].map(|cell| [cell; 2]);
    let mut cells = catalog::cast::<f32, T>(&cpp_device().upload(before.as_flattened(), [16])?)?;
    // SAFETY: the kernel works on 16 cells.
    unsafe { count_atomically(Launch::new(4, usize::from(count / 2)), &mut cells) }?;
    assert_eq!(catalog::cast::<T, f32>(&cells)?.to_vec()?, after.as_flattened(), "{}", T::DTYPE);
    Ok(())
}

#[test]
fn atomics_take_every_integer_and_float() -> Result<()> {
    check_counting::<e4m3>(16)?;
    check_counting::<e5m2>(8)?;
    let wider = [
        check_counting::<f16>,
        check_counting::<bf16>,
        check_counting::<f32>,
        check_counting::<f64>,
        check_counting::<i8>,
        check_counting::<u8>,
        check_counting::<i16>,
        check_counting::<u16>,
        check_counting::<i32>,
        check_counting::<u32>,
        check_counting::<i64>,
        check_counting::<u64>,
    ];
    wider.iter().try_for_each(|check| check(126))
}

fn check_bits<T: Integer>() -> Result<()> {
    let mut cells = catalog::cast::<i32, T>(&cpp_device().upload(&[0, 127, 1, 99], [4])?)?;
    // SAFETY: the kernel works on three cells.
    unsafe { set_bits_atomically(Launch::new(3, 49), &mut cells) }?;
    assert_eq!(catalog::cast::<T, i32>(&cells)?.to_vec()?, [127, 0, 126, 99], "{}", T::DTYPE);
    Ok(())
}

#[test]
fn bitwise_atomics_take_every_width() -> Result<()> {
    [check_bits::<u8>, check_bits::<i16>, check_bits::<u32>, check_bits::<i64>]
        .iter()
        .try_for_each(|check| check())
}

#[test]
fn atomics_add_complex_numbers_match_a_nan_and_count_in_a_ring() -> Result<()> {
    for device in [cpp_device(), checked()] {
        let mut sum = device.zeros([])?;
        let mut nan = device.upload(&[f32::from_bits(0x7fc0_0000)], [])?;
        let mut counters = device.zeros([2])?;
        // SAFETY: each argument has the elements that the kernel works on.
        unsafe { other_atomics(Launch::new(3, 41), &mut sum, &mut nan, &mut counters) }?;
        assert_eq!(sum.to_vec()?, [Complex32::new(123.0, -246.0)]);
        assert_eq!(nan.to_vec()?, [5.0]);
        assert_eq!(counters.to_vec()?, [3, 7]);
    }
    Ok(())
}

#[test]
fn loads_shuffles_and_maths_take_narrow_and_mixed_types() -> Result<()> {
    let x = cpp_device().upload(&(0..32u8).map(bf16::from).collect::<Vec<_>>(), [32])?;
    let mut out = cpp_device().zeros([9])?;
    // SAFETY: the block is one warp, with an element of `x` for each thread, and it writes nine numbers.
    unsafe { mixed_types(Launch::new(1, 32), &x, &mut out) }?;
    for (found, right) in out.to_vec()?.into_iter().zip([3.0, -1.0, 3.0, 8.0, 9.0, 9.0, 11.0, 1.0, 0.0]) {
        assert!((found - right).abs() < 1e-14, "{found} against {right}");
    }
    Ok(())
}

/// One for each way that a GPU takes an atomic step.
pub fn sample(target: Target) -> Result<Vec<Sku>> {
    Ok(vec![
        count_atomically::sku::<e4m3>(target)?,
        count_atomically::sku::<f16>(target)?,
        count_atomically::sku::<bf16>(target)?,
        count_atomically::sku::<f32>(target)?,
        count_atomically::sku::<i64>(target)?,
        set_bits_atomically::sku::<i16>(target)?,
        set_bits_atomically::sku::<i64>(target)?,
        other_atomics::sku(target)?,
        mixed_types::sku(target)?,
    ])
}

#[test]
fn they_compile_for_gpus_old_and_new() -> Result<()> {
    for skus in [75, 90].map(|capability| sample(Target::sm(capability))) {
        skus?.par_iter().for_each(|sku| assert!(compiler().binary(sku).unwrap().starts_with(b"\x7fELF")));
    }
    Ok(())
}
