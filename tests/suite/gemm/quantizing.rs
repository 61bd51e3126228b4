//! Each format's rule, and the layouts of scales.

use kernsmith::catalog::copy;
use kernsmith::gemm::{
    Code, Format, Matrix, Quantized, Scaling, dequantize, matmul, pack_scales, quantize, unpack_scales,
};
use kernsmith::{DType, Device};
use rayon::prelude::*;

use super::oracle::{
    Data, Stored, assert_equal, bits, block, encode, floats, format, largest, numbers, rounded,
};
use super::oracle::{scale_bits, scale_index, scale_value};
use crate::support::{checked, cpp_device};

const FORMATS: [&str; 9] =
    ["fp8", "fp8-row", "fp8-vec128", "fp8-block128", "mxfp8", "mxfp4", "nvfp4", "e5m2-vec128", "e5m2-mx"];

/// The stated rules. Where they round to f32, so does this.
pub fn reference(format: Format, shape: [usize; 3], x: &[f64], given: Option<f64>) -> Stored {
    let [items, rows, columns] = shape;
    let code = format.code();
    let scaling = format.scaling();
    let count = scaling.count(rows, columns);
    let single = |x: f64| f64::from(x as f32);
    let index = |at: usize| {
        at / columns / rows * count + scale_index(scaling, [rows, columns], at / columns % rows, at % columns)
    };
    let mut amaxes = vec![None::<f64>; items * count];
    x.iter()
        .enumerate()
        .for_each(|(at, x)| amaxes[index(at)] = Some(amaxes[index(at)].unwrap_or(0.0).max(x.abs())));
    let outer = |item: &[f64]| {
        given.unwrap_or(single(item.iter().fold(0.0f64, |most, x| most.max(x.abs())) / 2688.0))
    };
    let tensor_scale: Option<Vec<f64>> =
        (scaling == Scaling::Nv).then(|| x.chunks(rows * columns).map(outer).collect());

    let scale = |at: usize, amax: f64| match scaling {
        Scaling::Mx => 2f64.powf((amax / largest(code)).log2().ceil().max(-127.0)),
        Scaling::Nv => single(amax / single(6.0 * tensor_scale.as_ref().unwrap()[at / count])),
        _ => given.unwrap_or((amax / largest(code)).max(f32::MIN_POSITIVE.into())),
    };
    let scales = amaxes
        .iter()
        .enumerate()
        .map(|(at, amax)| amax.map_or(0, |amax| scale_bits(scaling, scale(at, amax))));
    let mut stored = Stored { format, shape, codes: vec![], scales: scales.collect(), tensor_scale };
    let quotient = |x: f64, scale: f64| if scale == 0.0 { 0.0 * x } else { single(x / single(scale)) };
    stored.codes = x.iter().enumerate().map(|(at, &x)| encode(code, quotient(x, stored.scale(at)))).collect();
    stored
}

#[track_caller]
pub fn assert_stored(got: &Stored, want: &Stored) {
    let as_numbers = |bits: &[u64]| bits.iter().map(|&bits| bits as f64).collect::<Vec<_>>();
    assert_eq!((got.shape, &got.tensor_scale), (want.shape, &want.tensor_scale), "{}", got.format);
    assert_equal(&as_numbers(&got.scales), &as_numbers(&want.scales), ("scales", got.format, got.shape));
    assert_equal(&as_numbers(&got.codes), &as_numbers(&want.codes), ("codes", got.format, got.shape));
}

/// Outputs whose every byte must be overwritten.
pub fn poisoned(device: &Device, format: Format, shape: &[usize]) -> Quantized {
    let mut out = Quantized::zeros(device, format, shape).unwrap();
    for part in [&mut out.values, &mut out.scales] {
        *part = device
            .upload_bytes(&vec![0x7f; part.to_bytes().unwrap().len()], part.dtype(), part.shape())
            .unwrap();
    }
    out
}

/// Magnitudes that differ from block to block, and some blocks of zeros.
fn varied(dtype: DType, count: usize) -> Vec<f64> {
    let mut random = fastrand::Rng::with_seed(count as u64);
    let size = |at: usize| if at / 128 % 11 == 3 { 0.0 } else { 2f64.powi((at / 16 * 7 % 13) as i32 - 8) };
    rounded(dtype, &(0..count).map(|at| (random.f64() - 0.5) * size(at)).collect::<Vec<_>>())
}

fn check_round_trip(device: &Device, format: Format, dtype: DType, shape: [usize; 3]) {
    let values = varied(dtype, shape.iter().product());
    let mut out = poisoned(device, format, &shape);
    quantize(&floats(device, dtype, &values, shape)).to(&mut out).run().unwrap();
    let want = reference(format, shape, &values, None);
    assert_stored(&Stored::download(&out), &want);
    let restored = rounded(dtype, &rounded(DType::F32, &want.values()));
    assert_equal(&numbers(&dequantize(&out).run(dtype).unwrap()), &restored, (format, shape));
}

#[test]
fn every_format_follows_its_rule_to_the_bit() {
    FORMATS.par_iter().for_each(|name| {
        check_round_trip(cpp_device(), format(name), DType::BF16, [2, 130, 656]);
        check_round_trip(cpp_device(), format(name), DType::F32, [1, 257, 150]);
    });
    check_round_trip(cpp_device(), Format::FP8_ROW, DType::BF16, [1, 2, 40_000]);
    check_round_trip(cpp_device(), Format::NVFP4, DType::F16, [1, 130, 80]);
}

#[test]
fn conversions_are_clean_under_the_checker() {
    for (format, columns) in [(Format::NVFP4, 22), (Format::FP8_BLOCK128, 16), (Format::FP8_ROW, 37)] {
        check_round_trip(checked(), format, DType::F32, [1, 3, columns]);
    }
}

#[test]
fn any_layout_is_quantized_as_its_copy_is() {
    let x = floats(cpp_device(), DType::F32, &varied(DType::F32, 150 * 40), [150, 40]);
    let turned = x.view().permute([1, 0]).unwrap().step(0, -1).unwrap();
    let copied = copy::op().call([turned.into()]).unwrap().remove(0);
    let [strided, plain] =
        [turned, copied.view()].map(|x| Stored::download(&quantize(x).run(Format::MXFP4).unwrap()));
    assert_stored(&strided, &plain);
}

fn row(values: &[f64], length: usize) -> kernsmith::Tensor {
    floats(cpp_device(), DType::F32, &[values, &vec![0.0; length - values.len()]].concat(), [1, length])
}

#[test]
fn zeros_stay_zeros_and_what_is_not_finite_becomes_nan() {
    for format in FORMATS.map(format) {
        let round_trip = |values: &[f64]| {
            numbers(&dequantize(&quantize(&row(values, 150)).run(format).unwrap()).run(DType::F32).unwrap())
        };
        assert_eq!(round_trip(&[]), [0.0; 150], "{format}");
        assert!(round_trip(&[1e-44, -1e-40]).iter().all(|x| x.abs() < 2e-40), "{format}");
        for bad in [f64::NAN, f64::NEG_INFINITY] {
            let got = round_trip(&[&[1.0, bad][..], &[3.0; 148]].concat());
            let spoilt = if format == Format::FP8 { 1..2 } else { 0..block(format.scaling())[1].min(150) };
            assert!(got[spoilt.clone()].iter().all(|x| x.is_nan()), "{format}: {got:?}");
            assert!(got[spoilt.end..].iter().all(|x| (x - 3.0).abs() < 1e-6), "{format}: {got:?}");
        }
    }
}

#[test]
fn a_given_scale_saturates() {
    let x = row(&[465.0, 600.0, -3e38, f64::INFINITY, 17.0], 150);
    let got = quantize(&x).tensor_scale(1.0).run(Format::FP8).unwrap();
    assert_equal(&numbers(&got.values)[..5], &[448.0, 448.0, -448.0, f64::NAN, 16.0], "codes");
    assert_eq!(numbers(&got.scales), [1.0]);
    assert_eq!(numbers(&quantize(&x).tensor_scale(1e-30).run(Format::FP8).unwrap().values)[2], -448.0);

    let values = varied(DType::F32, 150);
    let scale = cpp_device().upload(&[1e-3f32], [1]).unwrap();
    let got = quantize(&row(&values, 150)).tensor_scale(&scale).run(Format::NVFP4).unwrap();
    assert_stored(
        &Stored::download(&got),
        &reference(Format::NVFP4, [1, 1, 150], &values, Some(1e-3f32.into())),
    );
}

#[test]
fn a_block_whose_whole_scale_is_subnormal_becomes_zeros() {
    let got = quantize(&row(&[3e-40, -1e-40], 150)).tensor_scale(1.2e-38).run(Format::NVFP4).unwrap();
    assert_eq!(numbers(&dequantize(&got).run(DType::F32).unwrap()), [0.0; 150]);
}

#[test]
fn mx_scales_round_up_unless_the_floor_rule_is_named() {
    let x = row(&[500.0], 150);
    let first =
        |matrix: Quantized| (scale_value(Scaling::Mx, bits(&matrix.scales)[0]), numbers(&matrix.values)[0]);
    assert_eq!(first(quantize(&x).run(Format::MXFP8).unwrap()), (2.0, 256.0));
    assert_eq!(first(quantize(&x).ocp_floor().run(Format::MXFP8).unwrap()), (1.0, 448.0));
    assert_eq!(first(quantize(&row(&[448.0], 150)).run(Format::MXFP8).unwrap()), (1.0, 448.0));
}

#[test]
fn fp4_ties_go_to_even_codes() {
    let ties = [0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5.0];
    let x = [
        &[6.0][..],
        &ties,
        &ties.map(|tie| f64::from((tie as f32).next_up())),
        &ties.map(|tie| -f64::from((tie as f32).next_down())),
    ]
    .concat();
    let codes = Stored::download(&quantize(&row(&x, 150)).run(Format::MXFP4).unwrap()).codes;
    assert_eq!(codes[1..22], [0, 2, 2, 4, 4, 6, 6, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14]);
}

#[test]
fn ue8m0_runs_from_2_to_the_minus_127_to_nan() {
    let ones = floats(cpp_device(), DType::E4M3, &[1.0; 90], [1, 90]);
    let scales = cpp_device().upload(&[&[0u8, 254, 255][..], &[0; 509]].concat(), [512]).unwrap();
    let mut out = cpp_device().zeros::<f32>([1, 90]).unwrap();
    dequantize(Matrix::new(Format::MXFP8, &ones, &scales)).to(&mut out).run().unwrap();
    let got: Vec<f64> = numbers(&out).into_iter().step_by(32).collect();
    assert_equal(&got, &[2f64.powi(-127), 2f64.powi(127), f64::NAN], "ue8m0");
}

#[test]
fn padding_is_zeroed_and_never_read() {
    let x = floats(cpp_device(), DType::F16, &varied(DType::F16, 130 * 80), [130, 80]);
    let mut clean = poisoned(cpp_device(), Format::NVFP4, &[130, 80]);
    quantize(&x).to(&mut clean).run().unwrap();
    let mut dirty = Stored::download(&clean);
    let used: Vec<usize> =
        (0..130 * 5).map(|at| scale_index(Scaling::Nv, [130, 80], at / 5, at % 5 * 16)).collect();
    for (_, scale) in dirty.scales.iter_mut().enumerate().filter(|(at, _)| !used.contains(at)) {
        assert_eq!(std::mem::replace(scale, 0x7f), 0);
    }
    let dirty = dirty.upload(cpp_device());
    let products =
        [matmul(&clean, &clean), matmul(&dirty, &dirty)].map(|call| bits(&call.run(DType::F32).unwrap()));
    assert_eq!(products[0], products[1]);
}

#[test]
fn scales_move_between_the_plain_layout_and_cublaslts() {
    assert_eq!(
        [(1, 0), (32, 0), (0, 4), (127, 3), (128, 0)].map(|(o, b)| scale_index(
            Scaling::Mx,
            [256, 256],
            o,
            32 * b
        )),
        [16, 4, 512, 511, 1024]
    );
    let shape @ [rows, columns] = [261, 300];
    let mut random = fastrand::Rng::with_seed(2);
    for scaling in [Scaling::Row, Scaling::Vec128, Scaling::Block128, Scaling::Mx, Scaling::Nv] {
        let format = Format::new(Code::E2M1, scaling).unwrap();
        let sample = Stored::sample(format, [2, rows, columns], Data::Random, &mut random);
        let [lines, blocks] = scaling.plain_shape(rows, columns);
        let [height, width] = block(scaling);
        let count = scaling.count(rows, columns);
        let index = |at: usize| {
            at / blocks / lines * count
                + scale_index(scaling, shape, at / blocks % lines * height, at % blocks * width)
        };
        let mut plain = cpp_device().zeros_of(scaling.dtype(), [2, lines, blocks]).unwrap();
        unpack_scales(scaling, shape, &sample.upload(cpp_device()).scales, &mut plain).run().unwrap();
        assert_eq!(
            bits(&plain),
            (0..2 * lines * blocks).map(|at| sample.scales[index(at)]).collect::<Vec<_>>(),
            "{format}"
        );

        let mut packed = poisoned(cpp_device(), format, &[2, rows, columns]).scales;
        let mut want = vec![0; 2 * count];
        pack_scales(scaling, shape, &plain, &mut packed).run().unwrap();
        (0..2 * lines * blocks).for_each(|at| want[index(at)] = sample.scales[index(at)]);
        assert_eq!(bits(&packed), want, "{format}");
    }
}
