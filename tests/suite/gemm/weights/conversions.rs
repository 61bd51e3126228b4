//! Dequantising, quantising, and taking rows.

use fastrand::Rng;
use kernsmith::gemm::{
    Format, Grouping, Matrix, Offset, Quantized, Scaling, block_format, dequantize, matmul, quantize,
};
use kernsmith::{DType, Result, catalog, op};

use super::sample::{FORMATS, Sample, named};
use crate::gemm::oracle::{assert_equal, floats, numbers, rounded};
use crate::support::{assert_says, checked, cpp_device};

#[test]
fn every_format_dequantises_exactly() -> Result<()> {
    let mut random = Rng::with_seed(1);
    for name in FORMATS {
        let format = named(name);
        let k = 400usize.next_multiple_of(format.column_unit());
        let w = Sample::new(cpp_device(), format, &[2, 5, k], &mut random);
        assert_eq!(w.matrix.shape(), [2, 5, k]);
        assert_equal(&numbers(&dequantize(&w.matrix).run(DType::F32)?), &w.values, name);
    }
    Ok(())
}

#[test]
fn names_print_and_parse() {
    for name in &FORMATS[..14] {
        assert_eq!(named(name).to_string(), *name);
    }
    assert_eq!(named("int4-g32"), Format::Q4_0);
    for (name, words) in [
        ("int4-g100", "multiple of 32"),
        ("int4-g0", "not 0"),
        ("int4-g64-f64", "not f64"),
        ("int3-g64", "no such format"),
    ] {
        assert_says(name.parse::<Format>().map_err(Into::into), words);
    }
    let groups = Scaling::Groups(Grouping::new(64, DType::F16, Offset::None).unwrap());
    assert_says(Format::new(Format::FP8.code(), groups).map_err(Into::into), "they alone");
    assert_says(Format::new(Format::INT4.code(), Scaling::Row).map_err(Into::into), "have groups");
}

#[test]
fn a_rows_bytes_tell_its_columns() {
    for name in FORMATS.into_iter().chain(["mxfp4", "bf16"]) {
        let format = named(name);
        for columns in (0..70).map(|units| units * format.column_unit()) {
            assert_eq!(format.columns(format.stored_columns(columns)), columns, "{name}");
        }
    }
}

#[test]
fn quantising_takes_each_value_to_its_nearest_code() -> Result<()> {
    let mut random = Rng::with_seed(2);
    let [rows, k] = [3, 352];
    for name in ["int4", "int8-zp", "int4-g96-bf16-zp", "int8-row-f32", "q5_0", "q5_1", "int6-g64"] {
        let format = named(name);
        let mut values: Vec<f64> =
            (0..rows * k).map(|n| (random.f64() - 0.3) * (1 + n / 50) as f64).collect();
        values[..k].fill(0.0);
        let values = rounded(DType::BF16, &values);
        let q = quantize(&floats(checked(), DType::BF16, &values, [rows, k])).run(format)?;
        let restored = numbers(&dequantize(&q).run(DType::F32)?);
        let Scaling::Groups(grouping) = format.scaling() else { panic!("{name}") };
        let groups = |values: &[f64]| -> Vec<Vec<f64>> {
            values.chunks(k).flat_map(|row| row.chunks(grouping.size())).map(<[f64]>::to_vec).collect()
        };
        for (given, restored) in groups(&values).iter().zip(groups(&restored)) {
            let [low, high] = [f64::min, f64::max].map(|extreme| given.iter().copied().fold(0.0, extreme));
            let codes = f64::from(1 << format.code().bits());
            let step = if grouping.offset() == Offset::None {
                high.max(-low) / (codes / 2.0 - 1.0)
            } else {
                (high - low) / (codes - 1.0)
            };
            assert!(given.iter().zip(restored).all(|(x, y)| (x - y).abs() <= 0.505 * step), "{name}");
        }
    }
    Ok(())
}

#[test]
fn a_group_shows_what_it_cannot_hold() -> Result<()> {
    for format in [Format::Q4_0, Format::Q5_1, named("int8-g32-zp")] {
        let mut values = [1.0; 128];
        [values[3], values[40], values[70]] = [f64::NAN, f64::NEG_INFINITY, 1e9];
        let q = quantize(&floats(cpp_device(), DType::F32, &values, [1, 128])).run(format)?;
        let restored = numbers(&dequantize(&q).run(DType::F32)?);
        assert!(restored[..96].iter().all(|x| x.is_nan()), "{format}");
        assert!(restored[96..].iter().all(|x| (x - 1.0).abs() < 0.01), "{format}");
    }
    let greatest = floats(cpp_device(), DType::F16, &[65504.0; 32], [1, 32]);
    let restored = dequantize(&quantize(&greatest).run(Format::Q4_0)?).run(DType::F16)?;
    assert_eq!(numbers(&restored), [56160.0; 32]);
    Ok(())
}

#[test]
fn mistakes_are_refused_by_their_cause() -> Result<()> {
    let x = cpp_device().zeros_of(DType::BF16, [2, 256])?;
    assert_says(quantize(&x).run(Format::Q4_K), "can be read, but not made");
    assert_says(quantize(x.view().slice(1, ..48)?).run(Format::INT4), "a multiple of 32 columns");
    let square = cpp_device().zeros_of(DType::BF16, [256, 256])?;
    assert_says(matmul(&x, &square).run_quantized(Format::INT4), "cannot write narrow integers");

    let w = Quantized::zeros(cpp_device(), Format::Q5_0, [4, 256])?;
    let cut = Matrix::new(w.format, w.values.view().slice(1, ..100)?, &w.scales);
    assert_says(matmul(&x, cut).run(DType::F32), "the nearest that q5_0 has are 80 and 112");
    let few_scales = Matrix::new(w.format, &w.values, w.scales.view().slice(0, ..8)?);
    assert_says(matmul(&x, few_scales).run(DType::F32), "must be 32 in row-major order");

    assert_says(block_format(catalog::add::op(), 32, 18), "fn(block: &[u8], position: u32) -> f32");
    assert_says(block_format(past_the_end::op(), 12, 18), "a multiple of 8 weights");
    Ok(())
}

#[op]
fn past_the_end(block: &[u8], position: u32) -> f32 {
    block[position] as f32
}

#[test]
fn an_op_that_reads_past_its_block_is_reported() -> Result<()> {
    let format = block_format(past_the_end::op(), 32, 28)?;
    for device in [cpp_device(), checked()] {
        let device = device.on_new_stream()?;
        let w = Quantized::from_blocks(format, device.zeros([8, 112])?)?;
        assert_says(dequantize(&w).run(DType::F32).and_then(|y| y.to_bytes()), "its block");
        let x = device.zeros_of(DType::BF16, [2, 128])?;
        assert_says(matmul(&x, &w).run(DType::F32).and_then(|y| y.to_bytes()), "its block");
    }
    Ok(())
}
