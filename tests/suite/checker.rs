//! The checked host device finds each kind of planted bug, and passes the same kernel without it.

use kernsmith::{Error, Fault, FaultKind, Launch, Result, Tensor, kernel};

use crate::kernels::marked_line;
use crate::support::checked;

kernel! {
    unsafe fn stray_read(x: &[f32], y: &mut [f32], at: i32) = "kernels/planted.cuh";
    unsafe fn stray_write(y: &mut [f32], at: i32) = "kernels/planted.cuh";
    unsafe fn stray_atomic(y: &mut [f32], at: i32) = "kernels/planted.cuh";
    unsafe fn written_input(x: &[f32]) = "kernels/planted.cuh";
    unsafe fn past_static(y: &mut [f32], at: i32) = "kernels/planted.cuh";
    unsafe fn past_dynamic(y: &mut [f32], at: i32) = "kernels/planted.cuh";
    unsafe fn vector_load(x: &[f32], y: &mut [f32], at: i32) = "kernels/planted.cuh";
    unsafe fn vector_store(y: &mut [f32], at: i32) = "kernels/planted.cuh";
    unsafe fn read_after_write(y: &mut [f32], waits: bool) = "kernels/planted.cuh";
    unsafe fn write_after_read(y: &mut [f32], waits: bool) = "kernels/planted.cuh";
    unsafe fn early_return(y: &mut [f32], skips: bool) = "kernels/planted.cuh";
    unsafe fn unwritten_static(y: &mut [f32]) = "kernels/planted.cuh";
    unsafe fn missed_shuffle(y: &mut [f32], skips: bool) = "kernels/planted.cuh";
}

/// Launches a kernel of planted.cuh with room for eight floats of dynamic shared memory.
macro_rules! launch {
    ($kernel:ident($($argument:expr),*)) => {
        // SAFETY: the checked device stops these kernels before their mistakes.
        unsafe { $kernel(Launch::new(3, 64).shared_bytes(32), $($argument),*) }
    };
}

fn eight_zeros() -> Tensor<f32> {
    checked().zeros([8]).unwrap()
}

fn place(comment: &str) -> String {
    format!("kernels/planted.cuh:{}", marked_line(include_str!("kernels/planted.cuh"), comment))
}

#[track_caller]
fn assert_caught(outcome: Result<()>, kind: FaultKind, kernel: &str, comment: &str) -> Fault {
    let Err(Error::Fault(fault)) = outcome else { panic!("{kernel} gave {outcome:?}") };
    assert_eq!((fault.kind, fault.block, fault.thread), (kind, [1, 0, 0], [5, 0, 0]), "{fault}");
    assert!(fault.sku.starts_with(&format!("kernel:{kernel}#")), "{fault}");
    assert_eq!(fault.line, Some(place(comment)), "{fault}");
    *fault
}

#[test]
fn a_read_outside_a_buffer_is_caught() -> Result<()> {
    let wide = checked().zeros::<f32>([64])?;
    let mut y = eight_zeros();
    let x = wide.view().slice(0, 16..24)?;
    for (at, byte) in [(8, "byte 32 of buffer 0"), (-1, "byte -4 of buffer 0")] {
        let fault = assert_caught(
            launch!(stray_read(x, &mut y, at)),
            FaultKind::OutOfBounds,
            "stray_read",
            "stray read",
        );
        assert!(fault.message.contains(byte), "{fault}");
    }
    launch!(stray_read(x, &mut y, 7))
}

#[test]
fn a_write_outside_a_view_is_stopped_before_it_happens() -> Result<()> {
    let mut y = eight_zeros();
    let mut half = y.view_mut().slice(0, ..4)?;
    assert_caught(launch!(stray_write(&mut half, 4)), FaultKind::OutOfBounds, "stray_write", "stray write");
    assert_caught(
        launch!(stray_atomic(&mut half, 4)),
        FaultKind::OutOfBounds,
        "stray_atomic",
        "stray atomic",
    );
    launch!(stray_write(&mut half, 3))?;
    launch!(stray_atomic(&mut half, 3))?;
    assert_eq!(y.to_vec()?, [0.0, 0.0, 0.0, 2.0, 0.0, 0.0, 0.0, 0.0]);
    Ok(())
}

#[test]
fn a_write_to_an_input_is_caught() -> Result<()> {
    let x = eight_zeros();
    assert_caught(launch!(written_input(&x)), FaultKind::OutOfBounds, "written_input", "written input");
    assert_eq!(x.to_vec()?, [0.0; 8]);
    Ok(())
}

#[test]
fn an_access_outside_shared_memory_is_caught() -> Result<()> {
    let mut y = eight_zeros();
    for at in [8, -1] {
        assert_caught(launch!(past_static(&mut y, at)), FaultKind::OutOfBounds, "past_static", "past static");
        assert_caught(
            launch!(past_dynamic(&mut y, at)),
            FaultKind::OutOfBounds,
            "past_dynamic",
            "past dynamic",
        );
    }
    launch!(past_static(&mut y, 7))?;
    launch!(past_dynamic(&mut y, 7))
}

#[test]
fn a_misaligned_vector_is_caught() -> Result<()> {
    let x = eight_zeros();
    let mut y = eight_zeros();
    assert_caught(launch!(vector_load(&x, &mut y, 2)), FaultKind::Misaligned, "vector_load", "vector load");
    assert_caught(launch!(vector_store(&mut y, 1)), FaultKind::Misaligned, "vector_store", "vector store");
    launch!(vector_load(&x, &mut y, 4))?;
    launch!(vector_store(&mut y, 4))
}

#[test]
fn a_shared_memory_race_is_caught_with_both_lines() -> Result<()> {
    let mut y = eight_zeros();
    let fault = assert_caught(
        launch!(read_after_write(&mut y, false)),
        FaultKind::Race,
        "read_after_write",
        "racing read",
    );
    assert!(fault.message.contains("thread 0") && fault.message.ends_with(&place("first write")), "{fault}");
    assert_caught(
        launch!(write_after_read(&mut y, false)),
        FaultKind::Race,
        "write_after_read",
        "racing write",
    );
    launch!(read_after_write(&mut y, true))?;
    launch!(write_after_read(&mut y, true))
}

#[test]
fn a_skipped_barrier_or_shuffle_is_caught() -> Result<()> {
    let mut y = eight_zeros();
    let kind = FaultKind::SkippedBarrier;
    assert_caught(launch!(early_return(&mut y, true)), kind, "early_return", "skipped barrier");
    assert_caught(launch!(missed_shuffle(&mut y, true)), kind, "missed_shuffle", "missed shuffle");
    launch!(early_return(&mut y, false))?;
    launch!(missed_shuffle(&mut y, false))
}

#[test]
fn static_shared_memory_is_nan_until_a_block_writes_it() {
    let mut y = eight_zeros();
    launch!(unwritten_static(&mut y)).unwrap();
    let y = y.to_vec().unwrap();
    // Only block 1 writes.
    assert_eq!(y[2], 2.0);
    assert!([0, 1, 3, 4, 5].iter().all(|&at| y[at].is_nan()), "{y:?}");
}
