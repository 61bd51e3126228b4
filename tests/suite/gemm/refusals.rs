//! Bad calls are refused with the rule that they broke, and write nothing.

use kernsmith::gemm::{
    Code, Format, Gating, Job, Matrix, Quantized, Scaling, dequantize, matmul, pack_scales, quantize,
    unpack_scales,
};
use kernsmith::{DType, Error, LayoutError, OpError, Result, Target, Tensor, catalog};

use super::oracle::numbers;
use crate::support::cpp_device;

fn zeros(dtype: DType, shape: &[usize]) -> Tensor {
    cpp_device().zeros_of(dtype, shape).unwrap()
}

fn quantized(format: Format, shape: [usize; 2]) -> Quantized {
    Quantized::zeros(cpp_device(), format, shape).unwrap()
}

#[track_caller]
pub fn assert_refused<T: std::fmt::Debug>(result: Result<T>, phrase: &str) {
    let error = result.unwrap_err();
    assert!(matches!(error, Error::Op(_)) && error.to_string().contains(phrase), "{error}");
}

#[test]
fn operands_that_break_a_rule_are_refused() {
    let half = zeros(DType::BF16, &[64, 64]);
    let mx = quantized(Format::MXFP8, [64, 64]);
    let mut out = cpp_device().upload(&[7.0f32; 64 * 64], [64, 64]).unwrap();
    let mut refuse = |a: Matrix, phrase| assert_refused(matmul(a, &half).to(&mut out).run(), phrase);
    refuse((&zeros(DType::F64, &[64, 64])).into(), "pairs only with f64");
    refuse((&zeros(DType::I16, &[64, 64])).into(), "`a` is i16");
    refuse((&zeros(DType::F16, &[64, 64])).into(), "do not mix");
    refuse((&zeros(DType::BF16, &[64])).into(), "2 axes");
    refuse((&zeros(DType::BF16, &[64, 32])).into(), "[N, K] and [M, K]");
    refuse((&zeros(DType::BF16, &[32, 64])).into(), "[32, 64] are needed");
    refuse(kernsmith::bf16::ONE.into(), "not a number");
    refuse(Matrix::new(Format::MXFP8, &half, &mx.scales), "needs e4m3");
    refuse(Matrix::new(Format::FP8_ROW, &mx.values, &mx.scales), "needs f32");
    refuse(
        Matrix::new(Format::FP8_VEC128, &mx.values, &zeros(DType::F32, &[63])),
        "must be 64 in cuBLASLt's layout",
    );
    refuse(Matrix::new(Format::MXFP8, &mx.values, &zeros(DType::U8, &[64, 2])), "must be 512");
    refuse(
        Matrix::new(Format::MXFP8, mx.values.view().permute([1, 0]).unwrap(), &mx.scales),
        "contiguous along K",
    );
    refuse(
        Matrix::new(Format::MXFP8, &mx.values, zeros(DType::U8, &[513]).view().slice(0, 1..).unwrap()),
        "multiple of 4 bytes",
    );
    refuse(
        Matrix::new(Format::MXFP8, &mx.values, mx.scales.view().step(0, -1).unwrap()),
        "must be contiguous",
    );
    refuse(
        Matrix::new(Format::FP8_VEC128, &mx.values, zeros(DType::F32, &[65]).view().slice(0, 1..).unwrap()),
        "multiple of 16 bytes",
    );
    refuse(Matrix::new(Format::FP8, &mx.values, 1.0f32).tensor_scale(1.0f32), "one scale");
    refuse(Matrix::new(Format::FP8, &mx.values, 1e-60), "which f32 does not hold");
    assert_eq!(numbers(&out), [7.0; 64 * 64]);
}

#[test]
fn epilogues_that_break_a_rule_are_refused() {
    let half = zeros(DType::BF16, &[64, 64]);
    let start = || matmul(&half, &half);
    let mut bytes = cpp_device().zeros::<u8>([64, 7]).unwrap();
    let mut two = cpp_device().zeros::<f32>([2]).unwrap();
    assert_refused(start().bias(&zeros(DType::F32, &[63])).run(DType::F32), "64 columns");
    assert_refused(start().bias(&zeros(DType::I32, &[64])).run(DType::F32), "is i32");
    assert_refused(start().add(1.0, &zeros(DType::F32, &[2, 64])).run(DType::F32), "broadcast to [64, 64]");
    assert_refused(start().aux(&mut zeros(DType::F32, &[64])).run(DType::F32), "have the shape [64, 64]");
    assert_refused(start().aux(&zeros(DType::F32, &[64, 64])).run(DType::F32), "is written");
    assert_refused(start().relu().mask(&mut bytes).run(DType::F32), "at least 8 bytes");
    assert_refused(start().gelu().mask(&mut bytes).run(DType::F32), "only ReLU");
    assert_refused(start().amax(&mut two).run(DType::F32), "must have 1 element");
    assert_refused(start().c_scale(2.0).run(DType::F32), "no C");
    assert_refused(start().aux_scale(2.0).run(DType::F32), "no aux");
    assert_refused(start().run(DType::I32), "only a product of i8s writes i32");
    assert_refused(start().run_quantized(Format::FP8_ROW), "quantise it afterwards");
    assert_refused(start().run_quantized("e2m1-scalar".parse().unwrap()), "FP4 has no NaN");
    assert_refused(start().d_scale(2.0).run_quantized(Format::MXFP8), "no d_scale");
    assert_refused(start().accumulate(1.0).run_quantized(Format::MXFP8), "can accumulate");
    let mut out = zeros(DType::E4M3, &[64, 64]);
    let mut scale = zeros(DType::F32, &[1]);
    let scaled = Matrix::from(&mut out).tensor_scale(&mut scale);
    assert_refused(start().accumulate(1.0).to(scaled).run(), "can accumulate");
    assert_refused(start().apply(catalog::add::op(), []).run(DType::F32), "2 arguments");
    assert_refused(start().apply(kernsmith::Op::parse("x, x").unwrap(), []).run(DType::F32), "one result");
    assert_refused(start().to(&mut zeros(DType::F32, &[64, 64])).plan_for(Target::sm(75)), "sm_80");
}

#[test]
fn conversions_that_break_a_rule_are_refused() {
    let x = zeros(DType::F32, &[4, 33]);
    assert_refused(quantize(&x).run(Format::NVFP4), "even length");
    assert_refused(quantize(&zeros(DType::F64, &[4, 32])).run(Format::FP8), "is f64");
    assert_refused(quantize(&zeros(DType::F32, &[32])).run(Format::FP8), "2 axes");
    assert_refused(quantize(&x).ocp_floor().run(Format::FP8), "only MX");
    assert_refused(quantize(&x).tensor_scale(1.0).run(Format::MXFP8), "under a tensor scale");
    assert_refused(quantize(&x).tensor_scale(0.0).run(Format::FP8), "positive");
    let even = zeros(DType::F32, &[4, 32]);
    assert_refused(quantize(&even).tensor_scale(1.0).run("e2m1-scalar".parse().unwrap()), "FP4 has no NaN");
    assert_refused(quantize(&x).run("bf16".parse().unwrap()), "no scales");
    assert_refused(quantize(&x).to(&mut quantized(Format::FP8, [4, 32])).run(), "[4, 33] are needed");
    assert_refused(dequantize(&quantized(Format::FP8, [4, 32])).run(DType::E5M2), "f32, bf16 or f16");
    assert_refused(pack_scales(Scaling::Vec128, [4, 256], &x, &mut zeros(DType::F32, &[8])).run(), "[4, 2]");
    assert!(matches!(Format::new(Code::E4M3, Scaling::Nv), Err(OpError::Misuse { .. })));
    assert!("fp7".parse::<Format>().unwrap_err().to_string().contains("nvfp4"));
}

#[test]
fn scales_and_what_a_forward_pass_saved_do_not_broadcast() {
    let column = zeros(DType::F32, &[4, 1]);
    let mut packed = zeros(DType::F32, &[8]);
    assert_refused(
        pack_scales(Scaling::Vec128, [4, 256], &column, &mut packed).run(),
        "`plain` must have the shape [4, 2], and it is [4, 1]",
    );
    let half = zeros(DType::BF16, &[4, 32]);
    let mask = cpp_device().zeros::<u8>([16]).unwrap();
    assert_refused(matmul(&half, &half).drelu(&mask).run(DType::F32), "`mask` must have the shape [4, 16]");
    assert_refused(matmul(&half, &half).dgelu(&column).run(DType::F32), "`aux` must have the shape [4, 4]");
}

#[test]
fn a_conversion_names_operands_as_its_signature_does() {
    let short = zeros(DType::F32, &[7]);
    let mut plain = zeros(DType::F32, &[4, 2]);
    assert_refused(
        quantize(&zeros(DType::F64, &[4, 2])).run(Format::FP8),
        "`x` is f64, which is never quantised",
    );
    assert_refused(unpack_scales(Scaling::Vec128, [4, 256], &short, &mut plain).run(), "`packed` must be 8");
    let codes = zeros(DType::E4M3, &[4, 2]);
    assert_refused(
        dequantize(Matrix::new(Format::FP8_ROW, &codes, &short)).to(&mut plain).run(),
        "`matrix.scales` must be 4",
    );
}

#[test]
fn sizes_past_the_limit_are_refused() {
    let tall = zeros(DType::BF16, &[1 << 40, 0]);
    assert_refused(matmul(&tall, &tall).run(DType::F32), "2^27");
    assert_refused(quantize(&tall).run(Format::FP8_ROW), "2^27");
    let wide = zeros(DType::BF16, &[1 << 26, 0]);
    assert_refused(matmul(&wide, &wide).run(DType::F32), "2^31 tiles");
}

#[test]
fn a_short_workspace_a_foreign_plan_and_an_overlap_are_refused() {
    let odd = zeros(DType::BF16, &[8, 7]);
    let mut out = cpp_device().upload(&[7.0f32; 64], [8, 8]).unwrap();
    let plan = matmul(&odd, &odd).to(&mut out).plan().unwrap();
    let mut short = cpp_device().zeros::<u8>([plan.workspace_size() - 1]).unwrap();
    assert!(matches!(
        plan.run(matmul(&odd, &odd).to(&mut out).workspace(&mut short)),
        Err(Error::Workspace { .. })
    ));
    let other = zeros(DType::BF16, &[8, 8]);
    assert_refused(plan.run(matmul(&other, &other).to(&mut out)), "the plan is for");
    assert_eq!(numbers(&out), [7.0; 64]);

    // SAFETY: the tensor outlives the call, and is on the same stream.
    let alias = unsafe { cpp_device().view_raw_mut(other.view().buffer_address(), DType::BF16, 64) }.unwrap();
    let job: Job = matmul(&other, &other).to(alias.reshape([8, 8]).unwrap());
    assert!(matches!(job.run(), Err(Error::Layout(LayoutError::Overlap { .. }))));
}

#[test]
fn gates_and_routes_that_break_a_rule_are_refused() {
    let x = zeros(DType::BF16, &[6, 32]);
    let w = zeros(DType::BF16, &[8, 32]);
    let experts = zeros(DType::BF16, &[3, 8, 32]);
    let gated = |w| matmul(&x, w).swiglu(Gating::Halves);
    let odd = zeros(DType::BF16, &[7, 32]);
    assert_refused(gated(&odd).run(DType::F32), "has 7 rows");
    assert_refused(gated(&w).to(&mut zeros(DType::F32, &[6, 8])).run(), "[6, 4] are needed");
    assert_refused(
        matmul(&x, &w).bias(&zeros(DType::F32, &[4])).swiglu(Gating::Halves).run(DType::F32),
        "must have 8 columns",
    );
    assert_refused(
        matmul(&x, &w).accumulate(1.0).swiglu(Gating::Halves).run(DType::F32),
        "cannot accumulate",
    );
    assert_refused(matmul(&x, &w).gated(Gating::Halves, catalog::silu::op(), []).run(DType::F32), "silu");

    let offsets = zeros(DType::I32, &[4]);
    let grouped = |offsets| matmul(&x, &experts).grouped(offsets);
    for (dtype, shape, phrase) in
        [(DType::I32, &[3][..], "must be 4"), (DType::F32, &[4], "integers"), (DType::U32, &[2, 2], "1 axis")]
    {
        assert_refused(matmul(&x, &experts).grouped(&zeros(dtype, shape)).run(DType::F32), phrase);
    }
    assert_refused(grouped(&offsets).bias(&zeros(DType::F32, &[2, 8])).run(DType::F32), "`bias`");
    assert_refused(
        grouped(&offsets).bias_gradient(&mut zeros(DType::F32, &[3, 8])).run(DType::F32),
        "no bias gradient",
    );
    assert_refused(grouped(&offsets).to(&mut zeros(DType::F32, &[3, 6, 8])).run(), "[6, 8] are needed");
    assert_refused(matmul(&experts, &experts).grouped(&offsets).run(DType::F32), "no batch axis");
    assert_refused(
        matmul(&quantized(Format::FP8_BLOCK128, [6, 32]), &w).gather(&offsets).run(DType::F32),
        "use 1x128",
    );
    let by_row = zeros(DType::F32, &[6, 1]);
    assert_refused(
        matmul(Matrix::from(&x).tensor_scale(&by_row), &w).gather(&offsets).run(DType::F32),
        "cannot be gathered",
    );
}
