//! `kernel!`: a user's own C++, on the device under test and on the checked host.

use kernsmith::{Complex64, Device, Error, Launch, Number, OpError, Result, Sku, Target, bf16, f16, kernel};

use crate::support::{checked, compiler, cpp_device};

kernel! {
    pub unsafe fn scale<T: Number, const TIMES: u32, const NEGATE: bool>(x: &[T], y: &mut [T], count: u32)
        = "kernels/features.cuh";
    unsafe fn coordinates(out: &mut [u32]) = "kernels/features.cuh";
    unsafe fn reverse(x: &mut [i32], count: u32) = "kernels/features.cuh";
    pub unsafe fn shuffles(out: &mut [i32]) = "kernels/features.cuh";
    pub unsafe fn tally(counts: &mut [u32], total: &mut [f32], greatest: &mut [i32]) = "kernels/features.cuh";
    unsafe fn echo(a: u8, b: f16, c: i64, d: f32, e: bool, f: Complex64, bits: &mut [u64]) = "kernels/features.cuh";
    pub unsafe fn neighbours(out: &mut [u32], cluster_size: u32) = "kernels/features.cuh";
    pub unsafe fn power<T: Number, const N: usize>(x: &mut [T]) = "kernels/power.cuh.tera", "kernels/offset.cuh";
    unsafe fn from_windows<T: Number>(x: &mut [T]) = "kernels/windows.cu", "kernels/offset.cuh";
    unsafe fn plain_cuda(x: &mut [f32]) = "kernels/plain_cuda.cuh";
    #[allow(dead_code)]
    unsafe fn extern_shared(x: &mut [f32]) = "kernels/extern_shared.cuh";
    pub unsafe fn broken(x: &mut [i32]) = "kernels/broken.cuh";
    unsafe fn includer(x: &mut [i32]) = "kernels/includer.cuh", "kernels/broken.cuh";
}

fn devices() -> [&'static Device; 2] {
    [cpp_device(), checked()]
}

/// The number of the line that ends with this comment.
pub fn marked_line(text: &str, comment: &str) -> usize {
    1 + text.lines().position(|line| line.ends_with(&format!("// {comment}"))).unwrap()
}

/// What the host's compiler and NVRTC say of a kernel that does not compile.
fn complaints(sku: &Sku) -> [String; 2] {
    [Target::HOST, Target::sm(90)].map(|target| match compiler().binary(&sku.for_target(target)) {
        Err(Error::Compile { log, .. }) => log,
        other => panic!("{sku} for {target} gave {:?}", other.map(drop)),
    })
}

#[test]
fn dtype_and_const_parameters_specialise_a_kernel() -> Result<()> {
    for device in devices() {
        let x = device.upload(&[1i64, -2, 1 << 40], [3])?;
        let mut y = device.zeros([3])?;
        // SAFETY: both buffers have the count that the kernel is given.
        unsafe { scale::<_, 3, false>(Launch::new(2, 2), &x, &mut y, 3) }?;
        assert_eq!(y.to_vec()?, [3, -6, 3 << 40]);

        let x = device.upload(&[1.0, 2.0, 0.5].map(bf16::from_f32), [3])?;
        let mut y = device.zeros([3])?;
        // SAFETY: the same, for the views.
        unsafe {
            scale::<_, 5, true>(Launch::new(1, 32), x.view().slice(0, 1..)?, y.view_mut().slice(0, ..2)?, 2)
        }?;
        assert_eq!(y.to_vec()?, [-10.0, -2.5, 0.0].map(bf16::from_f32));
    }
    assert!(
        scale::sku::<bf16, 5, true>(Target::sm(90))?.to_string().ends_with(":bf16:TIMES=5,NEGATE=1:sm_90")
    );
    Ok(())
}

#[test]
fn grids_and_blocks_have_up_to_three_axes() -> Result<()> {
    let digits =
        |[x, y, z]: [usize; 3]| (0..x * y * z).map(move |at| at / (x * y) * 100 + at / x % y * 10 + at % x);
    for device in devices() {
        for (launch, grid, block) in [
            (Launch::new([3, 2], [2, 5]), [3, 2, 1], [2, 5, 1]),
            (Launch::new([2, 3, 2], [4, 3, 5]), [2, 3, 2], [4, 3, 5]),
        ] {
            let expected: Vec<u32> = digits(grid)
                .flat_map(|outer| digits(block).map(move |inner| (1000 * outer + inner) as u32))
                .collect();
            let mut out = device.zeros([expected.len()])?;
            // SAFETY: there is an element for each thread.
            unsafe { coordinates(launch, &mut out) }?;
            assert_eq!(out.to_vec()?, expected);
        }
    }
    Ok(())
}

#[test]
fn dynamic_shared_memory_goes_past_48_kib() -> Result<()> {
    let values: Vec<i32> = (0..15_000).collect();
    for device in devices() {
        let mut x = device.upload(&values, [values.len()])?;
        // SAFETY: the buffer and the shared memory both hold the count.
        unsafe {
            reverse(Launch::new(1, 96).shared_bytes(size_of_val(&values[..])), &mut x, values.len() as u32)
        }?;
        assert!(x.to_vec()?.iter().eq(values.iter().rev()));
    }
    Ok(())
}

#[test]
fn shuffles_and_votes_mean_what_cuda_says() -> Result<()> {
    let expected = (0..64).flat_map(|own| {
        let lane = own % 32;
        let warp = own / 32;
        let up = if lane >= 2 { own - 2 } else { own };
        let down = if lane < 30 { own + 2 } else { own };
        [own / 8 * 8 + 3, up, down, own ^ 5, 0x0002_0002, 496 + 1024 * warp, warp, 50]
    });
    for device in devices() {
        let mut out = device.zeros([64, 8])?;
        // SAFETY: there is a row for each thread, and the warps are whole.
        unsafe { shuffles(Launch::new(1, 64), &mut out) }?;
        assert_eq!(out.to_vec()?, expected.clone().collect::<Vec<i32>>());
    }
    Ok(())
}

#[test]
fn atomics_lose_no_update() -> Result<()> {
    for device in devices() {
        let mut counts = device.zeros([4])?;
        let mut total = device.zeros([])?;
        let mut greatest = device.zeros([])?;
        // SAFETY: there are four counts, and a block has four threads to add them.
        unsafe { tally(Launch::new(100, 64), &mut counts, &mut total, &mut greatest) }?;
        assert_eq!(
            (counts.to_vec()?, total.to_vec()?, greatest.to_vec()?),
            (vec![1600; 4], vec![3200.0], vec![6399])
        );
    }
    Ok(())
}

#[test]
fn scalar_arguments_arrive_exactly() -> Result<()> {
    let half = 0x7d01;
    let long = i64::MIN + 1;
    let single = 0x8000_0001;
    let complex = Complex64::new(0.1, -0.0);
    for device in devices() {
        let mut bits = device.zeros([7])?;
        let launch = Launch::new(1, 1);
        // SAFETY: the kernel writes seven elements.
        unsafe {
            echo(launch, 0xfe, f16::from_bits(half), long, f32::from_bits(single), true, complex, &mut bits)
        }?;
        assert_eq!(
            bits.to_vec()?,
            [0xfe, half.into(), long as u64, single.into(), 1, 0.1f64.to_bits(), 1 << 63]
        );
    }
    Ok(())
}

#[test]
fn a_tera_file_is_rendered_and_includes_other_files() -> Result<()> {
    for device in devices() {
        let mut x = device.upload(&[2i32, 3], [2])?;
        // SAFETY: there is an element for each thread.
        unsafe { power::<_, 3>(Launch::new(1, 2), &mut x) }?;
        assert_eq!(x.to_vec()?, [108, 127]);
    }
    Ok(())
}

#[test]
fn a_kernel_written_for_nvcc_runs_unchanged() -> Result<()> {
    for device in devices() {
        let mut x = device.upload(&[4.0f32, 9.0], [2])?;
        // SAFETY: the kernel is for two threads and two elements.
        unsafe { plain_cuda(Launch::new(1, 2), &mut x) }?;
        assert_eq!(x.to_vec()?, [31.0, 21.0]);
    }
    let ptx = compiler().inspect(&plain_cuda::sku(Target::sm(90))?)?.ptx().to_owned();
    assert!(ptx.contains(".entry kernel_plain_cuda") && ptx.matches(".entry").count() == 1, "{ptx}");

    let error = compiler().binary(&extern_shared::sku(Target::HOST)?).unwrap_err();
    assert!(error.to_string().contains("write `ks::dynamic_shared<T>()`"), "{error}");
    Ok(())
}

#[test]
fn a_file_may_have_a_byte_order_mark_and_crlf() -> Result<()> {
    assert!(include_bytes!("kernels/windows.cu").starts_with(b"\xef\xbb\xbf#include \"offset.cuh\"\r\n"));
    let mut x = cpp_device().zeros::<i32>([1])?;
    // SAFETY: the kernel writes one element.
    unsafe { from_windows(Launch::new(1, 1), &mut x) }?;
    assert_eq!(x.to_vec()?, [200]);
    assert!(compiler().binary(&from_windows::sku::<i32>(Target::sm(90))?)?.starts_with(b"\x7fELF"));
    Ok(())
}

#[test]
fn both_compilers_point_at_the_users_file_and_line() -> Result<()> {
    for (sku, file, text) in [
        (broken::sku(Target::HOST)?, "kernels/broken.cuh", include_str!("kernels/broken.cuh")),
        (includer::sku(Target::HOST)?, "kernels/broken.cuh", include_str!("kernels/broken.cuh")),
        (from_windows::sku::<i8>(Target::HOST)?, "kernels/windows.cu", include_str!("kernels/windows.cu")),
    ] {
        let line = marked_line(text, "the bad line");
        let [host, nvrtc] = complaints(&sku);
        assert!(host.contains(&format!("{file}:{line}:")), "{host}");
        assert!(nvrtc.contains(&format!("{file}({line})")), "{nvrtc}");
    }
    Ok(())
}

#[test]
fn the_host_compiler_quotes_the_line_that_it_names() -> Result<()> {
    kernel! { #[allow(dead_code)] unsafe fn misspelt(x: &mut [i32]) = "misspelt.cuh"; }
    let [host, _] = complaints(&misspelt::sku(Target::HOST)?);
    assert!(host.contains("misspelt.cuh:2:") && host.contains("x[0] = treadIdx.x;"), "{host}");
    Ok(())
}

#[test]
fn a_signature_that_disagrees_with_the_file_is_refused() -> Result<()> {
    macro_rules! reverse_declared_as {
        ($($parameters:tt)*) => {{
            kernel! { #[allow(dead_code)] unsafe fn reverse($($parameters)*) = "kernels/features.cuh"; }
            reverse::sku(Target::HOST)?
        }};
    }
    for sku in [
        reverse_declared_as!(x: &mut [i32], count: i32),
        reverse_declared_as!(x: &mut [f32], count: u32),
        reverse_declared_as!(x: &[i32], count: u32),
        reverse_declared_as!(x: &mut [i32]),
    ] {
        for log in complaints(&sku) {
            assert!(log.contains("signature_declared_in_rust"), "{log}");
        }
    }
    Ok(())
}

#[test]
fn a_launch_that_cannot_be_made_writes_nothing() -> Result<()> {
    let mut x = cpp_device().upload(&[1, 2, 3, 4], [4])?;
    let fitting = Launch::new(1, 4).shared_bytes(16);
    for (launch, phrase) in [
        (Launch::new(1, 0), "1 to 1024 threads"),
        (Launch::new(1, [64, 32]), "1 to 1024 threads"),
        (Launch::new([1, 65536], 4), "over the limit"),
        (fitting.cluster(2), "whole number of clusters"),
        (fitting.shared_bytes(1 << 20), "shared memory"),
    ] {
        // SAFETY: it is refused before it starts.
        let error = unsafe { reverse(launch, &mut x, 4) }.unwrap_err();
        assert!(matches!(error, Error::Unsupported { .. }) && error.to_string().contains(phrase), "{error}");
    }
    // SAFETY: the same.
    let strided = unsafe { reverse(fitting, x.view_mut().step(0, 2)?, 2) };
    assert!(matches!(strided, Err(Error::Op(OpError::Misuse { .. }))), "{strided:?}");
    // SAFETY: an empty grid runs no thread.
    unsafe { reverse(Launch::new(0, 4), &mut x, 4) }?;
    assert_eq!(x.to_vec()?, [1, 2, 3, 4]);
    Ok(())
}

#[test]
fn on_the_host_a_cluster_is_one_block() -> Result<()> {
    let mut out = checked().zeros([2])?;
    // SAFETY: there is an element for each block, and the second launch is refused.
    let paired = unsafe {
        neighbours(Launch::new(2, 1), &mut out, 1)?;
        neighbours(Launch::new(2, 1).cluster(2), &mut out, 2)
    };
    assert!(paired.is_err_and(|error| error.to_string().contains("sm_90")));
    assert_eq!(out.to_vec()?, [0, 1]);
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn blocks_of_a_cluster_read_each_others_shared_memory() -> Result<()> {
    let mut out = cpp_device().zeros([8])?;
    // SAFETY: there is an element for each block, and the kernel is told the cluster's size.
    let launched = unsafe { neighbours(Launch::new(8, 1).cluster(4), &mut out, 4) };
    if cpp_device().target().capability().expect("this test needs a GPU") < 90 {
        assert!(launched.is_err_and(|error| error.to_string().contains("sm_90")));
    } else {
        launched?;
        assert_eq!(out.to_vec()?, [1, 2, 3, 0, 5, 6, 7, 4]);
    }
    Ok(())
}
