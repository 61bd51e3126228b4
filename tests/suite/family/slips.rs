//! A family whose author does things in ways that kernsmith must either follow or refuse.

use std::fmt;

use kernsmith::family::{
    Address, Family, Geometry, Job, Launchable, Parameters, Place, Recorder, Role, Source, Spec, Strided,
    check_operands,
};
use kernsmith::{Arg, DType, Device, Op, OpError, Precision, Result};

use crate::support::{checked, cpp_config, cpp_device};

/// Writes a plain number times the best of some factors.
#[derive(Clone, Debug, PartialEq)]
struct Scale {
    factors: &'static [i32],
    forgets_factor: bool,
}

struct Kernel {
    out: Address,
    /// A copy, and not the operand's own bytes.
    number: [u8; 16],
    factor: Option<i32>,
}

// SAFETY: the kernel writes one checked `i32`. A launch that lacks a parameter is made only on the host.
unsafe impl Family for Scale {
    const READS_NUMBERS: bool = false;

    fn name(&self) -> &str {
        "scale"
    }

    fn record(&self, args: &[Arg], recorder: &mut Recorder) -> Result<Precision> {
        let kernel = |factor, args: &[Arg]| -> Result<Kernel> {
            let operands = check_operands("scale", args, &[("number", Role::Read), ("out", Role::Write)])?;
            OpError::check_dtype("scale", "out", DType::I32, operands[1].dtype)?;
            let Place::Value(&number) = operands[0].place else { panic!("the tests pass a number") };
            let out = Strided::broadcast("scale", &operands[1], [1])?.first;
            Ok(Kernel { out, number, factor: (!self.forgets_factor).then_some(factor) })
        };
        // The first is many times slower than any other.
        let record = |factor, args: &[Arg], recorder: &mut Recorder| {
            let launches = if factor == self.factors[0] { 200 } else { 1 };
            (0..launches).try_for_each(|_| recorder.launch(&kernel(factor, args)?))
        };
        let best = recorder.tune(&kernel(1, args)?, 1, args, self.factors, record)?;
        recorder.launch(&kernel(best.unwrap(), args)?)?;
        Ok(Precision::of(DType::I32))
    }
}

impl Spec for Kernel {
    const FAMILY: &'static str = "scale";

    fn render(&self) -> Result<Source, OpError> {
        let text = r#"#include "prelude/core.cuh"
            namespace ks { KS_ENTRY void scale(i32* out, i32 x, i32 factor) { *out = x * factor; } }"#;
        Ok(Source::new("scale".to_owned(), text.to_owned(), vec![]))
    }
}

impl std::hash::Hash for Kernel {
    fn hash<H: std::hash::Hasher>(&self, _: &mut H) {}
}

impl fmt::Display for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("i32")
    }
}

impl Launchable for Kernel {
    fn geometry(&self) -> Geometry {
        Geometry::new([1; 3], [1; 3])
    }

    fn put_parameters(&self, parameters: &mut Parameters) {
        parameters.push(&self.out);
        parameters.next();
        parameters.put_number(&self.number, size_of::<i32>());
        self.factor.iter().for_each(|factor| parameters.push(factor));
    }
}

#[test]
fn a_plan_does_not_replay_a_number_that_was_copied() -> Result<()> {
    let scale = Scale { factors: &[10], forgets_factor: false };
    let mut out = cpp_device().zeros::<i32>([1])?;
    let plan = Job::new(scale.clone(), [0.into(), (&mut out).into()]).plan()?;
    for number in 1..=3 {
        plan.run_with(&scale, &mut [number.into(), (&mut out).into()])?;
        assert_eq!(out.to_vec()?, [10 * number]);
    }
    Ok(())
}

#[test]
fn the_tuner_gives_one_of_the_candidates_that_it_is_offered() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let device = Device::open(&cpp_config().cache_dir(folder.path()).tune(true))?;
    let mut out = device.zeros::<i32>([1])?;
    for factors in [&[1, 4], &[1, 2]] {
        Job::new(Scale { factors, forgets_factor: false }, [1.into(), (&mut out).into()]).run()?;
        assert!(factors.contains(&out.to_vec()?[0]));
    }
    Ok(())
}

#[test]
fn the_host_refuses_a_launch_that_lacks_a_parameter() -> Result<()> {
    let mut out = checked().zeros::<i32>([1])?;
    let job = Job::new(Scale { factors: &[1], forgets_factor: true }, [1.into(), (&mut out).into()]);
    let refusal = job.run().unwrap_err().to_string();
    assert!(refusal.contains("takes 4 bytes as parameter 2, and is given fewer"), "{refusal}");
    Ok(())
}

#[test]
fn a_plan_takes_its_expression_parsed_again() -> Result<()> {
    let x = cpp_device().upload(&[2.0f32], [1])?;
    let mut out = cpp_device().zeros::<f32>([1])?;
    let plan = Op::parse("x * 3")?.plan([(&x).into()])?;
    plan.run(Op::parse("x*3")?.job([(&x).into(), (&mut out).into()]))?;
    assert_eq!(out.to_vec()?, [6.0]);
    assert!(plan.run(Op::parse("x*4")?.job([(&x).into(), (&mut out).into()])).is_err());
    Ok(())
}
