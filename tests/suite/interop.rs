//! The caller's own buffers, streams, contexts and graphs.

use std::sync::Arc;
use std::thread;

use kernsmith::catalog::{add, copy, fill, mul};
use kernsmith::cudarc::driver::sys::{self, CUgraphInstantiate_flags, CUstreamCaptureMode};
use kernsmith::cudarc::driver::{CudaContext, CudaStream, DevicePtr};
use kernsmith::{Complex64, DType, Device, Error, Launch, Tensor, e4m3, f16, kernel, op, reduce};

use crate::support::{capture, cpp_config, cpp_device, is_alone};

kernel! {
    unsafe fn store(values: &mut [f32], position: i64, value: f32) = "store.cuh";
}

/// Takes long enough that unordered work would overtake it.
#[op]
fn slowly(x: f32) -> f32 {
    let mut y = x;
    for _ in 0..2_000_000 {
        y = y.max(y * 0.5);
    }
    y
}

fn new_stream() -> Arc<CudaStream> {
    cpp_device().stream().unwrap().context().new_stream().unwrap()
}

#[test]
fn host_slices_are_used_in_place() {
    let host = Device::open(&cpp_config().device("host")).unwrap();
    let mut halves = [1.0, 2.0, 3.0].map(f16::from_f32);
    add::assign(host.view_slice_mut(&mut halves[1..]).unwrap(), f16::ONE).unwrap();
    assert_eq!(halves.map(f32::from), [1.0, 3.0, 4.0]);

    let bytes = [1.5, 3.0].map(e4m3::from_f32);
    let mut squares = [e4m3::ZERO; 2];
    let bytes = host.view_slice(&bytes).unwrap();
    mul::into(bytes, bytes, host.view_slice_mut(&mut squares).unwrap()).unwrap();
    assert_eq!(squares.map(|x| x.to_f32()), [2.25, 9.0]);

    // Rust aligns these to 8 bytes, where a vector needs 16.
    #[repr(C, align(16))]
    struct Offset(f64, [Complex64; 2]);
    let mut complex = Offset(0.0, [Complex64::I; 2]);
    mul::assign(host.view_slice_mut(&mut complex.1).unwrap(), Complex64::I).unwrap();
    assert_eq!(complex.1, [-Complex64::ONE; 2]);
}

/// Runs one elementwise plan and one reduction plan from eight threads, each on the device that `open` gives it.
fn share_plans(open: impl Fn() -> Device + Sync) {
    const LENGTH: usize = 1 << 18;
    let ones: Tensor<i64> = cpp_device().upload(&vec![1; LENGTH], [LENGTH]).unwrap();
    let scale = mul::plan(&ones, 0).unwrap();
    let total = reduce::sum(&ones).plan().unwrap();
    let work = |factor: i64| {
        let own = open();
        let mut scaled = own.zeros::<i64>([LENGTH]).unwrap();
        let mut sum = own.zeros::<i64>([]).unwrap();
        let mut workspace = own.zeros::<u8>([total.workspace_size()]).unwrap();
        for round in 1..=5 {
            scale.run([(&ones).into(), (factor * round).into(), (&mut scaled).into()]).unwrap();
            total.run(reduce::sum(&scaled).to(&mut sum).workspace(&mut workspace)).unwrap();
            assert_eq!(sum.to_vec().unwrap(), [factor * round * LENGTH as i64]);
        }
    };
    thread::scope(|scope| (1..=8).for_each(|factor| drop(scope.spawn(move || work(factor)))));
}

#[test]
fn one_plan_serves_eight_threads() {
    share_plans(|| cpp_device().clone());
}

#[test]
#[ignore = "needs a GPU"]
fn one_plan_serves_eight_streams_and_per_thread_streams() {
    share_plans(|| cpp_device().with_stream(new_stream()).unwrap());
    let per_thread =
        || cpp_device().with_stream(cpp_device().stream().unwrap().context().per_thread_stream()).unwrap();
    share_plans(per_thread);
    let shared = per_thread();
    share_plans(|| shared.clone());
}

#[test]
#[ignore = "needs a GPU"]
fn tensors_are_ordered_across_streams() {
    let other = cpp_device().with_stream(new_stream()).unwrap();
    for round in 1..4 {
        let mut x = cpp_device().zeros::<f32>([256]).unwrap();
        let mut y = other.zeros::<f32>([256]).unwrap();
        slowly::into(round as f32, &mut x).unwrap();
        slowly::into(&x, &mut y).unwrap();
        fill::into(-1.0, &mut x).unwrap();
        assert_eq!(y.to_vec().unwrap(), [round as f32; 256]);
    }
}

#[test]
#[ignore = "needs a GPU"]
fn cudarc_slices_are_ordered_against_cudarcs_own_work() {
    let theirs = new_stream();
    let first = new_stream();
    let second = new_stream();
    let first = cpp_device().with_stream(first).unwrap();
    let second = cpp_device().with_stream(second).unwrap();
    for round in 1..4 {
        let mut x = theirs.clone_htod(&[round as f32; 256]).unwrap();
        let mut y = theirs.alloc_zeros::<f32>(256).unwrap();
        slowly::into(first.view(&x).unwrap(), first.view_mut(&mut y).unwrap()).unwrap();
        theirs.memset_zeros(&mut x).unwrap();
        add::assign(second.view_mut(&mut y.slice_mut(128..)).unwrap(), second.view(&x.slice(..1)).unwrap())
            .unwrap();
        slowly::assign(second.view_mut(&mut y).unwrap()).unwrap();
        assert_eq!(theirs.clone_dtoh(&y).unwrap(), [round as f32; 256]);
    }
}

#[test]
#[ignore = "needs a GPU"]
fn cudarc_slices_are_ordered_where_cudarc_keeps_no_events() {
    let untracked = || {
        let context = CudaContext::new(0).unwrap();
        // SAFETY: each of its buffers is used by one stream of cudarc's.
        unsafe { context.disable_event_tracking() };
        context.new_stream().unwrap()
    };
    let of_another_handle = CudaContext::new(0).unwrap().new_stream().unwrap();
    for theirs in [CudaContext::new(0).unwrap().default_stream(), untracked(), of_another_handle] {
        let stand_in = cpp_device().with_stream(theirs.clone()).unwrap();
        for value in (1..=10).map(|round| round as f32) {
            // Their work is slow, and ours must wait for it.
            let mut x = theirs.alloc_zeros::<f32>(256).unwrap();
            let address = x.device_ptr(&theirs).0;
            // SAFETY: these are the slice's elements, written on its own stream.
            let raw = unsafe { stand_in.view_raw_mut(address, DType::F32, 256) }.unwrap();
            slowly::into(value, raw.typed().unwrap()).unwrap();
            assert_eq!(copy(cpp_device().view(&x).unwrap()).unwrap().to_vec().unwrap(), [value; 256]);

            // Ours is slow, and their copy must wait.
            slowly::into(2.0 * value, cpp_device().view_mut(&mut x).unwrap()).unwrap();
            assert_eq!(theirs.clone_dtoh(&x).unwrap(), [2.0 * value; 256]);

            // So must their freeing it, and using the memory again.
            let mut y = cpp_device().zeros::<f32>([256]).unwrap();
            slowly::assign(&mut y).unwrap();
            copy::into(cpp_device().view(&x).unwrap(), &mut y).unwrap();
            drop(x);
            let _reused = theirs.alloc_zeros::<f32>(256).unwrap();
            assert_eq!(y.to_vec().unwrap(), [2.0 * value; 256]);
        }
    }
}

#[test]
#[ignore = "needs a GPU"]
fn a_replay_is_ordered_against_its_tensors_streams() {
    let other = cpp_device().with_stream(new_stream()).unwrap();
    let mut x = other.zeros::<f32>([256]).unwrap();
    let mut y = other.zeros::<f32>([256]).unwrap();
    let graph = cpp_device().capture(|| slowly::into(&x, &mut y)).unwrap();
    for value in [1.0, 2.0, 3.0] {
        slowly::into(value, &mut x).unwrap();
        graph.launch().unwrap();
        fill::into(-1.0, &mut x).unwrap();
        assert_eq!(y.to_vec().unwrap(), [value; 256]);
    }

    let mut slice = new_stream().alloc_zeros::<f32>(1).unwrap();
    let borrowing = cpp_device().capture(|| add::assign(cpp_device().view_mut(&mut slice)?, 1.0));
    assert!(matches!(borrowing, Err(Error::Unsupported { .. })));
}

#[test]
#[ignore = "needs a GPU"]
fn a_tensor_that_is_dropped_during_a_global_capture_is_freed() {
    const BYTES: usize = 1 << 26;
    // Such a capture would fail other tests' calls.
    if !is_alone() {
        return;
    }
    let pooled_bytes = || {
        cpp_device().synchronize().unwrap();
        let mut pool = std::ptr::null_mut();
        let mut bytes = 0usize;
        // SAFETY: the pointers are to locals, and the attribute is a 64-bit count.
        unsafe {
            sys::cuDeviceGetMemPool(&mut pool, cpp_device().stream().unwrap().context().cu_device())
                .result()
                .unwrap();
            let used = sys::CUmemPool_attribute::CU_MEMPOOL_ATTR_USED_MEM_CURRENT;
            sys::cuMemPoolGetAttribute(pool, used, (&raw mut bytes).cast()).result().unwrap();
        }
        bytes
    };
    let captured = cpp_device().with_stream(new_stream()).unwrap();
    let stream = captured.stream().unwrap();
    let mut x = captured.zeros::<f32>([1]).unwrap();
    let doomed = cpp_device().zeros::<u8>([BYTES]).unwrap();
    assert!(pooled_bytes() >= BYTES);

    stream.begin_capture(CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL).unwrap();
    add::assign(&mut x, 1.0).unwrap();
    thread::spawn(|| drop(doomed)).join().unwrap();
    let graph = stream.end_capture(CUgraphInstantiate_flags::CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH);
    graph.unwrap().unwrap().launch().unwrap();
    assert_eq!(x.to_vec().unwrap(), [1.0]);
    assert!(pooled_bytes() < BYTES);
}

#[test]
#[ignore = "needs a GPU"]
fn memory_for_peers_is_not_the_pools() {
    let is_pooled = |tensor: Tensor<u8>| {
        let mut pool: sys::CUmemoryPool = std::ptr::null_mut();
        let attribute = sys::CUpointer_attribute::CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE;
        // SAFETY: the attribute is a pool's handle, and the tensor is alive.
        unsafe {
            sys::cuPointerGetAttribute((&raw mut pool).cast(), attribute, tensor.view().buffer_address())
        }
        .result()
        .unwrap();
        !pool.is_null()
    };
    assert!(is_pooled(cpp_device().zeros([256]).unwrap()));
    // SAFETY: nothing reads it.
    assert!(!is_pooled(unsafe { kernsmith_runtime::memory::for_peers(cpp_device(), 256) }.unwrap()));
}

#[test]
#[ignore = "needs a GPU"]
fn one_kernel_runs_in_two_contexts() {
    let mut raw = std::ptr::null_mut();
    let primary = cpp_device().stream().unwrap().context();
    // SAFETY: the context is new, and cudarc takes it over.
    let context = unsafe {
        kernsmith::cudarc::driver::sys::cuCtxCreate_v4(
            &mut raw,
            std::ptr::null_mut(),
            0,
            primary.cu_device(),
        )
        .result()
        .unwrap();
        CudaContext::from_raw_context(primary.ordinal(), primary.cu_device(), raw).unwrap()
    };
    let second = Device::on_stream(context.default_stream(), &cpp_config()).unwrap();
    let [x, y] = [cpp_device(), &second].map(|device| device.upload(&[1.0f32, 2.0], [2]).unwrap());
    for tensor in [&x, &y, &x] {
        assert_eq!(add(tensor, tensor).unwrap().to_vec().unwrap(), [2.0, 4.0]);
    }
    assert!(matches!(add(&x, &y), Err(Error::DifferentDevices { .. })));
}

#[test]
#[cfg(feature = "gemm")]
#[ignore = "needs a GPU"]
fn one_product_plan_is_captured_and_replayed_on_eight_streams() {
    use kernsmith::gemm::{Format, Quantized, matmul, quantize};
    let [m, n, k] = [300, 256, 512];
    let w = quantize(&cpp_device().upload(&vec![0.5f32; n * k], [n, k]).unwrap()).run(Format::MXFP4).unwrap();
    let x = Quantized::zeros(cpp_device(), Format::MXFP8, [m, k]).unwrap();
    let mut y = cpp_device().zeros::<f32>([m, n]).unwrap();
    let plan = matmul(&x, &w).to(&mut y).plan().unwrap();
    cpp_device().synchronize().unwrap();
    let replay = |value: f32| {
        let stream = new_stream();
        let own = cpp_device().with_stream(stream.clone()).unwrap();
        let mut input = own.zeros::<f32>([m, k]).unwrap();
        let mut x = Quantized::zeros(&own, Format::MXFP8, [m, k]).unwrap();
        let mut y = own.zeros::<f32>([m, n]).unwrap();
        let mut amax = own.zeros::<f32>([]).unwrap();
        let mut workspace = own.zeros::<u8>([plan.workspace_size()]).unwrap();
        let graph = capture(&stream, || {
            quantize(&input).to(&mut x).run().unwrap();
            plan.run(matmul(&x, &w).amax(&mut amax).to(&mut y).workspace(&mut workspace)).unwrap();
        });
        for value in [2.0 * value, value] {
            fill::into(value, &mut input).unwrap();
            graph.launch().unwrap();
            assert_eq!(
                (y.to_vec().unwrap(), amax.to_vec().unwrap()),
                (vec![256.0 * value; m * n], vec![256.0 * value])
            );
        }
    };
    thread::scope(|scope| (1..=8u8).for_each(|value| drop(scope.spawn(move || replay(value.into())))));
}

#[test]
#[ignore = "needs a GPU"]
fn every_family_is_captured_and_replayed() {
    const LENGTH: usize = 1 << 20;
    let stream = new_stream();
    // A new device, so that its kernels are loaded during the capture.
    let own = Device::on_stream(stream.clone(), &cpp_config().tune(true)).unwrap();
    let mut x = stream.alloc_zeros::<f32>(LENGTH).unwrap();
    let mut sum = own.zeros::<f32>([]).unwrap();
    let needed = reduce::sum(own.view(&x).unwrap()).plan().unwrap().workspace_size();
    let mut workspace = own.zeros::<u8>([needed]).unwrap();
    let dropped_meanwhile = own.zeros::<u8>([64]).unwrap();

    let graph = capture(&stream, || {
        thread::spawn(|| Device::open(&cpp_config()).map(drop))
            .join()
            .unwrap()
            .expect("opening spares a capture");
        add::assign(own.view_mut(&mut x).unwrap(), 1.0).unwrap();
        // SAFETY: the position is within `x`.
        unsafe { store(Launch::new(1, 1), own.view_mut(&mut x).unwrap(), 0, 0.0) }.unwrap();
        reduce::sum(own.view(&x).unwrap()).to(&mut sum).workspace(&mut workspace).run().unwrap();
        assert!(matches!(add(&sum, &sum), Err(Error::Unsupported { .. })), "allocating is refused");
        drop(dropped_meanwhile);
    });
    assert_eq!(sum.to_vec().unwrap(), [0.0], "nothing ran during the capture");
    for replay in 1..=3 {
        graph.launch().unwrap();
        assert_eq!(sum.to_vec().unwrap(), [(replay * (LENGTH - 1)) as f32]);
    }
    assert_eq!(stream.clone_dtoh(&x).unwrap()[..2], [0.0, 3.0]);
}

#[test]
#[ignore = "needs a GPU"]
fn after_a_kernel_fails_every_call_does_and_no_drop_panics() {
    // Such an error spoils the whole process.
    if !is_alone() {
        return;
    }
    let doomed = Device::open(&cpp_config()).unwrap();
    let mut x = doomed.zeros::<f32>([4]).unwrap();
    // SAFETY: it is not; the GPU catches the store, and this process does nothing else.
    unsafe { store(Launch::new(1, 1), &mut x, 1 << 44, 1.0) }.unwrap();
    assert!(matches!(doomed.synchronize(), Err(Error::Cuda { .. })));
    assert!(matches!(add::assign(&mut x, 1.0), Err(Error::Cuda { .. })));
    assert!(matches!(x.to_vec(), Err(Error::Cuda { .. })));
    assert!(matches!(doomed.zeros::<f32>([4]), Err(Error::Cuda { .. })));
}

#[test]
#[cfg(feature = "gemm")]
#[ignore = "needs a GPU"]
fn a_product_that_starts_early_waits_for_what_writes_its_weights() {
    use kernsmith::bf16;
    use kernsmith::cudarc::driver::result::memset_d8_async;
    use kernsmith::gemm::matmul;

    const SIDE: usize = 1024;
    let stream = new_stream();
    let shape = [SIDE, SIDE];
    let device = Device::on_stream(stream.clone(), &cpp_config()).unwrap();
    let swap: Vec<bf16> =
        (0..SIDE * SIDE).map(|at| f32::from(at / SIDE == (at % SIDE) ^ 1)).map(bf16::from_f32).collect();
    let swap = device.upload(&swap, shape).unwrap();
    let mut both = [(); 2].map(|()| device.zeros::<bf16>(shape).unwrap());
    let mut chain = || {
        // SAFETY: the tensor has these bytes, and belongs to this stream.
        unsafe {
            memset_d8_async(both[0].view().buffer_address(), 0x3f, 2 * SIDE * SIDE, stream.cu_stream())
        }
        .unwrap();
        for _ in 0..10 {
            let [from, to] = &mut both;
            matmul(&swap, &*from).alpha(2.0).to(to).run().unwrap();
            both.reverse();
        }
    };
    chain();
    let graph = capture(&stream, chain);
    for _ in 0..2 {
        assert!(
            both[0].to_vec().unwrap().iter().all(|x| x.to_f32() == 1024.0 * bf16::from_bits(0x3f3f).to_f32())
        );
        graph.launch().unwrap();
    }
}
