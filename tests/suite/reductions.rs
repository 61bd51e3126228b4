//! Reductions against plain loops.

use std::collections::BTreeMap;

use fastrand::Rng;
use kernsmith::catalog::{self, cast, greater, mul};
use kernsmith::{
    Complex32, DType, Device, Float, Integer, Layout, Op, Ordered, Result, Tensor, bf16, e4m3, e5m2, f16, op,
    reduce,
};
use proptest::prelude::*;

use crate::layouts::seeded;
use crate::strided::{self, Small, convert, indices, numbers, position};
use crate::support::{able, checked, cpp_device, device};

/// Sums, or finds the first maximum of, a view over `axes`. Returns the number of launches.
fn check<T: Small + Ordered>(device: &Device, layout: Layout, axes: &[usize], finds_position: bool) -> usize {
    let device = able(device, T::DTYPE);
    let values = numbers(&mut Rng::with_seed(3), &layout);
    let mut groups = BTreeMap::<Vec<usize>, Vec<u8>>::new();
    for index in indices(layout.shape()) {
        let kept = (0..index.len()).filter(|axis| !axes.contains(axis)).map(|axis| index[axis]);
        groups.entry(kept.collect()).or_default().push(values[position(&layout, &index)]);
    }
    let x = device.upload(&convert::<T>(&values), [values.len()]).unwrap();
    let x = x.view().with_layout(layout).unwrap();
    let (reduction, expect): (_, fn(&Vec<u8>) -> i64) = match finds_position {
        true => (reduce::argmax(x), |group| {
            group.iter().position(|n| Some(n) == group.iter().max()).unwrap() as i64
        }),
        false => (reduce::sum(cast::lazy::<T, i64>(x)), |group| group.iter().map(|&n| i64::from(n)).sum()),
    };
    let reduction = reduction.over(axes);
    let plan = reduction.plan().unwrap();
    let found = reduction.run().unwrap_or_else(|error| panic!("{error}\n{layout:?} over {axes:?}"));
    assert!(
        found.to_vec().unwrap().into_iter().eq(groups.values().map(expect)),
        "{:?}\n{layout:?} over {axes:?}",
        plan.skus()
    );
    plan.skus().len()
}

fn check_random(device: &Device, seed: u64, most_elements: usize) {
    let rng = &mut Rng::with_seed(seed);
    let shape = strided::shape(rng, most_elements);
    let layout = strided::readable(rng, &shape);
    let axes: Vec<usize> = (0..layout.shape().len()).filter(|_| rng.bool()).collect();
    let checks = [check::<u8>, check::<f16>, check::<f32>, check::<f64>];
    checks[rng.usize(..checks.len())](device, strided::maybe_fixed(rng, layout), &axes, rng.bool());
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn random_views_and_axes_match_plain_loops(seed: u64) {
        check_random(device(), seed, 40_000);
    }

    #[test]
    fn random_views_and_axes_are_clean_under_the_checker(seed: u64) {
        check_random(checked(), !seed, 3_000);
    }
}

#[test]
fn few_outputs_take_two_launches() {
    let dense = |shape: &[usize]| Layout::contiguous(shape).unwrap();
    let cases: [(Layout, &[usize]); 4] = [
        (Layout::new([200_003], [1], 1).unwrap(), &[0]),
        (dense(&[2, 140_000]).step(0, -1).unwrap(), &[1]),
        (dense(&[20_001, 3]), &[0]),
        (dense(&[90, 2, 60, 24]), &[0, 2]),
    ];
    for (layout, axes) in cases {
        for finds_position in [false, true] {
            assert_eq!(check::<f16>(device(), layout, axes, finds_position), 2, "{layout:?}");
        }
    }
    assert_eq!(check::<f64>(checked(), Layout::new([40_001], [1], 1).unwrap(), &[0], true), 2);
    assert_eq!(check::<f64>(checked(), dense(&[9_001, 3]), &[0], false), 2);
}

#[test]
fn nan_and_ties_behave_as_in_numpy() {
    let nan = f32::NAN;
    let inf = f32::INFINITY;
    let x = device()
        .upload(&[1.0, nan, 5.0, nan, 2.0, 7.0, 7.0, 2.0, -inf, -inf, -inf, -inf, inf, inf, inf, inf], [4, 4])
        .unwrap();
    let text = |reduction: reduce::Reduce<f32>| {
        format!("{:?}", reduction.over([1]).run().unwrap().to_vec().unwrap())
    };
    assert_eq!(text(reduce::max(&x)), "[NaN, 7.0, -inf, inf]");
    assert_eq!(text(reduce::min(&x)), "[NaN, 2.0, -inf, inf]");
    assert_eq!(text(reduce::sum(&x)), "[NaN, 18.0, -inf, inf]");
    assert_eq!(text(reduce::prod(&x)), "[NaN, 196.0, inf, inf]");
    assert_eq!(reduce::argmax(&x).over([1]).run().unwrap().to_vec().unwrap(), [1, 1, 0, 0]);
    assert_eq!(reduce::argmin(&x).over([1]).run().unwrap().to_vec().unwrap(), [1, 0, 0, 0]);
}

#[test]
fn empty_axes_give_the_identity() {
    let numbers = device().zeros::<f32>([2, 0]).unwrap();
    let flags = device().zeros::<bool>([0]).unwrap();
    assert_eq!(reduce::sum(&numbers).over([1]).run().unwrap().to_vec().unwrap(), [0.0; 2]);
    assert_eq!(reduce::prod(&numbers).over([1]).run().unwrap().to_vec().unwrap(), [1.0; 2]);
    assert_eq!(reduce::max(&numbers).over([0]).run().unwrap().shape(), [0]);
    assert_eq!(reduce::any(&flags).run().unwrap().to_vec().unwrap(), [false]);
    assert_eq!(reduce::all(&flags).run().unwrap().to_vec().unwrap(), [true]);
}

#[test]
fn extremes_of_integers_and_bools_are_their_own_values() {
    let x = device().upload(&[i64::MIN, i64::MIN, i64::MAX, i64::MAX], [2, 2]).unwrap();
    assert_eq!(reduce::max(&x).over([1]).run().unwrap().to_vec().unwrap(), [i64::MIN, i64::MAX]);
    assert_eq!(reduce::min(&x).over([1]).run().unwrap().to_vec().unwrap(), [i64::MIN, i64::MAX]);

    let flags =
        device().upload_bytes(&[0, 0, 0, 128, 2, 1], DType::Bool, [3, 2]).unwrap().typed::<bool>().unwrap();
    let by_row = |reduction: reduce::Reduce<bool>| reduction.over([1]).run().unwrap().to_vec().unwrap();
    assert_eq!([by_row(reduce::any(&flags)), by_row(reduce::max(&flags))], [[false, true, true]; 2]);
    assert_eq!([by_row(reduce::all(&flags)), by_row(reduce::min(&flags))], [[false, false, true]; 2]);
    assert_eq!(reduce::argmax(&flags).over([1]).run().unwrap().to_vec().unwrap(), [0, 1, 0]);
    assert_eq!(
        reduce::any(greater::lazy(&x, i64::MAX - 1)).over([1]).run().unwrap().to_vec().unwrap(),
        [false, true]
    );
}

#[test]
fn narrow_floats_accumulate_in_f32() {
    // In bf16 a running sum would stop at 256, and in f16 each square would be infinite.
    let ones = device().upload(&vec![bf16::ONE; 1 << 20], [1 << 20]).unwrap();
    assert_eq!(reduce::sum(&ones).plan().unwrap().precision().accumulator, Some(DType::F32));
    assert_eq!(reduce::sum(&ones).run().unwrap().to_vec().unwrap(), [bf16::from_f32(1048576.0)]);
    let upload = |values: [f32; 3]| device().upload(&values.map(f16::from_f32), [3]).unwrap();
    let dot =
        reduce::sum(mul::lazy(&upload([512.0, 512.0, 3.0]), &upload([512.0, -512.0, 1.0]))).run().unwrap();
    assert_eq!(dot.to_vec().unwrap(), [f16::from_f32(3.0)]);
}

#[test]
fn totals_of_integers_bools_and_fp8_are_wide() -> Result<()> {
    let bytes = device().upload(&[200u8, 100], [2])?;
    assert_eq!(reduce::sum(&bytes).run()?.to_vec()?, [300u64]);
    assert_eq!(reduce::prod(&bytes).run()?.to_vec()?, [20_000u64]);
    assert_eq!(reduce::sum(greater::lazy(&bytes, 99)).run()?.to_vec()?, [2i64]);

    let signed = device().upload(&[-128i8, -128, 127], [3])?;
    assert_eq!(reduce::sum(&signed).run()?.to_vec()?, [-129i64]);
    assert_eq!(reduce::prod(catalog::copy::lazy(&signed)).run()?.to_vec()?, [2_080_768i64]);

    let counting = device().upload(&(0..100_000).collect::<Vec<i32>>(), [100_000])?;
    assert_eq!(reduce::sum(&counting).plan()?.skus().len(), 2);
    assert_eq!(reduce::sum(&counting).run()?.to_vec()?, [4_999_950_000i64]);
    let columns = reduce::sum(counting.view().reshape([50_000, 2])?.into_dyn()).over([0]).run()?;
    assert_eq!(columns.typed::<i64>()?.to_vec()?, [2_499_950_000, 2_500_000_000]);

    let ones = device().upload(&[e4m3::from_f32(1.0); 1000], [1000])?;
    assert_eq!(reduce::sum(&ones).run()?.to_vec()?, [1000f32]);
    let twos = device().upload(&[e5m2::from_f32(2.0); 20], [20])?;
    assert_eq!(reduce::prod(&twos).run()?.to_vec()?, [1_048_576f32]);

    let flags = device().upload_bytes(&[0, 2, 128].repeat(300), DType::Bool, [900])?.typed::<bool>()?;
    assert_eq!(reduce::sum(&flags).run()?.to_vec()?, [600]);
    Ok(())
}

#[test]
fn a_total_may_go_to_an_output_as_narrow_as_the_elements() -> Result<()> {
    fn total<T: Integer>(x: &Tensor<T>) -> Result<Vec<T::Total>> {
        reduce::sum(x).run()?.to_vec()
    }
    let bytes = device().upload(&[200u8, 100], [2])?;
    assert_eq!(total(&bytes)?, [300]);

    let mut narrow = device().zeros::<u8>([])?;
    assert_eq!(reduce::sum(&bytes).to(&mut narrow).plan()?.result_dtype(), DType::U8);
    reduce::sum(&bytes).plan()?.run(reduce::sum(&bytes).to(&mut narrow))?;
    assert_eq!(narrow.to_vec()?, [44]);

    let ones = device().upload(&[e4m3::from_f32(1.0); 64], [64])?;
    let mut code = device().zeros::<e4m3>([])?;
    reduce::sum(&ones).to(&mut code).run()?;
    assert_eq!(code.to_vec()?[0].to_f32(), 64.0);

    let mut other = device().zeros::<u16>([])?;
    let refusal = reduce::sum(bytes.view().into_dyn()).to(other.view_mut().into_dyn()).run().unwrap_err();
    assert_eq!(refusal.to_string(), "sum needs u64 for `out`, not u16");
    Ok(())
}

#[test]
fn an_identity_that_the_dtype_lacks_is_refused() -> Result<()> {
    let x = device().upload(&[250u8, 240], [2])?;
    let refusal = reduce::fold(&x, catalog::maximum::op(), -1).run().unwrap_err();
    assert_eq!(refusal.to_string(), "-1 is out of range for u8");
    let refusal = reduce::fold(&x, catalog::minimum::op(), 1000).run().unwrap_err();
    assert_eq!(refusal.to_string(), "1000 is out of range for u8");
    assert_eq!(reduce::fold(&x, catalog::minimum::op(), 255).run()?.to_vec()?, [240]);
    Ok(())
}

#[test]
fn an_option_given_twice_is_refused() -> Result<()> {
    let x = device().zeros::<f32>([2, 3])?;
    let refusal = reduce::sum(&x).over([0]).over([1]).run().unwrap_err();
    assert_eq!(refusal.to_string(), "sum: `over` is given twice, and there can be only one");

    let mut out = device().zeros::<f32>([])?;
    let [mut first, mut second] = [device().zeros::<u8>([16])?, device().zeros::<u8>([16])?];
    let refusal =
        reduce::max(&x).to(&mut out).workspace(&mut first).workspace(&mut second).run().unwrap_err();
    assert_eq!(refusal.to_string(), "max: `workspace` is given twice, and there can be only one");
    Ok(())
}

#[test]
fn results_repeat_bit_for_bit_at_any_address_and_on_either_device() {
    let mut rng = Rng::with_seed(5);
    let values: Vec<f32> = (0..300_000).map(|_| (rng.f32() - 0.5) * 1e4).collect();
    let total = |device: &Device, padding: usize| {
        let x =
            device.upload(&[&vec![0.0; padding], &values[..]].concat(), [padding + values.len()]).unwrap();
        reduce::sum(x.view().slice(0, padding..).unwrap()).run().unwrap().to_vec().unwrap()[0]
    };
    let first = total(device(), 0);
    let exact = values.iter().map(|&x| f64::from(x)).sum::<f64>();
    assert!((f64::from(first) - exact).abs() < 1.0, "{first} against {exact}");
    for (device, padding) in [(device(), 0), (device(), 1), (device(), 4)] {
        assert_eq!(total(device, padding).to_bits(), first.to_bits());
    }
    assert_eq!(total(cpp_device(), 0).to_bits(), total(&Device::host(), 0).to_bits());
}

#[op]
fn greatest_common_divisor<T: Integer>(mut a: T, mut b: T) -> T {
    for _ in 0..2 * T::BITS {
        if b == 0 {
            break;
        }
        (a, b) = (b, a % b);
    }
    a
}

#[op]
fn weighted<T: Float>(x: T, scale: T, #[index] index: u64) -> T {
    x * scale * index as T
}

#[test]
fn users_ops_combine_and_fuse() {
    let multiples: Vec<u32> = (2..5000).map(|n| n * 21).collect();
    let x = device().upload(&multiples, [multiples.len()]).unwrap();
    assert_eq!(reduce::fold(&x, greatest_common_divisor::op(), 0).run().unwrap().to_vec().unwrap(), [21]);
    let xor = multiples.iter().fold(0, |all, n| all ^ n);
    assert_eq!(reduce::fold(&x, Op::parse("a ^ b").unwrap(), 0).run().unwrap().to_vec().unwrap(), [xor]);

    let y = device().upload(&[1.0f32, 2.0, 3.0, 4.0, 5.0, 6.0], [2, 3]).unwrap();
    let mut out = device().zeros::<f32>([2, 3]).unwrap();
    let second_row_backwards = out.view_mut().slice(0, 1..).unwrap().step(1, -1).unwrap();
    reduce::sum(weighted::lazy(&y, 10.0)).over([0]).keep_dims().to(second_row_backwards).run().unwrap();
    assert_eq!(out.to_vec().unwrap(), [0.0, 0.0, 0.0, 360.0, 220.0, 120.0]);

    let z = device().upload(&[Complex32::I; 6], [6]).unwrap().into_dyn();
    let product = reduce::prod(Op::parse("2 * z").unwrap().lazy([(&z).into()])).run().unwrap();
    assert_eq!(product.typed::<Complex32>().unwrap().to_vec().unwrap(), [Complex32::new(-64.0, 0.0)]);
}

#[test]
fn a_misaligned_start_changes_no_bit_of_a_sum() {
    let rng = &mut Rng::with_seed(5);
    let values: Vec<f16> = (0..64_000).map(|_| f16::from_f32(rng.f32() - 0.5)).collect();
    let buffers = [0, 1].map(|skip| [&values[..skip], &values].concat());
    let buffers = buffers.map(|buffer| device().upload(&buffer, [buffer.len()]).unwrap());
    for (shape, axis) in [([2, 32_000], 1), ([500, 128], 0)] {
        let [aligned, shifted] = [0, 1].map(|skip| {
            let x = buffers[skip].view().slice(0, skip..).unwrap().reshape(shape).unwrap();
            let inexact = Op::parse("expm1(f32(x))").unwrap();
            reduce::sum(inexact.lazy([x.into()])).over([axis]).run().unwrap().to_bytes().unwrap()
        });
        assert_eq!(aligned, shifted, "{shape:?}");
    }
}

#[test]
fn a_plan_runs_only_jobs_like_its_own() {
    let [x, wider] = [3, 4].map(|n| device().upload(&vec![1.0f32; 2 * n], [2, n]).unwrap());
    let mut out = device().zeros::<f32>([2]).unwrap();
    let plan = reduce::sum(&x).over([1]).to(&mut out).plan().unwrap();
    assert_eq!(plan.skus(), reduce::sum(&x).over([1]).plan().unwrap().skus());
    plan.run(reduce::sum(&x).over([1]).to(&mut out)).unwrap();
    let refuses =
        |job: reduce::Job| plan.run(job).unwrap_err().to_string().contains("the plan is for another");
    assert!(refuses(reduce::max(&x).over([1]).to(&mut out)));
    assert!(refuses(reduce::sum(&wider).over([1]).to(&mut out)));
    assert!(refuses(reduce::sum(&x).over([0]).to(&mut out)));
    assert_eq!(out.to_vec().unwrap(), [3.0; 2]);

    #[op]
    fn neg(x: f32) -> f32 {
        x
    }
    let plan = reduce::sum(catalog::neg::lazy(&x)).over([1]).plan().unwrap();
    assert!(plan.run(reduce::sum(neg::lazy(&x)).over([1]).to(&mut out)).is_err());
}

#[test]
fn means_and_variances_have_numpys_dtypes_and_values() -> Result<()> {
    let x = checked().upload(&[1u8, 2, 3, 250, 252, 254], [2, 3])?;
    assert_eq!(reduce::mean(&x).over([1]).run()?.to_vec()?, [2.0f64, 252.0]);
    assert_eq!(reduce::var(&x).over([1]).ddof(1).run()?.to_vec()?, [1.0f64, 4.0]);
    let (least, greatest) = reduce::min_max(&x).over([0]).keep_dims().run()?;
    assert_eq!(
        (least.shape(), least.to_vec()?, greatest.to_vec()?),
        (&[1, 3][..], vec![1, 2, 3], vec![250, 252, 254])
    );

    let z = device().upload(&[Complex32::new(1.0, 2.0), Complex32::new(3.0, -2.0)], [2])?;
    let (mean, variance) = reduce::mean_var(&z).run()?;
    assert_eq!((mean.to_vec()?, variance.to_vec()?), (vec![Complex32::new(2.0, 0.0)], vec![5.0f32]));

    let odd = device().upload(&[f32::INFINITY, 1.0], [2, 1])?;
    assert_eq!(format!("{:?}", reduce::var(&odd).over([1]).run()?.to_vec()?), "[NaN, 0.0]");
    assert_eq!(reduce::mean_var(&odd).run()?.0.to_vec()?, [f32::INFINITY]);
    let (mean, variance) = reduce::mean_var(&device().zeros::<f32>([0])?).run()?;
    assert!(mean.to_vec()?[0].is_nan() && variance.to_vec()?[0].is_nan());
    assert!(reduce::mean(&odd).ddof(1).run().unwrap_err().to_string().contains("only a variance has `ddof`"));
    Ok(())
}

#[test]
fn a_variance_survives_a_large_mean_and_an_outlier() -> Result<()> {
    const ROWS: usize = 200_000;
    let rng = &mut Rng::with_seed(1);
    let mut values: Vec<f32> = (0..ROWS).flat_map(|_| [3e6 + 4.0 * rng.f32(), rng.f32(), 0.1]).collect();
    values[1] = 1e9;
    let x = device().upload(&values, [ROWS, 3])?;
    let call = reduce::mean_var(&x).over([0]);
    assert_eq!(call.plan()?.skus().len(), 2);
    let (means, variances) = call.run()?;
    for (column, (mean, variance)) in means.to_vec()?.into_iter().zip(variances.to_vec()?).enumerate() {
        let exact = || values[column..].iter().step_by(3).map(|&x| f64::from(x));
        let exact_mean = exact().sum::<f64>() / ROWS as f64;
        let exact_variance = exact().map(|x| (x - exact_mean).powi(2)).sum::<f64>() / ROWS as f64;
        assert!((f64::from(mean) / exact_mean - 1.0).abs() < 2e-6, "{mean} for {exact_mean}");
        assert!(
            (f64::from(variance) - exact_variance).abs() <= 2e-6 * exact_variance,
            "{variance} for {exact_variance}"
        );
    }
    Ok(())
}

#[test]
fn a_product_is_right_although_a_stretch_of_it_is_out_of_range() -> Result<()> {
    const HALF: usize = 100_000;
    let [large, small] = [2f32.powi(100), 2f32.powi(-100)];
    let mut values = [vec![large; 2 * HALF], [large, small].repeat(HALF)].concat();
    values[0] = 0.0;
    values[2 * HALF] *= -3.0;
    let x = device().upload(&values, [2, 2 * HALF])?;
    assert_eq!(reduce::prod(&x).over([1]).run()?.to_vec()?, [0.0, -3.0]);
    assert!(reduce::prod(&x).ddof(1).run().unwrap_err().to_string().contains("only a variance has `ddof`"));
    Ok(())
}

#[op]
fn three_ways(x: f16) -> (f32, u8, bool) {
    (x as f32, x as u8, x > 48.0)
}

#[op]
fn merge_three(a: f32, b: u8, c: bool, d: f32, e: u8, f: bool) -> (f32, u8, bool) {
    (a + d, b ^ e, c | f)
}

#[test]
fn a_state_may_be_a_tuple() -> Result<()> {
    for (device, shape, axis) in [(checked(), [40, 24], 0), (device(), [2, 100_000], 1)] {
        let layout = Layout::contiguous(shape)?;
        let values = &numbers(&mut Rng::with_seed(2), &layout)[..layout.len()];
        let mut expected = vec![(0.0, 0, false); shape[1 - axis]];
        for (index, &x) in indices(&shape).zip(values) {
            let (sum, parity, any) = &mut expected[index[1 - axis]];
            (*sum, *parity, *any) = (*sum + f32::from(x), *parity ^ x, *any | (x > 48));
        }
        let x = device.upload(&convert::<f16>(values), shape)?;
        let (sums, parities, anys) =
            reduce::fold_tuple(three_ways::lazy(&x), merge_three::op(), [0; 3]).over([axis]).run()?;
        assert_eq!((sums.to_vec()?, parities.to_vec()?, anys.to_vec()?), expected.into_iter().collect());

        let refusal = reduce::fold_tuple(three_ways::lazy(&x), merge_three::op(), [0; 2]).run().unwrap_err();
        assert!(refusal.to_string().contains("it has 2 identities"), "{refusal}");
    }
    Ok(())
}
