//! What a plan binds, and what it works out afresh.

use std::sync::Arc;

use kernsmith::catalog::{add, mul};
use kernsmith::{Arg, DType, Device, Error, LayoutError, Op, reduce};

use crate::support::{cpp_config, cpp_device};

#[test]
fn each_run_has_its_own_numbers() {
    let device = &Device::open(&cpp_config()).unwrap();
    let x = device.upload(&[1.0f32, 2.0, 3.0], [3]).unwrap();
    let mut y = device.zeros::<f32>([3]).unwrap();
    let mut total = device.zeros::<f32>([]).unwrap();
    let plan = Op::parse("a * x + b").unwrap().plan([0.0f32.into(), (&x).into(), 0.0f32.into()]).unwrap();
    let sum = reduce::sum(mul::lazy(&x, 0.0)).plan().unwrap();
    let mut hits = 0;
    for a in [1.0f32, -2.0, 5.0] {
        plan.run([a.into(), (&x).into(), (10.0 * a).into(), (&mut y).into()]).unwrap();
        sum.run(reduce::sum(mul::lazy(&x, a)).to(&mut total)).unwrap();
        assert_eq!(y.to_vec().unwrap(), [11.0 * a, 12.0 * a, 13.0 * a]);
        assert_eq!(total.to_vec().unwrap(), [6.0 * a]);
        assert!(a == 1.0 || device.counters().memory_hits == hits);
        hits = device.counters().memory_hits;
    }
}

#[test]
#[cfg(feature = "gemm")]
fn numbers_that_the_rules_read_are_never_stale() {
    use kernsmith::bf16;
    use kernsmith::gemm::matmul;

    let a = cpp_device().upload(&[bf16::ONE; 16], [1, 16]).unwrap();
    let mut y = cpp_device().zeros::<f32>([1, 1]).unwrap();
    let plan = matmul(&a, &a).alpha(1.0).to(&mut y).plan().unwrap();
    // More than a plan remembers.
    for alpha in (0..40).chain(0..3).map(|alpha| alpha as f32) {
        plan.run(matmul(&a, &a).alpha(alpha).to(&mut y)).unwrap();
        assert_eq!(y.to_vec().unwrap(), [16.0 * alpha]);
    }
}

#[test]
fn operands_that_lie_otherwise_get_their_own_kernels() {
    let numbers: Vec<f32> = (0..200).map(|number| number as f32).collect();
    let x = cpp_device().upload(&numbers, [200]).unwrap();
    let mut y = cpp_device().zeros::<f32>([64]).unwrap();
    let plan = add::op().plan([x.view().slice(0, ..64).unwrap().into(), 0.5f32.into()]).unwrap();
    for (start, step) in [(0, 1), (1, 1), (0, 2), (64, 1), (0, 1), (1, 1)] {
        let part = x.view().slice(0, start..start + 64 * step).unwrap().step(0, step as isize).unwrap();
        let address = x.view().buffer_address() + 4 * start as u64;
        // SAFETY: it is a part of `x`, which outlives the download.
        let raw = unsafe { cpp_device().view_raw(address, DType::F32, 64 * step) }
            .unwrap()
            .step(0, step as isize)
            .unwrap();
        for input in [Arg::from(part), raw.into()] {
            plan.run([input, 0.5f32.into(), (&mut y).into()]).unwrap();
            assert!(y.to_vec().unwrap().into_iter().eq((0..64).map(|i| (start + i * step) as f32 + 0.5)));
        }
    }
}

#[test]
fn a_warm_plan_still_refuses_what_a_call_would() {
    let mut x = cpp_device().upload(&[1.0f32; 256], [256]).unwrap();
    let address = x.view_mut().buffer_address();
    // SAFETY: they are parts of `x`, which outlives the download. All are aligned alike.
    let part =
        |start: u64| unsafe { cpp_device().view_raw_mut(address + 4 * start, DType::F32, 128) }.unwrap();
    let plan = add::op().plan([part(0).view().into(), 1.0f32.into()]).unwrap();
    let run = |from, to| plan.run([part(from).view().into(), 1.0f32.into(), part(to).into()]);
    run(0, 128).unwrap();
    assert!(matches!(run(0, 64), Err(Error::Layout(LayoutError::Overlap { .. }))));
    run(0, 0).unwrap();
    let read_only = plan.run([part(0).view().into(), 1.0f32.into(), part(128).view().into()]);
    assert!(read_only.unwrap_err().to_string().contains("is written"));
    assert_eq!(x.to_vec().unwrap(), [2.0; 256]);
}

#[test]
fn one_plan_serves_several_devices() {
    let described = Arg::described(DType::I32, kernsmith::Layout::contiguous([2]).unwrap());
    let plan = add::op().plan([described, 1.into()]).unwrap();
    for round in 0..4 {
        let device = if round % 2 == 0 {
            Device::open(&cpp_config())
        } else {
            Device::open(&cpp_config().device("host"))
        };
        let device = device.unwrap();
        let x = device.upload(&[round, 7], [2]).unwrap();
        let mut y = device.zeros::<i32>([2]).unwrap();
        plan.run([(&x).into(), 1.into(), (&mut y).into()]).unwrap();
        assert_eq!(y.to_vec().unwrap(), [round + 1, 8]);
    }
}

#[test]
fn a_tensor_keeps_the_owner_of_adopted_memory_and_so_does_a_graph() {
    let owner = Arc::new(cpp_device().upload(&[1.0f32, 2.0, 3.0], [3]).unwrap());
    let address = owner.view().buffer_address();
    // SAFETY: the owner frees the elements on this device's stream, and nothing else uses them meanwhile.
    let adopt =
        |address, shape: &[usize]| unsafe { cpp_device().adopt(owner.clone(), address, DType::F32, shape) };
    assert!(adopt(address + 1, &[2]).is_err());
    let mut tail = adopt(address + 4, &[2, 1]).unwrap().typed::<f32>().unwrap();
    let graph = cpp_device().capture(|| add::assign(&mut tail, 10.0)).unwrap();
    assert_eq!(tail.to_vec().unwrap(), [2.0, 3.0]);
    drop(tail);
    assert_eq!(Arc::strong_count(&owner), 2);
    graph.launch().unwrap();
    drop(graph);
    assert_eq!(Arc::strong_count(&owner), 1);
    assert_eq!(owner.to_vec().unwrap(), [1.0, 12.0, 13.0]);
}

#[test]
#[ignore = "needs a GPU"]
fn devices_on_one_contexts_streams_share_their_kernels() {
    let context = kernsmith::cudarc::driver::CudaContext::new(0).unwrap();
    let config = cpp_config();
    for round in 0..3 {
        let device = Device::on_stream(context.new_stream().unwrap(), &config).unwrap();
        assert_eq!(device.loaded().len(), usize::from(round > 0));
        add(&device.zeros::<f32>([4]).unwrap(), 1.0).unwrap();
    }
    let other_settings = Device::on_stream(context.new_stream().unwrap(), &config.tune(true)).unwrap();
    assert!(other_settings.loaded().is_empty());
}

#[test]
#[cfg(feature = "gemm")]
fn a_products_tile_follows_the_count_of_multiprocessors() {
    use kernsmith::gemm::{Format, Matrix, matmul};
    use kernsmith::{Limits, Target};

    let kernel = |count| {
        let x = Matrix::described(Format::FP8_VEC128, [128, 4096]).unwrap();
        let w = Matrix::described(Format::FP8_BLOCK128, [16896, 4096]).unwrap();
        let job = matmul(x, w).to(Matrix::described("bf16".parse().unwrap(), [128, 16896]).unwrap());
        let limits = Limits::from(Target::sm(90)).with_multiprocessors(count);
        job.plan_for(limits).unwrap().skus().last().unwrap().to_string()
    };
    assert_ne!(kernel(132), kernel(114));
    assert_eq!(kernel(0), kernel(1));
}
