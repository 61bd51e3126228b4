//! What WebGPU cannot do, and what needs no adapter.

use kernsmith::catalog::{add, cast};
use kernsmith::{Arg, Bundle, Compiler, DType, Device, Error, Layout, Op, Result, Target, op, reduce};

use super::baseline;
use crate::support::{assert_says, config};

#[track_caller]
fn assert_unsupported<T: std::fmt::Debug>(outcome: Result<T>, words: &str) {
    assert!(matches!(outcome, Err(Error::Unsupported { .. })), "{outcome:?}");
    assert_says(outcome, words);
}

#[test]
fn the_feature_alone_chooses_nothing() -> Result<()> {
    assert_ne!(Device::open(&config().device("best"))?.target(), Target::WEBGPU);
    assert_says(Device::open(&config().device("webgpu:99")), "kernsmith doctor");
    assert_says(Device::open(&config().device("webgpu:one")), "`webgpu:N`");
    Ok(())
}

#[test]
fn a_shader_is_written_with_no_adapter_or_compiler() -> Result<()> {
    let operand = || Arg::described(DType::BF16, Layout::contiguous([8, 100]).unwrap());
    let plan = Op::parse("softmax(x * 2)")?.job([operand(), operand()]).plan_for(Target::WEBGPU)?;
    let compiler = Compiler::new(&config().nvrtc("/nowhere").host_compiler("/nowhere"));
    let text = String::from_utf8(compiler.binary(&plan.skus()[0])?).unwrap();
    assert!(text.contains("fn main(") && text.contains("fn decode_bf16(") && !text.contains("f64"), "{text}");

    assert_unsupported(
        Bundle::build(&compiler, plan.skus(), &[Target::WEBGPU], |_| ()).map(drop),
        "no bundle",
    );
    assert!(!plan.skus()[0].suits(Target::sm(90)));
    assert_unsupported(compiler.binary(&plan.skus()[0].for_target(Target::HOST)), "is in WGSL");
    Ok(())
}

#[test]
#[ignore = "needs a WebGPU adapter"]
fn with_no_f64_doubles_are_moved_and_cast_but_not_computed_with() -> Result<()> {
    let device = baseline();
    let mut x = device.upload(&[0.1f64, -3e300], [2])?;
    assert_unsupported(add::assign(&mut x, 1.0), "has no f64");
    assert_eq!(x.view().step(0, -1)?.to_vec()?, [-3e300, 0.1]);
    assert_eq!(cast::<_, f32>(&x)?.to_vec()?, [0.1, f32::NEG_INFINITY]);

    let singles = device.upload(&[1.0f32, 2.0, 3.0, 6.0], [4])?;
    for (text, expected) in
        [("var(x, ddof=2)", 7.0), ("mean(x)", 3.0), ("prod(x)", 36.0), ("sum(x) / sqrt(16) * 4 ** 0.5", 6.0)]
    {
        let result = Op::parse(text)?.call([(&singles).into()])?.remove(0);
        assert_eq!(result.typed::<f32>()?.to_vec()?, [expected], "{text}");
    }

    let large = device.upload(&[i64::MAX - 5, 3, 1 << 40, -(1 << 40)], [4])?;
    assert_eq!(reduce::sum(&large).run()?.to_vec()?, [i64::MAX - 2]);
    Ok(())
}

#[test]
#[ignore = "needs a WebGPU adapter"]
fn what_exists_only_in_cpp_is_refused_before_anything_is_written() -> Result<()> {
    #[op]
    unsafe fn twice(x: f32) -> f32 {
        cuda!("return 2 * x;")
    }

    let device = baseline();
    let mut x = device.upload(&[4.0f32, 1.0, 1.0, 3.0], [2, 2])?;
    // SAFETY: the C++ is only arithmetic.
    assert_unsupported(unsafe { twice::assign(&mut x) }, "`cuda!` body");
    #[cfg(feature = "gemm")]
    {
        use kernsmith::gemm::{Format, matmul, quantize};
        let y = x.try_clone()?;
        assert_unsupported(quantize(&device.zeros::<f32>([2, 32])?).run(Format::MXFP4).map(drop), "CUDA C++");
        assert_unsupported(matmul(&y, &y).amax(&mut device.zeros::<f32>([])?).to(&mut x).run(), "`amax`");
    }
    #[cfg(feature = "solver")]
    {
        use kernsmith::linalg::{Triangle, lstsq, potrf};
        let doubles = cast::<_, f64>(&x)?;
        assert_unsupported(potrf(Triangle::Lower, &mut x, &mut device.zeros::<i32>([])?).run(), "potrf");
        assert_unsupported(lstsq(&doubles, &doubles).run().map(drop), "is in f32");
        let solver = kernsmith::solver::Solver::new(&device)?;
        let matrix = || kernsmith::catalog::copy(&x);
        assert_unsupported(solver.lu(matrix()?).wait().map(drop), "only least squares");
        let fit = solver.lstsq(matrix()?, device.upload(&[5.0f32, 4.0], [2])?).wait()?;
        assert!(fit.x.to_vec()?.iter().all(|x| (x - 1.0).abs() < 1e-5));
    }
    assert_eq!(x.to_vec()?, [4.0, 1.0, 1.0, 3.0]);
    Ok(())
}
