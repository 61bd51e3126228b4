//! Parts of quantised matrices, and rows that are looked up.

use fastrand::Rng;
use kernsmith::gemm::{Axis, Quantized, dequantize, join, split};
use kernsmith::{DType, Result};

use super::sample::{Sample, named};
use crate::gemm::oracle::numbers;
use crate::support::{assert_says, cpp_device};

const NAMES: [&str; 6] = ["int4-zp", "int8-row-f32", "q5_0", "q6_k", "nvfp4", "custom32"];
const K: usize = 512;

fn values(matrix: &Quantized) -> Vec<f64> {
    numbers(&dequantize(matrix).run(DType::F32).unwrap())
}

#[test]
fn rows_are_cut_and_gathered() -> Result<()> {
    let mut random = Rng::with_seed(1);
    for name in NAMES {
        let matrix = Sample::new(cpp_device(), named(name), &[9, K], &mut random).matrix;
        let all = values(&matrix);
        assert!(values(&matrix.slice_rows(2..7)?) == all[2 * K..7 * K], "{name}");
        assert_eq!(matrix.slice_rows(9..9)?.shape(), [0, K]);
        assert_says(matrix.slice_rows(5..10), "not within 9 rows");

        let rows = cpp_device().upload(&[8i64, 0, -1, 8], [4])?;
        let want = [&all[8 * K..], &all[..K], &[0.0; K], &all[8 * K..]].concat();
        assert!(numbers(&dequantize(&matrix).gather(&rows).run(DType::F32)?) == want, "{name}");
    }
    Ok(())
}

#[test]
fn a_row_outside_the_matrix_is_reported() -> Result<()> {
    let device = kernsmith::Device::open(&crate::support::cpp_config())?;
    let matrix = Sample::new(&device, named("q4_k"), &[9, K], &mut Rng::with_seed(2)).matrix;
    let rows = device.upload(&[9u32], [1])?;
    assert_says(
        dequantize(&matrix).gather(&rows).run(DType::F32).and_then(|y| y.to_bytes()),
        "found 9 in `rows`",
    );
    Ok(())
}

#[test]
fn weights_split_and_join_along_either_axis() -> Result<()> {
    let mut random = Rng::with_seed(3);
    for name in NAMES {
        let matrix = Sample::new(cpp_device(), named(name), &[2, 6, K], &mut random).matrix;
        let all = values(&matrix);
        for (axis, run) in [(Axis::Rows, 3 * K), (Axis::Columns, K / 2)] {
            let parts = split(&matrix, axis, 2)?;
            let second: Vec<f64> = all.chunks(run).skip(1).step_by(2).flatten().copied().collect();
            assert!(values(&parts[1]) == second, "{name} {axis:?}");
            assert!(values(&join(&parts, axis)?) == all, "{name} {axis:?}");
        }
    }
    Ok(())
}
