//! Values and scales at the ends of their types' ranges.

use kernsmith::gemm::{Format, Matrix, Quantized, dequantize, matmul, quantize};
use kernsmith::{DType, Tensor, bf16, f16};

use super::oracle::{assert_equal, floats, format, kernels, numbers};
use crate::support::cpp_device;

const F32_MAX: f64 = f32::MAX as f64;

fn greatest(dtype: DType) -> f64 {
    match dtype {
        DType::F16 => f16::MAX.to_f64(),
        DType::BF16 => bf16::MAX.to_f64(),
        _ => F32_MAX,
    }
}

fn row(dtype: DType, values: &[f64]) -> Tensor {
    floats(cpp_device(), dtype, values, [1, values.len()])
}

fn restored(matrix: &Quantized, dtype: DType) -> Vec<f64> {
    numbers(&dequantize(matrix).run(dtype).unwrap())
}

/// `got` is finite, and has lost no more than this fraction.
#[track_caller]
fn assert_near(got: f64, want: f64, loss: f64, context: impl std::fmt::Debug) {
    assert!((got / want - 1.0).abs() <= loss, "{context:?}: {got:e} for {want:e}");
}

/// A mask's least number, a number of an ordinary size beside it, and a block of ones.
fn masked(dtype: DType) -> Vec<f64> {
    [&[-greatest(dtype), greatest(dtype), greatest(dtype) / 4.0][..], &[0.0; 29], &[1.0; 32]].concat()
}

#[test]
fn the_least_number_stays_finite_under_mx() {
    let zeros = row(DType::BF16, &[0.0; 64]);
    for (dtype, top_binade) in [(DType::F32, 127), (DType::BF16, 127), (DType::F16, 15)] {
        for (name, fraction) in [("mxfp8", 1.875), ("mxfp4", 1.5)] {
            let codes = quantize(&row(dtype, &masked(dtype))).run(format(name)).unwrap();
            let top = 2f64.powi(top_binade);
            let want = [&[-fraction * top, fraction * top, top / 2.0][..], &[0.0; 29], &[1.0; 32]].concat();
            assert_equal(&restored(&codes, dtype), &want, (dtype, name));
            assert_eq!(numbers(&matmul(&codes, &zeros).run(DType::F32).unwrap()), [0.0], "{dtype} {name}");
        }
    }
}

#[test]
fn the_least_number_stays_finite_under_every_other_scale() {
    for dtype in [DType::F32, DType::F16] {
        let x = row(dtype, &masked(dtype));
        let least = -greatest(dtype);
        for name in ["fp8", "fp8-row", "fp8-vec128", "nvfp4"] {
            let got = restored(&quantize(&x).run(format(name)).unwrap(), dtype)[0];
            assert_near(got, least, 1e-6, (dtype, name));
        }
        // Each scale puts the number just under some code, or just on one.
        for (name, top, loss) in
            [("fp8", 448.0, 0.125), ("e5m2-scalar", 57344.0, 0.25), ("nvfp4", 2688.0, 0.125)]
        {
            for fraction in [1.0, 0.999_999, 0.99, 0.57, 0.3, 0.0178] {
                let scale = (greatest(dtype) / (top * fraction)) as f32;
                let got = restored(&quantize(&x).tensor_scale(scale).run(format(name)).unwrap(), dtype)[0];
                assert_near(got, least, if fraction == 1.0 { 1e-6 } else { loss }, (dtype, name, fraction));
            }
        }
    }
}

#[test]
fn the_least_number_stays_finite_in_a_products_output() {
    let x = row(DType::BF16, &[0.0; 8]);
    let w = floats(cpp_device(), DType::BF16, &[0.0; 64 * 8], [64, 8]);
    let mask = row(DType::F32, &masked(DType::F32));
    for kernel in kernels(cpp_device()) {
        let start = || kernel(matmul(&x, &w)).add(1.0, &mask);
        for format in [Format::MXFP8, Format::MXFP4] {
            let want = restored(&quantize(&mask).run(format).unwrap(), DType::F32);
            assert_equal(&restored(&start().run_quantized(format).unwrap(), DType::F32), &want, format);
        }
        for (format, top) in [(Format::FP8, 448.0), (Format::NVFP4, 2688.0)] {
            for fraction in [1.0, 0.99, 0.57] {
                let out = start().d_scale((top * fraction / F32_MAX) as f32).run_quantized(format).unwrap();
                assert_near(restored(&out, DType::F32)[0], -F32_MAX, 0.125, (format, fraction));
            }
        }
    }
}

#[test]
fn an_infinity_spoils_only_itself_under_a_scalar_scale() {
    let mut values: Vec<f64> = (0..256).map(|at| f64::from(at % 8) * 64.0).collect();
    values[100] = f64::NEG_INFINITY;
    let want: Vec<f64> = values.iter().map(|&x| if x.is_finite() { x } else { f64::NAN }).collect();
    let x = row(DType::F32, &values);
    for name in ["fp8", "e5m2-scalar"] {
        assert_equal(&restored(&quantize(&x).run(format(name)).unwrap(), DType::F32), &want, name);
        let given = quantize(&x).tensor_scale(2.0).run(format(name)).unwrap();
        assert_equal(&restored(&given, DType::F32), &want, name);
    }
    // FP4 has no NaN, so its scale shows it.
    let fp4 = quantize(&x).run(format("e2m1-scalar")).unwrap();
    assert!(restored(&fp4, DType::F32).iter().all(|x| x.is_nan()));

    // So many rows that sm_90 stores them by the TMA.
    let rows = if cpp_device().stream().is_some() { 4096 } else { 1 };
    let zeros = |rows: usize| cpp_device().zeros_of(DType::BF16, [rows, 8]).unwrap();
    let [a, b] = [rows, 256].map(zeros);
    let want = want.repeat(rows);
    for kernel in kernels(cpp_device()) {
        let start = || kernel(matmul(&a, &b)).add(1.0, &x);
        let mut aux = cpp_device().zeros_of(DType::E4M3, [rows, 256]).unwrap();
        assert_equal(&numbers(&start().aux(&mut aux).run(DType::E4M3).unwrap()), &want, "plain");
        assert_equal(&numbers(&aux), &want, "aux");
        for call in [start(), start().d_scale(0.5)] {
            assert_equal(&restored(&call.run_quantized(Format::FP8).unwrap(), DType::F32), &want, "scaled");
        }
    }
}

fn power(exponent: i32) -> f64 {
    2f64.powi(exponent)
}

/// Rows of 128 equal terms, one for each exponent.
fn powers(exponents: &[i32]) -> Tensor {
    let values: Vec<f64> = exponents.iter().flat_map(|&exponent| [power(exponent); 128]).collect();
    floats(cpp_device(), DType::F32, &values, [exponents.len(), 128])
}

#[test]
fn scales_neither_overflow_nor_underflow_on_the_way() {
    let cases: [(&str, &[i32], &[i32]); 6] = [
        ("fp8-row", &[114, 0, -100], &[-10, 3]),
        ("fp8-row", &[-10, 3], &[114, 0, -100]),
        ("fp8-row", &[-110], &[110, 120]),
        ("nvfp4", &[-64], &[-64]),
        ("fp8", &[-64], &[-64]),
        ("fp8", &[114], &[-10]),
    ];
    for (name, of_a, of_b) in cases {
        let [a, b] = [of_a, of_b].map(|exponents| quantize(&powers(exponents)).run(format(name)).unwrap());
        for kernel in kernels(cpp_device()) {
            let got = numbers(&kernel(matmul(&a, &b)).run(DType::F32).unwrap());
            let exponents = of_a.iter().flat_map(|a| of_b.iter().map(move |b| a + b + 7));
            got.iter()
                .zip(exponents)
                .for_each(|(&got, exponent)| assert_near(got, power(exponent), 1e-3, name));
        }
    }
}

#[test]
fn factors_neither_overflow_nor_underflow_on_the_way() {
    let codes = floats(cpp_device(), DType::E4M3, &[2.0; 32], [2, 16]);
    let vast = floats(cpp_device(), DType::BF16, &[power(100); 32], [2, 16]);
    let column = |exponent| floats(cpp_device(), DType::F32, &[power(exponent); 2], [2, 1]);
    let [large, small] = [125, -125].map(column);
    let factor = |exponent| power(exponent) as f32;
    let c = floats(cpp_device(), DType::F32, &[power(-100), power(100)], [2]);
    for kernel in kernels(cpp_device()) {
        let first = |call| numbers(&kernel(call).run(DType::F32).unwrap())[0];
        let start = || matmul(&codes, &codes);
        assert_eq!(first(start().alpha(factor(100)).alpha(factor(100)).alpha(factor(-120))), power(86));
        assert_eq!(first(start().alpha(0.0).alpha(2.0).alpha(2.0)), 0.0);
        let both = || Matrix::new(Format::FP8_ROW, &codes, &large).tensor_scale(&small);
        assert_eq!(first(matmul(both(), both())), 64.0);
        let tiny = Matrix::new(Format::FP8_ROW, &codes, &small);
        assert_eq!(first(matmul(&vast, tiny).alpha(factor(30))), power(10));

        let added = |exponent| start().alpha(0.0).add(factor(exponent), &c).c_scale(factor(exponent));
        assert_eq!(first(added(100)), power(100));
        assert_eq!(numbers(&kernel(added(-100)).run(DType::F32).unwrap())[1], power(-100));
    }
    let top = floats(cpp_device(), DType::E4M3, &[448.0; 32], [2, 16]);
    let both = Matrix::new(Format::FP8_ROW, &top, &large).tensor_scale(&small);
    assert_eq!(numbers(&dequantize(both).run(DType::F32).unwrap()), [448.0; 32]);
}
