//! An op's result as what `quantize` takes.

use kernsmith::catalog::{cast, fill, logsumexp, mul, rms_norm, softmax};
use kernsmith::gemm::{Format, Quantize, Quantized, quantize};
use kernsmith::{Device, Float, Op, Result, Row, Scalar, Sku, Tensor, bf16, f16, op};

use super::random;
use crate::ops::oracle::assert_cubins;
use crate::support::checked;
use crate::support::{assert_says, cpp_device};

#[op]
fn add_rms_norm<T: Float>(x: Row<T>, residual: &mut Row<T>, gain: Row<T>) -> Row<T> {
    *residual += x;
    rms_norm(*residual, gain, 1e-6)
}

fn contents(matrix: &Quantized) -> Vec<Vec<u8>> {
    let parts = [Some(&matrix.values), Some(&matrix.scales), matrix.tensor_scale.as_ref()];
    parts.into_iter().flatten().map(|part| part.to_bytes().unwrap()).collect()
}

fn of<T: Float>(device: &Device, seed: u64, shape: &[usize]) -> Tensor<T> {
    cast(&device.upload(&random(seed, shape.iter().product()), shape).unwrap()).unwrap()
}

/// Returns the kernels of the fused job.
fn check<T: Float>(
    device: &Device,
    format: Format,
    shape: &[usize],
    options: fn(Quantize) -> Quantize,
) -> Result<Vec<Sku>> {
    let mut x = of::<T>(device, 1, shape);
    fill::into(
        cast::scalar::<f32, T>(f32::NAN),
        x.view_mut().slice(shape.len() - 2, 1..2)?.slice(shape.len() - 1, ..1)?,
    )?;
    let gain = of::<T>(device, 2, &shape[shape.len() - 1..]);
    let [mut first, mut second] = [3, 3].map(|seed| of::<T>(device, seed, shape));
    let expected = options(quantize(&add_rms_norm(&x, &mut first, &gain)?)).run(format)?;

    // Padding must be written too.
    let mut found = options(quantize(&mul(&x, &x)?)).run(format)?;
    let litter = Scalar::from(7).cast(found.scales.dtype());
    fill::op().run([litter.into(), (&mut found.scales).into()])?;
    let job = options(quantize(add_rms_norm::lazy(&x, &mut second, &gain))).to(&mut found);
    let plan = job.plan()?;
    plan.run(job)?;
    // The codes of the row of NaNs may have either sign.
    let [found, expected] = [found, expected].map(|matrix| {
        let mut parts = contents(&matrix);
        let [.., rows, bytes] = *matrix.values.shape() else { unreachable!() };
        let signs = if bytes < shape[shape.len() - 1] { 0x88 } else { 0x80 };
        parts[0].chunks_mut(bytes).skip(1).step_by(rows).flatten().for_each(|code| *code |= signs);
        parts
    });
    assert!(found == expected, "{format} {shape:?}");
    assert!(first.to_bytes()? == second.to_bytes()?, "{format} {shape:?}");
    Ok(plan.skus().to_vec())
}

#[test]
fn one_kernel_gives_the_bits_of_two() -> Result<()> {
    let fused = [
        check::<bf16>(cpp_device(), Format::FP8_VEC128, &[5, 64], |plain| plain)?,
        check::<bf16>(cpp_device(), Format::FP8_VEC128, &[2, 3, 4104], |plain| plain)?,
        check::<bf16>(cpp_device(), Format::FP8_ROW, &[2, 40_000], |plain| plain)?,
        check::<bf16>(cpp_device(), Format::FP8, &[3, 1000], |scalar| scalar.tensor_scale(0.01))?,
        check::<f16>(cpp_device(), Format::MXFP8, &[130, 96], |mx| mx.ocp_floor())?,
        check::<f16>(cpp_device(), Format::NVFP4, &[2, 3, 2880], |nv| nv.tensor_scale(100.0))?,
        check::<bf16>(checked(), Format::MXFP4, &[3, 168], |plain| plain)?,
    ];
    assert!(fused.iter().all(|skus| skus.len() == 1), "{fused:#?}");
    assert_cubins(&fused.concat());
    Ok(())
}

#[test]
fn what_one_kernel_cannot_do_takes_more() -> Result<()> {
    assert_eq!(check::<f32>(cpp_device(), Format::FP8_BLOCK128, &[3, 64], |plain| plain)?.len(), 2);
    assert_eq!(check::<f32>(cpp_device(), Format::NVFP4, &[3, 64], |plain| plain)?.len(), 3);
    assert_eq!(check::<f32>(cpp_device(), Format::FP8_ROW, &[3, 60], |plain| plain)?.len(), 2);

    let x = of::<f32>(cpp_device(), 1, &[8, 8]);
    let expected = contents(&quantize(&softmax::lazy(&x).over([0]).run()?).run(Format::FP8_ROW)?);
    assert_eq!(contents(&quantize(softmax::lazy(&x).over([0])).run(Format::FP8_ROW)?), expected);
    let text = Op::parse("softmax(x, axis=0)")?;
    assert_eq!(contents(&quantize(text.lazy([(&x).into()])).run(Format::FP8_ROW)?), expected);
    assert_says(quantize(logsumexp::lazy(&x)).run(Format::FP8_ROW), "2 axes");
    Ok(())
}

#[op]
fn ramp(x: f32, #[index] position: u64) -> f32 {
    x * position as f32
}

#[test]
fn an_elementwise_op_and_lengths_are_fused_too() -> Result<()> {
    let x = of::<f32>(cpp_device(), 1, &[2, 20_000]);
    let mut found = Quantized::zeros(cpp_device(), Format::MXFP8, x.shape())?;
    let job = quantize(ramp::lazy(&x)).to(&mut found);
    assert_eq!((job.plan()?.skus().len(), job.plan()?.workspace_size()), (1, 0));
    job.run()?;
    assert!(contents(&found) == contents(&quantize(&ramp(&x)?).run(Format::MXFP8)?));

    let x = of::<bf16>(cpp_device(), 1, &[2, 256]);
    let lengths = cpp_device().upload(&[3, 200], [2])?;
    let masked = || softmax::lazy(&x).lengths(&lengths);
    let expected = quantize(&masked().run()?).run(Format::FP8_VEC128)?;
    assert_eq!(contents(&quantize(masked()).run(Format::FP8_VEC128)?), contents(&expected));
    Ok(())
}
