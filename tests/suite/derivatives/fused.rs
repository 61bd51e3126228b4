//! A derivative is an op like any other.

use kernsmith::catalog::{relu, rms_norm};
use kernsmith::{Bundle, Device, Result, Target, reduce};

use super::{singles, values};
use crate::support::{compiler, cpp_config, device};

#[test]
#[cfg(feature = "gemm")]
fn it_is_fused_into_a_product_and_a_reduction() -> Result<()> {
    let x = singles(&[1.0, -1.0, -1.0, 1.0], &[2, 2]);
    let dy = singles(&[1.0, 2.0, 3.0, 4.0], &[2, 2]);
    let identity = singles(&[1.0, 0.0, 0.0, 1.0], &[2, 2]);
    let backward = relu::op().backward(["x"])?;
    let mut dx = device().zeros::<f32>([2, 2])?;
    kernsmith::gemm::matmul(&dy, &identity).apply(backward.clone(), [(&x).into()]).to(&mut dx).run()?;
    assert_eq!(dx.to_vec()?, [1.0, 0.0, 0.0, 4.0]);
    assert_eq!(values(&reduce::sum(backward.lazy([(&x).into(), (&dy).into()])).run()?), [5.0]);
    Ok(())
}

#[test]
fn it_is_planned_inspected_and_bundled() -> Result<()> {
    let backward = rms_norm::op().backward(["x", "gain"])?;
    let run = |device: &Device| {
        let x = device.upload(&[3f32, 3.0, 2.0, -2.0], [2, 2])?;
        let gain = device.upload(&[1f32, 1.0], [2])?;
        let args = || [(&x).into(), (&gain).into(), 0f32.into(), 1f32.into()];
        Ok::<_, kernsmith::Error>((
            backward.plan(args())?,
            backward.call(args())?.remove(1).typed::<f32>()?.to_vec()?,
        ))
    };
    let (plan, d_gain) = run(&Device::open(&cpp_config())?)?;
    assert_eq!(d_gain, [2.0, 0.0]);
    assert!(
        compiler().inspect(&plan.sku().for_target(Target::sm(90)))?.ptx().contains("rows_rms_norm_backward")
    );

    let bundle = Bundle::build(compiler(), plan.skus(), &[plan.sku().target()], |_| ())?;
    let sealed = Device::open(&cpp_config().bundle(bundle).no_disk_cache().forbid_compiling(true))?;
    assert_eq!(run(&sealed)?.1, d_gain);
    Ok(())
}
