//! The catalog's row ops against `f64`.

use kernsmith::catalog::{
    cast, cross_entropy, cumprod, cumsum, layer_norm, log_softmax, logsumexp, rms_norm, softmax,
};
use kernsmith::{Complex32, Error, Float, Layout, Op, Result, Target, Tensor, bf16, e4m3, f16};

use super::{assert_close, random};
use crate::support::{compiler, cpp_device, device};

const EPSILON: f32 = 1e-5;
const NAN: f64 = f64::NAN;
const INFINITY: f64 = f64::INFINITY;

fn mean(row: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = row.len() as f64;
    row.sum::<f64>() / count
}

fn normalized(row: &[f64], centre: f64) -> Vec<f64> {
    let spread = (mean(row.iter().map(|x| (x - centre).powi(2))) + f64::from(EPSILON)).sqrt();
    row.iter().map(|x| (x - centre) / spread).collect()
}

fn wide<T: Float>(tensor: &Tensor<T>) -> Vec<f64> {
    cast::<T, f64>(tensor).unwrap().to_vec().unwrap()
}

fn check<T: Float>(shape: [usize; 2], tolerance: f64) -> Result<()> {
    let [rows, length] = shape;
    let of = |seed, shape: &[usize]| {
        cast::<f32, T>(&device().upload(&random(seed, shape.iter().product()), shape)?)
    };
    let [x, gain, bias] = [of(1, &shape)?, of(2, &[length])?, of(3, &[length])?];
    let labels: Vec<i64> = (0..rows).map(|row| (row * 7919 % length) as i64).collect();
    let [exact, gains, biases] = [&x, &gain, &bias].map(wide);
    let each = |of_row: &dyn Fn(&[f64]) -> Vec<f64>| Vec::from_iter(exact.chunks(length).flat_map(of_row));
    let total = |row: &[f64]| row.iter().map(|x| x.exp()).sum::<f64>().ln();
    let logs = each(&|row| {
        let total = total(row);
        row.iter().map(|x| x - total).collect()
    });
    let scaled = |row: Vec<f64>| Vec::from_iter(row.iter().zip(&gains).map(|(x, gain)| x * gain));

    assert_close(&wide(&log_softmax(&x)?), &logs, tolerance);
    assert_close(&wide(&logsumexp(&x)?), &each(&|row| vec![total(row)]), tolerance);
    let ratios: Vec<f64> =
        wide(&softmax(&x)?).iter().zip(&logs).map(|(found, log)| found / log.exp()).collect();
    assert_close(&ratios, &vec![1.0; logs.len()], tolerance);
    assert_close(
        &wide(&rms_norm(&x, &gain, EPSILON)?),
        &each(&|row| scaled(normalized(row, 0.0))),
        tolerance,
    );
    let layered = each(&|row| {
        let scaled = scaled(normalized(row, mean(row.iter().copied())));
        scaled.iter().zip(&biases).map(|(x, bias)| x + bias).collect()
    });
    assert_close(&wide(&layer_norm(&x, &gain, &bias, EPSILON)?), &layered, tolerance);
    let losses: Vec<f64> =
        logs.chunks(length).zip(&labels).map(|(row, &label)| -row[label as usize]).collect();
    assert_close(
        &wide(&cross_entropy(&x, &device().upload(&labels, [rows])?)?),
        &losses,
        tolerance.min(1e-6),
    );
    Ok(())
}

#[test]
fn each_agrees_with_f64() -> Result<()> {
    check::<bf16>([37, 64], 1.0 / 255.0)?;
    check::<bf16>([2, 128_256], 1.0 / 255.0)?;
    check::<f32>([3, 1500], 2e-6)?;
    check::<f64>([5, 7], 1e-13)
}

#[test]
fn narrow_floats_accumulate_in_f32() -> Result<()> {
    let x = device().upload(&[f16::from_f32(300.0); 1000], [1000])?;
    assert_eq!(rms_norm(&x, f16::ONE, 0.0)?.to_vec()?, [f16::ONE; 1000]);
    let ones = device().upload(&[bf16::ONE; 1000], [1000])?;
    assert!(cumsum(&ones)?.to_vec()?.into_iter().eq((1..=1000).map(|sum| bf16::from_f32(sum as f32))));
    let large = device().upload(&[e4m3::from_f32(448.0); 3], [3])?;
    assert_eq!(cumsum(&large)?.to_vec()?, [448.0f32, 896.0, 1344.0]);
    // Epsilon is not rounded to the dtype, where it would be 0.
    assert_eq!(rms_norm::scalar(&[e4m3::ZERO], &[e4m3::ONE], 1e-6)?, [e4m3::ZERO]);
    Ok(())
}

#[test]
fn integers_get_64_bits_and_complex_numbers_scan() -> Result<()> {
    assert_eq!(cumprod(&device().upload(&[200u8, 200, 200], [3])?)?.to_vec()?, [200u64, 40_000, 8_000_000]);
    let i = Complex32::I;
    assert_eq!(cumprod(&device().upload(&[i; 3], [3])?)?.to_vec()?, [i, i * i, -i]);
    Ok(())
}

#[test]
fn a_product_is_right_although_a_stretch_of_it_is_out_of_range() -> Result<()> {
    let [large, small] = [2f32.powi(100), 2f32.powi(-100)];
    let least = if crate::support::is_webgpu() { f32::MIN_POSITIVE } else { f32::from_bits(1) };
    let cases = [
        ([0.0, 1.0, large, large], [0.0; 4]),
        ([small, 1.0, large, -large], [small, small, 1.0, -large]),
        ([large, 3.0, small, small], [large, 3.0 * large, 3.0, 3.0 * small]),
        ([large, large, small, 0.0], [large, f32::INFINITY, large, 0.0]),
        ([least, 3.0, large, large], [least, 3.0 * least, 3.0 * least * large, 3.0 * least * large * large]),
        ([small, small, small, f32::INFINITY], [small, 0.0, 0.0, f32::INFINITY]),
    ];
    let x = device().upload(cases.map(|case| case.0).as_flattened(), [cases.len(), 4])?;
    assert_eq!(cumprod(&x)?.to_vec()?, cases.map(|case| case.1).as_flattened());
    let products = Op::parse("prod(x, axis=1)")?.call([(&x).into()])?.remove(0);
    assert_eq!(products.typed::<f32>()?.to_vec()?, cases.map(|case| case.1[3]));
    for (row, expected) in cases {
        assert_eq!(cumprod::scalar(&row)?, expected);
    }

    let mut long = vec![1e300; 50_000];
    long[0] = 0.0;
    assert!(cumprod(&device().upload(&long, [long.len()])?)?.to_vec()?.iter().all(|&x| x == 0.0));
    // The exponent passes 32 bits.
    let tiny = device().upload(&[1e-300], [1])?;
    let many = tiny.view().with_layout(Layout::new([3_000_000], [0], 0)?)?;
    assert_eq!(Op::parse("prod(x)")?.call([many.into()])?.remove(0).typed::<f64>()?.to_vec()?, [0.0]);
    let [z, one] = [Complex32::new(0.0, large), Complex32::ONE];
    let turned = cumprod(&device().upload(&[one * small, one, z, z], [4])?)?;
    assert_eq!(turned.to_vec()?[2..], [Complex32::I, -one * large]);
    assert!(cumprod::scalar(&[0.0, f64::INFINITY])?[1].is_nan());
    assert_eq!(cumprod(&device().upload(&[(1i64 << 40) + 1; 2], [2])?)?.to_vec()?[1], (1 << 41) + 1);
    Ok(())
}

#[test]
fn a_large_mean_costs_a_norm_nothing() -> Result<()> {
    let values: Vec<f32> = random(4, 1500).iter().map(|x| x + 3e6).collect();
    let exact: Vec<f64> = values.iter().map(|&x| x.into()).collect();
    let expected = normalized(&exact, mean(exact.iter().copied()));
    let [ones, zeros] = [1.0, 0.0].map(|fill| device().upload(&[fill; 1500], [1500]).unwrap());
    assert_close(
        &layer_norm(&device().upload(&values, [1500])?, &ones, &zeros, EPSILON)?.to_vec()?,
        &expected,
        2e-6,
    );
    assert_close(&layer_norm::scalar(&values, &[1.0], &[0.0], EPSILON)?, &expected, 2e-6);
    Ok(())
}

#[test]
fn infinities_and_nan_give_what_scipy_does() -> Result<()> {
    let rows = [
        ([-INFINITY, -INFINITY, 5.0], [0.0, 0.0, 1.0], 5.0),
        ([-INFINITY; 3], [NAN; 3], -INFINITY),
        ([1.0, NAN, 2.0], [NAN; 3], NAN),
        ([1.0, INFINITY, 2.0], [NAN; 3], INFINITY),
        ([1e308, 1e308, -1e308], [0.5, 0.5, 0.0], 1e308),
    ];
    let x = device().upload(rows.map(|row| row.0).as_flattened(), [5, 3])?;
    assert_close(&softmax(&x)?.to_vec()?, rows.map(|row| row.1).as_flattened(), 0.0);
    assert_close(&logsumexp(&x)?.to_vec()?, &rows.map(|row| row.2), 0.0);

    // Whole warps and blocks see nothing else.
    let mut masked = vec![bf16::NEG_INFINITY; 128_256];
    masked[128_255] = bf16::from_f32(-3e38);
    let weights = softmax(&device().upload(&masked, [masked.len()])?)?.to_vec()?;
    assert!(weights[..128_255].iter().all(|&weight| weight == bf16::ZERO) && weights[128_255] == bf16::ONE);
    Ok(())
}

#[test]
fn empty_rows_and_no_rows() -> Result<()> {
    let empty = device().zeros::<f64>([2, 0])?;
    assert_eq!(softmax(&empty)?.shape(), [2, 0]);
    assert_eq!(logsumexp(&empty)?.to_vec()?, [-INFINITY; 2]);
    let none = device().zeros::<f64>([0, 5])?;
    assert_eq!(logsumexp(&none)?.shape(), [0]);
    assert_eq!(softmax::plan(&none)?.skus().len(), 1);
    assert!(softmax::scalar::<f32>(&[])?.is_empty());
    Ok(())
}

#[test]
fn a_negative_label_is_padding_and_a_large_one_is_reported() -> Result<()> {
    let device = device().on_new_stream()?;
    let logits = device.upload(&[0.0f64, 0.0, NAN, 1.0], [2, 2])?;
    let losses = cross_entropy(&logits, &device.upload(&[1, -100], [2])?)?;
    assert_close(&losses.to_vec()?, &[2f64.ln(), 0.0], 1e-15);

    let losses = cross_entropy(&logits, &device.upload(&[0, 2], [2])?)?;
    let error = losses.to_vec().unwrap_err();
    assert!(matches!(error, Error::BadIndex { index: 2, .. }));
    assert!(
        error.to_string().starts_with("an earlier `cross_entropy` found 2 in `label`, where an index"),
        "{error}"
    );
    assert!(cross_entropy::scalar(&[0.0f32; 2], 2).unwrap_err().to_string().contains("is at 2 of 2"));
    Ok(())
}

#[test]
fn the_usual_kernels_read_once_in_wide_loads_and_leave_room_for_1024_threads() -> Result<()> {
    for length in [4096, 128_256] {
        let x = cpp_device().zeros::<bf16>([2, length])?;
        let gain = cpp_device().zeros::<bf16>([length])?;
        let plans = [(softmax::plan(&x)?, 1), (rms_norm::plan(&x, &gain, EPSILON)?, 2)];
        for (plan, operands) in plans {
            let stats = compiler().inspect(&plan.sku().for_target(Target::sm(90)))?.stats();
            assert!(stats.registers <= 64 && stats.spill_bytes == 0, "{}: {stats:?}", plan.sku());
            assert_eq!(Vec::from_iter(stats.global_loads), [(16, 4 * operands)], "{}", plan.sku());
        }
    }
    Ok(())
}
