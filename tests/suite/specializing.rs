//! General kernels that serve while those for a shape are compiled.

use kernsmith::catalog::{add, softmax};
use kernsmith::{Bundle, Config, Device, Error, Result, Tensor, reduce};

use crate::support::{compiler, cpp_config, is_alone};

fn settings() -> Config {
    cpp_config().specialize_in_background(true)
}

fn ramp(device: &Device, shape: [usize; 2]) -> Tensor<f32> {
    device.upload(&Vec::from_iter((0..shape[0] * shape[1]).map(|at| (at as f32).sin())), shape).unwrap()
}

/// The sum of each row and the first, with the width fixed or not.
fn add_first_row(device: &Device, shape: [usize; 2], fixes: bool) -> Result<Vec<f32>> {
    let x = ramp(device, shape);
    let view = if fixes { x.view().fix([1])? } else { x.view() };
    add(view, x.view().slice(0, ..1)?)?.to_vec()
}

fn fixed_kernels(device: &Device) -> usize {
    device.loaded().iter().filter(|sku| sku.to_string().contains(".fixed")).count()
}

fn counts(device: &Device) -> [u64; 2] {
    [device.counters().background_kernels, device.counters().general_runs]
}

#[test]
fn a_general_kernel_serves_until_the_fixed_one_is_there() -> Result<()> {
    let device = Device::open(&settings())?;
    let want = add_first_row(&device, [8, 48], false)?;
    assert_eq!(add_first_row(&device, [8, 48], true)?, want);
    assert_eq!(counts(&device), [1, 1]);
    // A record has it whether or not it is there yet.
    let recorded = device.loaded();
    assert_eq!(fixed_kernels(&device), 1);

    device.finish_specializing();
    assert_eq!(add_first_row(&device, [8, 48], true)?, want);
    assert_eq!(counts(&device), [1, 1]);
    assert_eq!(device.loaded(), recorded);
    Ok(())
}

#[test]
fn sums_and_row_ops_give_the_same_bits_either_way() -> Result<()> {
    let device = Device::open(&settings())?;
    let x = ramp(&device, [37, 1000]);
    let both =
        |view| Ok::<_, Error>([reduce::sum(view).over([0]).run()?.to_bytes()?, softmax(view)?.to_bytes()?]);
    let want = both(x.view())?;
    assert!(both(x.view().fix([0, 1])?)? == want);
    device.finish_specializing();
    assert!(both(x.view().fix([0, 1])?)? == want);
    assert_eq!(device.counters().general_runs, 2);
    Ok(())
}

#[test]
fn a_call_waits_if_it_has_no_general_kernel_or_is_told_to() -> Result<()> {
    let cold = Device::open(&settings())?;
    let off = Device::open(&settings().specialize_in_background(false))?;
    add_first_row(&off, [8, 48], false)?;
    for device in [cold, off] {
        add_first_row(&device, [8, 48], true)?;
        assert_eq!((fixed_kernels(&device), counts(&device)), (1, [0, 0]));
    }
    Ok(())
}

#[test]
fn a_capture_and_a_plan_wait_for_their_own_kernels() -> Result<()> {
    let device = Device::open(&settings())?.on_new_stream()?;
    let x = ramp(&device, [8, 48]);
    let row = ramp(&device, [1, 48]);
    let mut out = add(&x, &row)?;
    let graph = device.capture(|| add::into(x.view().fix([1])?, &row, &mut out))?;
    graph.launch()?;
    let fixed = x.view().fix([0, 1])?;
    add::plan(fixed, &row)?.run(&mut [fixed.into(), (&row).into(), (&mut out).into()])?;
    assert_eq!((fixed_kernels(&device), counts(&device)), (2, [0, 0]));
    Ok(())
}

#[test]
fn with_compiling_forbidden_the_general_kernel_runs() -> Result<()> {
    let recording = Device::open(&settings())?;
    let want = add_first_row(&recording, [8, 48], false)?;
    let bundle = Bundle::build(compiler(), &recording.loaded(), &[recording.target()], |_| {})?;
    let device = Device::open(&settings().bundle(bundle).forbid_compiling(true))?;
    assert_eq!(add_first_row(&device, [8, 48], true)?, want);

    let x = ramp(&device, [8, 48]);
    let mut out = device.zeros::<f32>([8, 48])?;
    let [fixed, row] = [x.view().fix([1])?, x.view().slice(0, ..1)?];
    add::plan(fixed, row)?.run(&mut [fixed.into(), row.into(), (&mut out).into()])?;
    assert_eq!(out.to_vec()?, want);
    assert_eq!((fixed_kernels(&device), counts(&device)), (0, [0, 2]));
    assert!(matches!(softmax(fixed), Err(Error::NotBundled { .. })));
    Ok(())
}

#[test]
fn a_recurring_shape_earns_its_kernel_and_a_flat_one_needs_none() -> Result<()> {
    let device = Device::open(&settings())?;
    let x = ramp(&device, [300, 256]);
    let row = x.view().slice(0, ..1)?;
    let want = add(&x, row)?.to_bytes()?;
    for call in 2..=502 {
        add(&x, &x)?;
        add(&x, row)?;
        assert_eq!(device.counters().background_kernels, u64::from(call > 500), "{call}");
    }
    assert_eq!(fixed_kernels(&device), 1);
    device.finish_specializing();
    let before = counts(&device);
    assert!(add(&x, row)?.to_bytes()? == want);
    assert_eq!(counts(&device), before);
    Ok(())
}

#[test]
fn a_process_ends_cleanly_while_many_compiles_wait() -> Result<()> {
    if !is_alone() {
        return Ok(());
    }
    let device = Device::open(&settings().no_disk_cache())?;
    add_first_row(&device, [8, 48], false)?;
    for shape in 1..=200 {
        add_first_row(&device, [8, 48 + 16 * shape], true)?;
    }
    assert_eq!(counts(&device), [200, 200]);
    // So the compiles that are waiting go on as the process ends.
    std::mem::forget(device.clone());
    Ok(())
}

#[cfg(feature = "gemm")]
#[test]
#[ignore = "needs sm_90"]
fn a_product_earns_its_n_and_k_and_keeps_its_bits() -> Result<()> {
    use kernsmith::DType;
    use kernsmith::gemm::{Format, matmul, quantize};

    let device = Device::open(&settings())?;
    let [x, w] =
        [336, 4096].map(|rows| quantize(&ramp(&device, [rows, 1024])).run(Format::FP8_VEC128).unwrap());
    let run = || matmul(&x, &w).gelu().run(DType::F32)?.to_bytes();
    let want = run()?;
    for _ in 0..500 {
        assert!(run()? == want);
    }
    device.finish_specializing();
    assert!(run()? == want);
    assert_eq!(counts(&device), [1, 1]);
    assert!(device.loaded().iter().any(|sku| sku.to_string().contains(".n4096.r8")));
    Ok(())
}
