use kernsmith::DType;
use kernsmith::gemm::distributed::{Axis, join, split};
use kernsmith::gemm::{Format, Quantized, dequantize};

use super::{sample, sample_batch};
use crate::gemm::oracle::{Stored, numbers};
use crate::support::cpp_device;

#[test]
fn parts_have_their_own_layouts_and_join_again() {
    for name in ["fp8", "fp8-row", "fp8-vec128", "fp8-block128", "mxfp8", "mxfp4", "nvfp4", "e2m1-row"] {
        let long = if name.ends_with("128") { 384 } else { 96 };
        for (axis, shape @ [items, rows, columns]) in
            [(Axis::Rows, [1, long, 34]), (Axis::Columns, [2, 5, long])]
        {
            let whole = sample_batch(name, shape, 1);
            let values = Stored::download(&whole).values();
            let parts = split(&whole, axis, 3).unwrap();
            for (number, part) in parts.iter().enumerate() {
                let third = |at: usize| if axis == Axis::Rows { at / columns % rows } else { at % columns } / (long / 3);
                let expected =
                    (0..items * rows * columns).filter(|&at| third(at) == number).map(|at| values[at]);
                assert!(Stored::download(part).values().into_iter().eq(expected), "{name} {axis:?} {number}");
            }
            let joined = join(&parts, axis).unwrap();
            assert!(
                joined.shape() == whole.shape() && Stored::download(&joined).values() == values,
                "{name} {axis:?}"
            );
        }
    }
    // The last part may end within a block.
    let parts = [sample("mxfp4", [3, 64], 2), sample("mxfp4", [3, 10], 3)];
    let [first, last, joined] = [&parts[0], &parts[1], &join(&parts, Axis::Columns).unwrap()]
        .map(|part| Stored::download(part).values());
    assert_eq!(joined[74..148], [&first[64..128], &last[10..20]].concat());
}

#[test]
fn a_cut_through_a_block_is_refused() {
    let zeros = |format, shape: [usize; 2]| Quantized::zeros(cpp_device(), format, shape).unwrap();
    let refused = |outcome: kernsmith::Result<()>, words: &str| {
        let message = outcome.unwrap_err().to_string();
        assert!(message.contains(words), "{message}");
    };
    for (format, shape, axis, words) in [
        (Format::FP8_BLOCK128, [128, 256], Axis::Rows, "keeps 128 rows together"),
        (Format::FP8_VEC128, [2, 128], Axis::Columns, "keeps 128 columns together"),
        (Format::MXFP8, [2, 96], Axis::Columns, "keeps 32 columns"),
        (Format::NVFP4, [2, 48], Axis::Columns, "keeps 16 columns"),
        ("e2m1-row".parse().unwrap(), [2, 6], Axis::Columns, "keeps 2 columns"),
        (Format::FP8, [3, 2], Axis::Rows, "3 rows are not 2 equal parts"),
    ] {
        refused(split(&zeros(format, shape), axis, 2).map(drop), words);
    }
    refused(split(&zeros(Format::FP8, [2, 2]), Axis::Rows, 0).map(drop), "not 0 equal parts");

    let joining = |parts: &[Quantized], axis, words| refused(join(parts, axis).map(drop), words);
    joining(&[], Axis::Rows, "no parts");
    joining(
        &[zeros(Format::MXFP8, [2, 48]), zeros(Format::MXFP8, [2, 48])],
        Axis::Columns,
        "would cut a block",
    );
    joining(&[zeros(Format::MXFP8, [2, 32]), zeros(Format::MXFP4, [2, 32])], Axis::Rows, "part 1 is mxfp4");
    joining(
        &[zeros(Format::FP8, [2, 32]), zeros(Format::FP8, [3, 32])],
        Axis::Columns,
        "part 1 is fp8 [3, 32]",
    );
    for (name, axis) in [("fp8", Axis::Rows), ("fp8-row", Axis::Columns), ("nvfp4", Axis::Columns)] {
        joining(
            &[sample(name, [2, 32], 1), zeros(name.parse().unwrap(), [2, 32])],
            axis,
            "a scale that they would share",
        );
    }
}

#[test]
fn rows_keep_their_tensor_scales_through_a_join_and_a_cut() {
    let values = |matrix: &Quantized| numbers(&dequantize(matrix).run(DType::F32).unwrap());
    for items in [1, 2] {
        let mut parts = [1, 2].map(|seed| sample_batch("nvfp4", [items, 3, 32], seed));
        parts[1].tensor_scale =
            Some(cpp_device().upload(&[8f32, 16.0][..items], [items]).unwrap().into_dyn());
        let [first, second] = parts.each_ref().map(values);
        let joined = join(&parts, Axis::Rows).unwrap();
        let expected: Vec<f64> =
            first.chunks(96).zip(second.chunks(96)).flat_map(|(a, b)| [a, b].concat()).collect();
        assert_eq!(values(&joined), expected);
        assert_eq!(values(&split(&joined, Axis::Rows, 2).unwrap()[1]), second);
        assert_eq!(values(&join(&split(&joined, Axis::Rows, 3).unwrap(), Axis::Rows).unwrap()), expected);
    }
}
